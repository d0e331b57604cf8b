"""Adds samples up, and writes a record for each window of time. A window ends where a step does."""

from __future__ import annotations

from ..records import emit
from ..system import monotonic, time
from .time_stacks import COLLECTING, StackTable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .time_stacks import Stack

_LEAST_SHARE = 0.004  # a stack with less of a window is counted with its caller
_TICKS_KEPT = 4


class Total:
    """The samples of one stack."""

    def __init__(self, seconds: float, tick: int, *, in_python: bool, is_empty: bool | None) -> None:
        self.seconds = seconds
        self.in_python_s = seconds if in_python else 0  # the thread held the GIL: it was in no operator and no wait
        self.queried_s = 0 if is_empty is None else seconds
        self.empty_s = seconds if is_empty else 0  # the GPU had nothing queued
        self.ticks = [tick]  # the latest steps in which it was seen; before steps are steady, seconds

    def add(self, other: Total) -> None:
        self.seconds += other.seconds
        self.in_python_s += other.in_python_s
        self.queried_s += other.queried_s
        self.empty_s += other.empty_s
        self.ticks = sorted({*self.ticks, *other.ticks})[-_TICKS_KEPT:]

    def as_fields(self) -> list[Any]:
        figures = self.seconds, self.in_python_s, self.queried_s, self.empty_s
        return [*(round(seconds * 1000) for seconds in figures), self.ticks]


class Windows:
    def __init__(self) -> None:
        self.began = self.window_began = monotonic()
        self.step: int | None = None  # how many have ended; None until they are steady
        self._steps = 0  # in this window
        self._table = StackTable()
        self._whole_steps: dict[Stack, Total] = {}
        self._this_step: dict[Stack, Total] = {}

    def reach_step(self, step: int, now: float, *, is_sampled: bool) -> None:
        if self.step is None:  # what came before was the job's start
            self.began = self.window_began = now
            self._this_step = {}
        elif step > self.step and is_sampled:
            self._steps += step - self.step
            for stack, total in self._this_step.items():
                _add_to(self._whole_steps, stack, total)
            self._this_step = {}
        self.step = step

    def add(self, stack: Stack, total: Total) -> None:
        _add_to(self._this_step, stack, total)

    def end_window(self, now: float, **fields: Any) -> dict[Stack, Total]:
        """The step under way is left for the next window, unless it has filled this one."""
        if self._steps:
            totals, self._whole_steps = self._whole_steps, {}
        else:
            totals, self._this_step = self._this_step, {}
        _fold_rare_stacks(totals, sum(total.seconds for total in totals.values()) * _LEAST_SHARE)
        rows = [(self._table.number(stack), *total.as_fields()) for stack, total in totals.items()]
        since = round(time() - (now - self.window_began), 3)
        steps = None if self.step is None else self._steps
        emit("time", since=since, steps=steps, **fields, **self._table.take_new(), totals=rows)
        self.window_began, self._steps = now, 0
        return totals


def _add_to(totals: dict[Stack, Total], stack: Stack, total: Total) -> None:
    if (known := totals.setdefault(stack, total)) is not total:
        known.add(total)


def _fold_rare_stacks(totals: dict[Stack, Total], least_s: float) -> None:
    if all(total.seconds >= least_s for total in totals.values()):
        return
    for depth in range(max(len(frames) for frames, _ in totals), 1, -1):
        for stack in [stack for stack, total in totals.items() if len(stack[0]) == depth and total.seconds < least_s]:
            frames, innermost = stack
            _add_to(totals, (frames[:-1], COLLECTING if innermost == COLLECTING else ""), totals.pop(stack))

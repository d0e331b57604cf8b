"""Where the time goes: samples the stack of the thread that steps, and at times whether the GPU's queue is empty.

Samples are added up here, and written as a record for each window of time. A window ends where a step does.
"""

from __future__ import annotations

import os
import sys

from ..records import ThisProcess, emit
from ..requests import Refused, ask_everyone
from ..system import gc, getpid, held_lock, is_released, monotonic, time
from ..threads import current_frames, main_thread_id, pause, start
from .kernels import Watch as KernelsWatch
from .steps import Steps, at_step_end, stop_calling
from .time_queue import GpuQueue, card_idles
from .time_stacks import COLLECTING, COMPILING, StackTable, stack_at
from .time_workers import answer as answer_as_worker
from .time_workers import loader_worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..requests import Request
    from .time_stacks import Stack

_SUBJECT = "time by line"
_INTERVAL_S = 0.05
_CLOSE_INTERVAL_S, _CLOSE_LOOK_S = 0.005, 3.0
_BURST_S = 10.0
_SUSPENDED_S = 30.0  # a sample that is this late found the process stopped, as by Ctrl-Z
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 1.0, 600.0
_LEAST_SHARE = 0.004  # a stack with less of a window is counted with its caller
_TICKS_KEPT = 4
_LOADER_FILES = ("/utils/data/dataloader.py", "/queue.py")
_LOADER_SHARE = 0.05

_get_switch_interval = sys.getswitchinterval


class _Total:
    """The samples of one stack."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.in_python_s = 0.0  # the thread held the GIL, so it was in no torch operator and no wait
        self.queried_s = 0.0
        self.empty_s = 0.0  # the GPU had nothing queued
        self.ticks: list[int] = []  # the latest steps in which it was seen; before steps are steady, seconds

    def add(self, other: _Total) -> None:
        self.seconds += other.seconds
        self.in_python_s += other.in_python_s
        self.queried_s += other.queried_s
        self.empty_s += other.empty_s
        self.ticks = sorted({*self.ticks, *other.ticks})[-_TICKS_KEPT:]


class _Backoff:
    """Allows something at once, and then after ever longer gaps."""

    def __init__(self, gap_s: float, longest_gap_s: float) -> None:
        self.due = 0.0
        self._gap_s, self._longest_gap_s = gap_s, longest_gap_s

    def put_off(self, start: float) -> None:
        self.due = start + self._gap_s
        self._gap_s = min(2 * self._gap_s, self._longest_gap_s)


class _Sampler:
    by_pid: dict[int, _Sampler] = {}  # noqa: RUF012 (a forked child has none until it steps)

    def __init__(self, torch: Any) -> None:
        self.asked: list[tuple[Request, Any]] = []  # each with a lock to release once it is answered
        self._torch = torch
        self._queue = GpuQueue(torch)
        self._table = StackTable()
        self._random = getpid()
        self._full_collections = _full_collections()
        self._is_steady = False
        self._began = self._window_began = monotonic()
        self._step = 0  # how many steps have ended
        self._first_step: int = 0  # and how many had when the window began
        self._whole_steps: dict[Stack, _Total] = {}
        self._this_step: dict[Stack, _Total] = {}
        self._answering: list[tuple[Request, Any]] = []
        self._empties_cache = False  # NVML counts that as load
        self._burst_ends = 0.0
        self._bursts = _Backoff(5, 600)
        self._worker_looks = _Backoff(4, 3600)

    def run(self) -> None:
        due = monotonic() + _INTERVAL_S
        while pause(due - monotonic()) and ThisProcess.test is None and loader_worker() is None:
            late_s = monotonic() - due
            stack, is_empty = self._look(late_s)
            # A call that holds the GIL delays the sample, which then stands for those that were missed too.
            now, sampled = monotonic(), due
            while due <= now:
                due += self._next_interval()
            if stack and late_s < _SUSPENDED_S:
                self._add(stack, due - sampled, late_s >= _get_switch_interval(), is_empty)
            self._tend(now)
        if self._whole_steps or self._window_began > self._began:
            self._end_window(monotonic())

    def _next_interval(self) -> float:
        """Random, or the samples could keep step with the job. The job's own generator must not be touched."""
        self._random = (self._random * 48271 + 1) % 2147483647
        return (_CLOSE_INTERVAL_S if self._answering else _INTERVAL_S) * (0.5 + self._random / 2147483647)

    def _look(self, late_s: float) -> tuple[Stack | None, bool | None]:
        # A profile slows the job, and must end within a CUDA call of the job's own. Its steps are left out.
        if KernelsWatch.profiling.get(getpid()):
            if self._is_steady:
                self._first_step, self._step = self._first_step + Steps.count - self._step, Steps.count
            return None, None
        self._follow_steps()
        stack = ((), COMPILING) if ThisProcess.under_way else _working_stack()
        collections, self._full_collections = self._full_collections, _full_collections()
        if stack and collections != self._full_collections and late_s >= _get_switch_interval():
            stack = stack[0], COLLECTING
        may_query = stack and (self._answering or monotonic() < self._burst_ends)
        return stack, self._queue.is_empty() if may_query else None

    def _follow_steps(self) -> None:
        if Steps.is_steady and not self._is_steady:
            self._is_steady = True
            self._began = self._window_began = monotonic()
            self._step = self._first_step = Steps.count
            self._bursts.due = self._began + 1  # until then the card's load is that of the job's start
            self._this_step.clear()
        elif self._is_steady and Steps.count != self._step:
            self._step = Steps.count
            for stack, total in self._this_step.items():
                _add_to(self._whole_steps, stack, total)
            self._this_step.clear()

    def _add(self, stack: Stack, seconds: float, in_python: bool, is_empty: bool | None) -> None:
        sample = _Total()
        sample.seconds = seconds
        sample.in_python_s = seconds if in_python else 0
        sample.queried_s = 0 if is_empty is None else seconds
        sample.empty_s = seconds if is_empty else 0
        sample.ticks = [self._step if self._is_steady else int(monotonic() - self._began)]
        _add_to(self._this_step, stack, sample)

    def _tend(self, now: float) -> None:
        """Ends the window, and begins a close look or a burst of queries, as each falls due."""
        window_s = min(max(_SHORTEST_WINDOW_S, (now - self._began) / 10), _LONGEST_WINDOW_S)
        if self._answering:
            if now >= self._window_began + _CLOSE_LOOK_S:
                self._end_window(now)
        elif self.asked:
            self._end_window(now)
            self._answering = [self.asked.pop(0) for _ in range(len(self.asked))]
        elif now >= self._window_began + window_s:
            self._end_window(now)
        if self._is_steady and now >= self._bursts.due and not self._queue.refusal:
            if self._torch.cuda.is_initialized() and (card_idles() or self._empties_cache):
                self._burst_ends = now + _BURST_S
                self._bursts.put_off(self._burst_ends)
            else:
                self._bursts.due = now + 0.5

    def _end_window(self, now: float) -> None:
        """The step under way is left for the next window, unless it has filled this one."""
        if self._step != self._first_step:
            totals, self._whole_steps = self._whole_steps, {}
        else:
            totals, self._this_step = self._this_step, {}
        seconds = sum(total.seconds for total in totals.values())
        _fold_rare_stacks(totals, seconds * _LEAST_SHARE)
        rows = [
            (self._table.number(stack), *map(_milliseconds, _figures(total)), total.ticks)
            for stack, total in totals.items()
        ]
        emit(
            "time",
            since=round(time() - (now - self._window_began), 3),
            steps=self._step - self._first_step if self._is_steady else None,
            on_gpu=self._torch.cuda.is_initialized() or self._torch.xpu.is_initialized(),
            not_queried=self._queue.refusal,
            requests=[request.id for request, _ in self._answering],
            **self._table.take_new(),
            totals=rows,
        )
        for _, answered in self._answering:
            answered.release()
        self._window_began, self._first_step, self._answering = now, self._step, []
        self._empties_cache = any(frames[-1][2] == "empty_cache" for frames, _ in totals if frames)
        waited_s = sum(total.seconds for stack, total in totals.items() if _waits_for_batch(stack))
        if waited_s > seconds * _LOADER_SHARE and now >= self._worker_looks.due:
            self._worker_looks.put_off(now)
            ask_everyone("workers", "loader", once_in_s=4)


def watch(_: str, torch: Any) -> None:
    def start_sampling(_: Any = None) -> None:
        stop_calling(start_sampling)
        sampler = _Sampler.by_pid[getpid()] = _Sampler(torch)
        start(_SUBJECT, _sample, sampler)

    start_sampling()
    os.register_at_fork(after_in_child=lambda: at_step_end(_SUBJECT, start_sampling))


def _sample(sampler: _Sampler) -> None:
    try:
        sampler.run()
    finally:
        del _Sampler.by_pid[getpid()]


def answer(request: Request) -> None:
    if ThisProcess.test is not None:
        raise Refused("tests are not sampled")
    if sampler := _Sampler.by_pid.get(getpid()):
        answered = held_lock()
        sampler.asked.append((request, answered))
        while not is_released(answered, 0.1) and getpid() in _Sampler.by_pid:
            pass
    else:
        answer_as_worker(request)


def _working_stack() -> Stack | None:
    """The main thread's, unless another thread of Python's takes the steps."""
    python_threads = getattr(sys.modules.get("threading"), "_active", ())
    thread = Steps.thread if Steps.thread in python_threads else main_thread_id()
    frames = current_frames()
    try:
        return stack_at(frames[thread]) if thread in frames else None
    finally:
        frames.clear()


def _waits_for_batch(stack: Stack) -> bool:
    return any(path.endswith(_LOADER_FILES) for path, _, _ in stack[0])


def _full_collections() -> int:
    """A callback of the collector's would run on the job's threads, and swallow a KeyboardInterrupt."""
    return gc.get_stats()[-1]["collections"]


def _add_to(totals: dict[Stack, _Total], stack: Stack, total: _Total) -> None:
    if (known := totals.setdefault(stack, total)) is not total:
        known.add(total)


def _fold_rare_stacks(totals: dict[Stack, _Total], least_s: float) -> None:
    for depth in range(max((len(frames) for frames, _ in totals), default=0), 1, -1):
        for stack in [stack for stack, total in totals.items() if len(stack[0]) == depth and total.seconds < least_s]:
            frames, innermost = stack
            _add_to(totals, (frames[:-1], COLLECTING if innermost == COLLECTING else ""), totals.pop(stack))


def _figures(total: _Total) -> tuple[float, ...]:
    return total.seconds, total.in_python_s, total.queried_s, total.empty_s


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)

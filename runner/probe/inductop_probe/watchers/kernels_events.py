"""Adds a window's events up by kernel and operator, and finds the source of those that Inductor wrote."""

from __future__ import annotations

import sys

from ..system import read, reraise_if_the_jobs
from ..threads import paced
from .kernels_operators import Operators

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..threads import Stack
    from .kernels_operators import Call, Notes

    Totals = dict[str, dict[Any, "_Use"]]  # by kernel, and by what launched it

_MOST_KERNELS = 500
_MOST_USES = 600
_MOST_WITH_CODE = 20
_MOST_CODE_LINES = 150
_LONGEST_NAME = 1000
_CLOCK_SLACK_NS = 1_000_000


class Window:
    def __init__(self, result: Any, seconds: float, steps: int, notes: Notes) -> None:
        self.start_ns: int = result.trace_start_ns()
        self.seconds = seconds
        self.steps = steps  # 0 unless it holds whole steps
        self.notes = notes
        self.events: list[Any] = result.events()
        self._result = result  # the events point into it


def gpu_reports(torch: Any, window: Window) -> list[dict[str, Any]]:
    cuda = torch._C._autograd.DeviceType.CUDA
    runs: dict[int, list[tuple[int, int, str, int]]] = {}  # by device: each kernel's start, end, name and operator
    on_host: list[Any] = []
    graph_launches = 0
    for event in paced(window.events):
        if event.device_type() == cuda:
            if (length := event.duration_ns()) > 0:
                start = event.start_ns()
                run = start, start + length, event.name(), event.linked_correlation_id()
                runs.setdefault(event.device_index(), []).append(run)
        elif "GraphLaunch" in event.name():
            graph_launches += 1
        elif not event.linked_correlation_id():  # CUDA's own calls are linked to the operator that made them
            on_host.append(event)
    operators = Operators(on_host, window.notes)
    reports: list[dict[str, Any]] = []
    for device, kernels in sorted(runs.items()):
        busy = busy_until = 0
        totals: Totals = {}
        longest: dict[Call | None, tuple[int, _Use]] = {}  # of the kernels that each call launched
        for start, end, name, operator in paced(sorted(kernels)):
            busy += max(0, end - max(start, busy_until))
            busy_until = max(busy_until, end)
            call = operators.by_id.get(operator)
            use = _count(totals, name, call, end - start)
            if call not in longest or longest[call][0] < end - start:
                longest[call] = end - start, use
        for _, use in longest.values():
            use.op_calls += 1
        reports.append({**_report(f"cuda:{device}", window, busy, totals), "graph_launches": graph_launches})
    return reports or [_report("cuda", window, 0, {})]


def cpu_report(window: Window) -> dict[str, Any]:
    """An operator's own time is without the operators that it called."""
    totals: Totals = {}
    window_end = window.start_ns + window.seconds * 1e9 + _CLOCK_SLACK_NS
    for call in paced(Operators(window.events, window.notes).calls):
        if call.end <= window_end:
            _count(totals, call.name, call, max(0, call.own_ns)).op_calls += 1
    busy_ns = sum(use.nanoseconds for uses in totals.values() for use in uses.values())
    return _report("cpu", window, busy_ns, totals)


class _Use:
    """A kernel's runs for one operator, on inputs of one shape."""

    def __init__(self, call: Call | None) -> None:
        self.call = call
        self.runs = self.nanoseconds = 0
        self.op_calls = 0  # a call may launch several kernels, and counts for the longest

    def fields(self, call: Call, stacks: dict[Stack, int]) -> tuple[Any, ...]:
        """Each stack is written once, and referred to by its position."""
        positions = [stacks.setdefault(stack, len(stacks)) for stack in call.origin().stacks]
        outermost = call.outermost()
        counts = self.runs, self.nanoseconds, self.op_calls
        return *counts, *call.signature(), outermost.name, outermost.in_optimizer, positions


def _count(totals: Totals, name: str, call: Call | None, nanoseconds: int) -> _Use:
    uses = totals.setdefault(name, {})
    key = call and (call.signature(), call.outermost().name, call.outermost().in_optimizer, call.origin().signature())
    if key not in uses:
        uses[key] = _Use(call)
    use = uses[key]
    use.runs += 1
    use.nanoseconds += nanoseconds
    return use


def _report(device: str, window: Window, busy_ns: int, totals: Totals) -> dict[str, Any]:
    sums = [(name, *_sum(list(uses.values()))) for name, uses in totals.items()]
    sums.sort(key=lambda item: -item[2])
    kernels: list[tuple[str, int, int, Any]] = []
    uses: list[tuple[int, _Use]] = []
    for position, (name, runs, nanoseconds) in enumerate(sums[:_MOST_KERNELS]):
        source = _source(name, _MOST_CODE_LINES if position < _MOST_WITH_CODE else 0)
        kernels.append((name[:_LONGEST_NAME], runs, nanoseconds, source))
        uses += [(position, use) for use in totals[name].values()]
    if rest := sums[_MOST_KERNELS:]:
        kernels.append((f"{len(rest)} others", sum(item[1] for item in rest), sum(item[2] for item in rest), None))
    uses.sort(key=lambda item: -item[1].nanoseconds)
    stacks: dict[Stack, int] = {}
    operators = [(position, *use.fields(use.call, stacks)) for position, use in uses[:_MOST_USES] if use.call]
    return {
        "device": device,
        "watched_ns": int(window.seconds * 1e9),
        "steps": window.steps,
        "busy_ns": busy_ns,
        "kernels": kernels,
        "operators": operators,
        "stacks": list(stacks),
    }


def _sum(uses: list[_Use]) -> tuple[int, int]:
    return sum(use.runs for use in uses), sum(use.nanoseconds for use in uses)


def _source(name: str, most_lines: int) -> tuple[str, int, list[str], int] | None:
    """From the newest of Inductor's modules that defines a kernel of this name; and how many different ones have it."""
    cache = getattr(sys.modules.get("torch._inductor.codecache"), "PyCodeCache", None)
    modules: list[Any] = list(getattr(cache, "modules", None) or getattr(cache, "cache", {}).values())
    places: dict[str, tuple[str, int]] = {}  # by the kernel's code, the newest first
    for module in reversed(modules):
        if name not in vars(module):
            continue
        try:
            before, definition, after = read(module.__file__).decode().partition(f"\ndef {name}(")
        except OSError:
            reraise_if_the_jobs()
            continue
        if definition:
            code = (definition + after).partition("\n'''")[0].strip()
            places.setdefault(code, (module.__file__, before.count("\n") + 2))
    for code, (path, line) in places.items():
        return path, line, [text[:300] for text in code.splitlines()[:most_lines]], len(places)
    return None

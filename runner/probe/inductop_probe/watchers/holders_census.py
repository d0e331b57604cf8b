"""Takes a census of the process's tensors: when and on which thread, how far it goes, and what is reported."""

from __future__ import annotations

import sys

from ..main_thread import MainThreadCall, NoSafePoint, torch_at_work
from ..processes import data_loader_worker
from ..requests import Refused
from ..system import allocate_lock, getpid, monotonic, reraise_if_the_jobs
from ..threads import pause
from .holders import Collector
from .holders_allocator import blocks, start_recording_lines, stop_recording_lines, totals
from .holders_roots import (
    call_scopes,
    can_read_other_threads,
    failed_calls,
    is_in_backward,
    module_scopes,
    running_calls,
)
from .holders_summary import summary
from .holders_walk import Walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from ..requests import Request

    Report = dict[str, Any]

_WALK_S = 0.2
_MAIN_THREAD_WAIT_S = 1.0
_SAFE_POINT_WAIT_S = 2.5
_BETWEEN_LOOKS_S = 2.0  # the second look shows what grows, and which lines allocated meanwhile
_RETRY_S = 0.013
_GOOD_ENOUGH = 0.04  # of the allocator's total; with more than this unattributed, the census is taken again
_MOST_ATTEMPTS = 4  # the last also searches libraries' globals
_ATTEMPTS_S = 0.25
_MUCH_ON_CPU = 256 << 20

_census_locks: dict[int, Any] = {}  # by pid, since a forked child must not inherit a lock that is held


def answer(request: Request) -> None:
    torch: Any = sys.modules["torch"]
    if data_loader_worker() is not None or not _emit(request, _best_census(torch)):
        return
    gap_s = request.options.get("seconds", _BETWEEN_LOOKS_S)
    if not gap_s:
        return
    recording = start_recording_lines(torch)
    try:
        if pause(gap_s):
            _emit(request, _best_census(torch))
    finally:
        if recording:
            stop_recording_lines(torch)


def answer_at_oom(request: Request) -> None:
    torch: Any = sys.modules["torch"]
    stacks = running_calls()
    node = torch._C._current_autograd_node()
    # A backward pass that runs on this very thread cannot move on meanwhile, so its graph is safe to read.
    reports = _census(torch, stacks, reads_autograd=node is not None or not is_in_backward(stacks), node=node)
    device = f"cuda:{request.options['device']}"
    during = "" if node is None else type(node).__name__
    here = [report for report in reports if report["device"] == device]
    _emit(request, here, requested=request.options["requested"], during=during)


def answer_after_oom(request: Request) -> None:
    reads_autograd = not is_in_backward(running_calls())
    on_cpu = request.options["on_cpu"]
    _emit(request, _census(sys.modules["torch"], failed_calls(), reads_autograd=reads_autograd, on_cpu=on_cpu))


def _emit(request: Request, reports: list[Report], **more: Any) -> bool:
    for report in reports:
        request.emit("holders", **report, **more)
    return bool(reports)


def _best_census(torch: Any) -> list[Report]:
    """In the middle of an expression a step's activations have no name, so a census that misses much is taken again."""
    with _census_locks.setdefault(getpid(), allocate_lock()):
        attempts: list[list[Report]] = []
        started = monotonic()
        while True:
            is_last = len(attempts) == _MOST_ATTEMPTS - 1 or monotonic() - started > _ATTEMPTS_S
            attempts.append(_at_a_good_moment(torch, in_libraries=is_last))
            if is_last or _unattributed(attempts[-1]) <= _GOOD_ENOUGH or not attempts[-1][0]["complete"]:
                return min(attempts, key=_unattributed)
            _let_the_job_move_on()


def _let_the_job_move_on() -> None:
    if not pause(_RETRY_S):
        raise Refused("the job is exiting")


def _at_a_good_moment(torch: Any, *, in_libraries: bool) -> list[Report]:
    """Best is at a safe point of the main thread: then nothing changes, and we keep no tensor alive.

    If that thread is blocked, or a backward pass goes on and on, this one looks. No tracer or mode is active on it.
    """

    def obstacle() -> str | None:
        return torch_at_work() or ("a backward pass is running" if is_in_backward(running_calls()) else None)

    def look() -> list[Report]:
        stacks = running_calls()
        return _census(torch, stacks, reads_autograd=not is_in_backward(stacks), in_libraries=in_libraries)

    deadline = monotonic() + _SAFE_POINT_WAIT_S
    while True:
        try:
            return MainThreadCall(look, obstacle).result(_MAIN_THREAD_WAIT_S)
        except NoSafePoint as refusal:
            reraise_if_the_jobs()
            is_late = monotonic() > deadline
            in_backward = is_in_backward(running_calls())
            if (in_backward and is_late) or (refusal.is_blocked and not in_backward):
                return look()
            if is_late:
                raise
        _let_the_job_move_on()


def _census(
    torch: Any,
    stacks: list[list[FrameType]],
    *,
    reads_autograd: bool = True,
    in_libraries: bool = False,
    node: Any = None,
    on_cpu: bool = False,
) -> list[Report]:
    started = monotonic()
    walk = Walk(torch, started + _WALK_S, reads_autograd=reads_autograd)
    tracer = torch._C._get_tracing_state()  # an OOM can come inside a tracer or a mode, which must not see the look
    try:
        if tracer is not None:  # inside an operator there is none, and it may not be set
            torch._C._set_tracing_state(None)
        Collector.pause()  # a full collection, set off by our own objects, could take longer than the walk
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
            script, modules, libraries = module_scopes(stacks)
            calls, library_calls = call_scopes(stacks)
            walk.leave_out([*script, *modules, *libraries])
            walk.follow([*script, *calls, *modules, *library_calls])
            for until in (started + _WALK_S / 2, started + _WALK_S):  # so that a data set leaves time for the graphs
                walk.follow_long_containers(until)
                _follow_graphs(walk, node)
            complete = walk.complete and not walk.has_unread and can_read_other_threads()
            if in_libraries:
                walk.follow(libraries)
            return _reports(torch, walk, complete=complete, on_cpu=on_cpu)
    finally:
        try:
            walk.forget()
        finally:  # a signal handler of the job's may raise meanwhile
            Collector.resume()
            if tracer is not None:
                torch._C._set_tracing_state(tracer)


def _follow_graphs(walk: Walk, running_node: Any) -> None:
    if running_node is None:
        walk.follow_graphs(beside_backward=False)
    elif sum(device.type != "cpu" for device in walk.storages) <= 1:  # each device has its own backward thread
        walk.follow_graphs(beside_backward=True)
        walk.add_node(running_node, ("the backward pass", "", "", ""))
        walk.follow_graphs(beside_backward=True)


def _unattributed(reports: list[Report]) -> float:
    allocated = sum(report["allocated"] or 0 for report in reports)
    return 1 - sum(sum(report["found"].values()) for report in reports) / allocated if allocated else 0


def _reports(torch: Any, walk: Walk, *, complete: bool, on_cpu: bool) -> list[Report]:
    """One for each accelerator in use. One for the CPU if there is none, or if much is there too."""
    figures = totals(torch)
    in_use = {*walk.storages, *(torch.device("cuda", index) for index in figures)}
    devices = [] if on_cpu else sorted((device for device in in_use if device.type != "cpu"), key=str)
    cpu = torch.device("cpu")
    if not devices and (cpu in walk.storages or not complete):  # to report nothing would say that there is nothing
        devices = [cpu]
    elif sum(storage.size for storage in walk.storages.get(cpu, {}).values()) >= _MUCH_ON_CPU:
        devices.append(cpu)
    all_blocks = blocks(torch, sum(count for *_, count in figures.values())) if figures else {}
    reports: list[Report] = []
    for device in devices:
        index = device.index if device.type == "cuda" else -1
        allocated, peak, _ = figures.get(index, (None, None, 0))
        report = summary(walk, walk.storages.get(device, {}), all_blocks.get(index, {}))
        reports.append({"device": str(device), "complete": complete, "allocated": allocated, "peak": peak, **report})
    return reports

"""Which kernels take the time. This file only notes when a profile would do harm, and ends one that is in the way."""

from __future__ import annotations

import atexit
import os

from .. import load
from ..hooks import observe
from ..records import ThisProcess
from ..system import get_ident, getpid, monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..hooks import After
    from ..requests import Request

_LONGEST_WAIT_S = 5.0
_OWN_PROFILER = "the job is running its own profiler"
_EXITING = "the job is exiting"
_CAPTURING = "the job is capturing a CUDA graph"


class Watch:
    torch_thread: int | None = None  # the one that imported torch
    job_is_profiling = False
    captures: set[int] = set()  # noqa: RUF012 (the ids of the CUDA graphs that any thread is capturing)
    profiling: dict[int, Any] = {}  # noqa: RUF012 (by pid, the profile under way; a forked child has none)
    capture_is_due = False  # no profile may start, but one may still end
    has_graphs = False
    exiting = False


def watch(subject: str, torch: Any) -> None:
    def profiler_starting(*_: Any, **__: Any) -> None:
        Watch.job_is_profiling = True
        _end_profile(_OWN_PROFILER)

    def profiler_stopping(*_: Any) -> After:
        return profiler_stopped

    def profiler_stopped(_: Any) -> None:
        Watch.job_is_profiling = False

    def capture_starting(graph: Any, *_: Any, **__: Any) -> None:
        Watch.has_graphs = Watch.capture_is_due = True
        try:
            _end_profile(_CAPTURING)
            Watch.captures.add(id(graph))
        finally:
            Watch.capture_is_due = False

    def capture_ending(graph: Any) -> After:
        return lambda _: Watch.captures.discard(id(graph))

    Watch.torch_thread = get_ident()
    observe(subject, torch.autograd.profiler, "_prepare_profiler", profiler_starting)
    observe(subject, torch.autograd.profiler, "_enable_profiler", profiler_starting)
    observe(subject, torch.autograd.profiler, "_disable_profiler", profiler_stopping)
    observe(subject, torch.autograd.profiler_legacy, "_enable_profiler_legacy", profiler_starting)
    observe(subject, torch.autograd.profiler_legacy, "_disable_profiler_legacy", profiler_stopping)
    for graph in (torch.cuda.CUDAGraph, getattr(getattr(torch, "accelerator", None), "Graph", None)):
        if graph:
            observe(subject, graph, "capture_begin", capture_starting)
            observe(subject, graph, "capture_end", capture_ending)
    # A child would go on collecting for ever.
    os.register_at_fork(before=lambda: _end_profile("the job forked meanwhile"))
    atexit.register(_exiting)


def answer(request: Request) -> None:
    if Watch.torch_thread is not None:
        load("watchers.kernels_profile").answer(request)


def obstacle() -> str | None:
    """Why no profile may run now, if anything rules it out."""
    if under_way := list(ThisProcess.under_way.values()):
        return f"the job is {under_way[0]}"
    if Watch.job_is_profiling:
        return _OWN_PROFILER
    if Watch.captures or Watch.capture_is_due:
        return _CAPTURING
    return _EXITING if Watch.exiting else None


def _exiting() -> None:
    _end_profile(_EXITING)
    Watch.exiting = True


def _end_profile(refusal: str) -> None:
    """On the job's thread: wait until torch's profiler is as we found it."""
    if profile := Watch.profiling.get(getpid()):
        profile.cut_short(refusal)
        deadline = monotonic() + _LONGEST_WAIT_S
        while not profile.wait(0.002) and monotonic() < deadline:
            pass  # between its short waits the main thread runs the calls that stop the profiler

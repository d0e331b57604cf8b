"""Who holds the memory. This file only waits for an OOM; the others are loaded when there is something to answer."""

from __future__ import annotations

import atexit
import gc
import os
import sys

from .. import load
from ..hooks import observe, safely
from ..requests import volunteer
from ..system import getpid, monotonic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..requests import Request

# A job may catch OOMs to find its batch size. After the first, looking at them gets this share of its time.
_SHARE_OF_TIME = 0.004
_LEAST_COST_S = 0.04  # a quicker look counts as this long, which limits the number of records


class _Ooms:
    torch_is_loaded = False
    next_look = 0.0
    last_seen_by: int | None = None  # the pid that looked at the latest one, if any did


class ReplayOoms:
    """Those of a replay by `--find-nan`, which are not the job's."""

    is_replaying = False
    by_device: dict[int, int] = {}  # noqa: RUF012


class SavedTensors:
    """What autograd's graphs have saved. Older releases show it only by unpacking it, which runs any hooks."""

    need_unpacking = False
    have_hooks = False


class Collector:
    """Python's garbage collector is paused during a census. A child that is forked meanwhile must get it back."""

    is_paused = False

    @staticmethod
    def pause() -> None:
        if gc.isenabled():
            Collector.is_paused = True
            gc.disable()

    @staticmethod
    def resume() -> None:
        if Collector.is_paused:
            gc.enable()
            Collector.is_paused = False


def watch(subject: str, torch: Any) -> None:
    def out_of_memory(device: int, requested: int, *_: int) -> None:
        if ReplayOoms.is_replaying:
            ReplayOoms.by_device[device] = ReplayOoms.by_device.get(device, 0) + 1
        else:
            safely(subject, _look_at_oom, device, requested)

    def cuda_started() -> None:
        if torch.cuda.get_allocator_backend() == "native":
            torch._C._cuda_attach_out_of_memory_observer(out_of_memory)

    def hooking(*_: Any, **__: Any) -> None:
        SavedTensors.have_hooks = True

    autograd = torch._C._autograd
    if not hasattr(autograd.SavedTensor, "data"):
        SavedTensors.need_unpacking = True
        observe(subject, autograd, "_push_saved_tensors_default_hooks", hooking)
        observe(subject, autograd.SavedTensor, "register_hooks", hooking)
    _Ooms.torch_is_loaded = True
    torch.cuda._lazy_call(lambda: safely(subject, cuda_started))
    os.register_at_fork(after_in_child=Collector.resume)
    atexit.register(safely, subject, _look_at_fatal_oom, torch)


def answer(request: Request) -> None:
    if _Ooms.torch_is_loaded:
        load("watchers.holders_census").answer(request)


def _look_at_oom(device: int, requested: int) -> None:
    """On the thread that ran out, before torch raises the error, so all that filled the card is still there."""
    started = monotonic()
    _Ooms.last_seen_by = None
    if started >= _Ooms.next_look:
        volunteer("memory", "oom", load("watchers.holders_census").answer_at_oom, device=device, requested=requested)
        _Ooms.last_seen_by = getpid()
        _Ooms.next_look = started + max(_LEAST_COST_S, monotonic() - started) / _SHARE_OF_TIME


def _look_at_fatal_oom(torch: Any) -> None:
    """At exit, for an OOM that was skipped or was the CPU's. Its traceback still holds the variables of each call."""
    error = getattr(sys, "last_value", None)
    on_gpu = type(error) is torch.cuda.OutOfMemoryError and _Ooms.last_seen_by != getpid()
    on_cpu = type(error) is RuntimeError and "DefaultCPUAllocator" in str(error)
    if on_gpu or on_cpu:
        volunteer("memory", "fatal oom", load("watchers.holders_census").answer_after_oom, on_cpu=on_cpu)

"""Samples the counters that torch's CUDA allocator keeps on the host: no CUDA call, no synchronisation.

torch keeps the GIL while it waits for the allocator's lock. So the probe's threads may ask only while no holder of that
lock can want the GIL, or the two would wait for each other for good. torch's own code never does: it gathers Python
stacks before it takes the lock, and calls OOM observers after it lets go. But it calls a memory pool's own allocator,
and the CUDA sanitizer, with the lock held, and those may run Python.
"""

from __future__ import annotations

from ..hooks import observe, report_gap, safely
from ..records import emit
from ..system import RLock, get_ident, getpid, monotonic
from ..threads import pause, start
from .holders import ReplayOoms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _Access:
    hazard: str | None = None  # what may now run Python under the allocator's lock
    emptying: set[int] = set()  # noqa: RUF012 (the threads that are in empty_cache)
    by_process: dict[int, Any] = {}  # noqa: RUF012 (a forked child must not inherit a lock that is held)


def _access_lock() -> Any:
    """Reentrant, since a census may interrupt the main thread while that holds it."""
    return _Access.by_process.setdefault(getpid(), RLock())


def ask_allocator(question: Callable[..., Any], *arguments: Any) -> Any:
    """Make a call that takes the allocator's lock, from one of the probe's threads. None if that is not safe now."""
    with _access_lock():
        if _Access.hazard or _Access.emptying:
            return None
        return question(*arguments)


def _emptying_cache(*_: Any) -> Callable[[Any], None]:
    """empty_cache holds the allocator's lock until the GPU is done. To wait for it would stop every Python thread."""
    with _access_lock():
        _Access.emptying.add(get_ident())
    return lambda _: _Access.emptying.discard(get_ident())


def _stop_asking(subject: str, hazard: str) -> None:
    with _access_lock():  # lets a question that is under way finish first
        _Access.hazard = hazard
    report_gap(subject, f"not read once the job has {hazard}, since that could deadlock it")


def watch(subject: str, torch: Any) -> None:
    cuda = torch.cuda

    def making_pool(_: Any, allocator: Any = None, *__: Any, **___: Any) -> None:
        if allocator is not None:
            _stop_asking(subject, "an allocator of its own")

    def loading_allocator(*_: Any, **__: Any) -> None:  # an extension may make its pool in C++
        _stop_asking(subject, "an allocator of its own")

    def cuda_started() -> None:
        backend = cuda.get_allocator_backend()
        if backend == "native":
            uuids = [f"GPU-{cuda.get_device_properties(device).uuid}" for device in range(cuda.device_count())]
            start(subject, _Sampler(cuda.memory_stats_as_nested_dict, uuids).run)
        else:  # asking the others is a CUDA call, which could break a graph capture
            report_gap(subject, f"not read from the {backend} allocator")

    if hasattr(cuda, "MemPool"):
        observe(subject, cuda.MemPool, "__init__", making_pool)
    observe(subject, cuda.CUDAPluggableAllocator, "__init__", loading_allocator)
    for name in ("_cuda_emptyCache", "_accelerator_emptyCache"):
        if hasattr(torch._C, name):
            observe(subject, torch._C, name, _emptying_cache)
    cuda._lazy_call(lambda: safely(subject, cuda_started))  # runs once the job itself starts CUDA


def watch_sanitizer(subject: str, _: Any) -> None:
    _stop_asking(subject, "loaded the CUDA sanitizer")


class _Sampler:
    def __init__(self, read_stats: Callable[[int], Any], uuids: list[str]) -> None:
        self._read_stats = read_stats
        self._uuids = uuids
        self._ooms: dict[int, int] = {}  # by device in use

    def run(self) -> None:
        started, going_on = monotonic(), True
        while going_on and not _Access.hazard:  # the sample at exit shows an OOM that ended the job
            going_on = pause(0.25 if monotonic() - started < 600 else 2)
            for device in range(len(self._uuids)):
                if stats := ask_allocator(self._read_stats, device):
                    self._report(device, stats)

    def _report(self, device: int, stats: Any) -> None:
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        if not (reserved["peak"] or stats["num_ooms"] or device in self._ooms):
            return
        first = {} if device in self._ooms else {"gpu": self._uuids[device]}
        ooms = stats["num_ooms"] - ReplayOoms.by_device.get(device, 0)
        if ooms > self._ooms.get(device, 0) and not ReplayOoms.is_replaying:
            emit("oom", device=device)
        self._ooms[device] = ooms
        emit("memory", device=device, bytes=(allocated["current"], reserved["current"], allocated["peak"]), **first)

"""The probe's own threads, kept from changing how the job behaves.

They are made with `_thread`, so `threading` never lists them or waits for them. Code that runs on one must not import a
module, since the job may be iterating over `sys.modules`, nor call `logging` or `threading`, which would list it.
"""

from __future__ import annotations

import _thread
import sys

from . import FILE_PREFIX
from .hooks import safely
from .system import (
    gc,
    get_ident,
    getpid,
    held_lock,
    is_released,
    listdir,
    monotonic,
    reraise_if_the_jobs,
    signals,
    sleep,
    start_new_thread,
    torch_folder,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType, FrameType
    from typing import Any

    Stack = tuple[tuple[str, int, str], ...]  # the path, line and function of each call, outermost first

_EXIT_WAIT_S = 1.0
_OUTER_FRAMES, _INNER_FRAMES = 12, 12  # kept of a deeper stack
_WORK_AND_REST_S = 0.003

_thread_local = _thread._local  # pyright: ignore[reportPrivateUsage]
_current_frames = sys._current_frames  # pyright: ignore[reportPrivateUsage]
_call_builtin: Any = type(len).__call__
_set_signal_mask = signals.pthread_sigmask
# Not those that report a fault of the thread itself, which faulthandler must still hear of.
_FAULTS = {signals.SIGSEGV, signals.SIGBUS, signals.SIGFPE, signals.SIGILL, signals.SIGABRT}
_BLOCKED = signals.valid_signals() - _FAULTS


class _Threads:
    running: dict[Any, int | None]  # for each, a lock that it holds until it ends, and its id
    main: int
    alive: Any  # a lock that is held until the process exits
    locals: Any


class _ReleasedWithThread:
    """Kept in a thread-local variable, it releases the lock when that thread ends, which ends the probe's threads.

    A child that was forked from a thread runs no exit hooks, and would otherwise live on for as long as ours did.
    """

    def __init__(self, lock: Any) -> None:
        self._lock = lock

    def __del__(self) -> None:
        if self._lock.locked():
            self._lock.release()


def reset() -> None:
    """At start, and in a forked child, which has none of its parent's threads."""
    _Threads.running = {}
    _Threads.main = get_ident()
    _Threads.alive = held_lock()
    _Threads.locals = _thread_local()
    _Threads.locals.guard = _ReleasedWithThread(_Threads.alive)


def start(subject: str, work: Callable[..., None], *arguments: Any) -> None:
    running = held_lock()

    def run() -> None:
        _Threads.running[running] = get_ident()
        try:
            safely(subject, work, *arguments)
        finally:
            del _Threads.running[running]
            running.release()

    # A thread inherits its maker's mask. With signals blocked, the system never picks it to receive the job's.
    mask = _set_signal_mask(signals.SIG_BLOCK, _BLOCKED)
    try:
        _Threads.running[running] = None
        start_new_thread(run, ())
    except RuntimeError:  # the process is exiting, or may have no more threads
        reraise_if_the_jobs()
        del _Threads.running[running]
    finally:
        _set_signal_mask(signals.SIG_SETMASK, mask)


def pause(seconds: float) -> bool:
    """Sleep on one of the probe's threads. Returns False, at once, when the process is exiting."""
    return not is_released(_Threads.alive, seconds)


def paced(items: list[Any]) -> Iterator[Any]:
    """Sleeps half of the time. A job waits for the GIL after each operator, so a busy thread all but stops it."""
    rested = monotonic()
    for first in range(0, len(items), 200):
        yield from items[first : first + 200]
        if monotonic() - rested > _WORK_AND_REST_S:
            sleep(_WORK_AND_REST_S)
            rested = monotonic()


def main_thread_id() -> int:
    return _Threads.main


def own_thread_ids() -> set[int | None]:
    return set(_Threads.running.values())


def current_frames() -> dict[int, FrameType]:
    """`sys._current_frames()`, which deadlocks before Python 3.12 if the garbage collector runs inside it.

    The result holds the caller's own frame, so a caller that keeps it in a variable must empty it, or make a cycle.
    """
    # One `map` makes the three calls with no bytecode between them, so no other thread finds the collector off.
    with_collector_off = map(_call_builtin, (gc.disable, _current_frames, gc.enable))
    return list(with_collector_off).pop(1) if gc.isenabled() else _current_frames()


def calls_by_thread() -> dict[int, list[tuple[CodeType, int]]]:
    """The code and line of each call on the job's threads, innermost first.

    It holds frames as briefly as it can: they keep tensors alive, and CUDA graphs fail if theirs live too long.
    """
    ours = own_thread_ids()
    calls: dict[int, list[tuple[CodeType, int]]] = {}
    sleep(0)  # starts a fresh turn with the GIL, so that the job does not run while we hold its frames
    innermost: dict[int, Any] = current_frames()
    while innermost:
        thread, frame = innermost.popitem()
        while frame and thread not in ours:
            calls.setdefault(thread, []).append((frame.f_code, frame.f_lineno or 0))
            frame = frame.f_back
        del frame
    return calls


def stack_outside_torch(calls: list[tuple[CodeType, int]]) -> Stack:
    """Of one thread's calls, those that are neither torch's nor the probe's."""
    frames = [(code.co_filename, line, code.co_name) for code, line in reversed(calls)]
    left_out = torch_folder(), FILE_PREFIX
    frames = [frame for frame in frames if not frame[0].startswith(left_out)]
    del frames[_OUTER_FRAMES:-_INNER_FRAMES]
    return tuple(frames)


def stop_all() -> None:
    """At exit. Python kills a thread that runs later than this, and if it is inside torch the process aborts."""
    if _Threads.alive.locked():
        _Threads.alive.release()
    deadline = monotonic() + _EXIT_WAIT_S
    for running in list(_Threads.running):
        is_released(running, deadline - monotonic())


# From 3.12, Python warns of a fork in a process with several threads, and would count ours. Whether it counts before
# or after the fork's hooks differs between releases, so its warning is always filtered out, and is given again
# afterwards if the job has threads of its own.

FORKS_WARN = sys.version_info >= (3, 12)


def mute_fork_warning() -> None:
    import warnings

    warnings.filters.insert(0, _remove_fork_filter())  # pyright: ignore[reportAttributeAccessIssue, reportUnknownMemberType]


def warn_of_the_jobs_threads(stacklevel: int) -> None:
    import warnings

    if _thread_count() - len(_Threads.running) > 1:
        _remove_fork_filter()
        text = f"This process (pid={getpid()}) is multi-threaded, use of fork() may lead to deadlocks in the child."
        try:
            warnings.warn(text, DeprecationWarning, stacklevel=stacklevel + 1)
        except DeprecationWarning:
            reraise_if_the_jobs()
            return  # as Python does, when warnings are errors
        finally:
            mute_fork_warning()


def _remove_fork_filter() -> tuple[Any, ...]:
    import re
    import warnings

    entry = ("ignore", re.compile(r"This process \(pid=\d+\) is multi-threaded"), DeprecationWarning, None, 0)
    filters: Any = warnings.filters
    if entry in filters:
        filters.remove(entry)
    return entry


def _thread_count() -> int:
    try:
        return len(listdir("/proc/self/task"))
    except OSError:
        reraise_if_the_jobs()
        return 1 + _thread._count()  # pyright: ignore[reportPrivateUsage]

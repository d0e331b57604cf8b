"""The system's calls, bound before the job runs: its tests may mock `os` and `time`, and gevent replaces threads.

The rest of the probe takes them from here, with a few helpers for files, locks and signals.
"""

# pyright: reportUnusedImport=false
# ruff: noqa: F401

from __future__ import annotations

import sys
from _thread import RLock, allocate_lock, get_ident, start_new_thread
from os import O_APPEND, O_CREAT, O_RDONLY, O_WRONLY, close, getpid, getppid, kill, listdir, mkdir, pread, stat, write
from os import open as open_descriptor
from sys import exc_info
from time import monotonic, sleep, time

from . import FILE_PREFIX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, TracebackType
    from typing import Any

_CHUNK = 1 << 20

signals: Any = sys.modules["_signal"]  # the C half of `signal`, which is slow to import

_job_has_gc = "gc" in sys.modules
gc: Any = __import__("gc")
if not _job_has_gc:
    del sys.modules["gc"]


def held_lock() -> Any:
    """Serves as a `threading.Event`: release it to set it, and wait with `is_released`."""
    lock = allocate_lock()
    lock.acquire()
    return lock


def is_released(lock: Any, within_s: float) -> bool:
    if lock.acquire(timeout=max(0, within_s)):
        lock.release()
        return True
    return False


def reraise_if_the_jobs() -> None:
    """Every `except` begins with this: a signal handler of the job's can raise any error at any line of the probe."""
    if _passed_through_signal_handler(exc_info()[2]):
        raise


def _passed_through_signal_handler(entry: TracebackType | None) -> bool:
    while entry and entry.tb_next:
        if _is_signal_handler(entry.tb_next.tb_frame, entry.tb_frame):
            return True
        entry = entry.tb_next
    return False


def _is_signal_handler(call: FrameType, caller: FrameType) -> bool:
    """It was given the frame that it interrupted. One that has deleted its arguments is known by being installed."""
    if call.f_code.co_filename.startswith(FILE_PREFIX):
        return False
    if is_given_frame(call.f_locals, caller):
        return True
    handlers = map(signals.getsignal, signals.valid_signals())
    return any(getattr(handler, "__code__", None) is call.f_code for handler in handlers)


def is_given_frame(variables: dict[str, Any], frame: FrameType) -> bool:
    """Whether the frame is among a call's variables, or among its `*arguments`."""
    values: list[Any] = list(variables.values())
    values += [item for value in values if type(value) is tuple for item in value[:3]]  # pyright: ignore[reportUnknownVariableType]
    return any(value is frame for value in values)


def torch_folder() -> str:
    """With its last slash. To look for "/torch/" in a path would also find an environment or project of that name."""
    return sys.modules["torch"].__file__.removesuffix("__init__.py")  # pyright: ignore[reportOptionalMemberAccess]


# A file is opened afresh each time, because a job may close or reuse any descriptor that it does not know of.


def append(path: str, data: bytes) -> None:
    file = open_descriptor(path, O_WRONLY | O_APPEND | O_CREAT, 0o600)
    try:
        write(file, data)
    finally:
        close(file)


def read(path: str, start: int = 0) -> bytes:
    file = open_descriptor(path, O_RDONLY)
    try:
        data = bytearray()
        while chunk := pread(file, _CHUNK, start + len(data)):
            data += chunk
        return bytes(data)
    finally:
        close(file)

"""Finds out how each Python that a script started has ended, although it is no child of ours.

One that exits leaves its code in a file. Only the kernel knows which signal killed one, and only Linux 6.15 and later
tell anyone but its parent.
"""

import fcntl
import json
import os
import struct
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..probe.inductop_probe.records import HOST_KEY, decode
from ..probe.inductop_probe.scripts import EXIT_CODES, PID_WIDTH
from ..probe.inductop_probe.system import append, read
from ..store.journal import Journal
from .forks import process_stat
from .unprobed import is_python, pythons_below, records_of

_STATE, _BORN, _WAIT_STATUS = 0, 19, 49  # among the fields that `process_stat` returns
# From linux/pidfd.h. Of struct pidfd_info, only the mask and the exit code are used.
_PIDFD_GET_INFO, _PIDFD_INFO_EXIT = 0xC040FF0B, 1 << 3
_PIDFD_INFO = struct.Struct("Q52xi")
_DYING_S = 0.2  # for a helper that the script's last command killed


@dataclass
class _Watched:
    born: str
    pidfd: int | None
    unprobed_records: list[dict[str, Any]] | None = None  # saved at its end, if it has not announced itself by then
    seen_alive: float | None = None


class ScriptExits:
    def __init__(self, journal: Journal, job: int) -> None:
        self._journal = journal
        self._job = job
        self._processes = str(journal.saved.records_folder / f"processes-{HOST_KEY}.jsonl")
        self._codes = str(journal.saved.folder / EXIT_CODES)
        self._processes_read = self._codes_read = 0
        self._announced: dict[int, str] = {}  # by pid, when each was born
        self._watched: dict[int, _Watched] = {}

    def update(self) -> bool:
        """Says whether it should be called again soon, as it should while a script runs."""
        self._read_announcements()
        is_script = False
        with suppress(OSError):
            is_script = not is_python(self._job)
        for pid in pythons_below(self._job) if is_script else ():
            if pid not in self._watched:
                with suppress(OSError, IndexError):  # it has just exited
                    born = process_stat(pid)[_BORN].decode()
                    self._watched[pid] = _Watched(born, None, records_of(pid))
                    self._watched[pid].pidfd = _open_pidfd(pid)
        for pid, watched in list(self._watched.items()):
            self._look_at(pid, watched)
        return is_script or bool(self._watched)

    def finish(self) -> None:
        deadline = time.monotonic() + _DYING_S
        self.update()
        while self._watched and time.monotonic() < deadline:
            time.sleep(0.01)
            self.update()
        for pid, watched in list(self._watched.items()):
            self._record_end(pid, watched, None)

    def _read_announcements(self) -> None:
        lines, newline, _ = _read(self._processes, self._processes_read).rpartition(b"\n")
        self._processes_read += len(lines) + len(newline)
        for record in decode(lines):
            pid = record["pid"]
            if record["kind"] == "process" and not record["forked"]:
                self._announced[pid] = record["born"]
            elif record["kind"] == "command" and self._announced.get(pid) and pid not in self._watched:
                self._watched[pid] = _Watched(self._announced[pid], _open_pidfd(pid))

    def _look_at(self, pid: int, watched: _Watched) -> None:
        fields: list[bytes] = []
        with suppress(OSError):
            fields = process_stat(pid)
        is_there = bool(fields) and fields[_BORN].decode() == watched.born
        if is_there and fields[_STATE] not in (b"Z", b"X"):
            watched.seen_alive = time.time()
            return
        # A zombie still shows its status, but 0 may only mean that we are not allowed to see it.
        status = (int(fields[_WAIT_STATUS]) or None) if is_there else _wait_status(watched.pidfd)
        self._record_end(pid, watched, None if status is None else os.waitstatus_to_exitcode(status))
        self._read_codes()
        del self._watched[pid]
        if watched.pidfd is not None:
            os.close(watched.pidfd)

    def _record_end(self, pid: int, watched: _Watched, status: int | None) -> None:
        if watched.unprobed_records and not self._has_announced_itself(pid, watched):
            if status is None or self._journal.records_are_full:
                return  # without the probe, an ordinary exit looks no different from a kill
            with suppress(OSError):
                append(self._processes, "".join(json.dumps(each) + "\n" for each in watched.unprobed_records).encode())
        self._record(pid, status, watched.seen_alive)

    def _has_announced_itself(self, pid: int, watched: _Watched) -> bool:
        self._read_announcements()
        return self._announced.get(pid) == watched.born

    def _read_codes(self) -> None:
        data = _read(self._codes, self._codes_read)
        for start in range(0, len(data) - PID_WIDTH, PID_WIDTH + 1):
            self._codes_read += PID_WIDTH + 1
            with suppress(ValueError):  # a full disk has cut an entry short
                self._record(int(data[start : start + PID_WIDTH]), data[start + PID_WIDTH], None)

    def _record(self, pid: int, status: int | None, seen_alive: float | None) -> None:
        self._journal.record("ended", host=HOST_KEY, pid=pid, status=status, seen_alive=seen_alive)


def _read(path: str, start: int) -> bytes:
    with suppress(OSError):  # it is made by the first Python that needs it
        return read(path, start)
    return b""


def _open_pidfd(pid: int) -> int | None:
    with suppress(OSError, AttributeError):  # it has gone already, or the kernel or this Python's build is too old
        return os.pidfd_open(pid)
    return None


def _wait_status(pidfd: int | None) -> int | None:
    if pidfd is not None:
        with suppress(OSError):
            mask, status = _PIDFD_INFO.unpack(
                fcntl.ioctl(pidfd, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_PIDFD_INFO_EXIT, 0))
            )
            return status if mask & _PIDFD_INFO_EXIT else None
    return None

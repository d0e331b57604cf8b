"""Whether a job's processes on this machine are doing anything."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import psutil

from ...analysis.attention import ProcessActivity
from .open_files import own_pids

_BUSY_CORES = 0.05  # above what watchdogs and idle worker pools use
_BUSY_BYTES_PER_S = 100_000  # a download, or a checkpoint on a slow disk, takes little CPU


class _Totals(NamedTuple):
    cpu_seconds: float
    bytes_moved: int


class ActivityMeter:
    def __init__(self) -> None:
        self._totals: dict[psutil.Process, _Totals] = {}
        self._looked: float | None = None
        self._last_busy = 0.0

    def look(self, pids: Collection[int], ignored: Collection[int]) -> ProcessActivity:
        """At these processes, their descendants, and the rest of their pipelines."""
        now, before, self._totals = time.time(), self._totals, {}
        is_first, seconds = self._looked is None, now - (self._looked or now)
        self._looked, newest_start = now, 0.0
        for process in _with_relatives(pids):
            with suppress(psutil.Error), process.oneshot():
                newest_start = max(newest_start, process.create_time())
                moved = process.io_counters()
                totals = self._totals[process] = _Totals(sum(process.cpu_times()[:4]), sum(moved[-2:]))
                cpu_seconds, bytes_moved = before.get(process, totals)
                is_busy = (
                    totals.cpu_seconds - cpu_seconds > _BUSY_CORES * seconds
                    or totals.bytes_moved - bytes_moved > _BUSY_BYTES_PER_S * seconds
                    or process.status() == psutil.STATUS_STOPPED  # by Ctrl-Z or a scheduler, and may be resumed
                )
                if is_busy and process.pid not in ignored:
                    self._last_busy = now
        return ProcessActivity(now if is_first else self._last_busy, newest_start)  # one look cannot tell


def _with_relatives(pids: Collection[int]) -> list[psutil.Process]:
    """`python train.py | tee log` has only tee for a writer, so its process group counts too."""
    parents: dict[int, int] = {}
    groups: dict[int, int] = {}
    for pid in own_pids():
        with suppress(OSError, psutil.Error):
            parents[pid], groups[pid] = psutil.Process(pid).ppid(), os.getpgid(pid)
    shared = {groups[pid] for pid in pids if pid in groups}
    starters = {parents[pid] for pid in pids if pid in parents}
    members = {*pids, *(pid for pid in groups if groups[pid] in shared and parents[pid] in starters)}
    while children := {pid for pid, parent in parents.items() if parent in members} - members:
        members |= children
    found: list[psutil.Process] = []
    for pid in members:
        with suppress(psutil.Error):
            found.append(psutil.Process(pid))
    return found

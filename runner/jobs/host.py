"""How much of the host's memory and CPU a job uses, with all its workers. Linux only.

A process's own memory is what it holds anonymously, so files that it reads or maps do not count. A forked worker starts
with all of its parent's pages, and only a walk of its page tables tells which are no longer shared. A walk can hold up
its `mmap` calls, so only forked workers are walked, and seldom.
"""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..store.journal import Journal
from .cgroup import MemoryLimit, cores_allowed, read_figures
from .forks import process_stat

_PARENT, _FLAGS, _USER_TICKS, _SYSTEM_TICKS = 1, 6, 11, 12  # among the fields that `process_stat` returns
_FORKED_WITHOUT_EXEC = 0x40
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_MEMINFO = Path("/proc/meminfo")
_SHARE_OF_TIME_WALKING = 0.005
_MOST_WALKING_SAVED_UP_S = 0.02
_CPU_RECORD_EVERY_S = (2.0, 120.0)  # between these, a tenth of the job's age


@dataclass(slots=True)
class _Process:
    first_seen: float
    anonymous: int = 0
    shared_mapped: int = 0
    is_worker: bool = False
    inherited: int | None = None  # of a worker: the part of `anonymous` that it still shares
    walked: float = 0
    cpu_s: float = 0
    recorded_cpu_s: float = 0


class HostSampler:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        machine = read_figures(_MEMINFO, "MemTotal", "Shmem")
        self._limit = MemoryLimit(machine["MemTotal"])
        self._shared_before = machine.get("Shmem", 0)
        self._processes: dict[int, _Process] = {}
        self._walking_s = _MOST_WALKING_SAVED_UP_S  # the allowance: CPU time that may be spent on walks now
        self._started = self._sampled = self._cpu_recorded = time.monotonic()
        journal.record("host", limit=self._limit.limit, by_cgroup=self._limit.by_cgroup, cores=cores_allowed())

    def sample(self, pids: Collection[int]) -> tuple[int, int, int, float] | None:
        """The fields of a HostSample but for its time. None once the job has no process."""
        now, is_first = time.monotonic(), not self._processes
        elapsed, self._sampled = now - self._sampled, now
        cpu_s = self._read_processes(pids, now)
        if not self._processes:
            return None
        self._walk_workers(elapsed, now)
        self._record_cpu(now)
        processes = self._processes.values()
        machine = read_figures(_MEMINFO, "MemAvailable", "Shmem")
        own = sum(each.anonymous for each in processes if not each.is_worker)
        in_workers = sum(max(0, each.anonymous - (each.inherited or 0)) for each in processes if each.is_worker)
        # Many processes may map the same shared memory, or a data set that lay in /dev/shm before the job began.
        shared = min(sum(each.shared_mapped for each in processes), machine.get("Shmem", 0) - self._shared_before)
        free = self._limit.free(machine["MemAvailable"])
        return own + in_workers + max(0, shared), in_workers, free, 0 if is_first else round(cpu_s / elapsed, 2)

    def _read_processes(self, pids: Collection[int], now: float) -> float:
        """Returns the CPU seconds that they have used since the last time."""
        known, self._processes, cpu_s = self._processes, {}, 0.0
        for pid in pids:
            with suppress(OSError, LookupError):  # it has just exited
                stat = process_stat(pid)
                status = read_figures(f"/proc/{pid}/status", "RssAnon", "VmSwap", "RssShmem")
                process = known.get(pid) or _Process(now)
                process.anonymous, process.shared_mapped = status["RssAnon"] + status["VmSwap"], status["RssShmem"]
                process.is_worker = bool(int(stat[_FLAGS]) & _FORKED_WITHOUT_EXEC) and int(stat[_PARENT]) in pids
                if process.inherited is None and process.is_worker:
                    process.inherited = process.anonymous
                before = process.cpu_s
                process.cpu_s = (int(stat[_USER_TICKS]) + int(stat[_SYSTEM_TICKS])) / _TICKS_A_SECOND
                cpu_s += max(0, process.cpu_s - before)
                if pid not in known:
                    process.recorded_cpu_s = process.cpu_s
                self._processes[pid] = process
        return cpu_s

    def _walk_workers(self, elapsed: float, now: float) -> None:
        """Those that have waited longest, for as long as the allowance lasts."""
        self._walking_s = min(_MOST_WALKING_SAVED_UP_S, self._walking_s + elapsed * _SHARE_OF_TIME_WALKING)
        for pid, process in sorted(self._processes.items(), key=lambda each: each[1].walked):
            if process.is_worker and self._walking_s > 0:
                began, process.walked = time.thread_time(), now
                with suppress(OSError, KeyError):
                    pages = read_figures(f"/proc/{pid}/smaps_rollup", "Anonymous", "Swap", "Private_Dirty", "Pss_Anon")
                    # Private_Dirty also has the shared memory and written files that no other process maps.
                    private = pages["Private_Dirty"] - process.shared_mapped
                    private = min(private, pages.get("Pss_Anon", pages["Anonymous"]))  # it came with Linux 5.3
                    process.inherited = pages["Anonymous"] + pages["Swap"] - max(0, private)
                self._walking_s -= time.thread_time() - began

    def _record_cpu(self, now: float) -> None:
        least, most = _CPU_RECORD_EVERY_S
        if now - self._cpu_recorded < min(most, max(least, (now - self._started) / 10)):
            return
        cores: dict[int, float] = {}
        for pid, process in self._processes.items():
            if (seconds := now - max(process.first_seen, self._cpu_recorded)) > 0:
                cores[pid] = round((process.cpu_s - process.recorded_cpu_s) / seconds, 2)
                process.recorded_cpu_s = process.cpu_s
        self._cpu_recorded = now
        self._journal.record("cpu", cores=cores)

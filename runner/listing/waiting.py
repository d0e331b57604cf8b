"""Follows a job, with no screen, until it has ended or needs a person."""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from ...analysis.attention import ProcessActivity, Reason, attention, spinning_pids
from ...analysis.verdict import judge
from ..errors import InputError
from ..logs.monitor import Monitor
from ..store.saved import list_saved
from .activity import ActivityMeter
from .open_files import is_running, own_pids, writers_of
from .torch_processes import output_files

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 10.0
_SHARE_OF_A_CORE = 0.002
_LOOK_AT_PROCESSES_S = 5.0
# A log that nobody holds open may be about to be started again, or be one that its job opens for each line.
_WAIT_FOR_A_WRITER_S = 1.0
_WAIT_FOR_MORE_OUTPUT_S = 10.0
_SHARED_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "wekafs",
    "panfs",
    "fuse",
    "9p",
    "virtiofs",
)


class Waiter:
    def __init__(self, monitor: Monitor, hang_s: float) -> None:
        self._monitor = monitor
        self._hang_s = hang_s
        self._began = time.time()
        self._meter = ActivityMeter()
        self._activity: ProcessActivity | None = None
        self._next_look = 0.0
        self._pids: list[int] = []  # the job's own process, or the writers of its logs
        self._had_writer = False
        self._first_size: int | None = None

    def wait(self, deadline: float) -> Reason | None:
        """None if the deadline, on the monotonic clock, comes first."""
        while True:
            began = time.process_time()
            is_loading = not self._monitor.catch_up(1.0)
            if not is_loading and (reason := self._reason()):
                return reason
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                return None
            if not is_loading:
                pause_s = min(
                    max((time.process_time() - began) / _SHARE_OF_A_CORE, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S
                )
                self._sleep(min(pause_s, left_s))

    def _sleep(self, seconds: float) -> None:
        """The end of the job cuts it short."""
        end = time.monotonic() + seconds
        while (left_s := end - time.monotonic()) > 0:
            time.sleep(min(left_s, _SHORTEST_PAUSE_S))
            if not any(map(is_running, self._pids)) and (self._pids or self._is_just_begun()):
                return

    def _is_just_begun(self) -> bool:
        return time.time() < self._began + _WAIT_FOR_MORE_OUTPUT_S

    def _reason(self) -> Reason | None:
        monitor, now = self._monitor, time.time()
        if monitor.ended:
            return "ended"
        if not monitor.paths and not monitor.pipes:
            return None  # the job may wait in a queue for days
        is_due = now >= self._next_look
        if is_due or not any(map(is_running, self._pids)):
            self._pids = self._find_pids()
        if not (monitor.saved or self._pids) and (is_gone := self._has_writer_gone(now)) is not None:
            return "ended" if is_gone else None
        if is_due:
            self._next_look = now + min(_LOOK_AT_PROCESSES_S, self._hang_s / 2)
            self._activity = self._meter.look(self._pids, spinning_pids(monitor.run)) if self._pids else None
        return attention(monitor.run, self._activity, now, self._hang_s)

    def _find_pids(self) -> list[int]:
        if job := self._monitor.run.job:
            return [job.pid] if job.pid and job.host == os.uname().nodename and is_running(job.pid) else []
        pids = [pid for writers in writers_of(self._monitor.paths).values() for pid in writers]
        self._had_writer |= bool(pids)
        return pids

    def _has_writer_gone(self, now: float) -> bool | None:
        """For logs that no process of ours holds open. None if their writer may be out of sight."""
        monitor = self._monitor
        size = sum(log.size for log in monitor.logs)
        if self._first_size is None:
            self._first_size = size
        if self._had_writer:
            return True
        if monitor.pipes or size != self._first_size or not all(map(_would_show_its_writer, monitor.paths)):
            return None
        written = max((source.modified or 0 for source in monitor.run.sources), default=0)
        has_outcome = judge(monitor.run).status in ("failed", "passed")
        return now >= max(self._began + _WAIT_FOR_A_WRITER_S, 0 if has_outcome else written + _WAIT_FOR_MORE_OUTPUT_S)


@cache
def _would_show_its_writer(path: str) -> bool:
    """Another user's processes are not looked at, and a shared disk can be written from another machine."""
    real = Path(path).resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    mount = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    with suppress(OSError):
        is_ours = real.stat().st_uid == os.getuid() and bool(own_pids())
        return is_ours and mount is not None and not mount.fstype.startswith(_SHARED_FILE_SYSTEMS)
    return False


def targets_of_pid(pid: int, deadline: float) -> list[str] | None:
    """The run that this `inductop run` records, or the files that another process prints to. None if time runs out."""
    while True:
        started, command = 0.0, None
        with suppress(psutil.Error):
            if is_running(pid) and pid in own_pids():
                process = psutil.Process(pid)
                started, command = process.create_time(), process.cmdline()
        for saved in list_saved():
            job = saved.summary()
            if job and (job.launcher_pid, job.host) == (pid, os.uname().nodename) and job.started > started - 1:
                return [str(saved.folder)]
        if command is None:
            raise InputError(f"no process of yours has pid {pid}, and no saved run was launched by it")
        if not ("run" in command and any("inductop" in word for word in command[: command.index("run")])):
            if files := output_files([pid], own_pids()):
                return list(files)
            raise InputError(f"process {pid} prints to no file: launch it with inductop run, or redirect its output")
        if time.monotonic() > deadline:
            return None
        time.sleep(0.1)

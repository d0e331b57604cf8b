"""Follows a job, with no screen, until it has ended or needs a person."""

import os
import time
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path

import psutil

from ...analysis.attention import Attention, ProcessActivity, Reason, says_it_ended, spinning_pids
from ...analysis.verdict import judge
from ..errors import InputError
from ..jobs.prompts import LIKE_A_PROMPT
from ..logs.monitor import Monitor
from ..logs.text import LogText
from ..store.saved import list_saved
from .activity import ActivityMeter, parents_by_pid, sleeping_shells
from .open_files import is_running, own_pids, pipes_being_read, writers_of
from .torch_processes import output_files, own_ancestors

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 10.0
_SHARE_OF_A_CORE = 0.002  # for reading the logs, and as much again for looking at processes
_LOOK_AT_PROCESSES_S = 3.0
# A log that nobody holds open may be about to be started again, or be one that its job opens for each line.
_WAIT_FOR_A_WRITER_S = 1.0
_WAIT_FOR_MORE_OUTPUT_S = 10.0
_LONGEST_PROMPT = 200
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
        self._attention = Attention(hang_s)
        self._meter = ActivityMeter()
        self._activity: ProcessActivity | None = None
        self._next_look = self._look_cost_s = 0.0
        self._pids: list[int] = []  # the job's own process, or the writers of its logs
        self._starters: set[int] = set()  # the parents of all the writers seen so far
        self._ancestors = set(own_ancestors(psutil.Process(), set(own_pids())))
        self._last_held = time.time()  # when a writer was last seen, or else when the logs were first there
        self._size = 0  # of the logs
        self._first_size: int | None = None

    def wait(self, deadline: float) -> Reason | None:
        """None if the deadline, on the monotonic clock, comes first."""
        pause_s = _SHORTEST_PAUSE_S
        while True:
            began = time.process_time()
            is_loading = not self._monitor.catch_up(1.0)
            has_looked = self._look_at_processes_if_due()
            if not is_loading and (reason := self._reason()):
                if has_looked or reason == "nan" or self._monitor.ended or not self._pids:
                    return reason
                self._next_look = 0.0  # an earlier look is no ground for ending a job
            left_s = deadline - time.monotonic()
            if left_s <= 0:
                return None
            if not is_loading:
                affordable_s = (time.process_time() - began - self._look_cost_s) / _SHARE_OF_A_CORE
                pause_s = max(_SHORTEST_PAUSE_S, min(affordable_s, 2 * pause_s, _LONGEST_PAUSE_S))
                self._sleep(min(pause_s, left_s))

    def _sleep(self, seconds: float) -> None:
        """The end of the job cuts it short."""
        end = time.monotonic() + seconds
        while (left_s := end - time.monotonic()) > 0:
            time.sleep(min(left_s, _SHORTEST_PAUSE_S))
            if self._may_have_just_ended():
                return

    def _may_have_just_ended(self) -> bool:
        if any(map(is_running, self._pids)):
            self._last_held = time.time()
            return False
        return bool(self._pids) or time.time() < self._last_held + _WAIT_FOR_MORE_OUTPUT_S

    def _look_at_processes_if_due(self) -> bool:
        monitor, began, self._look_cost_s = self._monitor, time.process_time(), 0.0
        size_before, self._size = self._size, sum(log.size for log in monitor.logs)
        if not (monitor.paths or monitor.pipes):
            self._last_held = time.time()
            return False
        is_printing = bool(self._pids) and self._size != size_before  # which is progress enough
        if not self._may_have_just_ended() and (is_printing or time.time() < self._next_look):
            return False
        self._pids, self._activity = self._find_pids(), None
        if self._pids:
            is_question = any(map(_ends_in_question, monitor.logs))
            self._activity = self._meter.look(self._pids, spinning_pids(monitor.run), ends_in_question=is_question)
        self._look_cost_s = time.process_time() - began
        rest_s = max(_LOOK_AT_PROCESSES_S, self._look_cost_s / _SHARE_OF_A_CORE)
        self._next_look = time.time() + min(rest_s, self._hang_s / 2)
        return True

    def _find_pids(self) -> list[int]:
        monitor = self._monitor
        if job := monitor.run.job:
            return [job.pid] if job.pid and job.host == os.uname().nodename and is_running(job.pid) else []
        paths = [*monitor.paths, *(pipes_being_read() if monitor.pipes else ())]
        held = writers_of(paths, among=self._pids) if self._pids and self._starters else {}
        held = held or writers_of(paths)
        writers = {pid for pids in held.values() for pid in pids}
        # A program that opened the log for the job and then waits for us will never close it.
        others = writers - self._ancestors
        self._starters.update(parents_by_pid(others).values())
        return list(others if self._starters else writers)

    def _reason(self) -> Reason | None:
        monitor, now = self._monitor, time.time()
        if monitor.ended:
            return "ended"
        if not monitor.paths and not monitor.pipes:
            return None  # the job may wait in a queue for days
        reason = self._attention.reason(monitor.run, self._activity, now)
        if monitor.saved or monitor.pipes or self._pids:
            return reason
        if self._starters or all(map(_would_show_its_writer, monitor.paths)):
            return self._reason_without_writer(reason, now)
        return reason

    def _reason_without_writer(self, reason: Reason | None, now: float) -> Reason | None:
        """For logs that nothing holds open. `reason` is what the logs alone suggest."""
        monitor = self._monitor
        verdict = judge(monitor.run)
        if self._first_size is None:
            self._first_size = self._size
        silent_s = now - max((source.modified or 0 for source in monitor.run.sources), default=self._last_held)
        if not self._starters and self._size != self._first_size:  # its job opens it for each line
            reason = "ended" if reason == "hang" else reason
        else:
            is_over = self._starters or verdict.crash or says_it_ended(monitor.run, verdict)
            has_waited = now >= self._last_held + _WAIT_FOR_A_WRITER_S
            reason = "ended" if has_waited and (is_over or silent_s >= _WAIT_FOR_MORE_OUTPUT_S) else None
        may_be_retried = reason and verdict.status == "failed" and silent_s < self._hang_s
        if may_be_retried and (shells := sleeping_shells(self._starters, monitor.paths) - self._ancestors):
            self._starters |= shells
            self._last_held = now
            return None
        return reason


def _ends_in_question(log: LogText) -> bool:
    unfinished = log.content.read(max(0, log.size - _LONGEST_PROMPT), log.size).rpartition(b"\n")[2]
    return bool(LIKE_A_PROMPT.search(unfinished.decode(errors="replace")))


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
    started, launchers = 0.0, {pid}
    while True:
        command = None
        with suppress(psutil.Error):
            if pid in own_pids() and is_running(pid):
                process = psutil.Process(pid)
                started, command = process.create_time(), process.cmdline()
                if _launches_a_run(command):  # perhaps behind `timeout` or `uv run`
                    launchers.update(child.pid for child in process.children(recursive=True))
        for saved in list_saved():
            job = saved.summary()
            if job and job.launcher_pid in launchers and job.host == os.uname().nodename and job.started > started - 1:
                return [str(saved.folder)]
        if command is None:
            raise InputError(f"no process of yours has pid {pid}, and no saved run was launched by it")
        if not _launches_a_run(command):
            if files := output_files([pid], own_pids()):
                return list(files)
            raise InputError(f"process {pid} prints to no file: launch it with inductop run, or redirect its output")
        if time.monotonic() > deadline:
            return None
        time.sleep(0.1)


def _launches_a_run(command: list[str]) -> bool:
    return any("inductop" in word and following == "run" for word, following in pairwise(command))

"""What a job's processes on this machine are doing."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

import psutil

from ...analysis.attention import BUSY_CORES, ProcessActivity, program_name
from ..jobs.forks import process_stat
from .open_files import STREAMS, link_of, own_pids
from .torch_processes import process_name, slurm_job_of

_BUSY_BYTES_PER_S = 100_000  # a download, or a checkpoint on a slow disk, takes little CPU
_READING = re.compile("pipe_read|pipe_wait|n_tty_read|wait_woken")  # where Linux keeps a thread that waits for input
_LONGEST_SCRIPT = 100_000


class _Totals(NamedTuple):
    cpu_seconds: float
    bytes_moved: int


class ActivityMeter:
    def __init__(self) -> None:
        self._totals: dict[psutil.Process, _Totals] = {}
        self._looked: float | None = None
        self._last_busy = 0.0

    def look(self, pids: Collection[int], ignored: Collection[int], *, ends_in_question: bool) -> ProcessActivity:
        """At these processes and their relatives."""
        now, before, self._totals = time.time(), self._totals, {}
        if self._looked is None:  # one look cannot tell
            self._looked = self._last_busy = now
        seconds, self._looked = now - self._looked, now
        programs: dict[str, float] = {}
        is_reading = False
        for pid in _with_relatives(pids):
            with suppress(psutil.Error, OSError), (process := psutil.Process(pid)).oneshot():
                program = _program(process)
                programs[program] = min(programs.get(program, now), _started(process))
                is_reading |= ends_in_question and _waits_for_input(process)
                moved = process.io_counters()
                totals = self._totals[process] = _Totals(sum(process.cpu_times()[:4]), sum(moved[-2:]))
                cpu_seconds, bytes_moved = before.get(process, totals)
                is_busy = (
                    totals.cpu_seconds - cpu_seconds > BUSY_CORES * seconds
                    or totals.bytes_moved - bytes_moved > _BUSY_BYTES_PER_S * seconds
                    or process.status() == psutil.STATUS_STOPPED  # by Ctrl-Z or a scheduler, and may be resumed
                )
                if is_busy and process.pid not in ignored:
                    self._last_busy = now
        return ProcessActivity(self._last_busy, programs, is_asking=is_reading and self._last_busy < now)


def _is_python(process: psutil.Process) -> bool:
    return "python" in PurePath(process.exe()).name


def _program(process: psutil.Process) -> str:
    words = process.cmdline()[1:] if _is_python(process) else []
    return next((program_name(word) for word in words if word == "-c" or not word.startswith("-")), process.name())


def _started(process: psutil.Process) -> float:
    """psutil's own figure is up to a second early, as it takes the time of booting in whole seconds."""
    return process.create_time() - psutil.boot_time() + time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)


def _waits_for_input(process: psutil.Process) -> bool:
    if not (_is_python(process) and link_of(process.pid, 0).startswith(("pipe:", "/dev/pts/", "/dev/tty"))):
        return False
    if process.status() == psutil.STATUS_STOPPED:  # as a background job is when it reads its terminal
        return True
    return bool(_READING.search(Path(f"/proc/{process.pid}/wchan").read_text()))


def parents_by_pid(pids: Collection[int]) -> dict[int, int]:
    parents: dict[int, int] = {}
    for pid in pids:
        with suppress(OSError, LookupError):
            parents[pid] = int(process_stat(pid)[1])
    return parents


def _with_relatives(pids: Collection[int]) -> set[int]:
    """With their descendants, what is piped into them (`python train.py | tee log`), and the tasks of their srun."""
    parents = parents_by_pid(own_pids())
    members, found = set[int](), parents.keys() & pids
    while found:
        members |= found
        # A pipe that a process has only inherited comes from whatever started the job.
        children = (pid for pid in found if parents[pid] in parents)
        inputs = {link for pid in children if (link := link_of(pid, 0)) != link_of(parents[pid], 0)}
        pipes = {link for link in inputs if link.startswith("pipe:")}
        slurm_jobs = {job for pid in found if process_name(pid) == "srun" and (job := slurm_job_of(pid))}
        found = {
            pid
            for pid in parents.keys() - members
            if parents[pid] in found
            or (pipes and any(link_of(pid, stream) in pipes for stream in STREAMS))
            or (slurm_jobs and slurm_job_of(pid) in slurm_jobs)
        }
    return members


def sleeping_shells(starters: Collection[int], paths: Collection[str]) -> set[int]:
    """In `until python train.py >>log; do sleep 60; done`, nothing holds the log while the shell sleeps.

    That shell is one of the `starters` of the log's earlier writers, or else its command or script writes to the log.
    """
    own = own_pids()
    shells = set(parents_by_pid([pid for pid in own if process_name(pid) == "sleep"]).values()).intersection(own)
    names = "|".join(re.escape(Path(path).name) for path in paths)
    redirection = re.compile(rf"(?:>|tee )[^\n;|]*?(?<![\w.-])(?:{names})")
    return {pid for pid in shells if pid in starters or redirection.search(_script_of(pid))}


def _script_of(pid: int) -> str:
    with suppress(psutil.Error, OSError):
        shell = psutil.Process(pid)
        word = next((word for word in shell.cmdline()[1:] if not word.startswith("-")), "")
        if "-c" in shell.cmdline():
            return word
        script = Path(shell.cwd(), word)
        if script.is_file() and script.stat().st_size < _LONGEST_SCRIPT:
            return script.read_text(errors="replace")
    return ""

"""Finds this user's torch jobs among the processes. It sends no signal, attaches to nothing, and reads no pipe."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ...model.listing import TorchProcess
from ...model.text import printable
from ..jobs.environment import RUN_VARIABLE
from ..jobs.gpu import GpuSampler
from ..store.secrets import masked
from .open_files import STREAMS, descriptors_for_writing, link_of, own_pids, regular_file

_TORCH_LIBRARY = b"/libtorch_cpu.so"  # every build has it
_RANK_COUNTS = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_WORKER_VARIABLES = ("LOCAL_RANK", "RAY_RAYLET_PID")
_WORKER_COMMAND = re.compile("compile_worker|multiprocessing|^ray::")
_LONGEST_PIPELINE = 4


class _Member(NamedTuple):
    """A process that has loaded torch."""

    process: psutil.Process
    is_one_of_ranks: bool
    is_worker: bool  # of a launcher or of Ray
    slurm_job: str | None
    slurm_step: str | None
    is_recorded: bool  # by an inductop run, whose folder this user may not be listing


class TorchProcesses:
    def __init__(self) -> None:
        self._members: dict[int, _Member] = {}  # kept, since reading the map of a large process takes milliseconds
        self._gpus: GpuSampler | None = None

    def find(self, launched: Collection[int]) -> list[TorchProcess]:
        """One for each job, leaving out the trees under the `launched` pids."""
        pids = own_pids()
        self._members = {pid: member for pid in pids if (member := self._member(pid))}
        jobs: dict[str, list[_Member]] = {}
        own = set(pids)
        for member in self._members.values():
            with suppress(psutil.Error):
                line = [member.process.pid, *own_ancestors(member.process, own)]
                if not member.is_recorded and not any(pid in launched for pid in line):
                    jobs.setdefault(self._job_of(line), []).append(member)
        if jobs and self._gpus is None:
            self._gpus = GpuSampler()
        on_gpus = self._gpus.memory_by_process() if jobs and self._gpus else {}
        found: list[TorchProcess] = []
        for members in jobs.values():
            with suppress(psutil.Error):  # it has just ended
                found.append(_describe(members, pids, on_gpus))
        return found

    def close(self) -> None:
        if self._gpus:
            self._gpus.close()

    def _member(self, pid: int) -> _Member | None:
        known = self._members.get(pid)
        with suppress(OSError, psutil.Error):
            if "python" not in Path(f"/proc/{pid}/exe").readlink().name:
                return None
            if known and known.process.is_running():
                return known
            if _TORCH_LIBRARY in Path(f"/proc/{pid}/maps").read_bytes():
                process = psutil.Process(pid)
                environment = process.environ()
                is_one_of_ranks = any(environment.get(name, "1") != "1" for name in _RANK_COUNTS)
                slurm_job, slurm_step = environment.get("SLURM_JOB_ID"), environment.get("SLURM_STEP_ID")
                is_worker = is_one_of_ranks or any(name in environment for name in _WORKER_VARIABLES)
                return _Member(process, is_one_of_ranks, is_worker, slurm_job, slurm_step, RUN_VARIABLE in environment)
        return None

    def _job_of(self, line: list[int]) -> str:
        """The topmost torch process, as torchrun is. Ranks that mpirun started have only a parent in common."""
        top, *above = (self._members[pid] for pid in line if pid in self._members)
        for member in above:
            if not _works_for(top, member):
                break
            top = member
        if not top.is_one_of_ranks:
            return f"tree of {top.process.pid}"
        return f"step {top.slurm_job}.{top.slurm_step}" if top.slurm_step else f"children of {top.process.ppid()}"


def _works_for(child: _Member, parent: _Member) -> bool:
    """What a notebook or a sweep's driver starts with output of its own is a job of its own."""
    if child.is_worker or link_of(child.process.pid, 1) == link_of(parent.process.pid, 1):
        return True
    command = child.process.cmdline()
    return command == parent.process.cmdline() or bool(_WORKER_COMMAND.search(" ".join(command[:4])))


def own_ancestors(process: psutil.Process, own: set[int]) -> Iterator[int]:
    while (pid := process.ppid()) in own:
        yield pid
        process = psutil.Process(pid)


def _describe(members: list[_Member], own: list[int], on_gpus: dict[int, int]) -> TorchProcess:
    top = min(members, key=lambda member: (member.process.create_time(), member.process.pid))
    pids = tuple(member.process.pid for member in members)
    logs = output_files(pids, own) or output_files(_sruns(top.slurm_job, own), own)
    resident, cpu_seconds = 0, 0.0
    for member in members:
        with suppress(psutil.Error):
            resident = max(resident, member.process.memory_info().rss)
            cpu_seconds += sum(member.process.cpu_times()[:2])
    return TorchProcess(
        top.process.pid,
        masked(top.process.cmdline()),
        printable(top.process.cwd()),
        top.process.create_time(),
        pids,
        logs,
        _kind_of_output(link_of(top.process.pid, 1)),
        resident,
        cpu_seconds,
        sum(on_gpus.get(pid, 0) for pid in pids) or None,
    )


def output_files(pids: Collection[int], own: list[int]) -> tuple[str, ...]:
    """Where these processes' stdout and stderr end up, also at the end of `| tee log`."""
    outputs = [(pid, stream) for pid in pids for stream in STREAMS]
    files: list[str] = []
    for _ in range(_LONGEST_PIPELINE):
        files += filter(None, (regular_file(*output) for output in outputs))
        pipes = {link for output in outputs if (link := link_of(*output)).startswith("pipe:")}
        readers = [pid for pid in own if link_of(pid, 0) in pipes and pid not in pids] if pipes else []
        outputs = [(pid, descriptor) for pid in readers for descriptor in _outputs_of_reader(pid)]
    return tuple(sorted(set(files)))


def _outputs_of_reader(pid: int) -> list[int]:
    """tee gives the same text to its files and its stdout, so one copy is taken."""
    if process_name(pid) != "tee":
        return [1]
    files = [each for each in descriptors_for_writing(pid) if each > 2 and regular_file(pid, each)]
    return files[:1] or [1]


def _sruns(slurm_job: str | None, own: list[int]) -> list[int]:
    """A task's output goes through Slurm's daemon to the srun that started it, which prints it."""
    return [pid for pid in own if slurm_job and process_name(pid) == "srun" and slurm_job_of(pid) == slurm_job]


def process_name(pid: int) -> str:
    with suppress(psutil.Error):
        return psutil.Process(pid).name()
    return ""


def slurm_job_of(pid: int) -> str | None:
    with suppress(psutil.Error):
        return psutil.Process(pid).environ().get("SLURM_JOB_ID")
    return None


def _kind_of_output(link: str) -> str:
    if link.startswith(("/dev/pts/", "/dev/tty")):
        return "a terminal"
    if link.startswith(("pipe:", "socket:")):
        return f"a {link.partition(':')[0]}"
    if link.endswith(" (deleted)"):
        return "a deleted file"
    return printable(link) or "nowhere"

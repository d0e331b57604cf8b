"""What is known of a launched job beyond its output. Times are Unix times, sizes are bytes.

Each list of samples is in order of time. It holds the items of a `Series`, so a long run's older ones are thinned out.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .requests import ProcessId


class GpuSample(NamedTuple):
    time: float
    used: int | None
    own: int | None = None  # by the job's processes; None where a container hides them
    busy_percent: int | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    temperature_c: int | None = None
    throttles: tuple[str, ...] = ()  # what holds its clocks down: "power cap", "thermal", "power brake", "hardware"


@dataclass(slots=True)
class Gpu:
    uuid: str
    index: int  # NVML's, as nvidia-smi shows it
    name: str
    total: int | None
    capability: int | None = None  # 90 for sm_90
    samples: list[GpuSample] = field(default_factory=list[GpuSample])
    card_uuid: str | None = None  # of the whole card, when this is a MIG slice


class AllocatorSample(NamedTuple):
    time: float
    allocated: int
    reserved: int
    peak: int


@dataclass(slots=True)
class Allocator:
    """torch's allocator in one process, on one device."""

    pid: int
    rank: int | None
    device: int
    gpu_uuid: str | None = None
    samples: list[AllocatorSample] = field(default_factory=list[AllocatorSample])
    exited: float | None = None  # when its process was found gone


class HostSample(NamedTuple):
    time: float
    used: int  # by the job and its workers. Shared pages count once, and the page cache not at all
    in_workers: int  # the part of it that only forked workers hold
    free: int  # that can still be had, by the job or by others under the same limit
    cores: float  # that the job kept busy


@dataclass(slots=True)
class HostMemory:
    """Of the host where the job was launched."""

    limit: int
    by_cgroup: bool  # False if the limit is all that the machine has
    samples: list[HostSample] = field(default_factory=list[HostSample])


class Mark(NamedTuple):
    """A moment on the memory timeline."""

    time: float
    kind: Literal["compile", "tuning", "test", "oom"]
    label: str
    until: float | None = None  # when a compile or a tuning ended


class Activity(NamedTuple):
    """Something that the probe saw begin and not yet end."""

    since: float
    kind: Literal["compiling", "tuning"]
    label: str
    pid: int
    rank: int | None


class Pulse(NamedTuple):
    """The recorder's latest look at the process tree."""

    time: float
    last_output: float
    last_busy: float  # when the tree last used CPU or GPU
    compilers: tuple[str, ...] = ()  # busy compiler processes, such as ptxas
    processes: int | None = None  # how many the job has here
    elsewhere: str | None = None  # "srun", "docker", "Ray": it runs workers that are not in the tree


class Tick(NamedTuple):
    """When the log reached a length."""

    time: float
    line: int  # the number of whole lines
    log_bytes: int
    since: float | None = None  # where earlier ticks were thinned out: when the log still had the previous length


class Prompt(NamedTuple):
    """The job waits for an answer on its terminal."""

    since: float
    text: str  # what it printed last; may be empty
    hidden: bool = False  # its terminal does not echo, as for a password
    certain: bool = True  # False when only the text and the job's idleness suggest it


class Ending(NamedTuple):
    time: float
    code: int | None  # None when a signal ended it
    signal: str | None = None  # "SIGKILL"
    stopped: bool = False  # at the user's request
    cancelled_by: str | None = None  # "SIGTERM": sent from outside, as by scancel, whatever the job then made of it
    why_not_started: str | None = None  # "pyhton: command not found"


@dataclass(slots=True)
class Command:
    """A Python that something other than a Python started, as a script does."""

    ancestors: tuple[int, ...] = ()  # pids, its parent's first
    programs: tuple[str, ...] = ()  # the name of what each of those runs
    environment: int | None = None  # equal for equal environments
    in_background: bool = False
    script_kills: bool = False  # its script has a `kill` command, so may have ended it
    silent: bool = False  # it is known to have printed nothing
    status: int | None = None  # its exit code, or -N for signal N
    seen_alive: float | None = None  # when the recorder last saw it


class Gap(NamedTuple):
    """The middle of the log is left out, since the run outgrew its room."""

    time: float  # when it last widened
    start: int  # its offset in the log
    size: int
    is_disk_short: bool  # False if the run reached its fixed limit


class Sizes(NamedTuple):
    """Of the run's files when the job ended, by which a partial copy is known."""

    log: int
    records: int
    log_is_binary: bool  # the job itself printed NULs


@dataclass(slots=True)
class Job:
    command: list[str]  # with its secrets masked
    folder: str  # its working directory
    started: float
    pid: int | None = None
    launcher_pid: int | None = None  # of `inductop run` itself
    origin: tuple[str, ...] = ()  # digests of the Slurm job, Slurm task and terminal session that launched it
    cold: bool = False
    probe: Literal["off", "waiting", "loaded"] = "off"
    probe_gaps: list[str] = field(default_factory=list[str])  # what this torch or Triton cannot report
    versions: dict[str, str] = field(default_factory=dict[str, str])  # "torch", "triton", "python"
    gpus: list[Gpu] = field(default_factory=list[Gpu])
    allocators: list[Allocator] = field(default_factory=list[Allocator])
    host_memory: HostMemory | None = None
    gpus_unavailable: str | None = None  # why there are none: "no NVIDIA driver"
    marks: list[Mark] = field(default_factory=list[Mark])  # in order of time
    activities: list[Activity] = field(default_factory=list[Activity])  # oldest first, so the last is the innermost
    commands: dict[ProcessId, Command] = field(default_factory=dict[ProcessId, Command])
    test_runners: set[ProcessId] = field(default_factory=set[ProcessId])  # known once they have exited
    dead_workers: dict[ProcessId, str] = field(default_factory=dict[ProcessId, str])  # and the exception of each
    pulse: Pulse | None = None
    # For each of its processes on the launching host: the cores that it kept busy, when it was last looked at.
    cores_by_pid: dict[int, float] = field(default_factory=dict[int, float])
    last_pids: tuple[int, ...] = ()  # those of them that were there at the last look
    cores_allowed: float | None = None  # by its CPU affinity and its cgroup's quota
    clock: list[Tick] = field(default_factory=list[Tick])  # about one a second; older ones are thinned out
    settings: dict[str, str] = field(default_factory=dict[str, str])  # the variables set that advice may name
    host: str | None = None  # where it was launched
    answerable: bool = False  # it has a terminal that a screen can type into
    prompt: Prompt | None = None
    stopping: float | None = None  # since when, after the user chose to stop it
    ending: Ending | None = None
    trouble: str | None = None  # the recording is not whole: a full disk, or a recorder that died
    gap: Gap | None = None
    records_paused: bool = False  # at some time there was no room for more records
    sizes: Sizes | None = None
    missing: list[str] = field(default_factory=list[str])  # what a partial copy of the run lacks, in words

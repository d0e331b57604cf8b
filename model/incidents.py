"""Things that went wrong, and what came of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from .place import Place

# The outcome decides, never the log level.
Fate = Literal[
    "fatal",  # nothing shows that the job got past it
    "test",  # it failed a test
    "survived",  # the job made progress afterwards
    "harmless",  # the code that printed it says that it carries on
    "unknown",  # the log ends, so far, before the outcome
]

Kind = Literal[
    "traceback",
    "compile",  # Triton or ptxas could not compile a kernel
    "crash",  # no Python traceback: a signal, a C++ abort, a timeout, a kill
    "launcher",  # torchrun, Slurm, mpirun or CI says that a process failed
    "benchmark",  # a verdict such as fail_accuracy
    "device",  # a device-side assert, or a CUDA error logged in passing
]

# How an incident bears on the run's end.
Role = Literal[
    "cause",  # an error of its own
    "ctrl-c",
    "secondary",  # an error of its own, but the job was being stopped by then, or went on to another error
    "consequence",  # its words point to another failure: a lost peer, a launcher's summary, a broken CUDA context
    "shutdown",  # a consequence of an error or a stop that the log shows before it
]

# What the process that printed an incident did next, whatever came of the job.
Effect = Literal["caught", "died", "unknown"]

# The endings that later code must tell from the others. It never looks at a name or a message that we wrote.
Event = Literal[
    "broken context",
    "collective timeout",
    "compiler assertion",
    "hangup",
    "lost node",
    "lost peer",
    "lost ray worker",
    "nan",
    "oom kill",
    "requeue",
    "server watchdog",
    "slurm oom kill",
    "stderr elsewhere",
    "terminated",
    "time limit",
    "torchrun report",
]

# A GPU fault breaks the CUDA context: every later call in the process fails too.
KERNEL_FAULTS = (
    "an illegal memory access was",
    "an illegal instruction was",
    ": misaligned address",
    "unspecified launch failure",
    "operation not supported on global/shared address space",
    "invalid program counter",
    "hardware stack error",
)
DEVICE_ASSERT = "device-side assert"
_GPU_FAULT = re.compile("|".join([*KERNEL_FAULTS, f"{DEVICE_ASSERT} triggered"]))
MESSAGE_START = 400  # characters: further into a message, an error is only quoted

_LIBRARY = re.compile(
    r"(?:site|dist)-packages/|/lib/python\d|/Lib/|^<(?:frozen|string|template|eval_with_key)|torchinductor_(?!\w*\.py$)"
    r"|(?:^|/)(?:torch|triton|_pytest|pluggy)/(?!test/|benchmarks/)|/c[a-z0-9]{51}\.py$|/bin/(?:torchrun|pytest)$"
    r"|/inductop_probe\.py$|^<inductop_probe/|\.pyx$"
)


class Frame(NamedTuple):
    path: str
    line: int
    function: str
    code: str = ""

    @property
    def in_library(self) -> bool:
        return _is_library(self.path)


@lru_cache(maxsize=4096)
def _is_library(path: str) -> bool:
    return bool(_LIBRARY.search(path.replace("\\", "/")))


@lru_cache(maxsize=256)
def names_gpu_fault(message: str) -> bool:
    return bool(_GPU_FAULT.search(message, 0, MESSAGE_START))


def last_user_frame(frames: Sequence[Frame]) -> Frame | None:
    for frame in reversed(frames):
        if not _is_library(frame.path):
            return frame
    return None


class Raised(NamedTuple):
    """One exception of a chain."""

    name: str  # as printed, so perhaps dotted; for a crash, a short name such as SIGSEGV
    message: str  # may hold several lines
    line: int
    frames: tuple[Frame, ...] = ()  # outermost first

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass(slots=True)
class Incident:
    place: Place  # its first line
    kind: Kind
    fate: Fate = field(default="unknown", kw_only=True)  # assigned only by parsers/errors/fate.py
    title: str = ""  # what announced it, such as "Triton compilation failed: triton_poi_fused_0"
    chain: list[Raised] = field(default_factory=list[Raised])  # causes first, wrappers last; empty when cut off
    cause: Raised | None = None  # the member of the chain that explains the most
    frames: tuple[Frame, ...] = ()  # the stack to show with the cause; also there when the traceback is cut off
    role: Role = "cause"
    effect: Effect = field(default="unknown", kw_only=True)  # assigned only by parsers/errors/fate.py
    event: Event | None = None
    after_gpu_fault: bool = False  # an earlier incident had broken its process's CUDA context
    blames: int | None = None  # the rank that a launcher names as the first to fail
    also_ended: tuple[int, ...] = ()  # the other ranks that the launcher lists
    evidence: tuple[tuple[int, str], ...] = ()  # related lines: number, text
    repeats: int = 1

    @property
    def is_consequence(self) -> bool:
        return self.role in ("consequence", "shutdown")

    @property
    def is_secondary(self) -> bool:
        return self.role in ("secondary", "shutdown")

    @property
    def is_gpu_fault(self) -> bool:
        return self.cause is not None and names_gpu_fault(self.cause.message)

    @property
    def caught(self) -> bool:
        return self.effect == "caught"

    @property
    def ended_process(self) -> bool:
        return self.effect == "died"

    @property
    def cause_place(self) -> Place:
        return Place(self.place.source, self.cause.line, self.place.rank) if self.cause else self.place

    @property
    def user_frame(self) -> Frame | None:
        return last_user_frame(self.frames)

"""Compile health: what makes a job slower without making it wrong."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .cache_keys import CachedCompile
from .incidents import Frame
from .place import Place
from .requests import ProcessId

NoteKind = Literal["recompile", "recompile limit", "graph break", "cudagraph skip", "eager fallback", "speed note"]


@dataclass(slots=True)
class Note:
    place: Place
    kind: NoteKind
    reason: str = ""  # the guard that failed, why the graph broke, and so on
    function: str | None = None
    path: str | None = None  # the user's line
    line: int | None = None
    details: tuple[str, ...] = ()  # explanation, hints, further guards
    compile_id: str | None = None
    seconds: float | None = None  # of compiling that it cost
    origin: Literal["probe", "trace", "console"] = "console"  # several may tell of the same event
    static: bool | None = None  # compiled with dynamic=False; only the probe knows
    compiled_at: tuple[str, int] | None = None  # the user's call of torch.compile, from the probe


@dataclass(slots=True)
class Compilation:
    """One frame's compile, from the probe or a TORCH_TRACE log. The times nest: do not add them."""

    place: Place
    compile_id: str
    function: str | None = None
    path: str | None = None
    line: int | None = None
    backward: bool = False
    finished: bool = False
    total_s: float | None = None
    backend_s: float | None = None
    inductor_s: float | None = None
    autotune_s: float | None = None
    failure: str | None = None


def is_recompile(compile_id: str) -> bool:
    """torch numbers the compiles of frame 3 as 3/0, 3/1 and so on."""
    return compile_id.rpartition("/")[2].lstrip("0").isdecimal()


def without_resume_line(function: str) -> str:
    """Dynamo names the part after a graph break by its line, which moves when the file is edited."""
    return re.sub(r"_at_\d+", "", function)


def locate_like(item: Note | Compilation, known: Compilation) -> None:
    item.function, item.path, item.line = known.function, known.path, known.line


@dataclass(slots=True)
class CacheUse:
    place: Place  # the first mention
    outcomes: Counter[str] = field(default_factory=Counter[str])  # "hit", "miss", "bypass"
    reasons: Counter[str] = field(default_factory=Counter[str])  # such as "guard_miss"


class CompileSpan(NamedTuple):
    """A stretch of compiling or tuning in one process."""

    began: float  # Unix time
    ended: float
    seconds: dict[str, float]  # by phase; they add up to the stretch


@dataclass(slots=True)
class RepeatedBlocks:
    """A graph that holds many copies of one block."""

    place: Place
    frames: tuple[Frame, ...]
    block: str | None  # its class, if it is a module
    copies: int
    nodes: int  # of the graph
    repeats: int  # how many of the nodes are in the second or a later copy
    compilations: list[Compilation] = field(default_factory=list[Compilation])  # the forward, then the backward


class EagerRun(NamedTuple):
    """The job gave something to torch.compile, and has run it without ever compiling it."""

    place: Place
    name: str
    compiled_at: Frame
    called_at: Frame | None
    method: str | None  # the module's method that the job called, such as "generate"
    calls_forward: bool  # `method` calls forward()
    submodule: str | None  # the child that the job called in place of the module
    in_place: bool  # by Module.compile()
    is_generator: bool
    wrapped: bool  # the call did go through torch.compile's wrapper
    switch: str | None  # the variable that turned Dynamo off
    seconds: float  # it has run eagerly for at least this long


@dataclass(slots=True)
class CompileHealth:
    notes: list[Note] = field(default_factory=list[Note])
    compilations: list[Compilation] = field(default_factory=list[Compilation])
    caches: dict[str, CacheUse] = field(default_factory=dict[str, CacheUse])  # "FX graph", "AOTAutograd"
    compiles_by_frame: dict[int, tuple[int, Place]] = field(default_factory=dict[int, tuple[int, Place]])
    seconds: float | None = None  # a total that a benchmark harness printed
    # From the probe alone:
    cached_compiles: list[CachedCompile] = field(default_factory=list[CachedCompile])
    spans: dict[ProcessId, list[CompileSpan]] = field(default_factory=dict[ProcessId, list[CompileSpan]])
    repeated_blocks: list[RepeatedBlocks] = field(default_factory=list[RepeatedBlocks])
    # By torch.compile's line and the name of what it was given, since one line may compile several things.
    eager_runs: dict[tuple[Frame, str], EagerRun] = field(default_factory=dict[tuple[Frame, str], EagerRun])

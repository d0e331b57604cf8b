"""What a job asked of torch's compile caches, and what each key was made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .incidents import Frame
from .place import Place
from .requests import ProcessId

FX_GRAPH = "FX graph"  # Inductor's cache. The other is AOTAutograd's, whose entries refer to entries of this one

# "guard": the key has an entry, which does not fit. "bypass": the graph cannot be cached.
Outcome = Literal["hit", "miss", "guard", "bypass", "off"]
PartKind = Literal["version", "setting", "code", "shape", "folder"]


class TensorInput(NamedTuple):
    shape: str
    dtype: str
    device: str
    requires_grad: str
    strides: str


class ChangedPart(NamedTuple):
    kind: PartKind
    name: str
    before: str | None = None  # both are None where only a digest is saved
    after: str | None = None


class Miss(NamedTuple):
    """Why a lookup did not hit. "unknown" has no earlier graph to be compared with."""

    kind: PartKind | Literal["emptied", "guard", "bypass", "off", "unknown"]
    changes: tuple[ChangedPart, ...] = ()
    earlier_run: str | None = None


@dataclass(slots=True)
class Lookup:
    cache: str
    outcome: Outcome
    time: float
    process: ProcessId
    function: tuple[str, str]  # the file's name and the function's, which stay when lines move
    reason: str | None = None  # the guard that failed, or why the graph is not cached
    key: str | None = None
    folder: str = ""
    # A value that begins with "#" is a digest.
    settings: Mapping[str, str | None] = field(default_factory=dict[str, str | None])
    inputs: Mapping[str, TensorInput] = field(default_factory=dict[str, TensorInput])
    operators: str = ""  # a digest of the graph's operators
    graph: str = ""  # a digest of the whole graph, with its sizes and constants
    cached_since: float | None = None  # when the cache was seen to have this key
    miss: Miss | None = None  # set once it has been compared with earlier runs


@dataclass(slots=True)
class CachedCompile:
    """One compile's lookups."""

    place: Place
    frames: tuple[Frame, ...]
    lookups: list[Lookup] = field(default_factory=list[Lookup])
    seconds: float | None = None  # after Dynamo's tracing, and with the backward graph: what a hit saves
    inductor_s: float = 0.0  # Inductor's part of `seconds`

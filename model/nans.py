"""Where NaNs began, as `run --find-nan` saw it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .incidents import Frame, last_user_frame
from .place import Place
from .requests import ProcessId

Phase = Literal["batch", "forward", "loss", "backward", "optimizer"]  # in the order of a step

ReplayOutcome = Literal[
    "found",
    "other seed",  # found, but only with other random numbers than the original's
    "finite",
    "stopped",
    "under way",  # or the job ended meanwhile
    "none",  # it needed none, or no call was recorded
]


class TensorSummary(NamedTuple):
    name: str | None  # of a weight, a buffer or an optimizer's state
    dtype: str
    shape: tuple[int, ...]
    low: float | None  # of its finite values, if it has any
    high: float | None
    nans: int
    infs: int


class BadValue(NamedTuple):
    """The first appearance of a NaN or an infinity. With no replay, only the call that returned it may be known."""

    value: str = "NaN"  # "inf", or "mask" for an infinity that was put there on purpose
    # "outside" if the batch, a weight or a buffer held it; "kernel" if something other than an op of torch's wrote it;
    # "unrecorded" if it came from code that could not be replayed
    source: str = "op"
    op: str | None = None  # for a backward op, the name of its forward op
    in_backward: bool = False
    module: str | None = None  # empty for the model itself
    module_class: str | None = None
    frames: tuple[Frame, ...] = ()  # the line that made the outermost call, then those inside it
    inputs: tuple[TensorSummary, ...] = ()

    @property
    def frame(self) -> Frame | None:
        """In a model that is all a library's, the library's line says more than the one that called the model."""
        inside = self.frames[1:]
        return last_user_frame(inside) or (inside[-1] if inside else last_user_frame(self.frames))


@dataclass(frozen=True, slots=True)
class NanOrigin:
    place: Place
    time: float
    step: int | None  # the optimizer's, from 1
    phase: Phase
    start: BadValue = field(default_factory=BadValue)
    overflow: BadValue | None = None  # an infinity that came before it
    then: BadValue | None = None  # the NaN that came of it, if it is an infinity
    only_compiled: bool | None = None
    replay: ReplayOutcome = "none"
    why_stopped: str | None = None
    bad_gradients: int | None = None  # how many weights had one
    last_bad_gradient: str | None = None  # the last of them in the model's order
    settings: tuple[tuple[str, str], ...] = ()  # of the optimizer
    test: str | None = None
    recovered: Place | None = None  # where the job was next seen to be finite


@dataclass(slots=True)
class NanSearch:
    has_checked: bool = False  # a loss or an output
    origins: dict[tuple[ProcessId, int], NanOrigin] = field(default_factory=dict[tuple[ProcessId, int], NanOrigin])

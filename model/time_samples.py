"""Where a process's time went, by the probe's samples of its stack. Times are Unix times."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .incidents import Frame
from .requests import Answer

_LATEST_TICKS = 8


@dataclass(frozen=True, slots=True, eq=False)
class SampledStack:
    frames: tuple[Frame, ...]  # outermost first
    callee: str  # what the innermost line was calling, as written: "loss.item"; or "<gc>", "<compile>" or "<import>"


class StackTime(NamedTuple):
    seconds: float = 0
    in_python_s: float = 0  # the thread held the GIL, so it was in no torch operator and no wait
    queried_s: float = 0  # the GPU's queue was looked at
    empty_s: float = 0  # and was empty
    ticks: tuple[int, ...] = ()  # the first and the latest steps in which it was seen; without steps, seconds

    def plus(self, other: "StackTime") -> "StackTime":
        ticks = sorted({*self.ticks, *other.ticks})
        del ticks[1:-_LATEST_TICKS]
        return StackTime(
            self.seconds + other.seconds,
            self.in_python_s + other.in_python_s,
            self.queried_s + other.queried_s,
            self.empty_s + other.empty_s,
            tuple(ticks),
        )


@dataclass(frozen=True, slots=True, eq=False)
class SampledSpan:
    """It never changes, so what is worked out from it can be kept."""

    since: float
    until: float
    steps: int | None  # that ended in it; None before steps are steady
    on_gpu: bool
    stacks: Mapping[SampledStack, StackTime]

    @property
    def seconds(self) -> float:
        return sum(time.seconds for time in self.stacks.values())


@dataclass(slots=True)
class SampledProcess:
    rank: int | None
    steady: SampledSpan | None = None  # from when steps became steady, to the end of the latest
    rest: SampledSpan | None = None  # since then; without steady steps, all of it
    not_queried: str | None = None  # why the GPU's queue is left alone


@dataclass(slots=True)
class CloseLook(Answer):
    subject = "time"

    span: SampledSpan


@dataclass(slots=True)
class WorkersLook(Answer):
    """What a DataLoader's worker was busy with, or else the other threads of a process that waits for batches."""

    subject = "workers"

    workers: int | None  # how many the DataLoader has
    shares: Mapping[SampledStack, float]  # of the time, for the commonest stacks

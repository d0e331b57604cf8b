"""The steps that the probe counted in each process, at the optimizer."""

from dataclasses import dataclass, field
from typing import NamedTuple


class StepCount(NamedTuple):
    time: float  # Unix time at which this step ended
    steps: int  # from 1, with those that a GradScaler skipped
    typical_s: float | None = None  # the median of the latest steps


@dataclass(slots=True)
class CountedSteps:
    rank: int | None
    counts: list[StepCount] = field(default_factory=list[StepCount])  # the first step, then one every 1 to 30 s
    steady_from: StepCount | None = None  # the end of the last step before compiling settled

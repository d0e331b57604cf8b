"""All that the steps say of a run, for the views to share."""

from typing import NamedTuple

from ...model.run import Run
from ...model.step_counts import CountedSteps
from .clocks import furthest_counted
from .divergence import Divergence, divergence
from .ending import OtherWork, other_work
from .pace import Speed, counted_speed, seconds_left, speed_of
from .results import PlacedResult, results_of
from .training import Training
from .trainings import training_of
from .troubles import Overflow, PrintedWait, Slowdown, overflowing, slowdown, waiting


class StepProgress(NamedTuple):
    training: Training | None
    counted: CountedSteps | None  # by the probe
    speed: Speed
    seconds_left: float | None
    divergence: Divergence | None
    overflow: Overflow | None
    slowdown: Slowdown | None
    wait: PrintedWait | None
    other_work: OtherWork | None  # where nothing trains
    results: list[PlacedResult]


def progress_of(run: Run) -> StepProgress:
    training, counted = training_of(run), furthest_counted(run)
    speed, left, slower = Speed(), None, None
    if training:
        speed = speed_of(run, training)
        left = seconds_left(training, speed.seconds) if speed.seconds else None
        slower = slowdown(run, training, speed)
    elif counted:
        speed = counted_speed(counted)
    troubles = divergence(run), overflowing(run, training), slower, waiting(run)
    work = None if training or run.suites else other_work(run)
    return StepProgress(training, counted, speed, left, *troubles, work, results_of(run))

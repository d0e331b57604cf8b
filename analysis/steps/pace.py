"""How long a step takes, with its stalls and without compiles, and how long the rest will."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from ...model.job import Job
from ...model.run import Run
from ...model.step_counts import CountedSteps
from ...model.steps import Figure
from .clocks import (
    Interval,
    Moment,
    counted_moments,
    counts_the_same_steps,
    furthest_counted,
    intervals_of,
    time_of,
)
from .stalls import Stall, TrueRate, true_rate
from .tracks import Point
from .training import Training, stride_for
from .trainings import sorted_steps, training_of
from .typical import (
    AGREEING,
    StepTime,
    Stretch,
    from_figure,
    of_kind,
    only_rises,
    recent_values,
    seconds_a_step,
    steady,
    typical_step,
)

READINGS_FOR_A_SPREAD = 4

_RECENT_POINTS = 256  # as many as a long log keeps whole
_NEVER_THINNED = 16
_OLDER_POINTS = 400
_RECORDER_RESOLUTION_S = 0.5
_FINE_RESOLUTION_S = 0.02


class Speed(NamedTuple):
    seconds: float | None = None  # for a step, lately, with the stalls that recur
    typical: float | None = None  # without them
    history: Sequence[Stretch] = ()
    measured: TrueRate | None = None  # where `seconds` comes from, unless that is the typical step
    intervals: Sequence[Interval] = ()  # where there are stalls: finer than the history, which blurs them

    @property
    def stall(self) -> Stall | None:
        return self.measured.stall if self.measured else None


def speed_of(run: Run, training: Training) -> Speed:
    job = run.job if training.source == 0 else None
    typical = typical_step(training, job)
    measured = _by_best_clock(training, job, typical.figure)
    intervals = measured.intervals if measured and measured.has_stalls else ()
    counted = furthest_counted(run)
    if job and counted and counts_the_same_steps(counted, training, job) and (speed := counted_speed(counted)).seconds:
        return speed._replace(history=typical.history, intervals=intervals)
    if measured and measured.has_stalls:
        if typical.figure and not job and _is_from_samples(training, measured):
            return Speed(history=typical.history)
        return Speed(measured.seconds, measured.typical, typical.history, measured, intervals)
    if measured and typical.figure and typical.seconds and measured.readings >= READINGS_FOR_A_SPREAD:
        is_only_a_part = measured.seconds > typical.seconds * AGREEING  # it leaves out the wait for data, say
        if is_only_a_part:
            return Speed(measured.seconds, measured.typical, typical.history, measured)
    return Speed(typical.seconds, typical.seconds, typical.history)


def _is_from_samples(training: Training, measured: TrueRate) -> bool:
    """Where only some steps print their time, a few slow ones at odd places do not say how many others were slow."""
    has_clock = training.points[-1].time is not None or _clock_of(training) is not None
    is_uneven = measured.stall is None and measured.seconds > measured.typical * AGREEING
    return is_uneven and not has_clock and any(each.steps > 1 for each in measured.intervals[-2:])


def counted_speed(counted: CountedSteps) -> Speed:
    """By the probe's own count, in which only a stall longer than the time between two counts stands out."""
    measured = true_rate(intervals_of(counted_moments(counted), None), 0)
    if measured:
        return Speed(measured.seconds, counted.counts[-1].typical_s or measured.typical, (), measured)
    first, last = counted.steady_from, counted.counts[-1]
    if first is None or last.steps < first.steps + 2:
        return Speed()
    return Speed((last.time - first.time) / (last.steps - first.steps), last.typical_s)


def _by_best_clock(training: Training, job: Job | None, printed: Figure | None) -> TrueRate | None:
    """A bar's clock stops between epochs, and a printed step time leaves out what happens between steps."""
    every = training.points[training.track.timed_from :]
    older = every[:-_RECENT_POINTS]
    points = [*older[:: stride_for(len(older), _OLDER_POINTS)], *every[-_RECENT_POINTS:]]
    if training.track.is_bar and not job:
        points = _since_unseen_epoch(points)
    seen = [time_of(job, point.sample) for point in points]
    elapsed = _clock_of(training)
    if points[-1].time is not None and not (job and training.track.is_bar):
        moments = [Moment(point.x, point.time, time) for point, time in zip(points, seen, strict=True)]
    elif any(seen):
        moments = [Moment(point.x, time, time) for point, time in zip(points, seen, strict=True)]
        return true_rate(intervals_of(moments, job), _RECORDER_RESOLUTION_S)
    elif elapsed:
        moments = [Moment(value.x, value.value) for value in training.series(elapsed, 2 * _RECENT_POINTS)]
    elif printed:
        paces = _since_thinning(from_figure(printed, recent_values(training, printed, _RECENT_POINTS), training))
        times = accumulate(pace.seconds * pace.steps for pace in paces)
        return true_rate(intervals_of(map(Moment, (pace.x for pace in paces), times), None), 0)
    else:
        return None
    is_whole_seconds = all(moment.time is None or moment.time % 1 == 0 for moment in moments)
    intervals = intervals_of(moments, job)
    if training.track.epoch is None:  # a counter that starts again may be that of the next experiment
        restarts = {after.x for before, after in pairwise(points) if after.restarts > before.restarts}
        intervals = [each for each in intervals if each.end not in restarts] or intervals
    return true_rate(intervals, 1 if is_whole_seconds else _FINE_RESOLUTION_S)


def _since_unseen_epoch(points: list[Point]) -> list[Point]:
    """A bar's clock starts again with each epoch, so the time of those that were thinned out is not known."""
    pairs = enumerate(pairwise(points[:-_NEVER_THINNED]), 1)
    skips = (index for index, (before, after) in pairs if (after.epoch or 0) > (before.epoch or 0) + 1)
    return points[max(skips, default=0) :]


def _since_thinning(paces: list[Stretch]) -> list[Stretch]:
    """Of older lines the slowest were kept, and those do not speak for the steps between them."""
    stride = max((pace.steps for pace in paces[-_NEVER_THINNED:]), default=0)
    start = max((index + 1 for index, pace in enumerate(paces) if pace.steps > stride), default=0)
    return paces[start:]


def _clock_of(training: Training) -> Figure | None:
    """A figure that is the time since the training began."""
    unclear = of_kind(training, "elapsed", "time")
    return next((figure for figure in unclear if only_rises(recent_values(training, figure))), None)


def steady_step_time(run: Run) -> StepTime | None:
    """Over the later half of the training, or all of a short one. With no steps, the last printed rate: `27.5 it/s`."""
    training, counted = training_of(run), furthest_counted(run)
    speed = speed_of(run, training) if training else counted_speed(counted) if counted else None
    if speed and (measured := speed.measured):
        return StepTime(measured.seconds, measured.spread, measured.readings)
    if training and speed and speed.history:
        later = steady(speed.history[len(speed.history) // 2 :])
        found = later if later and later.readings >= READINGS_FOR_A_SPREAD else steady(speed.history) or later
        if found and found.readings >= READINGS_FOR_A_SPREAD:
            return found
        if measured := _by_best_clock(training, run.job if training.source == 0 else None, None):
            return StepTime(measured.seconds, measured.spread, measured.readings)
        return found
    if speed:
        return StepTime(speed.seconds, None, 1) if speed.seconds else None
    for source, log in run.steps.items():
        groups = sorted_steps(source, log).tracks.groups.values()
        lone = [group for group in groups if not group.form.counter and group.form.phase != "other"]
        for sample in sorted((group.samples[-1] for group in lone), reverse=True, key=lambda each: each.offset):
            for figure, value in zip(sample.form.figures, sample.values, strict=True):
                names_a_step = figure.kind in ("step rate", "step time") and not figure.validation
                if names_a_step and (seconds := seconds_a_step(figure, value)):
                    return StepTime(seconds, None, 1)
    return None


def seconds_left(training: Training, seconds: float) -> float | None:
    """To the end of the epoch only, if `training.is_per_epoch` and `training.epochs_left` is unknown."""
    if training.total is None:
        return None
    return (max(0.0, training.total - training.step) + (training.epochs_left or 0) * training.total) * seconds

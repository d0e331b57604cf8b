"""How long a step takes, with its stalls and without compiles, and how long the rest will."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from statistics import quantiles
from typing import NamedTuple

from ...model.job import Job
from ...model.run import Run
from ...model.step_counts import CountedSteps
from ...model.steps import PACE_KINDS, Figure, FigureKind, Sample
from .clocks import (
    Interval,
    Moment,
    compile_test,
    counted_moments,
    counts_the_same_steps,
    furthest_counted,
    intervals_of,
    time_of,
)
from .stalls import Stall, TrueRate, true_rate
from .tracks import Point
from .training import Training, Value, stride_for
from .trainings import sorted_steps, training_of

READINGS_FOR_A_SPREAD = 4

_RECENT_POINTS = 400
_RECENT_PACES = 9
_MOST_PACES = 300
_ALIKE = 1.5  # the factor within which two paces count as the same
_AGREEING = 1.15  # the same, for two ways of timing
_WHOLE_SECONDS_SPAN_S = 4.0  # a clock of whole seconds says little about less than this
_FINE_SPAN_S = 0.5
_POINTS_A_TICK = 4
_RECORDER_RESOLUTION_S = 0.5
_FINE_RESOLUTION_S = 0.02


class Stretch(NamedTuple):
    """A stretch of steps."""

    x: float  # at its end
    steps: float
    seconds: float  # for each
    first: Sample
    last: Sample


class StepTime(NamedTuple):
    seconds: float
    spread: float | None  # half the interquartile range
    readings: int


class Speed(NamedTuple):
    seconds: float | None = None  # for a step, lately, with the stalls that recur
    typical: float | None = None  # without them
    history: Sequence[Stretch] = ()
    measured: TrueRate | None = None  # where `seconds` comes from, unless that is the typical step
    intervals: Sequence[Interval] = ()  # where there are stalls: finer than the history, which blurs them

    @property
    def stall(self) -> Stall | None:
        return self.measured.stall if self.measured else None


class _Typical(NamedTuple):
    seconds: float | None
    history: list[Stretch]
    figure: Figure | None = None  # if the job printed the time itself


def speed_of(run: Run, training: Training) -> Speed:
    job = run.job if training.source == 0 else None
    typical = _typical_step(training, job)
    measured = _by_best_clock(training, job, typical.figure)
    intervals = measured.intervals if measured and measured.has_stalls else ()
    counted = furthest_counted(run)
    if job and counted and counts_the_same_steps(counted, training, job) and (speed := counted_speed(counted)).seconds:
        return speed._replace(history=typical.history, intervals=intervals)
    if measured and measured.has_stalls:
        return Speed(measured.seconds, measured.typical, typical.history, measured, intervals)
    if measured and typical.figure and typical.seconds and measured.readings >= READINGS_FOR_A_SPREAD:
        is_only_a_part = measured.seconds > typical.seconds * _AGREEING  # it leaves out the wait for data, say
        if is_only_a_part:
            return Speed(measured.seconds, measured.typical, typical.history, measured)
    return Speed(typical.seconds, typical.seconds, typical.history)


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
    points = [*older[:: stride_for(len(older), _RECENT_POINTS)], *every[-_RECENT_POINTS:]]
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
        paces = _from_figure(printed, _recent_values(training, printed, _RECENT_POINTS), training)
        times = accumulate(pace.seconds * pace.steps for pace in paces)
        return true_rate(intervals_of(map(Moment, (pace.x for pace in paces), times), None), 0)
    else:
        return None
    is_whole_seconds = all(moment.time is None or moment.time % 1 == 0 for moment in moments)
    return true_rate(intervals_of(moments, job), 1 if is_whole_seconds else _FINE_RESOLUTION_S)


def _clock_of(training: Training) -> Figure | None:
    """A figure that is the time since the training began."""
    unclear = _of_kind(training, "elapsed", "time")
    return next((figure for figure in unclear if _only_rises(_recent_values(training, figure))), None)


def _of_kind(training: Training, *kinds: FigureKind) -> list[Figure]:
    return [figure for figure in training.figures if figure.kind in kinds and not figure.validation]


def _recent_values(training: Training, figure: Figure, most: int = _RECENT_POINTS // 4) -> list[Value]:
    samples = [sample for group in training.figures[figure] for sample in group.samples[-most:]]
    read = (training.value(figure, sample) for sample in sorted(samples, key=lambda each: each.offset))
    return list({value.x: value for value in read}.values())


def _typical_step(training: Training, job: Job | None) -> _Typical:
    """The first way of timing that gives a steady figure. A time that the job prints is finer, so wins if it agrees."""
    best = _Typical(None, [])
    for paces, printed in _timings(training, job):
        if best.seconds and not printed:
            continue
        history = _without_compiles(paces(False), training, job)
        recent = _without_compiles(paces(True), training, job) if history else []
        count = _RECENT_PACES * (3 if printed else 1)
        found = steady(recent[-count:]) or steady(history[-count:])
        if found is None:
            if not best.history:
                best = _Typical(None, history)
        elif best.seconds is None or 1 / _AGREEING <= found.seconds / best.seconds <= _AGREEING:
            best = _Typical(found.seconds, history, printed)
            if printed:
                break
    return best


def steady(paces: Sequence[Stretch]) -> StepTime | None:
    """The time of the typical step. Stretches far from it, such as a checkpoint's, are left out."""
    ordered = sorted(paces, key=lambda pace: pace.seconds)
    typical = _median_step_time(ordered)
    alike = [pace for pace in ordered if typical / _ALIKE <= pace.seconds <= typical * _ALIKE]
    if len(alike) < 2:
        return None
    low, _, high = quantiles([pace.seconds for pace in alike], method="inclusive")
    mean = sum(pace.seconds * pace.steps for pace in alike) / sum(pace.steps for pace in alike)
    return StepTime(mean, (high - low) / 2, len(alike))


def _median_step_time(fastest_first: Sequence[Stretch]) -> float:
    steps_to_pass = sum(pace.steps for pace in fastest_first) / 2
    for pace in fastest_first:
        steps_to_pass -= pace.steps
        if steps_to_pass <= 0:
            return pace.seconds
    return 0.0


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
                if names_a_step and (seconds := _seconds_a_step(figure, value)):
                    return StepTime(seconds, None, 1)
    return None


def seconds_left(training: Training, seconds_a_step: float) -> float | None:
    """To the end of the epoch only, if `training.is_per_epoch` and `training.epochs_left` is unknown."""
    if training.total is None:
        return None
    return (max(0.0, training.total - training.step) + (training.epochs_left or 0) * training.total) * seconds_a_step


Timing = Callable[[bool], list[Stretch]]  # given True, the recent paces in detail; given False, all of them, thinned


def _timings(training: Training, job: Job | None) -> Iterator[tuple[Timing, Figure | None]]:
    """The ways to time the steps, best first; and for each, the figure if the job printed the step's time itself."""

    def points(recent: bool) -> list[Point]:
        every = training.points[training.track.timed_from :]
        return every[-_RECENT_POINTS:] if recent else [*every[:: stride_for(len(every), 2 * _MOST_PACES)], every[-1]]

    def values(figure: Figure, recent: bool) -> list[Value]:
        return _recent_values(training, figure) if recent else training.series(figure, 2 * _MOST_PACES)

    def by_clock(time: Callable[[Point], float | None], span: float | None, recent: bool) -> list[Stretch]:
        return _from_clock([(point.x, time(point), point.sample) for point in points(recent)], span)

    def by_elapsed(figure: Figure, recent: bool) -> list[Stretch]:
        return _from_clock([(value.x, value.value, value.sample) for value in values(figure, recent)], None)

    def as_printed(figure: Figure, recent: bool) -> list[Stretch]:
        return _from_figure(figure, values(figure, recent), training)

    yield partial(by_clock, lambda point: point.time, None), None
    for figure in _of_kind(training, "step time", "step rate"):
        yield partial(as_printed, figure), figure
    unclear = {figure: values(figure, True) for figure in _of_kind(training, "elapsed", "time")}
    for figure, recent in unclear.items():
        if _only_rises(recent):
            yield partial(by_elapsed, figure), None
    if job:
        yield partial(by_clock, lambda point: time_of(job, point.sample), _WHOLE_SECONDS_SPAN_S), None
        if _are_many_a_tick(points(True), job):
            yield partial(by_clock, lambda point: time_of(job, point.sample), _FINE_SPAN_S), None
    for figure, recent in unclear.items():
        if _is_of_one_step(figure, recent):
            yield partial(as_printed, figure), figure


def _are_many_a_tick(points: Sequence[Point], job: Job) -> bool:
    """Then even one tick of the recorder's clock times the steps well."""
    return len(points) >= _POINTS_A_TICK * len({time_of(job, point.sample) for point in points})


def _only_rises(values: Sequence[Value]) -> bool:
    return len(values) > 3 and all(before.value < after.value for before, after in pairwise(values))


def _is_of_one_step(figure: Figure, values: Sequence[Value]) -> bool:
    """A bare `time` on every hundredth step may be that of one step or of the hundred."""
    if not values or _only_rises(values):
        return False
    beside_loading = any("data" in other.name.lower() for other in values[-1].sample.form.figures)
    every_step = all(after.x - before.x == 1 for before, after in pairwise(values[-3:]))
    return beside_loading or (figure.unit == "s" and (every_step or values[-1].value < 1))


class _Timed(NamedTuple):
    x: float
    time: float
    sample: Sample


def _from_clock(readings: Sequence[tuple[float, float | None, Sample]], span: float | None) -> list[Stretch]:
    """Stretches of at least `span` seconds. A long wait for one step makes a stretch of its own."""
    timed = [_Timed(x, time, sample) for x, time, sample in readings if time is not None and math.isfinite(time)]
    if not timed:
        return []
    if span is None:
        span = _WHOLE_SECONDS_SPAN_S if all(each.time == int(each.time) for each in timed) else _FINE_SPAN_S
    stretches: list[tuple[_Timed, _Timed]] = []
    start = timed[0]
    for before, after in pairwise(timed):
        if after.x < before.x or after.time < before.time:
            start = after
            continue
        if after.time - before.time >= span and before.time > start.time:
            stretches.append((start, before))
            start = before
        if after.time - start.time >= span:
            stretches.append((start, after))
            start = after
    return [
        Stretch(last.x, last.x - first.x, (last.time - first.time) / (last.x - first.x), first.sample, last.sample)
        for first, last in stretches
        if last.x > first.x and last.time - first.time >= span / 2
    ]


def _from_figure(figure: Figure, values: Sequence[Value], training: Training) -> list[Stretch]:
    paces: list[Stretch] = []
    for before, after in pairwise(values):
        seconds = _seconds_a_step(figure, after.value)
        if seconds and after.x > before.x:
            paces.append(Stretch(after.x, after.x - before.x, seconds, before.sample, after.sample))
    if training.track.is_bar and figure.kind == "step rate":
        return [pace for index, pace in enumerate(paces) if _fits_bar_clock(pace, paces[max(0, index - 8)])]
    return paces


def _fits_bar_clock(pace: Stretch, earlier: Stretch) -> bool:
    """A bar's rate is smoothed, so for a while after a compile it is slower than the bar's own clock allows."""
    return all(
        pace.seconds * (pace.x - start.x + start.steps) <= abs((pace.last.clock or 0) - (start.first.clock or 0)) + 1
        for start in (pace, earlier)
    )


def _seconds_a_step(figure: Figure, value: float | None) -> float | None:
    if value is None or not 1e-9 < value < 1e9 or figure.kind not in PACE_KINDS:
        return None
    return 1 / value if figure.kind == "step rate" else value


def _without_compiles(paces: list[Stretch], training: Training, job: Job | None) -> list[Stretch]:
    first = training.points[0]
    if resumed := training.track.timed_from:
        paces = [pace for pace in paces if pace.first.offset >= training.points[resumed].sample.offset]
    if first.step <= 1:  # the first step compiles and warms up
        paces = [pace for pace in paces if pace.x - pace.steps > first.x]
    if job is None or not job.marks:
        return paces
    compiled_between = compile_test(job)
    return [pace for pace in paces if not compiled_between(time_of(job, pace.first), time_of(job, pace.last))]

"""The time of the typical step, from stretches of steps: by a clock, or as the job printed it."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from statistics import quantiles
from typing import NamedTuple

from ...model.job import Job
from ...model.steps import PACE_KINDS, Figure, FigureKind, Sample
from .clocks import (
    compile_test,
    time_of,
)
from .tracks import Point
from .training import Training, Value, stride_for

_RECENT_POINTS = 400
_RECENT_STRETCHES = 9
_MOST_STRETCHES = 300
_ALIKE = 1.5  # the factor within which two stretches count as the same
AGREEING = 1.15  # the same, for two ways of timing
_WHOLE_SECONDS_SPAN_S = 4.0  # a clock of whole seconds says little about less than this
_FINE_SPAN_S = 0.5
_POINTS_A_TICK = 4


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


class TypicalStep(NamedTuple):
    seconds: float | None
    history: list[Stretch]
    figure: Figure | None = None  # if the job printed the time itself


def of_kind(training: Training, *kinds: FigureKind) -> list[Figure]:
    return [figure for figure in training.figures if figure.kind in kinds and not figure.validation]


def recent_values(training: Training, figure: Figure, most: int = _RECENT_POINTS // 4) -> list[Value]:
    samples = [sample for group in training.figures[figure] for sample in group.samples[-most:]]
    read = (training.value(figure, sample) for sample in sorted(samples, key=lambda each: each.offset))
    return list({value.x: value for value in read}.values())


def typical_step(training: Training, job: Job | None) -> TypicalStep:
    """The first way of timing that gives a steady figure. A time that the job prints is finer, so wins if it agrees."""
    best = TypicalStep(None, [])
    for stretches, printed in _timings(training, job):
        if best.seconds and not printed:
            continue
        history = _without_compiles(stretches(False), training, job)
        recent = _without_compiles(stretches(True), training, job) if history else []
        count = _RECENT_STRETCHES * (3 if printed else 1)
        found = steady(recent[-count:]) or steady(history[-count:])
        if found is None:
            if not best.history:
                best = TypicalStep(None, history)
        elif best.seconds is None or 1 / AGREEING <= found.seconds / best.seconds <= AGREEING:
            best = TypicalStep(found.seconds, history, printed)
            if printed:
                break
    return best


def steady(stretches: Sequence[Stretch]) -> StepTime | None:
    """The time of the typical step. Stretches far from it, such as a checkpoint's, are left out."""
    ordered = sorted(stretches, key=lambda stretch: stretch.seconds)
    typical = _median_step_time(ordered)
    alike = [stretch for stretch in ordered if typical / _ALIKE <= stretch.seconds <= typical * _ALIKE]
    if len(alike) < 2:
        return None
    low, _, high = quantiles([stretch.seconds for stretch in alike], method="inclusive")
    mean = sum(stretch.seconds * stretch.steps for stretch in alike) / sum(stretch.steps for stretch in alike)
    return StepTime(mean, (high - low) / 2, len(alike))


def _median_step_time(fastest_first: Sequence[Stretch]) -> float:
    steps_to_pass = sum(stretch.steps for stretch in fastest_first) / 2
    for stretch in fastest_first:
        steps_to_pass -= stretch.steps
        if steps_to_pass <= 0:
            return stretch.seconds
    return 0.0


Timing = Callable[
    [bool], list[Stretch]
]  # given True, the recent stretches in detail; given False, all of them, thinned


def _timings(training: Training, job: Job | None) -> Iterator[tuple[Timing, Figure | None]]:
    """The ways to time the steps, best first; and for each, the figure if the job printed the step's time itself."""

    def points(recent: bool) -> list[Point]:
        every = training.points[training.track.timed_from :]
        return (
            every[-_RECENT_POINTS:] if recent else [*every[:: stride_for(len(every), 2 * _MOST_STRETCHES)], every[-1]]
        )

    def values(figure: Figure, recent: bool) -> list[Value]:
        return recent_values(training, figure) if recent else training.series(figure, 2 * _MOST_STRETCHES)

    def by_clock(time: Callable[[Point], float | None], span: float | None, recent: bool) -> list[Stretch]:
        return _from_clock([(point.x, time(point), point.sample) for point in points(recent)], span)

    def by_elapsed(figure: Figure, recent: bool) -> list[Stretch]:
        return _from_clock([(value.x, value.value, value.sample) for value in values(figure, recent)], None)

    def as_printed(figure: Figure, recent: bool) -> list[Stretch]:
        return from_figure(figure, values(figure, recent), training)

    yield partial(by_clock, lambda point: point.time, None), None
    for figure in of_kind(training, "step time", "step rate"):
        yield partial(as_printed, figure), figure
    unclear = {figure: values(figure, True) for figure in of_kind(training, "elapsed", "time")}
    for figure, recent in unclear.items():
        if only_rises(recent):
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


def only_rises(values: Sequence[Value]) -> bool:
    return len(values) > 3 and all(before.value < after.value for before, after in pairwise(values))


def _is_of_one_step(figure: Figure, values: Sequence[Value]) -> bool:
    """A bare `time` on every hundredth step may be that of one step or of the hundred."""
    if not values or only_rises(values):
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
    spans: list[tuple[_Timed, _Timed]] = []
    start = timed[0]
    for before, after in pairwise(timed):
        if after.x < before.x or after.time < before.time:
            start = after
            continue
        if after.time - before.time >= span and before.time > start.time:
            spans.append((start, before))
            start = before
        if after.time - start.time >= span:
            spans.append((start, after))
            start = after
    return [
        Stretch(last.x, last.x - first.x, (last.time - first.time) / (last.x - first.x), first.sample, last.sample)
        for first, last in spans
        if last.x > first.x and last.time - first.time >= span / 2
    ]


def from_figure(figure: Figure, values: Sequence[Value], training: Training) -> list[Stretch]:
    stretches: list[Stretch] = []
    for before, after in pairwise(values):
        seconds = seconds_a_step(figure, after.value)
        if seconds and after.x > before.x:
            stretches.append(Stretch(after.x, after.x - before.x, seconds, before.sample, after.sample))
    if training.track.is_bar and figure.kind == "step rate":
        return [
            stretch for index, stretch in enumerate(stretches) if _fits_bar_clock(stretch, stretches[max(0, index - 8)])
        ]
    return stretches


def _fits_bar_clock(stretch: Stretch, earlier: Stretch) -> bool:
    """A bar's rate is smoothed, so for a while after a compile it is slower than the bar's own clock allows."""
    return all(
        stretch.seconds * (stretch.x - start.x + start.steps)
        <= abs((stretch.last.clock or 0) - (start.first.clock or 0)) + 1
        for start in (stretch, earlier)
    )


def seconds_a_step(figure: Figure, value: float | None) -> float | None:
    if value is None or not 1e-9 < value < 1e9 or figure.kind not in PACE_KINDS:
        return None
    return 1 / value if figure.kind == "step rate" else value


def _without_compiles(stretches: list[Stretch], training: Training, job: Job | None) -> list[Stretch]:
    first = training.points[0]
    if resumed := training.track.timed_from:
        stretches = [stretch for stretch in stretches if stretch.first.offset >= training.points[resumed].sample.offset]
    if first.step <= 1:  # the first step compiles and warms up
        stretches = [stretch for stretch in stretches if stretch.x - stretch.steps > first.x]
    if job is None or not job.marks:
        return stretches
    compiled_between = compile_test(job)
    return [
        stretch
        for stretch in stretches
        if not compiled_between(time_of(job, stretch.first), time_of(job, stretch.last))
    ]

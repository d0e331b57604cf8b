"""The charts of a training's figures and of its rate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ...analysis.steps.divergence import final_streak, not_finite
from ...analysis.steps.events import EventKind, events_by_step
from ...analysis.steps.progress import StepProgress
from ...analysis.steps.spikes import loss_spikes
from ...analysis.steps.training import CHART_POINTS, Training, Value, stride_for
from ...analysis.units import number
from ...model.run import Run
from ...model.steps import Figure, StepLog
from ..sheet.cells import Tone, ViewOptions
from ..sheet.charts import AxisMark, Chart, Curve, Points
from .words import amount, at_step, rate_noun, step_number

TITLE = "Steps"

_LEVEL_POINTS = 600
_MOST_CROSSES = 200
_NOT_FINITE = "not finite"
_SPIKE = "loss spike"
_MARKS: dict[EventKind, tuple[str, Tone]] = {
    "compile": ("c", "dim"),
    "recompile": ("r", "warn"),
    "error": ("!", "warn"),
}


def of_chosen_rank(run: Run, options: ViewOptions) -> Run:
    """With only the steps of the chosen rank, if the lines say whose they are."""
    if options.rank is None:
        return run
    steps: dict[int, StepLog] = {}
    for source, log in run.steps.items():
        if own := [sample for sample in (*log.settled, *log.newest) if sample.rank in (options.rank, None)]:
            steps[source] = replace(log, settled=own, newest=[])
    return replace(run, steps=steps)


def span_of(training: Training) -> tuple[float, float]:
    xs = [point.x for point in training.points[:: stride_for(len(training.points), 256)]]
    return min(xs), max(*xs, training.points[-1].x)


def points_of(values: Sequence[Value]) -> Points:
    return [(value.x, value.value) for value in values]


def axis_marks(run: Run, training: Training, progress: StepProgress) -> list[AxisMark]:
    events = sorted(set(events_by_step(run, training)), key=lambda event: list(_MARKS).index(event[1]))
    marks = [AxisMark(x, _MARKS[kind][0], kind, _MARKS[kind][1]) for x, kind in events]
    marks += [AxisMark(spike.x, "▲", _SPIKE, "warn") for spike in loss_spikes(training)]
    tone: Tone = "bad" if progress.divergence and progress.divergence.fatal else "warn"
    samples = training.not_finite
    for sample in samples[:: stride_for(len(samples), _MOST_CROSSES)]:
        if not_finite(training, sample):
            marks.append(AxisMark(training.position(sample)[0], "×", _NOT_FINITE, tone))
    if streak := final_streak(training):
        marks.append(AxisMark(streak.x, "×", _NOT_FINITE, tone, training.points[-1].x))
    return marks


def figure_chart(training: Training, figure: Figure, marks: Sequence[AxisMark], *, from_zero: bool = False) -> Chart:
    """The chart of the training loss also shows the validation loss."""
    curves = [Curve("", points_of(training.charted(figure, CHART_POINTS)), "series1")]  # its heading names it
    validation = next((each for each in training.figures if each.validation and each.kind == "loss"), None)
    if figure == training.loss and validation:
        curves[0] = curves[0]._replace(name=figure.name)
        curves.append(Curve(validation.name, points_of(training.series(validation, CHART_POINTS)), "series2"))
    return Chart(curves, span_of(training), partial(amount, figure, digits=3), _axis_ends(training), marks, from_zero)


def rate_figure(training: Training, progress: StepProgress) -> Figure:
    """Steps a second, or seconds a step if they are slow."""
    noun = rate_noun(training)
    history = progress.speed.history
    seconds = progress.speed.seconds or (history[-1].seconds if history else 0)
    return Figure(f"{noun}/s", "step rate") if seconds <= 1 else Figure(f"s/{noun}", "step time")


def rate_values(training: Training, progress: StepProgress) -> list[Value]:
    inverted = rate_figure(training, progress).kind == "step rate"
    return [
        Value(pace.x, training.position(pace.last)[1], 1 / pace.seconds if inverted else pace.seconds, pace.last)
        for pace in progress.speed.history
    ]


def rate_levels(training: Training, progress: StepProgress) -> Points:
    """A rate holds for its whole stretch. A line between the ends of two would show a change that never happened."""
    speed, inverted = progress.speed, rate_figure(training, progress).kind == "step rate"
    stretches = [(each.start, each.end, each.seconds / each.steps) for each in speed.intervals]
    stretches = stretches or [(each.x - each.steps, each.x, each.seconds) for each in speed.history]
    parts = max(1, _LEVEL_POINTS // max(1, len(stretches)))
    return [
        (start + (end - start) * (part + 0.5) / parts, 1 / seconds if inverted else seconds)
        for start, end, seconds in stretches
        for part in range(parts)
    ]


def rate_chart(training: Training, progress: StepProgress, marks: Sequence[AxisMark]) -> Chart:
    curve = Curve(rate_figure(training, progress).name, rate_levels(training, progress), "series3")
    marks = [mark for mark in marks if mark.name not in (_NOT_FINITE, _SPIKE)]
    if progress.slowdown:
        marks.insert(0, AxisMark(progress.slowdown.x, "▼", "slower", "warn"))
    return Chart([curve], span_of(training), partial(number, digits=3), _axis_ends(training), marks, from_zero=True)


def _axis_ends(training: Training) -> tuple[str, str]:
    first, last = training.points[0], training.points[-1]
    if training.track.per_epoch and first.epoch is not None and last.epoch is not None:
        return f"epoch {step_number(first.epoch)}", step_number(last.epoch)
    start, end = span_of(training)
    return at_step(training, start), step_number(end)


def extremes(figure: Figure, values: Sequence[Value]) -> str:
    finite = [value.value for value in values if math.isfinite(value.value)]
    if not finite or min(finite) == max(finite):
        return ""
    low, high = min(finite), max(finite)
    digits = next((digits for digits in (3, 4) if number(low, digits) != number(high, digits)), 5)
    return f"{amount(figure, low, digits)} to {amount(figure, high, digits)}"

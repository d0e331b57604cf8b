"""One figure of a training: its chart, above a row for each point."""

import math

from ...analysis.steps.progress import progress_of
from ...analysis.steps.training import Training, Value
from ...analysis.units import counted, joined
from ...model.run import Run
from ...model.steps import Figure
from ..phrases import nothing, where
from ..sheet.cells import Column, LazyRows, Row, Sheet, Span, Spans, ViewOptions
from .charts import TITLE, axis_marks, extremes, figure_chart, of_chosen_rank, rate_chart, rate_figure, rate_values
from .words import amount, step_number


def figure_sheet(figure: Figure | None, run: Run, options: ViewOptions) -> Sheet:
    """A chart above its points, the newest first. With no figure, it is that of the rate."""
    run = of_chosen_rank(run, options)
    progress = options.once(progress_of, run)
    training = progress.training
    if training is None or (figure and figure not in training.figures):
        return nothing(TITLE, "the training no longer has this figure")
    marks = axis_marks(run, training, progress)
    if figure:
        chart, values = figure_chart(training, figure, marks), training.series(figure)
    else:
        chart, values = rate_chart(training, progress, marks), rate_values(training, progress)
    shown = figure or rate_figure(training, progress)
    values.reverse()
    by_offset = {value.sample.offset: value for value in values}
    xs = [value.x for value in by_offset.values()]

    def draw(width: int, height: int, cursor: int) -> list[Spans]:
        return chart.draw(width, height, xs[cursor] if cursor < len(xs) else None)

    columns = [
        Column("epoch", right=True),
        Column(training.noun, right=True),
        Column(shown.name, right=True),
        Column("printed at", drop=1),
        Column("beside it", stretch=True, drop=2),
    ]
    thinned = "the lows, highs and lasts of a long log" if run.steps[training.source].thinned else None
    return Sheet(
        f"{TITLE} › {shown.name}",
        [Span(joined(extremes(shown, values), counted(len(values), "point")))],
        columns,
        LazyRows(list(by_offset), lambda offset: _point_row(run, training, shown, by_offset[offset])),
        footer=joined(thinned, "enter opens a point's line"),
        noun="points",
        chart=draw,
    )


def _point_row(run: Run, training: Training, figure: Figure, value: Value) -> Row:
    sample = value.sample
    place, epoch = training.place(sample), training.point_at(sample.offset).epoch
    text = amount(figure, value.value, 6)
    beside = (
        f"{other.name} {amount(other, math.nan if each is None else each)}"
        for other, each in zip(sample.form.figures, sample.values, strict=True)
        if other != figure
    )
    cells = [
        "" if epoch is None else step_number(epoch),
        step_number(value.step),
        Span(text, "strong" if math.isfinite(value.value) else "warn"),
        Span(where(run, place), "dim"),
        Span(joined(*beside), "dim"),
    ]
    return Row(sample.offset, cells, place=place, copy=text)

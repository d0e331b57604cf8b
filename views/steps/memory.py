"""Rows for the memory pane, of the figures that the job printed beside its steps."""

from functools import partial

from ...analysis.steps.memory import PrintedMemory, printed_memory
from ...analysis.steps.progress import progress_of
from ...analysis.steps.training import Training
from ...analysis.units import joined, on_ranks, size
from ...model.run import Run
from ..phrases import where
from ..sheet.cells import Graph, Row, RowBuilders, Span, ViewOptions
from .alarms import leak_words
from .charts import figure_chart
from .points import figure_sheet

_CHANGE_WORTH_A_CHART = 1.02
_CHART_LINES = 6
_LEAST_CHART_LINES = 3


def printed_memory_rows(run: Run, options: ViewOptions, *, charted: bool) -> RowBuilders:
    """With `charted`, the figure that leaks, or else the first, has a chart."""
    training = options.once(progress_of, run).training
    figures = sorted(options.once(printed_memory, run), key=lambda memory: memory.leak is None)
    rows: RowBuilders = {}
    for memory in figures:
        leads = not rows
        rows[memory.figure] = partial(_row, run, memory, training if charted and leads else None)
        if leads and memory.leak and training:
            rows["printed leak"] = partial(_leak_row, memory, training)
    return rows


def _leak_row(memory: PrintedMemory, training: Training) -> Row:
    warning = Span(f"? {leak_words(memory, training)}", "warn")
    return Row(None, [warning], place=memory.place)


def _chart(memory: PrintedMemory, training: Training) -> list[Graph]:
    levels = [value.value for value in memory.series]
    if len(levels) <= 2 or max(levels) <= _CHANGE_WORTH_A_CHART * min(levels):
        return []
    chart = figure_chart(training, memory.figure, (), from_zero=memory.leak is None)
    return [Graph(chart.draw, _CHART_LINES, least=_LEAST_CHART_LINES)]


def _row(run: Run, memory: PrintedMemory, charted_in: Training | None) -> Row:
    figures = size(memory.latest) + (f" of about {memory.total / 2**30:.0f} GiB" if memory.total else "")
    about = joined(on_ranks([memory.place.rank]), where(run, memory.place))
    return Row(
        memory.figure,
        [[Span(f"{memory.figure.name} ", "strong"), Span(figures), Span(f"  {about}", "dim")]],
        _chart(memory, charted_in) if charted_in else (),
        place=memory.place,
        open=partial(figure_sheet, memory.figure) if memory.series else None,
        copy=figures,
    )

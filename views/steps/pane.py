"""The Steps pane: the loss and the rate as charts, and every other figure as a row with its trend."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice

from ...analysis.nans import has_fatal_nan
from ...analysis.steps.divergence import final_streak
from ...analysis.steps.pace import counted_speed
from ...analysis.steps.progress import StepProgress, progress_of
from ...analysis.steps.training import CHART_POINTS, Training, Value, unmasked
from ...analysis.units import counted, joined
from ...model.place import Place
from ...model.run import Run
from ...model.steps import PACE_KINDS, Figure, Result
from ..phrases import nothing, where
from ..sheet.cells import Cell, Column, Graph, LazyRows, Row, RowBuilders, Sheet, Span, Spans, Tone, ViewOptions
from ..sheet.charts import Chart, side_by_side, trend
from .charts import (
    TITLE,
    axis_marks,
    extremes,
    figure_chart,
    of_chosen_rank,
    points_of,
    rate_chart,
    rate_figure,
    rate_levels,
    rate_values,
    span_of,
)
from .points import figure_sheet
from .words import (
    RESULTS_IN_A_VERDICT,
    amount,
    at_step,
    pace,
    position,
    rate,
    reached,
    result_words,
    sampling_note,
    stall_words,
    typical_pace,
    work_words,
)

_COLUMNS = (Column(""), Column("", right=True), Column("", drop=1), Column("", stretch=True))
_KINDS_FIRST = ("loss", "gradient norm", "learning", "memory", "loss term", "other")
_DASHBOARD_FIGURES = 5
_DASHBOARD_RESULTS = 3
_TIMING_RANGE = 0.25  # so that jitter in a steady rate does not fill its trend
_LONGEST_NAME = 28
_TREND_POINTS = 192
_CHART_LINES = 10
_LEAST_CHART_LINES = 4
_WIDTH_FOR_TWO = 90
_HEIGHT_FOR_TWO = 13
_GAP = 3


def steps_pane(run: Run, options: ViewOptions) -> Sheet:
    run = of_chosen_rank(run, options)
    progress = options.once(progress_of, run)
    training = progress.training
    if training is None and progress.counted:
        return _counted_sheet(run, progress)
    if training is None and (progress.results or progress.other_work):
        is_in_verdict = len(progress.results) <= RESULTS_IN_A_VERDICT and not progress.other_work
        if is_in_verdict and (run.tables or run.tunings) and not (options.roomy or options.everything):
            return nothing(TITLE, result_words(progress))  # the tuning has more to say of a benchmark
        summary = [Span(work_words(progress.other_work) or "the last figures printed")]
        return Sheet(TITLE, summary, _COLUMNS, LazyRows.of(_result_rows(run, progress)), noun="figures")
    if training is None:
        return nothing(TITLE, "none printed" if options.rank is None else f"none printed by rank {options.rank}")
    figures = _other_figures(training)
    shown = figures
    if not (options.roomy or options.everything):
        shown = [figure for figure in figures if not _is_minor(training, figure)][:_DASHBOARD_FIGURES]
    has_rates = len(progress.speed.history) > 1
    rows: RowBuilders = {}
    if training.loss or has_rates or not shown:  # otherwise it would only repeat the summary
        rows["chart"] = partial(_chart_row, run, training, progress)
    if has_rates and training.loss:
        rows["rate"] = partial(_rate_row, training, progress)
    if stall := stall_words(progress):
        rows["stall"] = partial(Row, "stall", [Span(joined(typical_pace(progress), stall))])
    charted = {figure.name for figure in figures if training.count(figure) > 1}
    results = {name: row for name, row in _result_rows(run, progress).items() if name not in charted}
    figures, shown = ([figure for figure in each if figure.name not in results] for each in (figures, shown))
    rows |= dict(islice(results.items(), _DASHBOARD_RESULTS))
    rows |= {figure: partial(_figure_row, training, figure) for figure in shown}
    rows |= results if options.roomy or options.everything else {}
    more = counted(len(figures) - len(shown), "more figure") if len(shown) < len(figures) else ""
    footer = joined(more, sampling_note(run.steps[training.source]))
    return Sheet(TITLE, [Span(position(training))], _COLUMNS, LazyRows.of(rows), footer=footer, noun="figures")


def _result_rows(run: Run, progress: StepProgress) -> RowBuilders:
    def row(place: Place, result: Result) -> Row:
        cells = [result.name, Span(result.text, "strong"), Span(where(run, place), "dim"), ""]
        return Row(result.name, cells, place=place, copy=result.text)

    return {each.result.name: partial(row, *each) for each in progress.results}


def _counted_sheet(run: Run, progress: StepProgress) -> Sheet:
    """For a job that prints no steps: each process's, as the probe counted them."""
    rows: RowBuilders = {}
    for process, steps in run.counted_steps.items():
        if steps.counts:
            own = progress._replace(counted=steps, speed=counted_speed(steps))
            name = "" if steps.rank is None else f"rank {steps.rank}"
            cells = [name, Span(pace(own) or "", "strong"), Span(reached(own) or "", "dim"), stall_words(own) or ""]
            rows[process] = partial(Row, process, cells)
    rows |= _result_rows(run, progress)
    summary = [Span(reached(progress) or "")]
    return Sheet(TITLE, summary, _COLUMNS, LazyRows.of(rows), footer="counted at the optimizer")


def _other_figures(training: Training) -> list[Figure]:
    """The most sought come first. A bar's `it/s` is left out, since the rate has a row of its own."""

    def order(figure: Figure) -> tuple[bool, int]:
        kind = _KINDS_FIRST.index(figure.kind) if figure.kind in _KINDS_FIRST else len(_KINDS_FIRST)
        return _is_minor(training, figure), kind

    wanted = (figure for figure in training.figures if figure != training.loss)
    return sorted((figure for figure in wanted if figure.name != "it/s"), key=order)


def _is_minor(training: Training, figure: Figure) -> bool:
    """A closing summary, a setting that never changes, a size again as a share, or how fast a validation ran."""
    if figure.validation:
        return figure.kind not in ("loss", "learning")
    if figure.name.endswith(" share"):
        return True
    if figure.kind in ("other", "skipped", "loss scale"):
        return training.is_constant(figure)
    return training.count(figure) == 1


def _chart_row(run: Run, training: Training, progress: StepProgress) -> Row:
    marks, loss = axis_marks(run, training, progress), training.loss
    charts = [figure_chart(training, loss, marks)] if loss else []
    if len(progress.speed.history) > 1:
        charts.append(rate_chart(training, progress, marks))
    heading = _loss_heading(training, loss) if loss else [Span(pace(progress) or position(training), "strong")]
    if not charts:
        return Row("chart", [heading], place=training.place(training.track.latest))
    lines = _CHART_LINES if len(training.points) > 5 else _LEAST_CHART_LINES
    graph = Graph(partial(_draw_charts, charts), lines, least=_LEAST_CHART_LINES)
    row = Row("chart", [heading], [graph], training.place(training.track.latest), partial(figure_sheet, loss))
    if diverged := progress.divergence:
        row.place, row.problem = diverged.place, diverged.fatal and not has_fatal_nan(run)  # its pane says more
    return row


def _loss_heading(training: Training, loss: Figure) -> Spans:
    values = training.charted(loss, CHART_POINTS)
    latest, streak = unmasked(training.latest(loss)), final_streak(training)
    finite = [value for value in values if math.isfinite(value.value)]
    if streak and not math.isfinite(latest.value):
        about = f"since {at_step(training, streak.step)}"
    elif finite and finite[0].x < latest.x:
        about = f"from {amount(loss, finite[0].value)}"
    else:
        about = ""
    return [Span(f"{loss.name} "), _latest(loss, latest), Span(f"  {about}", "dim")]


def _draw_charts(charts: Sequence[Chart], width: int, height: int) -> list[Spans]:
    """The second goes beside the first or under it, where there is room for either."""
    if len(charts) > 1 and height >= _HEIGHT_FOR_TWO and (width < _WIDTH_FOR_TWO or height > width // 7):
        lower = max(_LEAST_CHART_LINES + 1, height // 3)
        margin = max(len(chart.draw(width, 2)[0][0].text) for chart in charts) - 2
        upper_lines = charts[0].draw(width, height - lower, least_margin=margin)
        return upper_lines + charts[1].draw(width, lower, least_margin=margin)
    if len(charts) > 1 and width >= _WIDTH_FOR_TWO:
        left = width * 3 // 5
        return side_by_side(charts[0].draw(left - _GAP, height), left, charts[1].draw(width - left, height))
    return charts[0].draw(width, height)


def _rate_row(training: Training, progress: StepProgress) -> Row:
    figure, values = rate_figure(training, progress), rate_values(training, progress)
    cells = [
        "rate",
        Span(rate(training, progress.speed.seconds) if progress.speed.seconds else "unsteady", "strong"),
        Span(extremes(figure, values), "dim"),
        trend(rate_levels(training, progress), span_of(training), "series3", _TIMING_RANGE),
    ]
    place = progress.slowdown.place if progress.slowdown else training.place(values[-1].sample)
    return Row("rate", cells, place=place, open=partial(figure_sheet, None))


def _figure_row(training: Training, figure: Figure) -> Row:
    latest, values = training.latest(figure), training.series(figure, _TREND_POINTS)
    name = figure.name if len(figure.name) <= _LONGEST_NAME else "…" + figure.name[1 - _LONGEST_NAME :]
    tone: Tone = "series2" if figure.validation else "series1"
    return Row(
        figure,
        [name, _latest(figure, latest), *_range_and_trend(training, figure, values, tone)],
        place=training.place(latest.sample),
        open=partial(figure_sheet, figure),
        copy=amount(figure, latest.value, 6),
    )


def _latest(figure: Figure, latest: Value) -> Span:
    return Span(amount(figure, latest.value), "strong" if math.isfinite(latest.value) else "warn")


def _range_and_trend(training: Training, figure: Figure, values: Sequence[Value], tone: Tone) -> list[Cell]:
    if len(values) == 1:
        return ["", Span(f"at {at_step(training, values[0].step)}", "dim")]
    least_range = _TIMING_RANGE if figure.kind in PACE_KINDS else 0
    return [Span(extremes(figure, values), "dim"), trend(points_of(values), span_of(training), tone, least_range)]

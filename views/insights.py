"""Across all searches: was tuning worth it, which settings win, and what could be left out."""

from collections.abc import Hashable
from functools import partial

from ..analysis.tuning.payoff import Payoff, by_shape, needless_tuning, payoffs, winning_settings
from ..analysis.tuning.shortlist import Shortlist, shortlists
from ..analysis.units import MISSING, duration, joined, micros
from ..model.run import Run
from .phrases import labelled, nothing
from .sheet.cells import Cell, Column, LazyRows, Row, RowBuilders, Sheet, Span, Spans, ViewOptions
from .tuning.grid import grid_sheet
from .tuning.shortlist_text import as_python, outcome

TITLE = "Was tuning worth it?"

_COLUMNS = (
    Column("op"),
    Column("tables", right=True, drop=1),
    Column("tuning", right=True),
    Column("shapes with ATen", right=True, drop=2),
    Column("µs won", right=True),
    Column("repaid after", right=True),
)


def insights_sheet(run: Run, options: ViewOptions) -> Sheet:
    groups, kernels = list(by_shape(run.tables).values()), options.once(shortlists, run)
    if not groups and not kernels:
        return nothing(TITLE, "no tables or Triton searches to judge by")
    if not groups and len(kernels) == 1:
        return grid_sheet(next(iter(kernels)), run, options)
    rows: RowBuilders = {payoff.op: partial(_op_row, payoff) for payoff in payoffs(groups)}
    rows |= {kernel: partial(_kernel_row, kernel, shortlist) for kernel, shortlist in kernels.items()}
    below: list[Cell] = []
    if needless := needless_tuning(run.tables):
        below += ["", *(f"{each.what}, which took {duration(each.seconds)}" for each in needless)]
    if trends := winning_settings(groups):
        below += ["", Span("The best Triton config of each shape has:", "dim")]
        below += (_trend(name, values.most_common(5)) for name, values in trends.items())
    return Sheet(
        TITLE,
        columns=_COLUMNS if groups else (),
        rows=LazyRows.of(rows),
        below=below,
        footer="µs won: over ATen, for one call of each shape; a tie wins nothing" if groups else "",
        noun="ops",
        wraps=True,
        copy=" ".join(each.setting for each in needless) or None,
    )


def payoff_line(run: Run) -> str | None:
    """The sheet's conclusion in a sentence, for a short report."""
    by_op = payoffs(by_shape(run.tables).values())
    seconds, won = sum(payoff.seconds for payoff in by_op), sum(payoff.won_ms for payoff in by_op)
    compared, shapes = sum(payoff.compared for payoff in by_op), sum(payoff.shapes for payoff in by_op)
    if not seconds or not compared:
        return None
    gain = f"won {micros(won)} µs over ATen, for one call of each" if won else "won nothing over ATen in each"
    return f"{duration(seconds)} of tuning {gain} shape with an ATen row ({compared:,} of {shapes:,})"


def _op_row(payoff: Payoff) -> Row:
    if calls := payoff.calls_to_repay:
        repaid = Span(f"{calls:,} calls")
    else:
        repaid = Span("never" if payoff.compared == payoff.shapes and payoff.seconds else MISSING, "dim")
    cells = [
        payoff.op,
        f"{payoff.tables:,}",
        duration(payoff.seconds or None),
        f"{payoff.compared:,} of {payoff.shapes:,}",
        micros(payoff.won_ms if payoff.compared else None),
        repaid,
    ]
    return Row(payoff.op, cells)


def _kernel_row(kernel: Hashable, shortlist: Shortlist) -> Row:
    saved = f"saves about {duration(shortlist.seconds_saved)}" if shortlist.seconds_saved else None
    cell = [Span(f"{shortlist.kernel}  ", "series3"), *labelled("shortlist", joined(outcome(shortlist), saved))]
    place = shortlist.keys[-1].search.place
    return Row(kernel, [cell], place=place, open=partial(grid_sheet, kernel), copy=as_python([shortlist]))


def _trend(name: str, values: list[tuple[str, int]]) -> Spans:
    line = [Span(f"  {name:<11}", "dim")]
    for position, (value, shapes) in enumerate(values):
        line += [Span(f"{value:>5}", "plain" if position else "strong"), Span(f" ×{shapes:<4,}", "dim")]
    return line

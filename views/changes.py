"""A diff as a sheet."""

from collections import Counter
from functools import partial

from ..analysis.diff import Diff
from ..analysis.diff.answer import Speed
from ..analysis.diff.benchmarks import BENCHMARK_LIMIT
from ..analysis.diff.change import Change, Curves, Effect, moved_by
from ..analysis.diff.kernels import Kernels
from ..analysis.units import counted, joined, number
from .sheet.cells import Cell, Column, Graph, LazyRows, Row, Sheet, Span, Tone
from .sheet.charts import AxisMark, Chart, Curve

_LOOKS: dict[Effect, tuple[str, Tone]] = {
    "worse": ("▲", "bad"),
    "better": ("▼", "good"),
    "changed": ("≠", "plain"),
    "inconclusive": ("?", "dim"),
    "same": ("≈", "dim"),
}
_SPEED_TONES: dict[Speed, Tone] = {
    "faster": "good",
    "slower": "bad",
    "mixed": "bad",
    "same": "strong",
    "unknown": "dim",
}
_CHART_LINES = 9
_LEAST_CHART_LINES = 4
_COLUMNS = (
    Column(""),
    Column("", drop=1),
    Column("what", stretch=True),
    Column("A", right=True),
    Column("B", right=True),
    Column("", right=True),
)


def changes_sheet(diff: Diff, before: str, after: str) -> Sheet:
    changes = [*diff.changes, *diff.unchanged]
    effects = Counter(change.effect for change in diff.changes)
    has_worse_loss = any(change.curves and change.effect == "worse" for change in changes)
    above: list[Cell] = [Span(diff.answer.text, "bad" if has_worse_loss else _SPEED_TONES[diff.answer.speed])]
    if diff.incomplete:
        above.append(Span(f"? {diff.incomplete}", "warn"))
    elif not diff.changes:
        above.append("No differences")
    return Sheet(
        f"Diff › A {before} → B {after}",
        [_verdict(diff), Span("".join(f" · {amount:,} {effect}" for effect, amount in effects.items()))],
        _COLUMNS,
        LazyRows(range(len(changes)), lambda index: _row(changes[index])),
        above=above,
        footer=_kernels_compared(diff.kernels),
        noun="changes",
        wraps=True,
    )


def _verdict(diff: Diff) -> Span:
    if diff.worse:
        return Span("✗ B is worse", "bad")
    return Span("? incomplete", "warn") if diff.incomplete else Span("B is no worse")


def _kernels_compared(kernels: Kernels) -> str:
    noise = kernels.noise
    source = f"from {noise.runs} runs of the command" if noise.runs else "the default"
    rule = f"one fails when its winner and median are both over {noise.limit:.0%} slower ({source})"
    return joined(
        f"{counted(kernels.compared, 'kernel')} compared" if kernels.compared else None,
        f"{counted(kernels.only_before, 'kernel')} only in A" if kernels.only_before else None,
        f"{counted(kernels.only_after, 'kernel')} only in B" if kernels.only_after else None,
        rule if kernels.timed > kernels.benchmarks else None,
        f"a do_bench fails when it is over {BENCHMARK_LIMIT:.0%} slower, beyond its spread"
        if kernels.benchmarks
        else None,
    )


def _chart(curves: Curves) -> Chart:
    start, end = min(curves.before[0][0], curves.after[0][0]), max(curves.before[-1][0], curves.after[-1][0])
    marks = [] if curves.parted is None else [AxisMark(curves.parted, "▲", "they part", "warn")]
    both = [Curve("B", curves.after, "series2"), Curve("A", curves.before, "series1")]
    return Chart(both, (start, end), partial(number, digits=3), (f"{curves.noun} {start:,.0f}", f"{end:,.0f}"), marks)


def _row(change: Change) -> Row:
    mark, tone = _LOOKS[change.effect]
    ratio = Span(moved_by(change.ratio) if change.ratio else "", tone)
    subject = Span("run" if change.subject == change.name else change.subject, "dim")
    words = (Span(text, "dim" if tone == "dim" else "plain") for text in (change.name, change.before, change.after))
    copy = joined(f"{change.name}: {change.before} → {change.after}", change.why)
    under: list[Cell | Graph] = [Span(f"     {change.why}", "dim")] if change.why else []
    if change.curves:
        under.append(Graph(_chart(change.curves).draw, _CHART_LINES, least=_LEAST_CHART_LINES))
    return Row(None, [Span(mark, tone), subject, *words, ratio], under, change.place, copy=copy)

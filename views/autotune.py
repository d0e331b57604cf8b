"""The autotune pane: one row for each shape, with its latest winner."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ..analysis.advice import speed
from ..analysis.tuning.benchmarks import Timed, pooled
from ..analysis.tuning.cards import Card, card_of
from ..analysis.tuning.matmuls import layout_of
from ..analysis.tuning.payoff import by_shape, is_warm
from ..analysis.tuning.shortlist import shortlists
from ..analysis.tuning.throughput import throughput
from ..analysis.units import MISSING, counted, duration, joined, micros, times
from ..model.autotune import Table, Tuning
from ..model.config import blocks
from ..model.run import Run
from .candidates import search_sheet
from .phrases import nothing, of_rank
from .sheet.bars import bar
from .sheet.cells import Cell, Column, LazyRows, Row, Sheet, Span, View, ViewOptions
from .tuning.benchmarks import benchmark_row, benchmarks_sheet, inputs_label
from .tuning.labels import (
    ASSUMED,
    backend_label,
    config_to_paste,
    dtype_label,
    peak_cell,
    shape_label,
    teraflops_cell,
    tried_and_skipped,
)

TITLE = "Autotune"

_COLD = "inductop run --cold tunes again"

Group = Sequence[Table] | Sequence[Tuning]  # the times that one shape was tuned


def _time(result: Table | Tuning) -> float:
    return result.winner_ms or 0


def _speedup(result: Table | Tuning) -> float:
    return (speed.triton_speedup(result) or 0) if isinstance(result, Table) else 0


def _teraflops(result: Table | Tuning) -> float:
    rate = throughput(result, result.winner)
    return rate.teraflops if rate else 0


# By the column that each sorts; the largest comes first.
_SORTS: dict[str, Callable[[Table | Tuning], float]] = {
    "µs": _time,
    "log line": lambda result: result.place.line,
    "Tri/ATen": _speedup,
    "TFLOP/s": _teraflops,
    "tuned": lambda result: result.seconds or 0,
}
_COLUMNS = (
    Column("op", stretch=True),
    Column("batch · M×N×K", stretch=True),
    Column("dtype", drop=6),
    Column("", right=True, drop=1),
    Column("winner"),
    Column("blocks", stretch=True),
    Column("µs", right=True),
    Column("", stretch=True, drop=9),
    Column("TFLOP/s", right=True, drop=4),
    Column("of peak", right=True, drop=3),
    Column("Tri/ATen", right=True, drop=2),
    Column("2nd", right=True, drop=5),
    Column("tuned", right=True, drop=8),
    Column("log line", right=True, drop=7),
)


def autotune_pane(run: Run, options: ViewOptions) -> Sheet:
    tables, tunings = of_rank(run.tables, options), of_rank(run.tunings, options)
    timings = pooled(of_rank(run.benchmarks, options))
    if not tables and not tunings:
        return benchmarks_sheet(TITLE, run, options) if timings else _without_tables(run, options)
    shapes = by_shape(tables)
    groups: dict[object, Group] = {**shapes, **_by_key(tunings)}
    layouts = Counter(group[-1].problem for group in shapes.values())
    sort = list(_SORTS)[options.sort % len(_SORTS)]
    keys = sorted(groups, key=lambda key: _SORTS[sort](groups[key][-1]), reverse=True)
    score, slowest = speed.score(tables), max(_time(group[-1]) for group in groups.values())
    card = card_of(run)

    def row(key: object) -> Row:
        if isinstance(key, int):
            return _timed_row(timings[key])
        latest = groups[key][-1]
        shape = shape_label(latest)
        if isinstance(latest, Table) and layouts[latest.problem] > 1:
            shape += f" {layout_of(latest)}"
        return _row(key, groups[key], shape, slowest, card)

    summary = joined(
        counted(len(tables), "table") if tables else None,
        *(f"{backend} {count:,}" for backend, count in score.wins.most_common()),
        _other_tuners(tunings),
        _spent(run, score),
        counted(len(timings), "benchmark") if timings else None,
    )
    assumed = any(throughput(tuning, tuning.winner, card) for tuning in tunings)
    return Sheet(
        TITLE,
        [Span(summary)],
        [replace(column, title=f"{sort} ▾", drop=0) if column.title == sort else column for column in _COLUMNS],
        LazyRows([*keys, *range(len(timings))], row),
        footer=joined(_spare_configs(run, options), _head_to_head(score), ASSUMED if assumed else None),
        noun="rows" if timings else "shapes",
        sorts=len(_SORTS),
    )


def _by_key(tunings: list[Tuning]) -> dict[object, list[Tuning]]:
    groups: dict[object, list[Tuning]] = {}
    for tuning in tunings:
        key = tuning.tuner, tuning.kernel, tuning.key or tuning.config, tuning.defined_at
        groups.setdefault(key, []).append(tuning)
    return groups


def _other_tuners(tunings: list[Tuning]) -> str | None:
    printed = sum(tuning.repeats for tuning in tunings)
    repeats = f" in {printed:,} lines" if printed > len(tunings) else ""
    return counted(len(tunings), "best config") + repeats if tunings else None


def _spent(run: Run, score: speed.Score) -> str | None:
    if not score.seconds:
        return None
    return duration(score.seconds) + (f" of {duration(run.elapsed_s)}" if run.elapsed_s else "")


def _spare_configs(run: Run, options: ViewOptions) -> str | None:
    shortened = [shortlist for shortlist in options.once(shortlists, run).values() if shortlist.shortens]
    if not shortened:
        return None
    kept, tried = sum(len(each.configs) for each in shortened), sum(each.tried or 0 for each in shortened)
    return f"{kept:,} of {tried:,} configs would do (i)"


def _head_to_head(score: speed.Score) -> str:
    duels = score.wins["Triton"] - score.unopposed, score.wins["ATen"]
    return joined(
        f"{score.unopposed:,} with no ATen row" if score.unopposed else None,
        f"Triton {duels[0]:,} to ATen {duels[1]:,} head to head" if score.unopposed and any(duels) else None,
        f"{counted(score.close, 'tie')} between the two" if score.close else None,
        f"runner-up ties in {score.runner_up_ties:,}" if score.runner_up_ties else None,
        f"{score.unknown:,} with no known winner" if score.unknown else None,
    )


def _row(key: object, group: Group, shape: str, slowest: float, card: Card | None) -> Row:
    latest = group[-1]
    winner, ms = latest.winner, _time(latest)
    rate = throughput(latest, winner, card)
    if isinstance(latest, Table):
        name, repeats, speedup = Span(latest.op), len(group), speed.triton_speedup(latest)
        versus_aten = Span(f"{speedup:.2f}×") if speedup else Span(MISSING, "dim")
    else:
        name = Span(latest.kernel) if latest.kernel else Span("unnamed", "dim")
        repeats, versus_aten = sum(tuning.repeats for tuning in group if isinstance(tuning, Tuning)), Span("")
    cells: list[Cell] = [
        name,
        shape,
        Span(dtype_label(latest), "dim"),
        Span(times(repeats), "dim"),
        _winner_label(latest),
        blocks(winner.config) if winner else "",
        Span(micros(ms or None), "strong" if ms else "dim"),
        bar(ms / max(ms, slowest), "dim") if ms else "",  # a table may have got its rows since `slowest` was taken
        teraflops_cell(rate),
        peak_cell(rate),
        versus_aten,
        Span((winner and speed.runner_up_gap(latest.choices)) or MISSING, "dim"),
        Span(duration(latest.seconds), "dim"),
        Span(str(latest.place.line), "dim"),
    ]
    under = [Span(f"  {tried_and_skipped(latest)}", "dim")] if isinstance(latest, Tuning) and latest.skipped else []
    view = partial(search_sheet, group, len(group) - 1)
    return Row(key, cells, under, latest.place, view, config_to_paste(winner, latest))


def _timed_row(timed: Timed) -> Row:
    """One of the job's own benchmarks, in the columns of the searches."""
    latest = timed.latest
    cells: list[Cell] = [latest.name, inputs_label(timed), "", Span(times(len(timed.calls)), "dim")]
    cells += [Span(latest.timer, "dim"), "", Span(micros(timed.ms), "strong")]
    cells += [""] * (len(_COLUMNS) - len(cells) - 1) + [Span(str(latest.place.line), "dim")]
    return replace(benchmark_row(timed, cells), open=partial(benchmarks_sheet, f"{TITLE} › benchmarks"))


def _winner_label(result: Table | Tuning) -> Span:
    if isinstance(result, Tuning):
        return Span("@autotune" if result.tuner == "triton" else result.tuner, "series3")
    if result.winner:
        return backend_label(result.winner)
    return Span("? ranks mixed" if result.ambiguous else "none yet", "warn")


def _without_tables(run: Run, options: ViewOptions) -> Sheet:
    if is_warm(run) and options.earlier:
        name, earlier = options.earlier
        sheet = _borrowed(autotune_pane, name, earlier, run, ViewOptions(options.sort))
        sheet.above = [Span(f"This run found a warm cache and tuned nothing. {_COLD}.", "dim")]
        return sheet
    return nothing(TITLE, _why_no_tables(run, options))


def _why_no_tables(run: Run, options: ViewOptions) -> str:
    """Advice needs evidence that the job tunes at all. Most jobs have no use for it."""
    if any("too few SMs" in note.reason for note in run.health.notes):
        return "no tables: this GPU has too few SMs for Triton matmuls"
    if is_warm(run) and run.max_autotune and not (run.job and run.job.cold):
        return f"the cache was warm: {_COLD}"
    if is_warm(run):
        return "nothing tuned: the graphs came from the cache"
    if any(suite.captured for suite in run.suites) and not run.job:
        return "none seen: pytest hides any without -s"
    return "nothing tuned yet" if options.live else "nothing tuned"


def _borrowed(view: View, name: str, earlier: Run, _: Run, options: ViewOptions) -> Sheet:
    """A view of an earlier run, and those that it leads to. Their lines are in another log, so `l` has none."""
    sheet = view(earlier, options)
    sheet.rows = [
        replace(row, place=None, open=row.open and partial(_borrowed, row.open, name, earlier)) for row in sheet.rows
    ]
    sheet.summary, sheet.place = [Span(f"not this run: from {name}", "warn")], None
    return sheet

"""Where a start went, and why the caches missed: rows of Compile health, and the sheets that they open."""

from functools import partial

from ..analysis.caches.misses import MissGroup, in_words
from ..analysis.start import StartupTime, start_of
from ..analysis.units import duration, joined, listed, on_ranks
from ..model.incidents import last_user_frame
from ..model.run import Run
from .phrases import at_frame, labelled, nothing
from .sheet.bars import bar
from .sheet.cells import Cell, Column, Row, Sheet, Span, ViewOptions

_TITLE = "Compile health › start"
_LEAST_SHOWN_S = 0.05


def start_row(start: StartupTime) -> Row:
    phases = (f"{each.label} {duration(each.seconds)}" for each in start.phases if each.seconds >= _LEAST_SHOWN_S)
    text = f"{duration(start.seconds)}: {joined(*phases)}"
    under = [Span(f"  {_what_a_cache_saves(start)}", "dim")]
    return Row(None, [labelled("start", text)], under, open=start_sheet, copy=text)


def _what_a_cache_saves(start: StartupTime) -> str:
    cached = [each for each in start.phases if each.cached and each.seconds >= _LEAST_SHOWN_S]
    if start.is_warm:
        return "the caches hit, and no cache keeps the rest"
    if not cached:
        return "no cache keeps any of this"
    return (
        f"a warm cache keeps {listed(each.label for each in cached)}: {duration(sum(each.seconds for each in cached))}"
    )


def start_sheet(run: Run, options: ViewOptions) -> Sheet:
    start = options.once(start_of, run)
    if start is None:
        return nothing(_TITLE, "nothing compiled")
    longest = max(phase.seconds for phase in start.phases)
    rows = [
        Row(
            phase.name,
            [
                phase.label,
                Span(duration(phase.seconds), "strong"),
                Span(f"{phase.seconds / start.seconds:.0%}", "dim"),
                bar(phase.seconds / longest, "series2" if phase.cached else "series1"),
                Span("a warm cache keeps it" if phase.cached else "every start", "dim"),
            ],
        )
        for phase in start.phases
    ]
    until = "the first steady step" if start.to_steady_step else "the end of the first compiles"
    columns = Column(""), Column("", right=True), Column("", right=True), Column("", stretch=True), Column("", drop=1)
    summary = [Span(f"{duration(start.seconds)} from the launch to {until}")]
    return Sheet(_TITLE, summary, columns, rows, footer=_what_a_cache_saves(start), noun="")


def miss_row(group: MissGroup) -> Row:
    cost = f"{duration(group.seconds)}: " if group.seconds else ""
    opened = partial(_miss_sheet, group) if group.miss.kind != "unknown" else None
    return Row(None, [labelled("cache miss", cost + group.why)], place=group.first.place, open=opened, copy=group.why)


def _miss_sheet(group: MissGroup, _run: Run, _options: ViewOptions) -> Sheet:
    above: list[Cell] = [Span(text, "strong") for text in [*map(in_words, group.miss.changes)] or [group.why]]
    rows: list[Row] = []
    for index, (compiled, seconds) in enumerate(group.compiles):
        frame = last_user_frame(compiled.frames) or compiled.frames[-1]
        cells = [duration(seconds), f"{at_frame(frame)} in {frame.function}", on_ranks([compiled.place.rank])]
        rows.append(Row(index, cells, place=compiled.place, edit=(frame.path, frame.line)))
    summary = [Span(f"against run {group.miss.earlier_run}" if group.miss.earlier_run else "")]
    columns = Column("", right=True), Column("", stretch=True), Column("")
    return Sheet("Compile health › cache miss", summary, columns, rows, above=[*above, ""], noun="compiles")

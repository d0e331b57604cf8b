"""The Time pane: where a step's time goes, with the kernels of a profile or else the lines beneath."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

from ..analysis.time.activities import MODEL_WORK, Activity
from ..analysis.time.breakdown import Breakdown
from ..analysis.time.lines import LineTime, line_times
from ..analysis.time.processes import RankTime, latest_close_look, rank_times
from ..analysis.units import duration, joined, on_ranks
from ..model.run import Run
from ..model.time_samples import CloseLook
from .asking import age, no_answer, unanswered
from .fixes import in_one_line, ranked_fixes
from .frames import stack_rows
from .kernels import kernels_pane
from .phrases import at_frame, labelled, unbroken
from .sheet.bars import Part, bar, stacked
from .sheet.cells import Cell, Column, LazyRows, Row, RowBuilders, Sheet, Span, Spans, Tone, ViewOptions

TITLE = "Time"

_BUSY, _OTHER = "GPU busy", "other"
_NAMES: dict[Activity, str] = {
    "loader": "data",
    "sync": "syncs",
    "copy": "copies",
    "wait": "waiting",
    "code": "your code",
}
# Given out in order of size, so that neighbours differ without colour too.
_WORK_LOOKS: list[tuple[str, Tone]] = [("█", "series1"), ("▇", "series2"), ("▆", "series3")]
_LOST_LOOKS: list[tuple[str, Tone]] = [("▓", "warn"), ("░", "warn"), ("▒", "accent"), ("▚", "plain")]
_SMALLEST_PART = 0.02
_SMALLEST_LINE = 0.005
_MOST_OTHER_RANKS = 2


def time_pane(run: Run, options: ViewOptions) -> Sheet:
    kernels, ranks = kernels_pane(run, options), _ranks(run, options)
    if not ranks:
        return replace(kernels, title=TITLE)
    shown = _losing_most(ranks)
    if not kernels.empty:
        above = [*_overview(shown, ranks), [Span("profile: ", "dim"), *kernels.summary], *kernels.above]
        return replace(kernels, title=TITLE, summary=_summary(shown), above=above, overview_lines=2)
    sheet = _rank_sheet(shown, ranks, options)
    sheet.overview_lines = 2
    if kernels.offers:
        sheet.footer = " ".join(each for each in kernels.above if isinstance(each, str))
        sheet.above = [*sheet.above, *(each for each in kernels.above if not isinstance(each, str))]
    return sheet


def lines_sheet(run: Run, options: ViewOptions) -> Sheet:
    """The answer to `t`: the whole run's lines and fixes, and those few seconds beside them."""
    notes = unanswered(run, options, CloseLook, "the job has not imported torch")
    ranks = _ranks(run, options)
    if not ranks:
        return no_answer(TITLE, run, notes, "t samples the next few seconds")
    shown = _losing_most(ranks)
    sheet = _rank_sheet(shown, ranks, options)
    above: list[Cell] = [*notes, *sheet.above]
    if found := latest_close_look(run, shown.process):
        look, breakdown = found
        when = joined(f"the {duration(breakdown.seconds)} when asked", age(look, run, options))
        above.append([Span(f"{when}:  ", "dim"), *_legend(breakdown, breakdown.step_s)])
    if shown.not_queried and shown.breakdown.on_gpu:
        above.append(Span(f"the GPU's queue is not queried: {shown.not_queried}", "dim"))
    for fix in ranked_fixes(run, options):
        above += ["", Span(in_one_line(fix), "strong"), labelled("fix:", fix.fix, "accent")]
    sheet.above = [*above, ""]
    return sheet


def _ranks(run: Run, options: ViewOptions) -> list[RankTime]:
    return [each for each in options.once(rank_times, run) if options.rank in (None, each.rank)]


def _lost_share(rank: RankTime) -> float:
    return sum(rank.breakdown.lost_by_activity().values()) / rank.breakdown.seconds


def _losing_most(ranks: list[RankTime]) -> RankTime:
    """The first rank, unless another stands out. The pane would otherwise jump between equals."""
    worst = max(ranks, key=_lost_share)
    return worst if _lost_share(worst) > _lost_share(ranks[0]) + 0.1 else ranks[0]


def _summary(shown: RankTime) -> Spans:
    step_s, seconds = shown.step_s, shown.breakdown.seconds
    pace = f"{duration(step_s)} a step" if step_s else None
    return [Span(joined(on_ranks([shown.rank]), pace, f"over {duration(seconds)}"))]


def _rank_sheet(shown: RankTime, ranks: list[RankTime], options: ViewOptions) -> Sheet:
    breakdown = shown.breakdown
    lines = [each for each in line_times(breakdown) if each.share >= _SMALLEST_LINE or options.everything]
    rows: RowBuilders = {(each.line, each.activity): partial(_line_row, each, lines[0].share) for each in lines}
    columns = [
        Column("share", right=True),
        Column("", drop=3),
        *([Column("GPU idle", right=True)] if breakdown.has_queue else []),
        Column("", drop=1),
        Column("line"),
        Column("", stretch=True, drop=2),
    ]
    return Sheet(TITLE, _summary(shown), columns, LazyRows.of(rows), _overview(shown, ranks), noun="lines")


def _overview(shown: RankTime, ranks: list[RankTime]) -> list[Cell]:
    lines: list[Cell] = [stacked(list(_parts(shown.breakdown).values()))]
    if len(ranks) == 1:
        return [*lines, _legend(shown.breakdown, shown.step_s)]
    others = [each for each in ranks if each is not shown]
    for each in (shown, *others[:_MOST_OTHER_RANKS]):
        lines.append([Span(f"{on_ranks([each.rank])}  ", "dim"), *_legend(each.breakdown, each.step_s)])
    return lines


def _parts(breakdown: Breakdown) -> dict[str, Part]:
    """Where the card's load is known: its busy time, and what the job did while it idled. Or else what the job did."""
    work: dict[str, float] = {}
    lost: defaultdict[str, float] = defaultdict(float)
    if breakdown.gpu_idle is None:
        for activity, seconds in breakdown.seconds_by_activity().items():
            (work if activity in MODEL_WORK else lost)[_NAMES.get(activity, activity)] = seconds
    else:
        work[_BUSY] = (1 - breakdown.gpu_idle) * breakdown.seconds
        for activity, seconds in breakdown.lost_by_activity().items():
            lost["launches" if activity in MODEL_WORK else _NAMES.get(activity, activity)] += seconds
    least_s = _SMALLEST_PART * breakdown.seconds
    parts: dict[str, Part] = {}
    for amounts, looks in ((work, _WORK_LOOKS), (lost, _LOST_LOOKS)):
        largest = sorted((item for item in amounts.items() if item[1] >= least_s), key=lambda item: -item[1])
        parts |= {name: Part(seconds, *look) for (name, seconds), look in zip(largest, looks, strict=False)}
    if (rest_s := breakdown.seconds - sum(part.amount for part in parts.values())) >= least_s / 2:
        parts[_OTHER] = Part(rest_s, "·", "dim")
    return parts


def _legend(breakdown: Breakdown, step_s: float | None) -> Spans:
    line: Spans = []
    for name, part in _parts(breakdown).items():
        share = part.amount / breakdown.seconds
        amount = duration(share * step_s) if step_s else f"{share:.0%}"
        line += [Span(part.glyph, part.tone), Span(unbroken(f" {name} {amount}") + "  ")]
    return line


def _line_row(time: LineTime, largest_share: float) -> Row:
    line, activity = time.line, _NAMES.get(time.activity, time.activity)
    cells: list[Cell] = [
        Span(f"{time.share:.0%}", "strong"),
        bar(time.share / largest_share, "series1" if time.activity in MODEL_WORK else "plain"),
        *(
            []
            if time.idle_share is None
            else [Span(f"{time.idle_share:.0%}", "warn" if time.idle_share >= 0.05 else "dim")]
        ),
        Span(activity, "dim"),
        at_frame(line) if line else "",
        line.code if line else "",
    ]
    return Row(
        (line, time.activity),
        cells,
        open=partial(_calls_sheet, time),
        copy=f"{line.path}:{line.line}" if line else None,
        edit=(line.path, line.line) if line else None,
    )


def _calls_sheet(time: LineTime, _: Run, options: ViewOptions) -> Sheet:
    idle = None if time.idle_share is None else f"the GPU idles there for {time.idle_share:.0%}"
    name = _NAMES.get(time.activity, time.activity)
    return Sheet(
        f"{TITLE} › {at_frame(time.line) if time.line else name}",
        rows=stack_rows(time.frames, options),
        above=[joined(name, f"{time.share:.0%} of the time", idle), ""],
        noun="calls",
    )

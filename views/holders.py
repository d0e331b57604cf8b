"""Who holds the memory: the split by role, and each large holder with the tensors under it."""

from collections.abc import Sequence
from functools import partial

from ..analysis.holders import Rise, describe, explain, is_at_oom, latest_censuses, reason_for, rises
from ..analysis.units import duration, joined, on_ranks, size
from ..model.holders import Census, Holder, Role, TensorGroup
from ..model.run import Run
from .asking import age, no_answer, unanswered, whose
from .phrases import file_name, labelled, unbroken
from .sheet.bars import Part, bar, stacked
from .sheet.cells import Cell, Column, LazyRows, Row, RowBuilders, Sheet, Span, Spans, Tone, ViewOptions

TITLE = "Who holds the memory"

_LOOKS: dict[Role, tuple[str, Tone]] = {
    "parameters": ("█", "series1"),
    "gradients": ("▚", "series1"),
    "optimizer": ("▒", "series2"),
    "activations": ("▓", "series3"),
    "other": ("░", "plain"),
    "workspaces": ("▄", "dim"),
    "unattributed": ("╌", "dim"),
}
_COLUMNS = [
    Column("size", right=True),
    Column("", drop=3),
    Column("holder, and its tensors", stretch=True, least=34),
    Column("kind", drop=1),
    Column("where", stretch=True),
]
_GROUPS_A_HOLDER = 4
_SMALLEST_SHOWN = 0.002  # of the total


def holders_pane(run: Run, options: ViewOptions) -> Sheet:
    notes = unanswered(run, options, Census, "no tensor was found")
    censuses = [each for each in latest_censuses(run) if options.rank in (None, each.rank)]
    if not censuses:
        return no_answer(TITLE, run, notes, "m asks the job")
    sheet = census_sheet(censuses[0], run, options, censuses[1:])
    sheet.above = [*notes, *sheet.above]
    return sheet


def census_sheet(census: Census, run: Run, options: ViewOptions, others: Sequence[Census] = ()) -> Sheet:
    above: list[Cell] = [_heading(census, run), *split_lines(census)]
    finding = explain(census, run)
    if finding:
        above.append(Span(finding.fact, "strong"))
    if finding and finding.advice:
        if reason_for(census, run) != "asked" or rises(census, run):
            above.append(labelled("next", finding.advice, "accent"))
        else:
            above.append(labelled("to need less:", finding.advice))
    if not census.complete:
        above.append(Span("not everything could be searched, so some tensors are missing or unattributed", "warn"))
    if options.roomy:
        above.append("")
    other_rows: RowBuilders = {(each.process, each.device): partial(_other_row, each) for each in others}
    return Sheet(
        TITLE,
        [Span(joined(on_ranks([census.rank]), census.device, age(census, run, options)))],
        _COLUMNS,
        LazyRows.of(_holder_rows(census, run, options) | other_rows),
        above=above,
        copy=finding.advice if finding else None,
    )


def split_lines(census: Census) -> list[Cell]:
    """The bar and its legend."""
    parts: list[Part] = []
    legend: Spans = []
    for role, amount in census.split.items():
        if amount >= census.total * _SMALLEST_SHOWN:
            parts.append(Part(amount, *_LOOKS[role]))
            legend += [Span(*_LOOKS[role]), Span(unbroken(f" {role} {size(amount)}") + "  ")]
    return [stacked(parts), legend]


def _heading(census: Census, run: Run) -> Spans:
    reason = reason_for(census, run)
    if census.requested is not None:
        when = f"when {census.during or 'the job'} could not get {size(census.requested)}"
    elif reason == "fatal oom":
        when = "as the job exited after running out of memory"
    elif reason == "leak":
        when = "once memory was seen to grow steadily"
    else:
        when = ""
    peak = None
    if census.peak and census.peak > census.total * 1.1 and not is_at_oom(census, run):
        peak = f"the peak so far is {size(census.peak)}"
    return [
        Span(size(census.total), "strong"),
        Span(f" in tensors {when}".rstrip()),
        Span(f" · {peak}" if peak else "", "dim"),
    ]


def _holder_rows(census: Census, run: Run, options: ViewOptions) -> RowBuilders:
    growing = {rise.holder: rise for rise in rises(census, run)}
    holders = list(census.holders)
    if unattributed := census.split.get("unattributed"):
        holders.append(Holder("", "", unattributed, 0, 0, "unattributed"))
    if workspaces := census.split.get("workspaces"):
        holders.append(Holder("cuBLAS", "likely, by the blocks' sizes", workspaces, 0, 0, "workspaces"))
    holders.sort(key=lambda holder: (holder not in growing, -holder.size))
    largest = max((holder.size for holder in holders), default=0) or 1
    smallest = 0 if options.everything else census.total * _SMALLEST_SHOWN
    in_cpp = "likely gradients on their way" if census.during else "held in C++"
    rows: RowBuilders = {}
    for holder in holders:
        if holder.size < smallest and holder not in growing:
            continue
        rows[holder[:2]] = partial(_holder_row, holder, growing.get(holder), largest, in_cpp)
        groups = [each for each in census.groups if (each.holder, each.scope) == holder[:2] and each.size >= smallest]
        for number, group in enumerate(groups if options.everything else groups[:_GROUPS_A_HOLDER]):
            rows[holder[:2], number] = partial(_group_row, group)
    return rows


def _holder_row(holder: Holder, rise: Rise | None, largest: int, in_cpp: str) -> Row:
    name = [Span(holder.name, "strong") if holder.name else Span("no Python variable", "dim")]
    if rise:
        name.append(Span(f"  ▲ {size(rise.size)} in {duration(rise.seconds)}", "warn"))
    cells: list[Cell] = [
        Span(size(holder.size), "strong"),
        bar(holder.size / largest, _LOOKS[holder.role][1]),
        name,
        Span(holder.role, "dim"),
        holder.scope or Span(in_cpp, "dim"),
    ]
    return Row(None, cells, copy=holder.name or None)


def _group_row(group: TensorGroup) -> Row:
    line = group.allocated_at
    what = describe(group) if group.tensors == 1 else f"{group.tensors:,} × {describe(group)}"
    origin = joined(
        f"made at {file_name(line.path)}:{line.line}" if line else None,
        f"saved by {group.saved_by.rpartition('Backward')[0] or group.saved_by}" if group.saved_by else None,
    )
    cells: list[Cell] = [Span(size(group.size), "dim"), "", f"  {what}", Span(group.role, "dim"), Span(origin, "dim")]
    return Row(None, cells, copy=what, edit=line)


def _other_row(census: Census) -> Row:
    split = sorted(census.split.items(), key=lambda item: -item[1])
    figures = joined(*(f"{role} {size(amount)}" for role, amount in split[:2]))
    line = [Span(f"also {whose(census)}  ", "dim"), Span(size(census.total), "strong"), Span(f"  {figures}")]
    return Row(None, [line], open=partial(census_sheet, census))

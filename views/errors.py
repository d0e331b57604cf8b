"""Errors outside any test, one row for each cause."""

from collections.abc import Sequence
from functools import partial

from ..analysis.causes import further_lines, gist, name_of, signature
from ..analysis.units import counted, joined, on_ranks
from ..analysis.verdict import Verdict, judge
from ..model.incidents import Incident
from ..model.run import Run
from .cause_line import cause_line, left_and_right
from .incident import as_traceback, incident_sheet
from .phrases import FATES, at_frame, glyph, of_rank, where, worst
from .sheet.cells import Cell, LazyRows, Row, RowBuilders, Sheet, Span, ViewOptions

_MOST_MESSAGE_LINES = 4


def serious_rows(run: Run, options: ViewOptions) -> RowBuilders:
    serious = [incident for incident in of_rank(run.incidents, options) if _is_serious(incident)]
    verdict = options.once(judge, run)
    groups = _by_cause(serious, verdict.crash)
    return {("error", key): partial(_incident_row, run, group, verdict) for key, group in groups.items()}


def harmless_rows(run: Run, options: ViewOptions) -> RowBuilders:
    """One row for them all, unless the user asked for everything."""
    harmless = _harmless(run, options)
    if options.everything:
        groups = _by_cause(harmless, None)
        return {("harmless", key): partial(_incident_row, run, group) for key, group in groups.items()}
    return {"harmless": partial(_harmless_row, run, harmless)} if harmless else {}


def _harmless(run: Run, options: ViewOptions) -> list[Incident]:
    return [incident for incident in of_rank(run.incidents, options) if _is_harmless(incident)]


def _is_serious(incident: Incident) -> bool:
    """A process that died has a row of its own, even where the job went on."""
    return incident.fate in ("fatal", "unknown") or (incident.fate == "survived" and incident.ended_process)


def _is_harmless(incident: Incident) -> bool:
    return incident.fate in ("survived", "harmless") and not _is_serious(incident)


def _by_cause(incidents: list[Incident], crash: Incident | None) -> dict[tuple[str, str], list[Incident]]:
    """The crash's cause comes first."""
    groups: dict[tuple[str, str], list[Incident]] = {}
    if crash and any(incident is crash for incident in incidents):
        groups[signature(crash)] = []
    for incident in incidents:
        groups.setdefault(signature(incident), []).append(incident)
    return groups


def _is_consequence(incident: Incident, verdict: Verdict) -> bool:
    """A consequence counts as the cause only where nothing better is known."""
    if verdict.hang and incident is verdict.crash:
        return True
    if not incident.is_consequence:
        return False
    is_cause = verdict.crash is not None and signature(incident) == signature(verdict.crash)
    return bool(verdict.suspects) or not is_cause


def _incident_row(run: Run, incidents: list[Incident], verdict: Verdict | None = None) -> Row:
    first, fate = incidents[0], worst(incident.fate for incident in incidents)
    frame = first.user_frame
    follows = verdict is not None and fate == "fatal" and _is_consequence(first, verdict)
    mark, remark = glyph(fate), None
    tone = FATES[fate][2]
    if follows:
        mark, tone, remark = Span("↳", "dim"), "dim", "a consequence"
    elif first.role == "ctrl-c":
        mark, tone, remark = Span("?", "warn"), "warn", "Ctrl-C"
    elif fate == "survived" and first.ended_process:
        mark, tone, remark = Span("!", "warn"), "warn", "job went on"
    count = sum(incident.repeats for incident in incidents)
    ranks = on_ranks(each.blames if each.kind == "launcher" else each.place.rank for each in incidents)
    right = joined(remark, ranks, where(run, first.cause_place))
    line = cause_line(mark, count, Span(name_of(first), tone), gist(first), right)
    under: list[Cell] = []
    if fate == "fatal" and not follows:
        under += message_lines(first)
        if frame:
            under.append(Span(f"    {at_frame(frame)}  {frame.code}", "dim"))
    return Row(
        None,
        [line],
        under,
        place=first.cause_place,
        open=partial(incident_sheet, incidents),
        copy=as_traceback(first),
        edit=frame[:2] if frame else None,
        problem=fate == "fatal",
    )


def message_lines(incident: Incident) -> list[Cell]:
    return [Span(f"    {line}", "dim") for line in further_lines(incident)[:_MOST_MESSAGE_LINES]]


def _harmless_row(run: Run, incidents: Sequence[Incident]) -> Row:
    compiles = sum(incident.kind == "compile" for incident in incidents)
    kinds = (
        counted(amount, noun)
        for amount, noun in ((compiles, "failed kernel compile"), (len(incidents) - compiles, "other error"))
        if amount
    )
    text = f"· harmless or survived: {', '.join(kinds) if compiles else counted(len(incidents), 'error')}"
    return Row(
        None,
        [partial(left_and_right, [Span(text, "dim")], where(run, incidents[0].place))],
        place=incidents[0].place,
        open=harmless_sheet,
    )


def harmless_sheet(run: Run, options: ViewOptions) -> Sheet:
    incidents = _harmless(run, options)
    groups = _by_cause(incidents, None)
    rows = LazyRows(list(groups), lambda key: _incident_row(run, groups[key]))
    return Sheet("Errors › harmless or survived", [Span(f"{len(incidents):,}")], rows=rows, noun="causes")

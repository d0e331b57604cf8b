"""The Output pane: the job's newest lines, with errors marked."""

import re
from functools import partial

from ..model.incidents import Fate
from ..model.place import Place
from ..model.run import Run
from ..runner.logs.text import LogText
from ..views.phrases import FATES, file_name, glyph
from ..views.sheet.cells import Cell, LazyRows, Row, Sheet, Span, Spans, Tone, ViewOptions
from .pager.highlight import highlights
from .redraws import ShownLine, last_lines

TITLE = "Output"

_PADDING = re.compile(r"([ #█━─=])\1{3,}")


def output_sheet(logs: list[LogText], most_lines: int, run: Run, options: ViewOptions) -> Sheet:
    source = _newest_source(run, options.rank)
    if source is None or source >= len(logs) or not logs[source].lines:
        return Sheet(TITLE, above=[Span("nothing printed yet" if options.live else "nothing printed", "dim")])
    lines = last_lines(logs[source], most_lines)
    fates = _fates(run, source, len(lines))
    name = [Span(file_name(run.sources[source].name, 2), "dim")] if len(run.sources) > 1 else []
    rows = LazyRows(lines, lambda line: _row(line, source, fates.get(line.number), is_last=line is lines[-1]))
    return Sheet(TITLE, name, rows=rows, noun="", follows_end=True)


def _newest_source(run: Run, rank: int | None) -> int | None:
    """Ranks' files grow in step, so to avoid flicker the first that is within 5 s of the newest is shown."""
    candidates = [index for index, source in enumerate(run.sources) if rank is None or source.rank in (rank, None)]
    written = {index: run.sources[index].modified or 0 for index in candidates if run.sources[index].lines}
    newest = max(written.values(), default=0)
    return next((index for index, time in written.items() if time > newest - 5), next(iter(candidates), None))


def _fates(run: Run, source: int, lines: int) -> dict[int, Fate]:
    """Only the latest events can be on the last lines."""
    recent = -lines
    failures = [failure for suite in run.suites[-1:] for failure in suite.failures[recent:]]
    fates: dict[Place, Fate] = {failure.place: "test" for failure in failures}
    printed = [error for error in run.resource_errors[recent:] if error.in_log]
    for event in (*printed, *run.ooms[recent:]):
        fates[event.place] = event.fate
    for incident in run.incidents[recent:]:
        fates[incident.place] = fates[incident.cause_place] = incident.fate
    return {place.line: fate for place, fate in fates.items() if place.source == source}


def _row(line: ShownLine, source: int, fate: Fate | None, *, is_last: bool) -> Row:
    text = line.text
    cell: Cell
    if fate:
        cell = [glyph(fate), Span(f" {text}", FATES[fate][2])]
    elif "%|" in text or "━━" in text:
        cell = partial(_narrowed_bar, text, "series1" if is_last else "plain")
    else:
        cell = _with_dim_prefix(text)
    return Row(line, [cell], place=Place(source, line.number), copy=text)


def _narrowed_bar(text: str, tone: Tone, width: int) -> Spans:
    """A bar is drawn for the whole terminal, and its end holds the rate and the loss."""
    excess, padding = len(text) - width, sum(len(run[0]) - 1 for run in _PADDING.finditer(text))
    if excess > 0 and padding:
        kept = max(0, 1 - excess / padding)
        text = _PADDING.sub(lambda run: run[1] * (1 + int((len(run[0]) - 1) * kept)), text)
    return [Span(text, tone)]


def _with_dim_prefix(text: str) -> Spans:
    prefix = next((end for role, start, end in highlights(text) if role == "quiet" and not start), 0)
    return [Span(text[:prefix], "dim"), Span(text[prefix:])]

"""The report for a chat message, a CI step or a coding agent: the answer, in about 1,200 characters for any log."""

import re
from typing import NamedTuple, TextIO

from ...analysis.causes import gist
from ...analysis.units import joined
from ...analysis.verdict import judge
from ...model.place import Place
from ...model.run import Run
from ...model.text import printable
from ...parsers.engine.line import clipped
from ...runner.logs.monitor import Monitor
from ...runner.store.saved import runs_folder
from ...views.deciding_lines import LineText, deciding_lines
from ...views.fixes import in_one_line, ranked_fixes
from ...views.headline import headline
from ...views.phrases import file_name
from ...views.sheet.cells import Span, Spans, ViewOptions
from .as_text import write_lines
from .contents import rerun_commands

_MOST_CHARACTERS = 1200
_LONGEST_HEADLINE = 280
_LONGEST_LINE = 220
_MOST_FIXES = 3
_MOST_WARNINGS = 3


class Remark(NamedTuple):
    """What `wait` has seen, and the run alone does not show."""

    text: str
    label: Span | None = None  # in place of the verdict's


def write_brief(monitor: Monitor, options: ViewOptions, stream: TextIO, remark: Remark | None = None) -> None:
    """The monitor must still be open, for the raw lines."""

    def text_at(place: Place) -> str:
        return printable(monitor.logs[place.source].line(place.line).text) if monitor.logs else ""

    saved = monitor.saved
    whole = (
        f"all of it: inductop {saved.id}"
        if saved and saved.folder.resolve().parent == runs_folder().resolve()
        else None
    )
    write_lines(lambda _: _brief_lines(monitor.run, options, text_at, remark, whole), stream)


def _brief_lines(
    run: Run, options: ViewOptions, text_at: LineText, remark: Remark | None, whole: str | None
) -> list[Spans]:
    """Lines are taken by their worth until the room is used, and then printed in their order. None is wrapped."""
    head = headline(run, options)
    cause = head.incident or options.once(judge, run).root_cause
    first = [[(remark and remark.label) or head.label, Span(f"  {_cut(head.text, _LONGEST_HEADLINE)}", "strong")]]
    first += [[Span(f"  ? {remark.text}", "warn")]] if remark else []
    places = deciding_lines(run, cause, options, text_at)
    raw = {place: _raw_line(run, place, text_at(place), gist(cause) if cause else "") for place in places}
    advice = [[Span("  next: ", "dim"), Span(_cut(head.advice, _LONGEST_HEADLINE), "accent")]] if head.advice else []
    warnings = [[Span(f"  ? {_cut(warning)}", "warn")] for warning in head.warnings[:_MOST_WARNINGS]]
    facts = [[Span(f"  {_cut(joined(*head.facts))}")]] if head.facts else []
    fixes = [
        [Span("  fix: ", "dim"), Span(_cut(in_one_line(fix))), Span(f" → {_cut(fix.fix)}", "accent")]
        for fix in ranked_fixes(run, options)[:_MOST_FIXES]
    ]
    rerun = [[Span("  rerun: ", "dim"), Span(command)] for command in rerun_commands(run, options)[:1]]
    last = [[Span(f"  {whole}", "dim")]] if whole else []
    lines = list(raw.values())
    by_worth = [*first, *lines[:1], *advice, *last, *warnings[:1], *lines[1:2], *fixes[:1], *facts, *lines[2:4]]
    by_worth += [*warnings[1:], *fixes[1:], *rerun, *lines[4:]]
    kept: list[Spans] = []
    for line in by_worth:
        if sum(map(_length, [*kept, line])) <= _MOST_CHARACTERS:
            kept.append(line)
    in_order = [*first, *facts, *warnings, *(raw[place] for place in sorted(raw)), *advice, *rerun, *fixes, *last]
    return [line for line in in_order if line in kept]


def _raw_line(run: Run, place: Place, text: str, wanted: str) -> Spans:
    """Of a long line, the part that holds the `wanted` words is kept."""
    text = re.sub(r"\s{8,}", "    ", text.rstrip())
    start = text.find(wanted[:30]) - _LONGEST_LINE // 2
    if len(text) > _LONGEST_LINE and start > 0:
        text = "…" + text[min(start, len(text) - _LONGEST_LINE + 1) :]
    name = f"{_cut(file_name(run.sources[place.source].name, 2), 60)}:" if len(run.sources) > 1 else ""
    return [Span(f"  {name}{place.line}│ ", "dim"), Span(_cut(text))]


def _cut(text: str, most: int = _LONGEST_LINE) -> str:
    return clipped(printable(text), most)


def _length(line: Spans) -> int:
    return sum(len(span.text) for span in line) + 1

"""The report for a terminal or a plain file."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TextIO

from ...analysis.units import counted, joined
from ...model.run import Run
from ...views.headline import headline
from ...views.phrases import labelled
from ...views.sheet.cells import Sheet, Span, Spans, ViewOptions
from ...views.sheet.layout import Grid, plain, spans, width_of, wrap
from .contents import report_sections, rerun_commands

PLAIN_WIDTH = 120

_FORCING_COLOUR = {"FORCE_COLOR", "TTY_COMPATIBLE"}
_INDENT = Span("  ")


def write_report(run: Run, title: str, options: ViewOptions, stream: TextIO) -> None:
    write_lines(partial(_report_lines, run, title, options), stream)


def write_sheet(sheet: Sheet, stream: TextIO) -> None:
    write_lines(partial(sheet_lines, sheet, len(sheet.rows)), stream)


def write_lines(lines_at: Callable[[int], Iterable[Spans]], stream: TextIO) -> None:
    if stream.isatty() or _FORCING_COLOUR & os.environ.keys():
        from .in_colour import Terminal  # rich is slow to import

        terminal = Terminal(stream, width=None if stream.isatty() else PLAIN_WIDTH)
        stream.write(terminal.text(map(_tidied, lines_at(terminal.width))))
    else:
        lines = map(_tidied, lines_at(PLAIN_WIDTH))
        stream.write("".join("".join(span.text for span in line) + "\n" for line in lines))


def _tidied(line: Spans) -> Spans:
    while line and not line[-1].text.strip():
        line = line[:-1]
    return [Span(span.text.replace("\xa0", " "), span.tone) for span in line]


def _report_lines(run: Run, title: str, options: ViewOptions, width: int) -> Iterator[Spans]:
    head = headline(run, options)
    yield from wrap([head.label, Span(f"  {head.text}", "strong")], width)
    if head.best_fix:
        yield from wrap(f"  {head.best_fix}", width)
    if head.facts:
        yield from wrap(f"  {head.facts_line}", width)
    if head.advice:
        yield from wrap(labelled("  next:", head.advice, "accent"), width)
    for warning in head.warnings:
        yield from wrap(Span(f"  ? {warning}", "warn"), width)
    yield from wrap(Span("  " + joined(title, counted(run.lines, "line"), head.setting), "dim"), width)
    for sheet, most, closing_line in report_sections(run, options):
        yield from sheet_lines(sheet, most, width)
        if closing_line:
            yield from wrap(Span(f"  {closing_line}", "dim"), width)
    if commands := rerun_commands(run, options):
        yield [
            Span("Rerun", "strong"),
            Span("" if options.everything else "  one test of each cause; --all names every one", "dim"),
        ]
        yield from (spans(f"  {command}", most=None) for command in commands)  # unwrapped, so that it can be pasted


def sheet_lines(sheet: Sheet, most: int, width: int) -> Iterator[Spans]:
    title = [Span(sheet.title, "strong"), Span("  ")]
    if sheet.empty and len(sheet.above) <= 2:
        yield from wrap([*title, Span(": ".join(map(plain, sheet.above)), "dim")], width)
        return
    heading = spans([*title, *sheet.summary])
    yield from wrap([*heading, Span(" " + "─" * (width - width_of(heading) - 1), "dim")], width)
    for line in body_lines(sheet, most, width - len(_INDENT.text)):
        yield [_INDENT, *line]


def body_lines(sheet: Sheet, most: int, width: int) -> Iterator[Spans]:
    rows = sheet.some_rows(0, most)
    grid = Grid(sheet.columns, rows, width, wraps=sheet.wraps)
    for cell in sheet.above:
        yield from wrap(cell, width)
    if header := grid.header():
        yield header
    for row in rows:
        yield from grid.lines(row)
    for cell in sheet.below:
        yield from wrap(cell, width)
    if closing := closing_words(sheet, most):
        yield from wrap(Span(closing, "dim"), width)


def closing_words(sheet: Sheet, most: int) -> str:
    return joined(
        f"{most} of {len(sheet.rows):,} {sheet.noun} (--all)" if len(sheet.rows) > most else None, sheet.footer
    )

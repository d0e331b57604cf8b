"""The report for a bug tracker or a CI summary. Text from the log is always inside code, where it is only text."""

import re
from collections.abc import Iterable, Iterator

from ...analysis.units import counted, joined
from ...analysis.verdict import judge
from ...model.run import Run
from ...model.text import printable
from ...views.headline import headline
from ...views.incident import as_traceback
from ...views.sheet.cells import Graph, Sheet, ViewOptions
from ...views.sheet.layout import plain
from .as_text import PLAIN_WIDTH, body_lines, closing_words
from .contents import report_sections, rerun_commands

_ROOMIER = 4  # a page holds more rows than a screen


def report_markdown(run: Run, title: str, options: ViewOptions) -> str:
    head = headline(run, options)
    facts = [
        *filter(None, [head.best_fix]),
        *head.facts,
        *head.warnings,
        joined(title, counted(run.lines, "line"), head.setting),
    ]
    blocks = [f"## {head.label.text}", _code(head.text), "\n".join(f"- {_code(fact)}" for fact in facts)]
    if head.advice:
        blocks.append(f"**Next:** {_code(head.advice)}")
    if (cause := options.once(judge, run).root_cause) and cause.frames:
        blocks += ["<details><summary>Traceback</summary>", _fenced(as_traceback(cause).split("\n")), "</details>"]
    for sheet, most, _ in report_sections(run, options):
        if not sheet.empty:
            blocks += sheet_markdown(sheet, most * _ROOMIER, _heading(sheet))
    if commands := rerun_commands(run, options):
        blocks += ["### Rerun", _fenced(commands)]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _heading(sheet: Sheet) -> str:
    """What follows a `›` in a title, such as a kernel's name, comes from the log."""
    pane, _, subject = sheet.title.partition(" › ")
    return f"### {pane} › {_code(subject)}" if subject else f"### {pane}"


def sheet_markdown(sheet: Sheet, most: int, heading: str) -> list[str]:
    rows = sheet.some_rows(0, most)
    blocks = [heading, _code(plain(sheet.summary))]
    is_table = rows and any(column.title for column in sheet.columns) and all(len(row.cells) != 1 for row in rows)
    if not is_table:
        lines = (plain(line).replace("\xa0", " ").rstrip() for line in body_lines(sheet, most, PLAIN_WIDTH))
        return [*blocks, _fenced(lines)]
    lead = (_code(plain(cell)) for cell in sheet.above if not callable(cell))
    notes = (_code(plain(cell)) for cell in (*sheet.below, closing_words(sheet, most)))
    return [*blocks, *lead, "\n".join(_table(sheet, most)), *notes]


def _table(sheet: Sheet, most: int) -> Iterator[str]:
    texts = [
        ["" if callable(cell) else plain(cell) for cell in row.cells]
        + [" ".join(plain(cell) for cell in row.under if not isinstance(cell, Graph))]
        for row in sheet.some_rows(0, most)
    ]
    shown = [index for index in range(len(sheet.columns) + 1) if any(row[index] for row in texts)]
    columns = [sheet.columns[index] if index < len(sheet.columns) else None for index in shown]
    yield _table_row(column.title if column else "" for column in columns)
    yield _table_row("--:" if column and column.right else "---" for column in columns)
    for row in texts:
        yield _table_row(_code(row[index]).replace("|", "\\|") for index in shown)


def _table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _code(text: str) -> str:
    text = printable(text).strip()
    if re.fullmatch(r"(?:\d[\d.,]*[%×]?|[–▲▼≠≈])?", text):
        return text
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _fenced(lines: Iterable[str]) -> str:
    text = "\n".join(map(printable, lines))
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])

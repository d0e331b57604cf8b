"""Which of the screen's sheets a report holds, and how much of each."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ...analysis.advice.failures import group_failures, rerun_command
from ...model.run import Run
from ...views.sheet.cells import Sheet, ViewOptions, guarded

_MOST_RERUNS = 3


class Section(NamedTuple):
    sheet: Sheet
    rows: int  # how many to show
    closing_line: str | None = None


def report_sections(run: Run, options: ViewOptions) -> Iterator[Section]:
    from ...views.panes import PANES  # the brief report after `run` needs none, and they are slow to import

    for pane in PANES:
        sheet = guarded(pane.view, run, options)
        if sheet.empty and pane.optional:
            continue
        if not options.everything:
            yield Section(sheet, pane.report_rows, pane.closing_line(run) if pane.closing_line else None)
            continue
        yield Section(sheet, len(sheet.rows))
        appendix = guarded(pane.appendix, run, options) if pane.appendix else None
        if appendix and appendix.rows:
            yield Section(replace(appendix, summary=[]), len(appendix.rows))


def rerun_commands(run: Run, options: ViewOptions) -> list[str]:
    """One for each cause. A short report names only the first test of each."""
    groups = options.once(group_failures, run.suites)
    if options.everything:
        commands = map(rerun_command, groups)
    else:
        commands = (rerun_command(group, group.failures[:1]) for group in groups[:_MOST_RERUNS])
    return [command for command in commands if command]

"""`inductop diff A B`."""

import gc
import sys
from pathlib import Path

from ..analysis.diff import diff
from ..analysis.verdict import EXIT_CODES
from ..runner.errors import InputError
from ..runner.repeats import command_history
from ..views.changes import changes_sheet
from .attach import has_screen, take_terminal
from .reading import read_whole


def compare(before: str, after: str, form: str | None) -> int:
    if before == after == "-":
        raise InputError("only one of the two can be standard input")
    with read_whole([before]) as baseline, read_whole([after]) as monitor:
        changes = diff(baseline.run, monitor.run, command_history(baseline.run, baseline.saved, monitor.saved))
        names = (before, after) if Path(before).name == Path(after).name else (Path(before).name, Path(after).name)
        sheet = changes_sheet(changes, *names)
        if form is None and has_screen():
            from ..tui.app import Inductop

            gc.enable()
            take_terminal()
            Inductop(monitor, first_view=lambda _run, _options: sheet).run()
        elif form == "json":
            from ..views.as_data.changes import diff_data
            from .reports.as_json import VERSION, write_json

            write_json({"version": VERSION, **diff_data(changes)}, sys.stdout)
        elif form == "markdown":
            from .reports.as_markdown import sheet_markdown

            print("\n\n".join(filter(None, sheet_markdown(sheet, len(sheet.rows), "## inductop diff"))))
        else:
            from .reports.as_text import write_sheet

            write_sheet(sheet, sys.stdout)
    if changes.worse:
        return EXIT_CODES["failed"]
    return EXIT_CODES["incomplete" if changes.incomplete else "passed"]

"""`inductop report`: reads the logs to their end, and prints one of the forms."""

import sys
from typing import TextIO

from ..analysis.tuning.payoff import is_warm
from ..analysis.verdict import EXIT_CODES, judge
from ..model.run import Run
from ..runner.history import last_tuned
from ..runner.logs.monitor import Monitor
from ..views.sheet.cells import ViewOptions
from .reading import read_whole


def print_report(
    targets: list[str], *, form: str = "text", stream: TextIO | None = None, everything: bool = False
) -> int:
    with read_whole(targets, every_step=form == "csv_steps") as monitor:
        return _print(monitor, form, stream or sys.stdout, everything=everything)


def _print(monitor: Monitor, form: str, stream: TextIO, *, everything: bool) -> int:
    run = monitor.run
    earlier = last_tuned(monitor.saved) if monitor.saved and is_warm(run) else None
    options = ViewOptions(everything=everything, earlier=earlier)
    if form == "brief":
        from .reports.as_brief import write_brief

        write_brief(monitor, options, stream)
    else:
        _write(form, run, monitor.title, options, stream)
    return EXIT_CODES[options.once(judge, run).status]


def _write(form: str, run: Run, title: str, options: ViewOptions, stream: TextIO) -> None:
    if form == "json":
        from .reports.as_json import report_data, write_json

        write_json(report_data(run, options), stream)
    elif form == "csv":
        from .reports.as_csv import write_candidates

        write_candidates(run, stream)
    elif form == "csv_steps":
        from .reports.as_steps_csv import write_steps

        write_steps(run, stream)
    elif form == "markdown":
        from .reports.as_markdown import report_markdown

        stream.write(report_markdown(run, title, options))
    else:
        from .reports.as_text import write_report

        write_report(run, title, options, stream)

"""Bare `inductop`, and `inductop list`."""

import math
import sys
import time

from ..model.listing import Summary
from ..model.run import Run
from ..runner.listing.job_list import JobList
from ..views.job_list import in_order, jobs_sheet
from .attach import has_keyboard, has_screen, take_terminal
from .notices import say

# A row is given up after this much reading. On a screen the others are there meanwhile, so it can have longer.
_MOST_SECONDS_IN_PRINT = 4.0
_MOST_SECONDS_ON_SCREEN = 60.0


def _summarise(run: Run, now: float | None) -> Summary:
    from ..views.summary import summarise  # it loads all of the analysis, which the first rows need not wait for

    return summarise(run, now)


def list_jobs(paths: list[str], form: str | None) -> int:
    if form is None and has_screen() and has_keyboard():
        from ..tui.app import Inductop

        with JobList(paths, _summarise, most_seconds_a_job=_MOST_SECONDS_ON_SCREEN) as job_list:
            take_terminal()
            app = Inductop(job_list)
            app.run()
        return app.return_code or 0
    with JobList(paths, _summarise, most_seconds_a_job=_MOST_SECONDS_IN_PRINT) as job_list:
        job_list.look()
        job_list.read(math.inf)
    for notice in job_list.notices:
        say(notice)
    if form == "json":
        from ..views.as_data.job_list import jobs_data
        from .reports.as_json import VERSION, write_json

        write_json({"version": VERSION, **jobs_data(job_list.jobs)}, sys.stdout)
    else:
        from .reports.as_text import write_sheet

        write_sheet(jobs_sheet(in_order(job_list.jobs), time.time(), paths, with_ids=True), sys.stdout)
    return 0

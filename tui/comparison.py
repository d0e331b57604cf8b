"""`d`: choose another run, read it, and show what changed since."""

import asyncio
import time
from pathlib import Path

from textual.app import App

from ..analysis.diff import diff
from ..model.listing import ListedJob
from ..model.run import Run
from ..runner.errors import InputError
from ..runner.history import read_run
from ..runner.listing.job_list import JobList
from ..runner.logs.monitor import Monitor
from ..runner.repeats import command_history
from ..runner.store.saved import find_saved
from ..views.changes import changes_sheet
from ..views.job_list import jobs_sheet
from ..views.sheet.cells import Row, Sheet, View
from ..views.summary import summarise
from .dialogs import PickBaseline
from .host import Host

_CHOICES_S = 0.5  # spent on reading runs that have no summary yet
_REWRITTEN = "\0"  # no path can be this


async def compare_with_choice(app: App[None], host: Host, monitor: Monitor) -> None:
    target = await app.push_screen_wait(PickBaseline(await asyncio.to_thread(_choices, monitor)))
    if not target:
        return
    history: list[Run] = []
    try:
        if target == _REWRITTEN and monitor.previous:
            name, baseline = "the run before", monitor.previous
        elif target == "-":
            raise InputError("Name a file or a saved run")
        else:
            path = str(Path(target).expanduser())
            name, baseline = Path(target).name, await asyncio.to_thread(read_run, path)
            history = await asyncio.to_thread(command_history, baseline, find_saved(path), monitor.saved)
    except (InputError, RuntimeError) as error:
        host.tell(str(error))
        return
    await host.open_view(lambda run, _: changes_sheet(diff(baseline, run, history), name, monitor.title))


def _choices(monitor: Monitor) -> Sheet:
    with JobList([], summarise, most_seconds_a_job=_CHOICES_S) as job_list:
        job_list.look()
        job_list.read(_CHOICES_S)
    own_id = monitor.saved.id if monitor.saved else None
    others = [job for job in job_list.jobs if job.run_id not in (None, own_id)]
    saved = jobs_sheet(sorted(others, key=lambda job: -job.time), time.time())
    rewritten = [Row(_REWRITTEN, [f"the run that {monitor.title} held before this one"])] if monitor.previous else []
    return Sheet("Runs", columns=saved.columns, rows=[*rewritten, *saved.rows], noun="runs")


def read_both(before: ListedJob, after: ListedJob) -> tuple[Monitor, View]:
    """The second job's monitor, which stays open for its raw log, and a view of what changed."""
    with Monitor(before.paths, follow=False) as first:
        baseline = first.read_all()
    second = Monitor(after.paths, follow=False)
    try:
        changes = diff(baseline, second.read_all(), command_history(baseline, first.saved, second.saved))
    except InputError:
        second.close()
        raise
    return second, lambda _run, _options: changes_sheet(changes, first.title, second.title)

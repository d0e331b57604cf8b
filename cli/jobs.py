"""The commands that launch, replay and delete runs."""

import math
import os
import shutil
import sys
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from ..analysis.units import counted, size
from ..runner.errors import InputError
from ..runner.store.last import forget_unsaved
from ..runner.store.saved import SavedRun, find_saved, list_saved, runs_folder
from .attach import attach, has_keyboard, has_screen
from .notices import say

if TYPE_CHECKING:
    from threading import Event

    from ..runner.jobs.foreground import ForegroundLaunch

_DAY_S = 86_400
_SHORT_JOB_S = 0.5  # the log of one is read in less time than the markers take to compile


def run_job(command: list[str], *, cold: bool, plain: bool, probe: bool, find_nan: bool = False) -> int:
    """Without a screen, this process ends as the job did, and does not return."""
    from ..runner.jobs.detached import DetachedLaunch
    from ..runner.jobs.environment import FIND_NAN_VARIABLE
    from ..runner.jobs.foreground import ForegroundLaunch
    from ..runner.jobs.launch import run_unmonitored
    from ..runner.jobs.program import Program, StartError

    program = Program(command)
    if find_nan:
        program.environment[FIND_NAN_VARIABLE] = "1"
    # Input that is piped in is meant for the job, and a command that is not there needs only a message.
    on_screen = not plain and has_screen() and has_keyboard() and shutil.which(command[0]) is not None
    try:
        try:
            kind = DetachedLaunch if on_screen else ForegroundLaunch
            launch = kind(program, cold=cold, probe=probe, limit=_size_limit(on_screen=on_screen))
        except OSError as error:  # the job may have waited hours in a queue
            say(f"cannot save the run: {error}. Set INDUCTOP_RUNS to a folder with room. The job runs unmonitored.")
            try:
                run_unmonitored(program, cold=cold)
            except OSError as error:
                raise InputError(f"--cold needs a temporary folder: {error}. Set TMPDIR") from error
        if isinstance(launch, ForegroundLaunch):
            _run_plain(launch)
    except StartError as error:
        say(str(error))
        return error.status
    launch.start()
    return attach([str(launch.saved.folder)])


def _size_limit(*, on_screen: bool) -> float:
    """Under a screen, the saved log is the only copy of the job's output."""
    from ..runner.store.room import DEFAULT_LIMIT, LIMIT_VARIABLE, parse_limit

    if chosen := os.environ.get(LIMIT_VARIABLE):
        try:
            return parse_limit(chosen)
        except ValueError as error:  # no reason to fail a job that may have waited hours in a queue
            say(f"{error}. The default applies.")
    return math.inf if on_screen else DEFAULT_LIMIT


def _run_plain(launch: "ForegroundLaunch") -> NoReturn:
    """Whatever becomes of the report, the exit status stays the job's."""
    from ..runner.jobs.helper import Helper
    from ..runner.jobs.signals import end_as

    reporter = Helper("job-reporter", partial(_report_when_ended, launch.saved), descriptors=[2])
    job_exit = launch.run()
    if job_exit.stderr_is_free and sys.stderr:
        if job_exit.write_error:
            say(f"cannot write the job's output: {job_exit.write_error}")
        reporter.tell_job_ended()
        if not reporter.wait():
            say(f"no report on {launch.saved.id}: the process that makes it has died")
    end_as(job_exit.status)


def _report_when_ended(saved: SavedRun, job_ended: "Event") -> None:
    """It gets ready while the job runs, so that the report follows at once."""
    with suppress(Exception):  # the report meets the same fault, and names it
        for module in (".report", ".reports.as_brief"):
            import_module(module, __package__)
        from ..parsers.scanner import prepare

        if not job_ended.wait(_SHORT_JOB_S):
            prepare()
    job_ended.wait()
    try:
        from .report import print_report

        print_report([str(saved.folder)], form="brief", stream=sys.stderr)
        sys.stderr.flush()
    except (Exception, SystemExit) as error:  # rich exits when its pipe has closed
        say(f"no report on {saved.id}: {error!r}")


def demo(*, live: bool) -> int:
    from ..runner.demo import RECORDING, WORKLOAD

    if live:
        if find_spec("torch") is None:
            install = f"{sys.executable} -m pip install torch numpy"
            raise InputError(f"the live demo needs PyTorch in inductop's own Python. Install it with: {install}")
        return run_job([sys.executable, str(WORKLOAD)], cold=True, plain=False, probe=True)

    # The recorded job fails on purpose, which is no failure of the demo.
    if not has_screen():
        say("this is a recording of a real GPU run")
        attach([str(RECORDING)], replay=True)
        return 0
    from ..runner.demo.replay import replaying

    with replaying(SavedRun(RECORDING)) as saved:
        attach([str(saved.folder)], replay=True)
    return 0


def prune(ids: list[str], *, older_than_days: float | None, everything: bool) -> int:
    known = {saved.folder.resolve(): saved for saved in list_saved()}
    chosen = list(known.values()) if everything else [_named(name, known) for name in ids]
    if older_than_days is not None:
        cutoff = time.time() - older_than_days * _DAY_S
        chosen += [saved for saved in known.values() if (job := saved.summary()) and job.started < cutoff]
    freed: list[int] = []
    for saved in dict.fromkeys(chosen):
        if reason := saved.why_in_use(keep_if_silent=not ids):
            say(f"{saved.id} {reason}, and is kept")
            continue
        held = saved.size
        try:
            shutil.rmtree(saved.folder)
        except OSError as error:
            raise InputError(f"cannot delete {saved.id}: {error}") from error
        freed.append(held)
    if everything:
        forget_unsaved(runs_folder())
    print(f"Deleted {counted(len(freed), 'saved run')}, which freed {size(sum(freed))}.")
    return 0


def _named(name: str, known: dict[Path, SavedRun]) -> SavedRun:
    """Only from our own folder: a copy elsewhere may have the user's files in it."""
    saved = find_saved(name)
    if saved is None or saved.folder.resolve() not in known:
        raise InputError(f"no saved run is named {name}")
    if saved.notice:
        say(saved.notice)
    return known[saved.folder.resolve()]

"""`inductop wait`: returns when a job has ended or needs a person."""

import math
import os
import subprocess
import sys
import time
import traceback
from collections.abc import Generator
from contextlib import contextmanager

from ..analysis.units import duration
from ..analysis.verdict import EXIT_CODES, judge
from ..runner.errors import InputError
from ..runner.listing.waiting import Waiter, targets_of_pid
from ..runner.logs.monitor import Monitor
from ..views.sheet.cells import Span, ViewOptions
from .notices import say
from .reports.as_brief import Remark, write_brief


def wait(targets: list[str], *, timeout_s: float, hang_s: float) -> int:
    try:
        return _wait(targets, timeout_s, hang_s)
    except (InputError, BrokenPipeError):
        raise
    except Exception as error:  # Python would exit with 1, on which a script ends the job
        traceback.print_exc()
        raise InputError("the wait ended on a fault in inductop, which says nothing of the job") from error


def _wait(targets: list[str], timeout_s: float, hang_s: float) -> int:
    deadline = time.monotonic() + timeout_s
    timed_out = f"not over after the timeout of {duration(timeout_s)}" if math.isfinite(timeout_s) else ""
    if len(targets) == 1 and targets[0].isdecimal() and not os.path.lexists(targets[0]):
        found = targets_of_pid(int(targets[0]), deadline)
        if found is None:
            say(timed_out)
            return EXIT_CODES["incomplete"]
        targets = found
    with Monitor(targets, follow=True) as monitor, _leaving_pipes_drained(monitor):
        for missing in monitor.waiting:
            say(f"waiting for {missing} to appear")
        reason = Waiter(monitor, hang_s).wait(deadline)
        for notice in monitor.notices:
            say(notice)
        if reason == "ended":
            options = ViewOptions()
            status = options.once(judge, monitor.read_all()).status
            write_brief(monitor, options, sys.stdout)
            return EXIT_CODES[status]
        if monitor.waiting and not monitor.run.sources:
            say(timed_out)
            return EXIT_CODES["incomplete"]
        why = {
            None: Remark(timed_out),
            "prompt": Remark("it waits for input", Span("? ASKING", "warn")),
            "hang": Remark(f"no progress for {duration(hang_s)}", Span("✗ HUNG", "bad")),
            "crash": Remark("it has not gone on since the crash, though it is not seen to have exited"),
            "nan": None,  # the verdict says it
        }[reason]
        write_brief(monitor, ViewOptions(live=True, has_writer=True, now=time.time()), sys.stdout, why)
    return EXIT_CODES["incomplete" if reason in (None, "prompt") else "failed"]


@contextmanager
def _leaving_pipes_drained(monitor: Monitor) -> Generator[None]:
    """A job that is piped into us would die of a broken pipe once we have gone."""
    try:
        yield
    finally:
        for pipe in monitor.pipes:
            if (rest := pipe.hand_over()) is not None:
                os.set_blocking(rest, True)
                subprocess.Popen(["cat"], stdin=rest, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

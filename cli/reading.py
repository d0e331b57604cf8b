"""Reads logs to their end, for a command that answers once."""

import gc

from ..model.run import Run
from ..runner.logs.monitor import Monitor
from .notices import say


def read_whole(targets: list[str], *, every_step: bool = False) -> tuple[Run, Monitor]:
    """The monitor is closed, but still has the title and the saved run."""
    gc.disable()  # nearly all that is allocated is kept, so collecting would only walk it again and again
    with Monitor(targets, follow=False) as monitor:
        monitor.run.keeps_every_step = every_step
        run = monitor.read_all()
    for notice in monitor.notices:
        say(notice)
    return run, monitor

"""Reads logs to their end, for a command that answers once."""

import gc
from collections.abc import Generator
from contextlib import contextmanager

from ..runner.logs.monitor import Monitor
from .notices import say


@contextmanager
def read_whole(targets: list[str], *, every_step: bool = False) -> Generator[Monitor]:
    """A monitor that has read its logs, and can give their lines until the block ends."""
    gc.disable()  # nearly all that is allocated is kept, so collecting would only walk it again and again
    with Monitor(targets, follow=False) as monitor:
        monitor.run.steps_for = "export" if every_step else "charts"
        monitor.read_all()
        for notice in monitor.notices:
            say(notice)
        yield monitor

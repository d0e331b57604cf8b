"""Which reader of the logs is shown, and when the logs hold a new run."""

import time

from ...model.run import Run
from ..store.saved import SavedRun
from .fair_lock import FairLock
from .feed import Feed
from .notices import NewRunNotice, Notices
from .run_reader import RunReader

QUIET_S = 2.0  # after this long, a last line without a newline is taken as whole
_ONE_RESTART_S = 30.0  # a job that starts again rewrites its ranks' files one by one, within this time


class Readers:
    """A RunReader only goes forward, so a log that changes in any way but growth needs another one.

    For a new run, that one is shown at once. For the same run, it is shown when it has caught up.
    """

    def __init__(self, lock: FairLock, saved: SavedRun | None, feeds: list[Feed], notices: Notices) -> None:
        self.current = RunReader(lock, saved, feeds)  # takes in what arrives
        self.shown = self.current
        self.previous: Run | None = None
        self._lock = lock
        self._saved = saved
        self._notices = notices
        self._current_since = time.monotonic()
        self._quiet_s = QUIET_S
        self._yet_to_restart: set[Feed] = set()  # logs that still hold the previous run

    def start_over_if_outdated(self, polled: list[Feed]) -> bool:
        """Whether every log must now be read from its start."""
        old = self.current
        if not any(map(old.is_outdated, polled)):
            return False
        self.current = RunReader(self._lock, self._saved, [feed for feed in old.feeds if not feed.superseded])
        if restarted := [feed for feed in old.feeds if feed.why_new_run and old.is_replaced(feed)]:
            self._show_new_run(restarted)
        self._current_since = time.monotonic()
        return True

    def finish_quiet_logs(self) -> None:
        # Once a log has gone on after a pause, its age no longer shows that its writer is done.
        self.current.finish_quiet(self._quiet_s, use_file_age=self._quiet_s == QUIET_S)

    def show_current(self) -> None:
        if self.shown is not self.current:
            # Wait longer each time, so that a log that keeps pausing in mid-line is not read over and over.
            self._quiet_s = max(2 * self._quiet_s, 20 * (time.monotonic() - self._current_since))
            with self._lock:
                self.shown = self.current

    def _show_new_run(self, restarted: list[Feed]) -> None:
        is_recent = time.monotonic() - self._current_since < _ONE_RESTART_S
        with self._lock:
            # In the middle of one restart, the shown Run mixes two runs and is not worth keeping.
            if not (is_recent and self._yet_to_restart.issuperset(restarted)):
                for feed in self.shown.feeds:
                    self.shown.finish(feed)
                self.previous = self.shown.run
                self._yet_to_restart = set(self.shown.feeds)
                self._notices.add(NewRunNotice(f"{restarted[0].why_new_run}: this is a new run"))
            self._yet_to_restart.difference_update(restarted)
            self.shown = self.current
            self.shown.changed = True
        self._quiet_s = QUIET_S

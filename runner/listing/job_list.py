"""Keeps a list of jobs up to date. Logs are read a slice at a time, so that a huge one holds up no other row."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...analysis.units import size
from ...model.listing import ListedJob, Summary
from ...model.run import Run
from ..errors import InputError
from ..logs.monitor import Monitor
from ..logs.names import is_surely_log
from ..store import summary
from .sources import Found, LogsOnDisk, RunningJobs, SavedRuns

Summarise = Callable[[Run, float | None], Summary]

_SLICE_S = 0.05
_TURN_S = 0.5  # a job that needs longer lets the others go first


@dataclass(slots=True)
class _Entry:
    found: Found
    summary: Summary | None
    is_due: bool
    trouble: str | None = None
    monitor: Monitor | None = None  # open while it is being read, and for as long as the job is live
    spent_s: float = 0.0  # on the reading that is under way

    def close(self) -> None:
        if self.monitor:
            self.monitor.close()
        self.monitor, self.spent_s = None, 0.0


class JobList:
    """The jobs whose logs are in `paths`. With none, those that run on this machine, and the saved runs."""

    def __init__(self, paths: Sequence[str], summarise: Summarise, *, most_seconds_a_job: float) -> None:
        self.paths = paths
        self._summarise = summarise
        self._most_seconds_a_job = most_seconds_a_job
        self._logs = LogsOnDisk(paths)
        self._saved = SavedRuns()
        self._running: RunningJobs | None = None
        self._entries: dict[str, _Entry] = {}

    def __enter__(self) -> "JobList":
        return self

    def __exit__(self, *_: object) -> None:
        for entry in self._entries.values():
            entry.close()
        if self._running:
            self._running.close()

    @property
    def notices(self) -> list[str]:
        return self._logs.notices

    @property
    def jobs(self) -> list[ListedJob]:
        return [
            entry.found.job._replace(summary=entry.summary, trouble=entry.trouble)
            for entry in self._entries.values()
            if not ((entry.trouble or _is_empty(entry.found.job)) and _may_be_no_log(entry.found.job))
        ]

    def look(self) -> None:
        """Find the jobs again, and note which have something new to read."""
        before, self._entries = self._entries, {}
        for found in self._find():
            job, entry = found.job, before.pop(found.job.key, None)
            if entry is None:
                entry = _Entry(found, job.summary, is_due=job.summary is None)
            elif (job.live, job.paths) != (entry.found.job.live, entry.found.job.paths):
                entry.close()
                entry.is_due = True
            elif (job.live and not entry.trouble) or found.stamp != entry.found.stamp:
                entry.is_due = True
            entry.found = found
            entry.is_due &= bool(job.paths)
            self._entries[job.key] = entry
        for entry in before.values():
            entry.close()

    def read(self, seconds: float) -> bool:
        """Read for about this long, and say whether all is read."""
        deadline = time.monotonic() + seconds
        due = [entry for entry in self._entries.values() if entry.is_due]
        while due and time.monotonic() < deadline:
            entry = min(due, key=_turn)
            self._read_slice(entry)
            if not entry.is_due:
                due.remove(entry)
        return not due

    def _find(self) -> list[Found]:
        if self.paths:
            return self._logs.find()
        saved = self._saved.find()
        self._running = self._running or RunningJobs()
        return saved + self._running.find({each.job.pid for each in saved if each.job.pid})

    def _read_slice(self, entry: _Entry) -> None:
        job, began = entry.found.job, time.thread_time()
        try:
            if entry.monitor is None:
                entry.monitor = Monitor(job.paths, follow=job.live)
                entry.monitor.run.steps_for = "summary"
            if entry.monitor.catch_up(_SLICE_S):
                self._conclude(entry, entry.monitor)
                return
            entry.spent_s += time.thread_time() - began
            if entry.spent_s < self._most_seconds_a_job:
                return
            entry.trouble = f"too large to read for a list ({size(job.size)}): open it"
        except InputError as error:
            entry.trouble = str(error)
        except Exception as error:  # the other rows are still of use
            entry.trouble = f"cannot be read, through a fault in inductop: {error!r}"
        entry.summary, entry.is_due = None, False
        entry.close()

    def _conclude(self, entry: _Entry, monitor: Monitor) -> None:
        job, stamp, saved = entry.found
        if job.live:
            entry.summary = self._summarise(monitor.run, time.time())
        else:
            entry.summary = self._summarise(monitor.read_all(), None)
            entry.close()
            if saved and monitor.run.job and monitor.run.job.ending:  # without one, its host may only be suspended
                summary.store(saved, stamp, summary.Stored(job.name, job.time, entry.summary))
        entry.is_due, entry.trouble, entry.spent_s = False, None, 0.0


def _turn(entry: _Entry) -> tuple[float, bool, float]:
    """The order of reading: jobs that have had the fewest turns, then live ones, then the newest."""
    return entry.spent_s // _TURN_S, not entry.found.job.live, -entry.found.job.time


def _is_empty(job: ListedJob) -> bool:
    return not (job.size or job.live)


def _may_be_no_log(job: ListedJob) -> bool:
    """A file that is not named like a log is tried, and dropped if it is empty or cannot be read as text."""
    return not (job.run_id or job.process or any(is_surely_log(Path(path).name) for path in job.paths))

"""Asks a job who holds its memory once that grows steadily, whether or not a screen is open."""

import time
from contextlib import suppress

from ...analysis.advice.growth import growth
from ...analysis.host_growth import host_growth
from ...model.job import Job
from ...model.run import Run
from ...parsers.records.activities import ActivitiesReader
from ...parsers.records.allocator import AllocatorReader
from ...parsers.records.parser import RecordParser
from ...parsers.records.step_counts import StepCountsReader
from ...parsers.records.vitals import VitalsReader
from ..errors import InputError
from .record_files import RecordFiles
from .requests import ask
from .saved import SavedRun

_LOOK_EVERY_S = 2.0
_FIRST_GAP_S = 10.0  # between two requests; it grows, so that a slow leak shows between them and few are made
_GAP_FACTOR = 4
_READERS = (ActivitiesReader, AllocatorReader, StepCountsReader, VitalsReader)  # all that the test needs


class LeakWatch:
    """Makes the same test for a leak as a screen does, from the run's records alone."""

    def __init__(self, saved: SavedRun) -> None:
        self._saved = saved
        self._job = Job([], "", time.time())
        self._run = Run(job=self._job)
        self._parser = RecordParser(self._run, self._job, lambda _: 0, _READERS)
        self._files = RecordFiles(saved.records_folder, self._parser)
        self._next_look = 0.0
        self._next_request = 0.0
        self._gap_s = _FIRST_GAP_S

    def notice(self, now: float) -> None:
        """Call regularly."""
        if now < self._next_look:
            return
        self._next_look = now + _LOOK_EVERY_S
        with suppress(OSError, InputError):  # a full disk, which the recorder reports
            self._files.read()
            self._parser.reconcile(over=False)
            if now >= self._next_request and ((self._job.allocators and growth(self._job)) or host_growth(self._run)):
                self._next_request = now + self._gap_s
                self._gap_s *= _GAP_FACTOR
                ask(self._saved, "memory", "leak")

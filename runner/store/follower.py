"""Follows a saved run's status and records as they grow."""

import os
from pathlib import Path
from typing import BinaryIO

from ...model.run import Run
from ...parsers.engine.line import count_lines
from ...parsers.records.parser import RecordParser
from .copies import missing_parts
from .earlier_keys import MissExplainer
from .record_files import RecordFiles
from .saved import SavedRun, file_size

_CHUNK = 1 << 20
_STATUS_FIELDS = ("pid", "trouble", "prompt", "stopping", "gap", "records_paused", "sizes")


class RecordFollower:
    """Folds a saved run's records into a Run whose source 0 is its log. Call `poll` after each read of the log."""

    def __init__(self, saved: SavedRun, run: Run) -> None:
        self.ended = False
        self._saved = saved
        self._job = run.job = saved.read_header()
        self._status = saved.read_header()  # the ending is kept here until all of the log has been read
        self._over = saved.read_status(self._status)
        self._log_size = file_size(saved.log_path)
        self._lines = _LineCounter(saved.log_path)
        self._parser = RecordParser(run, self._job, self._lines.line_at)
        self._files = RecordFiles(saved.records_folder, self._parser)
        self._misses = MissExplainer(saved, run)

    def poll(self) -> bool:
        """Read whatever is new, and say whether the run changed."""
        had_ended = self.ended
        changed = not had_ended and self._follow_status()
        if self._files.read():
            self._misses.explain_new_misses(self._job)
            changed = True
        if self._job.ending and not had_ended:
            self._job.missing = missing_parts(self._saved, self._job, self._lines.furthest)
        return self._parser.reconcile(over=self.ended) or changed

    def _follow_status(self) -> bool:
        job, status = self._job, self._status
        was_over, self._over = self._over, self._saved.read_status(status)
        size_before, self._log_size = self._log_size, file_size(self._saved.log_path)
        self.ended = self._over and (was_over or self._log_size == size_before)
        changed = self._over or any(getattr(job, name) != getattr(status, name) for name in _STATUS_FIELDS)
        for name in _STATUS_FIELDS:
            setattr(job, name, getattr(status, name))
        if self.ended:
            job.ending = status.ending
        return changed


class _LineCounter:
    """Turns sizes of the log into line numbers. They come nearly in order, so it counts on from the last."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = self._lines = 0
        self.furthest = 0  # of the sizes asked about

    def line_at(self, offset: int) -> int:
        self.furthest = max(self.furthest, offset)
        if offset != self._offset:
            with self._path.open("rb") as log:
                offset = min(offset, log.seek(0, os.SEEK_END))
                between = _count_lines(log, *sorted((self._offset, offset)))
            self._lines += between if offset > self._offset else -between
            self._offset = offset
        return max(1, self._lines)


def _count_lines(log: BinaryIO, start: int, end: int) -> int:
    log.seek(start)
    lines = 0
    while data := log.read(min(_CHUNK, end - log.tell())):
        lines += count_lines(data, 0, len(data))
    return lines

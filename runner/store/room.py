"""How much of its disk a saved run may take. The job's own files, such as checkpoints, come first."""

import errno
import math
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .saved import SavedRun, file_size, records_size

LIMIT_VARIABLE = "INDUCTOP_MAX_RUN_SIZE"
# Free space does not show a quota, so a run whose output also goes elsewhere has a fixed limit too.
DEFAULT_LIMIT = 1 << 30

_SHARE_OF_DISK = 0.1  # of what would be free without the run
_SMALLEST = 256 << 10  # enough for the start of a log and a crash
_FREE_TO_START = 1 << 20
_FILLED_TO = 0.95  # the rest is for what is written between two measurements
_MEASURE_EVERY_S = 10.0
_SIZE = re.compile(r"(?i)(\d+(?:\.\d+)?) ?([kmgt]?)(?:i?b)?")


def parse_limit(text: str) -> float:
    """Bytes, from "500M" or "2 GiB"; infinite for "none". Raises ValueError."""
    if text.lower() == "none":
        return math.inf
    found = _SIZE.fullmatch(text.strip())
    limit = float(found[1]) * 1024 ** " kmgt".index(found[2].lower() or " ") if found else 0
    if limit < _SMALLEST:
        raise ValueError(f"{LIMIT_VARIABLE} must be a size of at least 256K, such as 5G, or none")
    return limit


def require_room(folder: Path) -> None:
    if _free_bytes(folder) < _FREE_TO_START:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class Shares(NamedTuple):
    run: float  # the most that it may take in all
    log: float
    records_are_full: bool
    is_disk_short: bool  # it is the disk that sets these, and not the fixed limit


class Room:
    """Each process that writes has its own. It measures again only when time has passed or much has been written."""

    def __init__(self, saved: SavedRun, limit: float) -> None:
        self._saved = saved
        self._limit = limit
        self._quota = math.inf
        self._shares = Shares(0, 0, records_are_full=False, is_disk_short=False)
        self._measured_at = -math.inf
        self._written_then = 0

    def shares(self, written: int) -> Shares:
        """`written` is how many bytes the caller has seen added to the run so far."""
        is_stale = time.monotonic() > self._measured_at + _MEASURE_EVERY_S
        if is_stale or written - self._written_then > self._shares.run / 50:
            self._shares, self._measured_at, self._written_then = self._measure(), time.monotonic(), written
        return self._shares

    def write_was_refused(self, error: OSError) -> None:
        self._measured_at = -math.inf
        if error.errno != errno.ENOSPC:  # a quota, which statvfs does not show
            self._quota = self._saved.size * _SHARE_OF_DISK

    def _measure(self) -> Shares:
        log, records = file_size(self._saved.log_path), records_size(self._saved)
        by_disk = min(self._quota, (_free_bytes(self._saved.folder) + log + records) * _SHARE_OF_DISK)
        run = max(_SMALLEST, min(self._limit, by_disk))
        filled = run * _FILLED_TO
        # A log that is over its share is cut at its next write. One that is within it leaves the records the rest.
        records_are_full = records > filled / 2 or (log <= filled and log + records > run)
        return Shares(run, filled - min(records, filled / 2), records_are_full, by_disk < self._limit)


def _free_bytes(folder: Path) -> float:
    with suppress(OSError):
        if (disk := os.statvfs(folder)).f_blocks:  # some network file systems report no size at all
            return disk.f_bavail * disk.f_frsize
    return math.inf

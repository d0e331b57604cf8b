"""Keeps the summary of a run that has ended, so that a list of a thousand need not read them all again.

It is only a cache. It is used if the run's files and inductop's own code are as they were when it was made.
"""

import json
import os
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...model.listing import Summary
from .saved import SavedRun

_NAME = "summary.json"
_DECIDING_PACKAGES = ("model", "parsers", "analysis", "views", "runner")


class Stamp(NamedTuple):
    """Differs whenever a file of the run has changed."""

    files: int
    size: int
    last_change_ns: int


class Stored(NamedTuple):
    name: str
    started: float
    summary: Summary


def stamp_of(saved: SavedRun) -> Stamp:
    found: list[os.stat_result] = []
    for folder in (saved.folder, saved.records_folder):
        with suppress(OSError), os.scandir(folder) as entries:
            found += (entry.stat() for entry in entries if entry.is_file() and not entry.name.startswith(_NAME))
    last_change_ns = max((status.st_ctime_ns for status in found), default=0)
    return Stamp(len(found), sum(status.st_size for status in found), last_change_ns)


def load(saved: SavedRun, stamp: Stamp) -> Stored | None:
    with suppress(OSError, ValueError, TypeError, LookupError, RecursionError):
        data = json.loads((saved.folder / _NAME).read_bytes())
        summary = Summary(**data["summary"])
        if data["check"] == _check(stamp, data["name"], data["started"], summary):
            return Stored(data["name"], data["started"], summary)
    return None


def store(saved: SavedRun, stamp: Stamp, stored: Stored) -> None:
    """`stamp` must be from before the run was read. A folder that cannot be written costs only time."""
    data = {**stored._asdict(), "summary": stored.summary._asdict(), "check": _check(stamp, *stored)}
    path = saved.folder / _NAME
    with suppress(OSError):
        path.touch(0o600)
        path.write_text(json.dumps(data))


def _check(stamp: Stamp, name: str, started: float, summary: Summary) -> int:
    """It covers the summary too, so one that is damaged or half written is made again."""
    return zlib.crc32(json.dumps([_code_changed_ns(), stamp, name, started, summary]).encode())


@cache
def _code_changed_ns() -> int:
    """Another release, or an edited checkout, may judge the same run differently."""
    root = Path(__file__).parents[2]
    return max(path.stat().st_mtime_ns for package in _DECIDING_PACKAGES for path in (root / package).rglob("*.py"))

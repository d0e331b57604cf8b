"""Reads a run's record files as they grow."""

import os
from contextlib import suppress
from io import FileIO
from operator import attrgetter
from pathlib import Path

import stringzilla

from ...parsers.records.parser import RecordParser
from ...parsers.records.thinning import OOM, RECENT_BYTES, stretches, thinned
from .scrubbing import Scrubber

_CHUNK = 1 << 20


class RecordFiles:
    def __init__(self, folder: Path, parser: RecordParser) -> None:
        self._folder = folder
        self._parser = parser
        self._read: dict[str, int] = {}  # how many bytes of each file
        self._scrubber = Scrubber()  # the records of a live run, or of one saved by 0.2, may still hold a token

    def read(self) -> bool:
        """Hand the parser whatever is new, and say whether there was any."""
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError):  # a finished run may be pruned while it is on screen
            entries = sorted(os.scandir(self._folder), key=attrgetter("name"))
        grew = False
        for entry in entries:
            with suppress(OSError):
                if entry.name.endswith(".jsonl") and (size := entry.stat().st_size) > self._read.get(entry.name, 0):
                    with FileIO(entry.path) as file:
                        grew = True
                        self._catch_up(entry.name, file.fileno(), size)
        return grew

    def _catch_up(self, name: str, file: int, size: int) -> None:
        start = self._read.get(name, 0)
        first_oom = _find_oom(file, start, size) if size - start > RECENT_BYTES else None
        for stretch in stretches(start, size, first_oom):
            data = os.pread(file, stretch.end - stretch.start, stretch.start)
            self._read[name] = stretch.end
            self._parser.feed(name, self._scrubber.scrubbed(thinned(data) if stretch.is_thinned else data))


def _find_oom(file: int, start: int, end: int) -> int | None:
    for offset in range(start, end, _CHUNK):
        data = os.pread(file, min(_CHUNK + len(OOM), end - offset), offset)
        if stringzilla.contains(data, OOM):  # pyright: ignore[reportUnknownMemberType]
            return offset + data.index(OOM)
    return None

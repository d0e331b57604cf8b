"""Reads a run's record files as they grow, thinning out their old samples."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from operator import attrgetter
from pathlib import Path

import stringzilla

from ...parsers.records.parser import RecordParser
from ...parsers.records.thinning import OOM, Extent, Stretch, thinned

_CHUNK = 1 << 20


class RecordFiles:
    def __init__(self, folder: Path, parser: RecordParser) -> None:
        self._folder = folder
        self._parser = parser
        self._extents: dict[str, Extent] = {}  # as far as each file has been read

    def read(self) -> bool:
        """Hand the parser whatever is new, and say whether there was any."""
        grew = False
        for name, file, before, size in self._grown():
            grew = True
            with suppress(OSError):
                self._catch_up(name, file, before, size)
        return grew

    def _grown(self) -> Iterator[tuple[str, int, Extent, int]]:
        """Each file that has grown: its name, a descriptor, what has been read, and its size."""
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError):  # a finished run may be pruned while it is on screen
            entries = sorted(os.scandir(self._folder), key=attrgetter("name"))
        for entry in entries:
            before = self._extents.get(entry.name, Extent())
            with suppress(OSError):
                if entry.name.endswith(".jsonl") and (size := entry.stat().st_size) > before.size:
                    with FileIO(entry.path) as file:
                        yield entry.name, file.fileno(), before, size

    def _catch_up(self, name: str, file: int, before: Extent, size: int) -> None:
        """Feeds the parser the new bytes, and takes back the older samples that a fresh reading would now skip."""
        first_oom = _find_oom(file, before.size, size) if before.first_oom is None else before.first_oom
        now = self._extents[name] = Extent(size, first_oom)
        if now.has_stretches_of(before):
            self._parser.feed(name, _read(file, Stretch(before.size, size, is_thinned=False)))
            return
        fed = {stretch.start: stretch for stretch in before.stretches() if stretch.is_thinned}
        for stretch in now.stretches():
            if stretch.start >= before.size:
                self._parser.feed(name, _read(file, stretch))
                continue
            if stretch.end > before.size:
                self._parser.feed(name, _read(file, Stretch(before.size, stretch.end, is_thinned=False)))
            if stretch.is_thinned and fed.get(stretch.start) != stretch:
                were_kept = b"".join(_read(file, part) for part in _parts(stretch, fed))
                lines = Counter(were_kept.split(b"\n")) - Counter(_read(file, stretch).split(b"\n"))
                self._parser.erase(name, lines.elements())


def _parts(stretch: Stretch, fed: dict[int, Stretch]) -> Iterator[Stretch]:
    """The stretches that have merged into this one."""
    start = stretch.start
    while start < stretch.end:
        part = fed.get(start, Stretch(start, stretch.end, is_thinned=False))
        yield part
        start = part.end


def _read(file: int, stretch: Stretch) -> bytes:
    data = os.pread(file, stretch.end - stretch.start, stretch.start)
    return thinned(data) if stretch.is_thinned else data


def _find_oom(file: int, start: int, end: int) -> int | None:
    """The offset just past the first OOM's kind."""
    for offset in range(max(0, start - len(OOM)), end, _CHUNK):
        data = os.pread(file, min(_CHUNK + len(OOM), end - offset), offset)
        if stringzilla.contains(data, OOM):  # pyright: ignore[reportUnknownMemberType]
            return offset + data.index(OOM) + len(OOM)
    return None

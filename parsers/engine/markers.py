"""One search of a piece for every parser's markers."""

import threading
from collections.abc import Sequence

import hyperscan

from .heap import keep_buffers_for_reuse, release_free_memory
from .line import find_in

# Compiling takes as long as searching this much for one literal after another, so a short log never waits for it.
_PLAIN_BYTES = 1 << 20
_LONGEST_PLAIN = 250_000  # a piece of this size is full, so more of its log will follow
_PLAIN_CALL_BYTES = 4096  # what a search of nothing costs


class MarkerSearch:
    def __init__(self, markers: Sequence[Sequence[str]], flags: Sequence[tuple[str, ...]]) -> None:
        """Markers and flags are groups of literals. Of a flag, it only matters whether it is there at all."""
        groups = enumerate([*markers, *flags])
        self._literals = [(number, text.encode()) for number, group in groups for text in dict.fromkeys(group)]
        self._flags, self._first_flag = flags, len(markers)
        self._database: hyperscan.Database | None = None
        self._plain_bytes_left = _PLAIN_BYTES
        self._one_at_a_time = threading.Lock()  # the database has one scratch space

    def compile(self) -> hyperscan.Database:
        with self._one_at_a_time:
            if self._database is None:
                numbers = [number for number, _ in self._literals]
                # The default mode also builds an engine for tiny inputs, which takes five times the time and memory.
                database = hyperscan.Database(mode=hyperscan.HS_MODE_VECTORED)
                database.compile(
                    expressions=[literal for _, literal in self._literals],
                    ids=numbers,
                    flags=[hyperscan.HS_FLAG_SINGLEMATCH if number >= self._first_flag else 0 for number in numbers],
                    literal=True,  # patterns take a hundred times longer to compile
                )
                self._database = database
                release_free_memory()  # compiling takes several MB for a moment
                keep_buffers_for_reuse()
            return self._database

    def find(self, buffer: bytes) -> tuple[list[tuple[int, int]], set[tuple[str, ...]]]:
        """Each marker's end offset and number, in order; and the flags that are there."""
        hits: list[tuple[int, int]] = []
        flags: set[tuple[str, ...]] = set()
        first_flag = self._first_flag

        def on_match(number: int, _start: int, end: int, _flags: int, _context: object) -> None:
            if number < first_flag:
                hits.append((end, number))
            else:
                flags.add(self._flags[number - first_flag])

        self._plain_bytes_left -= len(buffer) + _PLAIN_CALL_BYTES
        if self._database is None and self._plain_bytes_left > 0 and len(buffer) < _LONGEST_PLAIN:
            for end, number in self._find_plainly(buffer):
                on_match(number, 0, end, 0, None)
        else:
            database = self.compile()
            with self._one_at_a_time:
                database.scan([buffer], match_event_handler=on_match)  # pyright: ignore[reportArgumentType]
        hits.sort()
        return hits, flags

    def _find_plainly(self, buffer: bytes) -> set[tuple[int, int]]:
        found: set[tuple[int, int]] = set()
        for number, literal in self._literals:
            start = find_in(buffer, literal)
            while start >= 0:
                found.add((start + len(literal), number))
                start = find_in(buffer, literal, start + 1) if number < self._first_flag else -1
        return found

"""One search of a piece for every parser's markers."""

import threading
from collections.abc import Sequence

import hyperscan


class MarkerSearch:
    def __init__(self, markers: Sequence[bytes], flags: Sequence[bytes]) -> None:
        """Every match of a marker is reported; of a flag, numbered after the markers, only the first."""
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[*markers, *flags],
            ids=list(range(len(markers) + len(flags))),
            flags=[0] * len(markers) + [hyperscan.HS_FLAG_SINGLEMATCH] * len(flags),
        )
        self._one_at_a_time = threading.Lock()  # the database has one scratch space

    def find(self, buffer: bytes) -> list[tuple[int, int]]:
        """Each match's end offset and number, in order."""
        hits: list[tuple[int, int]] = []

        def on_match(number: int, _start: int, end: int, _flags: int, _context: object) -> None:
            hits.append((end, number))

        with self._one_at_a_time:
            self._database.scan(buffer, match_event_handler=on_match)
        hits.sort()
        return hits

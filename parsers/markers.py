"""One search of a piece for every parser's markers."""

import threading
from collections.abc import Sequence

import hyperscan


class MarkerSearch:
    def __init__(self, markers: Sequence[Sequence[str]], flags: Sequence[Sequence[str]]) -> None:
        """Each group of literals has a number. Of a flag, numbered after the markers, only the first match is found."""
        literals = [(number, text) for number, group in enumerate([*markers, *flags]) for text in dict.fromkeys(group)]
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[text.encode() for _, text in literals],
            ids=[number for number, _ in literals],
            flags=[hyperscan.HS_FLAG_SINGLEMATCH if number >= len(markers) else 0 for number, _ in literals],
            literal=True,  # patterns take a hundred times longer to compile, and every start would pay for it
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

"""Quick searches for the lines that are worth parsing as steps. They may find too many, but never too few."""

import threading
from contextlib import suppress
from functools import cached_property

import hyperscan


class PatternSearch:
    def __init__(self, *patterns: str) -> None:
        self._patterns = patterns
        self._one_at_a_time = threading.Lock()  # the database has one scratch space

    @cached_property
    def _database(self) -> hyperscan.Database:
        database = hyperscan.Database(mode=hyperscan.HS_MODE_VECTORED)  # compiles in a third of the default's time
        database.compile(expressions=[pattern.encode() for pattern in self._patterns])
        return database

    def ends_in(self, text: bytes, most: int | None = None) -> list[int]:
        """The offset just past each match. The search stops once it has found `most`."""
        ends: list[int] = []

        def on_match(_number: int, _start: int, end: int, _flags: int, _context: object) -> bool:
            ends.append(end)
            return len(ends) == most

        with self._one_at_a_time, suppress(hyperscan.ScanTerminated):
            self._database.scan([text], match_event_handler=on_match)  # pyright: ignore[reportArgumentType]
        return sorted(ends)

    def is_in(self, text: bytes) -> bool:
        return bool(self.ends_in(text, 1))


_SEPARATORS = r"(?:[^A-Za-z0-9\r\n]|\x1b\[[0-9;]+m)+"
_LOSS = rf"(?i)loss[\w/]*(?: [a-z]+)*{_SEPARATORS}(?:tensor\(|np\.float)?(?:\d|nan|inf)"
_COUNTERS = (
    rf"(?i)(?:step|iter|iteration|epoch|batch|episode|update|round)s?(?:\(\w+\))?(?:{_SEPARATORS})?\d",
    r" \[[\d:]+:\d\d[<,]",
    r"\d ?(?:it/s|s/it|steps?/s|s/step)",
)
_MEMORY = r"(?i)mem(?:ory)?(?: \w+)*[:=] *[\d.]+ ?[mg]i?b"
_HEADING = (
    r"(?i)(?:validat|evaluat|(?:eval|test) (?:results|performance|metrics)|running prediction"
    r"|testing(?:[^/.]|\.[^a-z]))"  # not in the path of torch's own package
)
_START = (
    r"(?i)(?:running|start|starting|begin|beginning)[a-z ]{1,14}(?:train|fine)",
    r"(?i)training (?:start|begin)|(?:ion|ing|train) steps|training (?:for|on|with) \d",
    r"(?i)training(?: the)?(?: model| network)?[ .:*=-]*[\r\n]",
)
_WAITING = ("aiting for ", "aiting in ", "aiting on ", "aiting to ", "till waiting", "o available ")
_NOT_FINITE = ("(?i)nan", "Inf", "inf[^a-z]")
_TABLE_HEADERS = (
    r"(?i)(?:epoch|step|iter|iteration)(?:\t|  | ?[|,])[^\r\n]*loss",
    r"(?i)(?:epoch|step|iter|iteration)(?:\t|  +| ?\| *)[a-z]\w*(?:\t|  | ?\|)",
)
_VALIDATION_LOSS = ("(?i)val(?:id|idation)?[_/ ]loss", "(?i)test[_/ ]loss")

STEP_LINE = PatternSearch(_LOSS, *_COUNTERS, _MEMORY, _HEADING, *_START, *_WAITING, *_TABLE_HEADERS)
TABLE_ROW = PatternSearch(r"\d[ \t|,]+(?:-?\d+\.\d|nan)")
# What is read even where a log is otherwise only sampled. With many more literals, the search is three times as slow.
UNUSUAL = PatternSearch(*_NOT_FINITE, *_VALIDATION_LOSS, "aiting", "o available")

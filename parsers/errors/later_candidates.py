"""Whether a harness went on to other candidates after it had caught a GPU fault.

A fault breaks its process's CUDA context for good, and every later candidate in that process fails, often in silence.
So only a later candidate that works shows that the harness got past it. Results that are printed below the fault may
be earlier ones, though, which waited in stdout's buffer.
"""

import re
from collections.abc import Hashable
from typing import Literal

from ..engine.context import Context
from ..engine.line import Line
from ..steps.lines import read_line
from .progress import bar_counts, shape_of
from .rising_counter import BUFFERED_BYTES

Finding = Literal["nothing yet", "perhaps outlived", "outlived", "all fail"]

# These are for text in lower case.
_CORRECT = re.compile(r"correct(?:ness)?\W{1,4}true")
_FAILED = re.compile(r"correct\w*\W{1,4}false|incorrect|wrong|fail|error|skip|\b(?:not|nan|inf|none)\b|[=: ]-1\b")
_WORKED = re.compile(
    r"\b(?:correct|pass|passed|ok)\b(?!\W{0,3}(?:\d|false))|(?:runtime|speedup|latency)\W{1,4}[0.]*[1-9]"
    r"|[1-9]\d* ?(?:ms|us|tflops)\b"
)
_NO_CANDIDATE = re.compile(r"\b(?:best|so far|total|mean|average|took|elapsed)\b|http/")
_SUMMARY = re.compile(r"summary|final results")

_LEAST_FAILING = 3  # in a row
_LEAST_BAR_MOVES = 2  # the first candidate to end is the one that faulted


class LaterCandidates:
    def __init__(self, fault: Line, context: Context, *, is_repeated: bool) -> None:
        """A fault that `is_repeated` suggests a broken context, so only sure evidence counts after it."""
        self._is_repeated = is_repeated
        bars_above = (counts for _, text in context.lines_before(fault, b"%|") if (counts := list(bar_counts(text))))
        self._bars_seen = {next(bars_above, [None])[-1]}  # one may be drawn again before it moves
        self._bar_moves = 0
        self._written = 0
        self._is_buffer_empty = False  # of what was printed before the fault
        self._has_result = False
        self._in_summary = False  # which lists the earlier candidates again
        self._working: set[Hashable] = set()  # the shapes of such lines: one that comes only once may be a tally
        self._worked_since_bar = False
        self._failing = 0
        self._is_outlived = False
        self._finding: Finding = "nothing yet"

    def news(self) -> Finding | None:
        """The finding, if it has changed since the last call."""
        before, self._finding = self._finding, self._find()
        return None if self._finding == before else self._finding

    def _find(self) -> Finding:
        if self._is_outlived:
            return "outlived"
        if self._failing >= _LEAST_FAILING:
            return "all fail"
        goes_on = bool(self._working) or (self._bar_moves >= _LEAST_BAR_MOVES and not self._has_result)
        return "perhaps outlived" if goes_on and not self._is_repeated else "nothing yet"

    def read_bar(self, text: str) -> None:
        """A bar goes to stderr. So if it moves below a result, stdout's buffer has been written out."""
        for bar in bar_counts(text):
            if bar not in self._bars_seen:
                self._bars_seen.add(bar)
                self._bar_moves += 1
                self._is_outlived |= self._worked_since_bar
                self._is_buffer_empty = self._has_result

    def read(self, text: str) -> None:
        if "%|" in text:  # a result may be printed straight after a bar, on its line
            text = text.rpartition("%|")[2].partition("]")[2]
        words = text[:2000].lower()
        self._written += len(text) + 1
        self._in_summary |= bool(_SUMMARY.search(words))
        if self._in_summary:
            return
        if _FAILED.search(words) and not _CORRECT.search(words):
            self._has_result = True
            self._failing += 1
        elif (_CORRECT.search(words) or _WORKED.search(words)) and not (_NO_CANDIDATE.search(words) or _has_loss(text)):
            self._has_result, self._failing = True, 0
            self._worked_since_bar = self._is_buffer_empty
            shape = shape_of(words)
            self._is_outlived |= self._written > BUFFERED_BYTES and shape in self._working
            self._working.add(shape)


def _has_loss(text: str) -> bool:
    """A training cannot go on after a fault, so its steps were held in a buffer."""
    return any(figure.kind == "loss" for reading in read_line(text) for figure in reading.form.figures)

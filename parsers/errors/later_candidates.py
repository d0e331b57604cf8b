"""Whether a harness went on to other candidates after it had caught a GPU fault.

A fault breaks its process's CUDA context for good. So only a harness that gives each candidate a process of its own
gets past one, and that shows in a later candidate that ends without the fault.
"""

import re
from collections.abc import Hashable

from ..engine.context import Context
from ..engine.line import Line
from ..steps.lines import read_line
from .progress import bar_counts, may_be_dying, shape_of

_GPU_ERROR = re.compile(r"(?:cuda|hip) error|illegal (?:memory|instruction)|device-side assert|misaligned address")
_RESULT = re.compile(r"correct|\bpass|\bok\b|result|runtime|speedup|latency|score|\btook\b|\d ?ms\b")
_ENOUGH = 2  # the first candidate to end is the one that faulted


class LaterCandidates:
    def __init__(self, fault: Line, context: Context, *, bars_only: bool) -> None:
        """After faults in a row, only a bar counts: other lines may all have waited in stdout's buffer."""
        self._bars_only = bars_only
        bars_above = (counts for _, text in context.lines_before(fault, b"%|") if (counts := list(bar_counts(text))))
        self._bar_at_fault = next(bars_above, [None])[-1]  # it may be drawn again before it moves
        self._ended: dict[Hashable, set[Hashable]] = {}

    def bar_shows_one(self, text: str) -> bool:
        moved = (bar for bar in bar_counts(text) if bar != self._bar_at_fault)
        return any(self._saw(total, count) for count, total in moved)

    def line_shows_one(self, text: str) -> bool:
        words = text[:2000].lower()
        if _GPU_ERROR.search(words):
            self._ended.clear()
            return False
        if self._bars_only or not _RESULT.search(words) or may_be_dying(words) or _has_loss(text):
            return False
        return self._saw(shape_of(words), words)

    def _saw(self, shape: Hashable, instance: Hashable) -> bool:
        seen = self._ended.setdefault(shape, set())
        seen.add(instance)
        return len(seen) >= _ENOUGH


def _has_loss(text: str) -> bool:
    """A training cannot go on after a fault, so its steps were held in a buffer."""
    return any(figure.kind == "loss" for reading in read_line(text) for figure in reading.form.figures)

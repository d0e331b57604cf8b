"""Which samples of a long record file are worth parsing. Records of every other kind always are.

The file is divided by position into stretches that are longer the further they lie from its end, and of each stretch
only the last sample of each series is kept. As the file grows, stretches only merge. So what is kept depends on the
file alone, and not on when it was read.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..engine.line import count_lines

OOM = b'{"kind":"oom"'

_RECENT = 1 << 20  # in this many bytes at the end, every sample is kept
_STEP = 1 << 18  # the stretches change each time that the file has grown by this much
_STRETCHES_A_DOUBLING = 512  # for each doubling of age; enough for each slice of a window that `growth` looks at

# An allocator's first sample also names its GPU. It does not match, and so is kept.
_ALLOCATOR = rb'\{"kind":"memory","time":[0-9.]*,("pid":[^[\n]*)\[[0-9,]*\]\}'
_ALLOCATORS = re.compile(rb"\n" + _ALLOCATOR)
_RECORDER_SERIES = (b'{"kind":"sample"', b'{"kind":"pulse"')
_NO_SAMPLE = re.compile(rb'\n(?!\{"kind":"(?:sample|pulse)"|' + _ALLOCATOR + rb")")


class Stretch(NamedTuple):
    start: int
    end: int
    is_thinned: bool


class Extent(NamedTuple):
    """All that decides a file's stretches."""

    size: int = 0
    first_oom: int | None = None  # its offset. What led up to it is kept as if the file ended there

    def has_stretches_of(self, other: "Extent") -> bool:
        return self.size // _STEP == other.size // _STEP

    def stretches(self) -> Iterator[Stretch]:
        start = 0
        for anchor in (self.first_oom or 0, self.size):
            horizon = anchor - anchor % _STEP
            while start < horizon - _RECENT:
                length = _RECENT // _STRETCHES_A_DOUBLING
                while start % (2 * length) == 0 and 2 * length * _STRETCHES_A_DOUBLING <= horizon - start - 2 * length:
                    length *= 2
                yield Stretch(start, start + length, is_thinned=True)
                start += length
            if start < anchor:
                end = min(self.size, horizon + _STEP)
                yield Stretch(start, end, is_thinned=False)
                start = end


def thinned(stretch: bytes) -> bytes:
    """Without the samples that a later one stands for. The lines that the stretch's edges cut are left as they are."""
    first, last = stretch.find(b"\n"), stretch.rfind(b"\n")
    if first == last:
        return stretch
    allocators = _ALLOCATORS.findall(stretch, first, last)
    series: set[bytes] = set(allocators)
    kept: set[int] = set()  # the newline before each line
    if len(allocators) < count_lines(stretch, first, last):
        series.update(_RECORDER_SERIES)
        kept.update(other.start() for other in _NO_SAMPLE.finditer(stretch, first, last))
    for name in series:
        if (position := stretch.rfind(name, first, last)) >= 0:
            kept.add(stretch.rfind(b"\n", 0, position))
    lines = (stretch[start : stretch.index(b"\n", start + 1)] for start in sorted(kept))
    return b"".join([stretch[:first], *lines, stretch[last:]])

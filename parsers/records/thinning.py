"""Which samples of a long backlog of records are worth parsing. Records of every other kind always are.

The backlog is divided into stretches that are longer the further they lie from its end. Of each stretch, only the last
sample of each series is parsed. A week of eight GPUs has three million samples, and opens in seconds for this.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import stringzilla

OOM = b'"kind":"oom"'
RECENT_BYTES = 1 << 20  # at the end, and before the first OOM, every sample is kept

_SHARE_OF_AGE = 768  # which gives about 512 stretches for each doubling of age: enough for `growth` to look at
_AFTER_OOM_BYTES = 1 << 16
_SAMPLE_KINDS = (b'"kind":"memory"', b'"kind":"sample"', b'"kind":"pulse"')
_NAMES_ITS_GPU = b'"gpu":'  # only an allocator's first sample does, so that one is kept
_BEFORE_OTHER_KIND = re.compile(rb"\n(?!.*?(?:%b))" % b"|".join(_SAMPLE_KINDS))
_PID = re.compile(rb'"pid":\d+')
_NAMES_OF_SERIES = re.compile(rb'"kind":"\w+"|"pid":\d+|"device":\d+')


class ByteRange(NamedTuple):
    start: int
    end: int
    is_thinned: bool


def stretches(start: int, end: int, first_oom: int | None) -> Iterator[ByteRange]:
    for anchor in (min(end, first_oom + _AFTER_OOM_BYTES) if first_oom else start, end):
        while anchor - start > RECENT_BYTES:
            length = (anchor - start) // _SHARE_OF_AGE
            yield ByteRange(start, start + length, is_thinned=True)
            start += length
        if start < anchor:
            yield ByteRange(start, anchor, is_thinned=False)
            start = anchor


def thinned(stretch: bytes) -> bytes:
    """Without the samples that a later one stands for. The lines that the stretch's edges cut are left as they are."""
    start, end = stretch.find(b"\n"), stretch.rfind(b"\n")
    if start == end:
        return stretch
    lines = stretch[start:end]  # each begins with a newline, and is known below by that newline's offset
    counts = {kind: _count(lines, kind) for kind in _SAMPLE_KINDS}
    kept = set(_last_of_each_series(lines, [kind for kind in counts if counts[kind]]))
    if sum(counts.values()) != _count(lines, b"\n"):
        kept.update(found.start() for found in _BEFORE_OTHER_KIND.finditer(lines))
    if _count(lines, _NAMES_ITS_GPU):
        kept.update(lines.rfind(b"\n", 0, found.start()) for found in re.finditer(_NAMES_ITS_GPU, lines))
    chosen = (stretch[start + offset : stretch.index(b"\n", start + offset + 1)] for offset in sorted(kept))
    return b"".join([stretch[:start], *chosen, stretch[end:]])


def _last_of_each_series(lines: bytes, kinds: list[bytes]) -> Iterator[int]:
    """Goes backwards, until every kind and process has been met and the series have begun to repeat."""
    awaited = {*kinds, *_PID.findall(lines)}
    seen: set[frozenset[bytes]] = set()
    end = len(lines)
    while kinds and end:
        start = lines.rfind(b"\n", 0, end)
        series = frozenset(_NAMES_OF_SERIES.findall(lines, start, end))
        is_sample = not series.isdisjoint(kinds)
        if is_sample and series not in seen:
            seen.add(series)
            awaited -= series
            yield start
        elif is_sample and not awaited:
            return
        end = start


def _count(data: bytes, text: bytes) -> int:
    return stringzilla.count(data, text)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]

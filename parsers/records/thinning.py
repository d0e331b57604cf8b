"""Which samples of a long backlog of records are worth parsing. Records of every other kind always are.

The backlog is divided into stretches that are longer the further they lie from its end. Of each stretch, only the last
sample of each series is parsed. A week of eight GPUs has three million samples, and opens in seconds for this.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

OOM = b'"kind":"oom"'
RECENT_BYTES = 1 << 20  # at the end, and before the first OOM, every sample is kept

_SHARE_OF_AGE = 768  # which gives about 512 stretches for each doubling of age: enough for `growth` to look at
_AFTER_OOM_BYTES = 1 << 16
_ALLOCATOR, _GPUS, _PULSE = _KINDS = ('"kind":"memory"', '"kind":"sample"', '"kind":"pulse"')
_NAMES_ITS_GPU = '"gpu":'  # only an allocator's first sample does
_PID = re.compile(r'"pid":\d+')
_NAMES_OF_SERIES = re.compile(r'"kind":"\w+"|"pid":\d+|"device":\d+')


class Stretch(NamedTuple):
    start: int
    end: int
    is_thinned: bool


def stretches(start: int, end: int, first_oom: int | None) -> Iterator[Stretch]:
    for anchor in (min(end, first_oom + _AFTER_OOM_BYTES) if first_oom else start, end):
        while anchor - start > RECENT_BYTES:
            length = (anchor - start) // _SHARE_OF_AGE
            yield Stretch(start, start + length, is_thinned=True)
            start += length
        if start < anchor:
            yield Stretch(start, anchor, is_thinned=False)
            start = anchor


def thinned(stretch: bytes) -> bytes:
    """Without the samples that a later one stands for. The lines that the stretch's edges cut are left as they are."""
    lines = stretch.decode("latin-1").split("\n")  # text is searched twice as fast as bytes
    kept = {0, len(lines) - 1}
    kept.update(
        index
        for index, line in enumerate(lines)
        if not (_ALLOCATOR in line or _GPUS in line or _PULSE in line) or _NAMES_ITS_GPU in line
    )
    samples = lines.copy()
    for index in kept:
        samples[index] = ""
    kept.update(_last_of_each_series(samples))
    return "\n".join(lines[index] for index in sorted(kept)).encode("latin-1")


def _last_of_each_series(samples: list[str]) -> Iterator[int]:
    """Goes backwards, until every kind and process has been met and the series have begun to repeat."""
    text = "".join(samples)
    awaited: set[str] = {kind for kind in _KINDS if kind in text}.union(_PID.findall(text))
    seen: set[frozenset[str]] = set()
    for index in reversed(range(len(samples))):
        if samples[index]:
            series = frozenset(_NAMES_OF_SERIES.findall(samples[index]))
            if series not in seen:
                seen.add(series)
                awaited -= series
                yield index
            elif not awaited:
                return

"""Facts on lines that are too many to visit, added up a whole piece at a time."""

import re
from collections import Counter
from collections.abc import Callable

from ..model.compiles import CacheUse
from ..model.place import Place
from .context import Context

_CACHES = {
    "FX graph": re.compile(rb"'fxgraph_cache_(hit|miss|bypass)', (\d{1,9})\)"),
    "AOTAutograd": re.compile(rb"'autograd_cache_(hit|miss|bypass)', (\d{1,9})\)"),
}
_LATER_COMPILE = re.compile(rb"\.py:\d+\] \[(\d{1,6})/([1-9]\d{0,5})(?:_\d+)?\]")


def _count_cache_use(context: Context, buffer: bytes, start: int, first: int) -> None:
    """PyTorch's own suites print their cache counters after every test."""
    caches = context.run.health.caches
    for name, pattern in _CACHES.items():
        if earliest := pattern.search(buffer, start):
            if name not in caches:
                caches[name] = CacheUse(Place(context.source, first + buffer.count(b"\n", start, earliest.start())))
            for (outcome, amount), times in Counter(pattern.findall(buffer, earliest.start())).items():
                caches[name].outcomes[outcome.decode()] += int(amount) * times


def _count_compiles(context: Context, buffer: bytes, start: int, first: int) -> None:
    """The id [0/3] on any of torch's lines shows that frame 0 is on its fourth compile, whatever is logged."""
    counts = context.run.health.compiles_by_frame
    for found in _LATER_COMPILE.finditer(buffer, start):
        frame, compiles = int(found[1]), int(found[2]) + 1
        if frame not in counts or compiles > counts[frame][0]:
            first += buffer.count(b"\n", start, found.start())
            start = found.start()
            counts[frame] = compiles, Place(context.source, first)


# Each is called with a piece that holds its marker, the offset of the piece's first line, and that line's number.
COUNTERS: dict[tuple[str, ...], Callable[[Context, bytes, int, int], None]] = {
    ("_cache_hit', ", "_cache_miss', ", "_cache_bypass', "): _count_cache_use,
    tuple(f"] [{digit}" for digit in range(10)): _count_compiles,
}

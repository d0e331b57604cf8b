"""Shares the screen among the panes: by what each has to show, with empty ones shrunk to a last band."""

from collections.abc import Callable, Sequence

from textual.geometry import Region

from ..model.views.panes import OPTIONAL

_WIDE = 190
_ROOMY = 110
_LEAST_HEIGHT = 5
_LEAST_WIDTH = 26
_EMPTY_HEIGHT = 6
_PAIRS = (("resources", "memory"), ("health", "ranks"))


def arrange(
    full: Sequence[str], empty: Sequence[str], wants: Callable[[str, int], int], width: int, height: int
) -> dict[str, Region]:
    """`wants` gives a pane's natural height at a width. A pane that is left out can still be zoomed by its key."""
    bands = _bands(full, width, height)
    last = [name for name in empty if name not in OPTIONAL]
    if not bands and len(last) == 4:
        bands, last = [last[:2], last[2:]], []
    while bands and bands[-1][0] in OPTIONAL and height < (_LEAST_HEIGHT + 1) * len(bands) + 3 * bool(last):
        bands.pop()
    if last and width // len(last) >= _LEAST_WIDTH - 6:
        bands.append(last)
    wishes = [max(wants(name, width // len(band)) for name in band) for band in bands]
    if last and bands[-1] is last:
        wishes[-1] = min(wishes[-1], _EMPTY_HEIGHT if sum(wishes) <= height + 2 else 4 if height > 26 else 3)
    regions: dict[str, Region] = {}
    y = 0
    for band, share in zip(bands, _shares(wishes, height, shrunk_last=bool(last) and len(bands) > 1), strict=True):
        edges = [width * index // len(band) for index in range(len(band) + 1)]
        regions |= {name: Region(edges[i], y, edges[i + 1] - edges[i], share) for i, name in enumerate(band)}
        y += share
    return regions


def _bands(full: Sequence[str], width: int, height: int) -> list[list[str]]:
    crowded = height < 7 * len(full)
    pairs = (("autotune", "tests"), *_PAIRS) if width >= _WIDE else _PAIRS if width >= _ROOMY or crowded else ()
    bands: list[list[str]] = []
    for name in full:
        pair = next(([*pair] for pair in pairs if name in pair and set(pair) <= set(full)), [name])
        bands += [pair] * (pair not in bands)
    return bands


def _shares(wishes: list[int], height: int, *, shrunk_last: bool) -> list[int]:
    """The modest get all that they wish, and the others share the rest."""
    shares = [0] * len(wishes)
    for done, index in enumerate(sorted(range(len(wishes)), key=wishes.__getitem__)):
        shares[index] = min(wishes[index], (height - sum(shares)) // (len(wishes) - done))
    growing = len(wishes) - shrunk_last
    for index in range(growing):
        shares[index] += (height - sum(shares)) // (growing - index)
    return shares

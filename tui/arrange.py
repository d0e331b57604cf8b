"""Shares the screen among the panes. They keep their order, and the job's output fills what they leave."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from textual.geometry import Region

from ..views.panes import Pane
from .sheet_view import LEAST_HEIGHT

OUTPUT, EMPTY_PANES = "output", "empty-panes"

_CRAMPED_HEIGHT = 4
_USEFUL_HEIGHT = 6
_USEFUL_WITH_GRAPH = 8
_SQUEEZE = 0.72  # of its least width, which a pane accepts on a screen that is too low for them all
_ALIKE = 0.7  # two panes stand side by side if the lower one fills this much of the band
_MOST_GROWTH = 18


class Need(NamedTuple):
    pane: Pane
    height_at: Callable[[int], int]  # the height that it wants at a width, frame included
    has_graph: bool  # so it can use any height
    has_failure: bool = False
    is_minor: bool = False


Band = tuple[Need, ...]


def arrange(needs: Sequence[Need], output_lines: int, width: int, height: int, *, any_empty: bool) -> dict[str, Region]:
    """A pane that gets no region can still be zoomed by its key."""
    room = height - 1 if any_empty else height
    output_wish = max(1, output_lines) + 2
    output = min(output_wish, max(LEAST_HEIGHT, room // 5))
    bands = _bands(needs, width, room - output)
    wishes = [_wish(band, width // len(band)) for band in bands]
    if sum(min(wish, _USEFUL_WITH_GRAPH) for wish in wishes) + output > room:
        output = min(output, max(LEAST_HEIGHT, room // 8))
    if sum(1 if _is_minor(band) else _CRAMPED_HEIGHT for band in bands) + output > room:
        output = 0
    heights = _heights(bands, wishes, room - output)

    # Graphs take what the output has no lines for.
    growing = [index for index, band in enumerate(bands) if all(need.has_graph for need in band)]
    spare = max(0, room - sum(heights) - output_wish)
    for index in growing:
        heights[index] += min(_MOST_GROWTH, spare // len(growing))

    regions: dict[str, Region] = {}
    y = 0
    for band, band_height in zip(bands, heights, strict=True):
        edges = [width * index // len(band) for index in range(len(band) + 1)]
        for need, (left, right) in zip(band, pairwise(edges), strict=True):
            regions[need.pane.name] = Region(left, y, right - left, band_height)
        y += band_height
    if any_empty:
        regions[EMPTY_PANES] = Region(0, y, width, 1)
        y += 1
    if height - y >= LEAST_HEIGHT:
        regions[OUTPUT] = Region(0, y, width, height - y)
    return regions


def _bands(needs: Sequence[Need], width: int, room: int) -> list[Band]:
    half = width // 2
    crowded = sum(min(need.height_at(width), 2 * _USEFUL_HEIGHT) for need in needs) > room

    def fit_together(first: Need, second: Need) -> bool:
        widest = max(need.pane.least_width or 0 for need in (first, second))
        if half < (widest * _SQUEEZE if crowded else widest):
            return False
        lower, higher = sorted((first, second), key=lambda need: need.height_at(half))
        shown = min(higher.height_at(half), room // 3 if crowded else room)
        return lower.has_graph or lower.height_at(half) >= _ALIKE * shown

    # Two graphs go together best, so they choose first.
    neighbours = sorted(pairwise(needs), key=lambda pair: not all(need.has_graph for need in pair))
    band_of: dict[str, Band] = {}
    for pair in neighbours:
        if all(need.pane.name not in band_of for need in pair) and fit_together(*pair):
            band_of |= {need.pane.name: pair for need in pair}
    return list(dict.fromkeys(band_of.get(need.pane.name, (need,)) for need in needs))


def _wish(band: Band, width: int) -> int:
    """A graph gives way rather than leave the list beside it mostly blank."""
    highest = max(need.height_at(width) for need in band)
    lists = [need.height_at(width) for need in band if not need.has_graph]
    return min(highest, max(*lists, _USEFUL_HEIGHT)) if lists else highest


def _is_minor(band: Band) -> bool:
    return all(need.is_minor for need in band)


def _heights(bands: list[Band], wishes: list[int], room: int) -> list[int]:
    """Where not every wish fits, the room is given out in rounds. In each, some bands grow by turns to a limit."""
    if sum(wishes) <= room:
        return wishes
    everyone = range(len(bands))
    main = [index for index in everyone if not _is_minor(bands[index])] or list(everyone[:1])
    minor = [index for index in everyone if index not in main]
    graphs = [index for index in main if any(need.has_graph for need in bands[index])]
    failing = [index for index in main if any(need.has_failure for need in bands[index])]
    advice = [index for index in main if any(need.pane.name == "fixes" for need in bands[index])]
    heights = [0] * len(bands)

    def grow(indexes: Iterable[int], limit: int) -> None:
        for height in range(1, limit + 1):
            for index in indexes:
                if heights[index] < min(height, wishes[index]) and sum(heights) < room:
                    heights[index] += 1

    grow(everyone, 1)
    grow(main, LEAST_HEIGHT)
    grow(advice, _USEFUL_HEIGHT)  # the first fix, whole
    grow(main, _CRAMPED_HEIGHT)
    grow(failing, _USEFUL_HEIGHT)
    grow(main, _USEFUL_HEIGHT)
    grow(failing, 2 * _USEFUL_HEIGHT)
    grow(graphs, _USEFUL_WITH_GRAPH)
    for index in minor:  # a title line, or a frame with something in it
        if room - sum(heights) >= LEAST_HEIGHT - 1:
            grow([index], _CRAMPED_HEIGHT)
    grow(main, 2 * _USEFUL_HEIGHT)
    grow([index for index in everyone if heights[index] >= LEAST_HEIGHT], room)
    return heights

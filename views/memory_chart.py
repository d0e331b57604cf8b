"""What the charts of a GPU's memory and the host's share."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

from ..analysis.units import size
from .sheet.cells import Drawing, Span, Spans, Tone

_MARKS: dict[str, tuple[str, Tone]] = {  # a later one hides an earlier one in the same column
    "test": ("·", "dim"),
    "compile": ("c", "dim"),
    "tuning": ("t", "series3"),
    "oom": ("✗", "bad"),
}
_FLAT_WITHIN = 0.1  # of the peak

Point = TypeVar("Point")


def moments(start: float, end: float, count: int) -> list[float]:
    length = max(1.0, end - start)
    return [start + length * (index + 1) / count for index in range(count)]


def is_flat(levels: Sequence[int]) -> bool:
    """Whether it has stayed near its peak for the later half of the time. The very end may be the job's exit."""
    later = levels[len(levels) // 2 : len(levels) * 19 // 20]
    return min(later) >= max(levels) * (1 - _FLAT_WITHIN)


def fullest_by_column(points: Sequence[Point], width: int, fullness: Callable[[Point], Any]) -> list[Point]:
    starts = [column * len(points) // width for column in range(width + 1)]
    return [max(points[first : max(first + 1, end)], key=fullness) for first, end in pairwise(starts)]


def round_up(amount: float) -> int:
    """To 1, 2, 3, 4, 6, 8, 12... times 64 MiB."""
    power = 64 << 20
    while power * 4 < amount:
        power *= 2
    return next(power * times for times in (1, 2, 3, 4) if power * times >= amount)


def label(top: int) -> str:
    return f"{top / 2**30:.3g} GiB" if top >= 2**30 else size(top)


def axis(marks: list[tuple[float, str]], length: str, top: int) -> Drawing:
    """Each mark has its share of the way along the axis, and its kind."""
    return partial(_draw_axis, marks, length, len(label(top)) + 2)


def _draw_axis(marks: list[tuple[float, str]], length: str, indent: int, width: int) -> Spans:
    columns = max(1, width - indent)
    kinds: dict[int, str] = {}
    order = list(_MARKS)
    for share, kind in marks:
        column = min(columns - 1, max(0, int(share * columns)))
        kinds[column] = max(kinds.get(column, kind), kind, key=order.index)
    line = [Span(*_MARKS[kinds[column]]) if column in kinds else Span("─", "dim") for column in range(columns)]
    return [Span(length[: indent - 1].ljust(indent - 1) + "└", "dim"), *line]

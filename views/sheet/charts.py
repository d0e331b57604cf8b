"""Line charts in braille, which has two dots across and four down in each cell; and trends of one line."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from .cells import Drawing, Span, Spans, Tone
from .layout import clip, merge_by_tone, width_of

_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))  # by column, then from the top
_LEVELS = "▁▂▃▄▅▆▇"
_LOG_RATIO = 40  # values that differ by more than this factor get a logarithmic axis
_LARGEST = 1e300  # so that differences stay finite
_LEAST_FOR_LABELS = 4  # lines

Points = Sequence[tuple[float, float]]  # a y that is not finite is a gap


class Curve(NamedTuple):
    name: str  # for the legend, if it needs an entry
    points: Points
    tone: Tone


class AxisMark(NamedTuple):
    x: float
    glyph: str
    name: str
    tone: Tone
    until: float | None = None


class _Column(NamedTuple):
    """The values that fall in one column of dots."""

    at: int
    low: float
    mean: float
    high: float
    after_gap: bool


@dataclass(frozen=True, slots=True)
class Chart:
    curves: Sequence[Curve]  # the first is drawn on top
    span: tuple[float, float]
    label: Callable[[float], str]  # for a y
    ends: tuple[str, str]  # the labels of the span
    marks: Sequence[AxisMark] = ()  # a later one covers an earlier
    from_zero: bool = False

    def draw(self, width: int, height: int, cursor: float | None = None, *, least_margin: int = 0) -> list[Spans]:
        """The plot, the axis with its marks and, where there is room, a legend."""
        rows = max(1, height - (2 if height >= _LEAST_FOR_LABELS else 1))
        scale = _Scale([y for curve in self.curves for _, y in curve.points], from_zero=self.from_zero)
        ticks = self._ticks(scale, rows)
        margin = max(least_margin, *map(len, ticks))
        columns = max(1, width - margin - 2)
        cells = self._plot(scale, columns, rows)
        if cursor is not None:
            at = _column_of(cursor, self.span, columns)
            for row in cells:
                row[at] = Span("│", "dim") if row[at].text == " " else Span(row[at].text, "strong")
        lines = [
            [Span(f"{tick:>{margin}} {'┤' if tick else '│'}", "dim"), *merge_by_tone(row)]
            for tick, row in zip(ticks, cells, strict=True)
        ]
        lines.append([Span(f"{'log' if scale.is_log else '':>{margin}} └", "dim"), *merge_by_tone(self._axis(columns))])
        lines.append([Span(" " * (margin + 2)), *self._legend(columns)])
        return [clip(line, width) for line in lines[:height]]

    def _ticks(self, scale: "_Scale", rows: int) -> list[str]:
        """The top row gives the highest value and the bottom row the lowest."""
        ticks = [""] * rows
        if scale.is_flat:
            ticks[rows // 2] = self.label(scale.value_at(0)) if scale.has_values else ""
            return ticks
        count = max(1, min(4, (rows - 1) // 3))
        for row in reversed(range(count + 1)):
            row = round(row * (rows - 1) / count)
            ticks[row] = self.label(scale.value_at(1 - row / max(1, rows - 1)))
        return ticks

    def _plot(self, scale: "_Scale", columns: int, rows: int) -> list[list[Span]]:
        cells = [[Span(" ")] * columns for _ in range(rows)]

        def paint(dots: Iterable[tuple[int, int]], tone: Tone) -> None:
            patterns: dict[tuple[int, int], int] = {}
            for x, y in dots:
                patterns[y // 4, x // 2] = patterns.get((y // 4, x // 2), 0) | _DOTS[x % 2][y % 4]
            for (row, column), pattern in patterns.items():
                cells[row][column] = Span(chr(0x2800 + pattern), tone)

        def dot_row(value: float) -> int:
            return round((1 - scale.share(value)) * (4 * rows - 1))

        binned = [_columns(curve.points, self.span, 2 * columns) for curve in self.curves]
        for column in binned[0] if binned else ():  # a spike would vanish in its column's mean
            paint(((column.at, dot_row(value)) for value in (column.low, column.high)), "dim")
        for curve, own in reversed(list(zip(self.curves, binned, strict=True))):
            paint(_line_through(own, dot_row), curve.tone)
        return cells

    def _axis(self, columns: int) -> list[Span]:
        axis = [Span("─", "dim")] * columns
        for mark in self.marks:
            first, last = (_column_of(x, self.span, columns) for x in (mark.x, mark.until or mark.x))
            for column in range(first, max(first, last) + 1):
                axis[column] = Span(mark.glyph, mark.tone)
        return axis

    def _legend(self, columns: int) -> Spans:
        """Between the labels of the two ends. Entries that do not fit are left out."""
        first, last = self.ends
        entries = {curve.name: Span(" ⠶", curve.tone) for curve in self.curves if curve.name}
        entries |= {mark.name: Span(f" {mark.glyph}", mark.tone) for mark in reversed(self.marks)}
        room = columns - len(first) - len(last)
        legend: Spans = []
        for name, glyph in entries.items():
            entry = [glyph, Span(f" {name} ", "dim")]
            if width_of(legend + entry) + 2 <= room:
                legend += entry
        spare = max(1, room - width_of(legend))
        return [Span(first + " " * (spare // 2), "dim"), *legend, Span(" " * (spare - spare // 2) + last, "dim")]


class _Scale:
    def __init__(self, values: Iterable[float], *, from_zero: bool) -> None:
        finite = [value for value in values if abs(value) < _LARGEST]
        low, high = min(finite, default=0.0), max(finite, default=0.0)
        self.has_values = bool(finite)
        self.is_log = not from_zero and low > 0 and high > _LOG_RATIO * low
        if from_zero:
            low = min(low, 0.0)
        self._low, self._high = (math.log(low), math.log(high)) if self.is_log else (low, high)
        self.is_flat = self._high - self._low <= abs(self._high) * 1e-9

    def share(self, value: float) -> float:
        """From 0 at the bottom to 1 at the top."""
        if self.is_flat:
            return 0.45
        return min(1.0, max(0.0, ((math.log(value) if self.is_log else value) - self._low) / (self._high - self._low)))

    def value_at(self, share: float) -> float:
        value = self._low + share * (self._high - self._low)
        return math.exp(value) if self.is_log else value


def side_by_side(left: list[Spans], left_width: int, right: list[Spans]) -> list[Spans]:
    return [
        [*first, Span(" " * (left_width - width_of(first))), *second] for first, second in zip(left, right, strict=True)
    ]


def trend(points: Points, span: tuple[float, float], tone: Tone, least_range: float = 0) -> Drawing:
    """One line of bars, from the lowest value to the highest, but over at least this share of the highest."""

    def draw(width: int) -> Spans:
        columns = _columns(points, span, max(1, width))
        means = [column.mean for column in columns]
        scale = _Scale(means, from_zero=False)
        if least_range and not scale.is_flat and (top := scale.value_at(1)) > 0:
            scale = _Scale([*means, top * (1 - least_range)], from_zero=False)
        cells = [Span(" ")] * max(1, width)

        def put(index: int, share: float) -> None:
            level = _LEVELS[round(share * (len(_LEVELS) - 1))]
            cells[index] = Span("─", "dim") if scale.is_flat else Span(level, tone)

        for column in columns:
            put(column.at, scale.share(column.mean))
        for before, after in pairwise(columns):
            start, end = scale.share(before.mean), scale.share(after.mean)
            for index in range(before.at + 1, after.at) if not after.after_gap else ():
                put(index, start + (end - start) * (index - before.at) / (after.at - before.at))
        for x, y in points:
            if not math.isfinite(y):
                cells[_column_of(x, span, len(cells))] = Span("×", "warn")
        return merge_by_tone(cells)

    return draw


def _column_of(x: float, span: tuple[float, float], count: int) -> int:
    share = (x - span[0]) / (span[1] - span[0]) if span[1] > span[0] else 1.0
    return max(0, min(count - 1, int(share * count)))


def _columns(points: Points, span: tuple[float, float], count: int) -> list[_Column]:
    values: dict[int, list[float]] = {}
    gaps: set[int] = set()
    lost = 0
    for x, y in points:
        if abs(y) < _LARGEST:
            index = _column_of(x, span, count)
            values.setdefault(index, []).append(y)
            if lost > 1:
                gaps.add(index)
            lost = 0
        else:
            lost += 1
    return [
        _Column(index, min(own), sum(own) / len(own), max(own), index in gaps) for index, own in sorted(values.items())
    ]


def _line_through(columns: Sequence[_Column], dot_row: Callable[[float], int]) -> Iterator[tuple[int, int]]:
    dots = [(column.at, dot_row(column.mean), column.after_gap) for column in columns]
    yield from ((x, y) for x, y, _ in dots)
    for (x0, y0, _), (x1, y1, after_gap) in pairwise(dots):
        length = 0 if after_gap else max(x1 - x0, abs(y1 - y0))
        for done in range(1, length):
            yield x0 + round((x1 - x0) * done / length), y0 + round((y1 - y0) * done / length)

"""Bars and graphs. Each has its own glyph for each part, so that it reads without colour too."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from .sheet import Drawing, Line, Span, Tone

_EIGHTHS = " ▁▂▃▄▅▆▇"


class Part(NamedTuple):
    amount: float
    glyph: str
    tone: Tone


def bar(fraction: float, tone: Tone) -> Drawing:
    return lambda width: [Span("━" * max(1, round(min(1.0, fraction) * width)), tone)]


def bar_against_limit(amount: int, limit: int, most: int, tone: Tone) -> Drawing:
    def draw(width: int) -> Line:
        inside, whole = (round(value / max(most, limit, 1) * (width - 2)) for value in (limit, amount))
        return [Span("━" * inside, "dim"), Span("┊"), Span("━" * max(1, whole - inside), tone)]

    return draw


def stacked(parts: Sequence[Part]) -> Drawing:
    """Any part that is there at all gets a cell."""

    def draw(width: int) -> Line:
        shown = [part for part in parts if part.amount > 0]
        total = sum(part.amount for part in shown)
        cells = [max(1, round(part.amount / total * width)) for part in shown]
        if cells:
            cells[cells.index(max(cells))] += width - sum(cells)
        return [Span(part.glyph * count, part.tone) for part, count in zip(shown, cells, strict=True)]

    return draw


def graph(
    columns: Callable[[int], Sequence[Sequence[Part]]], top: float, height: int, labels: Sequence[str]
) -> list[Drawing]:
    """An area graph from zero to `top`, highest line first. A column's parts are levels, in rising order."""
    columns = lru_cache(maxsize=2)(columns)
    margin = max(map(len, labels), default=0)

    def line(level: int, label: str) -> Drawing:
        def draw(width: int) -> Line:
            cells = [_cell(parts, level, height / top) for parts in columns(max(1, width - margin - 2))]
            merged: Line = [Span(f"{label:>{margin}} ┤" if label else f"{'':>{margin}} │", "dim")]
            for cell in cells:
                if cell.tone == merged[-1].tone:
                    merged[-1] = Span(merged[-1].text + cell.text, cell.tone)
                else:
                    merged.append(cell)
            return merged

        return draw

    return [
        line(height - 1 - row, labels[0] if row == 0 else labels[-1] if row == height - 1 else "")
        for row in range(height)
    ]


def _cell(parts: Sequence[Part], level: int, scale: float) -> Span:
    filled = max((part.amount for part in parts), default=0) * scale - level
    if filled <= 0:
        return Span(" ")
    part = next(part for part in parts if part.amount * scale >= level + min(filled, 1) / 2)
    return Span(part.glyph if filled >= 1 else _EIGHTHS[max(1, int(filled * 8))], part.tone)

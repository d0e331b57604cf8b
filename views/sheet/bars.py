"""Bars and graphs. Each has its own glyph for each part, so that it reads without colour too."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .cells import Drawing, Graph, Span, Spans, Tone
from .layout import merge_by_tone

_EIGHTHS = " ▁▂▃▄▅▆▇"


class Part(NamedTuple):
    amount: float
    glyph: str
    tone: Tone


def bar(fraction: float, tone: Tone) -> Drawing:
    return lambda width: [Span("━" * max(1, round(min(1.0, fraction) * width)), tone)]


def bar_against_limit(amount: int, limit: int, most: int, tone: Tone) -> Drawing:
    def draw(width: int) -> Spans:
        inside, whole = (round(value / max(most, limit, 1) * (width - 2)) for value in (limit, amount))
        return [Span("━" * inside, "dim"), Span("┊"), Span("━" * max(1, whole - inside), tone)]

    return draw


def stacked(parts: Sequence[Part]) -> Drawing:
    """Any part that is there at all gets a cell."""

    def draw(width: int) -> Spans:
        shown = [part for part in parts if part.amount > 0]
        total = sum(part.amount for part in shown)
        cells = [max(1, round(part.amount / total * width)) for part in shown]
        if cells:
            cells[cells.index(max(cells))] += width - sum(cells)
        return [Span(part.glyph * count, part.tone) for part, count in zip(shown, cells, strict=True)]

    return draw


def legend(parts: dict[str, Part], *, amounts: bool = True) -> Spans:
    """Amounts are in GiB. No-break spaces keep each entry on one line."""
    line: Spans = []
    for name, part in parts.items():
        words = f" {name} {part.amount / 2**30:,.2f}" if amounts else f" {name}"
        line += [Span(part.glyph, part.tone), Span(words.replace(" ", "\xa0") + "  ")]
    return line


def graph(columns: Callable[[int], Sequence[Sequence[Part]]], top: float, label: str, natural_height: int) -> Graph:
    """An area graph from zero to `top`. A column's parts are levels, in rising order."""

    def draw(width: int, height: int) -> list[Spans]:
        parts = columns(max(1, width - len(label) - 2))
        tops = [max((part.amount for part in column), default=0) for column in parts]
        ticks = {0: "0", height - 1: label}
        lines: list[Spans] = []
        for level in reversed(range(height)):
            tick = ticks.get(level, "")
            cells = [_cell(*column, level, height / top) for column in zip(parts, tops, strict=True)]
            axis = Span(f"{tick:>{len(label)}} {'┤' if tick else '│'}", "dim")
            lines.append([axis, *merge_by_tone(cells)])
        return lines

    return Graph(draw, natural_height, least=min(2, natural_height))


def _cell(parts: Sequence[Part], top: float, level: int, scale: float) -> Span:
    filled = top * scale - level
    if filled <= 0:
        return Span(" ")
    # The edge takes the colour of the bulk beneath it, so that a thin layer does not speckle it.
    middle = level + 0.5 if filled >= 1 else max((level + filled) / 2, level - 0.5)
    part = next(part for part in parts if part.amount * scale >= middle)
    return Span(part.glyph if filled >= 1 else _EIGHTHS[max(1, int(filled * 8))], part.tone)

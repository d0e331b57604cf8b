"""Fits a sheet to a width. Every character that reaches a screen or a report passes through here."""

import re
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from ..text import printable
from .sheet import Cell, Column, Line, Row, Span

GAP = 2
_LEAST_STRETCH = 10
_DRAWING_WIDTH = 14
_WIDEST_DRAWING = 44
_MOST_CHARACTERS = 4000
_WORDS = re.compile(r"\S+ *| +")


def spans(cell: Cell, width: int = _DRAWING_WIDTH, most: int | None = _MOST_CHARACTERS) -> Line:
    line = (
        cell(width)
        if callable(cell)
        else [Span(cell)]
        if isinstance(cell, str)
        else [cell]
        if isinstance(cell, Span)
        else cell
    )
    return [Span(printable(span.text[:most]), span.tone) for span in line if span.text]


def plain(cell: Cell) -> str:
    return "".join(span.text for span in spans(cell))


def width_of(line: Line) -> int:
    return sum(len(span.text) if span.text.isascii() else cell_len(span.text) for span in line)


def clip(line: Line, width: int) -> Line:
    if width_of(line) <= width:
        return line
    clipped: Line = []
    room = width - 1
    for span in line:
        if (needs := cell_len(span.text)) > room:
            return [*clipped, Span(set_cell_size(span.text, room) + "…", span.tone)] if room >= 0 else []
        clipped.append(span)
        room -= needs
    return clipped


def wrap(cell: Cell, width: int) -> list[Line]:
    """Later lines hang under the first one's text."""
    line = spans(cell, width)
    if width_of(line) <= width or width < 12:
        return [clip(line, width)]
    text = "".join(span.text for span in line)
    hang = Span(" " * min(len(text) - len(text.lstrip(" ✗✓?·")), width // 3))
    lines: list[Line] = [[]]
    used = 0
    for span in line:
        for word in _WORDS.findall(span.text):
            if used + cell_len(word.rstrip()) > width and cell_len(word) <= width - len(hang.text):
                lines.append([hang])
                used = len(hang.text)
            while used + cell_len(word.rstrip()) > width:  # a path or a command, longer than a line
                head = set_cell_size(word, max(0, width - used)).rstrip()
                lines[-1].append(Span(head, span.tone))
                lines.append([hang])
                word, used = word[len(head) :], len(hang.text)
            lines[-1].append(Span(set_cell_size(word, min(cell_len(word), width - used)), span.tone))
            used += cell_len(lines[-1][-1].text)
    return lines


class Grid:
    """Column widths for some rows. Columns that say nothing, or for which there is no room, are left out."""

    def __init__(self, columns: Sequence[Column], rows: Sequence[Row], width: int, *, wraps: bool = False) -> None:
        self._columns = columns
        self._width = width
        self._wraps = wraps
        cells = [row.cells for row in rows if len(row.cells) == len(columns) > 1]
        content = [max((width_of(spans(row[index])) for row in cells), default=0) for index in range(len(columns))]
        wanted = {i: max(needs, cell_len(columns[i].title)) for i, needs in enumerate(content) if needs}
        least = {
            i: min(needs, max(_LEAST_STRETCH, width // 4)) if columns[i].stretch else needs
            for i, needs in wanted.items()
        }
        for index in sorted(wanted, key=lambda i: -columns[i].drop):
            if columns[index].drop and _total(least) > width:
                del least[index]
        self._widths = least
        drawn = {i for i in least if any(callable(row[i]) for row in cells)}
        stretchy = [i for i in least if columns[i].stretch]
        self._share({i: wanted[i] for i in stretchy})
        self._share({i: _WIDEST_DRAWING for i in stretchy if i in drawn})
        self._shrink(stretchy or list(least))
        if text := [i for i in stretchy if i not in drawn]:
            self._share({text[-1]: width})

    def header(self) -> Line | None:
        if not any(self._columns[index].title for index in self._widths):
            return None
        return self._join([Span(column.title, "dim") for column in self._columns])

    def lines(self, row: Row) -> list[Line]:
        in_columns = len(row.cells) > 1
        first = [self._join(row.cells)] if in_columns else self._across(row.cells[0])
        return [*first, *(line for cell in row.under for line in self._across(cell))]

    def _across(self, cell: Cell) -> list[Line]:
        return wrap(cell, self._width) if self._wraps else [clip(spans(cell, self._width), self._width)]

    def _join(self, cells: Sequence[Cell]) -> Line:
        line: Line = []
        for index, width in self._widths.items():
            text = clip(spans(cells[index], width), width)
            padding = [Span(" " * (width - width_of(text)))]
            line += [*(padding + text if self._columns[index].right else text + padding), Span(" " * GAP)]
        return clip(line[:-1], self._width)

    def _share(self, wishes: dict[int, int]) -> None:
        for done, index in enumerate(sorted(wishes, key=lambda i: wishes[i] - self._widths[i])):
            fair = (self._width - _total(self._widths)) // (len(wishes) - done)
            self._widths[index] += max(0, min(fair, wishes[index] - self._widths[index]))

    def _shrink(self, indexes: list[int]) -> None:
        for index in sorted(indexes, key=lambda i: -self._widths[i]):
            self._widths[index] = max(
                min(4, self._widths[index]), self._widths[index] - max(0, _total(self._widths) - self._width)
            )


def _total(widths: dict[int, int]) -> int:
    return sum(widths.values()) + GAP * (len(widths) - 1)

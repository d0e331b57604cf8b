"""Fits a sheet to a width. Every character that reaches a screen or a report passes through here."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, groupby

from rich.cells import cell_len, set_cell_size

from ...model.text import printable
from .cells import Cell, Column, Graph, Row, Span, Spans, fault

GAP = 2
_DRAWING_WIDTH = 10
_LEAST_STRETCH = 19
_WIDEST_DRAWING = 44
_MOST_CHARACTERS = 4000
_FILLER = "\0"  # printable text never holds it


def spans(cell: Cell, width: int = _DRAWING_WIDTH, most: int | None = _MOST_CHARACTERS) -> Spans:
    if isinstance(cell, str):
        line = [Span(cell)]
    elif isinstance(cell, Span):
        line = [cell]
    elif callable(cell):
        line = draw_guarded(lambda: [cell(width)])[0]
    else:
        line = cell
    return [_shown(span, most) for span in line if span.text]


def _shown(span: Span, most: int | None) -> Span:
    text = printable(span.text[:most])
    return span if text is span.text else Span(text, span.tone)


def draw_guarded(draw: Callable[[], list[Spans]]) -> list[Spans]:
    try:
        return draw()
    except Exception as error:  # the rest of the sheet is still of use
        return [[fault(error)]]


def plain(cell: Cell) -> str:
    return "".join(span.text for span in spans(cell))


def width_of(line: Spans) -> int:
    return sum(len(span.text) if span.text.isascii() else cell_len(span.text) for span in line)


def clip(line: Spans, width: int) -> Spans:
    if width_of(line) <= width:
        return line
    clipped: Spans = []
    room = width - 1
    for span in line:
        if (needs := cell_len(span.text)) > room:
            return [*clipped, Span(set_cell_size(span.text, room) + "…", span.tone)] if room >= 0 else []
        clipped.append(span)
        room -= needs
    return clipped


def merge_by_tone(cells: Iterable[Span]) -> Spans:
    """Neighbours of one tone become one span."""
    runs = (list(same) for _, same in groupby(cells, lambda cell: cell.tone))
    return [Span("".join(cell.text for cell in run), run[0].tone) for run in runs]


def wrap(cell: Cell, width: int, hang: int | None = None) -> list[Spans]:
    """Later lines are indented by `hang`, or else stand under the first one's text."""
    line = spans(cell, width)
    if width_of(line) <= width or width < 12:
        return [clip(line, width)]
    text = "".join(span.text for span in line)
    if hang is None:
        hang = len(text) - len(text.lstrip(" ✗✓?·"))
    indent = " " * min(hang, width // 3)
    # textwrap counts characters, so each wide one is followed by a filler for its second cell.
    filled = text if text.isascii() else "".join(each + _FILLER if cell_len(each) == 2 else each for each in text)
    room = width - 1 if _FILLER in filled else width  # a long word may be cut between the two
    lines: list[Spans] = []
    end = 0
    for piece in textwrap.wrap(filled, room, subsequent_indent=indent, break_on_hyphens=False):
        margin = indent if lines else ""
        piece = piece.removeprefix(margin).replace(_FILLER, "")
        if not piece:
            continue
        start = text.index(piece, end)
        end = start + len(piece)
        lines.append(clip([Span(margin), *_part(line, start, end)], width))
    return lines or [[]]


def _part(line: Spans, start: int, end: int) -> Spans:
    offsets = accumulate((len(span.text) for span in line), initial=0)
    cut = (
        Span(span.text[max(0, start - at) : max(0, end - at)], span.tone)
        for span, at in zip(line, offsets, strict=False)
    )
    return [span for span in cut if span.text]


class Grid:
    """Column widths for some rows. Columns that say nothing, or for which there is no room, are left out.

    It lays out 40 rows in 1.9 ms, where rich's table takes 29 ms: too long for every key press.
    """

    def __init__(self, columns: Sequence[Column], rows: Sequence[Row], width: int, *, wraps: bool = False) -> None:
        self._columns = columns
        self._width = width
        self._wraps = wraps
        cells = [row.cells for row in rows if len(row.cells) == len(columns) > 1]
        content = [max((width_of(spans(row[index])) for row in cells), default=0) for index in range(len(columns))]
        wanted = {i: max(needs, cell_len(columns[i].title)) for i, needs in enumerate(content) if needs}
        least = {
            i: min(needs, columns[i].least or max(_LEAST_STRETCH, width // 6)) if columns[i].stretch else needs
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
        if stretchy and not any(column.title for column in columns):  # a list, whose last column hugs the right
            self._share({stretchy[-1]: width})

    def header(self) -> Spans | None:
        if not any(self._columns[index].title for index in self._widths):
            return None
        return self._join([Span(column.title, "dim") for column in self._columns])

    def lines(self, row: Row, graph_growth: int = 0, room: int = 1000) -> list[Spans]:
        """`room` is the lines that the whole row can have."""
        lines = [self._join(row.cells)] if len(row.cells) > 1 else self._across(row.cells[0], row)
        for position, cell in enumerate(row.under, 1):
            if isinstance(cell, Graph):
                free = room - len(lines) - (len(row.under) - position)
                height = max(min(cell.least, free), 1, cell.height + graph_growth)
                graph = draw_guarded(partial(cell.draw, self._width, height))
                lines += (clip(spans(line), self._width) for line in graph)
            else:
                lines += self._across(cell, row)
        return lines

    def height(self, row: Row) -> int:
        first = 1 if len(row.cells) > 1 else self._height_across(row.cells[0], row)
        return first + sum(self._height_across(cell, row) for cell in row.under)

    def _height_across(self, cell: Cell | Graph, row: Row) -> int:
        if isinstance(cell, Graph):
            return cell.height
        return len(self._across(cell, row)) if self._wraps and not callable(cell) else 1

    def _across(self, cell: Cell, row: Row) -> list[Spans]:
        """A drawing is never wrapped."""
        if self._wraps and not callable(cell):
            return wrap(cell, self._width, row.indent)
        return [clip(spans(cell, self._width), self._width)]

    def _join(self, cells: Sequence[Cell]) -> Spans:
        line: Spans = []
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

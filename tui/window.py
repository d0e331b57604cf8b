"""Which lines of a sheet are in view, and where the cursor is. Rows differ in height, and there may be 100,000."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..views.sheet.cells import BuiltRows, Graph, Row, Sheet, Spans
from ..views.sheet.layout import Grid, clip, draw_guarded, spans, wrap

_REACH = 120  # rows that are built on each side of the cursor; the columns are sized to them
_STRIDE = 40  # those rows move in steps of this many, so that the columns do not shift at every key
_FIRST_ROWS = 12  # always built: a failure among them gets the cursor
_LOWEST_CHART, _TALLEST_CHART = 3, 32


class Position(NamedTuple):
    key: object
    row: int

    def among(self, keys: Sequence[object]) -> int:
        """Where the same row is now, or else the one that took its place."""
        if self.row < len(keys) and keys[self.row] == self.key:
            return self.row
        return keys.index(self.key) if self.key in keys else min(self.row, max(0, len(keys) - 1))


def near_cursor(sheet: Sheet, position: Position | None) -> Sheet:
    """The sheet as a plain value, with only its first rows and those around the cursor built."""
    keys = sheet.keys
    indexes = {*range(min(_FIRST_ROWS, len(keys))), *_around(position.among(keys) if position else 0, len(keys))}
    return replace(sheet, rows=BuiltRows(keys, {index: sheet.rows[index] for index in indexes}))


def _around(cursor: int, count: int) -> range:
    middle = round(cursor / _STRIDE) * _STRIDE
    return range(max(0, middle - _REACH), min(count, middle + _REACH))


class Window:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.cursor = 0
        self.position: Position | None = None  # of the cursor, once the user has moved it
        self._top = 0
        self._skipped = 0  # lines of the top row that are scrolled out of view
        self._room = 1
        self._wanted_heights: dict[tuple[int, int], int] = {}
        self._graph_growth = 0
        self._grid: tuple[int, Grid] | None = None
        self._lines: dict[int, list[Spans]] = {}

    @property
    def row(self) -> Row | None:
        return self.sheet.rows[self.cursor] if len(self.sheet.rows) else None

    @property
    def built_rows(self) -> dict[int, Row]:
        rows = self.sheet.rows
        return rows.built if isinstance(rows, BuiltRows) else dict(enumerate(rows))

    @property
    def graphs(self) -> int:
        return sum(isinstance(cell, Graph) for row in self.built_rows.values() for cell in row.under)

    @property
    def lacks_rows(self) -> bool:
        """Whether the cursor has moved so far that other rows must be built."""
        near, built = _around(self.cursor, len(self.sheet.rows)), self.built_rows
        return any(index not in built for index in near)

    def replace(self, sheet: Sheet) -> None:
        """Once the user has moved, the cursor keeps its row, and the row its place on the screen."""
        self.sheet, self._grid = sheet, None
        self._wanted_heights.clear()
        if self.position is None and sheet.follows_end:
            self.cursor, self._top = max(0, len(sheet.rows) - 1), 0
        elif self.position is None:
            first_rows = enumerate(sheet.some_rows(0, _FIRST_ROWS))
            self.cursor, self._top = next((index for index, row in first_rows if row.problem), 0), 0
        else:
            distance, self.cursor = self.cursor - self._top, self.position.among(sheet.keys)
            self.position = self.position._replace(row=self.cursor)
            self._top = max(0, self.cursor - distance)

    def move_to(self, index: int) -> None:
        if count := len(self.sheet.rows):
            self.cursor, self._skipped = max(0, min(count - 1, index)), 0
            self.position = Position(self.sheet.keys[self.cursor], self.cursor)

    def step(self, rows: int) -> None:
        """Scroll through a row that is taller than the window before leaving it."""
        hidden = len(self._lines.get(self.cursor, ())) - self._room
        if abs(rows) == 1 and 0 <= self._skipped + rows <= hidden:
            self._skipped += rows
            return
        self.move_to(self.cursor + rows)
        if (row := self.row) and row.cells == [""]:  # a spacer
            self.move_to(self.cursor + (1 if rows > 0 else -1))

    def wanted_height(self, width: int, most: int) -> int:
        if (width, most) not in self._wanted_heights:
            self._wanted_heights[width, most] = self._height_of_sheet(width, most)
        return self._wanted_heights[width, most]

    def _height_of_sheet(self, width: int, most: int) -> int:
        sheet = self.sheet
        height = sum(len(wrap(cell, width)) for cell in (*sheet.above, *sheet.below))
        if len(sheet.rows) and any(column.title for column in sheet.columns):
            height += 1
        if len(sheet.rows) >= most:
            return most
        grid = Grid((), (), width, wraps=sheet.wraps)
        return min(most, height + sum(map(grid.height, sheet.some_rows(0, most))))

    def view(self, width: int, height: int) -> list[tuple[int | None, Spans]]:
        """Each line, with the index of its row."""
        sheet = self.sheet
        above, below = ([line for cell in cells for line in wrap(cell, width)] for cells in (sheet.above, sheet.below))
        if not len(sheet.rows) or height <= sheet.overview_lines:
            return [(None, line) for line in (above + below)[:height]]
        top = self._top if self.position else 0
        self._top = max(min(top, self.cursor), self.cursor - height)
        header = self._measure(width).header()
        overview = sheet.overview_lines
        fixed = [header] if header and height - overview > 2 else []
        spare = max(overview, height - len(fixed) - min(len(sheet.rows), max(1, height // 2)))
        above = above[:spare]
        below = below[: spare - len(above)]
        if sheet.chart and (tall := min(_TALLEST_CHART, height * 2 // 3) - len(above)) >= _LOWEST_CHART:
            above += (clip(spans(line), width) for line in draw_guarded(partial(sheet.chart, width, tall, self.cursor)))
            below = below[: max(0, height - len(above) - len(fixed) - 1)]
        self._room = height - len(above) - len(fixed) - len(below)
        self._fit_graphs(width, height)
        self._scroll_to_cursor()
        body: list[tuple[int | None, Spans]] = []
        for index in range(self._top, min(len(sheet.rows), self._top + self._room)):
            if len(body) >= self._room:
                break
            skipped = self._skipped if index == self.cursor else 0
            body += [(index, line) for line in self._lines_of(index)[skipped:]]
        return [*((None, line) for line in above + fixed), *body[: self._room], *((None, line) for line in below)]

    def _fit_graphs(self, width: int, height: int) -> None:
        graphs = self.graphs
        growth = (height - self.wanted_height(width, 10 * height)) // graphs if graphs else 0
        if growth != self._graph_growth:
            self._graph_growth = growth
            self._lines.clear()

    def _measure(self, width: int) -> Grid:
        if self._grid is None or self._grid[0] != width:
            rows = list(self.built_rows.values())
            self._grid = width, Grid(self.sheet.columns, rows, width, wraps=self.sheet.wraps)
            self._lines.clear()
        return self._grid[1]

    def _lines_of(self, index: int) -> list[Spans]:
        if index not in self._lines and self._grid:
            self._lines[index] = self._grid[1].lines(self.sheet.rows[index], self._graph_growth, self._room)
        return self._lines[index]

    def _scroll_to_cursor(self) -> None:
        def first_that_fits(last: int) -> int:
            first, used = last, len(self._lines_of(last))
            while first > 0 and (used := used + len(self._lines_of(first - 1))) <= self._room:
                first -= 1
            return first

        self._top = max(self._top, first_that_fits(self.cursor))
        if self._top and len(self.sheet.rows) - self._top < self._room:  # leave no gap below the last row
            self._top = min(self._top, first_that_fits(len(self.sheet.rows) - 1))

"""The verdict line, above the panes."""

from textual.strip import Strip

from ..analysis.units import joined
from ..views.headline.words import Headline
from ..views.phrases import labelled
from ..views.sheet.cells import Cell, Span, Spans
from ..views.sheet.layout import clip, spans, width_of, wrap
from .painted import Painted

_LEAST_HEIGHT = 2
_GAP = 4
_TALL = 34
_LOW = 30  # on a lower screen, a routine status does not get a fourth line


class Banner(Painted):
    def __init__(self) -> None:
        super().__init__()
        self._head: Headline | None = None
        self._status: Spans = []

    def show(self, head: Headline, status: Spans) -> None:
        if (head, status) != (self._head, self._status):
            self._head, self._status = head, status
            self._fit()
            self.repaint()

    def on_resize(self) -> None:
        self._fit()

    def paint(self, width: int, height: int) -> list[Strip]:
        return [self.strip([Span(" "), *line], width) for line in self._lines(width - 2)]

    def _fit(self) -> None:
        height = max(_LEAST_HEIGHT, len(self._lines(self.size.width - 2)))
        if self.size.width and height != self.size.height:
            self.styles.height = height

    def _lines(self, width: int) -> list[Spans]:
        head = self._head
        if head is None:
            return [[Span("◌ READING", "dim")], []]
        label = [head.label, Span("  ")]
        indent = Span(" " * (width_of(label) if width >= 100 else 2))

        def hanging(cell: Cell, most: int, room: int) -> list[Spans]:
            lines = wrap(cell, room)
            return (
                [*lines[: most - 1], clip([*lines[most - 1], Span(" "), *lines[most]], room)] if lines[most:] else lines
            )

        first, *more = hanging(Span(head.text, "strong"), 2, width - width_of(label))
        lines = [label + first, *([Span(" " * width_of(label)), *line] for line in more)]
        height = 1 if self.screen.size.height < _TALL else 2

        def add(cell: Cell, most: int) -> None:
            lines.extend([indent, *line] for line in hanging(cell, most, width - len(indent.text)))

        if head.best_fix:
            add(Span(head.best_fix), height)
        if head.facts:
            add(Span(head.facts_line, "dim"), height)
        if head.advice:
            add(labelled("next:", head.advice, "accent"), 2)
        if head.warnings:
            add(Span(f"? {joined(*head.warnings)}", "warn"), height)
        if len(lines) < _LEAST_HEIGHT:
            lines.append([])
        status, setting = spans(self._status), spans(Span(head.setting, "dim"))
        is_routine = all(span.tone == "dim" for span in status)
        can_grow = not is_routine or (len(lines) < 3 and not head.best_fix) or self.screen.size.height >= _LOW

        def room_for(aside: Spans) -> list[int]:
            """A wide gap keeps it from reading as part of the line."""
            return [index for index, line in enumerate(lines) if width_of(line) + _GAP + width_of(aside) <= width]

        # Each takes the first right margin that has room. Only the status may get a line of its own.
        if not room_for(status) and can_grow:
            lines.append([])
            status = clip(status, width - _GAP)
        asides = dict.fromkeys(room_for(status)[:1], status)
        if others := [index for index in room_for(setting) if index not in asides]:
            asides[others[0]] = setting
        for index, aside in asides.items():
            lines[index] = [*lines[index], Span(" " * (width - width_of(lines[index]) - width_of(aside))), *aside]
        return lines

"""A sheet in a frame, with a cursor. Every pane and drill-down is one of these."""

from collections.abc import Awaitable, Callable
from typing import ClassVar, cast

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip

from ..views.sheet.cells import Sheet, Span, Spans, Tone
from ..views.sheet.layout import clip, spans, width_of
from .painted import Painted
from .window import Window

LEAST_HEIGHT = 3  # a frame and one line. A lower view shows only its title, and no cursor
SIDES = 5  # the frame, the cursor's column and a space on each side


class SheetView(Painted, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "step(1)", show=False),
        Binding("k,up", "step(-1)", show=False),
        Binding("ctrl+d", "page(0.5)", show=False),
        Binding("ctrl+u", "page(-0.5)", show=False),
        Binding("pagedown,space", "page(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("g,home", "page(-1e9)", show=False),
        Binding("G,end", "page(1e9)", show=False),
    ]

    class Opened(Message):
        """A row was double-clicked."""

    def __init__(
        self,
        sheet: Sheet,
        *,
        key: str | None = None,
        id: str | None = None,
        build_rows: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """`build_rows` has the sheet shown again, with the rows around the cursor."""
        super().__init__(id=id)
        self.window = Window(sheet)
        self.window.replace(sheet)
        self._key = key
        self._build_rows = build_rows
        self._row_at: list[int | None] = []  # by line

    def show(self, sheet: Sheet) -> None:
        self.window.replace(sheet)
        self.repaint()

    async def move_to(self, index: int) -> None:
        self.window.move_to(index)
        await self._moved()

    async def action_step(self, rows: int) -> None:
        self.window.step(rows)
        await self._moved()

    async def action_page(self, pages: float) -> None:
        await self.move_to(self.window.cursor + round(pages * max(2, len(set(self._row_at)) - 1)))

    async def on_click(self, event: events.Click) -> None:
        if 0 < event.y <= len(self._row_at) and (index := self._row_at[event.y - 1]) is not None:
            await self.move_to(index)
            if event.chain > 1:
                self.post_message(self.Opened())

    async def on_mouse_scroll_down(self) -> None:
        await self.action_step(1)

    async def on_mouse_scroll_up(self) -> None:
        await self.action_step(-1)

    async def _moved(self) -> None:
        if self._build_rows and self.window.lacks_rows:
            await self._build_rows()
        self.repaint()

    def watch_has_focus(self, has_focus: bool) -> None:
        if self.window.sheet.follows_end and not has_focus:
            self.window.position = None
            self.window.replace(self.window.sheet)
        self.repaint()  # no rule of the stylesheet depends on focus, so its slow update is skipped

    def paint(self, width: int, height: int) -> list[Strip]:
        if width <= SIDES:
            return []
        sheet, cursor = self.window.sheet, self.window.cursor
        frame = cast(Tone, "accent" if self.has_focus else "frame")
        title = [*([Span(f"{self._key} ", "accent")] if self._key else []), Span(sheet.title, "strong")]
        top = self.strip(_rule("╭╮" if height > 1 else "╶╴", title, sheet.summary, width, frame, keep_left=True), width)
        if height < LEAST_HEIGHT:
            return [top]
        body = self.window.view(width - SIDES, height - 2)
        self._row_at = [index for index, _ in body]
        side = self.strip([Span("│", frame)], 1)
        strips: list[Strip] = []
        for y in range(height - 2):
            index, line = body[y] if y < len(body) else (None, Spans())
            marked = self.has_focus and index == cursor and self._row_at.index(cursor) == y
            pointer = Span("▸ " if marked else "  ", "accent")
            strips.append(Strip.join([side, self.strip([pointer, *line], width - 2, marked=marked), side]))
        shown = set(self._row_at) - {None}
        position = f"{cursor + 1:,} of" if self.has_focus and cursor else f"{len(shown)} of"
        count = f"{position} {len(sheet.rows):,} {sheet.noun}" if sheet.noun and len(shown) < len(sheet.rows) else ""
        bottom = _rule("╰╯", [Span(sheet.footer, "dim")], [Span(count, "dim")], width, frame, keep_left=False)
        return [top, *strips, self.strip(bottom, width)]


def _rule(corners: str, left: Spans, right: Spans, width: int, frame: Tone, *, keep_left: bool) -> Spans:
    """An edge with text at both ends. A border of Textual's holds only one text on each edge."""
    room = width - 9
    left, right = spans(left), spans(right)
    if keep_left:
        left = clip(left, max(room - width_of(right), min(room, max(20, room * 2 // 3))))
        right = _whole_phrases(right, room - width_of(left))
    else:
        right = clip(right, room)
        left = _whole_phrases(left, room - width_of(right))
    left, right = ([Span(" "), *part, Span(" ")] if part else [] for part in (left, right))
    dashes = "─" * (width - 4 - width_of(left) - width_of(right))
    return [Span(corners[0] + "─", frame), *left, Span(dashes, frame), *right, Span("─" + corners[1], frame)]


def _whole_phrases(line: Spans, width: int) -> Spans:
    """Drop phrases from the end, rather than cut one."""
    while line and width_of(line) > width:
        kept = line[-1].text.rpartition(" · ")[0]
        line = [*line[:-1], *([Span(kept, line[-1].tone)] if kept else [])]
    return [*line[:-1], Span(line[-1].text.removesuffix(" · "), line[-1].tone)] if line else line

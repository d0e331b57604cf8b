"""Draws the lines in view."""

from itertools import accumulate
from typing import ClassVar, NamedTuple

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.cache import LRUCache
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from ...model.text import printable
from ...runner.logs.search import Search
from ...runner.logs.text import LogText
from .finder import Hit
from .highlight import highlights
from .problem_lines import GLYPHS, ProblemLines
from .viewport import ScreenLine, Viewport

_WHEEL_ROWS = 3
_MIN_WIDTH_FOR_NUMBERS = 30


class _Shown(NamedTuple):
    text: str
    note: str  # ours, after the text


class LogView(Widget, can_focus=True):
    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {
        f"log--{role}"
        for role in ("quiet", "heading", "time", "failure", "unknown", "harmless", "accent", "cursor", "match", "hit")
    }
    DEFAULT_CSS = """
    LogView {
        height: 1fr;
        background: $background;
        border: round $accent;
        border-title-color: $foreground;
        border-title-style: bold;
        border-subtitle-color: $text-muted;
        & > .log--quiet, & > .log--harmless { color: $text-muted; }
        & > .log--heading { text-style: bold; }
        & > .log--time { color: $text-primary; }
        & > .log--failure { color: $text-error; }
        & > .log--unknown { color: $text-warning; }
        & > .log--accent { color: $text-accent; text-style: bold; }
        & > .log--cursor { background: $primary 20%; }
        & > .log--match { color: $text-accent; text-style: bold underline; }
        & > .log--hit { color: $text-accent; text-style: bold reverse; }
    }
    """

    class Moved(Message):
        """By the mouse."""

        def __init__(self, *, downwards: bool) -> None:
            super().__init__()
            self.downwards = downwards

    class Resized(Message):
        pass

    def __init__(self) -> None:
        super().__init__()
        self.viewport = Viewport(None, lambda line: len(self._cuts(line)) - 1)
        self.source = 0
        self.marks = ProblemLines()
        self.search: Search | None = None
        self.hit: Hit | None = None
        self.wraps = False
        self.left = 0
        self.placeholder = ""
        self._rows: list[ScreenLine] = []
        self._dragging = False
        self._lines: LRUCache[tuple[int, int], _Shown] = LRUCache(1024)
        self._strips: LRUCache[object, Strip] = LRUCache(512)
        self._width = 0
        self._inks: dict[str, Style] = {}

    def show(self, source: int, log: LogText | None) -> None:
        self.source, self.viewport.log, self.hit = source, log, None
        self._lines.clear()

    def redraw(self) -> None:
        self._rows = self.viewport.rows()
        self.refresh()

    def text_of(self, line: int) -> str:
        return self._shown(line).text

    def pan(self, columns: int) -> None:
        widest = max((cell_len("".join(self._shown(row.line))) for row in self._rows), default=0)
        furthest = 0 if self.wraps else max(self.left, widest - self._text_width)
        self.left = min(max(self.left + columns, 0), furthest)

    def jump(self, line: int, column: int = 0) -> None:
        self.left, self.viewport.pinned = 0, line
        self.viewport.jump(line, sum(cut <= column for cut in self._cuts(line)[1:-1]))

    def reveal(self, hit: Hit) -> None:
        self.hit = hit
        spans = self.search.spans(self.text_of(hit.line)) if self.search else []
        self.jump(hit.line, spans[hit.nth][0] if hit.nth < len(spans) else 0)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._inks.clear()
        self._strips.clear()

    def render_line(self, y: int) -> Strip:
        """Textual asks for every row whenever the status in the border changes, so drawn rows are cached."""
        bar = self._scrollbar(y)
        if y >= len(self._rows):
            words = printable(self.placeholder) if y == 0 else ""
            return self._finished(Strip([Segment(f"  {words}", self._ink("quiet"))]), self.rich_style, bar)
        row, viewport = self._rows[y], self.viewport
        is_cursor = row.line == viewport.cursor
        looks = (
            (row, self._shown(row.line), is_cursor, self.marks.at((self.source, row.line)), bar),
            (self.search, viewport.filter, self.hit if self.hit and self.hit.line == row.line else None),
            (self._width, self._digits, self.left, self._is_wrapped(row.line)),
        )
        if (strip := self._strips.get(looks)) is None:
            base = self.get_component_rich_style("log--cursor") if is_cursor else self.rich_style
            strip = self._strips[looks] = self._finished(Strip.join([self._gutter(row), self._body(row)]), base, bar)
        return strip

    def focus_on_click(self) -> bool:
        return False  # an open prompt keeps the keys

    def on_resize(self) -> None:
        self._width, self.viewport.height = self.size.width, max(1, self.size.height)
        self.post_message(self.Resized())

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._wheel(event, 1, sideways=event.shift or event.ctrl)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._wheel(event, -1, sideways=event.shift or event.ctrl)

    def on_mouse_scroll_right(self, event: events.MouseScrollRight) -> None:
        self._wheel(event, 1, sideways=True)

    def on_mouse_scroll_left(self, event: events.MouseScrollLeft) -> None:
        self._wheel(event, -1, sideways=True)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        at = event.get_content_offset(self)
        if at is None:
            return
        if at.x == self.size.width - 1:
            self._dragging = True
            self.capture_mouse()
            self._drag_to(at.y)
        elif at.y < len(self._rows):
            self.viewport.cursor = self._rows[at.y].line
            self.post_message(self.Moved(downwards=False))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragging:
            self._drag_to(event.screen_y - self.content_region.y)

    def on_mouse_up(self) -> None:
        self._dragging = False
        self.release_mouse()

    def _wheel(self, event: events.MouseEvent, step: int, *, sideways: bool) -> None:
        event.stop()
        top = self.viewport.top
        if sideways:
            self.pan(4 * step)
        else:
            self.viewport.scroll(_WHEEL_ROWS * step)
            if self.viewport.top == top:
                self.viewport.move(_WHEEL_ROWS * step)
        self.post_message(self.Moved(downwards=step > 0 and not sideways))

    def _drag_to(self, y: int) -> None:
        share = min(max(y / max(1, self.size.height - 1), 0), 1)
        self.viewport.approach(max(1, round(share * self.viewport.lines)))
        self.post_message(self.Moved(downwards=share == 1))

    @property
    def _digits(self) -> int:
        return max(3, len(str(self.viewport.lines))) if self._width >= _MIN_WIDTH_FOR_NUMBERS else 0

    @property
    def _text_width(self) -> int:
        return max(2, self._width - self._digits - 6)

    def _ink(self, role: str) -> Style:
        """Without a background, so that the cursor's shows through."""
        if role not in self._inks:
            style = self.get_component_rich_style(f"log--{role}")
            self._inks[role] = style.without_color + Style(color=style.color)
        return self._inks[role]

    def _shown(self, number: int) -> _Shown:
        log = self.viewport.log
        if log is None or not 1 <= number <= log.lines:
            return _Shown("", "")
        key = number, log.size if number > log.newlines else 0  # an unfinished line may yet change
        if (shown := self._lines.get(key)) is None:
            line = log.line(number)
            note = f" … clipped: {line.clipped:,} more bytes" if line.clipped else ""
            shown = _Shown(printable(line.text), "(no longer available)" if line.lost else note)
            self._lines[key] = shown
        return shown

    def _is_wrapped(self, line: int) -> bool:
        """A line that was jumped to is always shown whole: its point often lies beyond a long prefix."""
        return self.wraps or (line == self.viewport.pinned and not self.left)

    def _cuts(self, line: int) -> list[int]:
        """Where each of a line's rows starts, and where the last one ends."""
        if not self._is_wrapped(line):
            return [0, -1]
        text = "".join(self._shown(line))
        return list(accumulate(map(len, chop_cells(text, self._text_width) or [""]), initial=0))

    def _finished(self, strip: Strip, base: Style, bar: Segment) -> Strip:
        strip = strip.adjust_cell_length(max(0, self._width - 1), base).apply_style(base)
        return Strip.join([strip, Strip([bar]).apply_style(self.rich_style)])

    def _gutter(self, row: ScreenLine) -> Strip:
        if row.part:
            return Strip([Segment(" " * (self._digits + 5), Style())])
        is_cursor = row.line == self.viewport.cursor
        mark = self.marks.at((self.source, row.line))
        number = f"{row.line:>{self._digits}}" if self._digits else ""
        return Strip(
            [
                Segment(f"{'▸' if is_cursor else ' '} {number} ", self._ink("accent" if is_cursor else "quiet")),
                Segment(f"{GLYPHS[mark]} " if mark else "  ", self._ink(mark or "quiet")),
            ]
        )

    def _body(self, row: ScreenLine) -> Strip:
        text, width = self._styled(row.line), self._text_width
        if self._is_wrapped(row.line):
            cuts = self._cuts(row.line)[row.part :]
            text = text[cuts[0] : cuts[1]] if len(cuts) > 1 else Text()
        pieces = text.render(self.app.console)  # pyright: ignore[reportUnknownMemberType]
        strip = Strip(Segment(piece.text, piece.style or Style()) for piece in pieces)  # NO_COLOR needs a style
        if strip.cell_length <= self.left + width:
            return strip.crop(self.left)
        return Strip.join([strip.crop(self.left, self.left + width - 1), Strip([Segment("…", self._ink("quiet"))])])

    def _styled(self, line: int) -> Text:
        shown = self._shown(line)
        text = Text(shown.text)
        if (mark := self.marks.at((self.source, line))) and mark != "harmless":
            text.stylize(self._ink(mark))
        for role, start, stop in highlights(shown.text):
            text.stylize(self._ink(role), start, stop)
        for search in filter(None, [self.viewport.filter, self.search]):
            for nth, (start, stop) in enumerate(search.spans(shown.text)):
                is_hit = search is self.search and self.hit == (line, nth)
                text.stylize(self._ink("hit" if is_hit else "match"), start, stop)
        return text.append(shown.note, self._ink("quiet"))

    def _scrollbar(self, y: int) -> Segment:
        """It maps the whole log, with a tick wherever there is a serious problem."""
        lines, height = self.viewport.lines, self.viewport.height
        if not self._rows or (
            lines <= len(self._rows) and self._rows[0] == ScreenLine(1) and self._rows[-1].line == lines
        ):
            return Segment(" ", Style())
        start, stop = 1 + y * lines // height, 1 + (y + 1) * lines // height
        is_thumb = start <= self._rows[-1].line and self._rows[0].line < max(stop, start + 1)
        mark = self.marks.first_serious((self.source, start), (self.source, stop))
        return Segment("┃" if is_thumb else "╴" if mark else " ", self._ink(mark or "time"))

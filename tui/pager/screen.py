"""The pager's keys, and its link to the monitor."""

import asyncio
import time
from functools import partial
from typing import ClassVar, NamedTuple

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Input
from textual.worker import get_current_worker  # pyright: ignore[reportUnknownVariableType]

from ...analysis.problems import problems
from ...analysis.units import counted, joined
from ...model.place import Place
from ...model.text import printable
from ...runner.logs.monitor import Monitor
from ...runner.logs.search import Search
from ..key_line import KeyLine
from .finder import Hit, next_hit
from .problem_lines import ProblemLines, neighbour
from .prompt import Prompt, Purpose
from .status import whereabouts
from .view import LogView
from .viewport import ScreenLine

_INLINE_CHUNKS = 16  # of a search, before it moves to a thread

# With priority, the app runs each key's action before it hands on the next key, so typing ahead of "/" is safe.
_key = partial(Binding, priority=True)


class _Before(NamedTuple):
    """What Esc in the prompt goes back to."""

    cursor: int
    top: ScreenLine
    pinned: int | None
    left: int
    following: bool
    search: str
    filter: str


class LogScreen(Screen[None]):
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = [
        _key("escape", "back", "back"),
        _key("enter", "submit", "confirm", show=False),
        _key("slash", "prompt('/')", "search"),
        _key("n", "match(1)", "next match", show=False),
        _key("N", "match(-1)", "previous match", show=False),
        _key("ampersand", "prompt('&')", "filter", key_display="&"),
        _key("colon", "prompt(':')", "line", key_display=":"),
        _key("right_square_bracket", "problem(1)", "problem", key_display="]"),
        _key("left_square_bracket", "problem(-1)", "previous problem", key_display="[", show=False),
        _key("a", "harmless", "stop at harmless problems too", show=False),
        _key("greater_than_sign", "source(1)", "log", key_display=">"),
        _key("less_than_sign", "source(-1)", "previous log", key_display="<", show=False),
        _key("w", "wrap", "wrap"),
        _key("F", "follow", "follow", show=False),
        _key("y", "copy", "copy", show=False),
        _key("j,down", "move(1)", "down", show=False),
        _key("k,up", "move(-1)", "up", show=False),
        _key("ctrl+d", "page(0.5)", "half a page down", show=False),
        _key("ctrl+u", "page(-0.5)", "half a page up", show=False),
        _key("pagedown,space,ctrl+f", "page(1)", "page down", show=False),
        _key("pageup,b,ctrl+b", "page(-1)", "page up", show=False),
        _key("g,home", "start", "first line", show=False),
        _key("G,end", "follow", "last line", show=False),
        _key("right", "pan(1)", "right", show=False),
        _key("left", "pan(-1)", "left", show=False),
    ]

    class Searched(Message):
        def __init__(self, *, stopped: bool) -> None:
            super().__init__()
            self.stopped = stopped

    def __init__(self, monitor: Monitor, place: Place | None = None, *, search: bool = False) -> None:
        super().__init__()
        self._monitor = monitor
        self._previous = monitor.previous
        self._place = place  # until the view has a size
        self._opens_searching = search
        self._view = LogView()
        self._viewport = self._view.viewport
        self._prompt = Prompt()
        self._footer = KeyLine()
        self._following = place is None
        self._lines_seen = 0
        self._loading = False  # lines that were there all along are not new
        self._with_harmless = False
        self._remark = ""  # in the status, until the next move
        self._before: _Before | None = None
        self._wanted_hit: tuple[Hit, int] | None = None  # a step that the search has not got far enough for
        self._wanted_line: int | None = None  # likewise for the filter
        self._searching = False
        self._run_changed = asyncio.Event()
        self._names: list[str] = []  # of the logs
        self._show_source(place.source if place else 0)
        if place:
            self._viewport.cursor = place.line

    def compose(self) -> ComposeResult:
        yield self._view
        yield self._prompt
        yield self._footer

    def on_mount(self) -> None:
        self.set_focus(self._view)
        self.run_worker(self._keep_listing_problems())
        if self._opens_searching:
            self.action_prompt("/")

    def on_screen_resume(self) -> None:
        self.show_changes()

    def show_changes(self) -> None:
        """Catch up with the monitor."""
        if not self._view.is_mounted:
            return
        logs, source = self._monitor.logs, self._view.source
        if source < len(logs) and logs[source] is not self._viewport.log:
            if self._monitor.previous is not self._previous:
                self._previous, self._following, self._view.marks = self._monitor.previous, True, ProblemLines()
            self._show_source(source)
            self.refresh_bindings()
        self._run_changed.set()
        self._update()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self._prompt.purpose:
            return action in ("back", "submit")
        return action != "submit" and (action != "source" or len(self._monitor.logs) > 1)

    def action_back(self) -> None:
        if self._before is None:
            self.dismiss()
            return
        before = self._before
        self._close_prompt()
        self._set_search(before.search)
        self._set_filter(before.filter)
        self._wanted_line = None
        self._return_to(before)
        self._update()

    def action_move(self, lines: int) -> None:
        self._viewport.move(lines)
        self._moved(downwards=lines > 0)

    def action_page(self, pages: float) -> None:
        self._viewport.page(int(pages * self._viewport.height) or (1 if pages > 0 else -1))
        self._moved(downwards=pages > 0)

    def action_start(self) -> None:
        self._viewport.approach(1)
        self._moved()

    def action_follow(self) -> None:
        self._viewport.to_end()
        self._moved(downwards=True)

    def action_pan(self, step: int) -> None:
        self._view.pan(step * max(1, self._view.size.width // 3))
        self._update()

    def action_wrap(self) -> None:
        self._view.wraps, self._view.left = not self._view.wraps, 0
        self._update()

    def action_copy(self) -> None:
        if self._viewport.rows():
            self.app.copy_to_clipboard(self._view.text_of(self._viewport.cursor))  # pyright: ignore[reportUnknownMemberType]
            self._say("line copied")

    def action_harmless(self) -> None:
        self._with_harmless = not self._with_harmless
        self._say("] stops at harmless problems too" if self._with_harmless else "] skips harmless problems")

    async def action_problem(self, step: int) -> None:
        if not self._names:  # the key was typed ahead of the first listing
            await self._list_problems()
        marks = self._view.marks
        spots = marks.every if self._with_harmless else marks.serious
        if not spots:
            self._say("only harmless problems, a includes them" if marks.every else "no problems")
            return
        at = neighbour(spots, (self._view.source, self._viewport.cursor), step)
        source, line = spots[at]
        if source != self._view.source:
            self._show_source(source)
        self._view.jump(line)
        self._moved(remark=f"problem {at + 1:,} of {len(spots):,}")

    def action_source(self, step: int) -> None:
        self._show_source((self._view.source + step) % len(self._monitor.logs))
        self.action_follow()

    def action_match(self, step: int) -> None:
        if self._view.search is None:
            self._say("/ starts a search")
            return
        hit, cursor = self._view.hit, self._viewport.cursor
        self._wanted_hit = hit if hit and hit.line == cursor else Hit(cursor, -1), step
        self._remark = ""
        self._update()

    def action_prompt(self, purpose: Purpose) -> None:
        self._remember()
        self._footer.display = False
        self._prompt.open(purpose, _text(self._viewport.filter) if purpose == "&" else "")

    async def action_submit(self) -> None:
        purpose, before, text = self._prompt.purpose, self._before, await self._prompt.entered()
        self._preview()
        self._close_prompt()
        if purpose == "/" and before and not text:  # as in less: search for the same again
            self._set_search(before.search)
            self.action_match(1)
        elif purpose == ":" and (number := text.strip().replace(",", "")):
            if number.isdecimal():
                self._view.jump(int(number))
                self._moved()
            else:
                self._say("that is no line number")

    @on(Input.Changed)
    def _preview(self) -> None:
        if self._before is None:
            return
        self._remark = ""
        if self._prompt.purpose == "/":
            self._set_search(self._prompt.text)
            self._return_to(self._before)
            self._wanted_hit = Hit(self._before.cursor, -1), 1
        elif self._prompt.purpose == "&":
            self._set_filter(self._prompt.text)
            self._wanted_line = self._before.cursor
        self._update()

    @on(LogView.Moved)
    def _moved_by_mouse(self, event: LogView.Moved) -> None:
        self._moved(downwards=event.downwards)

    @on(LogView.Resized)
    def _resized(self) -> None:
        if self._place:
            self._viewport.approach(self._place.line)
            self._view.jump(self._place.line)
            self._place = None
        self._update()
        if self._opens_searching and self._before:  # the prompt opened before there was a place to go back to
            self._opens_searching = False
            self._remember()

    @on(Searched)
    def _searched(self, event: Searched) -> None:
        self._searching = not event.stopped
        self._update()

    def _show_source(self, source: int) -> None:
        logs = self._monitor.logs
        self._view.show(source, logs[source] if source < len(logs) else None)
        self._viewport.pinned, self._lines_seen = None, self._viewport.lines
        self._set_search(_text(self._view.search))
        self._set_filter(_text(self._viewport.filter))

    def _set_search(self, text: str) -> None:
        self._view.search = self._search_for(text, self._view.search)
        self._view.hit = self._wanted_hit = None

    def _set_filter(self, text: str) -> None:
        self._viewport.filter = self._search_for(text, self._viewport.filter)

    def _search_for(self, text: str, running: Search | None) -> Search | None:
        log = self._viewport.log
        if running and running.text == text and running.log is log:
            return running
        return Search(log, text) if log and text else None

    def _remember(self) -> None:
        view, viewport = self._view, self._viewport
        search, shown = _text(view.search), _text(viewport.filter)
        self._before = _Before(
            viewport.cursor, viewport.top, viewport.pinned, view.left, self._following, search, shown
        )

    def _return_to(self, before: _Before) -> None:
        self._viewport.cursor, self._viewport.top, self._viewport.pinned = before.cursor, before.top, before.pinned
        self._view.left, self._following = before.left, before.following

    def _close_prompt(self) -> None:
        self._before, self._opens_searching = None, False
        self.set_focus(self._view)
        self._prompt.close()
        self._footer.display = True

    def _moved(self, *, downwards: bool = False, remark: str = "") -> None:
        self._following = downwards and (self._following or self._viewport.is_at_end)
        self._wanted_hit = self._wanted_line = None
        self._say(remark)

    def _say(self, remark: str) -> None:
        self._remark = remark
        self._update()

    def _update(self) -> None:
        view, viewport = self._view, self._viewport
        self._run_searches()
        if self._wanted_hit and view.search:
            done = view.search.done
            if hit := next_hit(view.search, view.text_of, *self._wanted_hit):
                view.reveal(hit)
                self._following = False
            if hit or done:
                self._wanted_hit = None
        if self._wanted_line is not None:
            done = viewport.filter is None or viewport.filter.done
            viewport.approach(self._wanted_line)
            self._wanted_line = None if done else self._wanted_line
        if self._following:
            viewport.to_end()
        else:
            viewport.settle()
        was_loading, self._loading = self._loading, self._monitor.progress is not None
        if self._following or self._loading or was_loading:
            self._lines_seen = viewport.lines
        view.placeholder = self._placeholder()
        view.border_title = Content(printable(self._heading()))
        view.border_subtitle = Content(printable(joined(self._remark, *whereabouts(view), self._pace())))
        view.redraw()

    def _run_searches(self) -> None:
        if self._searching:
            return
        for _ in range(_INLINE_CHUNKS):
            if not self._advance():
                return
        self._searching = True
        self.run_worker(self._search_on, thread=True)

    def _advance(self) -> bool:
        return any(search and search.advance() for search in (self._viewport.filter, self._view.search))

    def _search_on(self) -> None:
        worker, told = get_current_worker(), time.monotonic()  # pyright: ignore[reportUnknownVariableType]
        while not worker.is_cancelled and self._advance():
            if time.monotonic() - told > 0.1:
                told = time.monotonic()
                self.post_message(self.Searched(stopped=False))
        self.post_message(self.Searched(stopped=True))

    async def _keep_listing_problems(self) -> None:
        """Listing the problems takes as long as the run is big, so a big run's are listed seldom."""
        while True:
            await self._run_changed.wait()
            self._run_changed.clear()
            started = time.monotonic()
            await self._list_problems()
            await asyncio.sleep(20 * (time.monotonic() - started))

    async def _list_problems(self) -> None:
        def read() -> tuple[ProblemLines, list[str]]:
            with self._monitor.lock:
                run = self._monitor.run
                found, names = problems(run), [source.name for source in run.sources]
            return ProblemLines(found), names

        self._view.marks, self._names = await asyncio.to_thread(read)
        self._update()

    def _heading(self) -> str:
        at, count = self._view.source, len(self._names)
        if count > 1 and at < count:
            return f"Log › {self._names[at]} ({at + 1:,} of {count:,})"
        return f"Log › {self._monitor.title}"

    def _placeholder(self) -> str:
        if self._viewport.lines:
            shown = self._viewport.filter
            return f"No line has “{shown.text}”." if shown and shown.done and not shown.count else ""
        if self._monitor.waiting and self._viewport.log is None:
            return f"Waiting for {self._monitor.waiting[0]}."
        return "This log is empty." if self._monitor.ended else "This log is empty so far."

    def _pace(self) -> str:
        new = self._viewport.lines - self._lines_seen
        if self._monitor.progress is not None:
            return f"reading {self._monitor.progress:.0%}"
        if new > 0:
            return f"{counted(new, 'new line')}, F follows"
        if self._monitor.ended:
            return "ended"
        return "following" if self._following else "paused, F follows"


def _text(search: Search | None) -> str:
    return search.text if search else ""

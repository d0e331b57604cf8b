"""A screen of sheets, and the keys that act on the row under the cursor."""

from dataclasses import replace
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.screen import Screen

from ..views.panes import QUESTIONS
from ..views.sheet.cells import Sheet, View, ViewOptions
from .host import Host
from .key_line import KeyLine
from .sheet_view import SheetView
from .snapshots import Offers, Snapshot, Wanted


class SheetScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", key_display="enter"),
        Binding("l", "log", "log"),
        Binding("slash", "search", "search", key_display="/"),
        Binding("y", "copy", "copy"),
        *(Binding(question.key, f"ask({question.subject!r})", question.subject) for question in QUESTIONS),
        Binding("L,F", "follow", show=False),
        Binding("e", "edit", "edit"),
        Binding("s", "sort", show=False),
        Binding("a", "everything", show=False),
    ]

    def __init__(self, host: Host) -> None:
        super().__init__()
        self.host = host
        self.key_line = KeyLine(self._is_offered)
        self._offers = Offers()
        self.views: dict[str, View] = {}
        self.options: dict[str, ViewOptions] = {}
        self.widgets: dict[str, SheetView] = {}

    def add_sheet(self, name: str, view: View, first: Sheet, *, key: str | None = None, roomy: bool = False) -> None:
        self.views[name], self.options[name] = view, ViewOptions(roomy=roomy)
        self.widgets[name] = SheetView(first, key=key, id=name, build_rows=lambda: self.host.redraw(only_scrolled=True))

    @property
    def current(self) -> SheetView:
        return self.focused if isinstance(self.focused, SheetView) else next(iter(self.widgets.values()))

    @property
    def wanted(self) -> dict[str, Wanted]:
        return {
            name: Wanted(view, self.options[name], self.widgets[name].window.position)
            for name, view in self.views.items()
        }

    def show(self, snapshot: Snapshot) -> None:
        self.show_sheets(snapshot.sheets)
        self._offers = snapshot.offers
        self.key_line.update()

    def _is_offered(self, action: str) -> bool:
        """Whether a key would help just now. One that is not offered still works, and says why it does nothing."""
        window = self.current.window
        rows = [window.sheet, *window.built_rows.values()]
        name, _, argument = action.partition("(")
        if name == "ask":
            return argument.strip("')") in self._offers.subjects
        if name == "answer_job":
            return self._offers.answer
        if name == "edit":
            return any(row.edit for row in rows)
        if name == "copy":
            return any(row.copy for row in rows)
        if name == "problem":
            return any(row.problem for view in self.widgets.values() for row in view.window.built_rows.values())
        return name != "back" or self.host.leave is not None

    def show_sheets(self, sheets: dict[str, Sheet]) -> None:
        for name, sheet in sheets.items():
            self.widgets[name].show(sheet)

    async def change(self, **choices: int | bool) -> None:
        """Change the focused sheet's options."""
        name = self.current.id or ""
        self.options[name] = replace(self.options[name], **choices)
        await self.host.redraw()

    def on_screen_resume(self) -> None:
        self.host.wake()

    async def on_sheet_view_opened(self) -> None:
        await self.action_open()

    async def action_open(self) -> None:
        window = self.current.window
        if window.row and window.row.open:
            window.move_to(window.cursor)  # so that Esc finds the same row
            await self.host.open_view(window.row.open)
        elif (window.row and window.row.place) or window.sheet.place:
            await self.action_log()

    async def action_log(self) -> None:
        window = self.current.window
        window.move_to(window.cursor)
        await self.host.open_log((window.row and window.row.place) or window.sheet.place)

    async def action_ask(self, subject: str) -> None:
        await self.host.ask(next(question for question in QUESTIONS if question.subject == subject))

    async def action_follow(self) -> None:
        await self.host.open_log(None)

    async def action_search(self) -> None:
        await self.host.open_log(None, search=True)

    def action_copy(self) -> None:
        window = self.current.window
        if text := (window.row and window.row.copy) or window.sheet.copy:
            self.host.copy(text)
        else:
            self.host.tell("Nothing to copy on this row")

    def action_edit(self) -> None:
        window = self.current.window
        if target := (window.row and window.row.edit) or window.sheet.edit:
            self.host.edit(*target)
        else:
            self.host.tell("This row names no source file")

    async def action_sort(self) -> None:
        view = self.current
        if view.window.sheet.sorts:
            view.window.position = None
            await self.change(sort=self.options[view.id or ""].sort + 1)

    async def action_everything(self) -> None:
        await self.change(everything=not self.options[self.current.id or ""].everything)

"""A drill-down: one sheet on the whole screen."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ..views.sheet.cells import Sheet, View
from .host import Host
from .sheet_screen import SheetScreen


class Detail(SheetScreen):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "app.pop_screen", "back")]

    def __init__(self, host: Host, view: View, sheet: Sheet) -> None:
        super().__init__(host)
        self.add_sheet("detail", view, sheet, roomy=True)

    def compose(self) -> ComposeResult:
        yield self.current
        yield self.key_line

"""The first screen: the verdict and the panes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.widget import Widget

from ..views.panes import ON_DASHBOARD, Pane
from ..views.sheet.cells import Sheet, View
from . import output
from .arrange import EMPTY_PANES, OUTPUT, Need, arrange
from .banner import Banner
from .empty_panes import EmptyPanes
from .host import Host
from .sheet_screen import SheetScreen
from .sheet_view import LEAST_HEIGHT, SIDES
from .snapshots import Snapshot

_OUTPUT_KEY = "0"


class _Panes(Widget):
    def __init__(self, *views: Widget, resized: Callable[[], None]) -> None:
        super().__init__(*views, id="panes")
        self._resized = resized

    def on_resize(self) -> None:
        self._resized()

    def render(self) -> str:
        return ""


class Dashboard(SheetScreen):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right_square_bracket", "problem(1)", "problem", key_display="]"),
        Binding("left_square_bracket", "problem(-1)", show=False),
        Binding("z", "zoom", "zoom"),
        Binding("escape", "back", "jobs"),
        Binding("r", "narrow", show=False),
        *(Binding(pane.key, f"pane({pane.name!r})", show=False) for pane in ON_DASHBOARD),
        Binding(_OUTPUT_KEY, f"pane({OUTPUT!r})", show=False),
    ]

    def __init__(self, host: Host, output_view: View) -> None:
        super().__init__(host)
        self._banner = Banner()
        for pane in ON_DASHBOARD:
            self.add_sheet(pane.name, pane.view, Sheet(pane.title, empty=True), key=pane.key)
        self.add_sheet(OUTPUT, output_view, Sheet(output.TITLE), key=_OUTPUT_KEY)
        self._empty_panes = EmptyPanes()
        self._area = _Panes(*self.widgets.values(), self._empty_panes, resized=self._arrange)
        self._regions: dict[str, Region] = {}
        self._zoomed: str | None = None
        self._has_failed = False
        self._steered = False  # until then, the focus follows the worst problem

    def compose(self) -> ComposeResult:
        for view in self.widgets.values():
            view.display = False
        yield self._banner
        yield self._area
        yield self.key_line

    def show(self, snapshot: Snapshot) -> None:
        self._banner.show(snapshot.head, snapshot.status)
        self._has_failed = snapshot.head.label.tone == "bad"
        super().show(snapshot)
        self._arrange()

    def on_key(self) -> None:
        self._steered = True

    def on_mouse_down(self) -> None:
        self._steered = True

    async def action_pane(self, name: str) -> None:
        if self._zoomed or name not in self._regions or not self.widgets[name].can_focus:
            await self._zoom(name)
        self.set_focus(self.widgets[name])

    async def action_zoom(self) -> None:
        await self._zoom(None if self._zoomed else self.current.id)

    async def action_back(self) -> None:
        if self._zoomed:
            await self._zoom(None)
        elif self.host.rank is not None:
            await self.host.narrow(None)
        elif self.host.leave:
            self.host.leave()

    async def action_narrow(self) -> None:
        row = self.current.window.row
        rank = row.rank if row else None
        if rank is None and row and row.place:
            rank = row.place.rank
        if rank is None and self.host.rank is None:
            self.host.tell("This row has no rank: pick one in the ranks pane (6)")
        else:
            await self.host.narrow(None if rank == self.host.rank else rank)

    async def action_problem(self, direction: int) -> None:
        names = list(self.widgets)
        problems = [
            (position, index)
            for position, name in enumerate(names)
            for index, row in sorted(self.widgets[name].window.built_rows.items())
            if row.problem
        ]
        if not problems:
            self.host.tell("No failure in this run")
            return
        here = names.index(self.current.id or names[0]), self.current.window.cursor
        ahead = [problem for problem in problems[::direction] if (problem > here if direction > 0 else problem < here)]
        position, index = (ahead or problems[::direction])[0]
        await self.action_pane(names[position])
        await self.widgets[names[position]].move_to(index)

    async def _zoom(self, name: str | None) -> None:
        self._zoomed = name
        self.options = {pane: replace(options, roomy=pane == name) for pane, options in self.options.items()}
        await self.host.redraw()

    def _arrange(self) -> None:
        width, height = self._area.size
        if not (width and height):
            return
        sheets = {pane: self.widgets[pane.name].window.sheet for pane in ON_DASHBOARD}
        full = [pane for pane, sheet in sheets.items() if not sheet.empty]
        empty = {p.key: sheet for p, sheet in sheets.items() if sheet.empty and (sheet.offers or not p.optional)}
        if self._zoomed:
            regions = {self._zoomed: Region(0, 0, width, height)}
        else:
            needs = [self._need(pane) for pane in full]
            lines = len(self.widgets[OUTPUT].window.sheet.rows)
            regions = arrange(needs, lines, width, height, any_empty=bool(empty))
        self._place(regions)
        self._empty_panes.show(dict(sorted(empty.items())))
        self._keep_focus()

    def _need(self, pane: Pane) -> Need:
        window = self.widgets[pane.name].window
        has_failure = any(row.problem for row in window.built_rows.values())
        is_minor = pane.minor or (pane.about_speed and self._has_failed)
        return Need(pane, partial(self._height, pane.name), window.graphs > 0, has_failure, is_minor)

    def _height(self, name: str, width: int) -> int:
        return self.widgets[name].window.wanted_height(max(1, width - SIDES), self._area.size.height) + 2

    def _place(self, regions: dict[str, Region]) -> None:
        for name, widget in {**self.widgets, EMPTY_PANES: self._empty_panes}.items():
            region = regions.get(name)
            if region != self._regions.get(name):
                widget.display = region is not None
                widget.can_focus = region is not None and region.height >= LEAST_HEIGHT
                if region:
                    widget.styles.offset = region.x, region.y
                    widget.styles.width, widget.styles.height = region.size
        self._regions = regions

    def _keep_focus(self) -> None:
        usable = [name for name, view in self.widgets.items() if name in self._regions and view.can_focus]
        if usable and not (self._steered and self.focused and self.focused.id in usable):
            # A failure shows in its pane and again under Tests or Errors, which comes later and says more.
            failing = (name for name in reversed(usable) if (row := self.widgets[name].window.row) and row.problem)
            self.set_focus(self.widgets[next(failing, usable[0])])

"""The application: it keeps the screen on top in step with the monitor, and owns the keys that work everywhere."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from textual.app import SuspendNotSupported, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen, Screen

from ..model.place import Place
from ..model.text import printable
from ..runner.errors import InputError
from ..runner.logs.monitor import Monitor
from ..runner.logs.notices import NewRunNotice
from ..runner.store.requests import ask
from ..views.panes import QUESTIONS
from ..views.sheet.cells import View, ViewOptions
from . import handoff
from .dashboard import Dashboard
from .detail import Detail
from .help import help_sheet
from .job_control import JobControl
from .local_gpus import LocalGpus
from .output import output_sheet
from .pace import RedrawPace
from .sheet_screen import SheetScreen
from .snapshots import Snapshot, Snapshots, Wanted
from .themes import ThemedApp

if TYPE_CHECKING:
    from .pager.screen import LogScreen

_GPU_EVERY_S = 1.0
_CLOCK_EVERY_S = 10.0
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class Inductop(ThemedApp[None]):
    TITLE = "inductop"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "help", key_display="?"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False),
        Binding("ctrl+k", "stop_job", show=False),
        Binding("A", "answer_job", show=False),
        Binding("d", "diff", show=False),
        Binding("i", "insights", show=False),
        Binding("Y", "save_copy", show=False),
    ]

    def __init__(self, monitor: Monitor, *, replay: bool = False, first_view: View | None = None) -> None:
        """With a `first_view`, the monitor has read its logs already."""
        super().__init__()
        self.monitor = monitor
        self.job_control = JobControl(self, monitor, self.tell, replay=replay)
        self._first_view = first_view
        self._local_gpus = LocalGpus()
        self._snapshots = Snapshots(monitor, self._local_gpus, replay=replay)
        self._drawing = asyncio.Lock()
        self._shown_run = monitor.run
        self._shown_notices = 0
        self._shown_title = ""
        self._was_running = False
        self.job_can_answer = self.job_control.has_live_job
        self._alarms: set[str] = set()
        self._pager: LogScreen | None = None
        for number, question in enumerate(QUESTIONS):
            self.bind(question.key, f"ask({number})", description=question.subject)

    @property
    def rank(self) -> int | None:
        return self._snapshots.rank

    def get_default_screen(self) -> Dashboard:
        return Dashboard(lambda run, options: output_sheet(self.monitor.logs, self.size.height, run, options))

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        yield SystemCommand("Log", "Open the raw log at its end", lambda: self.open_log(None))
        yield SystemCommand(
            "Was tuning worth it?", "Seconds spent against microseconds won; the shortlist", self.action_insights
        )
        yield SystemCommand("Diff", "Compare with another log or saved run", self.action_diff)
        yield SystemCommand("Help", "Every key, and how to read the panes", self.action_help)
        for number, question in enumerate(QUESTIONS):
            yield SystemCommand(question.subject.capitalize(), question.meaning, partial(self.action_ask, number))
        if self.job_control.has_live_job:
            yield SystemCommand("Answer the job", "Type a line into its terminal", self.action_answer_job)
            yield SystemCommand("Stop the job", "With every process that it started", self.action_stop_job)
        yield from (c for c in super().get_system_commands(screen) if c.title not in ("Keys", "Maximize"))  # pyright: ignore[reportUnknownMemberType]

    def on_mount(self) -> None:
        self._write(_SAVE_TITLE)
        self.call_after_refresh(self._start)  # the first frame comes first

    def on_unmount(self) -> None:
        self._write(_RESTORE_TITLE)
        self._local_gpus.close()

    async def _start(self) -> None:
        sys.setswitchinterval(0.001)  # keys must not wait for the parser's thread
        self.run_worker(self._keep_drawing())
        self.set_interval(_CLOCK_EVERY_S, self._tick)
        self.set_timer(0.2, self._watch_gpus)
        if self._first_view:
            await self.open_view(self._first_view)
        else:
            self.monitor.start(self._pace.monitor_changed)

    @cached_property
    def _pace(self) -> RedrawPace:
        return RedrawPace(self.monitor)  # it needs the running loop

    def wake(self) -> None:
        self._pace.wake()

    async def _keep_drawing(self) -> None:
        while True:
            await self._pace.until_change()
            began = time.thread_time()
            await self.redraw()
            await self._pace.rest(self._snapshots.cost_s, time.thread_time() - began)

    async def redraw(self, *, only_scrolled: bool = False) -> None:
        async with self._drawing:
            if self._shown_run is not self.monitor.run:
                await self._leave_old_run()
            screen = next(s for s in reversed(self.screen_stack) if not isinstance(s, ModalScreen))
            wanted = screen.wanted if isinstance(screen, SheetScreen) else {}
            if only_scrolled and isinstance(screen, SheetScreen):
                screen.show_sheets(await asyncio.to_thread(self._snapshots.scrolled, wanted))
                return
            snapshot = await asyncio.to_thread(self._snapshots.take, wanted)
            if isinstance(screen, SheetScreen):
                screen.show(snapshot)
            elif self._pager and self._pager is screen and screen.is_attached:
                self._pager.show_changes()
            self._announce(snapshot)

    async def _leave_old_run(self) -> None:
        """A drill-down holds events of the run that the log held before it was rewritten."""
        self._shown_run = self.monitor.run
        while any(isinstance(screen, Detail) for screen in self.screen_stack):
            await self.pop_screen()

    async def _tick(self) -> None:
        """Only "no output for ..." moves with the clock."""
        settled = not (self.monitor.ended or self._pace.is_behind)  # or the verdict would run ahead of the panes
        if settled and isinstance(dashboard := self.screen_stack[-1], Dashboard):
            dashboard.show(await asyncio.to_thread(self._snapshots.take, {}))

    def _watch_gpus(self) -> None:
        async def sample() -> None:
            while not self.monitor.saved and await asyncio.to_thread(self._local_gpus.sample):
                if isinstance(dashboard := self.screen_stack[-1], Dashboard):
                    memory = {"memory": dashboard.wanted["memory"]}
                    dashboard.show(await asyncio.to_thread(self._snapshots.take, memory))
                await asyncio.sleep(_GPU_EVERY_S)
            self.wake()

        self.run_worker(sample())

    def _announce(self, snapshot: Snapshot) -> None:
        for notice in self.monitor.notices[self._shown_notices :][:3]:
            self.tell(f"{notice} (d compares the two)" if isinstance(notice, NewRunNotice) else notice)
        self._shown_notices = len(self.monitor.notices)
        title = printable(f"{snapshot.head.label.text} · {self.monitor.title} · inductop")
        if title != self._shown_title:
            self._shown_title = title
            self._write(f"\x1b]0;{title}\x07")
        if self.job_can_answer and self.monitor.ended:
            self.job_can_answer = False
            self.refresh_bindings()
        running, alarms = snapshot.head.running, snapshot.head.alarms
        if self._was_running and (not running or alarms - self._alarms):
            self.bell()
        self._was_running, self._alarms = running, alarms

    def _write(self, sequence: str) -> None:
        if self._driver and not self.is_headless:
            self._driver.write(sequence)

    def tell(self, message: str) -> None:
        self.notify(printable(message), markup=False, timeout=4)

    async def open_view(self, view: View) -> None:
        snapshot = await asyncio.to_thread(self._snapshots.take, {"detail": Wanted(view, ViewOptions(roomy=True))})
        await self.push_screen(Detail(view, snapshot.sheets["detail"]))

    async def open_log(self, place: Place | None, *, search: bool = False) -> None:
        from .pager.screen import LogScreen

        if self.monitor.logs:
            self._pager = LogScreen(self.monitor, place, search=search)
            await self.push_screen(self._pager)

    async def narrow(self, rank: int | None) -> None:
        self._snapshots.rank = rank
        await self.redraw()

    def copy_to_clipboard(self, text: str) -> None:
        text = handoff.pastable(text)
        super().copy_to_clipboard(text)
        if not self.is_headless:
            handoff.copy_through_tmux(text)
        start = text.partition("\n")[0][:80]
        self.tell(f"Copied (no clipboard? Y saves it): {start if start == text else start + '…'}")

    def action_save_copy(self) -> None:
        try:
            self.tell(
                f"Saved to {handoff.save_to_new_file(self.clipboard)}"
                if self.clipboard
                else "Copy something first, with y"
            )
        except OSError as error:
            self.tell(f"Cannot save it here: {error.strerror}")

    def edit(self, name: str, line: int) -> None:
        job = self.monitor.run.job
        try:
            path = Path(job.folder if job else "", Path(name).expanduser())
            if not path.is_file():
                self.tell(f"{name} is not on this machine")
                return
            command, failure = handoff.editor_command(path, line), None
            with self.suspend():
                try:  # an exception that left this block would leave the screen suspended
                    subprocess.run(command)
                except OSError as error:
                    failure = f"Cannot start {command[0]}: {error.strerror}. Set EDITOR"
        except (OSError, ValueError, RuntimeError, SuspendNotSupported) as error:
            failure = f"Cannot open an editor: {error}"
        if failure:
            self.tell(failure)

    async def action_help(self) -> None:
        await self._open_once(help_sheet)

    async def action_insights(self) -> None:
        from ..views.insights import insights_sheet

        await self._open_once(insights_sheet)

    async def _open_once(self, view: View) -> None:
        top = self.screen_stack[-1]
        await (self.pop_screen() if isinstance(top, Detail) and view in top.views.values() else self.open_view(view))

    async def action_ask(self, number: int) -> None:
        """Put a question to a live job, and show the answer. A run that has ended shows what was saved."""
        question, saved = QUESTIONS[number], self.monitor.saved
        if saved is None:
            self.tell("Only a launched job can be asked that: start it with inductop run -- CMD")
            return
        if self.job_control.has_live_job:
            try:
                await asyncio.to_thread(ask, saved, question.subject)
            except InputError as error:
                self.tell(str(error))
        top = self.screen
        if isinstance(top, Dashboard) and question.pane:
            await top.action_pane(question.pane)
        elif not (isinstance(top, Detail) and question.view in top.views.values()):
            await self.open_view(question.view)

    def action_diff(self) -> None:
        from .comparison import compare_with_choice

        self.run_worker(compare_with_choice(self, self, self.monitor), exclusive=True, group="diff")

    async def action_quit(self) -> None:
        self.job_control.quit()

    def action_stop_job(self) -> None:
        self.job_control.stop()

    def action_answer_job(self) -> None:
        self.job_control.answer()

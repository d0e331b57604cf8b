"""One job on the screen: keeps whichever screen is on top in step with the job's monitor."""

import asyncio
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from textual.screen import ModalScreen
from textual.timer import Timer

from ..model.place import Place
from ..runner.errors import InputError
from ..runner.logs.monitor import Monitor
from ..runner.logs.notices import NewRunNotice
from ..runner.store.requests import ask
from ..views.panes import Question
from ..views.sheet.cells import View, ViewOptions
from .base_app import BaseApp
from .dashboard import Dashboard
from .detail import Detail
from .job_control import JobControl
from .local_gpus import LocalGpus
from .output import output_sheet
from .pace import RedrawPace
from .sheet_screen import SheetScreen
from .snapshots import Snapshot, Snapshots, Wanted

if TYPE_CHECKING:
    from .pager.screen import LogScreen

_GPU_EVERY_S = 1.0
_CLOCK_EVERY_S = 10.0
_WORKERS = "watch"


class Watch:
    def __init__(
        self,
        app: BaseApp,
        monitor: Monitor,
        *,
        replay: bool = False,
        has_writer: Callable[[], bool] = lambda: False,
        leave: Callable[[], None] | None = None,
    ) -> None:
        """`leave` goes back to the list of jobs, where the job was opened from one."""
        self.monitor = monitor
        self.leave = leave
        self.job_control = JobControl(app, monitor, app.tell, replay=replay)
        self.dashboard = Dashboard(self, lambda run, options: output_sheet(monitor.logs, app.size.height, run, options))
        self._app = app
        self._local_gpus = LocalGpus()
        self._snapshots = Snapshots(monitor, self._local_gpus, replay=replay, has_writer=has_writer)
        self._drawing = asyncio.Lock()
        self._shown_run = monitor.run
        self._shown_notices = 0
        self._was_running = False
        self._alarms: set[str] = set()
        self._pager: LogScreen | None = None
        self._clock: Timer | None = None

    @property
    def rank(self) -> int | None:
        return self._snapshots.rank

    async def start(self, first_view: View | None = None) -> None:
        """With a `first_view`, the monitor has read its logs already."""
        self._app.run_worker(self._keep_drawing(), group=_WORKERS)
        self._app.run_worker(self._keep_sampling_gpus(), group=_WORKERS)
        self._clock = self._app.set_interval(_CLOCK_EVERY_S, self._tick)
        if first_view:
            await self.open_view(first_view)
        else:
            self.monitor.start(self._pace.monitor_changed)

    def stop(self) -> None:
        self._app.workers.cancel_group(self._app, _WORKERS)  # pyright: ignore[reportUnknownMemberType]
        if self._clock:
            self._clock.stop()
        self._local_gpus.close()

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
            screen = next(s for s in reversed(self._app.screen_stack) if not isinstance(s, ModalScreen))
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
        while any(isinstance(screen, Detail) for screen in self._app.screen_stack):
            await self._app.pop_screen()

    @property
    def _is_dashboard_on_top(self) -> bool:
        return self._app.screen_stack[-1] is self.dashboard

    async def _tick(self) -> None:
        """Only "no output for ..." moves with the clock."""
        settled = not (self.monitor.ended or self._pace.is_behind)  # or the verdict would run ahead of the panes
        if settled and self._is_dashboard_on_top:
            self.dashboard.show(await asyncio.to_thread(self._snapshots.take, {}))

    async def _keep_sampling_gpus(self) -> None:
        await asyncio.sleep(0.2)  # NVML is slow to load, and the log's answers come first
        while not self.monitor.saved and await asyncio.to_thread(self._local_gpus.sample):
            if self._is_dashboard_on_top:
                memory = {"memory": self.dashboard.wanted["memory"]}
                self.dashboard.show(await asyncio.to_thread(self._snapshots.take, memory))
            await asyncio.sleep(_GPU_EVERY_S)
        self.wake()

    def _announce(self, snapshot: Snapshot) -> None:
        for notice in self.monitor.notices[self._shown_notices :][:3]:
            self._app.tell(f"{notice} (d compares the two)" if isinstance(notice, NewRunNotice) else notice)
        self._shown_notices = len(self.monitor.notices)
        self._app.set_terminal_title(f"{snapshot.head.label.text} · {self.monitor.title}")
        running, alarms = snapshot.head.running, snapshot.head.alarms
        if self._was_running and (not running or alarms - self._alarms):
            self._app.bell()
        self._was_running, self._alarms = running, alarms

    async def open_view(self, view: View) -> None:
        snapshot = await asyncio.to_thread(self._snapshots.take, {"detail": Wanted(view, ViewOptions(roomy=True))})
        await self._app.push_screen(Detail(self, view, snapshot.sheets["detail"]))

    async def toggle_view(self, view: View) -> None:
        await (self._app.pop_screen() if self._is_open(view) else self.open_view(view))

    def _is_open(self, view: View) -> bool:
        top = self._app.screen_stack[-1]
        return isinstance(top, Detail) and view in top.views.values()

    async def open_log(self, place: Place | None, *, search: bool = False) -> None:
        from .pager.screen import LogScreen

        if self.monitor.logs:
            self._pager = LogScreen(self.monitor, place, search=search)
            await self._app.push_screen(self._pager)

    async def narrow(self, rank: int | None) -> None:
        self._snapshots.rank = rank
        await self.redraw()

    async def ask(self, question: Question) -> None:
        """Put a question to a live job, and show the answer. A run that has ended shows what was saved."""
        saved = self.monitor.saved
        if saved is None:
            self.tell("Only a launched job can be asked that: start it with inductop run -- CMD")
            return
        if self.job_control.has_live_job:
            try:
                await asyncio.to_thread(ask, saved, question.subject)
            except InputError as error:
                self.tell(str(error))
        if self._is_dashboard_on_top and question.pane:
            await self.dashboard.action_pane(question.pane)
        elif not self._is_open(question.view):
            await self.open_view(question.view)

    def tell(self, message: str) -> None:
        self._app.tell(message)

    def copy(self, text: str) -> None:
        self._app.copy_to_clipboard(text)

    def edit(self, name: str, line: int) -> None:
        job = self.monitor.run.job
        self._app.edit(job.folder if job else "", name, line)

"""The application: it shows the list of jobs or one job, and owns the keys that work everywhere."""

import asyncio
import gc
import sys
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.app import SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from ..model.listing import ListedJob
from ..model.run import Run
from ..runner.errors import InputError
from ..runner.listing.job_list import JobList
from ..runner.listing.open_files import is_running
from ..runner.logs.monitor import Monitor
from ..views.sheet.cells import View, ViewOptions
from .base_app import BaseApp
from .home import Home, Page

if TYPE_CHECKING:
    from .watch import Watch

_FOR_ONE_JOB = {"insights", "diff", "stop_job", "answer_job"}


class Inductop(BaseApp):
    TITLE = "inductop"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("A", "answer_job", "answer"),
        Binding("question_mark", "help", "help", key_display="?"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False),
        Binding("ctrl+k", "stop_job", show=False),
        Binding("d", "diff", show=False),
        Binding("i", "insights", show=False),
        Binding("Y", "save_copy", show=False),
    ]

    def __init__(self, shown: Monitor | JobList, *, replay: bool = False, first_view: View | None = None) -> None:
        """With a `first_view`, the monitor has read its logs already."""
        super().__init__()
        self._first_view = first_view
        self.watched: Watch | None = None
        self._first_screen: Screen[None]
        if isinstance(shown, Monitor):
            self.watched = self._new_watch(shown, replay=replay)
            self._first_screen = self.watched.dashboard
        else:
            self._first_screen = Home(self, shown, self._open_job, self._compare_jobs)

    def _new_watch(self, monitor: Monitor, *, replay: bool = False, listed: ListedJob | None = None) -> "Watch":
        from .watch import Watch  # it loads every pane, which the list of jobs must not wait for

        if listed:
            return Watch(self, monitor, has_writer=partial(is_running, listed.pid), leave=self._leave_job)
        return Watch(self, monitor, replay=replay)

    def get_default_screen(self) -> Screen[None]:
        return self._first_screen

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        yield SystemCommand("Help", "Every key, and how to read the panes", self.action_help)
        if watched := self.watched:
            from ..views.panes import QUESTIONS

            yield SystemCommand("Log", "Open the raw log at its end", lambda: watched.open_log(None))
            yield SystemCommand(
                "Was tuning worth it?", "Seconds spent against microseconds won; the shortlist", self.action_insights
            )
            yield SystemCommand("Diff", "Compare with another log or saved run", self.action_diff)
            for question in QUESTIONS:
                yield SystemCommand(question.subject.capitalize(), question.meaning, partial(watched.ask, question))
            if watched.job_control.has_live_job:
                yield SystemCommand("Answer the job", "Type a line into its terminal", self.action_answer_job)
                yield SystemCommand("Stop the job", "With every process that it started", self.action_stop_job)
        yield from (c for c in super().get_system_commands(screen) if c.title not in ("Keys", "Maximize"))  # pyright: ignore[reportUnknownMemberType]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.watched is not None or action not in _FOR_ONE_JOB

    def on_mount(self) -> None:
        self.call_after_refresh(self._start)  # the first frame comes first

    def on_unmount(self) -> None:
        if self.watched:
            self.watched.stop()

    async def _start(self) -> None:
        sys.setswitchinterval(0.001)  # keys must not wait for the parser's thread
        if self.watched:
            await self.watched.start(self._first_view)

    async def _open_job(self, job: ListedJob) -> None:
        try:
            monitor = Monitor(job.paths, follow=True)
        except InputError as error:
            self.tell(str(error))
            return
        await self._watch(monitor, job, None)

    async def _compare_jobs(self, before: ListedJob, after: ListedJob) -> None:
        from .comparison import read_both

        try:
            monitor, changes = await asyncio.to_thread(read_both, before, after)
        except InputError as error:
            self.tell(str(error))
            return
        await self._watch(monitor, after, changes)

    async def _watch(self, monitor: Monitor, job: ListedJob, first_view: View | None) -> None:
        if self.watched:  # another was opened while these two were read
            monitor.close()
            return
        self.watched = self._new_watch(monitor, listed=job)
        await self.push_screen(self.watched.dashboard)
        await self.watched.start(first_view)

    def _leave_job(self) -> None:
        if watched := self.watched:
            self.watched = None
            watched.stop()
            watched.monitor.close()
            self.pop_screen()
            # The collector was told to pass over all that was loaded, which is now garbage.
            gc.unfreeze()
            gc.enable()
            self.set_timer(1, gc.collect)  # by then its screens are gone; unasked, a full collection may never come

    async def action_help(self) -> None:
        from .help import help_sheet

        if self.watched:
            await self.watched.toggle_view(help_sheet)
        elif isinstance(self.screen, Page):
            await self.pop_screen()
        else:
            await self.push_screen(Page(help_sheet(Run(), ViewOptions())))

    async def action_insights(self) -> None:
        from ..views.insights import insights_sheet

        if self.watched:
            await self.watched.toggle_view(insights_sheet)

    def action_diff(self) -> None:
        from .comparison import compare_with_choice

        if watched := self.watched:
            self.run_worker(compare_with_choice(self, watched, watched.monitor), exclusive=True, group="diff")

    async def action_quit(self) -> None:
        if self.watched:
            self.watched.job_control.quit()
        else:
            self.exit()

    def action_stop_job(self) -> None:
        if self.watched:
            self.watched.job_control.stop()

    def action_answer_job(self) -> None:
        if self.watched:
            self.watched.job_control.answer()

"""The home screen: a live row for each job."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Input

from ..model.listing import ListedJob
from ..runner.listing.job_list import JobList
from ..views.job_list import TITLE, in_order, jobs_sheet, matching, process_sheet, tally
from ..views.phrases import nothing
from ..views.sheet.cells import Sheet
from .base_app import BaseApp
from .key_line import KeyLine
from .pager.prompt import Prompt
from .sheet_view import SheetView
from .window import near_cursor

_FIRST_READ_S, _LONGEST_READ_S = 0.05, 0.5  # between redraws, while there are logs to read
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 2.0, 10.0
_SHARE_OF_A_CORE = 0.012  # a list that would take more is refreshed less often


class Page(Screen[None]):
    """One sheet that does not change."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "app.pop_screen", "back")]

    def __init__(self, sheet: Sheet) -> None:
        super().__init__()
        self._view = SheetView(sheet)

    def compose(self) -> ComposeResult:
        yield self._view
        yield KeyLine()


class Home(Screen[None]):
    AUTO_FOCUS = "SheetView"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", key_display="enter"),
        Binding("slash", "filter", "filter", key_display="/", priority=True),
        Binding("d", "compare", "compare"),
        Binding("y", "copy", "copy"),
        Binding("escape", "clear", show=False),
    ]

    def __init__(
        self,
        app: BaseApp,
        job_list: JobList,
        open_job: Callable[[ListedJob], Awaitable[None]],
        compare: Callable[[ListedJob, ListedJob], Awaitable[None]],
    ) -> None:
        super().__init__()
        self._base_app = app
        self._job_list = job_list
        self._open_job = open_job
        self._compare = compare
        self._view = SheetView(nothing(TITLE, ""), build_rows=self._show_rows)
        self._prompt = Prompt("show only the jobs with these words in their name, verdict or cause")
        self._key_line = KeyLine(lambda action: bool(self._jobs) or action in ("help", "quit"))
        self._jobs: dict[str, ListedJob] = {}
        self._filter = ""
        self._first_to_compare: ListedJob | None = None
        self._notices: set[str] = set()
        self._resumed = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield self._view
        yield self._prompt
        yield self._key_line

    def on_mount(self) -> None:
        self.run_worker(self._keep_listing())

    def on_screen_resume(self) -> None:
        self._resumed.set()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "filter" or self._prompt.purpose is None  # a slash may be part of the words

    async def _keep_listing(self) -> None:
        """It rests while a job is open."""
        while True:
            self._resumed.clear()
            began = time.process_time()
            await asyncio.to_thread(self._job_list.look)
            # The first rows are drawn before any log is read, and the first verdicts soon after.
            read_s, is_read = _LONGEST_READ_S if self._jobs else 0.0, False
            while not is_read and self.is_current:
                is_read = await asyncio.to_thread(self._job_list.read, read_s)
                read_s = min(_LONGEST_READ_S, max(_FIRST_READ_S, 1.5 * read_s))
                await self._take(self._job_list.jobs)
            await asyncio.sleep(0.1)  # so that the drawing counts in the cost
            pause_s = min(max((time.process_time() - began) / _SHARE_OF_A_CORE, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._resumed.wait(), pause_s if self.is_current else None)

    async def _take(self, jobs: list[ListedJob]) -> None:
        if any(self._has_come_to_trouble(job) for job in jobs):
            self._base_app.bell()
        self._jobs = {job.key: job for job in in_order(jobs)}
        for notice in set(self._job_list.notices[:3]) - self._notices:
            self._notices.add(notice)
            self._base_app.tell(notice)
        self._base_app.set_terminal_title(tally(jobs))
        self._key_line.update()
        await self._show_rows()

    def _has_come_to_trouble(self, job: ListedJob) -> bool:
        before = self._jobs.get(job.key)
        return bool(before and before.summary and job.summary and job.summary.in_trouble > before.summary.in_trouble)

    async def _show_rows(self) -> None:
        jobs = matching(list(self._jobs.values()), self._filter)
        marked = self._first_to_compare.key if self._first_to_compare else None
        if self._filter and not jobs:
            sheet = nothing(TITLE, "no job has these words")
        else:
            sheet = jobs_sheet(jobs, time.time(), self._job_list.paths, marked=marked)
        if self._filter:
            sheet.footer = f"only those with “{self._filter}” (esc shows all)"
        self._view.show(near_cursor(sheet, self._view.window.position))

    @property
    def _chosen(self) -> ListedJob | None:
        window = self._view.window
        window.move_to(window.cursor)  # from now on the cursor keeps this job, wherever its row moves
        return self._jobs.get(str(window.row.key)) if window.row else None

    async def on_sheet_view_opened(self) -> None:
        await self.action_open()

    async def action_open(self) -> None:
        job = self._chosen
        if job and job.paths:
            await self._open_job(job)
        elif job and job.process:
            await self._base_app.push_screen(Page(process_sheet(job.process, time.time())))

    async def action_compare(self) -> None:
        job, first = self._chosen, self._first_to_compare
        if job is None or not job.paths:
            self._base_app.tell("This job has no log to compare")
            return
        self._first_to_compare = None if first else job
        if first is None:
            self._base_app.tell("This is A. Press d on the job to compare with it")
        elif first.key != job.key:
            self._base_app.run_worker(self._compare(first, job), exclusive=True, group="diff")
        await self._show_rows()

    def action_copy(self) -> None:
        if (job := self._chosen) and job.target:
            self._base_app.copy_to_clipboard(job.target)

    def action_filter(self) -> None:
        self._prompt.open("/", self._filter)
        self._key_line.display = False

    async def on_input_changed(self, event: Input.Changed) -> None:
        self._filter = event.value
        await self._show_rows()

    def on_input_submitted(self) -> None:
        self._close_prompt()

    async def action_clear(self) -> None:
        self._filter, self._first_to_compare = "", None
        self._close_prompt()
        await self._show_rows()

    def _close_prompt(self) -> None:
        self._prompt.close()
        self._key_line.display = True
        self.set_focus(self._view)

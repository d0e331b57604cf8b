"""When to redraw. News shows at once; a job's routine output shows every one to three seconds, as in top."""

import asyncio
import time
from contextlib import suppress

from ..runner.logs.monitor import Monitor

_PAUSE_S = 0.02  # after lone news
_BURST_PAUSE_S = 0.25
_LOADING_PAUSE_S = 0.5
_ROUTINE_PAUSE_S = 1.0
_LONGEST_ROUTINE_PAUSE_S = 3.0
_ROUTINE_SHARE = 0.005  # of a core; a dashboard that would take more is redrawn less often
_MOST_BUSY_SHARE = 0.1  # of the time, spent on building views


class RedrawPace:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()
        self._news = asyncio.Event()
        self._loaded = asyncio.Event()
        self._was_loading = False  # when the screen was last drawn
        self._in_burst = False
        self._seen: object = None

    @property
    def is_behind(self) -> bool:
        return self._changed.is_set()

    def monitor_changed(self) -> None:
        """Called on the monitor's thread, which alone writes to the Run."""
        before, self._seen = self._seen, self._news_so_far()
        is_news = before != self._seen
        if not self._changed.is_set() or (is_news and not self._news.is_set()) or self._has_just_loaded():
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self.wake if is_news else self._changed.set)

    def wake(self) -> None:
        self._changed.set()
        self._news.set()
        if self._has_just_loaded():
            self._loaded.set()

    async def until_change(self) -> None:
        await self._changed.wait()
        for event in (self._changed, self._news, self._loaded):
            event.clear()
        self._was_loading = self._monitor.progress is not None

    async def rest(self, cost_s: float, drawing_s: float) -> None:
        """After a snapshot and its drawing took so long. The end of loading cuts it short, to show the answer."""
        began = time.monotonic()
        least = _LOADING_PAUSE_S if self._was_loading else _BURST_PAUSE_S
        await _wait(self._loaded, max(least, cost_s / _MOST_BUSY_SHARE) if self._in_burst else _PAUSE_S)
        self._in_burst = self._news.is_set()
        routine_s = min(_LONGEST_ROUTINE_PAUSE_S, (cost_s + drawing_s) / _ROUTINE_SHARE)
        await _wait(self._news, began + max(_ROUTINE_PAUSE_S, routine_s, cost_s / _MOST_BUSY_SHARE) - time.monotonic())

    def _has_just_loaded(self) -> bool:
        return self._was_loading and self._monitor.progress is None

    def _news_so_far(self) -> object:
        monitor, run = self._monitor, self._monitor.run
        table = run.tables[-1] if run.tables else None
        request = next(reversed(run.requests.by_id.values()), None)
        events = (run.tables, run.tunings, run.resource_errors, run.ooms, run.incidents, run.health.notes)
        return (
            (id(run), monitor.progress, monitor.ended, len(monitor.notices), len(monitor.waiting)),
            [len(each) for each in events],
            (len(run.requests.by_id), request and [reply.finished for reply in request.replies.values()]),
            run.job and (run.job.prompt, run.job.stopping, run.job.trouble, run.job.activities[-1:]),
            table and (len(table.choices), table.seconds),
            [(incident.fate, len(incident.chain)) for incident in run.incidents[-1:]],
            [(suite.tally, suite.finished) for suite in run.suites[-1:]],
        )


async def _wait(event: asyncio.Event, seconds: float) -> None:
    if not event.is_set():
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(event.wait(), seconds)

"""When to look at which log: at all of them on a timer, and at once at one that an event names."""

import threading
import time
from collections import deque
from typing import TYPE_CHECKING

from .feed import Feed
from .file_feed import FileFeed
from .inputs import Inputs

if TYPE_CHECKING:
    from .watcher import Watcher

POLL_S = 0.2
IDLE_POLL_S = 1.0  # once the run has stopped changing; also between listings of folders and globs


class _Timer:
    """Waits longer after costly work, such as listing a thousand folders over NFS."""

    def __init__(self) -> None:
        self._ended = self._cost = 0.0
        self._started = (0.0, 0.0)

    def remaining(self, interval: float, *, rest_per_cost: float) -> float:
        """Seconds until the work is due again: the interval, or a multiple of its last cost if that is longer."""
        return self._ended + max(interval, min(10.0, rest_per_cost * self._cost)) - time.monotonic()

    def __enter__(self) -> None:
        self._started = time.thread_time(), time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._ended = time.monotonic()
        # Wall time alone would count the waits for the GIL in full.
        self._cost = max(time.thread_time() - self._started[0], (self._ended - self._started[1]) / 20)


class PollSchedule:
    def __init__(self) -> None:
        self._woken = threading.Event()
        self._written: deque[Feed] = deque()  # named by events since the last poll
        self._by_path: dict[str, FileFeed] = {}
        self._watcher: Watcher | None = None
        self._watches_set_at = 0.0
        self._watches_stale = True
        self._polls = _Timer()
        self._searches = _Timer()
        self._active_at = 0.0
        self._new_name = False  # a file or folder has appeared since the last search

    def wake(self, feed: Feed | None = None) -> None:
        """End the wait, and have this feed polled next. From any thread."""
        if feed is not None and not (self._written and self._written[-1] is feed):
            self._written.append(feed)
        self._woken.set()

    def poll(self, inputs: Inputs) -> list[Feed]:
        """Poll the feeds whose turn it is, and return them."""
        self._woken.clear()
        due = [self._written.popleft() for _ in range(len(self._written))]
        if inputs.may_grow and self._seconds_to_search() <= 0:
            self._new_name = False
            with self._searches:
                due += inputs.discover()
            self._watches_stale = True
        if self._seconds_to_poll() > 0:
            return _poll(list(dict.fromkeys(due)))
        with self._polls:
            return _poll(inputs.feeds) + [feed for feed in due if feed.superseded]

    def wait(self, inputs: Inputs, *, is_active: bool) -> None:
        """Until the next poll or event. Watches are set only here, so that they never delay the first answers."""
        if is_active:
            self._active_at = time.monotonic()
        if self._watches_stale or time.monotonic() >= self._watches_set_at + IDLE_POLL_S:
            self._set_watches(inputs)
        seconds = self._seconds_to_poll()
        self._woken.wait(min(seconds, self._seconds_to_search()) if inputs.may_grow else seconds)

    def wait_until_woken(self) -> None:
        self._woken.wait(POLL_S)
        self._woken.clear()
        self._written.clear()

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()

    def _seconds_to_poll(self) -> float:
        if time.monotonic() < self._active_at + IDLE_POLL_S:
            return self._polls.remaining(POLL_S, rest_per_cost=25)
        return self._polls.remaining(IDLE_POLL_S, rest_per_cost=200)

    def _seconds_to_search(self) -> float:
        if self._new_name:
            return self._searches.remaining(0.02, rest_per_cost=10)
        return self._searches.remaining(IDLE_POLL_S, rest_per_cost=200)

    def _set_watches(self, inputs: Inputs) -> None:
        self._watches_stale, self._watches_set_at = False, time.monotonic()
        self._by_path = {feed.real_path: feed for feed in inputs.feeds if isinstance(feed, FileFeed)}
        if not (self._by_path or inputs.may_grow):
            return
        if self._watcher is None:
            from .watcher import Watcher  # watchdog is slow to import

            self._watcher = Watcher(self._on_written, self._on_placed)
        if self._watcher.watch(inputs.folders()):
            self._new_name = True
            self._written.extend(inputs.feeds)
            self.wake()

    def _on_written(self, path: str) -> None:
        feed = self._by_path.get(path)
        if self._watcher and self._watcher.is_flooded:
            self._watches_stale = True
        if feed or self._watches_stale:
            self.wake(feed)

    def _on_placed(self, old: str, new: str) -> None:
        if feed := self._by_path.get(old) or self._by_path.get(new):
            feed.catch(new)
        self._new_name = True
        self.wake(feed)


def _poll(feeds: list[Feed]) -> list[Feed]:
    for feed in feeds:
        feed.poll()
    return feeds

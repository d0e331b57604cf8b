"""Reads the logs of one run into a Run, once or as they grow."""

import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ...model.run import Run
from ...parsers.engine.heap import release_free_memory
from ..errors import InputError
from ..store.saved import SavedRun, find_saved
from .backlog import Backlog
from .fair_lock import FairLock
from .feed import Feed
from .file_feed import FileFeed
from .inputs import Inputs
from .job_files import expand_braces
from .notices import MAX_NOTICES, Notices
from .pipe_feed import PipeFeed
from .poll_schedule import PollSchedule
from .readers import Readers
from .run_reader import RunReader
from .text import LogText

_SLICE_S = 0.05  # of parsing, between looks at the files
_LONG_LOG_BYTES = 4 << 20
_SKIPPED_EVERY_S = 1.0
_STEPS_SHARE = 0.004  # of a core, for showing the newest steps of a log that grows all the time
_LONGEST_STEPS_WAIT_S = 2.0


class Monitor:
    """Another thread may read `run`, `previous` and `logs` while it holds `lock`."""

    def __init__(self, targets: Sequence[str], *, follow: bool) -> None:
        targets = [each for target in targets for each in expand_braces(target)]
        self.saved: SavedRun | None = find_saved(targets[0]) if len(targets) == 1 else None
        if targets == ["last"] and not (self.saved or os.path.lexists("last")):
            raise InputError("there is no saved run yet: inductop run -- CMD makes one")
        self.lock = FairLock()
        self.ended = False
        self.partial = False  # some of the input could not be read
        self.notices = Notices()
        if self.saved and self.saved.notice:
            self.notices.add(self.saved.notice)
        self._follow = follow
        self._schedule = PollSchedule()
        paths = [_log_of(self.saved)] if self.saved else targets
        self._inputs = Inputs(paths, follow=follow, wake=self._schedule.wake)
        self.title = self.saved.id if self.saved else _title(targets, self._inputs.feeds)
        named = [feed for feed in self._inputs.feeds if feed.named]
        self._readers = Readers(self.lock, self.saved, named, self.notices)
        self._due: dict[Feed, None] = {}  # the logs that may have bytes to parse, in order
        self._troubles: dict[Feed, str] = {}
        self._job_over = False
        self._skipped_due = self._steps_due = 0.0
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._backlog = Backlog()
        self._update_backlog(self._inputs.feeds)

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def run(self) -> Run:
        return self._readers.shown.run

    @property
    def previous(self) -> Run | None:
        """What the same logs held before this run began."""
        return self._readers.previous

    @property
    def logs(self) -> list[LogText]:
        return self._readers.shown.logs

    @property
    def progress(self) -> float | None:
        return self._backlog.share

    @property
    def waiting(self) -> list[str]:
        """The targets that have no log yet."""
        return self._inputs.waiting

    @property
    def paths(self) -> list[str]:
        """Of the logs that are files."""
        return [feed.real_path for feed in self._inputs.feeds if isinstance(feed, FileFeed)]

    @property
    def pipes(self) -> list[PipeFeed]:
        return [feed for feed in self._inputs.feeds if isinstance(feed, PipeFeed)]

    @property
    def _reader(self) -> RunReader:
        return self._readers.current

    def read_all(self) -> Run:
        """Read what the files hold now, and pipes until they close."""
        self._poll_all()
        pipes = [feed for feed in self._inputs.feeds if feed.is_stream]
        self._parse(math.inf, files_end=self.saved is None)  # a saved run's log is polled again after its records
        while pipes := [pipe for pipe in pipes if not self._reader.is_finished(pipe)]:
            self._schedule.wait_until_woken()
            self._queue(pipes)
            self._parse(math.inf)
        self._follow_records()
        self._parse(math.inf)
        self._readers.show_current()
        if not self.run.sources:
            self._reader.add_empty([feed for feed in self._inputs.feeds if not (feed.skipped or feed.trouble)])
        for feed in self._inputs.feeds:
            self._reader.finish(feed)
        self._reader.poll_records()
        if self._reader.parsed > _LONG_LOG_BYTES:
            release_free_memory()  # the Python objects of a report cannot reuse what the read buffers have left
        self._publish()
        self.ended = True
        self._backlog.reset()
        for feed, trouble in self._troubles.items():
            if feed.named and not feed.content.size:
                raise InputError(trouble)
        if not self.run.sources:
            raise InputError(next(iter(self._losses()), f"{self.title} holds no text to read"))
        return self.run

    def catch_up(self, seconds: float) -> bool:
        """Read on this thread for about that long, and say whether all that the files hold now has been read."""
        self._poll_all()
        self._parse(time.monotonic() + seconds)
        self._reader.show_steps()
        if self._follow:
            self._settle()
            self._readers.shown.changed = False
        return not self._due

    def start(self, on_change: Callable[[], None]) -> None:
        """Follow on another thread, from which `on_change` is called."""
        self._thread = threading.Thread(target=self._keep_up, args=[on_change], name="inductop-monitor", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._schedule.wake()
        if self._thread:
            self._thread.join(0.5)  # a dead file server must not keep the user from quitting
        if not (self._thread and self._thread.is_alive()):
            self._inputs.close()

    def _keep_up(self, on_change: Callable[[], None]) -> None:
        try:
            while not self._closing.is_set():
                before = self._public_state()
                self._step()
                shown = self._readers.shown
                changed = shown.changed or self._public_state() != before
                if changed:
                    shown.changed = False
                    on_change()
                if self.ended and (self._job_over or all(feed.is_stream for feed in self._inputs.feeds)):
                    break
                if not self._due:
                    # No event tells of a launched job's records, so they are always polled often.
                    self._schedule.wait(self._inputs, is_active=changed or self.saved is not None)
        except Exception as error:  # the screen keeps what it has
            self.notices.add_once(f"Following stopped on a fault in inductop: {error!r}")
            self.partial = True
            self._backlog.reset()
            on_change()
        finally:
            self._schedule.close()

    def _public_state(self) -> object:
        return self.progress, self.ended, self.partial, len(self.notices), self.waiting

    def _step(self) -> None:
        self._queue(self._schedule.poll(self._inputs))
        self._parse(time.monotonic() + _SLICE_S)
        if not self._due and time.monotonic() >= self._steps_due:
            began = time.thread_time()
            self._reader.show_steps()
            self._steps_due = time.monotonic() + min(_LONGEST_STEPS_WAIT_S, (time.thread_time() - began) / _STEPS_SHARE)
        self._settle()

    def _settle(self) -> None:
        if not self._due:
            self._follow_records()
        if not self._due:
            self._readers.finish_quiet_logs()
            self._readers.show_current()
            all_finished = not self._inputs.may_grow and all(map(self._reader.is_finished, self._inputs.feeds))
            self.ended = self._job_over or all_finished
        self._update_backlog(list(self._due))
        self._publish()

    def _parse(self, deadline: float, *, files_end: bool = False) -> None:
        """With `files_end`, nothing that is added to a file from now on will be read."""
        while self._due and time.monotonic() < deadline:
            feed = next(iter(self._due))
            ends = feed.ended or (files_end and not feed.is_stream)
            if self._reader.advance(feed, will_finish=ends):
                continue
            del self._due[feed]
            if (ends or feed.ended) and not self._reader.unparsed(feed):
                self._reader.finish(feed)
            if trouble := self._reader.trouble(feed):
                self._troubles[feed] = trouble
            else:
                self._troubles.pop(feed, None)
            if feed.content.overflowed and self._follow:
                self.notices.add_once(
                    f"No room left for a temporary copy of {feed.name}: all is read, but not all can be shown"
                )

    def _follow_records(self) -> None:
        """A launched job's records go with the log so far. Once they say that it is over, the log has an end."""
        records = self._reader.records
        if records is None:
            return
        if self._job_over:
            for feed in self._inputs.feeds:
                self._reader.finish(feed)
        self._reader.poll_records()
        if records.ended and not self._job_over:
            self._job_over = True
            self._poll_all()

    def _poll_all(self) -> None:
        changed = self._inputs.discover()
        for feed in self._inputs.feeds:
            feed.poll()
        self._queue(self._inputs.feeds + changed)

    def _queue(self, polled: list[Feed]) -> None:
        if self._readers.start_over_if_outdated(polled):
            self._due = dict.fromkeys(self._inputs.feeds)
            self._troubles.clear()
            self._backlog.reset()
        self._due.update(dict.fromkeys(feed for feed in polled if not feed.superseded))

    def _update_backlog(self, due: list[Feed]) -> None:
        self._backlog.update(self._reader.parsed, left=sum(map(self._reader.unparsed, due)))

    def _publish_skipped(self) -> None:
        if self._thread and time.monotonic() < self._skipped_due:
            return
        self._skipped_due = time.monotonic() + _SKIPPED_EVERY_S
        self._readers.shown.note_skipped(self._inputs.skipped())

    def _losses(self) -> list[str]:
        return [*self._troubles.values(), *self._reader.gaps, *sorted(self._inputs.left_out.values())]

    def _publish(self) -> None:
        """Say what was left out, and once the backlog is read, draw the conclusions that need the whole Run."""
        for remark in self._inputs.remarks:
            self.notices.add_once(remark)
        losses = self._losses()
        for loss in losses[:MAX_NOTICES]:
            self.notices.add_once(loss)
        self.partial = bool(losses)
        shown = self._readers.shown
        if not self._due:
            self._publish_skipped()
        if not self._due and (shown.changed or self.partial != self.run.partial):
            shown.conclude(partial=self.partial)


def _log_of(saved: SavedRun) -> str:
    from ..store.old_logs import log_to_show  # a plain log does not wait for the patterns of secrets

    return str(log_to_show(saved))


def _title(targets: Sequence[str], feeds: list[Feed]) -> str:
    if len(targets) > 1:
        return f"{len(targets):,} logs"
    if feeds and feeds[0].is_stream:
        return feeds[0].name
    return Path(targets[0]).name or targets[0]

"""One pass over the logs, from their starts, and the Run that it builds."""

import time
from typing import TYPE_CHECKING

from ...model.place import Source
from ...model.run import Run
from ...parsers.engine.intake import PIECE
from ..store.saved import SavedRun
from .cursor import Cursor
from .fair_lock import FairLock
from .feed import Feed, unreadable
from .skipped import Skipped
from .text import LogText

if TYPE_CHECKING:
    from ..store.follower import RecordFollower


class RunReader:
    def __init__(self, lock: FairLock, saved: SavedRun | None, feeds: list[Feed]) -> None:
        self.run = Run()
        self.logs: list[LogText] = []
        self.records = _follow(saved, self.run) if saved else None
        self.parsed = 0  # bytes
        self.changed = False
        self.gaps: list[str] = []
        self._lock = lock
        self._cursors: dict[Feed, Cursor] = {}
        self._unfinished: set[Feed] = set()  # their last line has no newline, and only finishing would read it
        self._steps_waiting: set[Feed] = set()
        for feed in feeds:
            self._add(feed)

    @property
    def feeds(self) -> list[Feed]:
        return list(self._cursors)

    def is_outdated(self, feed: Feed) -> bool:
        """Whether only a new reader can take in what the feed has now."""
        cursor = self._cursors.get(feed)
        if cursor is None:
            return False
        return cursor.log.content is not feed.content or (cursor.finished and feed.content.size > cursor.log.size)

    def is_replaced(self, feed: Feed) -> bool:
        return feed in self._cursors and self._cursors[feed].log.content is not feed.content

    def is_finished(self, feed: Feed) -> bool:
        cursor = self._cursors.get(feed)
        return feed.ended and (cursor.finished if cursor else not feed.named) and not self.unparsed(feed)

    def unparsed(self, feed: Feed) -> int:
        cursor = self._cursors.get(feed)
        return feed.unconverted + feed.content.size - (cursor.log.size if cursor else 0)

    def trouble(self, feed: Feed) -> str | None:
        cursor = self._cursors.get(feed)
        if cursor and cursor.failed and feed.content.error:
            return unreadable(feed.name, feed.content.error)
        return feed.trouble

    def advance(self, feed: Feed, *, will_finish: bool) -> bool:
        """Parse one piece of a log; False when there is none for now.

        If the caller will finish the log at its end, nothing need be shown of its last lines before that.
        """
        cursor = self._cursors.get(feed)
        offset = cursor.log.size if cursor else 0
        while feed.content.size - offset < PIECE and feed.convert():
            pass
        if cursor is None:
            if not (feed.named or feed.content.size):
                return False
            cursor = self._add(feed)
        if cursor.finished or offset >= feed.content.size:
            return False
        data = feed.content.read(offset, offset + PIECE)
        if not data:
            return self._skip_gap(feed, cursor)
        after_gap = feed.content.has_lost_bytes and not feed.content.read(max(0, offset - 1), offset)
        more = will_finish or offset + len(data) < feed.content.size
        steps_can_wait = cursor.is_caught_up  # the end of a backlog is shown whole at once
        cursor.is_caught_up = not more
        if steps_can_wait:
            self._steps_waiting.add(feed)
        with self._lock:
            cursor.source.modified = feed.modified
            cursor.scanner.feed(data, more=more, steps_can_wait=steps_can_wait)
            cursor.log.extend(
                offset + len(data), cursor.source.lines, ends_line=data.endswith(b"\n"), after_gap=after_gap
            )
        self._advanced(feed, cursor, len(data))
        return True

    def show_steps(self) -> None:
        """Of the logs that have grown by a few lines."""
        while self._steps_waiting:
            cursor = self._cursors[self._steps_waiting.pop()]
            if not cursor.finished:
                with self._lock:
                    cursor.scanner.show_steps()
                self.changed = True

    def finish(self, feed: Feed) -> None:
        cursor = self._cursors.get(feed)
        if cursor and not cursor.finished:
            with self._lock:
                cursor.scanner.finish()
            cursor.finished = self.changed = True
            self._unfinished.discard(feed)

    def finish_quiet(self, quiet_s: float, *, use_file_age: bool) -> None:
        """A saved log may lack its last newline, and only time tells it from one whose writer has paused."""
        for feed in list(self._unfinished):
            quiet = time.monotonic() - self._cursors[feed].advanced_at
            if use_file_age and feed.modified is not None:
                quiet = max(quiet, time.time() - feed.modified)
            can_be_read_again = not (feed.content.overflowed or feed.content.has_lost_bytes)
            if quiet >= quiet_s and not self.unparsed(feed) and can_be_read_again:
                self.finish(feed)

    def add_empty(self, feeds: list[Feed]) -> None:
        """A log that nobody named joins the Run with its first byte, unless this is called."""
        for feed in feeds:
            self._add(feed)

    def poll_records(self) -> None:
        if self.records:
            with self._lock:
                self.changed |= self.records.poll()

    def note_skipped(self, skipped: Skipped) -> None:
        if skipped != (self.run.skipped, self.run.skipped_total):
            with self._lock:
                self.run.skipped, self.run.skipped_total = skipped
            self.changed = True

    def conclude(self, *, partial: bool) -> None:
        """Call it when all that there is so far has been read."""
        from ...parsers.errors.fate import conclude_fates  # here, so that the first frame does not wait
        from .kernel_lines import add_kernel_frames

        with self._lock:
            self.run.partial = partial
            conclude_fates(self.run)
            add_kernel_frames(self.run)

    def _advanced(self, feed: Feed, cursor: Cursor, size: int) -> None:
        feed.parsed(cursor.log.size)
        if cursor.scanner.holds_message:
            self._unfinished.add(feed)
        else:
            self._unfinished.discard(feed)
        cursor.failed, cursor.advanced_at = False, time.monotonic()
        self.parsed += size
        self.changed = True

    def _add(self, feed: Feed) -> Cursor:
        with self._lock:
            source = Source(feed.name, feed.rank, relays=feed.relays, modified=feed.modified)
            log = LogText(feed.content)
            self.logs.append(log)
            self.run.sources.append(source)
            cursor = self._cursors[feed] = Cursor(self.run, len(self.logs) - 1, source, log)
        self.changed = True
        return cursor

    def _skip_gap(self, feed: Feed, cursor: Cursor) -> bool:
        offset = feed.content.after_gap(cursor.log.size)
        cursor.failed = offset == cursor.log.size
        if not cursor.failed:
            cursor.log.extend(offset, cursor.source.lines, ends_line=False, after_gap=True)
            self.gaps.append(f"Part of {feed.name} was gone before it could be read")
        return not cursor.failed


def _follow(saved: SavedRun, run: Run) -> "RecordFollower":
    from ..store.follower import RecordFollower  # a plain log does not wait for the readers of records

    return RecordFollower(saved, run)

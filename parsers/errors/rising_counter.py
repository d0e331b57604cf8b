"""Whether the step counter that ran before a traceback goes on rising after it."""

from dataclasses import dataclass, field
from typing import Literal

from ..engine.context import Context
from ..engine.line import Line
from ..steps.lines import counter_of
from .progress import bar_counts

# Python holds back this much of a redirected stdout, and writes it out after the traceback.
BUFFERED_BYTES = 8 * 1024

_REDRAW_BYTES = 80  # what each redraw of a bar counts for
_MOST_COUNTERS = 8

Name = tuple[str, int | None]  # what a counter is called, and its total
Position = tuple[float, int]  # the epoch and the step
CounterNews = Literal["nothing new", "rose", "proven", "started afresh"]


@dataclass(slots=True)
class _Track:
    before: Position | None  # where it stood at the traceback, if the log shows that
    latest: Position
    written_at_start: int
    redraws: int = 0


@dataclass(slots=True)
class RisingCounter:
    """Follows every counter after the errors that began on lines `first_line` to `last_line`."""

    first_line: int
    last_line: int
    prefix_length: int  # what a collector adds to each line, and Python did not buffer
    may_restart: bool = False  # a counter that starts afresh is as good as one that goes on
    written: int = 0
    tracks: dict[Name, _Track] = field(default_factory=dict[Name, _Track])

    def covers(self, line_number: int) -> bool:
        return self.first_line <= line_number <= self.last_line

    def read(self, line: Line, context: Context) -> CounterNews:
        if "%|" in line.text:
            return self._read_bar(line, context)
        self.written += max(0, len(line.text) - self.prefix_length) + 1
        if counter := counter_of(line.text):
            return self._saw(*counter, line, context)
        return "nothing new"

    def _read_bar(self, line: Line, context: Context) -> CounterNews:
        finding: CounterNews = "nothing new"
        for count, total in bar_counts(line.text):
            name, position = ("bar", total), (0, count)
            if (news := self._saw(name, position, line, context)) in ("proven", "started afresh"):
                return news
            if news == "rose":
                finding = news
        return finding

    def _saw(self, name: Name, position: Position, line: Line, context: Context) -> CounterNews:
        track, is_bar = self.tracks.get(name), name[0] == "bar"
        if track is None:
            if len(self.tracks) >= _MOST_COUNTERS:
                return "nothing new"
            before = None if self.may_restart else self._position_before(name, line, context)
            track = self.tracks[name] = _Track(before, position, self.written)
        # A bar is drawn once more as its process exits.
        if track.before is not None and (position < track.before or (position == track.before and not is_bar)):
            return "started afresh"
        if position <= track.latest:
            return "nothing new"
        if track.before is None and not self.may_restart:
            if _is_near_start(track.latest, position):
                return "started afresh"
            track.before = 0, -1
        track.latest = position
        track.redraws += 1
        span = track.redraws * _REDRAW_BYTES if is_bar else self.written - track.written_at_start
        return "proven" if span > BUFFERED_BYTES else "rose"

    def _position_before(self, name: Name, line: Line, context: Context) -> Position | None:
        for number, text in context.lines_before(line):
            if number > self.first_line:
                continue
            if name[0] == "bar":
                if counts := [count for count, total in bar_counts(text) if total == name[1]]:
                    return 0, counts[-1]
            elif (counter := counter_of(text)) and counter[0] == name:
                return counter[1]
        return None


def _is_near_start(first: Position, second: Position) -> bool:
    """Whether the first two readings of a counter are those of a job that has just begun."""
    return first[0] <= 1 and first[1] <= 2 * max(1, second[1] - first[1])

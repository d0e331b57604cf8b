"""Where a job was launched again into the same log, and whether that began a new run.

A launch shows by printing the log's opening lines again. So does each turn of a script's loop, and each rank, so it is
a new run only if the old job is known to be over, or it names another job, or its clock is much later.
"""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from ..clocks import clock_in, seconds_between
from ..engine.line import decode
from .opening import JOB_ID, Opening, is_step, says_nothing, without_stacks

# A launch's start, in which its opening lines, its first clock and its job id must stand.
_START_LINES = 100
_START_BYTES = 16 * 1024

# A loop's next command prints its first clock within minutes of the last one's end. When that end was is known only
# if a clock stands near it. If none does, the pause must be longer than most such commands run.
_MUCH_LATER_S = 10 * 60
_MUCH_LATER_THAN_UNSEEN_END_S = 12 * 3600
_NEAR_THE_END_LINES = 20
_LONGER_THAN_USUAL = 3  # times the longest recent pause between clocks

# These end a whole script. A job that was preempted may be requeued, and then goes on as the same run.
_JOB_OVER = re.compile(r"KeyboardInterrupt$|\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+ (?:DUE TO TIME LIMIT )?\*\*\*")


@dataclass(slots=True)
class Launch:
    """The start of one launch."""

    first_line: int
    above: list[str]  # the lines of the same run just before it
    lines: list[bytes] = field(default_factory=list[bytes])
    size: int = 0
    opening_seen: set[int] = field(default_factory=set[int])  # indexes of opening lines
    has_clock: bool = False
    has_job_id: bool = False
    is_new_run: bool = False

    @property
    def is_starting(self) -> bool:
        return len(self.lines) < _START_LINES and self.size < _START_BYTES


class Launches:
    """It is given every line while the latest launch `is_starting`, and always those that may be opening lines."""

    def __init__(self) -> None:
        self.opening = Opening()
        self.latest = Launch(1, [])
        self._clock: float | None = None  # the latest at which a launch began
        self._job_id: str | None = None

    def note_opening(self, line: bytes, number: int, above: list[bytes]) -> bool:
        """Whether this is the log's first opening line again. Any of them may begin a launch."""
        index = self.opening.index_of(decode(line))
        if index is None:
            return False
        if index in self.latest.opening_seen or not self.latest.is_starting:
            self._begin(number, above, is_first=index == 0)
        self.latest.opening_seen.add(index)
        return index == 0

    def read(self, line: bytes) -> None:
        launch, text = self.latest, decode(line)
        if self.opening.is_learning:
            self.opening.learn(text)
            launch.opening_seen.update(range(len(self.opening.literals)))
        launch.lines.append(line)
        launch.size += len(line)
        if not launch.has_job_id and (found := JOB_ID.search(text, 0, 200)) and "CANCELLED" not in text:
            launch.is_new_run |= self._job_id not in (None, found[1])
            launch.has_job_id, self._job_id = True, found[1]
        if not launch.has_clock and (clock := clock_in(text)) is not None:
            launch.has_clock = True
            if self._clock is None or seconds_between(self._clock, clock) > 0:
                launch.is_new_run |= _is_much_later(launch, clock, self._clock)
                self._clock = clock

    def _begin(self, number: int, above: list[bytes], *, is_first: bool) -> None:
        """At an opening line. If the log opened with `date` above that, and perhaps nvidia-smi, so does the launch."""
        self.opening.is_learning = False
        texts = [decode(line) for line in above]
        first, clocks_left = len(texts), self.opening.clocks_above
        for index in reversed(range(len(texts))[-_START_LINES + 1 :]):
            if not (clocks_left and says_nothing(texts[index])):
                break
            if clock_in(texts[index]) is not None:
                first, clocks_left = index, clocks_left - 1
        since_last_launch = texts[max(0, len(texts) - number + self.latest.first_line) : first]
        self.latest = Launch(number - len(texts) + first, texts[:first])
        self.latest.is_new_run = is_first and any(map(_JOB_OVER.search, since_last_launch))
        for line in above[first:]:
            self.read(line + b"\n")


def _is_much_later(launch: Launch, clock: float, previous_launch: float | None) -> bool:
    """Than the last clock above the launch. Where no line there has one, than the start of the previous launch."""
    since_launch = None if previous_launch is None else seconds_between(previous_launch, clock)
    if since_launch is not None and since_launch < _MUCH_LATER_S:
        return False
    clocks = {index: earlier for index, text in enumerate(launch.above) if (earlier := clock_in(text)) is not None}
    if not clocks:
        return since_launch is not None and since_launch >= _MUCH_LATER_THAN_UNSEEN_END_S
    ages = [seconds_between(earlier, clock) for earlier in clocks.values()]
    unclocked = without_stacks([*launch.above[max(clocks) + 1 :], *map(decode, launch.lines[:-1])])
    if len(unclocked) > _NEAR_THE_END_LINES or any("%|" in text or is_step(text) for text in unclocked):
        return min(ages) >= _MUCH_LATER_THAN_UNSEEN_END_S
    longest_pause = max((older - newer for older, newer in pairwise(ages)), default=0)
    return min(ages) >= max(_MUCH_LATER_S, _LONGER_THAN_USUAL * longest_pause)

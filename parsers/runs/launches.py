"""Where a job was launched again into the same log, and whether that began a new run.

A launch shows by printing the log's opening lines again. So does each turn of a script's loop, and each rank, so it is
a new run only if the old job is known to be over, or it names another job, or its clock is much later.
"""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from ..clocks import clock_in, seconds_between
from ..engine.line import decode
from ..engine.streams import holds_any
from .opening import JOB_ID, Opening, is_step, says_nothing, without_stacks

# A launch's start, in which its opening lines, its first clock and its job id must stand.
_START_LINES = 100
_START_BYTES = 16 * 1024

# A loop's next command prints its first clock within minutes of the last one's end. When that end was is known only
# if a clock stands near it. If none does, the pause must be longer than most such commands run.
_MUCH_LATER_S = 10 * 60
_MUCH_LATER_THAN_UNSEEN_END_S = 12 * 3600
_MUCH_LATER_THAN_LONG_WORK_S = 3600  # after the start of an evaluation, say, or a wait that timed out
_NEAR_THE_END_LINES = 20
_LONGER_THAN_USUAL = 3  # times the longest recent pause between clocks

_SHORTEST_MONTH_S = 28 * 86_400
_WIDEST_ZONES_S = 14 * 3600  # between the clocks of `date` and of a logger

# A job that was preempted may be requeued, and then goes on as the same run.
_CANCELLED = re.compile(r"\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+ (?:DUE TO TIME LIMIT )?\*\*\*")
_CHILD_HEADING = re.compile(r"^Process [\w:-]+:$")
_TURNS = ("seed", "fold", "trial", "split", "shard", "attempt")
_TURN_OF_A_LOOP = re.compile(rf"(?<![a-z])(?:{'|'.join(_TURNS)})['\"]?[ :=#]{{1,3}}(\d{{1,4}})\b")
_TIMED_OUT = re.compile(r"(?i)timeout_?error|(?:error|exception).{0,400}(?:timeout|timed out)")


@dataclass(slots=True)
class LaunchStart:
    """The start of one launch."""

    first_line: int
    above: list[str]  # the lines of the same run just before it
    lines: list[bytes] = field(default_factory=list[bytes])
    size: int = 0
    opening_seen: set[int] = field(default_factory=set[int])  # indexes of opening lines
    clock: float | None = None  # its first
    logs_behind: float = 0.0  # how far its later clocks are behind that one, being of another time zone
    pause: float = 0.0  # since the previous launch, if that is long enough for a new run; otherwise 0
    turn: str | None = None  # its seed, fold or the like
    has_job_id: bool = False
    is_new_run: bool = False

    @property
    def is_starting(self) -> bool:
        return len(self.lines) < _START_LINES and self.size < _START_BYTES


class Launches:
    """It is given every line while the latest launch `is_starting`, and always those that may be opening lines."""

    def __init__(self) -> None:
        self.opening = Opening()
        self.latest = LaunchStart(1, [])
        self._previous = LaunchStart(1, [])  # the latest before it that had a clock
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
        lowered = text[:1000].lower()  # tests for words spare most lines the searches
        found = JOB_ID.search(text, 0, 200) if "job" in lowered else None
        if found and not launch.has_job_id and "CANCELLED" not in text:
            launch.is_new_run |= self._job_id not in (None, found[1])
            launch.has_job_id, self._job_id = True, found[1]
        if launch.turn is None and holds_any(lowered, _TURNS) and (turn := _TURN_OF_A_LOOP.search(lowered)):
            launch.turn = turn[1]
        if (clock := clock_in(text)) is not None:
            if launch.clock is None:
                launch.clock = clock
                launch.pause = _long_pause(launch, clock, self._previous)
            elif (behind := seconds_between(clock, launch.clock)) <= _WIDEST_ZONES_S:
                launch.logs_behind = max(launch.logs_behind, behind)
        if launch.pause and self._job_id is None:  # where jobs have ids, those decide
            is_the_same = 0 in launch.opening_seen and self._previous.turn in (None, launch.turn)
            launch.is_new_run |= is_the_same or launch.pause >= _MUCH_LATER_THAN_UNSEEN_END_S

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
        if self.latest.clock is not None:
            self._previous = self.latest
        self.latest = LaunchStart(number - len(texts) + first, texts[:first])
        self.latest.is_new_run = is_first and _ends_the_script(since_last_launch)
        for line in above[first:]:
            self.read(line + b"\n")


def _ends_the_script(texts: list[str]) -> bool:
    """Ctrl-C or the scheduler does. A crashed job's children may be interrupted too, and each says that it is one."""
    interrupts = sum(text.endswith("KeyboardInterrupt") for text in texts)
    children = sum(bool(_CHILD_HEADING.match(text)) for text in texts)
    return interrupts > children or any(map(_CANCELLED.search, texts))


def _long_pause(launch: LaunchStart, clock: float, previous: LaunchStart) -> float:
    """Since the last clock above the launch, or else since the previous launch began. 0 if a loop could explain it."""
    since_launch = None if previous.clock is None else seconds_between(previous.clock, clock)
    if since_launch is not None and since_launch < _MUCH_LATER_S:
        return 0
    clocks = {index: earlier for index, text in enumerate(launch.above) if (earlier := clock_in(text)) is not None}
    if not clocks:
        return since_launch if since_launch and since_launch >= _MUCH_LATER_THAN_UNSEEN_END_S else 0
    ages = [seconds_between(earlier, clock) - previous.logs_behind for earlier in clocks.values()]
    longest_pause = max((older - newer for older, newer in pairwise(ages)), default=0)
    needed = max(_possible_silence(launch, max(clocks)), _LONGER_THAN_USUAL * longest_pause)
    is_next_day = min(ages) > _SHORTEST_MONTH_S and min(ages) % 86_400 < _MUCH_LATER_S  # 04/05, then 05/05
    return min(ages) if min(ages) >= needed and not is_next_day else 0


def _possible_silence(launch: LaunchStart, last_clock: int) -> float:
    """For how long the previous launch may have gone on after the line with its last clock."""
    after = [*launch.above[last_clock + 1 :], *map(decode, launch.lines[:-1])]
    unclocked = without_stacks(after)
    if len(unclocked) > _NEAR_THE_END_LINES or any("%|" in text or is_step(text) for text in unclocked):
        return _MUCH_LATER_THAN_UNSEEN_END_S
    *before, last = launch.above[max(0, last_clock - _NEAR_THE_END_LINES) : last_clock + 1]
    began_new_work = bool(without_stacks([last])) and not is_step(last) and any(map(is_step, before))
    return _MUCH_LATER_THAN_LONG_WORK_S if began_new_work or any(map(_TIMED_OUT.search, after)) else _MUCH_LATER_S

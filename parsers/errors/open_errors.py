"""What a log's reader remembers until the fate of each error is known. fate.py has the rules that decide it."""

from collections.abc import Iterator
from itertools import chain
from typing import Protocol

from ...model.incidents import Incident
from ...model.suites import Failure
from ..engine.context import Context, Family
from ..engine.line import Line
from ..engine.streams import Stream
from .later_candidates import LaterCandidates
from .pending import Pending, PendingErrors, related
from .progress import Evidence, OutputSinceError
from .rising_counter import RisingCounter

SAME_DEATH_WITHIN = 400  # lines; a stack for each thread may stand between a reason and its signal

_WATCHED_LINES = 1000  # each line is checked for progress for this long after an error


class OpenSuite(Protocol):
    """What a test runner is printing at the moment."""

    stream: Stream
    reported: Failure | None  # the failure whose report is being read

    @property
    def is_reporting(self) -> bool:
        """Whether its tests are over, so that what it prints now is a replay of their output."""
        ...


class OpenErrors(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.watch_until = 0  # lines up to this number are checked for progress
        self._survivable = PendingErrors()  # those that progress excuses
        self._deaths = PendingErrors()  # those that need more
        self._last_error_line = 0
        self._latest: dict[Stream, Incident] = {}  # whatever its fate
        self._output: dict[Stream, OutputSinceError] = {}
        self._counters: dict[Stream, RisingCounter] = {}
        self._candidates: dict[Stream, LaterCandidates] = {}  # after a GPU fault that a handler printed
        self._suites: dict[Stream, OpenSuite] = {}

    # The errors.

    def latest_pending(self, stream: Stream) -> Incident | None:
        latest = (pending.incident for errors in (self._survivable, self._deaths) if (pending := errors.latest(stream)))
        return max(latest, key=lambda incident: incident.place.line, default=None)

    def pending_of(self, stream: Stream) -> list[Incident]:
        return [pending.incident for errors in (self._survivable, self._deaths) for pending in errors.of_stream(stream)]

    def just_failed(self, line: Line) -> list[Incident]:
        """The errors that this line's process printed a moment ago, and that would explain its death."""
        latest = (*self._survivable.latest_of_process(line.stream), *self._deaths.latest_of_process(line.stream))
        return [i for i in latest if i.cause and not i.caught and line.number - i.cause.line < SAME_DEATH_WITHIN]

    def _all_of_process(self, stream: Stream) -> Iterator[Pending]:
        return chain(self._survivable.of_process(stream), self._deaths.of_process(stream))

    def _keep_open(self, incident: Incident, line: Line, stream: Stream, needs: Evidence) -> None:
        """Remember the error, and look out for the evidence that it needs."""
        self._forget_old_deaths(line)
        errors = self._survivable if needs <= Evidence.PROGRESS else self._deaths
        errors.add(stream, Pending(incident, int(needs)))
        if needs <= Evidence.SAME_COUNTER:
            self.watch(line)
        elif incident.caught and incident.is_gpu_fault and incident.kind == "traceback":
            self.watch(line)
            self._candidates[stream] = LaterCandidates(line, self.context, is_repeated=incident.after_gpu_fault)
        if needs == Evidence.SAME_COUNTER:
            prefix = max(0, line.text.find(incident.chain[-1].name))
            self._counters.setdefault(stream, RisingCounter(incident.place.line, line.number, prefix))

    def _take(self, stream: Stream, incident: Incident) -> Stream:
        """Remove an error whose traceback has grown, and return the stream that it was kept under."""
        # Its header may have had a logger's tag that this stream's line lacks, or the other way round.
        for owner in (stream, *stream.lineage[1:2], *stream.children.values()):
            if self._survivable.take(owner, incident) or self._deaths.take(owner, incident):
                return owner
        return stream

    def _note_gpu_fault(self, incident: Incident, stream: Stream) -> None:
        """Note whether an earlier error of the same process has broken its CUDA context."""
        first_child = next(iter(stream.children.values()), None)
        for same_process in (stream, stream.parent, first_child):
            if same_process and (old := self._latest.get(same_process)):
                incident.after_gpu_fault |= old.after_gpu_fault or (
                    old.is_gpu_fault and old.fate in ("fatal", "unknown", "test")
                )
        self._latest[stream] = incident

    def _forget_old_deaths(self, line: Line) -> None:
        """Stop following deaths that lie far back. They stay fatal, since only an open suite could excuse them."""
        self._drop_stalled_counters(line)
        if line.number - self._last_error_line > _WATCHED_LINES and not (self._suites or self._counters):
            self._deaths = PendingErrors()
        self._last_error_line = line.number

    # The output after them.

    def watch(self, line: Line) -> None:
        """Look for progress in the lines after this one."""
        self._drop_stalled_counters(line)
        self.watch_until = line.number + _WATCHED_LINES
        self._output.pop(line.stream, None)

    def _output_of(self, stream: Stream) -> OutputSinceError:
        return self._output.get(stream) or self._output.setdefault(stream, OutputSinceError())

    def _proven_counters(self, line: Line) -> Iterator[tuple[Stream, RisingCounter]]:
        """Show the line to its process's counters, and yield those that have now risen for long enough."""
        for owner in related(line.stream, self._counters):
            counter = self._counters[owner]
            finding = counter.read(line, self.context)
            if finding == "rose":
                self.watch_until = line.number + _WATCHED_LINES
            elif finding == "started afresh":
                del self._counters[owner]
            elif finding == "proven":
                yield owner, self._counters.pop(owner)

    def _drop_stalled_counters(self, line: Line) -> None:
        if line.number > self.watch_until:
            self._counters.clear()
            self._candidates.clear()

    # The test runners around them.

    def suite_opened(self, suite: OpenSuite) -> None:
        self._suites[suite.stream] = suite

    def suite_closed(self, suite: OpenSuite) -> None:
        self._suites.pop(suite.stream, None)

    def is_in_suite(self, stream: Stream) -> bool:
        return stream.nearest(self._suites) is not None

    def is_replay(self, stream: Stream) -> bool:
        """Whether the stream is printing a test report, which repeats output that its runner has outlived."""
        suite = stream.nearest(self._suites)
        return suite is not None and suite.is_reporting

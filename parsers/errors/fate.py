"""What came of each error. Families report evidence here, and no other file assigns a fate.

It follows docs/reference/verdicts.md: the ways in which an error is printed, what may follow it, and how the job ended.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ...model.incidents import Effect, Fate, Incident, Role
from ...model.run import Run
from ...model.suites import Failure
from ..engine.context import Context
from ..engine.line import Line
from ..engine.streams import Stream
from . import job_outcome
from .later_candidates import Finding
from .open_errors import SAME_DEATH_WITHIN, OpenErrors
from .pending import Pending, is_open, related
from .progress import Evidence, OutputSinceError
from .rising_counter import RisingCounter
from .survivors import shows_survivor
from .suspects import is_alike, is_optional_import, may_be_outlived, starts_in, wrongly_survived
from .vllm import is_servers_exit

# Who printed an exception, as far as its traceback shows.
Printer = Literal[
    "side work",  # a finalizer or a tracker's thread, which the job does not depend on
    "optional import",  # a library logged that it could not load a part of itself
    "fragment",  # there is only a line that names it
    "handler",  # the stack starts inside a function, or a logger announced it
    "thread",  # it ended a thread
    "top",  # the stack starts at the top of a program or a worker
    "exit hook",  # only a dying process prints it so
]

# The least that must follow, to show that the job got past it.
_NEEDS: dict[Printer, Evidence] = {
    "side work": Evidence.OUTPUT,
    "optional import": Evidence.OUTPUT,
    "fragment": Evidence.OUTPUT,
    "handler": Evidence.STEP,
    "thread": Evidence.PROGRESS,
    "top": Evidence.SAME_COUNTER,
    "exit hook": Evidence.OUTLIVED,
}

_FATE_OF_FAULT: dict[Finding, Fate] = {
    "nothing yet": "fatal",
    "all fail": "fatal",
    "perhaps outlived": "unknown",
    "outlived": "survived",
}

_NEWEST_INCIDENTS = 100
_ENDLESS_OUTPUT = 100  # ordinary lines: so many after an error count as progress, whatever they say


@dataclass(slots=True)
class _Attempt:
    """The lines between a launcher's start and its report that a worker failed."""

    first_line: int
    last_line: int
    excused: list[Incident] | None = None  # once the workers seem to have started again


class Fates(OpenErrors):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        # Other families compare these counts with earlier ones, to learn whether such a thing has happened since.
        self.progress_count = 0  # equal messages with no progress between them are one event
        self.tests_ended = 0
        self.processes_begun = 0
        self._attempts: dict[Stream, _Attempt] = {}  # by the launcher's stream
        self._stop: Incident | None = None  # what stopped the job from outside, until it is seen to work again
        self._side_work: dict[Stream, Incident] = {}  # the latest that was taken for harmless side work
        self._after_output: dict[Stream, Incident] = {}  # the latest with ordinary output since the error before it
        self._last_compared: Incident | None = None  # the latest error that was tested for outliving earlier ones

    # An error is printed.

    def excused(self, incident: Incident, line: Line, *, listed: bool = True) -> None:
        """The code that prints it says that it carries on. One that is not `listed` stays out of the Run for now."""
        incident.fate, incident.effect = "harmless", "caught"
        if listed:
            self._add(incident, line, "harmless")

    def test_failed(self, incident: Incident, line: Line) -> None:
        """A test runner prints it as the reason for a failure."""
        self._add(incident, line, "test")

    def compile_failed(self, incident: Incident, line: Line) -> None:
        """Triton prints this even if an autotuner then swallows the error."""
        incident.effect = "caught"
        self._add(incident, line, "unknown", Evidence.STEP)

    def raised_after_all(self, printed: Incident, line: Line) -> None:
        """No autotuner swallowed what the compiler printed, so its traceback stands for both."""
        self._take(line.stream, printed)
        newest = self.run.incidents[-_NEWEST_INCIDENTS:]
        self.run.incidents[-_NEWEST_INCIDENTS:] = [incident for incident in newest if incident is not printed]

    def traceback_began(self, incident: Incident, line: Line, *, as_warning: bool) -> None:
        """The first traceback of a test's report is what failed the test."""
        suite = line.stream.nearest(self._suites)
        if suite and suite.reported and suite.reported.incident is None:
            suite.reported.incident = incident
            self.test_failed(incident, line)
        elif as_warning:
            self.excused(incident, line)
        else:
            self._add(incident, line, "unknown", Evidence.PROGRESS)

    def exception_named(self, incident: Incident, line: Line, printer: Printer) -> None:
        """A traceback has got to an exception. In a chain, the last one's printer counts."""
        needs = _NEEDS[printer]
        if needs <= Evidence.STEP:
            incident.effect = "caught"
        elif incident.caught:
            incident.effect = "unknown"
        if incident.kind == "compile":
            needs = Evidence.STEP if incident.caught else Evidence.PROGRESS
        if self._side_work.pop(line.stream, None) is incident:
            incident.fate = "unknown"  # its chain goes on, perhaps to an exception that nothing caught
        if incident.fate in ("harmless", "test") or self.is_replay(line.stream):
            return
        if incident.fate == "survived" and needs < Evidence.SAME_COUNTER:
            return
        stream = self._take(line.stream, incident)
        if printer == "side work" or is_servers_exit(incident, line, self.context):
            incident.fate, self._side_work[line.stream] = "harmless", incident
            return
        if incident.kind != "compile":
            incident.fate = "fatal"
        if incident.role in ("cause", "secondary"):
            self._outlive_earlier_errors(stream, incident)
        incident.effect = _effect_of(needs)
        self._await(incident, line, stream, needs)
        if incident.role == "ctrl-c":
            self.stopped_from_outside(incident, line, "ctrl-c")

    def handler_gave_up(self, incident: Incident, line: Line) -> None:
        """The handler that printed this traceback now says that it ends the program."""
        incident.effect = "died"
        self._await(incident, line, self._take(line.stream, incident), Evidence.SAME_COUNTER)

    def error_printed(self, incident: Incident, line: Line, needs: Evidence) -> None:
        """A message with no traceback, which ends the job unless this much evidence follows."""
        incident.effect = _effect_of(needs)
        self._add(incident, line, "fatal", needs)

    def process_died(self, incident: Incident, line: Line) -> None:
        """A signal, an abort, or a launcher's report of one."""
        self.error_printed(incident, line, Evidence.OUTLIVED)

    def gpu_faulted(self, incident: Incident, line: Line) -> None:
        """The code that prints it carries on, but the CUDA context is broken."""
        self._add(incident, line, "fatal", Evidence.OUTLIVED)

    def stopped_from_outside(self, incident: Incident, line: Line, role: Role) -> None:
        """A scheduler or Ctrl-C is ending the job, so the errors that follow come from its shutdown."""
        if incident.fate == "fatal" and (self._stop is None or self._stop.is_consequence):
            self._stop, incident.role = incident, role
            self.watch(line)
        elif self._stop is not incident and role == "cause":
            incident.role = "secondary"

    def _add(self, incident: Incident, line: Line, fate: Fate, needs: Evidence | None = None) -> None:
        incident.fate = "survived" if needs and self.is_replay(line.stream) else fate
        self.run.keep_incident(incident)
        self._note_gpu_fault(incident, line.stream)
        if needs and incident.fate != "survived":
            output = self._output.get(line.stream)
            if output and output.goes_on:
                self._after_output[line.stream] = incident
            self._await(incident, line, line.stream, needs)

    def _await(self, incident: Incident, line: Line, stream: Stream, needs: Evidence) -> None:
        if self._stop and self._stop is not incident and incident.cause:
            if incident.role != "ctrl-c" and (incident.kind == "launcher" or incident.cause.name == "SIGKILL"):
                incident.role = "shutdown"
            # A stop that gives no reason may have been caused by this very error, which was slow to reach the log.
            elif incident.is_consequence or not self._stop.is_consequence:
                _make_secondary(incident)
        self._keep_open(incident, line, stream, Evidence.OUTLIVED if incident.is_gpu_fault else needs)

    # The same process goes on.

    def progress(self, stream: Stream, *, sure: bool = True) -> None:
        """The process did some work. One step is not `sure`: it may have been held in a buffer."""
        self.progress_count += 1
        if sure:
            self._output.pop(stream, None)
            self._stop = None
            if self._attempts:
                self.workers_restarted(stream)
        if self._survivable:
            self._survive(stream, Evidence.PROGRESS if sure else Evidence.STEP)
        if self.watch_until and not self._is_waiting():
            self.watch_until = 0

    def read(self, line: Line) -> None:
        """The scanner hands over each line that no family has kept, up to line `watch_until`."""
        stream, output = line.stream, self._output_of(line.stream)
        if line.incident is None:
            if self._counters:
                self._check_for_survivor(line, output)
            output.read(line.text)
            for owner in related(stream, self._candidates) if self._candidates else ():
                self._candidates[owner].read(line.text)
                self._judge_fault(owner)
            if self._counters:
                for owner, counter in self._proven_counters(line):
                    self._counter_went_on(owner, counter, line)
        is_endless = line.number == self.watch_until and stream.tag is None and output.ordinary_lines >= _ENDLESS_OUTPUT
        if output.shows_progress or is_endless:
            self.progress(stream)
        elif output.has_step:
            output.has_step = False
            self.progress(stream, sure=False)
        elif output.goes_on and self._survivable:
            self._survive(stream, Evidence.OUTPUT)

    def read_bar(self, stream: Stream, text: str) -> None:
        block = self.context.blocks.get(stream)
        if block and block.waits_long:
            return  # the error is still being printed, so nothing has come of it yet
        output = self._output_of(stream)
        output.read_bar(text)
        for owner in related(stream, self._candidates):
            self._candidates[owner].read_bar(text)
            self._judge_fault(owner)
        if output.shows_progress:
            self.progress(stream)

    def _survive(self, stream: Stream, evidence: Evidence) -> None:
        for incident in self._survivable.excused_by(stream, evidence):
            incident.fate = "survived"

    def _judge_fault(self, stream: Stream) -> None:
        """Apply what a harness's later candidates show to the GPU faults that it caught."""
        if (finding := self._candidates[stream].news()) is None:
            return
        if finding == "outlived":
            del self._candidates[stream]
            self._latest.pop(stream, None)  # the next candidate has a CUDA context of its own
        for pending in self._deaths.of_stream(stream):
            incident = pending.incident
            if incident.caught and incident.is_gpu_fault:
                incident.fate = _FATE_OF_FAULT[finding]
                if finding == "all fail":
                    incident.event = incident.event or "broken context"

    def _check_for_survivor(self, line: Line, output: OutputSinceError) -> None:
        """The line below a top-level traceback may show that no process died of it. Progress is then enough."""
        death = None if output.ordinary_lines else self._deaths.latest(line.stream)
        if death and death.needs == Evidence.SAME_COUNTER and shows_survivor(death.incident, line, self.context):
            self._deaths.take(line.stream, death.incident)
            death.incident.effect = "caught"
            self._keep_open(death.incident, line, line.stream, Evidence.PROGRESS)

    def _outlive_earlier_errors(self, stream: Stream, later: Incident) -> None:
        """A process that printed ordinary output and then raises again must have got past its earlier errors."""
        latest, after_output = self._survivable.latest(stream), self._after_output.get(stream) is later
        if latest and (after_output or is_optional_import(latest.incident)):
            # The same error again and again needs no new comparison with all those before it.
            if latest.incident is not self._last_compared or not is_alike(latest.incident, later):
                for pending in self._survivable.of_stream(stream):
                    if may_be_outlived(pending.incident, later):
                        pending.incident.fate = "survived"
            self._last_compared = later
        death = self._deaths.latest(stream)
        if death and death.needs == Evidence.SAME_COUNTER and after_output and may_be_outlived(death.incident, later):
            _make_secondary(death.incident)

    def _counter_went_on(self, stream: Stream, counter: RisingCounter, line: Line) -> None:
        if counter.may_restart:  # the job was requeued
            errors = (pending.incident for pending in self._deaths.of_process(stream))
            _excuse(i for i in errors if i.fate == "fatal" and counter.covers(i.place.line))
            return
        for pending in self._deaths.of_stream(stream):
            incident = pending.incident
            if pending.needs != Evidence.SAME_COUNTER or incident.fate != "fatal":
                continue
            if counter.covers(incident.place.line):
                # The process went on, so either a worker of its died, or a handler at the top level printed it.
                incident.fate = "survived"
                incident.effect = "died" if starts_in(incident, "_bootstrap") else "unknown"
            elif incident.place.line > counter.last_line:  # it came after this counter began, so needs a new one
                again = RisingCounter(incident.place.line, line.number, counter.prefix_length)
                self._counters.setdefault(stream, again)

    def _is_waiting(self) -> bool:
        if self._survivable or self._counters or self._candidates or self._stop:
            return True
        return any(attempt.excused is None for attempt in self._attempts.values())

    # A test runner, a launcher or a scheduler around the process goes on.

    def test_ended(self, stream: Stream, suite_line: int) -> None:
        """The runner is alive, so whatever died since its suite began was a child."""
        self.tests_ended += 1
        self.child_outlived(stream, suite_line)
        self.progress(stream)

    def blamed_for_test(self, incident: Incident) -> None:
        """A runner's verdict turns out to be about an error that was printed before it."""
        incident.fate = "test"

    def passed_on_rerun(self, failure: Failure) -> None:
        if failure.incident:
            failure.incident.fate = "survived"

    def child_outlived(self, stream: Stream, since: int) -> None:
        """A parent says that it carries on without the child that it started after this line, or starts it again."""
        if self._deaths:
            for pending in self._deaths.of_process(stream):
                if not pending.incident.ended_process or pending.incident.place.line >= since:
                    pending.incident.fate = "survived"
        if self._counters:
            for owner in related(stream, self._counters):
                del self._counters[owner]

    def workers_stopped(self, line: Line, started_line: int) -> None:
        """A launcher has stopped all its workers. Any progress now comes from new ones."""
        self._attempts[line.stream] = _Attempt(started_line, line.number)
        self._counters.clear()
        self._output.clear()
        self.watch(line)

    def workers_restarted(self, stream: Stream) -> None:
        for owner in related(stream, self._attempts):
            attempt = self._attempts[owner]
            if attempt.excused is None:
                attempt.excused = []
                for pending in self._all_of_process(owner):
                    if attempt.first_line <= pending.incident.place.line <= attempt.last_line:
                        pending.incident.fate = "survived"
                        attempt.excused.append(pending.incident)
                self.process_replaced()

    def launcher_gave_up(self, stream: Stream) -> None:
        """The launcher starts no new workers, so any progress that we took for theirs came from another node."""
        for owner in related(stream, self._attempts):
            for incident in self._attempts.pop(owner).excused or ():
                incident.fate = "fatal"
                self._deaths.add(owner, Pending(incident, int(Evidence.OUTLIVED)))

    def launcher_saw_failure(self, line: Line) -> None:
        _blame_last_traceback(self.run, line.number)

    def job_requeued(self, line: Line) -> None:
        """A scheduler may start the job again, writing to the same log."""
        self.watch(line)
        counter = RisingCounter(1, line.number + SAME_DEATH_WITHIN, 0, may_restart=True)
        self._counters = {self.context.streams.root: counter}

    def process_replaced(self) -> None:
        """What follows comes from a new process, with a new CUDA context."""
        self._latest.clear()
        self.processes_begun += 1


def _effect_of(needs: Evidence) -> Effect:
    if needs <= Evidence.STEP:
        return "caught"
    return "died" if needs >= Evidence.SAME_COUNTER else "unknown"


def _make_secondary(incident: Incident) -> None:
    if incident.role != "ctrl-c":
        incident.role = "shutdown" if incident.is_consequence else "secondary"


# The job has ended, or has other logs.


def conclude_fates(run: Run) -> None:
    """Apply what no single log can show. Call it whenever every log has been read to its present end."""
    job = run.job
    if job and job.ending:
        if job.ending.code == 0:
            _excuse(job_outcome.before_last_restart(run))
            for incident in job_outcome.disproved_by_success(run, job):
                incident.fate = "survived"
                if incident.ended_process and not run.suites:
                    incident.effect = "unknown"
        elif not job.ending.stopped:
            _blame_last_traceback(run, run.lines)
        # What the probe saw overrules what the log suggests.
        for incident, is_excused in job_outcome.known_deaths(run, job):
            incident.fate = "survived" if is_excused else "fatal"
            incident.effect = "died"
    elif len(run.sources) > 1:
        _excuse([*job_outcome.of_earlier_attempts(run), *job_outcome.outlived_in_another_log(run)])


def _excuse(incidents: Iterable[Incident]) -> None:
    for incident in incidents:
        if is_open(incident):
            incident.fate = "survived"


def _blame_last_traceback(run: Run, last_line: int) -> None:
    if incident := wrongly_survived(run, last_line):
        incident.fate = "fatal"

"""The test suites that are open in a log. Every runner's parser works on this state."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from sys import intern
from typing import Literal

from ...model.place import Place
from ...model.suites import Failure, Suite, TestResult, is_same_test, without_folder
from ..engine.context import Context, Family, Handler
from ..engine.line import Line
from ..engine.margin import Margin, lines_beginning, margin_of
from ..engine.streams import Stream
from ..errors.fate import Fates

# How a suite prints as it runs, and then "reports" once it has begun to explain its failures.
Phase = Literal["marks", "unittest -v", "pytest -v", "sugar", "reports"]
_Failures = dict[tuple[str, TestResult], list[Failure]]

# The ids of passed tests are kept to recognise a retry. A larger retry is recognised by its number of tests.
MOST_PASSES_NAMED = 200


@dataclass(slots=True)
class Session:
    suite: Suite
    stream: Stream
    margin: Margin
    phase: Phase
    confirmed: bool  # a few dots may be anything: until there is more evidence, the Run does not have the suite
    last_number: int
    unexplained: _Failures = field(default_factory=lambda: defaultdict(list))  # by title
    by_id: _Failures = field(default_factory=lambda: defaultdict(list))  # the title, where no more is known
    by_file: dict[str, list[Failure]] = field(default_factory=lambda: defaultdict(list))  # errors in collection
    subtests: dict[str, dict[str, Failure]] = field(default_factory=lambda: defaultdict(dict))  # by first word, title
    named: Counter[TestResult] = field(default_factory=Counter[TestResult])
    reported: Failure | None = None  # the one whose report is being read
    section: str = ""  # of pytest's reports, such as "FAILURES"
    capture: str = ""  # "stdout", "stderr" or "log", while pytest replays what a test printed
    ran: int | None = None  # unittest's total, between "Ran N" and the result
    latest: dict[str, str] = field(default_factory=dict[str, str])  # the id of the last test named, by worker
    bad_marks: list[TestResult] = field(default_factory=list[TestResult])  # of failures and errors, in order

    # A test may run pytest itself.
    headed: bool = False  # it began with pytest's header, so its totals will be printed between rows of =
    root: str = ""  # pytest's rootdir
    outer: "Session | None" = None  # the one that was open when it began
    nested: bool = False  # a test of the outer one ran it, so the Run does not have it

    @property
    def is_reporting(self) -> bool:
        return self.phase == "reports"

    def verdict(self, counts: Counter[TestResult]) -> bool | None:
        """Of a pytest run with these totals."""
        if counts["failed"] or counts["errors"]:
            return False
        return True if counts and not self.suite.note else None

    def identify(self, title: str, test_id: str, outcome: TestResult) -> Failure | None:
        """The failure with this id, or else the first that is known only by this title."""
        same, titled = self.by_id[test_id, outcome], self.by_id[title, outcome]
        if not same and not titled and title.endswith(".py"):
            alike = self.by_file[without_folder(title)]
            titled = [each for each in alike if each.outcome == outcome and is_same_test(each.test_id, title)]
        if not same and titled:
            same.append(titled.pop(0))
        return same[0] if same else None

    def subtest_of(self, title: str) -> Failure | None:
        alike = self.subtests[title.partition(" ")[0]]
        return next((failure for name, failure in alike.items() if name.startswith(f"{title} ")), None)


class Suites(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fates = context.shared(Fates)
        self._open: dict[Stream, Session] = {}
        self._readers: dict[Phase, tuple[Handler, str]] = {}
        self._peeked: tuple[Suite, str | None, bool] | None = None

    def read_phase(self, phase: Phase, handler: Handler, beginning: str) -> None:
        """While a suite is in this phase, hand over at least the lines whose message has this beginning."""
        self._readers[phase] = handler, beginning

    def of(self, stream: Stream) -> Session | None:
        return self._open.get(stream) if stream.parent is None else stream.nearest(self._open)

    def begin(
        self, line: Line, lead: str, runner: Literal["unittest", "pytest"], phase: Phase, *, confirmed: bool = True
    ) -> Session:
        stream = self.context.streams.of(lead)
        suite = Suite(self.context.place(line), runner)
        session = self._open[stream] = Session(suite, stream, margin_of(lead), phase, False, line.number)
        self._fates.suite_opened(session)
        if confirmed:
            self.confirm(session)
        self._watch()
        return session

    def resume(self, line: Line, lead: str, runner: Literal["unittest", "pytest"], phase: Phase) -> Session:
        """The open suite, now known to be this runner's; a log may also start in the middle of one."""
        session = self.of(line.stream)
        if session is None or (not session.confirmed and phase not in ("marks", "reports")):
            return self.begin(line, lead, runner, phase)
        session.suite.runner = runner
        self.confirm(session)
        if session.phase != phase:
            session.phase, session.margin = phase, margin_of(lead)
            self._watch()
        return session

    def confirm(self, session: Session) -> None:
        if not session.confirmed:
            session.confirmed = True
            self.run.keep(self.run.suites, session.suite, "test suites")

    def count(self, session: Session, outcomes: Iterable[TestResult]) -> None:
        counts = session.suite.counts
        for outcome in outcomes:
            counts[outcome] += 1
            if outcome in ("failed", "errors"):
                session.bad_marks.append(outcome)
        session.suite.current = None
        if session.confirmed:
            self._fates.test_ended(session.stream, session.suite.place.line)

    def name_result(self, session: Session, test_id: str, outcome: TestResult | None, worker: str = "") -> str | None:
        """A verbose runner names a test's outcome, or None for a rerun. Returns the test that ran before it."""
        suite, previous = session.suite, session.latest.get(worker)
        if outcome is None:
            suite.rerun_ids.append(test_id)
        elif outcome != "skipped":
            session.latest[worker] = test_id
        if outcome == "passed" and len(suite.passed_ids) < MOST_PASSES_NAMED:
            suite.passed_ids.append(intern(test_id))
        return previous if previous != test_id else None

    def add_failure(self, session: Session, title: str, failure: Failure) -> Failure:
        self.run.keep(session.suite.failures, failure, "test failures")
        session.unexplained[title, failure.outcome].append(failure)
        session.by_id[failure.test_id, failure.outcome].append(failure)
        if title.endswith(".py"):
            session.by_file[without_folder(title)].append(failure)
        if " " in title:
            session.subtests[title.partition(" ")[0]].setdefault(title, failure)
        session.named[failure.outcome] += 1
        return failure

    def retract(self, session: Session, failure: Failure) -> None:
        """Take back the latest failure, whose heading has turned out to name no test."""
        key = failure.test_id, failure.outcome
        for failures in (session.suite.failures, session.unexplained[key], session.by_id[key]):
            if failures and failures[-1] is failure:
                failures.pop()
        session.named[failure.outcome] -= 1

    def count_named(self, session: Session) -> None:
        """A log that starts at the reports has no marks for the failures that they name."""
        session.suite.counts |= session.named

    def begin_report(self, session: Session, title: str, failure: Failure) -> Failure:
        """A report explains a failure that a verbose runner has named already."""
        named = session.unexplained[title, failure.outcome]
        while named and named[0].incident:
            del named[0]
        known = named[0] if named else self.add_failure(session, title, failure)
        known.place = failure.place
        self.count_named(session)
        session.reported, session.capture = known, ""
        self._fates.test_ended(session.stream, session.suite.place.line)
        return known

    def nest(self, session: Session) -> None:
        """A test ran this suite, so its results are left out of the Run."""
        if session.nested:
            return
        session.nested = True
        suites = self.run.suites
        for index in reversed(range(len(suites))):
            if suites[index] is session.suite:
                del suites[index]
                break

    def end(self, session: Session, counts: Counter[TestResult], ok: bool | None, last_line: int) -> None:
        suite = session.suite
        suite.counts, suite.ok, suite.finished, suite.current, suite.last_line = +counts, ok, True, None, last_line
        if suite.fault and suite.fault.kind == "usage" and suite.counts:
            suite.fault = None  # a test printed it, and the run went on
        if ok or session.nested:
            for failure in suite.failures:
                self._fates.passed_on_rerun(failure)
            suite.failures = []
        elif suite.runner == "pytest":
            _put_in_running_order(session)
        self._fates.test_ended(session.stream, suite.place.line)
        self._fates.process_replaced()
        self.drop(session)

    def drop(self, session: Session) -> None:
        self._open.pop(session.stream, None)
        self._fates.suite_closed(session)
        if session.nested and session.outer:
            self._open[session.outer.stream] = session.outer
            self._fates.suite_opened(session.outer)
        self._watch()

    def is_reporting(self, stream: Stream) -> bool:
        session = self.of(stream)
        return session is not None and session.is_reporting

    def is_replaying(self, stream: Stream) -> bool:
        """Whether pytest is showing what a test printed."""
        session = self.of(stream)
        return session is not None and bool(session.capture)

    def repeats_log(self, stream: Stream) -> bool:
        """pytest's "Captured log" holds records that stderr has shown already."""
        session = self.of(stream)
        return session is not None and session.capture == "log"

    def show_unfinished(
        self, line: Line, session: Session | None, outcomes: Iterable[TestResult], current: str | None = None
    ) -> None:
        """Count what a last line with no newline says, until peek(None) takes it back."""
        place = Place(self.context.source, line.number, line.stream.rank)  # context.place would record the rank
        suite = session.suite if session else Suite(place, "unittest")
        temporary = not (session and session.confirmed)
        self._peeked = suite, suite.current, temporary
        suite.unfinished, suite.current = Counter(outcomes), current
        if temporary:
            self.run.suites.append(suite)

    def peek(self, line: Line | None) -> bool:
        if line is None and self._peeked:
            suite, suite.current, temporary = self._peeked
            suite.unfinished, self._peeked = Counter(), None
            if temporary:
                self.run.suites[:] = [other for other in self.run.suites if other is not suite]
        return False

    def _watch(self) -> None:
        watches = self.context.watches
        for phase, (handler, beginning) in self._readers.items():
            margins = [session.margin for session in self._open.values() if session.phase == phase]
            if margins:
                watches[handler] = lines_beginning(beginning, margins)
            else:
                watches.pop(handler, None)


def _put_in_running_order(session: Session) -> None:
    """pytest reports all errors before any failure, and only its marks say which came first."""
    failures = session.suite.failures
    if Counter(session.bad_marks) == Counter(failure.outcome for failure in failures):
        queues = {kind: iter([each for each in failures if each.outcome == kind]) for kind in set(session.bad_marks)}
        session.suite.failures = [next(queues[kind]) for kind in session.bad_marks]

"""PyTorch's benchmark harness (benchmarks/dynamo): one header a model, and much later its verdict."""

import re

from ...model.incidents import Incident, Raised
from ...model.memory import MemoryReading
from ...model.suites import Failure, Suite, TestResult
from ..engine.context import Context, Family, at, spellings
from ..engine.line import Line
from ..engine.margin import is_prefix, lines_beginning, margin_of, torch_record
from ..errors.chains import choose_cause
from ..errors.fate import Fates
from ..errors.traceback_block import Announcement
from ..quoting import search_unquoted

_HEADER = re.compile(r"\b(?:cuda|cpu|xpu|mps|hpu) +(?:train|eval) +([A-Za-z][\w./-]*)(?: +|$)")
_FAILED = r"fail_accuracy|fail_to_run|not_bitwise_equivalent|eager_\w+_(?:OOM|fail|differ)"
_VERDICT = re.compile(
    rf"(?:(?P<failed>{_FAILED}|OOM|timeout)|(?P<skipped>pass_due_to_skip)|pass|\d+\.\d+x(?: p=[\d.]+| SAME)?)$"
)
_MAY_BE_VERDICT = r"pass|fail_|not_bit|eager_|OOM|timeout|\d+\.\d+x"
_FAILED_ALONE = re.compile(rf"\b(?:{_FAILED})$")
_WARMUP = re.compile(r"Backend \w+ failed in warmup\(\)")
_ACCURACY = re.compile(r"RMSE \(res-fp64\).*|Accuracy failed.*|Similarity score=.*")
_COMPILE_TIME = re.compile(r"time: (\d{1,9}\.\d{1,24})$")
_MEMORY = re.compile(r"memory: eager: (\d{1,9}\.\d{1,24}) GB, dynamo: (\d{1,9}\.\d{1,24}) GB")


class Harness(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fates = context.shared(Fates)
        self._suite: Suite | None = None
        self._margin = margin_of("")
        self._evidence: list[tuple[int, str]] = []
        self._tests_ended = self._fates.tests_ended  # as it was when the evidence was printed

    @at(*spellings(["cuda ", "cpu ", "cpu  ", "xpu  ", "mps  "], ["train ", "eval "]))
    def header(self, line: Line) -> None:
        found = _HEADER.search(line.text)
        if not found or not is_prefix(lead := line.text[: found.start()]) or line.incident:
            return
        # The harness pads the device to 4 columns and the mode to 5.
        if not re.match(r"(?:cuda|\w{3} ) (?:train|eval ) |\w+ \w+ \S+$", line.text[found.start() :]):
            return
        suite = self._opened(line)
        suite.current, suite.finished, self._margin, self._evidence = found[1], False, margin_of(lead), []
        self.context.watches[self._await_verdict] = lines_beginning(_MAY_BE_VERDICT, [self._margin])
        self._verdict(line, line.text[found.end() :])

    @at("fail_accuracy", "fail_to_run", "not_bitwise_equivalent", "eager_1st_run", "eager_2nd_run", "eager_two_runs")
    def failure_without_header(self, line: Line) -> None:
        found = _FAILED_ALONE.search(line.text[-400:])
        if found and is_prefix(line.text[: -len(found[0])]):
            self._opened(line)
            self._verdict(line, found[0])

    @at("RMSE (res-fp64)", "Accuracy failed", "Similarity score=")
    def accuracy(self, line: Line) -> None:
        """Evidence, never a verdict: tests that expect a mismatch print it too."""
        if found := _ACCURACY.search(line.text[:2000]):
            if self._tests_ended != self._fates.tests_ended:
                self._tests_ended, self._evidence = self._fates.tests_ended, []
            self._evidence = [*self._evidence[-5:], (line.number, found[0])]

    @at(" failed in warmup()")
    def warmup(self, line: Line) -> None:
        if found := search_unquoted(_WARMUP, line.text):
            incident = Incident(self.context.place(line), "benchmark", found[0])
            self._fates.process_died(incident, line)
            self.context.open(line.stream, Announcement(self.context, incident, 2), line)

    @at("memory: eager: ", "Compilation time: ")
    def totals(self, line: Line) -> None:
        if memory := _MEMORY.search(line.text):
            for name, gigabytes in zip(("eager", "compiled"), memory.groups(), strict=True):
                peak = round(float(gigabytes) * 1e9)
                reading = MemoryReading(self.context.place(line), "benchmark", name=name, peak_allocated=peak)
                self.run.keep(self.run.readings, reading, "memory readings")
        elif self._suite and not torch_record(line.text) and (took := _COMPILE_TIME.search(line.text)):
            self.run.health.seconds = (self.run.health.seconds or 0) + float(took[1])

    def _opened(self, line: Line) -> Suite:
        if self._suite is None:
            self._suite = Suite(self.context.place(line), "benchmark")
            self.run.keep(self.run.suites, self._suite, "test suites")
        return self._suite

    def _await_verdict(self, line: Line) -> bool:
        return line.incident is None and self._verdict(line, self._margin.body(line.text))

    def _verdict(self, line: Line, text: str) -> bool:
        suite, found = self._suite, _VERDICT.match(text)
        if suite is None or not found:
            return False
        outcome: TestResult = "skipped" if found["skipped"] else "passed"
        if found["failed"]:
            outcome = "failed"
            model = suite.current or "unnamed model"
            failure = Failure(self.context.place(line), model, model, outcome, self._incident(line, found[0]))
            self.run.keep(suite.failures, failure, "test failures")
        suite.counts[outcome] += 1
        suite.current, suite.finished, suite.ok, suite.last_line = None, True, not suite.failures, line.number
        self.context.watches.pop(self._await_verdict, None)
        self._fates.test_ended(line.stream, line.number)
        return True

    def _incident(self, line: Line, verdict: str) -> Incident:
        raised = self._fates.latest_pending(line.stream)
        if verdict != "fail_accuracy" and raised and raised.cause:
            raised.title = verdict
            self._fates.blamed_for_test(raised)
            return raised
        incident = Incident(self.context.place(line), "benchmark", verdict, [Raised(verdict, "", line.number)])
        incident.evidence, self._evidence = tuple(self._evidence), []
        choose_cause(incident)
        self._fates.test_failed(incident, line)
        return incident

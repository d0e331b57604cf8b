"""unittest: verbose lines, failure reports and the summary. Its dots are read in marks.py."""

import re
from collections import Counter
from itertools import islice
from sys import intern

from ...model.suites import Failure, TestResult
from ..engine.context import Context, Family, at
from ..engine.line import Line, clipped, count_in
from ..engine.margin import EVERY_LINE, is_prefix, is_quoted
from .marks import COUNTERS
from .sessions import MOST_PASSES_NAMED, Session, Suites

_VERDICTS: dict[str, TestResult] = {
    "ok": "passed",
    "FAIL": "failed",
    "ERROR": "errors",
    "skip": "skipped",
    "expected failure": "xfailed",
    "unexpected success": "xpassed",
    "UNEXPECTED SUCCESS": "xpassed",
}
_TOTALS: dict[str, TestResult] = {
    "failures": "failed",
    "errors": "errors",
    "skipped": "skipped",
    "expected failures": "xfailed",
    "unexpected successes": "xpassed",
}
_VERDICT = re.compile(
    r"(?:(ok|FAIL|ERROR|expected failure|unexpected success)|(skip)(?:ped ['\"].*|: .*))(?: \(\d+\.\d+s\))?$"
)
_TEST = r"(?<![\w.])(\w[\w.-]{0,500}) \((\w+(?:\.[\w<>-]+)+)\)"
_TEST_LINE = re.compile(rf"{_TEST}(?P<subtest> [(\[].*?[)\]])?(?: \.\.\.(?: |$)|$)")
_REPORT = re.compile(rf"\b(FAIL|ERROR|UNEXPECTED SUCCESS)(?: \[[\d.]+s\])?: (?:{_TEST}|(\w+) \((\w+)\))(?: [(\[].*)?$")
_RAN = re.compile(r"\bRan (\d{1,9}) tests? in (\d{1,9}\.\d{1,24})s$")
_RESULT = re.compile(r"\b(OK|FAILED|NO TESTS RAN)(?: \(([a-z =,\d]+)\))?$")
_COUNTER_LINE = re.compile(COUNTERS)
_FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")
_WORD = "A-Za-z0-9_"  # quicker than \w
_UNEVENTFUL_TEST = rf"test[{_WORD}]* \([{_WORD}]+\.[{_WORD}.]+\) \.\.\. (?:(?:{COUNTERS}.*(?<=\])\n)*ok|skipped '.*')"
_PASSED = re.compile(r"\n(test[^ ]*) \(([^)]+)\) \.\.\. (?!skipped ')")  # only splits what was checked
# What pip and apt print in brackets: a build file, or a version.
_NO_CLASS = re.compile(r"^\d|\.(?:py|toml|cfg)$")


class Unittests(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._suites = context.shared(Suites)
        self._suites.read_phase("unittest -v", self._await_verdict, "ok|FAIL|ERROR|skip|expected f|unexpected s")
        self._awaiting_result = 0  # suites between "Ran N" and their result

    @at(" ... ", " ...\n", " ...\r")
    def verbose(self, line: Line) -> bool:
        text = line.text
        if not (found := _TEST_LINE.search(text, 0, 2000)) or " ..." not in found[0]:
            return self._docstring(line)
        if not _is_test(found):
            return False
        lead = text[: found.start()]
        if not is_prefix(lead) or self._suites.is_reporting(line.stream) or (": " in text and _REPORT.search(text)):
            # Python 3.10 prints no verdict for a test whose subtest failed, and the next id lands on its line.
            if not (lead.endswith(" ... ") and (session := self._suites.of(line.stream))):
                return False
            lead = lead[: len(lead) - len(session.margin.body(lead))]
        session = self._suites.resume(line, lead, "unittest", "unittest -v")
        session.suite.current = _test_id(found[1], found[2])
        if text.find(" (", found.end()) > 0 and (later := _TEST_LINE.search(text, found.end(), 2000)):
            session.suite.current, found = _test_id(later[1], later[2]), later
        return self._verdict(session, line, text[found.end() :])

    @at("FAIL: ", "ERROR: ", "SUCCESS: ", "s]: test")
    def report(self, line: Line) -> bool:
        found = _REPORT.search(line.text[:4000])
        if not found or not is_prefix(lead := line.text[: found.start()]):
            return False
        name, where = found[2] or found[4], found[3] or found[5]
        if not (name.startswith("test") or name in _FIXTURES or self.context.line_above(line).endswith("=====")):
            return False
        session = self._suites.resume(line, lead, "unittest", "reports")
        test_id = _test_id(name, where)
        self._suites.begin_report(
            session, test_id, Failure(self.context.place(line), name, test_id, _VERDICTS[found[1]])
        )
        return True

    @at("from the base repo dir:")
    def rerun_hint(self, line: Line) -> None:
        self.context.watches[self._rerun_command] = EVERY_LINE

    @at("TEST SUITE EARLY TERMINATION")
    def early_termination(self, line: Line) -> None:
        if session := self._suites.of(line.stream):
            session.suite.note = "stopped early by a CUDA error, so the totals are partial"

    @at(" tests in ", " test in ")
    def total(self, line: Line) -> bool:
        found = _RAN.search(line.text)
        if not found or line.incident or is_quoted(line.text, found.start()):
            return False
        session = self._suites.of(line.stream)
        if session and session.suite.runner == "pytest":
            return False  # printed by a test
        session = self._suites.resume(line, line.text[: found.start()], "unittest", "reports")
        session.suite.seconds, session.reported = float(found[2]), None
        if session.ran is None:
            self._awaiting_result += 1
        session.ran = int(found[1])
        self.context.watches[self._result] = re.compile(rb"\n.*(?:OK|FAILED|NO TESTS RAN)")
        return True

    def peek(self, line: Line | None) -> bool:
        if line is None:
            return False
        session, found = self._suites.of(line.stream), _TEST_LINE.search(line.text, 0, 2000)
        if found and " ..." in found[0] and _is_test(found) and is_prefix(line.text[: found.start()]):
            current, rest = _test_id(found[1], found[2]), line.text[found.end() :]
        elif session and session.phase == "unittest -v" and session.suite.current:
            current, rest = session.suite.current, session.margin.body(line.text)
        else:
            return False
        if verdict := _VERDICT.match(rest):
            self._suites.show_unfinished(line, session, [_VERDICTS[verdict[1] or verdict[2]]])
        else:
            self._suites.show_unfinished(line, session, (), current)
        return not rest

    def _docstring(self, line: Line) -> bool:
        """A test's id then stands alone on the line before."""
        previous = self.context.line_above(line)
        found = _TEST_LINE.search(previous)
        if not found or not found[0].endswith(")") or not is_prefix(lead := previous[: found.start()]):
            return False
        if self._suites.is_reporting(line.stream) or not _is_test(found):
            return False
        session = self._suites.resume(line, lead, "unittest", "unittest -v")
        session.suite.current = _test_id(found[1], found[2])
        return self._verdict(session, line, line.text.rpartition(" ... ")[2])

    def _await_verdict(self, line: Line) -> bool:
        """A test's output pushes its verdict onto a line of its own."""
        session = self._suites.of(line.stream)
        if session is None or session.phase != "unittest -v":
            return False
        return self._verdict(session, line, session.margin.body(line.text))

    def _verdict(self, session: Session, line: Line, text: str) -> bool:
        test_id = session.suite.current
        found = _VERDICT.match(text) if test_id else None
        if not test_id or not found:
            return bool(_COUNTER_LINE.match(text))
        outcome = _VERDICTS[found[1] or found[2]]
        previous = self._suites.name_result(session, test_id, outcome)
        if outcome in ("failed", "errors", "xpassed"):
            failure = Failure(self.context.place(line), test_id.rpartition(".")[2], test_id, outcome, previous=previous)
            self._suites.add_failure(session, test_id, failure)
        in_bulk = not session.margin.pattern and line.stream not in self.context.blocks
        if in_bulk and (run := line.take_following("", _UNEVENTFUL_TEST)):
            self._count_in_bulk(session, f"\n{run}")
        self._suites.count(session, [outcome])
        return True

    def _count_in_bulk(self, session: Session, lines: str) -> None:
        if skipped := count_in(lines, "'\n"):
            session.suite.counts["skipped"] += skipped
        if passed := count_in(lines, "ok\n"):
            session.suite.counts["passed"] += passed
        self._name_passes(session, lines)

    def _name_passes(self, session: Session, lines: str) -> None:
        """Of tests that were taken in bulk, only the first few and the last one matter by name."""
        room = MOST_PASSES_NAMED - len(session.suite.passed_ids)
        for found in islice(_PASSED.finditer(lines), room):
            session.suite.passed_ids.append(intern(_test_id(found[1], found[2])))
        start = len(lines)
        while (start := lines.rfind("\ntest", 0, start)) >= 0:
            if found := _PASSED.match(lines, start):
                session.latest[""] = _test_id(found[1], found[2])
                return

    def _rerun_command(self, line: Line) -> None:
        del self.context.watches[self._rerun_command]
        session = self._suites.of(line.stream)
        if (
            session
            and session.reported
            and (command := re.search(r"(?:PYTORCH_\w+=\S+ )*python \S.*", clipped(line.text)))
        ):
            session.reported.rerun = command[0]

    def _result(self, line: Line) -> bool:
        session = self._suites.of(line.stream)
        found = _RESULT.search(line.text[-400:])
        if session is None or not found or (ran := session.ran) is None:
            return False
        self._awaiting_result -= 1
        if not self._awaiting_result:
            del self.context.watches[self._result]
        counts: Counter[TestResult] = Counter()
        for name, amount in re.findall(r"([a-z][a-z ]*)=(\d{1,9})", found[2] or ""):
            if name in _TOTALS:
                counts[_TOTALS[name]] = int(amount)
        counts["passed"] = max(0, ran - _tests_not_passed(counts, session.suite.failures))
        ok = found[1] == "OK" if ran or found[1] == "FAILED" else None
        self._suites.end(session, counts, ok, line.number)
        return True


def _is_test(found: re.Match[str]) -> bool:
    """Installers also print `name (a.b) ...`."""
    name, where = found[1], found[2]
    named_as_test = name.startswith("test") or name in (*_FIXTURES, "runTest") or where.endswith(f".{name}")
    return named_as_test and not _NO_CLASS.search(where)


def _test_id(name: str, where: str) -> str:
    """Python 3.10 prints only the class in the brackets."""
    return where if where.endswith(f".{name}") else f"{where}.{name}"


def _tests_not_passed(counts: Counter[TestResult], failures: list[Failure]) -> int:
    """The totals count each failed subtest and fixture, which "Ran N" does not."""
    tests = {failure.test_id for failure in failures if failure.name not in _FIXTURES}
    return counts.total() - (len(failures) - len(tests))

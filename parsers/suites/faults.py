"""What stops or fails a pytest run apart from its tests: Ctrl-C, a wrong command line, a coverage gate."""

import re

from ...model.suites import Fault, Suite
from ..engine.context import Context, Family, at, spellings
from ..engine.line import Line, clipped
from ..engine.margin import is_prefix
from .sessions import Suites

_STOPS = ("KeyboardInterrupt", "_pytest.outcomes.Exit", "Interrupted: ", "session-timeout: ")
_STOP = re.compile(rf"(?<!!)!+ (?:xdist\.dsession\.)?({'|'.join(_STOPS)}):? ?(.*?) ?!+$")
_EARLY_EXIT = re.compile(r"Exit: ([A-Za-z]\S* .+)")  # a lone word or a number is some other program's status
_USAGE_ERRORS = (
    "file or directory not found: ",
    "module or package not found: ",
    "not found: ",
    "found no collectors for ",
    "Wrong expression passed to '-",
    "Unknown config option: ",
    "Missing required plugins: ",
)
_USAGE = re.compile(rf"ERROR: (?!not found: (?!.*\.py))((?:{'|'.join(_USAGE_ERRORS)}).+)")
_COVERAGE = re.compile(r"(?:ERROR: )?Coverage failure: total of ([\d.]+) is less than fail-under=([\d.]+)$")
_REQUIRED_COVERAGE = re.compile(
    r"FAIL Required test coverage of (\d{1,3}(?:\.\d+)?)% not reached\. Total coverage: (\d{1,3}(?:\.\d+)?)%"
)


class SuiteFaults(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._suites = context.shared(Suites)

    @at(*spellings("! ", _STOPS), "! xdist.dsession.Interrupted: ")
    def stopped(self, line: Line) -> bool:
        """Under -q this may be the first sign of pytest."""
        found = _STOP.search(clipped(line.text))
        if not found or not self._is_pytests_own(line, found) or found[2].startswith("stopping after"):
            return False
        suite = self._suites.resume(line, line.text[: found.start()], "pytest", "reports").suite
        if found[1] == "KeyboardInterrupt" or "keyboard-interrupt" in found[2]:
            suite.note, suite.interrupted = "interrupted", True
        elif found[1] == "_pytest.outcomes.Exit":
            suite.note = f"stopped by pytest.exit: {found[2]}".rstrip(": ")
        elif "during collection" in found[2]:
            suite.note = "stopped after collection"
        else:
            suite.note = f"stopped early: {found[2]}"
        return True

    @at("\nExit: ")
    def early_exit(self, line: Line) -> None:
        """This line is all that pytest prints if `pytest.exit` is called before its session starts."""
        if line.number == 1 and (found := _EARLY_EXIT.match(clipped(line.text))):
            suite = Suite(self.context.place(line), "pytest", last_line=line.number)
            suite.note = f"stopped by pytest.exit: {found[1]}"
            self.run.keep(self.run.suites, suite, "test suites")

    @at(*spellings("ERROR: ", _USAGE_ERRORS))
    def usage_error(self, line: Line) -> None:
        found = _USAGE.search(clipped(line.text))
        if found and self._is_pytests_own(line, found):
            self._could_not_start(line, found[1])

    @at(": error: unrecognized arguments", ": error: argument ")
    def wrong_argument(self, line: Line) -> None:
        if "[file_or_dir]" in self.context.line_above(line) and not self._suites.is_replaying(line.stream):
            self._could_not_start(line, clipped(line.text.partition(": error: ")[2]))

    @at("Coverage failure: total of ")
    def coverage_failure(self, line: Line) -> None:
        found = _COVERAGE.search(clipped(line.text))
        if found and self._is_pytests_own(line, found):
            self._missed_coverage(line, found[1], found[2], by_pytest=found[0].startswith("ERROR"))

    @at("FAIL Required test coverage of ")
    def required_coverage(self, line: Line) -> None:
        """pytest-cov also prints this for a total that passes once it is rounded."""
        found = _REQUIRED_COVERAGE.search(line.text)
        if found and self._is_pytests_own(line, found) and round(float(found[2])) < float(found[1]):
            self._missed_coverage(line, found[2], found[1], by_pytest=True)

    def _is_pytests_own(self, line: Line, found: re.Match[str]) -> bool:
        quoted = line.incident is not None or self._suites.is_replaying(line.stream)
        return not quoted and is_prefix(line.text[: found.start()])

    def _could_not_start(self, line: Line, why: str) -> None:
        """It goes to stderr, so it may come before, within or after an empty run."""
        fault = Fault(self.context.place(line), "usage", why)
        session = self._suites.of(line.stream)
        latest = self.run.suites[-1] if self.run.suites else None
        if session and session.confirmed and session.suite.runner == "pytest":
            suite = session.suite
        elif latest and latest.place.source == fault.place.source and latest.finished and not latest.counts:
            suite = latest
        else:
            suite = Suite(fault.place, "pytest", finished=True, last_line=line.number)
            self.run.keep(self.run.suites, suite, "test suites")
        suite.fault = suite.fault or fault

    def _missed_coverage(self, line: Line, total: str, required: str, *, by_pytest: bool) -> None:
        fault = Fault(self.context.place(line), "coverage", f"coverage is {total}%, below the required {required}%")
        session = self._suites.of(line.stream)
        if session and session.confirmed:
            session.suite.fault = fault
        elif by_pytest:  # under -q, nothing so far has shown that this is pytest
            self._suites.resume(line, "", "pytest", "marks").suite.fault = fault
        else:
            gate = Suite(fault.place, "coverage", finished=True, last_line=line.number, fault=fault)
            self.run.keep(self.run.suites, gate, "test suites")

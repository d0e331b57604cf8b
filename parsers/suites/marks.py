"""Progress marks (`..F.s`), which have no newline, so that whatever a test prints is glued to them."""

import re

from ...model.job import Job
from ...model.suites import TestResult
from ..engine.context import Context, Family, at, spellings
from ..engine.line import Line
from ..engine.margin import is_prefix, margin_of
from ..engine.prefixes import KNOWN_PREFIX, TORCH_TAG
from .sessions import Session, Suites

# PyTorch's suites print these counters after every test.
COUNTERS = r"(?:frames|stats|inductor|unimplemented|aot_autograd|graph_break|inline_call|aten_mm_info|resumes) \[[(\]]"
# What output is known to start with: in `.E0509 19:03` the E is a log level, and in `EAUTOTUNE` a test error.
_KNOWN = (
    rf"AUTOTUNE |Autotun(?:e|ing) |{COUNTERS}|[VIWEC]\d{{4}} \d\d:|\[[WEI]\d{{0,4}} |{TORCH_TAG.before}\d"
    r"|S(?:ingle|ub)Process |Compiled module path|Traceback \(|File \"|Exception i[ng]|Fatal Python"
    r"|ERROR[: ]|WARNING[: ]|INFO[: ]|skipping cudagraphs|Triton |torch\.|Segmentation fault|terminate called"
)
_OUTCOMES: dict[str, TestResult] = {
    ".": "passed", "F": "failed", "E": "errors", "s": "skipped", "x": "xfailed", "u": "xpassed", "X": "xpassed",
}  # fmt: skip
_ALPHABETS = {"unittest": ".sEFxu", "pytest": ".sEFxXRu"}
_MARKS = {
    runner: re.compile(
        rf"(?!{_KNOWN})(?:([{marks}]+?)(?:(?P<known>(?={_KNOWN}))|$)"
        rf"|((?:[{marks}]*\.[EF]*|[EF]{{2,}})(?=[A-Z][a-z]{{2}})|[{marks}]*\.))"
    )
    for runner, marks in _ALPHABETS.items()
}
_FIRST_MARKS = re.compile(rf"(?<![^\s:\]|>)])[.sEFxu]+(?:{_KNOWN}|$|(?<=\.\.\.\.)|/\S+:\d+: \w*Warning: )")
_COUNT_SO_FAR = re.compile(r" +\[ *\d+/\d+\]$")
_DOT_BESIDE_LETTER = re.compile(r"\.[sEFxu]|[sEFxu]\.")
_KNOWN_PREFIX = re.compile(KNOWN_PREFIX)
_MAY_COUNT = re.compile(rf"(?!E\d{{4}} \d\d:)[.sEFxXRu]|{COUNTERS}")
_COUNTER_LINE = re.compile(rf"[.sEFxu]*{COUNTERS}")

# A suite that stays unconfirmed for this many lines was only some dots.
_MOST_UNCONFIRMED_LINES = 300


def outcomes_of(marks: str, runner: str) -> list[TestResult]:
    """pytest's `u` is a subtest and its `R` a rerun: neither is a result."""
    return [_OUTCOMES[mark] for mark in marks if mark in _OUTCOMES and (mark != "u" or runner == "unittest")]


def leading_marks(body: str, runner: str) -> tuple[str, bool]:
    """The marks that start a line, and whether the output glued to them proves that they are marks."""
    found = _MARKS[runner].match(body)
    marks = (found[1] or found[3]) if found and not body.startswith("... ") else ""
    return marks, bool(found) and found["known"] is not None and marks != "..."


class ResultMarks(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._suites = context.shared(Suites)
        self._suites.read_phase("marks", self._read, r"(?!stats \[|E\d{4} |File )[.sEFxXRu]")
        self._last_bare: tuple[Session, int] | None = None

    @at(
        *spellings([*".sEF"], ["AUTOTUNE ", "Autotune C", "frames [", "stats [", "inductor [", "Traceback ("]),
        *spellings([".E", ".W", ".I", "EE", "FE"], ["0", "1"]),
        *spellings("..", [*"sEFx"]),
        "....",
        "F..",
        "E..",
        ".F.",
        ".E.",
        ".s.",
        ".F\n",
        ".E\n",
        "Warning: ",
    )
    def first_marks(self, line: Line) -> None:
        """Nothing announces a unittest run."""
        if (
            self._suites.of(line.stream) is None
            and line.incident is None
            and (lead := _lead_of_marks(line)) is not None
        ):
            self._suites.begin(line, lead, "unittest", "marks", confirmed=False)
            self._read(line)

    def peek(self, line: Line | None) -> bool:
        if line is None:
            return False
        session = self._suites.of(line.stream)
        if session is None:
            lead = _lead_of_marks(line)
            body = "" if lead is None else line.text[len(lead) :]
        else:
            body = session.margin.body(line.text) if session.phase == "marks" else ""
        runner = session.suite.runner if session else "unittest"
        marks, proven = leading_marks(body, runner)
        if marks and (proven or (session and session.confirmed) or (marks == body and _suggests_suite(line, marks))):
            self._suites.show_unfinished(line, session, outcomes_of(marks, runner))
        return bool(marks) and marks == body

    def finish(self) -> None:
        """A log that ends on marks is a suite that was cut short, unless its job is known to have run no test."""
        if self.run.job and _succeeded_without_tests(self.run.job):
            return
        if self._last_bare and self._last_bare[1] == self.run.sources[self.context.source].lines:
            self._suites.confirm(self._last_bare[0])

    def _read(self, line: Line) -> bool:
        session = self._suites.of(line.stream)
        if session is None or session.phase != "marks":
            return False
        if not session.confirmed and line.number - session.last_number > _MOST_UNCONFIRMED_LINES:
            self._suites.drop(session)
            return False
        body = session.margin.body(line.text)
        if not _MAY_COUNT.match(body):  # most of the lines that other parsers ask for
            return False
        if body.endswith("]") and session.suite.runner == "pytest":
            body = _COUNT_SO_FAR.sub("", body[:2000])
        marks, proven = leading_marks(body, session.suite.runner)
        if marks and not body.endswith("%]"):
            session.last_number = line.number
            if proven:
                self._suites.confirm(session)
            elif marks == body and _suggests_suite(line, marks):
                self._last_bare = session, line.number
            self._suites.count(session, outcomes_of(marks, session.suite.runner))
        return bool(_COUNTER_LINE.match(body))


def _succeeded_without_tests(job: Job) -> bool:
    has_succeeded = job.ending is not None and job.ending.code == 0
    return has_succeeded and job.probe == "loaded" and not any(mark.kind == "test" for mark in job.marks)


def _suggests_suite(line: Line, marks: str) -> bool:
    """Of marks that end their line. Dots alone also follow ordinary words, so they count only after a known prefix."""
    if _DOT_BESIDE_LETTER.search(marks):
        return True
    return "...." in marks and bool(_KNOWN_PREFIX.fullmatch(line.text.removesuffix(marks).lstrip()))


def _lead_of_marks(line: Line) -> str | None:
    """What stands before a line's marks, if that is a prefix which the line before has too."""
    found = _FIRST_MARKS.search(line.text[:2000])
    if not found or not is_prefix(lead := line.text[: found.start()]):
        return None
    if lead.isspace() or (line.number > 1 and margin_of(lead).after(line.previous) is None):
        return None
    return lead if leading_marks(line.text[len(lead) :], "unittest")[0] else None

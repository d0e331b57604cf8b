"""The lines with which a log opens, by which a later launch of the same job is known."""

import re
from itertools import pairwise

from ..clocks import CLOCK, clock_in
from ..steps.lines import read_line

_MOST_LINES = 2  # each costs a search of the whole log
_SHORTEST_LITERAL = 8
_LONGEST_LINE = 1000

# The id of the job that prints it, and not of one that it submits or serves.
JOB_ID = re.compile(
    r"(?<!batch )(?<!ubmitted )(?<!ubmitting )(?<!rocessing )(?<!eceived )"
    r"(?:job|Job|JOB)[ _-]?(?i:id|number)?[ :=#<]{1,40}(\d{4,})\W*[A-Za-z]*"
)
_FRAME = re.compile(r'File ".*", line \d')
_ERROR = re.compile(
    r"Traceback \(|(?:Error|Exception|Interrupt)(?::|$)|ERROR|\berror:|[Ww]atchdog|above exception|Assertion `"
)
# A first launch often dies of these before it prints anything. Their messages have one line.
_ERROR_AT_START = re.compile(r"(?:ModuleNotFound|Import|Syntax|Indentation|Name)Error: ")
_TUNING_OR_TEST = re.compile(r"AUTOTUNE |[Aa]utotun(?:e|ing) |test\w* \(|::test")
_TABLE_ROW = re.compile(r"\s*[|+]")
# What may change between two launches: paths, quoted text, settings' values and numbers.
_VARYING = re.compile(r"(?<![^\s=(])[\w.~-]*/\S*|'[^']*'|(?<==)[\w.+-]+|\d+(?:[,.]\d+)*")
_WORD = re.compile(r"[^\W\d_]{2}")


class Opening:
    def __init__(self) -> None:
        self.is_learning = True
        self.literals: list[bytes] = []  # the longest fixed text of each line
        self.clocks_above = 0  # lines above the first, which have a clock and no words to search for
        self._shapes: list[str] = []
        self._in_error = False

    def learn(self, text: str) -> None:
        """From the log's first lines. Those of an error, or of a job at work, are printed again with no launch."""
        if _ERROR.search(text) or _FRAME.search(text):
            self._in_error = not _ERROR_AT_START.search(text)
        elif self._in_error or "%|" in text or "\N{REPLACEMENT CHARACTER}" in text:  # undecoded bytes are lost
            return
        elif says_nothing(text):
            if not self.literals and clock_in(text) is not None:
                self.clocks_above += 1
        elif _TUNING_OR_TEST.search(text) or is_step(text):
            self.is_learning = False
        elif (shape := _shape(text)) not in self._shapes:
            literal = max(shape.split("0"), key=len).strip()
            if (len(literal) >= _SHORTEST_LITERAL or JOB_ID.search(text)) and _WORD.search(literal):
                self._shapes.append(shape)
                self.literals.append(literal.encode())
                self.is_learning = len(self._shapes) < _MOST_LINES

    def index_of(self, text: str) -> int | None:
        """Which of the opening lines this one repeats, but for its clock and its settings."""
        shape = _shape(text)
        return self._shapes.index(shape) if shape in self._shapes else None


def is_step(text: str) -> bool:
    return any(
        line.step is not None or line.epoch is not None or any(figure.kind == "loss" for figure in line.form.figures)
        for line in read_line(text.rpartition("\r")[2])
    )


def says_nothing(text: str) -> bool:
    """A blank line, a rule, a table's row, or only a clock and a path."""
    return bool(_TABLE_ROW.match(text)) or not _WORD.search(_shape(text))


def without_stacks(texts: list[str]) -> list[str]:
    """The lines that say something, other than those of tracebacks."""
    return [
        text
        for above, text in pairwise(["", *texts])
        if not (_FRAME.search(above) or _FRAME.search(text) or _ERROR.search(text) or says_nothing(text))
    ]


def _shape(text: str) -> str:
    text = CLOCK.sub("0", text[:_LONGEST_LINE])
    job = JOB_ID.search(text)
    return _VARYING.sub("0", text[: job.end()] if job else text)  # a node's name may follow a job's id

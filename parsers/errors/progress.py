"""Signs that a job has gone on with its work. The step parser says what a step is; word lists judge other lines."""

import re
from collections.abc import Hashable, Iterator
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from ...model.steps import Form
from ..steps.lines import read_line
from ..steps.search import STEP_LINE


class Evidence(IntEnum):
    """What may follow an error to show that the job got past it, weakest first."""

    OUTPUT = 1  # a few ordinary lines
    STEP = 2  # one step
    PROGRESS = 3  # two steps, a table, a bar that moves, a server that comes up
    SAME_COUNTER = 4  # the counter from before the error, rising for more text than a buffer holds
    OUTLIVED = 5  # a test runner or a launcher around the process carries on


# A server's work, which has no counter.
_SERVING = re.compile(r"\d\.\d+ ?(?:tok(?:en)?s|samples|img|images)/s|\" 200\b|throughput")
_MILESTONE = re.compile(
    r"100%\||trial \d+ finished|startup complete|running on (?:local url|http)"
    r"|starting server|server is (?:fired up|ready)"
)
# An exit hook may print these after a crash too. "Job finished" is left out: a batch script always prints it.
_CLOSING = re.compile(
    r"\b(?:saved|saving) (?:model|checkpoint)|\b(?:training|run) (?:is )?(?:complete|finished|done)"
    r"|(?<!job )(?:completed|finished) successfully"
)
# What a dying job still prints: a tracker's summary, errors, clean-up, a bar's last redraw.
_DYING_OUTPUT = re.compile(
    r"wandb:|error|exception|fail|(?<!100)%\||warn|0x[0-9a-f]|kill|signal|terminat|exit|nccl|shut|clean|destroy|abort"
    r"|frame #|file \"|\bpid\b *:|rank +:|\[notice\] "
    # A server's front end answers monitors, and refuses requests, long after its engine has died.
    r"|/(?:health|metrics|ping|ready|live|stat|v1/models|get_\w+_info)\S* http/|http/[\d.]+\" [45]\d\d"
    r"|generation throughput: 0\.0 "
)
_DIGIT = re.compile(r"\d")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")

_SENTENCE_END = re.compile(r"[a-z`)]\.(?: [A-Z]|\s*$)")

_SHORTEST_PROSE = 60
_REPEATS_OF_A_STEP = 2  # one may be the end of the exception's own message
_REPEATS_OF_ANY_LINE = 5
_ORDINARY_LINES = 3


def _words(text: str) -> str:
    return text[-400:].rpartition("\r")[2].lower()


def shape_of(words: str) -> str:
    return "".join(_NUMBER.sub("", words).split())


class _Step(NamedTuple):
    form: Form
    position: Hashable  # what differs from one step to the next
    has_figures: bool  # beside its counter


@lru_cache(maxsize=16)
def _step_in(text: str) -> _Step | None:
    """Bars are left out, since one is drawn again as its process dies."""
    text = text.rpartition("\r")[2]
    if "%|" in text or not _DIGIT.search(text):
        return None
    if "loss" not in text and not STEP_LINE.is_in(text.encode(errors="replace")):  # both only save time
        return None
    for reading in read_line(text):
        figures = reading.form.figures
        counts = reading.epoch is not None or (reading.step is not None and reading.form.counter != "count")
        if counts or any(figure.kind == "loss" for figure in figures):
            position = reading.epoch, reading.step, reading.values
            return _Step(reading.form, position, has_figures=counts and bool(figures))
    return None


def may_be_dying(words: str, step: _Step | None = None) -> bool:
    """The name of a step's figure, such as `top1_error`, is no sign of trouble."""
    if step and step.has_figures:
        for figure in step.form.figures:
            words = words.replace(figure.name.lower(), "")
    return bool(_DYING_OUTPUT.search(words))


@lru_cache(maxsize=256)
def shows_work(text: str) -> bool:
    """Whether the line is a step, or some other sign that the job is at work."""
    words, step = _words(text), _step_in(text)
    is_work = step or _SERVING.search(words) or _MILESTONE.search(words) or _CLOSING.search(words)
    return bool(is_work) and not may_be_dying(words, step)


def is_prose(text: str) -> bool:
    """Whether the line is long and has a whole sentence, as the further lines of an error's message often do."""
    return len(text) >= _SHORTEST_PROSE and bool(_SENTENCE_END.search(text, 0, 1000))


def bar_counts(text: str) -> Iterator[tuple[int, int]]:
    """The count and the total of each redraw of a bar in the line."""
    for redraw in text.split("%|")[1:]:
        for reading in read_line(redraw.partition("|")[2].partition("\r")[0])[:1]:
            if reading.step is not None and reading.total is not None:
                yield reading.step, reading.total


class OutputSinceError:
    """What one stream has printed since its last error."""

    def __init__(self) -> None:
        self.ordinary_lines = 0
        self.has_step = False
        self.shows_progress = False
        # A loop prints the same words with other numbers.
        self._seen: dict[Hashable, set[Hashable]] = {}

    @property
    def goes_on(self) -> bool:
        return self.ordinary_lines >= _ORDINARY_LINES

    def read(self, text: str) -> None:
        words, step = _words(text), _step_in(text)
        is_dying = may_be_dying(words, step)
        # A counter that moves beside its figures is progress, whatever else the line says.
        if step and (step.has_figures or not is_dying):
            self._saw(step.form, step.position, _REPEATS_OF_A_STEP)
        if not words or is_dying:
            return
        if self.ordinary_lines or not is_prose(text):  # prose just below an error is likely its own message
            self.ordinary_lines += 1
        self.shows_progress |= bool(_MILESTONE.search(words))
        if step:
            self.has_step = True
            return
        serving = _SERVING.search(words)
        self.has_step |= bool(serving or _CLOSING.search(words))
        if serving:
            self._saw(shape_of(words[: serving.end()]), words, _REPEATS_OF_A_STEP)
        elif sum(map(str.isalpha, words[-40:])) > 3:
            message = words.rpartition("]")[2]  # ranks differ in the numbers of their prefixes
            self._saw(shape_of(message), message, _REPEATS_OF_ANY_LINE)

    def read_bar(self, text: str) -> None:
        """A bar that moves may not end its line for hours."""
        for count, total in bar_counts(text):
            self._saw(total, count, _REPEATS_OF_A_STEP)
            if self.shows_progress:
                break

    def _saw(self, shape: Hashable, instance: Hashable, enough: int) -> None:
        seen = self._seen.setdefault(shape, set())
        seen.add(instance)
        self.shows_progress |= len(seen) >= enough

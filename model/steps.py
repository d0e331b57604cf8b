"""Progress and figures, as a job printed them. Which of them are the training is for the analysis to say."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

EVERY_LOSS_STEPS = 1_000_000  # up to this many steps, every loss is read
EVERY_FIGURE_STEPS = 100_000  # and up to this many, every other figure

FigureKind = Literal[
    "loss",
    "loss term",  # one part of a loss: `kl_loss`
    "gradient norm",
    "loss scale",
    "skipped",  # steps left out for overflow
    "learning",  # another sign of training: a learning rate, an accuracy, a reward
    "step time",
    "step rate",
    "elapsed",  # since the training began
    "time",  # of what, its name does not say
    "memory",  # on the GPU
    "total steps",  # a setting, such as `max_iters`
    "total epochs",
    "other",
]
LOSSES: tuple[FigureKind, ...] = ("loss", "loss term")
TOTALS: tuple[FigureKind, ...] = ("total steps", "total epochs")
PACE_KINDS: tuple[FigureKind, ...] = ("step rate", "step time", "time")  # those that can say how fast a step is
ResultKind = Literal["score", "speed", "memory", "other", "duration"]  # the most telling first
# What the steps are read for, which decides how many lines are kept. The same values are read for each.
StepsFor = Literal["export", "charts", "summary"]
Phase = Literal["training", "validation", "other"]


class Figure(NamedTuple):
    """A named number."""

    name: str
    kind: FigureKind
    unit: Literal["", "s", "B", "%"] = ""  # values are converted to it
    validation: bool = False


class Form(NamedTuple):
    """What the lines of one print statement have in common."""

    counter: str  # "step", "iter", "bar", "count" for a bare 3/10, "at step" in a sentence; "" if there is none
    phase: Phase | None  # where the line's words say
    figures: tuple[Figure, ...]
    epoch_last: bool = False  # the epoch is printed after the step, as it is where steps are counted through
    shows_last_epoch: bool = False  # `Epoch 0/9` is the first of ten, not of nine
    overflow: bool = False  # the line says that a step was skipped
    waiting: str = ""  # the words of a line that says what the job waits for


class Sample(NamedTuple):
    """One line, or one redraw of a progress bar."""

    offset: int  # of its first byte in the log
    line: int
    rank: int | None
    process: str  # the tags in its prefix
    form: Form
    step: int | None
    total: int | None
    epoch: float | None
    epochs: int | None
    clock: float | None  # seconds: a bar's elapsed time, or the time in the prefix
    values: tuple[float | None, ...]  # one for each figure; None is NaN, which would equal nothing
    nth: int = 0  # of a loss that has no step: how many its print statement has printed, with this one

    def value(self, index: int) -> float:
        value = self.values[index]
        return math.nan if value is None else value


class Result(NamedTuple):
    """A named figure among a log's last lines."""

    name: str
    value: float
    text: str  # as printed, with its unit: "7/12", "613.2 tokens/s"
    kind: ResultKind
    line: int


class Closing(NamedTuple):
    """A line that says that the job is over."""

    words: str
    line: int
    ends_training: bool  # False if it speaks only of other work, which a training may do between its steps
    could_recur: bool = False  # some jobs print such words after each epoch


@dataclass
class StepLog:
    """The samples of one log, in order, and what its last lines say."""

    settled: list[Sample] = field(default_factory=list[Sample])  # only appended to
    newest: list[Sample] = field(default_factory=list[Sample])  # replaced as the log grows
    results: list[Result] = field(default_factory=list[Result])
    closing: Closing | None = None
    last_error: tuple[int, str] | None = None  # the log's last line and its number, if it tells of an error
    thinned: bool = False  # of the lines that were read, only the lows, highs and lasts are kept
    sampled: Literal["all", "all but losses"] | None = None  # the figures whose later values were not all read

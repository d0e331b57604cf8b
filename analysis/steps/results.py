"""What a run came to: the figures that it printed last, such as an evaluation's scores or a benchmark's time."""

import math
import re
from typing import NamedTuple, get_args

from ...model.place import Place
from ...model.run import Run
from ...model.steps import Result, ResultKind
from ..units import number
from .tracks import is_training_loss
from .training import Training
from .trainings import training_of

_KINDS: tuple[ResultKind, ...] = get_args(ResultKind)
_IN_USE = re.compile(r"peak|max|us(?:ed|age)|alloc|reserved", re.IGNORECASE)
_LINES_AFTER = 60  # figures that lie further above the end of a log are not what it came to


class PlacedResult(NamedTuple):
    place: Place
    result: Result


def results_of(run: Run) -> list[PlacedResult]:
    """The most telling first. Tests have results of their own kind."""
    if run.suites:
        return []
    training = training_of(run)
    found = max((_of_log(run, source, training) for source in run.steps), key=_worth, default=list[PlacedResult]())
    if training and not any(result.kind == "score" for _, result in found):
        found = [*_last_validation(training), *found]
    by_name = {each.result.name: each for each in found}
    lines = {each.place.line for each in found}

    def order(each: PlacedResult) -> tuple[int, int]:
        """Of adjacent lines the first is usually the main one; of lines that stand apart, the last."""
        start = each.place.line
        while start - 1 in lines:
            start -= 1
        return _KINDS.index(each.result.kind), -start

    return sorted(by_name.values(), key=order)


def _of_log(run: Run, source: int, training: Training | None) -> list[PlacedResult]:
    """A training's own lines are in its charts, and figures above its last step are older than it."""
    log, results = run.sources[source], run.steps[source].results
    if not results or log.lines - results[-1].line > _LINES_AFTER:
        return []
    if training:
        own = (training.place(group.samples[-1]) for group in training.groups if len(group.samples) > 1)
        places = (training.place(training.points[-1].sample), *own)
        last_step = max((place.line for place in places if place.source == source), default=0)
        results = [result for result in results if result.line > last_step and not _is_training_loss(result, training)]
    if all(result.kind == "memory" and not _IN_USE.search(result.name) for result in results):
        return []  # the size of a card or of a model
    if all(result.kind == "other" for result in results) and not _ends_log(results, log.lines):
        return []
    return [PlacedResult(Place(source, result.line, log.rank), result) for result in results]


def _is_training_loss(result: Result, training: Training) -> bool:
    """Such as an epoch's mean, which the last step's loss already stands for."""
    return any(figure.name == result.name and is_training_loss(figure) for figure in training.figures)


def _ends_log(results: list[Result], lines: int) -> bool:
    """Numbers with no name that we know may be settings, unless the job printed hardly anything after them."""
    return bool(results) and lines - results[-1].line <= 2


def _worth(results: list[PlacedResult]) -> tuple[int, int]:
    return sum(result.kind == "score" for _, result in results), len(results)


def _last_validation(training: Training) -> list[PlacedResult]:
    figures = [figure for figure in training.figures if figure.validation and figure.kind in ("learning", "loss")]
    # `validation` is put before a name by the words around it, which may be those of another test.
    losses = [figure for figure in figures if figure.kind == "loss"]
    guessed = [figure for figure in losses if figure.name.startswith("validation ")]
    if len(guessed) < len(losses):
        figures = [figure for figure in figures if figure not in guessed]
    latest = ((figure, training.latest(figure)) for figure in figures)
    return [
        PlacedResult(
            training.place(value.sample),
            Result(figure.name, value.value, number(value.value) + figure.unit, "score", value.sample.line),
        )
        for figure, value in latest
        if math.isfinite(value.value)
    ]

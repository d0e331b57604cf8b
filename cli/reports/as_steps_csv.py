"""One row for each figure at each step of the training."""

import csv
from collections.abc import Iterator
from heapq import merge
from typing import TextIO

from ...analysis.steps.training import Training, Value
from ...analysis.steps.trainings import training_of
from ...model.run import Run
from ...model.steps import Figure
from ...views.steps.words import sampling_note
from ..notices import say

_HEADER = ("line", "rank", "epoch", "step", "name", "value", "unit", "validation")


def write_steps(run: Run, stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(_HEADER)
    training = training_of(run)
    if training is None:
        return
    if note := sampling_note(run.steps[training.source]):
        say(note)
    for value, figure in merge(*(_values(training, figure) for figure in training.figures), key=_offset):
        sample = value.sample
        epoch = training.point_at(sample.offset).epoch if sample.epoch is None else sample.epoch
        # A name starts with a letter or an underscore, so a spreadsheet takes none for a formula.
        reading = figure.name, value.value, figure.unit, figure.validation
        writer.writerow((sample.line, sample.rank, _plain(epoch), _plain(value.step), *reading))


def _values(training: Training, figure: Figure) -> Iterator[tuple[Value, Figure]]:
    return ((value, figure) for value in training.values(figure))


def _offset(row: tuple[Value, Figure]) -> int:
    return row[0].sample.offset


def _plain(count: float | None) -> str:
    return "" if count is None else f"{count:.15g}"

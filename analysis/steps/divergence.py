"""A loss or a gradient norm that has stopped being a number."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from heapq import merge
from itertools import groupby, takewhile
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from ...model.place import Place
from ...model.run import Run
from ...model.steps import Figure, Form, Sample
from .tracks import is_training_loss
from .training import Training
from .trainings import all_trainings

READINGS = 5  # in a row, before a state counts as lasting
_EPOCHS = 3  # or one in each of so many
_MANY_STEPS = 100  # or that many readings of the loss, over so many steps
# A loss scaler may skip this many steps at the start, as it halves its first scale of 65,536.
_SCALER_STEPS = 17
_LEARNT = 0.9  # a loss below this share of the first one shows that the model learns
_WHOLE_NORM = re.compile(r"(?:total.)?grad(?:ient)?.?norm", re.IGNORECASE)


class Streak(NamedTuple):
    """Consecutive readings that are not finite."""

    x: float  # of the first
    step: float  # as printed
    first: Sample
    readings: int
    figure: Figure  # as of the last
    value: float
    last_good: Sample | None  # the reading before it


class Divergence(NamedTuple):
    training: Training
    streak: Streak
    excuse: Literal["test", "sweep", "scaler", "learning"] | None

    @property
    def fatal(self) -> bool:
        return self.excuse is None

    @property
    def place(self) -> Place:
        return self.training.place(self.streak.first)


_ends: WeakKeyDictionary[Training, list[Streak | None]] = WeakKeyDictionary()


def divergence(run: Run) -> Divergence | None:
    """A streak that has lasted, and with which a training ends."""
    trainings = all_trainings(run)
    if not any(training.tracks.not_finite for training in trainings):
        return None
    lasting: list[tuple[Training, Streak]] = []
    for training in trainings:
        for streak in _trial_ends(training):
            if streak and _has_lasted(training, streak) and not _scale_is_falling(training, streak):
                lasting.append((training, streak))
    if not lasting:
        return None
    training, streak = min(lasting, key=lambda found: found[1].x)
    if _is_in_test(run, training.place(streak.first)):
        return Divergence(training, streak, "test")
    if any(_is_finite_trial(run, other, training, streak) for other in trainings):
        return Divergence(training, streak, "sweep")
    is_early = streak.step <= 1 and training.points[-1].x < _SCALER_STEPS and not training.track.counts_epochs
    if is_early and _is_norm_alone(streak):
        return Divergence(training, streak, "scaler")
    return Divergence(training, streak, "learning" if _learns_all_the_same(training, streak) else None)


def _has_lasted(training: Training, streak: Streak) -> bool:
    first, last = training.point_at(streak.first.offset), training.points[-1]
    first_epoch, last_epoch = (first.step, last.step) if training.track.counts_epochs else (first.epoch, last.epoch)
    epochs = 0 if first_epoch is None or last_epoch is None else last_epoch - first_epoch + 1
    is_long = not _is_norm_alone(streak) and last.x - streak.x >= _MANY_STEPS
    return streak.readings >= (_EPOCHS if is_long else READINGS) or min(streak.readings, epochs) >= _EPOCHS


def _is_finite_trial(run: Run, other: Training, training: Training, streak: Streak) -> bool:
    """Trials of a sweep run one script from one start. An earlier stage, or a copy that was cut short, is none."""
    if None not in _trial_ends(other) or other.loss is None:
        return False
    if other is training:
        return True
    same_script = other.points[0].sample.form == training.points[0].sample.form and other.loss == training.loss
    same_steps = other.points[0].step == training.points[0].step and other.points[-1].x >= streak.x
    return same_script and same_steps and run.sources[other.source].rank is None


def final_streak(training: Training) -> Streak | None:
    """The streak with which the training ends, however short."""
    return _trial_ends(training)[-1]


def not_finite(training: Training, sample: Sample) -> tuple[Figure, float] | None:
    """The loss or gradient norm of this sample that is not finite."""
    for indexes in _watched(sample.form, training.loss):
        values = [math.nan if (value := sample.values[index]) is None else value for index in indexes]
        if not any(map(math.isfinite, values)):
            return sample.form.figures[indexes[0]], values[0]
    return None


@lru_cache(maxsize=256)
def _watched(form: Form, loss: Figure | None) -> list[tuple[int, ...]]:
    """Sets of figures, by index. Each needs one finite member, since one term of several may be NaN by design."""
    figures = list(enumerate(form.figures))
    losses = tuple(index for index, each in figures if (each == loss if loss else is_training_loss(each)))
    norms = [(index,) for index, each in figures if each.kind == "gradient norm" and not each.validation]
    norms = [norm for norm in norms if _WHOLE_NORM.fullmatch(form.figures[norm[0]].name)] or norms
    return [losses, *norms] if losses else norms


def _trial_ends(training: Training) -> list[Streak | None]:
    """For each trial, the streak that it ends with."""
    if training not in _ends:
        starts = _trial_starts(training) if training.tracks.not_finite else [0]
        bounds = zip(starts, [*starts[1:], math.inf], strict=True)
        _ends[training] = [_streak_before(training, start, end) for start, end in bounds]
    return _ends[training]


def _streak_before(training: Training, start: int, end: float) -> Streak | None:
    if not training.tracks.not_finite:
        return None
    bad_steps: list[Sample] = []
    last_good = None
    samples = takewhile(lambda sample: sample.offset >= start, _backwards(training, end))
    for _, at_step in groupby(samples, lambda sample: (training.position(sample)[0], sample.epoch)):
        printed = list(at_step)
        bad = [sample for sample in printed if not_finite(training, sample)]
        if not bad:
            last_good = printed[0]
            break
        bad_steps.append(bad[-1])
    if not bad_steps:
        return None
    first = bad_steps[-1]
    if len(bad_steps) > 1 and _is_known_finite_later(training, first, bad_steps[-2]):
        first = bad_steps[-2]
    found = not_finite(training, bad_steps[0])
    assert found is not None
    return Streak(*training.position(first), first, len(bad_steps), *found, last_good)


def _backwards(training: Training, end: float) -> Iterator[Sample]:
    def before_end(samples: list[Sample]) -> Iterator[Sample]:
        return map(samples.__getitem__, reversed(range(bisect_left(samples, end, key=lambda each: each.offset))))

    lists = [before_end(group.samples) for group in training.groups if _watched(group.form, training.loss)]
    return merge(*lists, key=lambda sample: -sample.offset)


def _is_known_finite_later(training: Training, first: Sample, second: Sample) -> bool:
    """A bar's count lags behind its loss. A line may show that steps past that count were still finite."""
    if not training.track.is_bar or first.step is None or second.step is None:
        return False
    return any(
        first.step < (sample.step or 0) < second.step and sample.offset < first.offset
        for key in training.track.separate_losses
        for sample in training.tracks.groups[key].samples
        if not not_finite(training, sample)
    )


def _trial_starts(training: Training) -> list[int]:
    """Offsets in the log. When the counter starts again, a loss back near its first value means a new trial."""
    if training.loss is None or training.points[-1].restarts == 0:
        return [0]
    starts = [0]
    opening = closing = math.nan
    values = training.series(training.loss)
    for _, since_restart in groupby(values, lambda value: training.point_at(value.sample.offset).restarts):
        stretch = list(since_restart)
        first = stretch[0].value
        if stretch[0] is values[0]:
            opening = first
        elif math.isfinite(first) and not abs(first - closing) <= abs(first - opening):  # true for a NaN closing
            starts.append(stretch[0].sample.offset)
            opening = first
        closing = stretch[-1].value
    return starts


def _is_norm_alone(streak: Streak) -> bool:
    return streak.figure.kind == "gradient norm"


def _learns_all_the_same(training: Training, streak: Streak) -> bool:
    """A norm that is averaged over many steps is NaN whenever a loss scaler skips one of them."""
    if not _is_norm_alone(streak) or training.loss is None:
        return False
    losses = training.series(training.loss)
    if len(losses) < READINGS or losses[0].x < streak.x or losses[-1].x - losses[0].x < 2 * len(losses):
        return False
    return all(0 < each.value < _LEARNT * losses[0].value for each in losses[-2:])


def _scale_is_falling(training: Training, streak: Streak) -> bool:
    if not _is_norm_alone(streak):
        return False
    scales = [
        sample.values[0] for sample in training.tracks.notices if sample.offset > streak.first.offset and sample.values
    ]
    for figure in training.figures:
        if figure.kind == "loss scale":
            scales = [value.value for value in training.series(figure) if value.sample.offset >= streak.first.offset]
    return is_falling([scale for scale in scales if scale is not None])


def is_falling(scales: list[float]) -> bool:
    """Whether a loss scale is still on its way down. A scaler may try one scale twice."""
    return len(scales) > 1 and 1 < scales[-1] < scales[max(0, len(scales) - 3)]


def _is_in_test(run: Run, place: Place) -> bool:
    for suite in run.suites:
        # unittest prints nothing before its first test's output.
        began = suite.place.line <= place.line or suite.runner == "unittest"
        if suite.place.source == place.source and began and (suite.last_line or place.line) >= place.line:
            return True
    return False

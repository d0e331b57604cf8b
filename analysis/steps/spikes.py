"""Losses that stand far outside a training's own noise."""

import math
from collections.abc import Iterator, Sequence

from .training import CHART_POINTS, Training, Value

_BEFORE = 30  # values, which show the level and the noise
_LEAST_BEFORE = 8
_TIMES_THE_NOISE = 6
_LEAST_RISE = 0.1  # of the level; and of the whole fall, since a loss near zero often jumps tenfold


def loss_spikes(training: Training) -> list[Value]:
    """The highest value of each."""
    return list(_spikes(training.charted(training.loss, CHART_POINTS))) if training.loss else []


def _spikes(losses: Sequence[Value]) -> Iterator[Value]:
    finite = [each for each in losses if math.isfinite(each.value)]
    values = [each.value for each in finite]
    fall = values[0] - min(values) if values else 0
    index = _LEAST_BEFORE
    while index < len(values):
        end = index
        if (
            values[index] > max(values[max(0, index - _BEFORE) : index - 2]) + _LEAST_RISE * fall / 2
        ):  # a quick test first
            before = sorted(values[max(0, index - _BEFORE) : index])
            level, noise = before[len(before) // 2], before[-2] - before[1]
            limit = level + max(_TIMES_THE_NOISE * noise, _LEAST_RISE * max(abs(level), fall))
            while end < len(values) and values[end] > limit:
                end += 1
        if end > index:
            yield max(finite[index:end], key=lambda each: each.value)
        index = end + 1

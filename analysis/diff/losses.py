"""The two runs' loss curves, over the steps that both ran."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from ..steps.training import Training
from ..units import number
from .change import Change, Curves

LOSS = "loss at"

# Seeds differ by far more than one curve's noise, so only a gross loss fails.
_GROSS_RATIO = 2
_GROSS_SHARE_OF_FALL = 0.1
_LAST_SHARE = 0.1  # of the steps
_LEAST_LAST_VALUES = 3
_APART = 0.05
_TIMES_THE_NOISE = 2
_NEARBY = 2  # values on each side, of which the median is taken
_MOST_POINTS = 3072

Points = Sequence[tuple[float, float]]


def loss_changes(a: Training, b: Training) -> Iterator[Change]:
    if a.loss is None or b.loss is None or not (a.loss.name == b.loss.name or a.loss.kind == b.loss.kind == "loss"):
        return
    whole_a, whole_b = _finite_losses(a), _finite_losses(b)
    if not (whole_a and whole_b):
        return
    start, end = max(whole_a[0][0], whole_b[0][0]), min(whole_a[-1][0], whole_b[-1][0])
    old, new = ([point for point in whole if start <= point[0] <= end] for whole in (whole_a, whole_b))
    if not (old and new):
        return
    step = max({x for x, _ in old} & {x for x, _ in new}, default=end)
    was, now = number(_value_at(whole_a, step)), number(_value_at(whole_b, step))
    name = f"{LOSS} {b.noun} {step:,.0f}"
    parted = _parting(whole_a, new)
    if was == now and parted is None:
        yield Change("step", "same", name, was, now)
        return
    before, after = _final_level(old), _final_level(new)
    fall = whole_a[0][1] - before
    is_gross = after > 0 and after > _GROSS_RATIO * before and after - before > _GROSS_SHARE_OF_FALL * max(0, fall)
    why = "" if parted is None else f"the curves part at {b.noun} {parted:,.0f}"
    curves = Curves(whole_a, whole_b, b.noun, parted) if len(old) > 2 and len(new) > 2 else None
    yield Change("step", "worse" if is_gross else "changed", name, was, now, why, curves=curves)


def _finite_losses(training: Training) -> Points:
    """By step, counted through every epoch. Of a step that was run again, the later value."""
    assert training.loss is not None
    values = {each.x: each.value for each in training.charted(training.loss, _MOST_POINTS)}
    return sorted(point for point in values.items() if math.isfinite(point[1]))


def _value_at(points: Points, x: float) -> float:
    """The two runs may print at different steps."""
    index = min(bisect_left(points, (x,)), len(points) - 1)
    (x0, y0), (x1, y1) = points[max(0, index - 1)], points[index]
    return y1 if x1 <= x or x0 == x1 else y0 + (y1 - y0) * (x - x0) / (x1 - x0)


def _final_level(points: Points) -> float:
    since = points[-1][0] - _LAST_SHARE * (points[-1][0] - points[0][0])
    count = max(sum(x >= since for x, _ in points), min(_LEAST_LAST_VALUES, len(points) // 4), 1)
    return median(y for _, y in points[-count:])


def _parting(a: Points, b: Points) -> float | None:
    """The step from which B stays on one side of A, and further from it than noise would take it."""
    levels = [_value_at(a, x) for x, _ in b]
    gaps = [y - level for (_, y), level in zip(b, levels, strict=True)]
    noise = median(abs(after - before) for before, after in pairwise(gaps)) if len(gaps) > 1 else 0
    side = math.copysign(1, median(gaps[-_LEAST_LAST_VALUES:]))

    def is_apart(index: int, gap: float) -> bool:
        return side * gap > max(_APART * abs(levels[index]), _TIMES_THE_NOISE * noise)

    start = len(gaps)
    while start and is_apart(start - 1, median(gaps[max(0, start - 1 - _NEARBY) : start + _NEARBY])):
        start -= 1
    first = next((index for index in range(start, len(gaps)) if is_apart(index, gaps[index])), None)
    return b[first][0] if first is not None and len(gaps) - first >= min(_LEAST_LAST_VALUES, len(gaps)) else None

"""The training in the two runs: its true step time, its loss, and how far it got."""

from collections.abc import Iterator

from ...model.run import Run
from ..steps.pace import READINGS_FOR_A_SPREAD, speed_of, steady_step_time
from ..steps.trainings import training_of
from ..steps.troubles import slowdown
from ..steps.typical import StepTime
from ..units import duration
from .change import Change, Effect
from .losses import loss_changes
from .results import result_changes

STEP_TIME = "step time"

_SAME = 0.02
_LEAST_LIMIT = 0.05  # one run's spread does not show how far the next run of the same job may drift
_LIMIT_WITHOUT_SPREAD = 0.5


def step_changes(a: Run, b: Run) -> Iterator[Change]:
    yield from result_changes(a, b)
    old, new = training_of(a), training_of(b)
    if old and new and old.noun != new.noun:
        return  # one counts steps, and the other only epochs
    if (before := steady_step_time(a)) and (after := steady_step_time(b)):
        yield _step_time_change(before, after)
    if not (old and new):
        return
    yield from loss_changes(old, new)
    reached_before, reached_after = old.points[-1].x, new.points[-1].x
    if reached_after < reached_before:
        yield Change("step", "changed", f"last {new.noun}", f"{reached_before:,.0f}", f"{reached_after:,.0f}")
    # The step time is that of the later half, so it may not show a slowdown near the end.
    slower = slowdown(b, new, speed_of(b, new))
    if slower and not slowdown(a, old, speed_of(a, old)):
        since = f"{slower.after / slower.before:.1f}× since {new.noun} {slower.step:,.0f}"
        yield Change("step", "changed", "slowdown", "not seen", since, place=slower.place)


def _step_time_change(before: StepTime, after: StepTime) -> Change:
    faster, slower = sorted((before.seconds, after.seconds))
    if before.spread is None or after.spread is None or min(before.readings, after.readings) < READINGS_FOR_A_SPREAD:
        limit = _LIMIT_WITHOUT_SPREAD
        why = f"too few readings to know its spread, so up to {limit:.0%} is taken for noise"
    else:
        limit = max(_LEAST_LIMIT, (before.spread + after.spread) / faster)
        why = f"its spread is ±{before.spread / before.seconds:.1%} in A and ±{after.spread / after.seconds:.1%} in B"
    gap = slower / faster - 1
    effect: Effect = "same" if gap <= _SAME else "inconclusive"
    if gap > limit:
        effect = "worse" if after.seconds > before.seconds else "better"
    was, now = duration(before.seconds, 3), duration(after.seconds, 3)
    return Change("step", effect, STEP_TIME, was, now, "" if effect == "same" else why, after.seconds / before.seconds)

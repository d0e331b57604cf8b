"""Did the change make it faster, and can the two runs tell? The most direct evidence decides."""

from typing import Literal, NamedTuple

from ...model.run import Run
from ..steps.clocks import furthest_counted
from ..steps.trainings import training_of
from ..tuning.payoff import is_warm
from ..units import counted, joined
from .change import Change, moved_by
from .compiles import RECOMPILE_LIMIT
from .kernels import MEDIAN_KERNEL, Kernels
from .losses import LOSS
from .steps import STEP_TIME

Speed = Literal["faster", "slower", "mixed", "same", "unknown"]


class SpeedAnswer(NamedTuple):
    speed: Speed
    text: str


def why_incomplete(a: Run, b: Run, kernels: Kernels, *, same_tests: bool) -> str | None:
    """B did not do what A did, so nothing can have got worse in it."""
    if not same_tests:
        return "B ran none of A's tests"
    if kernels.only_before and not kernels.compared:
        if is_warm(b) and not (b.job and b.job.cold):
            return "B timed none of A's kernels: its cache was warm, and inductop run --cold tunes again"
        return "B timed none of A's kernels"
    return "A has steps, and B has none" if _has_steps(a) and not _has_steps(b) else None


def _has_steps(run: Run) -> bool:
    return bool(training_of(run) or furthest_counted(run))


def answer(changes: list[Change], kernels: Kernels) -> SpeedAnswer:
    """A wrong result comes first, since speed means nothing beside it."""
    found = _speed(changes, kernels)
    loss = next((change for change in changes if change.effect == "worse" and change.name.startswith(LOSS)), None)
    if loss is None:
        return found
    text = joined(f"B's loss is far worse: {loss.after}, against {loss.before}", loss.why)
    return SpeedAnswer(found.speed, text if found.speed == "unknown" else f"{text}. {found.text}")


def _speed(changes: list[Change], kernels: Kernels) -> SpeedAnswer:
    step = next((change for change in changes if change.name == STEP_TIME and change.subject == "step"), None)
    if step and step.effect != "inconclusive":
        return _from_step_time(step)
    if found := _from_kernels(kernels):
        return found
    limits = [change for change in changes if change.subject == "compile" and change.name.startswith(RECOMPILE_LIMIT)]
    if any(change.effect == "worse" for change in limits):
        return SpeedAnswer("slower", "B is probably slower: it reached the recompile limit, and A did not")
    if limits:
        return SpeedAnswer("faster", "B is probably faster: it no longer reaches the recompile limit")
    if step:
        return SpeedAnswer("unknown", f"A step takes {step.after} in B and {step.before} in A, which may be noise")
    if kernels.timed:
        median = f": the median one moved by {moved_by(kernels.median)}" if kernels.median else ""
        return SpeedAnswer("same", f"No kernel is faster or slower beyond noise{median}")
    if any(change.subject == "profile" for change in changes):
        return SpeedAnswer(
            "unknown", "Nothing shows whether B is faster: both have a profile, but no step is timed in both"
        )
    return SpeedAnswer("unknown", "Nothing shows whether B is faster: no step or kernel is timed in both runs")


def _from_step_time(step: Change) -> SpeedAnswer:
    times = f"a step takes {step.after}, against {step.before}"
    if step.effect == "same" or not step.ratio:
        return SpeedAnswer("same", f"B is as fast as A: {times}")
    speed = "slower" if step.effect == "worse" else "faster"
    return SpeedAnswer(speed, f"B is {_by_how_much(step.ratio)}: {times}")


def _by_how_much(ratio: float) -> str:
    """From B's time over A's."""
    factor, word = (ratio, "slower") if ratio > 1 else (1 / ratio, "faster")
    return f"{factor:.1f}× {word}" if factor >= 2 else f"{factor - 1:.0%} {word}"


def _from_kernels(kernels: Kernels) -> SpeedAnswer | None:
    if kernels.median and any(change.name == MEDIAN_KERNEL for change in kernels.changes):
        speed = "slower" if kernels.median > 1 else "faster"
        return SpeedAnswer(speed, f"B's median kernel is {_by_how_much(kernels.median)}")
    slower, faster = (sum(change.effect == effect for change in kernels.changes) for effect in ("worse", "better"))
    of_all = f"of {counted(kernels.compared, 'kernel')}"
    if slower and faster:
        return SpeedAnswer("mixed", f"B is slower in {slower:,} and faster in {faster:,} {of_all}")
    if slower:
        return SpeedAnswer("slower", f"B is slower in {slower:,} {of_all}")
    return SpeedAnswer("faster", f"B is faster in {faster:,} {of_all}") if faster else None

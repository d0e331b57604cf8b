"""Figures and progress, in words."""

import math

from ...analysis.steps.ending import OtherWork
from ...analysis.steps.progress import StepProgress
from ...analysis.steps.tracks import is_training_loss
from ...analysis.steps.training import Training, unmasked
from ...analysis.units import duration, joined, number, size
from ...model.steps import EVERY_FIGURE_STEPS, EVERY_LOSS_STEPS, Figure, Result, StepLog

_WORTH_TWO_RATES = 1.1
RESULTS_IN_A_VERDICT = 3
_TERMS_IN_A_VERDICT = 2
_SECONDS = Figure("time", "time", "s")


def amount(figure: Figure, value: float, digits: int = 4) -> str:
    """A value with its unit."""
    if not math.isfinite(value):
        return number(value)
    if figure.unit == "B":
        return size(value)
    if figure.unit == "s":
        return duration(value, 3 if value < 1 else 2)
    return number(value, digits) + figure.unit


def sampling_note(log: StepLog) -> str | None:
    if log.sampled == "all":
        return f"sampled: the loss after {EVERY_LOSS_STEPS:,} steps, other figures after {EVERY_FIGURE_STEPS:,}"
    return f"figures other than the loss are sampled after {EVERY_FIGURE_STEPS:,} steps" if log.sampled else None


def step_number(step: float) -> str:
    return f"{step:,.0f}" if step == int(step) else f"{step:g}"


def at_step(training: Training, step: float) -> str:
    """`step 1,200`, or `epoch 3` where nothing finer is counted."""
    return f"{training.noun} {step_number(step)}"


def rate_noun(training: Training | None) -> str:
    """As in tqdm's `it/s`."""
    return "epoch" if training and training.noun == "epoch" else "it"


def rate(training: Training | None, seconds: float) -> str:
    noun = rate_noun(training)
    if seconds <= 1:
        return f"{number(1 / seconds, 3)} {noun}/s"
    return f"{number(seconds, 3)} s/{noun}"


def position(training: Training) -> str:
    """As in `epoch 2 of 10, step 390 of 780`."""
    words = _of(training.noun, training.step, training.total)
    track = training.track
    if training.epoch_begun is not None:
        return f"the start of {_of('epoch', training.epoch_begun, track.epochs)}"
    if track.epoch is not None and training.is_per_epoch:
        return f"{_of('epoch', track.epoch, track.epochs)}, {words}"
    return words


def _of(noun: str, count: float, total: int | None) -> str:
    return f"{noun} {step_number(count)}" + (f" of {total:,}" if total else "")


def time_left(progress: StepProgress) -> str | None:
    training = progress.training
    if training is None or not progress.seconds_left:
        return None
    within = " in this epoch" if training.is_per_epoch and training.epochs_left is None else ""
    return f"{duration(progress.seconds_left)} left{within}"


def latest_loss(training: Training) -> str | None:
    """Or the first terms, where their sum is not printed."""
    if training.loss is None:
        terms = [figure for figure in training.figures if is_training_loss(figure)][:_TERMS_IN_A_VERDICT]
        return joined(*(f"{term.name} {number(training.latest(term).value)}" for term in terms)) or None
    name = "loss" if training.loss.kind == "loss" else training.loss.name
    return f"{name} {number(unmasked(training.latest(training.loss)).value)}"


def pace(progress: StepProgress) -> str | None:
    """The true rate, and the typical step's where stalls set the two apart."""
    if not progress.speed.seconds:
        return None
    words, typical = rate(progress.training, progress.speed.seconds), typical_pace(progress)
    return f"{words} ({typical})" if typical else words


def typical_pace(progress: StepProgress) -> str | None:
    speed = progress.speed
    if speed.seconds and speed.typical and speed.seconds > _WORTH_TWO_RATES * speed.typical:
        return f"typically {rate(progress.training, speed.typical)}"
    return None


def stall_words(progress: StepProgress) -> str | None:
    """As in `a stall of 4.6 s every 40 steps takes 65% of the time`."""
    stall, training = progress.speed.stall, progress.training
    if stall is None:
        return None
    what = "validation" if training and training.validates_between(stall.last.start, stall.last.end) else "a stall"
    every = f"{'every' if stall.is_exact else 'about every'} {step_number(stall.period)}"
    noun = training.noun if training else "step"
    return f"{what} of {amount(_SECONDS, stall.seconds)} {every} {noun}s takes {stall.share:.0%} of the time"


def reached(progress: StepProgress) -> str | None:
    """By the log, or else by the probe's count."""
    if progress.training:
        return position(progress.training)
    return f"step {progress.counted.counts[-1].steps:,}" if progress.counted else None


def work_words(work: OtherWork | None) -> str | None:
    """As in `811 of 900 · 5 it/s · 18 s left`."""
    if work is None:
        return None
    left = (
        f"{duration(work.seconds * (work.total - work.done))} left" if work.seconds and work.total > work.done else None
    )
    return joined(f"{work.done:,} of {work.total:,}", rate(None, work.seconds) if work.seconds else None, left)


def result_words(progress: StepProgress) -> str:
    """The most telling few. Beside a training, only scores and speeds are."""
    results = [result for _, result in progress.results]
    if progress.training:
        results = [result for result in results if result.kind in ("score", "speed")]
    return joined(*(_result(result) for result in results[:RESULTS_IN_A_VERDICT]))


def _result(result: Result) -> str:
    """A rate that has no name but its unit reads better after its number."""
    is_unit = result.name.endswith(("/s", "/sec")) and " " not in result.name
    return f"{result.text} {result.name}" if is_unit else f"{result.name} {result.text}"


def live_progress(progress: StepProgress) -> str:
    """For the verdict line of a live run."""
    training = progress.training
    if training is None and progress.counted:
        return joined(reached(progress), pace(progress))
    if training is None:
        return joined(work_words(progress.other_work), result_words(progress))
    left = f"that was its last {training.noun}" if training.is_at_last_step else time_left(progress)
    return joined(position(training), pace(progress), left, latest_loss(training))

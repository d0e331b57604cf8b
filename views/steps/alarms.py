"""What is wrong with a training, in words."""

import math
import shlex
from typing import NamedTuple

from ...analysis.nans import nan_events
from ...analysis.steps.divergence import Divergence, not_finite
from ...analysis.steps.memory import PrintedMemory, printed_memory
from ...analysis.steps.progress import progress_of
from ...analysis.steps.training import Training
from ...analysis.steps.troubles import Slowdown
from ...analysis.units import number, size
from ...model.place import Place
from ...model.run import Run
from ...model.steps import Sample
from ..compile_times import at_code
from ..phrases import where
from ..sheet.cells import ViewOptions
from .words import at_step, rate, step_number

_EXCUSES = {
    "test": ", inside a test",
    "sweep": " in one trial; another stayed finite",
    "scaler": ": a loss scaler may still be finding its scale",
    "learning": ", but the loss falls: a loss scaler may be skipping some steps",
    None: "",
}


class Alarm(NamedTuple):
    kind: str
    text: str
    place: Place
    advice: str | None = None
    fatal: bool = False


def passing_nan(run: Run, training: Training) -> str | None:
    """The first loss that was not finite. An infinite gradient norm now and then is usual with a loss scaler."""
    for sample in training.not_finite:
        found = not_finite(training, sample)
        if found and found[0] == training.loss:
            return f"the loss was {number(found[1])} at {_when(training, sample)}, {where(run, training.place(sample))}"
    return None


def alarms(run: Run, options: ViewOptions) -> list[Alarm]:
    """The gravest first."""
    progress = options.once(progress_of, run)
    found: list[Alarm] = []
    if progress.divergence:
        found.append(_diverged(run, progress.divergence))
    if overflow := progress.overflow:
        scale = f", with the loss scale down to {number(overflow.scale)}" if overflow.scale is not None else ""
        advice = "nothing is being learnt: use bfloat16 if the GPU has it, or lower the learning rate"
        found.append(Alarm("overflow", f"every step is being skipped for overflow{scale}", overflow.place, advice))
    if wait := progress.wait:
        words = wait.words.partition(". ")[0].rstrip(". ")
        found.append(Alarm("waiting", f"still waiting, said {wait.repeats:,} times: “{words}”", wait.place))
    if progress.slowdown and progress.training:
        found.append(_slowed(run, progress.training, progress.slowdown))
    leaking = next((each for each in options.once(printed_memory, run) if each.leak), None)
    if leaking and progress.training:
        found.append(Alarm("leak", leak_words(leaking, progress.training), leaking.place))
    return found


def _diverged(run: Run, found: Divergence) -> Alarm:
    training, streak = found.training, found.streak
    what = "the gradient norm" if streak.figure.kind == "gradient norm" else "the loss"
    value = "NaN" if math.isnan(streak.value) else "infinite"
    text = f"{what} has been {value} since {_when(training, streak.first)}{_EXCUSES[found.excuse]}"
    text += f", {where(run, found.place)}"
    if began := _step_of_origin(run, found):
        advice = f"resume from a checkpoint saved before step {began:,}" if began > 1 else None
        return Alarm("not finite", text, found.place, advice, found.fatal)
    if streak.last_good:
        last_good = _when(training, streak.last_good).replace(f"{training.noun} ", "", 1)
        text += f"; the last good {training.noun} was {last_good}"
    advice = "; ".join(filter(None, (_resume_advice(found), None if run.nan_search else _rerun_advice(run))))
    return Alarm("not finite", text, found.place, advice, found.fatal)


def _step_of_origin(run: Run, found: Divergence) -> int | None:
    """As `--find-nan` saw it, if it fits the printed steps. Those may count from 0, or from where the job resumed."""
    step = next((event.origin.step for event in nan_events(run) if event.is_fatal), None)
    good = found.streak.last_good
    earliest = found.training.position(good)[1] if good else 1
    return step if step and earliest <= step <= found.streak.step + 1 else None


def _when(training: Training, sample: Sample) -> str:
    """As in `step 70 of epoch 2`."""
    words = at_step(training, training.position(sample)[1])
    epoch = training.point_at(sample.offset).epoch
    if epoch is not None and training.track.per_epoch:
        words += f" of epoch {step_number(epoch)}"
    return f"about {words}" if training.steps_late(sample) else words


def _rerun_advice(run: Run) -> str:
    command = shlex.join(run.job.command) if run.job else "CMD"
    return f"to find where it began, rerun: inductop run --find-nan -- {command}"


def _resume_advice(found: Divergence) -> str | None:
    """A step's loss is computed before its update, so only a finite gradient norm speaks for the weights after it."""
    training, good = found.training, found.streak.last_good
    if good is None or training.position(good)[0] <= 1:
        return None
    if any(figure.kind == "gradient norm" for figure in good.form.figures):
        return f"resume from a checkpoint of {_when(training, good)} or earlier"
    return f"resume from a checkpoint earlier than {_when(training, good)}"


def _slowed(run: Run, training: Training, slower: Slowdown) -> Alarm:
    text = (
        f"{slower.after / slower.before:.1f}× slower since {at_step(training, slower.step)}: "
        f"{rate(training, slower.after)}, from {rate(training, slower.before)}"
    )
    if note := slower.recompile:
        what = "a recompile" if note.kind == "recompile" else f"the {note.kind}"
        origin = at_code(note) if note.path and note.line else where(run, note.place)
        text += f"; it began after {what} at {origin}"
    elif slower.compiled:
        text += "; it began after a compile"
    return Alarm("slowdown", text, slower.place)


def leak_words(memory: PrintedMemory, training: Training) -> str:
    leak = memory.leak
    assert leak is not None
    text = f"the printed {memory.figure.name} grows steadily, by {size(leak.bytes_a_step)} each {training.noun}"
    planned = math.inf if training.total is None or training.is_per_epoch else training.total - training.step
    if leak.steps_left is not None and leak.steps_left < planned:
        text += f": out of memory in about {float(f'{leak.steps_left:.2g}'):,.0f} {training.noun}s"
    return text

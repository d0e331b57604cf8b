"""The `steps` of `report --json`. docs/reference/steps.md describes its fields."""

import math

from ...analysis.steps.divergence import final_streak, not_finite
from ...analysis.steps.ending import closing_of
from ...analysis.steps.pace import counted_speed
from ...analysis.steps.progress import StepProgress, progress_of
from ...analysis.steps.spikes import loss_spikes
from ...analysis.steps.training import Training, Value
from ...model.run import Run
from ...model.step_counts import CountedSteps
from ...model.steps import Figure
from ..sheet.cells import ViewOptions
from ..steps.alarms import alarms
from .events import Json, place_data

_MOST_LISTED = 100


def steps_data(run: Run, options: ViewOptions) -> Json:
    progress = options.once(progress_of, run)
    training = progress.training
    closed, work = closing_of(run), progress.other_work
    ending: Json = {
        "results": [
            {"name": result.name, "value": result.value, "text": result.text, **place_data(place)}
            for place, result in progress.results
        ],
        "closing_line": {"text": closed[1].words, **place_data(closed[0])} if closed else None,
        "progress": {"done": work.done, "total": work.total, **place_data(work.place)} if work else None,
    }
    if training is None and progress.counted is None:
        return {"steps": None, **ending}
    speed, stall = progress.speed, progress.speed.stall
    steps = _printed(run, training, progress) if training else _unprinted(progress)
    steps |= {
        "seconds_per_step": speed.seconds,
        "typical_seconds_per_step": speed.typical,
        "stall": {"seconds": stall.seconds, "every": _count(stall.period), "share": stall.share} if stall else None,
        "counted": [_counted(each) for each in run.counted_steps.values() if each.counts],
        "alarms": [
            {"kind": alarm.kind, "text": alarm.text, "fatal": alarm.fatal, **place_data(alarm.place)}
            for alarm in alarms(run, options)
        ],
    }
    return {"steps": steps, **ending}


def _printed(run: Run, training: Training, progress: StepProgress) -> Json:
    streak, track = final_streak(training), training.track
    is_whole_run = not training.is_per_epoch or training.epochs_left is not None
    return {
        "step": _count(training.step),
        "total": training.total,
        "counts": training.noun,
        "epoch": None if track.epoch is None else _count(track.epoch),
        "epochs": track.epochs,
        "at_last_step": training.is_at_last_step,
        "loss": _finite(training.latest(training.loss).value) if training.loss else None,
        "loss_name": training.loss.name if training.loss else None,
        "seconds_left": progress.seconds_left if is_whole_run else None,
        "not_finite_since": _count(streak.step) if streak else None,
        "not_finite": _not_finite(training),
        "spikes": [_spike(training, each) for each in loss_spikes(training)[:_MOST_LISTED]],
        "figures": [_figure(training, figure) for figure in training.figures],
        "thinned": run.steps[training.source].sampled is not None,
        **place_data(training.place(track.latest)),
    }


def _unprinted(progress: StepProgress) -> Json:
    """The same fields, where only the probe has counted."""
    assert progress.counted is not None
    unknown = ("total", "epoch", "epochs", "loss", "loss_name", "seconds_left", "not_finite_since", "log", "line")
    return {
        "step": progress.counted.counts[-1].steps,
        "counts": "step",
        "rank": progress.counted.rank,
        **dict.fromkeys(unknown),
        **dict.fromkeys(("at_last_step", "thinned"), False),
        "not_finite": [],
        "spikes": [],
        "figures": [],
    }


def _counted(counted: CountedSteps) -> Json:
    return {"rank": counted.rank, "step": counted.counts[-1].steps, "seconds_per_step": counted_speed(counted).seconds}


def _figure(training: Training, figure: Figure) -> Json:
    latest = training.latest(figure)
    return {
        "name": figure.name,
        "value": _finite(latest.value),
        "unit": figure.unit or None,
        "validation": figure.validation,
        "step": _count(latest.step),
        **place_data(training.place(latest.sample)),
    }


def _spike(training: Training, spike: Value) -> Json:
    return {"step": _count(spike.step), "loss": spike.value, **place_data(training.place(spike.sample))}


def _not_finite(training: Training) -> list[Json]:
    found: dict[float, Json] = {}
    for sample in training.not_finite:
        if len(found) == _MOST_LISTED:
            break
        if bad := not_finite(training, sample):
            x, step = training.position(sample)
            found.setdefault(x, {"step": _count(step), "name": bad[0].name, **place_data(training.place(sample))})
    return list(found.values())


def _count(step: float) -> float:
    return int(step) if step == int(step) else step


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None

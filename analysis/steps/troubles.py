"""What is worth a warning in a job that goes on: steps that are all skipped or slower, and a wait that lasts."""

import re
from collections.abc import Sequence
from itertools import dropwhile, pairwise
from typing import NamedTuple

from ...model.compiles import Note
from ...model.place import Place
from ...model.run import Run
from ...model.steps import Sample
from ..compile_todo import distinct_notes
from .clocks import time_of
from .divergence import READINGS, is_falling
from .pace import Speed
from .training import Training
from .trainings import sorted_steps
from .typical import Stretch, steady

_SLOWER = 1.4
_SAME_PACE = 1.2
_LASTING_PACES = 4
_LASTING_S = 5.0
_SLIGHTLY_SLOWER = 2.0  # a busy machine can slow a job this much for a while, so it must last longer
_SLIGHT_LASTING_S = 60.0
_USUAL_SHARE = 0.15
_REPEATS = 3
_RANKS_A_NODE = 8
_LINES_AFTER = 20  # with more lines than this after the last message, the job has gone on
_DIGITS = re.compile(r"\d+")


class Overflow(NamedTuple):
    place: Place  # of the latest
    scale: float | None


class Slowdown(NamedTuple):
    step: float
    x: float
    place: Place
    before: float  # seconds a step
    after: float
    recompile: Note | None
    compiled: bool  # the probe saw a compile there, even if no note says why


class PrintedWait(NamedTuple):
    place: Place  # of the latest
    words: str
    repeats: int


def overflowing(run: Run, training: Training | None) -> Overflow | None:
    """Every recent step was skipped, and the loss scale has nowhere left to fall."""
    if training and (found := _counted_skips(training)):
        return found
    for source, log in run.steps.items():
        notices = [sample for sample in sorted_steps(source, log).tracks.notices if sample.form.overflow]
        last = [sample for sample in notices if sample.process == notices[-1].process][-READINGS:]
        scales = [scale for sample in last for scale in sample.values if scale is not None]
        if len(last) < READINGS or is_falling(scales) or (scales and scales[-1] > 1 and len(set(scales)) > 1):
            continue
        scale = scales[-1] if scales else None
        if training and training.source == source:
            is_every_step = _cover_the_last_steps(last, scale, training)
        else:
            is_every_step = scale is not None and scale <= 1
        if is_every_step:
            return Overflow(Place(source, last[-1].line, last[-1].rank), scale)
    return None


def _cover_the_last_steps(overflows: list[Sample], scale: float | None, training: Training) -> bool:
    latest = training.points[-1].x
    logging_interval = latest - training.points[-2].x
    if logging_interval > READINGS and scale is not None and scale > 1:
        return False  # ranks that do not name themselves may each have printed one overflow
    return latest - training.point_at(overflows[0].offset).x <= READINGS + logging_interval


def _counted_skips(training: Training) -> Overflow | None:
    """From a count of skipped steps, since the last line or since the start."""
    skipped = next((figure for figure in training.figures if figure.kind == "skipped"), None)
    if skipped is None or not training.latest(skipped).value > 0:
        return None
    values = training.series(skipped)[-READINGS - 1 :]
    if len(values) <= READINGS:
        return None
    pairs = list(pairwise(values))
    each_time = all(after.value == after.x - before.x for before, after in pairs)
    in_all = all(after.value - before.value == after.x - before.x for before, after in pairs)
    scale = next((figure for figure in training.figures if figure.kind == "loss scale"), None)
    scales = [value.value for value in training.series(scale)] if scale else []
    if not (each_time or in_all) or is_falling(scales):
        return None
    return Overflow(training.place(values[-1].sample), scales[-1] if scales else None)


def slowdown(run: Run, training: Training, speed: Speed) -> Slowdown | None:
    """The latest steps are steadily slower than those before some point."""
    history, after = speed.history, speed.typical
    if after is None:
        return None
    start = len(history)
    while start > 0 and history[start - 1].seconds > after / _SAME_PACE:
        start -= 1
    slow, before = history[start:], steady(history[:start])
    if before is None or before.readings < _LASTING_PACES - 1 or after < _SLOWER * before.seconds:
        return None
    lasting = _SLIGHT_LASTING_S if after < _SLIGHTLY_SLOWER * before.seconds else _LASTING_S
    if len(slow) < _LASTING_PACES or sum(pace.steps * pace.seconds for pace in slow) < lasting:
        return None
    if _is_usual(after, history[:start]):
        return None
    lead_in = history[max(0, start - 2)]
    x, step = training.position(slow[0].first)
    compiled = _compiled_between(run, lead_in, slow[0])
    recompile = _recompile_between(run, training.source, lead_in.first, slow[0].last)
    if recompile and recompile.origin == "probe" and training.track.is_bar and not compiled:
        recompile = None  # a bar stays on one line, so the line does not say when
    return Slowdown(step, x, training.place(slow[0].first), before.seconds, after, recompile, compiled)


def _is_usual(seconds: float, earlier: Sequence[Stretch]) -> bool:
    """Whether the job has often been this slow and recovered, as it does where batches are sorted by length."""
    warm = list(dropwhile(lambda pace: pace.seconds > seconds / _SAME_PACE, earlier))
    alike = sum(pace.steps for pace in warm if seconds / _SAME_PACE < pace.seconds < seconds * _SAME_PACE)
    return alike > _USUAL_SHARE * sum(pace.steps for pace in warm)


def _recompile_between(run: Run, source: int, first: Sample, last: Sample) -> Note | None:
    for note in reversed(distinct_notes(run.health)):
        is_recompile = note.kind in ("recompile", "recompile limit", "eager fallback")
        if is_recompile and note.place.source == source and first.line - 1 <= note.place.line <= last.line:
            return note
    return None


def _compiled_between(run: Run, first: Stretch, last: Stretch) -> bool:
    if run.job is None:
        return False
    start, end = time_of(run.job, first.first), time_of(run.job, last.last)
    if start is None or end is None:
        return False
    return any(mark.kind == "compile" and start <= mark.time <= end for mark in run.job.marks)


def waiting(run: Run) -> PrintedWait | None:
    """A log ends with one process saying again and again what it waits for."""
    for source, log in run.steps.items():
        tracks, trainings = sorted_steps(source, log)
        stepped = max((training.points[-1].sample.offset for training in trainings), default=-1)
        waits = [sample for sample in tracks.notices[-200:] if sample.form.waiting and sample.offset > stepped]
        if not waits or run.sources[source].lines - waits[-1].line > _LINES_AFTER:
            continue
        last = waits[-1]
        words = _DIGITS.sub("", last.form.waiting)
        same = [each for each in waits if each.process == last.process and _DIGITS.sub("", each.form.waiting) == words]
        if (repeats := _repeats(same)) >= _REPEATS:
            return PrintedWait(Place(source, last.line, last.rank), last.form.waiting, repeats)
    return None


def _repeats(same: list[Sample]) -> int:
    """Ranks that do not name themselves print a message together, and that is no repeat."""
    clocks = sorted(sample.clock for sample in same if sample.clock is not None)
    pauses = sum(after - before >= 1 for before, after in pairwise(clocks))
    if pauses:
        return pauses + 1
    is_one_process = bool(same[-1].process) or (not clocks and len(same) > _RANKS_A_NODE)
    return len(same) if is_one_process or "still" in same[-1].form.waiting.lower() else 1

"""One process's samples, each with its activity and the part of its time in which the model stood still."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import pairwise
from math import gcd
from statistics import median_low
from typing import NamedTuple, TypeVar

from ...model.incidents import Frame, last_user_frame
from ...model.time_samples import SampledSpan, SampledStack, StackTime
from .activities import (
    MODEL_WORK,
    Activity,
    activity_of,
    begins_profiler_range,
    function_of,
    is_no_tensor_work,
    reads_values,
    waits_for_gpu,
)

Key = TypeVar("Key")

SAMPLE_S = 0.05  # the probe's mean interval while samples are few

_PLAINLY_OUTSIDE: tuple[Activity, ...] = ("loader", "checkpoint", "logging", "gc", "wait", "compiling", "imports")
_VALIDATION = re.compile(
    r":_?(?:run_|do_)?(?:eval|valid|val_|test|predict|estimate_loss)\w*$|lightning.*/loops/evaluation_loop\.py:"
)
_LEAST_QUERIED_S = 1.0
_LOAD_MARGIN = 0.02  # NVML's load is coarse
_MOST_DISAGREEMENT = 0.25
_MOST_OCCASIONAL_COMPILES = 3


class StackSamples(NamedTuple):
    """All the samples of one stack."""

    stack: SampledStack
    time: StackTime
    activity: Activity
    python_s: float = 0  # spent in Python itself, or in a library that is not torch's
    lost_s: float = 0  # on a GPU, the card idled; on a CPU, it was plainly not the model's work


@dataclass(frozen=True, slots=True, eq=False)
class Breakdown:
    samples: list[StackSamples]
    seconds: float
    steps: int  # 0 without steady steps
    on_gpu: bool
    gpu_idle: float | None  # the share of the time, where NVML gave the card's load
    has_queue: bool  # the queue was queried, and agrees with that load

    @property
    def step_s(self) -> float | None:
        return self.seconds / self.steps if self.steps else None

    def seconds_by_activity(self) -> dict[Activity, float]:
        return _by_activity((sample.activity, sample.time.seconds) for sample in self.samples)

    def lost_by_activity(self) -> dict[Activity, float]:
        return _by_activity((sample.activity, sample.lost_s) for sample in self.samples)


def _by_activity(amounts: Iterable[tuple[Activity, float]]) -> dict[Activity, float]:
    totals: defaultdict[Activity, float] = defaultdict(float)
    for activity, seconds in amounts:
        totals[activity] += seconds
    return {activity: seconds for activity, seconds in sorted(totals.items(), key=lambda item: -item[1]) if seconds}


def grouped(samples: Iterable[StackSamples], key: Callable[[StackSamples], Key]) -> dict[Key, list[StackSamples]]:
    groups: defaultdict[Key, list[StackSamples]] = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return groups


def total_time(samples: Iterable[StackSamples]) -> StackTime:
    return reduce(StackTime.plus, (sample.time for sample in samples), StackTime())


@lru_cache(maxsize=512)
def working_part(span: SampledSpan) -> SampledSpan | None:
    """Without steps, the time from the first use of a model or a loader to the last. None if there was no such use."""
    if span.steps:
        return span
    work = [
        time.ticks
        for stack, time in span.stacks.items()
        if time.ticks and activity_of(stack, on_gpu=span.on_gpu) in (*MODEL_WORK, "loader")
    ]
    if not work:
        return None
    first, last = min(ticks[0] for ticks in work), max(ticks[-1] for ticks in work)
    if span.steps == 0 or last - first < 2:
        return span
    stacks = {stack: time for stack, time in span.stacks.items() if time.ticks[-1] > first and time.ticks[0] < last}
    return SampledSpan(span.since + first, min(span.until, span.since + last + 1), None, span.on_gpu, stacks)


@lru_cache(maxsize=512)
def breakdown_of(span: SampledSpan, card_idle: float | None) -> Breakdown:
    samples = [StackSamples(stack, time, activity_of(stack, on_gpu=span.on_gpu)) for stack, time in span.stacks.items()]
    steps = span.steps or 0
    if steps:
        samples = _without_occasional_compiles(samples)
    samples, seconds = _with_python(samples), sum(sample.time.seconds for sample in samples)
    if not span.on_gpu:
        samples = _with_loops_over_values(samples)
    if steps:
        samples = _with_validation(samples, seconds / steps)
    lost = [_plainly_lost_s(sample, span.on_gpu) for sample in samples]
    if not span.on_gpu or card_idle is None:
        return Breakdown(_with_lost(samples, lost), seconds, steps, span.on_gpu, None, has_queue=False)
    idle_s = max(0, card_idle * span.seconds - (span.seconds - seconds))  # the card idled during those compiles
    if (idle := _idle_by_queue(samples, lost)) and (idle := _as_far_as_load_agrees(samples, idle, idle_s)):
        return Breakdown(_with_lost(samples, idle), seconds, steps, True, sum(idle) / seconds, has_queue=True)
    outside_s = sum(sample.time.seconds for sample in samples if sample.activity not in MODEL_WORK)
    lost = _with_more_in_model(samples, _scaled_down(lost, idle_s), idle_s - outside_s)
    return Breakdown(_with_lost(samples, lost), seconds, steps, True, idle_s / seconds, has_queue=False)


def _without_occasional_compiles(samples: list[StackSamples]) -> list[StackSamples]:
    """A recompile is no part of a step, unless the job keeps compiling."""
    compiling = total_time(sample for sample in samples if sample.activity == "compiling")
    others = [sample for sample in samples if sample.activity != "compiling"]
    return others if len(compiling.ticks) <= _MOST_OCCASIONAL_COMPILES and total_time(others).seconds else samples


def _as_far_as_load_agrees(samples: list[StackSamples], idle: list[float], card_idle_s: float) -> list[float] | None:
    """A job that works on another stream leaves the default one empty, so idle time is limited by the card's load."""
    total, model = total_time(samples), total_time(each for each in samples if each.activity in MODEL_WORK)
    # NVML counts it as load when memory is freed and allocated again.
    most_s = card_idle_s + sum(each.time.seconds for each in samples if each.activity == "empty_cache")
    if total.empty_s == total.queried_s or sum(idle) > most_s + _MOST_DISAGREEMENT * total.seconds:
        return None
    if model.empty_s > model.queried_s / 2:  # bound by launches: a tiny kernel is queued for longer than it runs
        idle = _with_more_in_model(samples, idle, min(card_idle_s - sum(idle), model.seconds * 0.1))
    return _scaled_down(idle, most_s + _LOAD_MARGIN * total.seconds)


def _with_more_in_model(samples: list[StackSamples], lost: list[float], more_s: float) -> list[float]:
    weights = [sample.time.seconds if sample.activity in MODEL_WORK else 0 for sample in samples]
    each = max(0, more_s) / (sum(weights) or 1)
    return [seconds + each * weight for seconds, weight in zip(lost, weights, strict=True)]


def _with_lost(samples: list[StackSamples], lost: list[float]) -> list[StackSamples]:
    return [sample._replace(lost_s=seconds) for sample, seconds in zip(samples, lost, strict=True)]


def _scaled_down(amounts: list[float], most: float) -> list[float]:
    total = sum(amounts)
    return [amount * most / total for amount in amounts] if total > most else amounts


def _with_python(samples: list[StackSamples]) -> list[StackSamples]:
    """A line runs Python if most of its samples waited for the GIL.

    A busy machine also delays samples. Those taken inside torch's own work show how often.
    """
    in_torch = total_time(each for each in samples if each.activity in MODEL_WORK and _ends_in_library(each))
    by_chance = in_torch.in_python_s / (in_torch.seconds + SAMPLE_S)
    by_line = grouped(samples, line_and_activity)
    found: list[StackSamples] = []
    for (_, activity), group in by_line.items():
        time = total_time(group)
        runs_python = _is_late_beyond_chance(time, by_chance)
        if runs_python and time.in_python_s >= 3 * SAMPLE_S and activity in (*MODEL_WORK, "sync"):
            group = [each if _ends_in_library(each) else each._replace(activity="code") for each in group]
        for each in group:
            python_s = each.time.in_python_s if runs_python else 0
            found.append(each._replace(python_s=each.time.seconds if is_no_tensor_work(each.stack) else python_s))
    return found


def _is_late_beyond_chance(time: StackTime, by_chance: float) -> bool:
    """Where most samples are late anyway, nearly all of a line's must be, and too many for luck."""
    if by_chance < 0.5:
        return time.in_python_s >= time.seconds * (1 + by_chance) / 2
    return by_chance < 0.8 and time.in_python_s >= 0.95 * time.seconds and by_chance ** (time.seconds / SAMPLE_S) < 1e-4


def line_and_activity(sample: StackSamples) -> tuple[Frame | None, Activity]:
    """The collector runs at any line, so its time has none."""
    return None if sample.activity == "gc" else last_user_frame(sample.stack.frames), sample.activity


def _with_loops_over_values(samples: list[StackSamples]) -> list[StackSamples]:
    """A loop that reads a tensor element by element is Python work, although it releases the GIL at each read.

    On a CPU a single read is too quick to be sampled often, so frequent samples there mean such a loop.
    """
    loop = functions_in(sample for sample in samples if sample.activity in MODEL_WORK)
    by_place: defaultdict[object, list[StackSamples]] = defaultdict(list)
    for sample in samples:
        if sample.activity == "code" and (line := last_user_frame(sample.stack.frames)):
            by_place[line if function_of(line) in loop else function_of(line)].append(sample)
    looping: set[SampledStack] = set()
    for group in by_place.values():
        reading_s = sum(sample.time.seconds for sample in group if reads_values(sample.stack))
        if reading_s >= max(2 * SAMPLE_S, 0.1 * total_time(group).seconds):
            looping.update(sample.stack for sample in group)
    return [sample._replace(python_s=sample.time.seconds) if sample.stack in looping else sample for sample in samples]


def _ends_in_library(sample: StackSamples) -> bool:
    return sample.stack.frames[-1].in_library


def _with_validation(samples: list[StackSamples], step_s: float) -> list[StackSamples]:
    """Known by a function's name, or as a call of the model that only some steps make."""
    forward = [sample for sample in samples if sample.activity == "forward"]
    training = functions_in(sample for sample in samples if sample.activity in ("backward", "optimizer"))
    named = {each for each in functions_in(forward) - training if _VALIDATION.search(":".join(each))}
    steps = _steps_with_extra_calls(samples, training, step_s)

    def validates(sample: StackSamples) -> bool:
        if sample.activity in ("checkpoint", "compiling"):
            return False
        if steps and sample.activity not in ("backward", "optimizer") and steps.issuperset(sample.time.ticks[-3:]):
            return True
        return any(function_of(frame) in named for frame in sample.stack.frames)

    return [sample._replace(activity="validation") if validates(sample) else sample for sample in samples]


def _steps_with_extra_calls(samples: list[StackSamples], training: set[tuple[str, str]], step_s: float) -> set[int]:
    """The steps that call the model from a line that most steps skip.

    On a GPU that call returns quickly and is seldom sampled, so the line that waits for its result is used too.
    """

    def by_line(*activities: Activity) -> list[StackTime]:
        chosen = (sample for sample in samples if sample.activity in activities)
        groups = grouped(chosen, lambda sample: last_frame_within(sample.stack.frames, training))
        return list(map(total_time, groups.values()))

    calls = by_line("forward")
    steps: set[int] = set()
    if len(calls) < 2:
        return steps
    for time in calls:
        is_occasional = period_of(time) not in (None, 1) or (len(time.ticks) == 1 and time.seconds > 3 * step_s)
        if is_occasional and time.seconds > 4 * SAMPLE_S:
            steps.update(time.ticks)
    for time in by_line("sync"):
        if period_of(time) not in (None, 1) and any(set(call.ticks[-2:]) <= set(time.ticks) for call in calls):
            steps.update(time.ticks)
    return steps


def period_of(time: StackTime) -> int | None:
    """How many steps lie between its occurrences, if that shows."""
    gaps = [later - earlier for earlier, later in pairwise(time.ticks)]
    if len(gaps) >= 7 and gcd(*gaps) > 1:
        return gcd(*gaps)
    gaps = gaps[1:] if len(gaps) > 2 else gaps  # the ticks after the first may have been dropped
    if not gaps:
        return None
    period = median_low(gaps)
    is_regular = all(abs(gap - period) <= period / 4 for gap in gaps)
    is_never_missed = seconds_each(time, period) >= 2 * SAMPLE_S
    return period if is_regular and is_never_missed else None


def seconds_each(time: StackTime, period: int) -> float:
    return time.seconds / (round((time.ticks[-1] - time.ticks[0]) / period) + 1)


def functions_in(samples: Iterable[StackSamples]) -> set[tuple[str, str]]:
    return {function_of(frame) for sample in samples for frame in sample.stack.frames}


def last_frame_within(frames: Sequence[Frame], functions: set[tuple[str, str]]) -> Frame | None:
    """The line at which a stack leaves these functions."""
    last = None
    for frame in frames:
        if function_of(frame) not in functions:
            break
        last = frame
    return last


def _plainly_lost_s(sample: StackSamples, on_gpu: bool) -> float:
    """Without the queue, a call of torch's may be the model's work, or a wait for the GPU."""
    if begins_profiler_range(sample.stack):
        return 0
    if sample.activity in _PLAINLY_OUTSIDE and not (on_gpu and waits_for_gpu(sample.stack)):
        return sample.time.seconds
    return sample.python_s if sample.activity == "code" else 0


def _idle_by_queue(samples: list[StackSamples], plainly_lost: list[float]) -> list[float] | None:
    """The queue is queried in bursts, and the samples between them are assumed to be alike."""
    queried = _by_activity((sample.activity, sample.time.queried_s) for sample in samples)
    empty = _by_activity((sample.activity, sample.time.empty_s) for sample in samples)
    if sum(queried.values()) < _LEAST_QUERIED_S:
        return None
    idle: list[float] = []
    for (_, time, activity, *_), plainly_lost_s in zip(samples, plainly_lost, strict=True):
        if time.queried_s:
            idle.append(time.seconds * time.empty_s / time.queried_s)
        elif activity in queried:
            idle.append(time.seconds * empty.get(activity, 0) / queried[activity])
        else:
            idle.append(plainly_lost_s)
    return idle

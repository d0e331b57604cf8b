"""When a job reached each step: by the probe's count, the recorder's clock, or the times in the log."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

from ...model.job import Job
from ...model.run import Run
from ...model.step_counts import CountedSteps
from ...model.steps import Sample
from .training import Training

_COMPILING_SHARE = 0.2
_SAME_COUNT = 0.1
_LONGEST_COUNT_GAP_S = 35.0  # the probe records its count at least every 30 s
_RECENT_COUNTS = 1000


class Moment(NamedTuple):
    x: float
    time: float | None  # on the clock in question
    unix_time: float | None = None  # to tell whether the job was compiling


class Interval(NamedTuple):
    """Between two readings of a clock."""

    start: float  # an x
    end: float
    seconds: float

    @property
    def steps(self) -> float:
        return self.end - self.start


def time_of(job: Job | None, sample: Sample) -> float | None:
    """When the recorder first saw a sample in the log. Where its clock is thinned out, the log grew evenly."""
    if job is None:
        return None
    index = bisect_right(job.clock, sample.offset, key=lambda tick: tick.log_bytes)
    if index == len(job.clock):
        return None
    tick = job.clock[index]
    if tick.since is None:
        return tick.time
    start = job.clock[index - 1].log_bytes if index else 0
    return tick.since + (tick.time - tick.since) * (sample.offset - start) / (tick.log_bytes - start)


def compile_test(job: Job | None) -> Callable[[float | None, float | None], bool]:
    """Tells whether compiling took much of the time between two Unix times."""
    spans = [(mark.time, mark.until) for mark in job.marks if mark.until and mark.kind != "test"] if job else []
    spans.sort(key=lambda span: span[1])
    ends = [until for _, until in spans]

    def compiled_between(start: float | None, end: float | None) -> bool:
        if start is None or end is None or not spans:
            return False
        ended_within = spans[bisect_right(ends, start) : bisect_right(ends, end)]
        return sum(until - since for since, until in ended_within) > _COMPILING_SHARE * (end - start) > 0

    return compiled_between


def intervals_of(moments: Iterable[Moment], job: Job | None) -> list[Interval]:
    """Without compiles. Where a coarse clock gives several steps one time, that time belongs to the last of them."""
    timed = {each.time: each for each in moments if each.time is not None and math.isfinite(each.time)}
    compiled_between = compile_test(job)
    return [
        Interval(before.x, after.x, end - start)
        for (start, before), (end, after) in pairwise(timed.items())
        if after.x > before.x and end > start and not compiled_between(before.unix_time, after.unix_time)
    ]


def counted_moments(counted: CountedSteps) -> list[Moment]:
    """From when compiling settled."""
    if (first := counted.steady_from) is None:
        return []
    later = (count for count in counted.counts[-_RECENT_COUNTS:] if count.steps > first.steps)
    return [Moment(count.steps, count.time, count.time) for count in (first, *later)]


def furthest_counted(run: Run) -> CountedSteps | None:
    """Of the processes that stepped last. An earlier script, or a rank before a restart, is over."""
    stepping = [each for each in run.counted_steps.values() if each.counts]
    latest = max((each.counts[-1].time for each in stepping), default=0)
    current = (each for each in stepping if each.counts[-1].time >= latest - _LONGEST_COUNT_GAP_S)
    return max(current, key=lambda each: each.counts[-1].steps, default=None)


def counts_the_same_steps(counted: CountedSteps, training: Training, job: Job) -> bool:
    """A log may count batches that are accumulated, samples or epochs. The probe cannot count a replayed CUDA graph."""
    first = training.points[0]
    last = next((point for point in reversed(training.points) if time_of(job, point.sample)), first)
    start, end, counts = time_of(job, first.sample), time_of(job, last.sample), counted.counts
    if start is None or end is None or training.noun != "step" or counts[-1].time < end - _LONGEST_COUNT_GAP_S:
        return False

    def bounds_at(time: float) -> tuple[int, int]:
        index = bisect_left(counts, time, key=lambda count: count.time)
        return counts[index - 1].steps if index else 0, counts[min(index, len(counts) - 1)].steps

    (least_before, most_before), (least, most) = bounds_at(start), bounds_at(end)
    if last is first:
        return least * (1 - _SAME_COUNT) <= last.x <= most * (1 + _SAME_COUNT) and most <= 2 * least
    fewest, greatest = least - most_before, most - least_before
    is_precise = greatest < 1.5 * fewest  # or accumulating two batches could pass for none
    return is_precise and fewest * (1 - _SAME_COUNT) <= last.x - first.x <= greatest * (1 + _SAME_COUNT)

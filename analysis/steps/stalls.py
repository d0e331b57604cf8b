"""The true time of a step, which counts the stalls that recur: checkpoints, validation, waits for data."""

from collections.abc import Sequence
from itertools import dropwhile, pairwise
from statistics import median, median_low, quantiles
from typing import NamedTuple

from .clocks import Interval

_NEIGHBOURS = 5  # on each side of an interval, to judge it against
_STALLED = 1.5  # times as long as its neighbours would have taken
_SIMILAR_STALLS = 3.0  # the factor within which two stalls may have one cause
_SAME_SPEED = 1.4
_LEAST_TICKS = 20
_ROUGH_S = 10  # whole seconds put a shorter interval out by over a tenth
_OVERDUE = 2.0  # after this many periods without it, a stall no longer recurs
_REGULAR = 0.25  # how far the gaps between stalls may be from their period
_WORTH_NAMING = 0.05  # of the time


class Stall(NamedTuple):
    """One that comes back at regular steps."""

    seconds: float  # each time
    period: float  # steps
    is_exact: bool  # every gap is that period
    share: float  # of the time
    last: Interval


class TrueRate(NamedTuple):
    seconds: float  # a step, with recurring stalls
    typical: float  # without them
    spread: float  # of the typical step: half the interquartile range
    readings: int
    has_stalls: bool
    stall: Stall | None  # the costliest, if it has a period
    intervals: Sequence[Interval]


class _Judged(NamedTuple):
    interval: Interval
    usual: float  # seconds a step, among its neighbours
    lost: float  # seconds; 0 unless it is a stall


def true_rate(intervals: Sequence[Interval], resolution: float) -> TrueRate | None:
    """Since the speed last changed for good. The first slow steps and a stall that came only once are left out."""
    judged = list(dropwhile(lambda each: each.lost, _judged(intervals, resolution)))
    if len(judged) < 2:
        return None
    recurring = [stalls for stalls in _by_size(judged) if _still_recurs(stalls, judged[-1].interval.end)]
    counted = {stall for stalls in recurring for stall in stalls}
    judged = [each for each in judged if not each.lost or each in counted]
    recent = _at_latest_speed(judged, resolution)
    ordinary = [each.interval for each in recent if not each.lost]
    if len(ordinary) < 2:
        return None
    seconds = _mean([each.interval for each in recent])
    low, typical, high = quantiles([each.seconds / each.steps for each in ordinary], method="inclusive")
    costliest = max(recurring, key=lambda stalls: sum(stall.lost for stall in stalls), default=None)
    if costliest and len(recent) < len(judged):
        # No stall may have come since the change, so the earlier ones stand in for them, if they were regular.
        lost_a_step = sum(each.lost for each in counted) / sum(each.interval.steps for each in judged)
        if _named(costliest, expected := _mean(ordinary) + lost_a_step, typical):
            seconds = max(seconds, expected)
    stall = _named(costliest, seconds, typical) if costliest else None
    if stall is None and resolution >= 1 and median(each.seconds for each in ordinary) < _ROUGH_S:
        typical = seconds  # rounding to whole seconds is enough to set the two apart
    return TrueRate(seconds, typical, (high - low) / 2, len(ordinary), bool(recurring), stall, intervals)


def _judged(intervals: Sequence[Interval], resolution: float) -> list[_Judged]:
    step_times = [each.seconds / each.steps for each in intervals]
    judged: list[_Judged] = []
    for index, interval in enumerate(intervals):
        neighbours = sorted(step_times[max(0, index - _NEIGHBOURS) : index + _NEIGHBOURS + 1])
        usual = neighbours[len(neighbours) // 3]  # not the median, since every other interval may hold a stall
        lost = interval.seconds - usual * interval.steps
        is_stall = step_times[index] > _STALLED * usual and lost > _STALLED * resolution
        judged.append(_Judged(interval, usual, lost if is_stall else 0))
    return judged


def _by_size(judged: list[_Judged]) -> list[list[_Judged]]:
    """The stalls, in groups of similar length, each in order of steps."""
    groups: list[list[_Judged]] = []
    for stall in sorted((each for each in judged if each.lost), key=lambda each: -each.lost):
        if not groups or stall.lost * _SIMILAR_STALLS < groups[-1][len(groups[-1]) // 2].lost:
            groups.append([])
        groups[-1].append(stall)
    return [sorted(group) for group in groups]


def _still_recurs(stalls: list[_Judged], now: float) -> bool:
    gaps = [after.interval.end - before.interval.start for before, after in pairwise(stalls)]
    return bool(gaps) and now - stalls[-1].interval.end <= _OVERDUE * max(gaps)


def _at_latest_speed(judged: list[_Judged], resolution: float) -> list[_Judged]:
    """Over a few ticks of a coarse clock, rounding alone looks like a change of speed."""
    latest, start, seconds = judged[-1].usual, len(judged), 0.0
    while start:
        is_alike = latest / _SAME_SPEED <= judged[start - 1].usual <= latest * _SAME_SPEED
        if not is_alike and seconds >= _LEAST_TICKS * resolution:
            break
        start -= 1
        seconds += judged[start].interval.seconds
    return judged[start:]


def _mean(intervals: list[Interval]) -> float:
    return sum(each.seconds for each in intervals) / sum(each.steps for each in intervals)


def _named(stalls: list[_Judged], seconds_a_step: float, typical: float) -> Stall | None:
    """Some clocks show exactly where a stall began, and others where it ended, so both are tried."""
    stalls = stalls[-9:]
    if len(stalls) < 3:
        return None
    starts, ends = [each.interval.start for each in stalls], [each.interval.end for each in stalls]
    choices = ([after - before for before, after in pairwise(xs)] for xs in (starts, ends))
    gaps = min(choices, key=lambda gaps: max(gaps) - min(gaps))
    period, seconds = median_low(gaps), median(each.lost for each in stalls)
    if period < 2 or any(abs(gap - period) > _REGULAR * period for gap in gaps):
        return None
    share = min(1 - typical / seconds_a_step, seconds / (period * seconds_a_step))
    return Stall(seconds, period, len(set(gaps)) == 1, share, stalls[-1].interval) if share >= _WORTH_NAMING else None

"""Which of a job's processes do its work, one for each rank, and the load of each one's card."""

from bisect import bisect_left
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from ...model.requests import ProcessId
from ...model.run import Run
from ...model.time_samples import CloseLook, SampledProcess, SampledSpan
from .breakdown import Breakdown, breakdown_of, working_part

_LEAST_STEADY_S = 2.0
_MOST_LOADS = 400
_NVML_LAG_S = 0.5  # its load is of the time just before a sample


class RankTime(NamedTuple):
    process: ProcessId
    rank: int | None
    breakdown: Breakdown
    not_queried: str | None  # why its GPU's queue is left alone


def rank_times(run: Run) -> list[RankTime]:
    """In order of rank. A process with neither steps, a model nor a loader counts only if it was asked."""
    asked = {answer.process for answer in run.requests.answers(CloseLook)}
    chosen: dict[int | None, tuple[tuple[bool, bool, float], ProcessId, SampledSpan]] = {}
    for process, sampled in run.sampled.items():
        span = _span(sampled)
        working = span and working_part(span)
        if span and (working or process in asked) and (seconds := (working or span).seconds):
            merit = bool(span.steps), bool(working), seconds
            if sampled.rank not in chosen or merit > chosen[sampled.rank][0]:
                chosen[sampled.rank] = merit, process, working or span
    if len(chosen) > 1:
        chosen.pop(None, None)  # the launcher
    cards = _cards(run, [process for _, process, _ in chosen.values()])
    return [
        RankTime(process, rank, _breakdown(run, span, cards[process]), run.sampled[process].not_queried)
        for rank, (_, process, span) in sorted(chosen.items(), key=lambda item: item[0] or 0)
    ]


def latest_close_look(run: Run, process: ProcessId) -> tuple[CloseLook, Breakdown] | None:
    looks = [look for look in run.requests.answers(CloseLook) if look.process == process and look.span.stacks]
    if not looks:
        return None
    cards = _cards(run, [each.process for each in rank_times(run)])
    return looks[-1], _breakdown(run, looks[-1].span, cards.get(process, set()))


def gpu_idle_share(run: Run) -> float | None:
    """Of the steady running time, on the card that idles most."""
    shares = [each.breakdown.gpu_idle for each in rank_times(run)]
    return max((share for share in shares if share is not None), default=None)


def _span(sampled: SampledProcess) -> SampledSpan | None:
    """A few counted steps may be only the warm-up of a CUDA graph, whose replays are not counted."""
    steady, rest = sampled.steady, sampled.rest
    if steady and rest and steady.seconds < _LEAST_STEADY_S < rest.seconds / 5:
        return rest
    return steady or rest


def _cards(run: Run, processes: list[ProcessId]) -> dict[ProcessId, set[str]]:
    """By UUID. The load of a card that ranks share says nothing of any one of them."""
    used: dict[int, set[str]] = {process.pid: set() for process in processes}
    for allocator in run.job.allocators if run.job else ():
        if allocator.pid in used and allocator.gpu_uuid:
            used[allocator.pid].add(allocator.gpu_uuid)
    uuids = [uuid for cards in used.values() for uuid in cards]
    return {process: {uuid for uuid in used[process.pid] if uuids.count(uuid) == 1} for process in processes}


def _breakdown(run: Run, span: SampledSpan, cards: set[str]) -> Breakdown:
    """A process with several cards may use one at a time, so their loads are added."""
    loads: list[float] = []
    for gpu in run.job.gpus if run.job else ():
        if gpu.uuid in cards:
            first, last = (bisect_left(gpu.samples, time, key=attrgetter("time")) for time in _range(span))
            samples = gpu.samples[first : last : 1 + (last - first) // _MOST_LOADS]
            if percents := [sample.busy_percent for sample in samples if sample.busy_percent is not None]:
                loads.append(fmean(percents) / 100)
    return breakdown_of(span, round(max(0, 1 - sum(loads)), 2) if loads else None)


def _range(span: SampledSpan) -> tuple[float, float]:
    return span.since + _NVML_LAG_S, span.until

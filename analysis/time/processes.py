"""Which of a job's processes do its work, one for each rank, and the load of each one's card."""

from bisect import bisect_left
from collections import Counter
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from ...model.holders import Census
from ...model.job import Gpu
from ...model.kernels import Profile
from ...model.requests import ProcessId
from ...model.run import Run
from ...model.time_samples import CloseLook, SampledProcess, SampledSpan
from ..steps.pace import speed_of
from ..steps.trainings import training_of
from .breakdown import Breakdown, breakdown_of, working_part

_LEAST_SAMPLED_S = 1.0
_LEAST_STEADY_S = 2.0
_MOST_LOADS, _MOST_PAUSES = 400, 20
_NVML_LAG_S = 0.5  # its load is of the time just before a sample


class RankTime(NamedTuple):
    process: ProcessId
    rank: int | None
    breakdown: Breakdown
    not_queried: str | None  # why its GPU's queue is left alone
    step_s: float | None  # by the probe's count, or else by the log


def rank_times(run: Run) -> list[RankTime]:
    """In order of rank. One with no steps, model or loader counts only if it was asked, or the log shows a loss."""
    asked = {answer.process for answer in run.requests.answers(CloseLook)}
    chosen: dict[int | None, tuple[tuple[bool, bool, float], ProcessId, SampledSpan]] = {}
    for process, sampled in run.sampled.items():
        span = _span(sampled)
        working = span and working_part(span)
        if not span or not (working or process in asked or logs_a_loss(run)):
            continue
        span = working or span
        preference = bool(span.steps), bool(working), span.seconds
        is_best = sampled.rank not in chosen or preference > chosen[sampled.rank][0]
        if is_best and span.seconds >= _LEAST_SAMPLED_S:
            chosen[sampled.rank] = preference, process, span
    if len(chosen) > 1:
        chosen.pop(None, None)  # the launcher
    cards = _cards(run, [process for _, process, _ in chosen.values()])
    ranks: list[RankTime] = []
    for rank, (_, process, span) in sorted(chosen.items(), key=lambda item: item[0] or 0):
        breakdown = _breakdown(run, span, cards[process])
        step_s = breakdown.step_s or _logged_step_s(run)
        ranks.append(RankTime(process, rank, breakdown, run.sampled[process].not_queried, step_s))
    return ranks


def _logged_step_s(run: Run) -> float | None:
    training = training_of(run)
    return speed_of(run, training).seconds if training else None


def logs_a_loss(run: Run) -> bool:
    training = training_of(run)
    return training is not None and training.loss is not None


def latest_close_look(run: Run, process: ProcessId) -> tuple[CloseLook, Breakdown] | None:
    looks = [look for look in run.requests.answers(CloseLook) if look.process == process and look.span.stacks]
    if not looks:
        return None
    cards = _cards(run, [each.process for each in rank_times(run)])
    return looks[-1], _breakdown(run, looks[-1].span, cards.get(process, set()))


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
    users = Counter(uuid for cards in used.values() for uuid in cards)
    return {process: {uuid for uuid in used[process.pid] if users[uuid] == 1} for process in processes}


def _breakdown(run: Run, span: SampledSpan, cards: set[str]) -> Breakdown:
    """A process with several cards may use one at a time, so their loads are added."""
    loads = [_load(run, gpu, span) for gpu in (run.job.gpus if run.job else ()) if gpu.uuid in cards]
    known = [load for load in loads if load is not None]
    return breakdown_of(span, round(max(0, 1 - sum(known)), 2) if known else None)


def _load(run: Run, gpu: Gpu, span: SampledSpan) -> float | None:
    """Without the moments in which the job was held up to answer a request."""
    pauses = [
        (request.time, max((reply.finished or span.until for reply in request.replies.values()), default=0))
        for request in run.requests.about(Profile.subject) + run.requests.about(Census.subject)
    ]
    first = bisect_left(gpu.samples, span.since + _NVML_LAG_S, key=attrgetter("time"))
    last = bisect_left(gpu.samples, span.until, key=attrgetter("time"))
    percents = [
        sample.busy_percent
        for sample in gpu.samples[first : last : max(1, (last - first) // _MOST_LOADS)]
        if sample.busy_percent is not None
        and not any(start < sample.time < end + _NVML_LAG_S for start, end in pauses[-_MOST_PAUSES:])
    ]
    return fmean(percents) / 100 if percents else None

"""Fixes for the time that a job loses outside its model's work, and the rank that the others wait for."""

from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import fmean, median_low

from ...model.incidents import Frame
from ...model.requests import ProcessId
from ...model.run import Run
from ..time.breakdown import SAMPLE_S, Breakdown, seconds_each, total_time
from ..time.causes import Kind, TimeCause, causes_of, model_call
from ..time.processes import RankTime, logs_a_loss, rank_times
from .fix import Fix
from .time_words import describe

_LEAST_SECONDS = 2.0
_LEAST_SHARE_ON_GPU, _LEAST_SHARE_ON_CPU = 0.08, 0.10
# Every job idles a little between kernels, and after it has read its loss.
_LEAST_SHARES: dict[Kind, float] = {"launches": 0.15, "shapes": 0.15, "sync": 0.10, "copy": 0.10, "checkpoint": 0.05}
_LEAST_SHARE_SEEN_ONCE = 0.10
_LEAST_SHARE_UNMEASURED = 0.25
_LEAST_STEP_COST_ON_CPU_S = 0.002  # any loop spends this much outside the model
_LEAST_EXTRA_FORWARD = 0.25
_MOST_SHARE = 0.97


def time_fixes(run: Run) -> Iterator[Fix]:
    ranks = [each for each in rank_times(run) if each.breakdown.seconds >= _LEAST_SECONDS]
    ranks = [each for each in ranks if not _belongs_to_a_test(run, each.process)]
    by_place: dict[tuple[Kind, Frame | None], dict[RankTime, TimeCause]] = {}
    for each in ranks:
        for cause in _faults(run, each.breakdown):
            is_anywhere = cause.kind in ("loader", "checkpoint", "logging", "gc", "empty-cache", "launches", "shapes")
            by_place.setdefault((cause.kind, None if is_anywhere else cause.line), {}).setdefault(each, cause)
    fixes = [fix for causes in by_place.values() if (fix := _fix(run, ranks, causes))]
    yield from fixes
    if len(ranks) > 1 and all(fix.rank is None for fix in fixes):
        yield from _slower_forward(ranks)


def _belongs_to_a_test(run: Run, process: ProcessId) -> bool:
    """It was started by one that runs tests."""
    processes, ancestors = run.requests.processes, set[ProcessId]()
    while process in processes and (parent := processes[process].parent):
        process = ProcessId(process.host, parent)
        if process in ancestors:  # pids are reused, so the parents can form a circle
            break
        ancestors.add(process)
    return run.job is not None and not ancestors.isdisjoint(run.job.test_runners)


def _faults(run: Run, breakdown: Breakdown) -> list[TimeCause]:
    """With no steps and no backward pass, the job may be a server or a launcher, for which waiting is normal."""
    causes = causes_of(breakdown)
    if breakdown.steps or not causes:
        return causes
    spent = breakdown.seconds_by_activity()
    if spent.get("backward", 0) >= 3 * SAMPLE_S:
        return causes
    has_model = "forward" in spent or logs_a_loss(run)
    return [cause for cause in causes if cause.kind == "loader" or (has_model and cause.kind != "wait")]


def _fix(run: Run, ranks: Sequence[RankTime], causes: dict[RankTime, TimeCause]) -> Fix | None:
    shares = {each: causes[each].lost_s / each.breakdown.seconds if each in causes else 0 for each in ranks}
    worst = max(causes, key=shares.__getitem__)
    cause, breakdown, share = causes[worst], worst.breakdown, shares[worst]
    others = median_low([shares[each] for each in ranks if each is not worst] or [share])
    is_straggler = share > 2 * others and _is_sure(share - others, cause, breakdown) and _waits_for_it(run, worst)
    if cause.kind in ("launches", "shapes"):  # a rank that waits for another in its backward pass idles there too
        is_straggler, share = False, min(shares.values())
    elif not is_straggler:
        share = fmean(shares.values())
    if not _is_sure(share, cause, breakdown):
        return None
    is_measured = (
        not breakdown.on_gpu or breakdown.gpu_idle is not None or is_straggler or _lasts_several_steps(cause, breakdown)
    )
    if not is_measured and share < _LEAST_SHARE_UNMEASURED:
        return None
    advice = describe(run, worst, cause)
    if advice is None:
        return None
    what = f"{advice.what}, and the other ranks wait" if is_straggler else advice.what
    share = min(share, _MOST_SHARE)
    gain = (share, share * breakdown.seconds) if is_measured else (None, None)
    return Fix(cause.kind, what, advice.fix, advice.frames, worst.rank if is_straggler else None, *gain)


def _is_sure(share: float, cause: TimeCause, breakdown: Breakdown) -> bool:
    """Large enough to be worth a change, and more than the samples' noise."""
    least = _LEAST_SHARES.get(cause.kind, _LEAST_SHARE_ON_GPU) if breakdown.on_gpu else _LEAST_SHARE_ON_CPU
    if breakdown.steps and len(cause.time.ticks) == 1:
        return share >= _LEAST_SHARE_SEEN_ONCE
    if not breakdown.on_gpu and breakdown.step_s:
        least = max(least, _LEAST_STEP_COST_ON_CPU_S / (breakdown.step_s * (cause.period or 1)))
    if share < least:
        return False
    if cause.period and seconds_each(cause.time, cause.period) >= 3 * SAMPLE_S:  # so long that each one was sampled
        return True
    noise = sqrt(max(0, share * (1 - share)) * SAMPLE_S / breakdown.seconds)
    return share - 2.5 * noise >= 0.6 * least


def _waits_for_it(run: Run, straggler: RankTime) -> bool:
    return run.requests.processes[straggler.process].joined


def _lasts_several_steps(cause: TimeCause, breakdown: Breakdown) -> bool:
    """Then the GPU surely idled, even if its load is unknown: its queue never holds that much work."""
    period = cause.period or 1
    return breakdown.steps > 0 and period > 1 and cause.lost_s * period > 3 * breakdown.seconds


def _slower_forward(ranks: Sequence[RankTime]) -> Iterator[Fix]:
    """On a CPU, a rank's forward pass is its own work. The others wait for it in their backward pass."""
    if any(each.breakdown.on_gpu or not each.breakdown.steps for each in ranks):
        return
    forward = {each: [one for one in each.breakdown.samples if one.activity == "forward"] for each in ranks}
    shares = {each: total_time(forward[each]).seconds / each.breakdown.seconds for each in ranks}
    worst = max(ranks, key=shares.__getitem__)
    others = median_low(shares[each] for each in ranks if each is not worst)
    extra = shares[worst] - others
    if extra >= _LEAST_EXTRA_FORWARD and shares[worst] > 2 * others:
        frames = model_call(forward[worst]).frames
        what = f"its forward pass takes {shares[worst]:.0%} of the time, and the other ranks' {others:.0%}"
        fix = "give each rank as much work, and as many cores"
        spent = worst.breakdown.seconds_by_activity()
        saved_s = (spent["forward"] + spent.get("backward", 0)) * (1 - fmean(shares.values()) / shares[worst])
        yield Fix("straggler", what, fix, frames, worst.rank, saved_s / worst.breakdown.seconds, saved_s)

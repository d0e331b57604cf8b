"""Autotuned kernels: which are slower, faster or gone, by more than noise."""

import statistics
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ...model.autotune import Choice, Table, Tuning
from ...model.config import blocks, settings
from ...model.run import Run
from ..advice.speed import is_tie
from ..units import counted, joined, listed, micros
from .benchmarks import compare_benchmarks
from .change import Change, Effect, moved_by
from .noise import Noise, learn_noise
from .timings import Shift, has_layouts, searches_of, shift, times_by_kernel

MEDIAN_KERNEL = "the median kernel"

_MEDIAN_LIMIT = 0.15
_LEAST_FOR_MEDIAN = 3
_WORTH_LISTING = 0.10
_LEAST_MS = 0.002


class Kernels(NamedTuple):
    changes: list[Change]
    compared: int
    only_before: int
    only_after: int
    timed: int  # of those compared; a log has no times for a Triton search
    median: float | None  # the median search's time in B over A; None with too few to tell
    noise: Noise
    benchmarks: int  # of those timed, the job's own calls of do_bench


def compare_kernels(a: Run, b: Run, history: Sequence[Run]) -> Kernels:
    layouts = has_layouts(a) and has_layouts(b)
    before, after = searches_of(a, layouts=layouts), searches_of(b, layouts=layouts)
    noise = learn_noise([searches_of(run, layouts=layouts) for run in history])
    too_big = _too_big(b)
    common = [key for key in after if key in before]
    changes: list[Change] = []
    shifts: list[float] = []
    for key in common:
        old, new = before[key], after[key]
        moved = shift(old, new)
        if moved:
            shifts.append(moved.mean)
        change = _lost_winner(old, new, too_big.get(id(new), set())) or _moved(old, new, moved, noise.limit_of(key))
        if change and not layouts and isinstance(new, Table) and (key[0], 2) in after:
            change = change._replace(why=joined(change.why, "may differ in dtype or layout"))
        if change:
            changes.append(change)
    median = statistics.median(shifts) if len(shifts) >= _LEAST_FOR_MEDIAN else None
    if median and max(median, 1 / median) > 1 + _MEDIAN_LIMIT:
        why = f"of {counted(len(shifts), 'kernel')}: noise moves a few, not most"
        changes.append(Change("kernel", "worse" if median > 1 else "better", MEDIAN_KERNEL, "", "", why, median))
    own = compare_benchmarks(a, b)
    return Kernels(
        changes=[*changes, *own.changes],
        compared=len(common) + len(own.changes),
        only_before=len(before) - len(common) + own.only_before,
        only_after=len(after) - len(common) + own.only_after,
        timed=len(shifts) + len(own.changes),
        median=median,
        noise=noise,
        benchmarks=len(own.changes),
    )


def _too_big(run: Run) -> dict[int, set[str]]:
    """The configs that did not fit, by the id of their search. A table's top ten rows do not show them."""
    configs: dict[int, set[str]] = {}
    for error in run.resource_errors:
        if error.config:
            configs.setdefault(id(error.table or error.tuning), set()).add(error.config)
    return configs


def _name(result: Table | Tuning) -> str:
    if isinstance(result, Table):
        return f"{result.op}({result.shapes})"
    return f"{result.kernel or result.tuner}{result.key}"


def _label(choice: Choice) -> str:
    return blocks(choice.config) or choice.template


def _change(effect: Effect, before: Table | Tuning, after: Table | Tuning, why: str, ratio: float | None) -> Change:
    old, new = (f"{micros(ms)} µs" if (ms := result.choices[0].ms) else "" for result in (before, after))
    return Change("kernel", effect, _name(after), old, new, why, ratio, after.place)


def _lost_winner(before: Table | Tuning, after: Table | Tuning, too_big: set[str]) -> Change | None:
    """B could not choose A's winner. The cost is measured within A, so it is free of drift between the runs."""
    winner = before.choices[0]
    if winner.ms is None or winner.kernel == after.choices[0].kernel:
        return None
    old_times, new_times = times_by_kernel(before.choices), times_by_kernel(after.choices)
    if after.choices[0].kernel not in old_times:
        return None  # B's winner is new, and may be as good
    complete = after.shows_every_choice if isinstance(after, Table) else bool(after.candidates)

    def fate(choice: Choice) -> str | None:
        if new_times.get(choice.kernel) is not None:
            return None
        if choice.config in too_big:
            return "no longer fits"
        if choice.kernel in new_times:
            return "no longer runs"
        return "is gone" if complete else None

    what_happened = fate(winner)
    next_best = next((choice for choice in before.choices if fate(choice) is None), None)
    if not (what_happened and next_best and next_best.ms and winner.ms):
        return None
    cost = next_best.ms / winner.ms
    if cost <= 1 + _WORTH_LISTING:
        return None
    why = f"A's winner, {_label(winner)}, {what_happened}; the next best took {cost - 1:.0%} longer in A"
    return _change("worse", before, after, why, cost)


def _moved(before: Table | Tuning, after: Table | Tuning, moved: Shift | None, limit: float) -> Change | None:
    old, new = before.choices[0], after.choices[0]
    if moved and old.ms and new.ms and abs(new.ms - old.ms) > max(_WORTH_LISTING * old.ms, _LEAST_MS) + 1e-9:
        beyond_noise = max(moved.agreed, 1 / moved.agreed) > 1 + limit
        effect: Effect = "inconclusive"
        if beyond_noise:
            effect = "worse" if moved.agreed > 1 else "better"
        why = joined(
            "same winner" if old.kernel == new.kernel else _winner_change(old, new),
            f"the median candidate moved by {moved_by(moved.median)}" if len(after.choices) > 1 else None,
            f"noise explains up to {limit:.0%}" if beyond_noise else None,
        )
        return _change(effect, before, after, why, moved.winner)
    if old.kernel == new.kernel or _only_won_a_tie(old.kernel, after.choices):
        return None
    return _change("changed", before, after, _winner_change(old, new), moved.winner if moved else None)


def _only_won_a_tie(old_winner: Hashable, choices: list[Choice]) -> bool:
    ms = times_by_kernel(choices).get(old_winner)
    return ms is not None and is_tie(ms, choices[0].ms or 0)


def _winner_change(old: Choice, new: Choice) -> str:
    if not old.config or blocks(old.config) != blocks(new.config):
        return f"{_label(old)} → {_label(new)}"
    before, after = settings(old.config), settings(new.config)
    changed = [f"{name} {before.get(name)} → {value}" for name, value in after.items() if before.get(name) != value]
    return joined("same blocks", listed(changed) or f"{old.template} → {new.template}")

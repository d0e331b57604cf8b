"""The job's own `do_bench` calls: which are the same in two runs, and which moved by more than noise."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from ...model.benchmarks import Benchmark
from ...model.run import Run
from ..tuning.benchmarks import Timed, pooled
from ..units import joined, micros
from .change import Change, Effect

BENCHMARK_LIMIT = 0.10
_WORTH_LISTING = 0.05
_LEAST_MS = 0.002

# Lines move and lambdas are edited, so what one key leaves unmatched is tried with the next.
_KEYS: tuple[Callable[[Benchmark], Hashable], ...] = (
    lambda each: (each.timer, each.name, each.problem, each.values, each.code),
    lambda each: (each.timer, each.name, each.problem, each.values),
    lambda each: (each.timer, each.name, each.problem),
)


class Benchmarks(NamedTuple):
    changes: list[Change]  # one for each pair
    only_before: int
    only_after: int


def compare_benchmarks(a: Run, b: Run) -> Benchmarks:
    before, after = pooled(a.benchmarks), pooled(b.benchmarks)
    changes: list[Change] = []
    for key in _KEYS:
        old, new = _grouped(before, key), _grouped(after, key)
        # With a different number on each side, nothing says which is which.
        matched = [subject for subject in new if len(old.get(subject, ())) == len(new[subject])]
        for subject in matched:
            changes += map(_change, old.pop(subject), new.pop(subject))
        before, after = ([timed for group in side.values() for timed in group] for side in (old, new))
    return Benchmarks(changes, len(before), len(after))


def _grouped(timings: list[Timed], key: Callable[[Benchmark], Hashable]) -> dict[Hashable, list[Timed]]:
    groups: dict[Hashable, list[Timed]] = {}
    for timed in timings:
        groups.setdefault(key(timed.latest), []).append(timed)
    return groups


def _change(old: Timed, new: Timed) -> Change:
    ratio = new.ms / old.ms
    moved = max(ratio, 1 / ratio) - 1
    within_spreads = abs(new.ms - old.ms) <= (old.high - old.low) + (new.high - new.low)
    effect: Effect = "inconclusive"
    if moved < _WORTH_LISTING or abs(new.ms - old.ms) < _LEAST_MS:
        effect = "same"
    elif moved > BENCHMARK_LIMIT and not within_spreads:
        effect = "worse" if ratio > 1 else "better"
    was, now = old.latest, new.latest
    why = joined(
        f"{was.values} → {now.values}" if was.values != now.values else None,
        "its launches vary by as much" if effect == "inconclusive" and within_spreads else None,
        f"by {now.timer}" if now.timer != "do_bench" else None,
    )
    name = f"{now.name}({now.problem})"
    return Change("kernel", effect, name, f"{micros(old.ms)} µs", f"{micros(new.ms)} µs", why, ratio, now.place)

"""The job's own benchmarks, with the repeats of each taken together."""

import statistics
from collections.abc import Iterable
from typing import NamedTuple

from ...model.benchmarks import Benchmark


class Timed(NamedTuple):
    calls: list[Benchmark]  # of one function on one problem, from one line

    @property
    def latest(self) -> Benchmark:
        return self.calls[-1]

    @property
    def ms(self) -> float:
        return statistics.median(call.ms for call in self.calls)

    @property
    def low(self) -> float:
        return min(call.low for call in self.calls)

    @property
    def high(self) -> float:
        return max(call.high for call in self.calls)


def pooled(benchmarks: Iterable[Benchmark]) -> list[Timed]:
    """In the order of their first calls."""
    groups: dict[object, Timed] = {}
    for each in benchmarks:
        key = each.path, each.line, each.timer, each.name, each.problem, each.values, each.code
        groups.setdefault(key, Timed([])).calls.append(each)
    return list(groups.values())

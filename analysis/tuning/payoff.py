"""What Inductor's tuning won over ATen, which settings won it, and the tuning that could have been skipped."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ...model.autotune import Table
from ...model.config import settings
from ...model.run import Run
from ..advice.speed import best, is_tie
from .matmuls import is_matmul_op

TRENDS = ("BLOCK_M", "BLOCK_N", "BLOCK_K", "num_stages", "num_warps")

_MATMULS_TO_ATEN = "TORCHINDUCTOR_MAX_AUTOTUNE_GEMM_BACKENDS=ATEN"
_CONVOLUTIONS_TO_ATEN = "TORCHINDUCTOR_MAX_AUTOTUNE_CONV_BACKENDS=ATEN"


def is_warm(run: Run) -> bool:
    """Whether the run has no tables but might have had some, had its graphs not come from the cache."""
    if run.tables or run.max_autotune is False:
        return False
    return any(use.outcomes["hit"] for use in run.health.caches.values())


def by_shape(tables: Iterable[Table]) -> dict[object, list[Table]]:
    """The times that each shape was tuned, oldest first. Another dtype or layout is another shape."""
    groups: dict[object, list[Table]] = {}
    for table in tables:
        groups.setdefault(table.identity, []).append(table)
    return groups


def won_ms(table: Table) -> float | None:
    """What one call of the winner saves over ATen. A tie wins nothing; None if ATen has no time."""
    winner_ms, aten = table.winner_ms, best(table, "ATen")
    if winner_ms is None or aten is None or aten.ms is None:
        return None
    return 0 if is_tie(winner_ms, aten.ms) else aten.ms - winner_ms


@dataclass(slots=True)
class Payoff:
    """Seconds spent tuning an op, against the time that one call of each of its shapes saves over ATen."""

    op: str
    tables: int = 0
    seconds: float = 0.0
    compared: int = 0  # shapes with an ATen row
    shapes: int = 0
    won_ms: float = 0.0

    @property
    def calls_to_repay(self) -> int | None:
        return math.ceil(self.seconds * 1000 / self.won_ms) if self.won_ms and self.seconds else None


def payoffs(groups: Iterable[list[Table]]) -> list[Payoff]:
    by_op: dict[str, Payoff] = {}
    for tables in groups:
        latest = tables[-1]
        payoff = by_op.get(latest.op) or by_op.setdefault(latest.op, Payoff(latest.op))
        payoff.tables += len(tables)
        payoff.shapes += 1
        payoff.seconds += sum(table.seconds or 0 for table in tables)
        if (won := won_ms(latest)) is not None:
            payoff.compared += 1
            payoff.won_ms += won
    return sorted(by_op.values(), key=lambda payoff: -payoff.seconds)


def winning_settings(groups: Iterable[list[Table]]) -> dict[str, Counter[str]]:
    """How often each value is in a shape's best Triton config."""
    configs = Counter(choice.config for tables in groups if (choice := best(tables[-1], "Triton")))
    trends: dict[str, Counter[str]] = {name: Counter() for name in TRENDS}
    for config, shapes in configs.items():
        for name, value in settings(config).items():
            if name in trends:
                trends[name][str(value)] += shapes
    return {name: values for name, values in trends.items() if values}


class NeedlessTuning(NamedTuple):
    kind: str  # "matmul" or "convolution"
    setting: str  # the environment variable that skips it, with its value
    tables: int
    seconds: float

    @property
    def what(self) -> str:
        tables = f"the only {self.kind} table" if self.tables == 1 else f"all {self.tables:,} {self.kind} tables"
        return f"ATen won or tied {tables}"


def needless_tuning(tables: list[Table]) -> list[NeedlessTuning]:
    """A setting covers every op of its kind, so ATen must have won or tied every one of their tables."""
    matmuls = {op for op in {table.op for table in tables} if is_matmul_op(op) or "_mm" in op}
    kinds = [
        ("matmul", _MATMULS_TO_ATEN, [table for table in tables if table.op in matmuls]),
        ("convolution", _CONVOLUTIONS_TO_ATEN, [table for table in tables if table.op == "convolution"]),
    ]
    found: list[NeedlessTuning] = []
    for kind, setting, of_kind in kinds:
        if any(won_ms(table) != 0 for table in of_kind):
            continue
        contested = [table for table in of_kind if _has_rivals_of_aten(table)]  # none, if the setting is already on
        if seconds := sum(table.seconds or 0 for table in contested):
            found.append(NeedlessTuning(kind, setting, len(contested), seconds))
    return found


def _has_rivals_of_aten(table: Table) -> bool:
    return any(choice.backend != "ATen" for choice in table.choices)

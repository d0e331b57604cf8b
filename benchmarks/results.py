"""The table of figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Unit = Literal["s", "ms", "MiB", "% CPU", "×"]

_DECIMALS: dict[Unit, int] = {"s": 2, "ms": 0, "MiB": 0, "% CPU": 2, "×": 1}
PEERS = ("lnav", "toolong", "ripgrep")


@dataclass
class Result:
    measure: str
    value: float  # infinite if the expected answer never came
    unit: Unit
    peers: dict[str, float] = field(default_factory=dict[str, float])

    def cells(self) -> list[str]:
        peers = [self._figure(self.peers[peer]) if peer in self.peers else "" for peer in PEERS]
        return [self.measure, self._figure(self.value), *peers]

    def _figure(self, value: float) -> str:
        if math.isinf(value):
            return "no answer"
        return f"{value:,.{_DECIMALS[self.unit]}f} {self.unit}".replace(" %", "%")


def beside_peers(measure: str, by_program: dict[str, float], unit: Unit) -> Result:
    return Result(measure, by_program["inductop"], unit, by_program)


def p95(values: Sequence[float]) -> float:
    return sorted(values)[math.ceil(0.95 * len(values)) - 1] if values else math.inf


def markdown(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"

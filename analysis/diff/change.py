"""One difference between two runs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ...model.place import Place

# Only "worse" fails a diff. "inconclusive" moved, but noise could explain it; "changed" is neither good nor bad.
Effect = Literal["worse", "better", "changed", "inconclusive", "same"]
Subject = Literal[
    "status",
    "test",
    "cause",
    "resource",
    "memory",
    "step",
    "compile",
    "setting",
    "tuning time",
    "profile",
    "kernel",
    "result",
]


class Curves(NamedTuple):
    """A figure by step, in A and in B."""

    before: Sequence[tuple[float, float]]
    after: Sequence[tuple[float, float]]
    noun: str  # "step" or "epoch"
    parted: float | None  # from this step on, they stay apart


class Change(NamedTuple):
    subject: Subject
    effect: Effect
    name: str
    before: str
    after: str
    why: str = ""
    ratio: float | None = None  # B over A
    place: Place | None = None  # in B
    curves: Curves | None = None


def moved_by(ratio: float) -> str:
    """`+25%`, from B over A."""
    percent = round((ratio - 1) * 100)
    return f"{percent:+,}%" if percent else "0%"

"""What changed from run A to run B. Each file of this package compares one subject."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from ...model.run import Run
from .answer import SpeedAnswer, answer, why_incomplete
from .change import Change, Effect
from .compiles import compile_changes
from .kernels import MEDIAN_KERNEL, Kernels, compare_kernels
from .memory import memory_changes
from .outcomes import outcome_changes, ran_none_of_the_tests
from .profiles import profile_changes
from .setting import cards_of, setting_changes
from .steps import step_changes

__all__ = ["Diff", "diff"]

_EFFECTS: tuple[Effect, ...] = get_args(Effect)


class Diff(NamedTuple):
    answer: SpeedAnswer
    changes: list[Change]  # worst first
    unchanged: list[Change]  # totals that both runs have, and that did not move
    kernels: Kernels
    incomplete: str | None  # why the runs cannot be compared

    @property
    def worse(self) -> bool:
        return any(change.effect == "worse" for change in self.changes)


def diff(a: Run, b: Run, history: Sequence[Run] = ()) -> Diff:
    """The kernels' noise is learned from `history`: runs of A's command in order of time, with A and without B."""
    same_tests = not ran_none_of_the_tests(a, b)
    kernels = compare_kernels(a, b, [run for run in history if cards_of(run) == cards_of(a)])
    found = [
        *outcome_changes(a, b, same_tests=same_tests),
        *step_changes(a, b),
        *memory_changes(a, b),
        *compile_changes(a, b),
        *setting_changes(a, b),
        *profile_changes(a, b),
        *kernels.changes,
    ]
    changes = sorted((change for change in found if change.effect != "same"), key=_importance)
    unchanged = [change for change in found if change.effect == "same"]
    incomplete = why_incomplete(a, b, kernels, same_tests=same_tests)
    return Diff(answer(found, kernels), changes, unchanged, kernels, incomplete)


def _importance(change: Change) -> tuple[int, bool, float]:
    one_kernel = change.subject in ("kernel", "profile") and change.name != MEDIAN_KERNEL
    return _EFFECTS.index(change.effect), one_kernel, -abs((change.ratio or 1) - 1)

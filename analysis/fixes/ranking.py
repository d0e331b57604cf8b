"""Every source of fixes, and the order of the list."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...model.run import Run
from .caches import cache_fixes
from .compile_scope import compile_scope_fixes
from .fix import Fix
from .kernels import kernel_fixes
from .leaks import leak_fixes
from .no_gpu import no_gpu_fixes
from .recompiles import recompile_fixes
from .time import time_fixes
from .tuning import tuning_fixes

FINDERS: list[Callable[[Run], Iterable[Fix]]] = [
    no_gpu_fixes,
    kernel_fixes,
    cache_fixes,
    compile_scope_fixes,
    leak_fixes,
    recompile_fixes,
    time_fixes,
    tuning_fixes,
]


class FixSearch(NamedTuple):
    fixes: list[Fix]
    faults: list[Exception]  # of finders that failed


def find_fixes(run: Run) -> FixSearch:
    found = FixSearch([], [])
    for find in FINDERS:
        try:
            found.fixes.extend(find(run))
        except Exception as error:  # the verdict and the other fixes are still of use
            found.faults.append(error)
    return found


def best_first(fixes: Iterable[Fix], seconds_left: float | None) -> list[Fix]:
    """A wrong result comes before any speed-up. The rest go by what they cost the whole run, the unmeasured last."""

    def worth(fix: Fix) -> tuple[bool, float, float]:
        still_to_lose = (fix.share or 0) * (seconds_left or 0)
        return fix.wrong_result, (fix.seconds or 0) + still_to_lose, fix.share or 0

    return sorted(fixes, key=worth, reverse=True)

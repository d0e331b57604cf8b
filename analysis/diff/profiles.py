"""The kernel profiles of the two runs. Their windows differ, so only shares and times for one call are compared."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ...model.kernels import Profile
from ...model.run import Run
from ..kernel_kinds import short_name
from ..kernels import idle_share, is_between_steps, latest_profiles, seconds_by_kind, share
from ..units import MISSING, micros
from .change import Change

_COUNTER = re.compile(r"^(triton_.+)_\d+$")  # Inductor numbers its kernels afresh when the graph changes
_LEAST_SHARE = 0.02
_SHARE_MOVED = 0.05
_TIME_MOVED = 0.10
_MOST_KERNELS = 10


class _Use(NamedTuple):
    share: float  # of the time of all kernels
    ms: float | None  # for one call


_UNUSED = _Use(0, None)


def profile_changes(a: Run, b: Run) -> Iterator[Change]:
    before, after = (next(iter(latest_profiles(run)), None) for run in (a, b))
    if not (before and after and before.kernels and after.kernels and before.on_gpu == after.on_gpu):
        return
    if is_between_steps(before, a) or is_between_steps(after, b):
        return
    if after.on_gpu:
        yield _share_change("the GPU's idle time", idle_share(before) or 0, idle_share(after) or 0)
    old, new = seconds_by_kind(before), seconds_by_kind(after)
    for kind in new | old:
        shares = share(old.get(kind, 0), before.kernel_s), share(new.get(kind, 0), after.kernel_s)
        if max(shares) >= _SHARE_MOVED:
            yield _share_change(f"share of {kind} kernels", *shares)
    yield from list(_kernel_changes(_uses(before), _uses(after)))[:_MOST_KERNELS]


def _share_change(name: str, before: float, after: float) -> Change:
    effect = "changed" if abs(after - before) >= _SHARE_MOVED else "same"
    return Change("profile", effect, name, f"{before:.0%}", f"{after:.0%}")


def _uses(profile: Profile) -> dict[str, _Use]:
    totals: dict[str, tuple[float, int]] = {}
    for kernel in profile.kernels:
        name = _COUNTER.sub(r"\1", short_name(kernel.name))
        seconds, calls = totals.get(name, (0, 0))
        totals[name] = seconds + kernel.seconds, calls + kernel.calls
    whole = profile.kernel_s
    return {
        name: _Use(share(seconds, whole), 1000 * seconds / max(1, calls)) for name, (seconds, calls) in totals.items()
    }


def _kernel_changes(before: dict[str, _Use], after: dict[str, _Use]) -> Iterator[Change]:
    """Those that take most time come first."""
    pairs = {name: (before.get(name, _UNUSED), after.get(name, _UNUSED)) for name in after | before}
    for name, (old, new) in sorted(pairs.items(), key=lambda item: -max(use.share for use in item[1])):
        ratio = new.ms / old.ms if old.ms and new.ms else None
        if max(old.share, new.share) >= _LEAST_SHARE and (ratio is None or abs(ratio - 1) > _TIME_MOVED):
            was, now = (f"{micros(use.ms)} µs" if use.ms else MISSING for use in (old, new))
            why = f"for one call · {old.share:.0%} of the kernels' time in A, and {new.share:.0%} in B"
            yield Change("profile", "changed", name, was, now, why, ratio)

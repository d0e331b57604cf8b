"""The NaNs that `run --find-nan` saw: one for each time that it happened, however many ranks then had it."""

from collections import Counter
from typing import NamedTuple, get_args

from ..model.nans import NanOrigin, Phase
from ..model.run import Run


class NanEvent(NamedTuple):
    origin: NanOrigin  # as the rank that knows the most saw it
    ranks: tuple[int, ...]  # those that it began on; empty if the job has none, or no rank can tell
    lasts: bool  # the job has not been seen to be finite since

    @property
    def is_fatal(self) -> bool:
        """A test may make a NaN on purpose, and has a result of its own."""
        return self.lasts and self.origin.test is None


def nan_events(run: Run) -> list[NanEvent]:
    """The one that matters comes first: the earliest that lasts, or else the earliest."""
    groups: dict[object, list[NanOrigin]] = {}
    in_step: Counter[object] = Counter()
    for (process, _), origin in run.nan_search.origins.items() if run.nan_search else ():
        in_step[process, origin.step] += 1  # a job that skips its optimizer stays in one step
        owner = process if origin.place.rank is None else None
        groups.setdefault((owner, origin.step, in_step[process, origin.step]), []).append(origin)
    events = [event for event in map(_event, groups.values()) if not _is_loss_scaling(event)]
    return sorted(events, key=lambda event: (not event.is_fatal, event.origin.time))


def has_fatal_nan(run: Run) -> bool:
    return any(event.is_fatal for event in nan_events(run))


def _event(origins: list[NanOrigin]) -> NanEvent:
    best = min(map(_precedence, origins))
    first, *others = sorted(
        (each for each in origins if _precedence(each) == best), key=lambda each: each.place.rank or 0
    )
    ranks = tuple(each.place.rank for each in (first, *others) if each.place.rank is not None)
    # Without a replay, a rank cannot tell its own NaN from one that a collective brought.
    is_shared = first.phase == "optimizer" or (not _is_located(first) and (first.phase == "backward" or bool(others)))
    return NanEvent(first, () if is_shared else ranks, any(each.recovered is None for each in origins))


def _is_located(origin: NanOrigin) -> bool:
    return origin.replay in ("found", "other seed") or origin.phase == "batch" or bool(origin.only_compiled)


def _precedence(origin: NanOrigin) -> tuple[int, bool]:
    """Lowest for the rank that had it earliest in the step, and so gave it to the others."""
    return get_args(Phase).index(origin.phase), not _is_located(origin)


def _is_loss_scaling(event: NanEvent) -> bool:
    """The probe knows only torch's GradScaler. Any other shows as a float16 gradient that overflows and is skipped."""
    start = event.origin.start
    is_half = any(tensor.dtype == "float16" for tensor in start.inputs)
    return not event.lasts and start.in_backward and start.value == "inf" and is_half

"""Recompiles, graph breaks and what else Compile health lists."""

from collections import Counter
from collections.abc import Iterator

from ...model.incidents import Frame
from ...model.run import Run
from ..compile_todo import TF32_IS_OFF, Todo, compile_todo, totals_by_kind
from ..guards import LET_IT_BE_DYNAMIC
from ..units import counted, duration
from .fix import Fix
from .kernels import kernel_fixes

_MOST_ITEMS = 20  # the costliest; a test suite has thousands
# A healthy job has a few recompiles, beside those that make a size dynamic. They need a change only if they are slow.
_HEALTHY_RECOMPILES = 2
_SLOW_S = 20.0
_UNKNOWN_GUARD = "keep what this guard tests the same on every call"


def recompile_fixes(run: Run) -> Iterator[Fix]:
    items = compile_todo(run.health)
    totals = totals_by_kind(items)
    limits = {_origin(item): item for item in items if item.kind == "recompile limit"}
    recompiles = {_origin(item): item for item in items if item.kind == "recompile"}
    by_function: Counter[str] = Counter()
    for item in items:
        if item.kind == "recompile" and _advice(item) and not item.cause.happens_once:
            by_function[_frame_number(item)] += item.count
    for item in items[:_MOST_ITEMS]:
        if item.kind == "recompile limit":
            yield _limit_fix(item, recompiles.get(_origin(item)))
        elif item.kind == "recompile":
            is_frequent = not item.cause.happens_once and by_function[_frame_number(item)] > _HEALTHY_RECOMPILES
            is_notable = is_frequent or (item.seconds or 0) >= _SLOW_S
            if (advice := _advice(item)) and is_notable and _origin(item) not in limits:
                yield _fix(
                    item, f"{item.cause.what}: {_count_and_cost(item, totals['recompile'])}", advice, item.seconds
                )
        elif item.cause.what == TF32_IS_OFF and any(fix.kind == "float32" for fix in kernel_fixes(run)):
            continue  # that fix says more
        elif item.cause.fix and item.cause.is_known:  # torch's hints also object to breaks that are meant
            what = f"{item.cause.what} breaks the graph" if item.kind == "graph break" else item.cause.what
            yield _fix(item, what, item.cause.fix, None)


def _advice(recompile: Todo) -> str | None:
    cause = recompile.cause
    return cause.fix if cause.is_known or not cause.what else _UNKNOWN_GUARD


def _frame_number(item: Todo) -> str:
    """torch's number for the function that was compiled again."""
    return (item.notes[0].compile_id or "").rpartition("/")[0]


def _origin(item: Todo) -> tuple[str | None, str | None, str]:
    return item.notes[0].path, item.notes[0].function, item.cause.what


def _limit_fix(limit: Todo, before: Todo | None) -> Fix:
    """The recompiles that led to the limit have the same fix, so they are told with it."""
    what = "recompile limit reached"
    if before:
        what += f" after {counted(before.count, 'recompile')}"
        what += f" in {duration(before.seconds)}" if before.seconds else ""
    what += ", so it now runs eagerly" + (f": {limit.cause.what}" if limit.cause.what else "")
    return _fix(limit, what, limit.cause.fix or _UNKNOWN_GUARD, before and before.seconds)


def _count_and_cost(item: Todo, total: Todo) -> str:
    """`1 of 2 recompiles, 93 s of 2m35s`, so that it agrees with the totals of Compile health."""
    count = counted(total.count, "recompile")
    if item.count >= total.count:
        return count + (f" in {duration(item.seconds)}" if item.seconds else "")
    cost = f", {duration(item.seconds)} of {duration(total.seconds)}" if item.seconds else ""
    return f"{item.count:,} of {count}{cost}"


def _fix(item: Todo, what: str, fix: str, seconds: float | None) -> Fix:
    first = item.notes[0]
    frames = (Frame(first.path, first.line or 1, first.function or ""),) if first.path else ()
    if fix == LET_IT_BE_DYNAMIC and first.compiled_at:
        frames = (Frame(*first.compiled_at, ""),)
    return Fix(item.kind.replace(" ", "-"), what, fix, frames, seconds=seconds, place=first.place)

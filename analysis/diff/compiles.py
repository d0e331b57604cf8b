"""Compiling in the two runs. Only the recompile limit fails a diff: the rest depends on caches and on the load."""

from collections.abc import Iterator

from ...model.compiles import without_resume_line
from ...model.run import Run
from ..compile_todo import Todo, compile_seconds, compile_todo
from ..units import duration, joined
from .cache_keys import cache_key_changes
from .change import Change, Subject

RECOMPILE_LIMIT = "recompile limit"

_NOISE = 0.5
_NOISE_S = 1.0


def compile_changes(a: Run, b: Run) -> Iterator[Change]:
    old, new = compile_todo(a.health), compile_todo(b.health)
    before, after = _recompiles(a, old), _recompiles(b, new)
    yield from _limit_changes(old, new, compiled=after is not None)
    if before is not None and after is not None:
        yield _count_change("recompiles", f"{before:,}", f"{after:,}")
    breaks = [sum(item.kind == "graph break" for item in items) for items in (old, new)]
    if any(breaks):  # a log shows them only if it was asked to
        yield _count_change("graph breaks", *(f"{amount:,}" if amount else "none seen" for amount in breaks))
    yield from cache_key_changes(a, b)
    yield from _time_change("compile", "compile time", _compile_seconds(a), _compile_seconds(b))
    yield from _time_change("tuning time", "tuning time", _tuning_seconds(a), _tuning_seconds(b))


def _limit_changes(before: list[Todo], after: list[Todo], *, compiled: bool) -> Iterator[Change]:
    old, new = _at_the_limit(before), _at_the_limit(after)
    for name, item in new.items():
        if name not in old:
            why = joined("further variants run eagerly", item.cause.what)
            yield Change("compile", "worse", name, "not reached", "reached", why, place=item.notes[0].place)
    for name in old:
        if compiled and name not in new:
            yield Change("compile", "better", name, "reached", "not reached")


def _at_the_limit(items: list[Todo]) -> dict[str, Todo]:
    """By function, since lines move when the file is edited."""
    reached: dict[str, Todo] = {}
    for item in items:
        for note in item.notes if item.kind == RECOMPILE_LIMIT else ():
            function = without_resume_line(note.function or "")
            reached.setdefault(f"{RECOMPILE_LIMIT} of {function}" if function else RECOMPILE_LIMIT, item)
    return reached


def _recompiles(run: Run, items: list[Todo]) -> int | None:
    """None if nothing shows that the run compiled. Compile ids count recompiles that no message tells of."""
    told = sum(item.count for item in items if item.kind == "recompile")
    by_id = sum(count - 1 for count, _ in run.health.compiles_by_frame.values())
    if told or run.health.compilations:
        return told
    return by_id or None


def _compile_seconds(run: Run) -> float | None:
    return compile_seconds(run.health.compilations) or run.health.seconds


def _tuning_seconds(run: Run) -> float:
    return sum(result.seconds or 0 for result in (*run.tables, *run.tunings))


def _count_change(name: str, before: str, after: str) -> Change:
    return Change("compile", "same" if before == after else "changed", name, before, after)


def _time_change(subject: Subject, name: str, before: float | None, after: float | None) -> Iterator[Change]:
    if before and after:
        moved = abs(after - before) > max(_NOISE * min(before, after), _NOISE_S)
        effect = "changed" if moved else "same"
        yield Change(subject, effect, name, duration(before), duration(after), ratio=after / before)

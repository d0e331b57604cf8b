"""Compile health as a to-do list: one item for each line and cause, the costliest first."""

import re
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from ..model.compiles import Compilation, CompileHealth, Note, NoteKind
from .graph_breaks import explain_break
from .guards import Explanation, explain_guard

# Among items that cost no measured time, this is the order.
KINDS: tuple[NoteKind, ...] = (
    "recompile limit",
    "eager fallback",
    "recompile",
    "graph break",
    "cudagraph skip",
    "speed note",
)
NOT_COMPILED = KINDS[:2]  # these slow every later step, so they come first
RECOMPILES: tuple[NoteKind, ...] = ("recompile", "recompile limit")
TF32_IS_OFF = "TF32 is off for float32 matmuls"

_FIXES = {TF32_IS_OFF: 'torch.set_float32_matmul_precision("high"), if the precision will do'}


@dataclass
class Todo:
    """Its figures are worked out once, so its notes must be complete before any is read."""

    kind: NoteKind
    notes: list[Note]

    @cached_property
    def cause(self) -> Explanation:
        return _cause_of(self.notes[0], repeated=self.count > 1 or self.kind == "recompile limit")

    @cached_property
    def count(self) -> int:
        """Ranks compile side by side, so this is the count of the rank that has most."""
        return max(Counter(note.place.rank for note in self.notes).values())

    @cached_property
    def seconds(self) -> float | None:
        return of_slowest_rank((note.place.rank, note.seconds) for note in self.notes)


def compile_seconds(compilations: Iterable[Compilation]) -> float | None:
    return of_slowest_rank((each.place.rank, each.total_s) for each in compilations)


def of_slowest_rank(times: Iterable[tuple[int | None, float | None]]) -> float | None:
    """Ranks compile side by side, so their times do not add up."""
    by_rank: dict[int | None, float] = {}
    for rank, seconds in times:
        by_rank[rank] = by_rank.get(rank, 0) + (seconds or 0)
    return max(by_rank.values(), default=0) or None


def distinct_notes(health: CompileHealth) -> list[Note]:
    """One note for each event that the probe, a trace and the console may all report, trusted in that order."""
    origins = {note.origin for note in health.notes}
    if len(origins) < 2:
        return health.notes
    merged: list[Note] = []
    for origin in ("probe", "trace", "console"):
        unmatched: dict[tuple[NoteKind, str | None], deque[int]] = {}
        for index, note in enumerate(merged):
            unmatched.setdefault((note.kind, note.compile_id), deque()).append(index)
        for note in (note for note in health.notes if note.origin == origin):
            twins = unmatched.get((note.kind, note.compile_id and note.compile_id.partition("_")[0]), deque())
            twin = next((index for index in twins if note.place.rank in (None, merged[index].place.rank)), None)
            if twin is None:
                merged.append(note)
            else:
                twins.remove(twin)
                merged[twin] = _with_words_of(merged[twin], note)
    return sorted(merged, key=lambda note: note.place[:2])


def _with_words_of(note: Note, printed: Note) -> Note:
    place = printed.place._replace(rank=note.place.rank)
    if note.reason:
        return replace(note, place=place)
    return replace(printed, place=place, seconds=note.seconds, compile_id=note.compile_id, static=note.static)


def todo_list(notes: list[Note]) -> list[Todo]:
    items: dict[tuple[object, ...], Todo] = {}
    for note in notes:
        key = note.kind, note.path, note.line, _without_numbers(_cause_of(note, repeated=False).what)
        if key in items:
            items[key].notes.append(note)
        else:
            items[key] = Todo(note.kind, [note])
    return sorted(
        items.values(),
        key=lambda item: (
            item.kind not in NOT_COMPILED,
            -(item.seconds or 0),
            KINDS.index(item.kind),
            -len(item.notes),
        ),
    )


def compile_todo(health: CompileHealth) -> list[Todo]:
    return todo_list(distinct_notes(health))


def totals_by_kind(items: Iterable[Todo]) -> dict[NoteKind, Todo]:
    """The counts and seconds that the pane and the fixes both give."""
    totals: dict[NoteKind, Todo] = {kind: Todo(kind, []) for kind in KINDS}
    for item in items:
        totals[item.kind].notes += item.notes
    return {kind: total for kind, total in totals.items() if total.notes}


def _cause_of(note: Note, *, repeated: bool) -> Explanation:
    return _cause(note.kind, note.reason, note.details if note.kind == "graph break" else (), note.static, repeated)


@lru_cache(maxsize=4096)
def _cause(kind: NoteKind, reason: str, details: tuple[str, ...], static: bool | None, repeated: bool) -> Explanation:
    if kind == "graph break":
        return explain_break(reason, details)
    if kind in RECOMPILES:
        return explain_guard(reason, static=static, repeated=repeated) or Explanation(
            reason.partition(" # ")[0], is_known=False
        )
    return Explanation(reason, _FIXES.get(reason))


@lru_cache(maxsize=4096)
def _without_numbers(what: str) -> str:
    """Similar causes are grouped by this. Each dimension becomes dynamic by itself, so its number stays."""
    return re.sub(r"(?<!dimension )\d+", "#", what)

"""A run's cache misses, grouped by their cause and put into words."""

from dataclasses import dataclass

from ...model.cache_keys import FX_GRAPH, CachedCompile, ChangedPart, Lookup, Miss
from ...model.run import Run
from ..compile_todo import of_slowest_rank

_MOST_NAMED = 3


@dataclass(slots=True)
class MissGroup:
    miss: Miss
    why: str
    is_partial: bool  # only AOTAutograd's part cannot be cached, and Inductor's still is
    compiles: list[tuple[CachedCompile, float | None]]  # each with the seconds that a hit would have saved

    @property
    def first(self) -> CachedCompile:
        return self.compiles[0][0]

    @property
    def seconds(self) -> float | None:
        return of_slowest_rank((compiled.place.rank, seconds) for compiled, seconds in self.compiles)


def cache_misses(run: Run) -> list[MissGroup]:
    """The costliest first. A run with --cold has none, since its misses are intended."""
    groups: dict[str, MissGroup] = {}
    for compiled in () if run.job and run.job.cold else run.health.cached_compiles:
        lookup = _deciding_lookup(compiled)
        if lookup and lookup.miss:
            why, seconds = _why(lookup, lookup.miss), compiled.seconds
            is_partial = lookup.outcome == "bypass" and lookup.cache != FX_GRAPH
            if seconds and is_partial:
                seconds = max(0.0, seconds - compiled.inductor_s)
            groups.setdefault(why, MissGroup(lookup.miss, why, is_partial, [])).compiles.append((compiled, seconds))
    return sorted(groups.values(), key=lambda group: (group.miss.kind == "unknown", -(group.seconds or 0)))


def _deciding_lookup(compiled: CachedCompile) -> Lookup | None:
    """AOTAutograd's comes first, and knows the inputs by name. Inductor's follows if that did not hit."""
    missed = [(each, each.miss.kind) for each in compiled.lookups if each.miss]
    not_cached = [each for each, kind in missed if kind in ("bypass", "off")]
    in_order = [
        *(each for each in reversed(not_cached) if each.cache == FX_GRAPH),
        *(each for each, kind in missed if kind not in ("bypass", "off", "unknown")),
        *not_cached,
        *(each for each, _ in missed if each.cache == FX_GRAPH),  # an unexplained miss is reported only for Inductor
    ]
    return in_order[0] if in_order else None


def _why(lookup: Lookup, miss: Miss) -> str:
    if miss.kind == "unknown":
        return "no earlier run to compare with"
    if miss.kind == "off":
        return f"the cache is not used: {lookup.reason}"
    if miss.kind == "bypass":
        what = "the graph" if lookup.cache == FX_GRAPH else "AOTAutograd's part"
        return f"{what} cannot be cached: {lookup.reason}"
    if miss.kind == "guard":
        return "a guard of the cached graph failed" + (f": it needs {lookup.reason}" if lookup.reason else "")
    if miss.kind == "emptied":
        return f"the key is the same, but the cache in {lookup.folder} was emptied"
    changes = "; ".join(map(in_words, miss.changes[:_MOST_NAMED]))
    if len(miss.changes) > _MOST_NAMED:
        changes += f"; and {len(miss.changes) - _MOST_NAMED:,} more"
    return f"the key is the same, but {changes}" if miss.kind == "folder" else changes


def in_words(part: ChangedPart) -> str:
    name = f"`{part.name}`" if part.kind == "setting" else part.name
    if not part.before:
        return f"{name} changed"
    was, is_ = ("were", "are") if name.startswith("the strides") else ("was", "is")
    return f"{name} {was} {part.before}, and {is_} now {part.after}"

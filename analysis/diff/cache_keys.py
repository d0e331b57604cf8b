"""What differs between the keys under which the two runs' graphs are cached."""

from collections.abc import Iterator

from ...model.cache_keys import CachedCompile, Lookup, Miss
from ...model.run import Run
from ..caches.comparing import EarlierKeys, nearest
from ..caches.misses import cache_misses
from .change import Change

_MOST_CHANGES = 20  # a model's new dtype changes every parameter
_LISTED_AS_SETTINGS = ("torch", "triton", "GPU")  # by setting.py, where both runs have them


def cache_key_changes(a: Run, b: Run) -> list[Change]:
    distinct: dict[tuple[str, ...], Change] = {}
    for change in _key_changes(a, b):
        distinct.setdefault((change.name, change.before, change.after), change)
    inputs_last = sorted(distinct.values(), key=lambda change: " of " in change.name)
    changes = [*_uncached(a, b), *inputs_last]
    if left_out := len(changes[_MOST_CHANGES:]):
        changes[_MOST_CHANGES:] = [Change("compile", "changed", "the cache keys", "", f"{left_out:,} more changes")]
    return changes


def _key_changes(a: Run, b: Run) -> Iterator[Change]:
    is_cold = any(run.job and run.job.cold for run in (a, b))
    for compiled, miss, emptied_folder in _counterparts(a, b):
        where = f"in the cache key of {compiled.lookups[0].function[1]}"
        for part in miss.changes:
            is_listed = part.name in _LISTED_AS_SETTINGS and _differs_in_job(part.name, a, b)
            if not is_listed and not (is_cold and part.kind == "folder"):
                yield _change(compiled, part.name, part.before or "", part.after or "changed", where)
        if emptied_folder:
            yield _change(compiled, "the cache", "had the key", "was emptied", emptied_folder)


def _counterparts(a: Run, b: Run) -> Iterator[tuple[CachedCompile, Miss, str | None]]:
    """Each compile of B, how it differs from the nearest of A, and the cache's folder if that has lost the key."""
    keys_of_a = EarlierKeys([("A", a)])
    keys_of_b = {lookup.key for compiled in b.health.cached_compiles for lookup in compiled.lookups}
    for compiled in b.health.cached_compiles:
        for lookup in (each for each in compiled.lookups if each.key):
            # A graph that both runs have is compared only with itself.
            similar = [
                (name, each)
                for name, each in keys_of_a.similar_to(lookup)
                if each.key == lookup.key or each.key not in keys_of_b
            ]
            if miss := nearest(lookup, similar):
                was_emptied = miss.kind == "emptied" and _was_emptied(lookup, [each for _, each in similar])
                yield compiled, miss, lookup.folder if was_emptied else None
                break


def _differs_in_job(name: str, a: Run, b: Run) -> bool:
    return name == "GPU" or bool(a.job and b.job and a.job.versions.get(name) != b.job.versions.get(name))


def _was_emptied(lookup: Lookup, earlier: list[Lookup]) -> bool:
    had_it = any(each.key == lookup.key and each.cached_since and each.cached_since < lookup.time for each in earlier)
    return had_it and lookup.outcome == "miss"


def _uncached(a: Run, b: Run) -> Iterator[Change]:
    """Misses whose cause is not in the key."""
    in_a = {group.why for group in cache_misses(a)}
    for group in cache_misses(b):
        if group.miss.kind in ("guard", "bypass", "off") and group.why not in in_a:
            yield _change(group.first, "the cache", "", "missed", group.why)


def _change(compiled: CachedCompile, name: str, before: str, after: str, why: str) -> Change:
    return Change("compile", "changed", name.replace("`", ""), before, after, why, place=compiled.place)

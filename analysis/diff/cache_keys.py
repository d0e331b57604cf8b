"""What differs between the keys under which the two runs' graphs are cached."""

from collections.abc import Iterator

from ...model.cache_keys import CachedCompile, Lookup
from ...model.run import Run
from ..caches.comparing import EarlierKeys, nearest
from ..caches.misses import cache_misses
from .change import Change

_MOST_CHANGES = 12
_LISTED_AS_SETTINGS = ("torch", "triton", "GPU")  # by setting.py, where both runs have them


def cache_key_changes(a: Run, b: Run) -> list[Change]:
    changes = {change[:5]: change for change in (*_uncached(a, b), *_key_changes(a, b))}
    return list(changes.values())[:_MOST_CHANGES]


def _key_changes(a: Run, b: Run) -> Iterator[Change]:
    keys_of_a = EarlierKeys([("A", a)])
    keys_of_b = {lookup.key for compiled in b.health.cached_compiles for lookup in compiled.lookups}
    is_cold = any(run.job and run.job.cold for run in (a, b))
    for compiled in b.health.cached_compiles:
        for lookup in (each for each in compiled.lookups if each.key):
            # A graph that both runs have is no counterpart of another.
            like = [
                each for each in keys_of_a.like(lookup) if each[1].key == lookup.key or each[1].key not in keys_of_b
            ]
            if miss := nearest(lookup, like):
                for part in miss.changes:
                    is_listed = part.name in _LISTED_AS_SETTINGS and _differs_in_job(part.name, a, b)
                    if not is_listed and not (is_cold and part.kind == "folder"):
                        yield _change(
                            compiled, part.name, part.before or "", part.after or "changed", "in the cache key"
                        )
                if miss.kind == "emptied" and _was_emptied(lookup, [each for _, each in like]):
                    yield _change(compiled, "the cache", "had the key", "was emptied", lookup.folder)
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

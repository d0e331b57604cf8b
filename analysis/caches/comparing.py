"""Compares a cache key with the nearest one of an earlier run."""

from collections.abc import Container, Iterable, Iterator

from ...model.cache_keys import FX_GRAPH, ChangedPart, Lookup, Miss
from ...model.run import Run
from ..guards import as_in_source

_VERSIONS = ("torch", "triton", "CUDA", "HIP", "GPU", "torch's source", "triton's source")
_MOST_COMPARED = 100
_UNSET = "unset"
_NO_VALUE = (None, _UNSET)
_CODE = ChangedPart("code", "the traced code")
_CONSTANT = ChangedPart("code", "a constant in the graph")

Candidate = tuple[str, Lookup]  # with the id of its run


class EarlierKeys:
    """The lookups of earlier runs, newest first. Two are similar if they share a key, a function or a graph."""

    def __init__(self, runs: Iterable[tuple[str, Run]]) -> None:
        self._index: dict[object, list[Candidate]] = {}
        for name, run in runs:
            for lookup in (each for compiled in run.health.cached_compiles for each in compiled.lookups if each.key):
                for trait in self._traits(lookup):
                    self._index.setdefault(trait, []).append((name, lookup))

    def similar_to(self, lookup: Lookup) -> Iterator[Candidate]:
        for trait in self._traits(lookup):
            yield from self._index.get(trait, [])[:_MOST_COMPARED]

    @staticmethod
    def _traits(lookup: Lookup) -> tuple[object, ...]:
        return lookup.key, (lookup.cache, lookup.function), (lookup.cache, lookup.graph, *lookup.inputs.items())


def explain(lookup: Lookup, earlier: EarlierKeys, used: Container[str | None]) -> Miss:
    """`used` are the keys that its process has looked up before. Those graphs still exist, so they are not compared."""
    if lookup.outcome in ("bypass", "off"):
        return Miss(lookup.outcome)
    if lookup.outcome == "guard":
        return Miss("unknown" if lookup.key in used else "guard")
    similar = [(name, each) for name, each in earlier.similar_to(lookup) if each.key not in used]
    cached = [(name, each) for name, each in similar if each.cached_since and each.cached_since <= lookup.time]
    was_asked_for, was_cached = (any(each.key == lookup.key for _, each in found) for found in (similar, cached))
    if lookup.cache != FX_GRAPH and was_asked_for and not was_cached:
        return Miss("unknown")  # AOTAutograd saves an entry only once the backward graph is compiled
    return nearest(lookup, cached) or Miss("unknown")


def nearest(lookup: Lookup, candidates: Iterable[Candidate]) -> Miss | None:
    """The fewest kinds of change decide, then the fewest changes, and then the candidates' order."""
    misses = (_compare(before, lookup, name) for name, before in candidates)
    return min(misses, key=lambda miss: (len({part.kind for part in miss.changes}), len(miss.changes)), default=None)


def _compare(before: Lookup, after: Lookup, earlier_run: str) -> Miss:
    changes = [] if before.key == after.key else _changed_parts(before, after)
    if before.folder != after.folder:
        changes.append(ChangedPart("folder", "the cache folder", before.folder, after.folder))
    elif before.process.host != after.process.host and not changes:
        changes.append(ChangedPart("folder", "the host"))
    return Miss(changes[0].kind if changes else "emptied", tuple(changes), earlier_run)


def _changed_parts(before: Lookup, after: Lookup) -> list[ChangedPart]:
    settings, inputs = _changed_settings(before, after), list(_changed_inputs(before, after))
    if versions := [part for part in settings if part.kind == "version"]:
        # Another release adds and drops settings and traces other graphs, which is not the user's doing.
        in_both = [
            part for part in settings if part.kind == "setting" and {part.before, part.after}.isdisjoint(_NO_VALUE)
        ]
        return [*([part for part in versions if part.before] or versions), *in_both, *inputs]
    if before.operators != after.operators or before.inputs.keys() != after.inputs.keys():
        return [*settings, _CODE, *inputs]
    if before.graph != after.graph and not inputs:
        return [*settings, _CODE]
    return [*settings, *inputs] or [_CONSTANT]


def _changed_settings(before: Lookup, after: Lookup) -> list[ChangedPart]:
    old, new = dict(before.settings), dict(after.settings)
    parts: list[ChangedPart] = []
    for name in {**old, **new} if old != new else ():
        values = old.get(name) or _UNSET, new.get(name) or _UNSET
        if values[0] != values[1]:
            kind = "version" if name in _VERSIONS else "setting"
            is_digest = any(value.startswith("#") for value in values)
            parts.append(ChangedPart(kind, name) if is_digest else ChangedPart(kind, name, *values))
    return parts


def _changed_inputs(before: Lookup, after: Lookup) -> Iterator[ChangedPart]:
    for name, now in after.inputs.items():
        was = before.inputs.get(name, now)
        for aspect, old, new in zip(now._fields, was, now, strict=True):
            follows_the_shape = aspect == "strides" and was.shape != now.shape
            if old != new and not follows_the_shape:
                yield ChangedPart("shape", f"the {aspect} of `{as_in_source(name)}`", old, new)

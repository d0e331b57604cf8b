"""Compiling that a cache could have saved."""

from collections.abc import Iterator

from ...model.run import Run
from ..caches.misses import MissGroup, cache_misses
from ..units import duration
from .fix import Fix

_MOST_FIXES = 3  # one edit can change many graphs, each in its own way
_SLOW_PART_S = 10.0  # any custom autograd.Function keeps AOTAutograd's part out of the cache, in a healthy job too
# Of several changes, the first that is listed here gets its advice: a new folder would miss even with the old key.
_ADVICE = {
    "folder": "set TORCHINDUCTOR_CACHE_DIR to one folder that lasts, and that every run can reach",
    "version": "expected once: the next run with the same versions finds the cache warm",
    "setting": "keep it the same from run to run: the cache has an entry for each value, and now has this one",
    "code": "expected once after an edit: the next run of this code finds the cache warm",
    "shape": "keep it the same from run to run; for a size that varies, pad it or use torch._dynamo.maybe_mark_dynamic",
    "guard": "pad to one size: the cache has an entry for each range of sizes, and now has this one",
    "emptied": "set TORCHINDUCTOR_CACHE_DIR to a folder that is not cleaned between runs",
    "off": "take that setting, or its TORCHINDUCTOR_ variable, back to the default",
    "bypass": "take what torch names here out of the compiled code or its settings: until then, every start pays this",
}
_FOR_CUSTOM_PASS = "make the pass a torch._inductor.custom_graph_pass.CustomGraphPass with a uuid()"


def cache_fixes(run: Run) -> Iterator[Fix]:
    if run.suites:  # tests empty the caches and change settings on purpose
        return
    groups = [group for group in cache_misses(run) if not group.is_partial or (group.seconds or 0) >= _SLOW_PART_S]
    for group in groups[:_MOST_FIXES]:
        if advice := _advice(group):
            verb = "compiled" if group.miss.kind in ("bypass", "off") else "compiled again"
            what = f"{verb} for {duration(group.seconds)}" if group.seconds else "compiling again"
            first = group.first
            yield Fix(
                "cache-miss", f"{what}: {group.why}", advice, first.frames, seconds=group.seconds, place=first.place
            )


def _advice(group: MissGroup) -> str | None:
    if group.miss.kind == "bypass" and "custom pass" in group.why:
        return _FOR_CUSTOM_PASS
    kinds = {group.miss.kind, *(part.kind for part in group.miss.changes)}
    return next((advice for kind, advice in _ADVICE.items() if kind in kinds), None)

"""Memory in the two runs: on-chip limits, OOMs and the peak."""

from collections.abc import Iterator

from ...model.config import blocks
from ...model.run import Run
from ..peak_memory import peak_allocated
from ..units import size
from .change import Change

_NOISE = 0.10
_NOISE_BYTES = 64 << 20


def memory_changes(a: Run, b: Run) -> Iterator[Change]:
    yield from _new_resource_errors(a, b)
    if len(b.ooms) > len(a.ooms):
        before, after = str(len(a.ooms)), str(len(b.ooms))
        yield Change("memory", "worse", "out-of-memory errors", before, after, place=b.ooms[-1].place)
    old, new = peak_allocated(a), peak_allocated(b)
    if old and new and abs(new - old) > max(_NOISE * old, _NOISE_BYTES):
        effect = "worse" if new > old else "better"
        yield Change("memory", effect, "peak tensor memory", size(old), size(new), ratio=new / old)


def _new_resource_errors(a: Run, b: Run) -> Iterator[Change]:
    known = {(error.resource, error.required, error.fatal) for error in a.resource_errors}
    for error in b.resource_errors:
        if (key := (error.resource, error.required, error.fatal)) not in known:
            known.add(key)
            name, why = f"{error.resource} {error.required:,} > {error.limit:,}", blocks(error.config or "")
            effect, after = ("worse", "fatal") if error.fatal else ("changed", "harmless")
            yield Change("resource", effect, name, "not seen", after, why, place=error.place)

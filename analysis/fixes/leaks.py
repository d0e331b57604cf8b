"""Memory that grows steadily, on a GPU or on the host."""

from collections.abc import Iterator

from ...model.holders import Census, Holder
from ...model.incidents import Frame
from ...model.run import Run
from ..advice.growth import Growth
from ..advice.oom import LEAK_ADVICE
from ..holders import explain_leak, fastest_rise
from ..leaks import leaks
from ..steps.memory import printed_memory
from ..units import size
from .fix import Fix

_HOST_ADVICE = "look for a list, dict or cache that gains an item each step; write what must be kept to disk"
_WORKERS_ADVICE = "keep the Dataset's items in NumPy arrays or tensors, not in Python lists or a cache that grows"
_LEAST_SHARE_EXPLAINED = 0.25  # most of the host's memory is not in tensors, so a holder that grows may be innocent


def leak_fixes(run: Run) -> Iterator[Fix]:
    found = leaks(run)
    if any(oom.fatal and oom.backend != "host" for oom in run.ooms):
        return  # the verdict is the OOM, with the same advice
    for growth in found:
        yield _named_leak(run, growth) or _unnamed_leak(growth)
    if not found and (memory := next((each for each in printed_memory(run) if each.leak), None)) and memory.leak:
        what = f"the printed {memory.figure.name} grows by {size(memory.leak.bytes_a_step)} a step"
        yield Fix("leak", what, LEAK_ADVICE, wrong_result=True, place=memory.place)


def _named_leak(run: Run, growth: Growth) -> Fix | None:
    fastest, finding = fastest_rise(run, on_host=growth.on_host), explain_leak(run, on_host=growth.on_host)
    if fastest is None or finding is None or growth.in_workers:
        return None
    rise, census = fastest
    ranks = len({each.process for each in run.requests.answers(Census)})
    if growth.on_host and ranks * rise.size / rise.seconds < _LEAST_SHARE_EXPLAINED * growth.bytes_per_s:
        return None
    return Fix(_kind(growth), finding.fact, finding.advice, _made_at(rise.holder, census), wrong_result=True)


def _unnamed_leak(growth: Growth) -> Fix:
    advice = _WORKERS_ADVICE if growth.in_workers else _HOST_ADVICE if growth.on_host else LEAK_ADVICE
    return Fix(_kind(growth), f"{growth.label} grows by {size(growth.bytes_per_s)} a second", advice, wrong_result=True)


def _kind(growth: Growth) -> str:
    return "host-leak" if growth.on_host else "leak"


def _made_at(holder: Holder, census: Census) -> tuple[Frame, ...]:
    """The line that made most of its tensors, where that was recorded."""
    own = (group for group in census.groups if (group.holder, group.scope) == (holder.name, holder.scope))
    line = next((group.allocated_at for group in own if group.allocated_at), None)
    return (Frame(line.path, line.line, ""),) if line else ()

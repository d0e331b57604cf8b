"""The likely cause of an out-of-memory error, and the one thing to try."""

from bisect import bisect_right
from itertools import islice, pairwise
from typing import Literal, NamedTuple

from ...model.memory import Oom
from ...model.run import Run
from ..holders import explain_oom
from ..outsized_step import outsized_step
from ..units import joined, listed, size
from .growth import growth, growth_before_peak
from .oom_places import PlaceCause, failed_test_before, place_of
from .quoted import after_quoted
from .settings import is_on

Cause = Literal[
    PlaceCause,
    "a failed test",
    "a cap",
    "one huge request",
    "another process",
    "fragmentation",
    "steady growth",
    "an unusually large input",
    "simply full",
    "host RAM",
    "no room for NCCL",
    "a limit outside PyTorch",
]

LEAK_ADVICE = "drop tensors that outlive a step; keep float(loss), not loss"

HOST_ADVICE = "cut DataLoader workers or prefetch, or raise the memory limit of the job or its container"

# Shares of the card.
_LEAST_WORTH_FREEING = 0.01
_PLENTY = 0.2
_LEAST_FRAGMENTED = 0.03  # of the card: winning back less would hardly put the error off
_FULL = 0.95
_LARGEST_CONTEXT = 2 * 1024**3  # the CUDA context and libraries of one process
_EXPANDABLE = "expandable_segments:True"


class Diagnosis(NamedTuple):
    cause: Cause
    evidence: str
    advice: str
    note: str | None = None


def shortfall(oom: Oom) -> int | None:
    if oom.requested is None or oom.free is None or oom.requested <= oom.free:
        return None
    return oom.requested - oom.free


def non_pytorch(oom: Oom) -> int | None:
    """The CUDA context and other libraries of this process."""
    if oom.process is None or oom.allocated is None or oom.cached is None:
        return None
    return max(0, oom.process - oom.allocated - oom.cached)


def held_by_others(oom: Oom) -> int | None:
    if oom.total is None or oom.free is None:
        return None
    if oom.process is not None:
        return max(0, oom.total - oom.free - oom.process)
    reserved = (oom.allocated or 0) + (oom.cached or 0)
    if not oom.others and oom.allocated is not None and oom.cached is not None:  # torch before 2.1 names no process
        rest = oom.total - oom.free - reserved - _LARGEST_CONTEXT
        return rest if rest >= oom.total * _PLENTY else None
    # Without its own clause the job may be among those listed: it is the smallest that can hold PyTorch's share.
    own = min((held for _, held in oom.others if held >= reserved * 0.99), default=None)
    return None if own is None or oom.allocated is None else sum(held for _, held in oom.others) - own


def diagnose(oom: Oom, run: Run) -> Diagnosis | None:
    """None when the message has too few figures."""
    if oom.backend == "host":
        found = _on_host(oom)
    elif oom.origin == "NCCL":
        advice = (
            "see in nvidia-smi whether another process fills the GPU; "
            "if not, leave it room: a smaller batch, or torch.cuda.empty_cache() before that collective"
        )
        found = Diagnosis(
            "no room for NCCL", "it ran out of GPU memory, and cannot use what PyTorch has cached", advice
        )
    else:
        found = _by_place(oom, run) or _on_device(oom, run)
    if found is None:
        return None
    found = _with_holders(found, oom, run)
    return found._replace(advice=after_quoted(oom.incident, found.advice))


def _with_holders(found: Diagnosis, oom: Oom, run: Run) -> Diagnosis:
    """Under `run`, the probe saw who held the memory."""
    if found.cause in ("simply full", "fragmentation", "one huge request") and (step := outsized_step(oom, run)):
        return Diagnosis("an unusually large input", step.fact, step.advice, found.note)
    held = explain_oom(oom, run, after_growth=found.cause == "steady growth")
    if held is None:
        return found
    if found.cause in ("steady growth", "simply full"):
        return found._replace(evidence=held.fact, advice=held.advice)
    return found._replace(note=joined(found.note, held.fact))


def _on_host(oom: Oom) -> Diagnosis:
    if oom.origin == "Ray":
        evidence = "Ray killed a worker for the node's memory, not the GPU's"
        if oom.host_total is not None:
            evidence += f", at {size(oom.host_used)} of {size(oom.host_total)}"
        return Diagnosis("host RAM", evidence, "run fewer tasks at once (raise their num_cpus), or add RAM to the node")
    request = "a request" if oom.requested is None else size(oom.requested)
    advice = f"check that shape in your last frame; then {HOST_ADVICE}"
    return Diagnosis("host RAM", f"the CPU allocator, not the GPU, refused {request}", advice)


def _by_place(oom: Oom, run: Run) -> Diagnosis | None:
    """Where it happened outranks how full the card is."""
    if failure := failed_test_before(oom, run):
        evidence = f"tensors hold {size(oom.allocated)}, and the traceback of {failure.name} may still keep its own"
        return Diagnosis("a failed test", evidence, f"fix {failure.name} first, or run the later tests without it")
    place = place_of(oom)
    if place is None:
        return None
    if place.cause == "the model's size" and oom.total and (held_by_others(oom) or 0) >= oom.total * _PLENTY:
        return None  # it may well fit a free card
    return Diagnosis(place.cause, place.evidence, place.advice)


def _on_device(oom: Oom, run: Run) -> Diagnosis | None:
    requested, total = oom.requested, oom.total
    if requested is None:
        return None
    wanted = (oom.allocated or 0) + (oom.cached or 0) + requested
    if oom.allowed is not None and (oom.backend == "MPS" or wanted > oom.allowed):
        advice = "cut the batch size" if oom.backend == "MPS" else "raise per_process_memory_fraction"
        return Diagnosis("a cap", f"only {size(oom.allowed)} is allowed", advice)
    if total is None:
        return None
    if requested > total - (non_pytorch(oom) or 0):
        advice = "check that shape in your last frame: chunk it, or cut the batch"
        return Diagnosis("one huge request", f"{size(requested)} cannot fit a card of {size(total)}", advice)
    if oom.free is None:
        return None
    if oom.free - requested >= total * _PLENTY:
        advice = "look for a quota on a shared GPU, ulimit -v, or a process that held the memory for a moment"
        return Diagnosis("a limit outside PyTorch", f"{size(oom.free)} was free, far more than it asked for", advice)
    return _on_full_card(oom, run, requested, total)


def _on_full_card(oom: Oom, run: Run, requested: int, total: int) -> Diagnosis | None:
    """The request could fit an empty card, so something else took the room."""
    cached, gap = oom.cached or 0, shortfall(oom)
    note = None
    if gap is None:
        note = "the free memory shown covers the request, but the driver could not give it all"
    elif requested * 3 >= total:
        note = f"a large request too: {requested / total:.0%} of the card"
    if evidence := _growth_before(oom, run):
        return Diagnosis("steady growth", evidence, LEAK_ADVICE, note)
    # On a full card a few megabytes cover the gap, but freeing them would only put the error off by a moment.
    worth_having = max(gap or requested, total * _LEAST_WORTH_FREEING)
    is_full = (oom.allocated or 0) >= total * _FULL
    if not is_full and (others := held_by_others(oom) or 0) >= worth_having:
        pids = f" (pid {listed(pid for pid, _ in oom.others)})" if oom.others and oom.process is not None else ""
        advice = "free the GPU, or pick another with CUDA_VISIBLE_DEVICES"
        return Diagnosis("another process", f"others hold {size(others)}{pids}", advice, note)
    if not is_full and cached >= max(worth_having, total * _LEAST_FRAGMENTED):
        advice = f"{oom.variable or 'PYTORCH_CUDA_ALLOC_CONF'}={_EXPANDABLE}"
        if oom.expandable or is_on(advice, run):
            advice = (
                "the allocator's segments are expandable already, so use a smaller batch, or fewer different shapes"
            )
        return Diagnosis("fragmentation", f"{size(cached)} cached covers the gap", advice, note)
    if oom.origin == "warning":
        advice = "use a smaller batch or precision, unless another process holds the GPU"
        if oom.incident is None:
            advice = "the allocator emptied its cache and tried again, which costs time; a smaller batch avoids that"
        return Diagnosis("simply full", f"out of GPU memory, with {size(oom.free)} of {size(total)} free", advice, note)
    if oom.allocated is None:
        return None
    advice = "use a smaller batch or precision"
    if oom.incident and any("/vllm/" in frame.path for frame in oom.incident.frames):
        advice = "lower vLLM's gpu_memory_utilization, max_model_len or max_num_seqs"  # it chooses its own batches
    return Diagnosis("simply full", f"tensors hold {size(oom.allocated)}", advice, note)


def _growth_before(oom: Oom, run: Run) -> str | None:
    if run.job:
        if oom is not run.ooms[0]:  # the timeline does not say when the later ones struck
            return None
        moment = next((mark.time for mark in run.job.marks if mark.kind == "oom"), None)
        found = growth_before_peak(run.job) if moment is None else growth(run.job, moment)
        return f"it rose by {size(found.bytes_per_s)} a second" if found else None
    readings, place = run.readings, oom.place
    end = len(readings) if len(run.sources) > 1 else bisect_right(readings, place.line, key=lambda r: r.place.line)
    before = (readings[index] for index in reversed(range(end)))
    same = (r for r in before if r.place[:2] < place[:2] and r.place.rank == place.rank and r.device == oom.device)
    floor = list(islice((reading.allocated for reading in same if reading.allocated is not None), 6))[::-1]
    if len(floor) >= 4 and all(later > earlier * 1.01 for earlier, later in pairwise(floor)):
        return f"the last {len(floor)} readings rose from {size(floor[0])} to {size(floor[-1])}"
    return None

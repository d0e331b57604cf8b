"""What the censuses of a job's memory say: who grows, what fills the card, and what to do."""

from itertools import pairwise
from math import isclose
from typing import NamedTuple

from ..model.holders import Census, Holder, TensorGroup
from ..model.memory import Oom
from ..model.run import Run
from .findings import Finding
from .units import counted, short_dtype, size

_SAME_OCCASION_S = 60  # ranks that run out of memory each answer by themselves
_CENSUSES_COMPARED = 6
_SHORTEST_GAP_S = 0.1
_SMALLEST_VOCABULARY = 16_000
_MUCH_OF_A_CARD = 0.5
_MUCH_ON_CPU = 256 << 20
_MANY_GRAPHS = 50  # more than a model has layers


class Rise(NamedTuple):
    holder: Holder
    size: int
    tensors: int
    seconds: float


def latest_censuses(run: Run) -> list[Census]:
    """The newest of each process and device, the one to show first at the front: an OOM's, or else the fullest."""
    censuses = run.requests.answers(Census)
    newest = {(census.process, census.device): census for census in censuses}
    recent = [census for census in newest.values() if census.time > censuses[-1].time - _SAME_OCCASION_S]
    useful = [each for each in recent if each.device != "cpu" or is_at_oom(each, run) or each.total >= _MUCH_ON_CPU]

    def order(census: Census) -> tuple[bool, bool, int, int]:
        is_data_set = census.device == "cpu" and not rises(census, run)
        return not is_at_oom(census, run), is_data_set, -census.total, census.rank or 0

    return sorted(useful or recent, key=order)


def reason_for(census: Census, run: Run) -> str:
    """One of "asked", "leak", "oom" and "fatal oom"."""
    request = run.requests.by_id.get(census.request)
    return request.reason if request else ""


def is_at_oom(census: Census, run: Run) -> bool:
    return reason_for(census, run).endswith("oom")


def rises(census: Census, run: Run) -> list[Rise]:
    """Holders that have only grown over the last censuses, the most first.

    A step's own tensors come and go. So a holder counts if it has gained tensors, or has grown over three censuses.
    """
    censuses = run.requests.answers(Census)
    same = [each for each in censuses if (each.process, each.device) == (census.process, census.device)]
    earlier = [each for each in same if each.time < census.time - _SHORTEST_GAP_S][-_CENSUSES_COMPARED:]
    found: list[Rise] = []
    for holder in census.holders:
        history = [(census.time, holder)]
        for older in reversed(earlier):
            then = next((each for each in older.holders if each[:2] == holder[:2]), None)
            if then is None or then.size > history[-1][1].size:
                break
            history.append((older.time, then))
        since, first = history[-1]
        growths = sum(later.size > sooner.size for (_, later), (_, sooner) in pairwise(history))
        is_state = holder.role in ("parameters", "gradients", "optimizer")
        if growths and not is_state and (holder.tensors > first.tensors or growths >= 2):
            found.append(Rise(holder, holder.size - first.size, holder.tensors - first.tensors, census.time - since))
    return sorted(found, key=lambda rise: -rise.size)


def fastest_rise(run: Run, *, on_host: bool) -> tuple[Rise, Census] | None:
    """Once steady growth has been seen: who holds what grows."""
    censuses = [each for each in run.requests.answers(Census) if (each.device == "cpu") == on_host]
    last = {(each.process, each.device): each for each in censuses if reason_for(each, run) == "leak"}
    found = [(rise, census) for census in last.values() for rise in rises(census, run)[:1]]
    return max(found, key=lambda each: each[0].size / each[0].seconds, default=None)


def explain_leak(run: Run, *, on_host: bool = False) -> Finding | None:
    found = fastest_rise(run, on_host=on_host)
    return _accumulation(found[0].holder, found[0]) if found else None


def explain_oom(oom: Oom, run: Run, *, after_growth: bool = False) -> Finding | None:
    """After steady growth only a holder that keeps accumulating is an explanation, whatever else is large."""
    census = census_at(oom, run)
    if after_growth:
        return (_accumulating_holder(census, run) if census else None) or explain_leak(run)
    return explain(census, run) if census else None


def census_at(oom: Oom, run: Run) -> Census | None:
    """The one that was taken at this OOM. The message rounds its figures."""

    def agree(measured: int | None, printed: int | None) -> bool:
        return measured is None or printed is None or isclose(measured, printed, rel_tol=0.01)

    for census in reversed(run.requests.answers(Census)):
        reason = reason_for(census, run)
        if oom.place.rank not in (None, census.rank) or (oom.backend == "host") != (census.device == "cpu"):
            continue
        if reason == "oom" and agree(census.requested, oom.requested) and agree(census.allocated, oom.allocated):
            return census
        if reason == "fatal oom" and oom.fatal:
            return census
    return None


def explain(census: Census, run: Run) -> Finding | None:
    """The one thing to know about this census. A job that has memory to spare gets no advice."""
    if census.total <= census.found.get("workspaces", 0):
        return None
    if found := _accumulating_holder(census, run):
        return found
    found = _logits(census) or _attention_scores(census) or _largest_role(census)
    return found if _is_short_of_memory(census, run) else found._replace(advice="")


def _is_short_of_memory(census: Census, run: Run) -> bool:
    cards = [gpu.total for gpu in run.job.gpus if gpu.total] if run.job and census.device != "cpu" else []
    return is_at_oom(census, run) or any((census.peak or census.total) >= total * _MUCH_OF_A_CARD for total in cards)


def describe(group: TensorGroup) -> str:
    """One tensor of the group."""
    if group.shape is None:
        return f"a block of {size(group.size / group.tensors)}"
    return f"{short_dtype(group.dtype)} {list(group.shape)}"


def _accumulating_holder(census: Census, run: Run) -> Finding | None:
    for rise in rises(census, run):
        if rise.holder.size >= census.total / 4 or not is_at_oom(census, run):
            return _accumulation(rise.holder, rise)
    for holder in census.holders:
        if holder.tensors >= _MANY_GRAPHS and holder.in_graphs >= census.total / 2:
            return _accumulation(holder, None)
    return None


def _accumulation(holder: Holder, rise: Rise | None) -> Finding:
    has_graphs = holder.role == "activations"
    what = counted(holder.tensors, "tensor") + (" with autograd graphs" if has_graphs else "")
    fact = f"`{holder.name}` in {holder.scope} holds {size(holder.size)}, {what}"
    if rise:
        fact += f", and gains {size(rise.size / rise.seconds)} a second"
    if has_graphs:
        return Finding(fact, f"put .item() or .detach() into `{holder.name}`, or compute it under torch.no_grad()")
    container = holder.name.partition("[*][")[0]  # a list of dicts is emptied as a whole
    return Finding(fact, f"empty `{container}` as you go, or keep only numbers in it, by .item()")


def _logits(census: Census) -> Finding | None:
    """Their last dimension is the vocabulary. The backward pass needs two more tensors of their size."""
    widths = {group.shape[0] for group in census.groups if group.role == "parameters" and group.shape}
    for group in census.groups:
        if group.role not in ("activations", "other") or not group.shape or len(group.shape) < 2:
            continue
        feeds_loss = group.saved_by.startswith(("LogSoftmax", "NllLoss"))
        fits_head = group.shape[-1] in widths and group.shape[-1] >= _SMALLEST_VOCABULARY and group.tensors <= 3
        each = group.size / group.tensors
        if (feeds_loss or fits_head) and each >= census.total / 10:
            dtype, shape = describe(group).split(" ", 1)
            fact = f"each copy of the {dtype} logits {shape} takes {size(each)}"
            precision = ", or in bf16" if group.dtype == "float32" else ""
            return Finding(fact, f"compute logits and loss in chunks of tokens{precision}")
    return None


def _attention_scores(census: Census) -> Finding | None:
    for group in census.groups:
        shape = group.shape or ()
        is_square = len(shape) >= 3 and shape[-1] == shape[-2]
        is_of_attention = group.saved_by.startswith(("Softmax", "SafeSoftmax", "Bmm"))
        if is_square and is_of_attention and group.size >= census.total / 5:
            fact = f"attention scores, {describe(group)}, take {size(group.size)}"
            return Finding(fact, "use scaled_dot_product_attention, whose fused kernels do not keep them")
    return None


def _largest_role(census: Census) -> Finding:
    split, total = census.split, census.total
    # These three grow with the model, and the others with the batch.
    state = sum(split.get(role, 0) for role in ("parameters", "gradients", "optimizer"))
    rest = max(("activations", "other", "unattributed"), key=lambda role: split.get(role, 0))

    def part(amount: int) -> str:
        return f"{size(amount)}, {amount / total:.0%} of tensor memory"

    if state >= split.get(rest, 0):
        shard = "shard them across more GPUs" if census.sharded else "shard them with FSDP"
        if split.get("optimizer", 0) >= state / 3:
            fact = f"parameters, gradients and optimizer state hold {part(state)}"
            return Finding(fact, f"{shard}, or use an optimizer with less state, such as an 8-bit one")
        what = "parameters and gradients" if "gradients" in split else "parameters"
        return Finding(f"{what} hold {part(state)}", f"use a lower precision, or {shard}")
    if rest == "activations":
        advice = "cut the batch size or use activation checkpointing; if this is not training, use torch.no_grad()"
        return Finding(f"activations hold {part(split[rest])}", advice)
    holder = next((each for each in census.holders if each.role == "other"), None)
    if rest == "other" and holder:
        fact = f"`{holder.name}` in {holder.scope} holds {part(holder.size)}"
        return Finding(fact, f"make `{holder.name}` smaller, or free it sooner")
    fact = f"C++ holds {part(split.get(rest, 0))}: perhaps a running operator, CUDA graphs or DDP's buckets"
    return Finding(fact, "cut the batch size; with DDP, set gradient_as_bucket_view=True")

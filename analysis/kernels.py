"""What a profile of kernels says: their kinds, the GPU's idle time, and what follows."""

import re
from collections import Counter
from functools import lru_cache
from typing import Literal

from ..model.kernels import Profile
from ..model.run import Run
from .findings import Finding

Kind = Literal["matmul", "convolution", "attention", "fused", "optimizer", "communication", "copy", "other"]

# The first that matches. Inductor names a kernel after every operator that fed it, so its prefix is tried early.
_KINDS: list[tuple[Kind, str]] = [
    ("fused", r"^triton_(poi|red|per|spl|mix)_|^triton_$|Compiled(Function|FxGraph)|^Torch-Compiled"),
    ("communication", r"nccl|^c10d::|^_c10d|^gloo:|all_?reduce|all_?gather|reduce_?scatter|cross_device_reduce"),
    ("attention", r"flash|fmha|attention|attn|sdpa|^void cudnn::fusion::(compute_dot_do_o|convert_dq)|flex_decoding"),
    ("optimizer", r"multi_tensor_apply|^triton_for_|_foreach_(?!copy)|adam|_sgd|^aten::(addc(div|mul)|lerp)_$"),
    ("convolution", r"conv(?!ert)|fprop|dgrad|wgrad|winograd"),
    ("matmul", r"gemm|gemv|nvjet|xmma|cublas|matmul|^triton_tem_|(\b|_)(add|b|badd|addb)?b?mm(\b|_)|linear\b|marlin"),
    ("copy", r"^Memcpy|^Memset|copy|^aten::(to|clone|cat|contiguous)$"),
]
_PATTERNS: list[tuple[Kind, re.Pattern[str]]] = [(kind, re.compile(text, re.IGNORECASE)) for kind, text in _KINDS]

# torch's general kernels differ only in a template argument that names the operation.
_OPERATION = re.compile(
    r"\b(?!gpu_kernel|TensorList|(?:[AB]Un|Bin)aryFunctor|ReduceOp|BinaryOp)(\w*(?:Functor|_kernel|Kernel|Ops\b|_functor|cutlass_)\w*)"
)

_MUCH_IDLE = 0.3
_SHORT_KERNEL_S = 25e-6  # about what Python needs to launch one
_MANY_LAUNCHES_A_SECOND = 3_000


def latest_profiles(run: Run) -> list[Profile]:
    """Those of the last request that brought any, by rank. A launcher's, in which nothing ran, is left out."""
    profiles = run.requests.answers(Profile)
    latest = [profile for profile in profiles if profile.request == profiles[-1].request]
    if any(process.joined for process in run.requests.processes.values()):
        latest = [each for each in latest if each.kernels or each.rank is not None]
    useful = [each for each in latest if each.on_gpu] or [each for each in latest if each.kernels] or latest[:1]
    return sorted(useful, key=lambda each: (each.rank or 0, not each.kernels, each.process, each.device))


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind:
    for kind, pattern in _PATTERNS:
        if pattern.search(name):
            return kind
    return "other"


@lru_cache(maxsize=4096)
def short_name(name: str) -> str:
    """A C++ kernel without its namespaces, parameters and most of its template arguments."""
    if name.startswith(("Memcpy", "Memset")) or not (name.endswith(")") or "<" in name):
        return name.replace("autograd::engine::evaluate_function: ", "")
    bare = name.replace("(anonymous namespace)::", "").replace("std::enable_if", "")
    found = re.search(r"(\w+)([<(].*|$)", bare)
    if not found:
        return name
    function, arguments = found.groups()
    operation = _OPERATION.search(arguments) if arguments.startswith("<") else None
    return f"{operation[1]} ({function.removesuffix('_kernel')})" if operation else function


def seconds_by_kind(profile: Profile) -> dict[Kind, float]:
    """The longest first."""
    totals: dict[Kind, float] = {}
    for kernel in profile.kernels:
        kind = kind_of(kernel.name)
        totals[kind] = totals.get(kind, 0) + kernel.seconds
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def share(seconds: float, profile_seconds: float) -> float:
    return seconds / profile_seconds if profile_seconds else 0


def idle_share(profile: Profile) -> float | None:
    """None where no kernel was seen, which may also mean that CUPTI could not trace them."""
    if not profile.kernels or profile.seconds <= 0:
        return None
    return max(0.0, 1 - profile.busy_s / profile.seconds)


def findings(profile: Profile, run: Run) -> list[Finding]:
    """The most important first."""
    idle = idle_share(profile)
    if idle is None or not profile.on_gpu:
        return []
    total = profile.kernel_s
    shares = Counter({kind: share(seconds, total) for kind, seconds in seconds_by_kind(profile).items()})
    transfers = share(sum(each.seconds for each in profile.kernels if re.match("Memcpy (HtoD|DtoH)", each.name)), total)
    dense = shares["matmul"] + shares["convolution"]
    unfused = shares["other"] + shares["copy"] - transfers
    found: list[Finding] = []
    if idle >= _MUCH_IDLE:
        found.append(_why_idle(profile, idle))
    if shares["communication"] >= 0.25:
        fact = f"communication is {shares['communication']:.0%} of GPU time, with any wait for a slower rank"
        found.append(Finding(fact, "compare the ranks: the others wait for the one with the least"))
    if transfers >= 0.15:
        fact = f"copies to and from the host are {transfers:.0%} of GPU time"
        found.append(Finding(fact, "keep data on the GPU, or pin it and copy with non_blocking=True"))
    if run.tables and dense < 0.25:
        fact = f"the matmuls and convolutions that Inductor tunes are only {dense:.0%} of GPU time"
        found.append(Finding(fact, "more autotuning can gain little here"))
    if shares["optimizer"] >= 0.25:
        fact = f"optimizer kernels are {shares['optimizer']:.0%} of GPU time"
        found.append(Finding(fact, "use the optimizer's fused=True, or more samples a step"))
    if unfused >= 0.35 and not shares["fused"]:
        fact = f"unfused kernels are {unfused:.0%} of GPU time"
        found.append(Finding(fact, "torch.compile can likely fuse many of them"))
    if not found and idle < _MUCH_IDLE / 2 and dense + shares["attention"] >= 0.6:
        fact = f"the GPU is kept busy, {dense + shares['attention']:.0%} of it with matmuls and their like"
        found.append(Finding(fact, "further gains must come from those: a lower precision, or better shapes"))
    return found


def _why_idle(profile: Profile, idle: float) -> Finding:
    calls = sum(kernel.calls for kernel in profile.kernels)
    is_launch_bound = profile.kernel_s / calls < _SHORT_KERNEL_S and calls / profile.seconds > _MANY_LAUNCHES_A_SECOND
    if is_launch_bound and not profile.graph_launches:
        fact = f"the GPU waits for Python {idle:.0%} of the time: its kernels take less time to run than to launch"
        return Finding(fact, 'use CUDA graphs (torch.compile with mode="reduce-overhead"), or a larger batch')
    fact = f"the GPU waits for Python {idle:.0%} of the time"
    return Finding(fact, "look for data loading, .item() or other work on the CPU between steps")

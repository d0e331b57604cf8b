"""What a kernel does, guessed from its name and from the operator that launched it."""

import re
from functools import lru_cache
from typing import Literal

from ..model.kernels import KernelTime, KernelUse

Kind = Literal["matmul", "convolution", "attention", "fused", "optimizer", "communication", "copy", "other"]

# The first that matches. Inductor names a kernel after every operator that fed it, so its prefix is tried early.
_KINDS: list[tuple[Kind, str]] = [
    ("fused", r"^triton_(poi|red|per|spl|mix)_|^triton_$|Compiled(Function|FxGraph)|^Torch-Compiled"),
    (
        "communication",
        r"nccl|^c10d::|^_c10d|^gloo:|all_?reduce|all_?gather|reduce_?scatter|cross_device_reduce|deep_ep::",
    ),
    ("attention", r"flash(?!infer)|fmha|attention|attn|sdpa|flex_decoding|(Prefill|Decode)With\w*KVCache"),
    ("attention", r"^void cudnn::fusion::(compute_dot_do_o|convert_dq)"),
    ("copy", r"multi_tensor_apply.*::Copy\b|_foreach_copy"),
    ("optimizer", r"multi_tensor_apply|^triton_for_|_foreach_|adam|_sgd|^aten::(addc(div|mul)|lerp)_$"),
    ("convolution", r"conv(?!ert)|fprop|dgrad|wgrad|winograd"),
    ("matmul", r"gemm|gemv|nvjet|xmma|cublas|matmul|^triton_tem_|(\b|_)(add|b|badd|addb)?b?mm(\b|_)|linear\b|marlin"),
    ("matmul", r"^fused_moe_kernel"),
    ("copy", r"^Memcpy|^Memset|copy|^aten::(to|clone|cat|contiguous)$"),
]
_PATTERNS: list[tuple[Kind, re.Pattern[str]]] = [(kind, re.compile(text, re.IGNORECASE)) for kind, text in _KINDS]

# torch's general kernels differ only in a template argument that names the operation.
_OPERATION = re.compile(
    r"\b(?!gpu_kernel|TensorList|(?:[AB]Un|Bin)aryFunctor|ReduceOp|BinaryOp)(\w*(?:Functor|_kernel|Kernel|Ops\b|_functor|cutlass_)\w*)"
)


@lru_cache(maxsize=4096)
def kind_of(name: str) -> Kind:
    for kind, pattern in _PATTERNS:
        if pattern.search(name):
            return kind
    return "other"


def kind_of_use(kernel: KernelTime, use: KernelUse) -> Kind:
    """An optimizer that is not fused launches the same kernels as any other code."""
    kind = kind_of(kernel.name)
    return "optimizer" if use.in_optimizer and kind in ("other", "copy") else kind


def main_kind(kernel: KernelTime) -> Kind:
    return kind_of_use(kernel, kernel.uses[0]) if kernel.uses else kind_of(kernel.name)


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

"""What a key of torch's compile caches was made of, in words that hold no source code and no secret.

Code, and any text that a user could have chosen, is saved only as a digest, which begins with "#".
"""

from __future__ import annotations

import re
import sys

from ..records import digest
from ..system import reraise_if_the_jobs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_KERNEL_SOURCES = ("user_defined_triton_source", "triton_kernel_source_codes")
# These are saved as code or inputs, or follow from them.
_NOT_SETTINGS = ("gm", "example_inputs", "aot_config", "inputs_to_check", "deterministic_algorithms", *_KERNEL_SOURCES)
_PREFIXES = {"inductor_config": "torch._inductor.config", "autograd_config": "torch._functorch.config"}
_TUPLES = {
    "deterministic_algorithms_settings": ("use_deterministic_algorithms", "warn_only", "fill_uninitialized_memory"),
    "cuda_matmul_settings": (
        "float32_matmul_precision",
        "allow_fp16_reduced_precision_reduction",
        "allow_bf16_reduced_precision_reduction",
    ),
}
_RENAMED = {"cpp_runtime_thread_count": "num_threads", "torch_version": "torch's source"}
# Settings whose text is one of torch's own choices.
_CHOICE = re.compile(r"(?:backends?|mode|space|precision|strategy|algorithm|timing|solver|method)$")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def settings_of(details: Any) -> dict[str, str]:
    settings = {"torch": str(sys.modules["torch"].__version__)}
    for name, value in details.__dict__.items():
        if name == "system_info":
            settings.update(_system(value))
        elif name == "fx_kwargs":  # the rest of these follow from the graph
            settings["cudagraphs"] = str(bool(value.get("cudagraphs")))
        elif name in _TUPLES:
            settings.update(zip(_TUPLES[name], map(str, value)))  # noqa: B905 (Python 3.9)
        elif name not in _NOT_SETTINGS:
            settings.update(_flattened(_PREFIXES.get(name) or _RENAMED.get(name) or name, value))
    settings["float32_matmul_precision"] = _precision(settings.get("float32_matmul_precision", ""))
    return settings


def _system(system: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "device" in system:
        yield "GPU", str(system["device"]["name"])
    for name, version in system.get("version", {}).items():
        if name == "triton":
            yield "triton", str(getattr(sys.modules.get("triton"), "__version__", None))
            yield "triton's source", _digest(version)
        else:
            yield name.upper(), str(version)


def _precision(in_key: str) -> str:
    """In set_float32_matmul_precision's words. The key has CUDA's, and differs once the default is set explicitly."""
    if in_key not in ("tf32", "True"):
        return {"none": "highest", "False": "highest", "ieee": "highest (set explicitly)"}.get(in_key, in_key)
    try:
        return sys.modules["torch"].get_float32_matmul_precision()
    except RuntimeError:  # the job used the newer setting, fp32_precision
        reraise_if_the_jobs()
        return in_key


def _flattened(name: str, value: Any) -> Iterator[tuple[str, str]]:
    # A deeper dict is one setting's value, with the user's own keys.
    if hasattr(value, "items") and name.count(".") < 3:
        for key, item in value.items():
            yield from _flattened(f"{name}.{key}", item)
    elif _is_plain(value) or (type(value) is str and (not value or _CHOICE.search(name))):
        yield name, str(value)[:80] or "''"
    else:
        yield name, _digest(value)


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float) or type(value).__name__ == "dtype"


def _digest(value: Any) -> str:
    stable = sorted(map(repr, value)) if type(value) in (set, frozenset) else value
    return f"#{digest(_ADDRESS.sub('', repr(stable))):x}"


def code_of(details: Any) -> dict[str, str]:
    """A graph's code changes with its sizes too. Its operators change only with an edit, so each has a digest."""
    graphs = [module for module in details.gm.modules() if hasattr(module, "graph")]
    calls = [str(node.target) for each in graphs for node in each.graph.nodes if _is_operator(node)]
    kernels = [getattr(details, name, None) for name in _KERNEL_SOURCES]
    return {"operators": _digest((calls, kernels)), "graph": _digest([each.code for each in graphs])}


def _is_operator(node: Any) -> bool:
    """Not arithmetic on sizes, which a graph gains when a size becomes dynamic."""
    result = node.meta.get("example_value", node.meta.get("val"))
    return node.op.startswith("call_") and type(result).__name__ not in ("SymInt", "SymBool", "SymFloat", "Size", "int")


def inputs_of(details: Any) -> dict[str, list[str]]:
    """By name: a tensor's shape, dtype, device, requires_grad and strides. Sizes that are inputs are left out."""
    sources = getattr(getattr(details, "aot_config", None), "aot_autograd_arg_pos_to_source", None) or ()
    tensor = sys.modules["torch"].Tensor
    inputs: dict[str, list[str]] = {}
    for position, value in enumerate(details.example_inputs):
        if isinstance(value, tensor) and not value.is_nested:
            name = sources[position].name if position < len(sources) and sources[position] else None
            strides = _sizes(value.stride()) if str(value.layout) == "torch.strided" else ""
            facts = _sizes(value.shape), value.dtype, value.device, value.requires_grad, strides
            inputs[str(name() if callable(name) else name or f"input {len(inputs) + 1}")] = [*map(str, facts)]
    return inputs


def _sizes(sizes: Any) -> str:
    return f"[{', '.join(map(str, sizes))}]"

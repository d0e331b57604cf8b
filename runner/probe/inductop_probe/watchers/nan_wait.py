"""Waits for a check of the gradients as late as it can, since a GPU idles once it has run all that was launched.

A replay needs the weights as they were, so the wait cannot come after the optimizer has changed one.
"""

from __future__ import annotations

from .nan_tensors import torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .nan_gradients import Flag

DEVICES_WITH_A_QUEUE = {"cuda"}

_replaced: dict[str, Any] = {}  # torch's own functions, by name


def read_inside_step(optimizer: Any, flag: Flag | None, read: Callable[[], None]) -> bool:
    """Has `read` called at the optimizer's first update, until `restore_kernels`. False if that is not known."""
    name = _first_update(optimizer)
    if name is None:
        return False
    kernel = _replaced.setdefault(name, getattr(torch, name))

    def read_and_update(weights: Any, *arguments: Any, **keywords: Any) -> Any:
        # A fused kernel does nothing if `found_inf` is set. So it is launched before the wait, to keep the GPU busy,
        # and again after the replay if it did nothing.
        can_skip = name.startswith("_fused") and keywords.get("found_inf") is None
        if can_skip and flag and flag.device == weights[0].device:
            kernel(weights, *arguments, **{**keywords, "found_inf": flag.tensor})
            if not flag.is_set():
                return read()
        read()
        return kernel(weights, *arguments, **keywords)

    setattr(torch, name, read_and_update)
    return True


def restore_kernels() -> None:
    while _replaced:
        setattr(torch, *_replaced.popitem())


def _first_update(optimizer: Any) -> str | None:
    """The name of a function of torch's that it is sure to call before, or as, it first changes a weight."""
    if optimizer.__class__ not in (torch.optim.Adam, torch.optim.AdamW):
        return None
    group = optimizer.param_groups[0]
    weight = group["params"][0] if group["params"] else None
    if weight is None or weight.grad is None or weight.device.type not in DEVICES_WITH_A_QUEUE:
        return None
    if group["fused"]:
        is_decoupled = group.get("decoupled_weight_decay", optimizer.__class__ is torch.optim.AdamW)
        return "_fused_adamw_" if is_decoupled else "_fused_adam_"
    is_plain = weight.__class__ is torch.nn.Parameter and not (group["differentiable"] or torch.is_tensor(group["lr"]))
    is_default = group["fused"] is None and group["foreach"] is None
    return "_foreach_mul_" if group["foreach"] or (is_default and is_plain) else None

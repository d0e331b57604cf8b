"""How the job trains, as far as that shows without a profile: its optimizer, and what its forward pass does."""

from __future__ import annotations

import sys

from ..main_thread import MainThreadCall, NoSafePoint
from ..records import emit
from ..system import get_ident, monotonic, reraise_if_the_jobs
from ..threads import calls_by_thread, main_thread_id, pause, stack_outside_torch, start
from .steps import Steps, at_step_end, stop_calling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOOK_EVERY_S = 0.01
_LOOK_FOR_S = 20.0
_MOST_LAYERS = 20
_MOST_STEPS = 200  # short steps are the ones that looking slows down, and they soon show all that they do
_LEAST_WIDTH = 512  # of a layer whose precision matters; narrower ones, such as LoRA's, are often float32 on purpose
_LINEAR = "/torch/nn/modules/linear.py"
_EAGER_ATTENTION = "eager_attention_forward"  # transformers' name for it


def watch(subject: str, torch: Any) -> None:
    def step_ended(optimizer: Any) -> None:
        if Steps.is_steady:
            stop_calling(step_ended)
            _report_optimizer(optimizer)
            if torch.cuda.is_initialized():
                start(subject, watch_forward, torch)

    at_step_end(subject, step_ended)


def _report_optimizer(optimizer: Any) -> None:
    groups: list[dict[str, Any]] = optimizer.__dict__.get("param_groups") or [{}]
    kind: Any = optimizer.__class__
    emit(
        "optimizer",
        name=kind.__name__,
        can_fuse=kind.__module__.startswith("torch.optim.") and kind.__name__ in ("Adam", "AdamW", "SGD"),
        fused=any(group.get("fused") is True for group in groups),
        one_at_a_time=all(group.get("foreach") is False and not group.get("fused") for group in groups),
        stack=stack_outside_torch(calls_by_thread().get(get_ident(), [])),
    )


def watch_forward(torch: Any) -> None:
    """For a short while, notes each time that the main thread is seen in a linear layer or in eager attention."""
    deadline, layers, saw_attention = monotonic() + _LOOK_FOR_S, 0, False
    last_step = Steps.count + _MOST_STEPS
    while layers < _MOST_LAYERS and Steps.count < last_step and monotonic() < deadline and pause(_LOOK_EVERY_S):
        calls = calls_by_thread().get(main_thread_id(), [])
        if not saw_attention and any(code.co_name == _EAGER_ATTENTION for code, _ in calls):
            saw_attention = True
            emit("forward", saw="eager attention", stack=stack_outside_torch(calls))
        if calls and calls[0][0].co_filename.endswith(_LINEAR):
            try:
                precision = MainThreadCall(lambda: _precision_of_layer(torch)).result(0)
            except NoSafePoint:
                reraise_if_the_jobs()
                continue
            layers += precision is not None
            if precision:
                emit("forward", saw=precision, stack=stack_outside_torch(calls))


def _precision_of_layer(torch: Any) -> str | None:
    """On the main thread, since autocast is set for each thread. Empty for a narrow layer, and None outside any."""
    frame = sys._getframe()  # pyright: ignore[reportPrivateUsage]
    while frame and not frame.f_code.co_filename.endswith(_LINEAR):
        frame = frame.f_back
    if frame is None or frame.f_code.co_name != "forward":
        return None
    weight = frame.f_locals["self"].__dict__["_parameters"].get("weight")
    with torch._C.DisableTorchFunction():
        if weight.__class__ is not torch.nn.Parameter or min(weight.shape, default=0) < _LEAST_WIDTH:
            return ""
        is_float32 = weight.dtype is torch.float32 and not torch.is_autocast_enabled(weight.device.type)
    return "float32" if is_float32 and not _allows_tf32(torch._C) else "lower precision"


def _allows_tf32(native: Any) -> bool:
    """Where both settings exist, reading the older one can warn or raise."""
    if hasattr(native, "_get_fp32_precision_getter"):
        return native._get_fp32_precision_getter("cuda", "matmul") == "tf32"
    return native._get_cublas_allow_tf32()

"""What to do about a NaN, from the op that made it."""

from ...model.nans import BadValue, NanOrigin
from ..units import number

_NEED_A_POSITIVE = {"log", "log2", "log10", "sqrt", "rsqrt", "pow"}
_NEED_A_COSINE = {"acos", "asin", "atanh"}
_STEEP_AT_ZERO = {"sqrt", "rsqrt", "pow", "log", "log2", "log10"}
_DIVISIONS = {"div", "reciprocal"}
_HUGE = 1e15  # a product of two such can overflow float32, and a sum of those be NaN


def nan_advice(origin: NanOrigin) -> str | None:
    if origin.only_compiled:
        return (
            'compile it with backend="aot_eager": if that is finite, go back to Inductor with '
            "torch._inductor.config.emulate_precision_casts = True, which rounds as eager code does"
        )
    if origin.phase == "batch":
        return "check the data and what prepares it, or skip a batch that is not finite"
    if origin.phase == "optimizer":
        return _for_optimizer(origin)
    if origin.phase == "backward" and not origin.start.in_backward and origin.start.op:
        return "masking its result does not mask its gradient: make its input safe instead, before the op"
    return _for_overflow(origin.overflow, origin.start) if origin.overflow else _for_op(origin.start)


def _for_optimizer(origin: NanOrigin) -> str:
    settings, inputs = dict(origin.settings), origin.start.inputs
    if "eps" in settings and inputs and inputs[0].dtype == "float16":
        return f"eps={settings['eps']} and small squared gradients may be 0 in float16: keep the weights in float32"
    if settings.get("eps") == "0":
        return "with eps=0, a gradient of 0 gives 0 / 0: leave eps above 0"
    return "check the learning rate, and whatever changes the gradients or the weights after the backward pass"


def _for_overflow(overflow: BadValue, start: BadValue) -> str | None:
    if overflow.value != "mask":
        return _for_op(overflow)
    if "softmax" in (start.op or ""):
        return "a row is masked whole: leave one place in it unmasked, or mask with torch.finfo(dtype).min"
    return "the mask's infinity is used in arithmetic: mask with torch.finfo(dtype).min instead"


def _for_op(bad: BadValue) -> str | None:
    op = (bad.op or "").removesuffix("_")
    if bad.source != "op" or not bad.inputs:
        return None
    if op.startswith("nll_loss") and any(each.dtype == "int64" and each.low == each.high for each in bad.inputs):
        return "every label of the batch is ignored, so the mean is of nothing: skip such a batch"
    if op in _NEED_A_COSINE:
        return f"clamp the input of {op} to just inside -1 to 1"
    if bad.in_backward and op in _STEEP_AT_ZERO:
        return f"the gradient of {op} is infinite at 0: add a small epsilon inside the root or logarithm"
    if op in _NEED_A_POSITIVE and (low := bad.inputs[0].low) is not None and low <= 0 and not _is_overflow(bad, op):
        return f"the input of {op} reaches {number(low)}: keep it above 0, as with clamp(min=1e-6)"
    if op in _DIVISIONS and _may_be_zero(bad):
        return "the divisor may be 0: add a small epsilon to it, or clamp it"
    largest = max(abs(value or 0) for each in bad.inputs for value in (each.low, each.high))
    if bad.value != "inf" and largest < _HUGE:
        return None
    if any(each.dtype == "float16" for each in bad.inputs):
        return "float16 ends at 65,504: use bfloat16, or run that op in float32"
    if op == "exp":
        return "subtract the largest value before exp, as softmax and logsumexp do, or clamp its input"
    return "the values have grown out of range: if they grew over many steps, lower the learning rate"


def _is_overflow(bad: BadValue, op: str) -> bool:
    """A power of a negative number is infinite only when it is too large."""
    return op == "pow" and bad.value == "inf" and bad.inputs[0].low != 0


def _may_be_zero(bad: BadValue) -> bool:
    divisor = bad.inputs[-1]
    return divisor.low is not None and divisor.high is not None and divisor.low <= 0 <= divisor.high

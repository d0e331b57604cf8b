"""Finds the tensors in a call's arguments or result, and says what they hold. Loaded only after torch is."""

from __future__ import annotations

import sys
from collections import OrderedDict

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

torch: Any = sys.modules["torch"]

INFINITY = float("inf")

# Quicker than `no_grad`, and an op that writes under it leaves the tensor's version as it is.
without_autograd: Any = torch._C._AutoDispatchBelowADInplaceOrView

_Tensor: Any = torch.Tensor
_PLAIN = {int, float, bool, str, type(None)}
_NO_DISPATCH = _Tensor.__torch_dispatch__


def is_ordinary(tensor: Any) -> bool:
    """Whether it has values that a plain op can read, which a fake, sharded or sparse tensor has not."""
    if tensor.__class__.__torch_dispatch__ is not _NO_DISPATCH:
        return False
    return tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_meta) and tensor.numel() > 0


def local_part(tensor: Any) -> Any:
    """This rank's shard of a DTensor. An op on the whole of one could enter a collective."""
    return getattr(tensor, "_local_tensor", tensor)


def weights_of(optimizers: list[Any]) -> list[Any]:
    weights: list[Any] = []
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            weights += group["params"]
    return weights


def tensors_in(value: Any) -> list[Any]:
    """In tuples, lists, dicts and dataclasses, in order."""
    if isinstance(value, _Tensor):
        return [value]
    items: Any = value
    if isinstance(value, dict):
        items = items.values()
    elif hasattr(value.__class__, "__dataclass_fields__"):
        items = [getattr(value, name, None) for name in items.__dataclass_fields__]
    elif not isinstance(value, (tuple, list)):
        return []
    found: list[Any] = []
    for item in items:
        if item.__class__ is _Tensor:
            found.append(item)
        elif item.__class__ not in _PLAIN:
            found += tensors_in(item)
    return found


def outputs_in(returned: Any) -> list[Any]:
    """A model may also return an object that holds them, such as a distribution."""
    tensors = tensors_in(returned)
    if tensors or isinstance(returned, torch.nn.Module):
        return tensors
    return tensors_in(getattr(returned, "__dict__", None))


def replace(value: Any, wanted: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested tuples, lists and dicts, with each item of the wanted classes changed."""
    kind = value.__class__
    if kind is tuple:
        return tuple([replace(item, wanted, change) for item in value])
    if kind is list:
        return [replace(item, wanted, change) for item in value]
    if kind is dict or kind is OrderedDict:
        items = {name: replace(item, wanted, change) for name, item in value.items()}
        return items if kind is dict else OrderedDict(items)
    if issubclass(kind, tuple) and hasattr(value, "_make"):
        return value._make([replace(item, wanted, change) for item in value])
    return change(value) if issubclass(kind, wanted) else value


def storage_key(tensor: Any) -> Any:
    """Equal for a tensor and all its views. It keeps no memory alive, and no later storage can equal it."""
    return torch.multiprocessing.reductions.StorageWeakRef(tensor.untyped_storage())


def extremes(tensor: Any) -> tuple[float, float]:
    """The least and the greatest value. Both are NaN if any value is."""
    if not (is_ordinary(tensor) and (tensor.is_floating_point() or tensor.is_complex())):
        return 0.0, 0.0
    low, high = torch.aminmax(_as_real(tensor))
    return low.item(), high.item()


def has_nan(tensor: Any) -> bool:
    high = extremes(tensor)[1]
    return high != high


def is_finite(tensor: Any) -> bool:
    low, high = extremes(tensor)
    return low > -INFINITY and high < INFINITY


def summarize(tensor: Any) -> dict[str, Any]:
    """Its range leaves out the values that are not finite, which are counted."""
    values = _as_real(tensor)
    finite = values.isfinite()
    nans, good = int(values.isnan().sum()), int(finite.sum())
    low = high = None
    if good:
        some_finite_value = values.flatten()[finite.flatten().byte().argmax()]
        low, high = (float(value) for value in torch.aminmax(values.where(finite, some_finite_value)))
    return {
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "shape": list(tensor.shape),
        "low": low,
        "high": high,
        "nans": nans,
        "infs": values.numel() - good - nans,
    }


def _as_real(tensor: Any) -> Any:
    tensor = tensor.detach()
    if tensor.is_complex():
        return torch.view_as_real(tensor.resolve_conj())
    return tensor.float() if tensor.element_size() == 1 else tensor  # float8 and bool have few ops

"""Checks the gradients after a backward pass. Starting a check does not wait for the GPU; reading it does."""

from __future__ import annotations

from .nan_tensors import INFINITY, is_ordinary, local_part, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# GradScaler's check is one launch, and so the cheaper for a small model. It also writes each value back, so on a GPU
# a large model gets a norm of each gradient, which only reads.
_MOST_REWRITTEN_BYTES = 64 << 20


class _Choice:
    """Made again only when the gradients seem to be others, since looking at each takes time."""

    made_for: Any = None
    one: Any = None  # the scale for GradScaler's check, if that is the one to use
    zero: Any = None  # the flag that it sets


class GradientCheck:
    def __init__(self, parameters: list[Any]) -> None:
        self._parameters = parameters
        self._flag: Any = None
        self._norms: list[tuple[list[Any], Any]] = []  # for each device and dtype: its parameters, and their norms
        gradients = [gradient for parameter in parameters if (gradient := parameter.grad) is not None]
        self.is_empty = not gradients
        kind = len(gradients), [(first.__class__, first.device, first.dtype) for first in gradients[:1]]
        if kind != _Choice.made_for:
            _Choice.made_for, _Choice.one = kind, _scale_for_quick_check(gradients)
            _Choice.zero = None if _Choice.one is None else torch.zeros_like(_Choice.one)
        if _Choice.one is None:
            self._take_norms()
        else:
            self._flag = _Choice.zero
            with torch.no_grad():
                torch._amp_foreach_non_finite_check_and_unscale_(gradients, self._flag, _Choice.one)

    def _take_norms(self) -> None:
        groups: dict[Any, tuple[list[Any], list[Any]]] = {}
        for parameter in self._parameters:
            if parameter.grad is not None and is_ordinary(values := _values(parameter.grad)):
                owners, gradients = groups.setdefault((values.device, values.dtype), ([], []))
                owners.append(parameter)
                gradients.append(values)
        with torch.no_grad():
            for owners, gradients in groups.values():
                self._norms.append((owners, torch.stack(torch._foreach_norm(gradients, INFINITY))))

    def passed(self) -> bool:
        if self._flag is not None:
            if is_set := self._flag.item():
                _Choice.made_for = None  # so that the next check gets a new flag
            return not is_set
        return all(sum(norms.tolist()) < INFINITY for _, norms in self._norms)

    def bad_parameters(self) -> list[Any]:
        """Those whose gradient is not finite. After GradScaler's check, clipping may have added to them."""
        if not self._norms:
            self._take_norms()
        return [
            owners[index]
            for owners, norms in self._norms
            for index, norm in enumerate(norms.tolist())
            if not norm < INFINITY
        ]


def _scale_for_quick_check(gradients: list[Any]) -> Any:
    if not all(map(is_ordinary, gradients)) or len({gradient.device for gradient in gradients}) != 1:
        return None
    is_supported = {gradient.dtype for gradient in gradients} <= {torch.float32, torch.float16}
    device, size = gradients[0].device, sum(gradient.nbytes for gradient in gradients)
    if is_supported and (device.type == "cpu" or (device.type == "cuda" and size <= _MOST_REWRITTEN_BYTES)):
        return torch.ones((), dtype=torch.float32, device=device)
    return None


def _values(gradient: Any) -> Any:
    return gradient._values() if gradient.is_sparse else local_part(gradient)

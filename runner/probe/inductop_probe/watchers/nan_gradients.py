"""Checks a loss and its gradients. Starting a check does not wait for the GPU; reading it does."""

from __future__ import annotations

from .nan_tensors import INFINITY, is_finite, is_ordinary, local_part, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# GradScaler's check is one launch, and so the cheaper for a small model. It also writes each value back, so on a GPU
# a large model gets a norm of each gradient, which only reads.
_MOST_REWRITTEN_BYTES = 64 << 20


class _Plan:
    """How to check some tensors. Looking at each takes time, so it is kept for all that seem to be the same."""

    def __init__(self, tensors: list[Any]) -> None:
        self.are_alike = all(map(is_ordinary, tensors)) and len({(each.device, each.dtype) for each in tensors}) == 1
        self.scale = self.flag = None  # for GradScaler's check, if that is the one to use
        if self.are_alike and tensors[0].dtype is torch.float32:
            is_small = sum(tensor.nbytes for tensor in tensors) <= _MOST_REWRITTEN_BYTES
            if tensors[0].is_cpu or (tensors[0].is_cuda and is_small):
                self.scale, self.flag = tensors[0].new_ones(()), tensors[0].new_zeros(())


_plans: dict[Any, _Plan] = {}


class GradientCheck:
    def __init__(self, parameters: list[Any], losses: list[Any]) -> None:
        self._parameters = parameters
        self._losses_apart = losses  # those that are not checked with the gradients, and so take a read of their own
        self._norms: list[Any] = []  # for each device and dtype
        self._owners: list[list[Any]] = []  # of the gradients in each of those
        tensors = [gradient for parameter in parameters if (gradient := parameter.grad) is not None]
        self.is_empty = not tensors
        kinds = [(each.__class__, each.device, each.dtype) for each in (*tensors[:1], *losses)]
        if len(set(kinds)) == 1 and all(loss.numel() == 1 for loss in losses):
            tensors, self._losses_apart = tensors + losses, []
        key = len(tensors), *kinds
        plan = _plans.get(key) or _plans.setdefault(key, _Plan(tensors))
        self._flag: Any = plan.flag
        with torch.no_grad():
            if self._flag is not None:
                torch._amp_foreach_non_finite_check_and_unscale_(tensors, self._flag, plan.scale)
            elif plan.are_alike:
                self._norms = [torch.stack(torch._foreach_norm(tensors, INFINITY))]
                self._owners = [[parameter for parameter in parameters if parameter.grad is not None]]
            else:
                self._losses_apart = losses
                self._take_norms_by_group()

    def _take_norms_by_group(self) -> None:
        groups: dict[Any, list[tuple[Any, Any]]] = {}
        for parameter in self._parameters:
            if parameter.grad is not None and is_ordinary(values := _values(parameter.grad).detach()):
                groups.setdefault((values.device, values.dtype), []).append((parameter, values))
        for group in groups.values():
            self._owners.append([parameter for parameter, _ in group])
            self._norms.append(torch.stack(torch._foreach_norm([values for _, values in group], INFINITY)))

    def passed(self) -> bool:
        passed = (
            (self._flag is None or not self._flag.item())
            and all(sum(norms.tolist()) < INFINITY for norms in self._norms)
            and all(map(is_finite, self._losses_apart))
        )
        if not passed:
            _plans.clear()  # so that the next check gets a new flag
        return passed

    def bad_parameters(self) -> list[Any]:
        """Those whose gradient is not finite. After GradScaler's check, clipping may have added to them."""
        if not self._norms:
            self._take_norms_by_group()
        pairs = (pair for index, norms in enumerate(self._norms) for pair in zip(self._owners[index], norms.tolist()))  # noqa: B905
        return [parameter for parameter, norm in pairs if not norm < INFINITY]


def _values(gradient: Any) -> Any:
    return gradient._values() if gradient.is_sparse else local_part(gradient)

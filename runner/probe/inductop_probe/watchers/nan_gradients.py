"""Checks a loss and its gradients. Starting a check does not wait for the GPU; reading it does."""

from __future__ import annotations

from .nan_tensors import INFINITY, is_finite, is_ordinary, local_part, torch, without_autograd

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# GradScaler's check is one launch, and so the cheaper for a small model. It also writes each value back, so on a GPU
# a large model gets a norm of each gradient, which only reads.
_MOST_REWRITTEN_BYTES = 64 << 20


class Flag:
    """A number on the tensors' device that GradScaler's check sets to 1 if any of their values is not finite."""

    def __init__(self, device: Any) -> None:
        self.device = device
        self.tensor = self._on_host = torch.zeros((), dtype=torch.float32, device=device)
        self._scale = torch.ones_like(self.tensor)
        self._copied: Any = None
        if self.tensor.is_cuda:
            self._on_host = torch.zeros((), dtype=torch.float32, device="cpu", pin_memory=True)
            self._copied = torch.cuda.Event()

    def check(self, tensors: list[Any]) -> None:
        """They have one dtype."""
        if tensors[0].element_size() < 4:  # the check does not take bfloat16
            tensors = [tensor.float() for tensor in tensors]
        torch._amp_foreach_non_finite_check_and_unscale_(tensors, self.tensor, self._scale)

    def start_copy_to_host(self) -> None:
        if self._copied is not None:
            self._on_host.copy_(self.tensor, non_blocking=True)
            self._copied.record(torch.cuda.current_stream(self.device.index))

    def is_set(self) -> bool:
        """Waits for the copy alone, so the GPU can go on with whatever was launched after it."""
        if self._copied is not None:
            self._copied.synchronize()
        return self._on_host.item() != 0


class _Plan:
    """How to check some gradients. Looking at each takes time, so it is kept for all that seem to be the same."""

    def __init__(self, gradients: list[Any]) -> None:
        first = gradients[0]
        are_alike = all(
            is_ordinary(each) and each.device == first.device and each.dtype is first.dtype for each in gradients
        )
        self.flag = Flag(first.device) if are_alike and (first.is_cpu or first.is_cuda) else None
        self.takes_norms = (
            self.flag is None
            or first.dtype is not torch.float32
            or (first.is_cuda and sum(each.nbytes for each in gradients) > _MOST_REWRITTEN_BYTES)
        )


_plans: dict[Any, _Plan] = {}


class GradientCheck:
    def __init__(self, parameters: list[Any], losses: list[Any]) -> None:
        self.flag: Flag | None = None  # if there is one, it covers the losses and all the gradients
        self._parameters, self._losses = parameters, losses
        self._norms: list[tuple[list[Any], Any]] = []  # for each device and dtype: parameters, their gradients' norms
        gradients = [gradient for parameter in parameters if (gradient := parameter.grad) is not None]
        self.is_empty = not gradients
        if self.is_empty:
            return
        first = gradients[0]
        key = len(gradients), first.__class__, first.device, first.dtype
        plan = _plans.get(key) or _plans.setdefault(key, _Plan(gradients))
        if plan.flag is None or not _are_scalars_on(plan.flag.device, losses):
            self._take_norms_by_group()
            return
        self.flag = plan.flag
        with without_autograd():
            checked = gradients
            if plan.takes_norms:
                checked = [torch.stack(torch._foreach_norm(gradients, INFINITY))]
                self._norms = [([parameter for parameter in parameters if parameter.grad is not None], checked[0])]
            for loss in losses:
                if loss.dtype is checked[0].dtype:
                    checked.append(loss)
                else:
                    self.flag.check([loss])
            self.flag.check(checked)
            self.flag.start_copy_to_host()

    def _take_norms_by_group(self) -> None:
        groups: dict[Any, list[tuple[Any, Any]]] = {}
        for parameter in self._parameters:
            if parameter.grad is not None and is_ordinary(values := _values(parameter.grad).detach()):
                groups.setdefault((values.device, values.dtype), []).append((parameter, values))
        for group in groups.values():
            norms = torch.stack(torch._foreach_norm([values for _, values in group], INFINITY))
            self._norms.append(([parameter for parameter, _ in group], norms))

    def passed(self) -> bool:
        if self.flag is None:
            return not self.bad_parameters() and all(map(is_finite, self._losses))
        if self.flag.is_set():
            _plans.clear()  # so that the next check gets a new flag
            return False
        return True

    def bad_parameters(self) -> list[Any]:
        """Those whose gradient is not finite. If no norms were taken at the start, clipping may have added to them."""
        if not self._norms:
            self._take_norms_by_group()
        return [
            parameters[index]
            for parameters, norms in self._norms
            for index, norm in enumerate(norms.tolist())
            if not norm < INFINITY
        ]


def _are_scalars_on(device: Any, losses: list[Any]) -> bool:
    return all(loss.numel() == 1 and loss.is_floating_point() and loss.device == device for loss in losses)


def _values(gradient: Any) -> Any:
    return gradient._values() if gradient.is_sparse else local_part(gradient)

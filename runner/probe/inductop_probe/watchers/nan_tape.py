"""Records what led up to a loss, so that it can be run again: each outermost call, and the ops between and after them.

A tape copies only the tensors that came from outside it. It holds none that the job computed on the way.
"""

from __future__ import annotations

import sys
from _weakref import ref
from math import isnan

from .. import FILE_PREFIX
from .nan_tensors import is_ordinary, outputs_in, replace, torch, without_autograd

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    Line = tuple[CodeType, int]

_MOST_CALLS = 1000
_MOST_BYTES = 512 << 20  # of inputs kept alive
_MOST_COPIED_BYTES = 256 << 20
_MOST_COPIES_A_CALL = 16  # more than this is a cache of keys and values, and is kept without a copy
_MOST_OUTPUTS_CHECKED = 8
# Calls before the first with a gradient, such as a frozen encoder's, are kept too, within these limits.
_MOST_EARLY_CALLS = 4
_MOST_BYTES_AN_EARLY_CALL = 64 << 20
_NOT_THE_JOBS = (FILE_PREFIX, torch.__path__[0] + "/")


class RecordedOutput:
    """Stands for a tensor that a call on the tape returned."""

    def __init__(self, tensor: Any) -> None:
        self.original = ref(tensor)
        self.requires_grad = tensor.requires_grad
        self.is_scalar = tensor.ndim == 0


class RecordedInput:
    """Stands for a tensor that no call on the tape returned."""

    def __init__(self, tensor: Any, *, copy: bool) -> None:
        self.tensor = tensor.detach().clone() if copy else tensor.detach()
        self.requires_grad = tensor.requires_grad  # then code that is not on the tape computed it


class RecordedCall:
    def __init__(self, function: Any, arguments: Any, *, is_op: bool, may_draw: bool) -> None:
        self._function = function
        self._is_held_weakly = False
        self.arguments = arguments  # positional and keyword, with a RecordedOutput or an RecordedInput for each tensor
        self.is_op = is_op  # a function of torch's or a custom autograd one; else a module or a compiled function
        self.line = calling_line()
        self.modes = Modes()
        self.random = RandomState(torch_only=is_op or not _PythonRandom.is_needed()) if may_draw else None
        self.bytes = 0  # of its inputs
        self.ran_compiled_code = False
        self.ran_backward = False
        self.has_gradient = False
        self.leads_to_loss = False
        self.results: list[RecordedOutput] = []
        self.maxima: list[Any] = []  # of its outputs; NaN for one that holds any
        self._parts: list[tuple[Any, list[Any]]] = []

    @property
    def function(self) -> Any:
        """None if it was held weakly, and the job has let go of it."""
        return self._function() if self._is_held_weakly else self._function

    def hold_weakly(self) -> None:
        self._function, self._is_held_weakly = ref(self.function), True

    def returned_nan(self) -> bool:
        return _any_is_nan(self.maxima)

    def note_part(self, module: Any, returned: Any) -> None:
        """Notes the outputs of a sharded module inside the call, since it cannot be replayed."""
        self._parts.append((module, _maxima(outputs_in(returned))))

    def first_part_with_nan(self) -> Any:
        return next((module for module, maxima in self._parts if _any_is_nan(maxima)), None)


class Modes:
    """Grad mode, inference mode and autocast, as they are now."""

    def __init__(self) -> None:
        self.grad = torch.is_grad_enabled()
        self.inference = torch.is_inference_mode_enabled()
        self._autocast = (
            ("cpu", torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")),
            ("cuda", torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")),
        )

    def apply(self) -> None:
        """All but inference mode, which only a context manager can set."""
        torch._C._set_grad_enabled(self.grad)
        for device, enabled, dtype in self._autocast:
            torch.set_autocast_enabled(device, enabled)
            torch.set_autocast_dtype(device, dtype)
        torch.clear_autocast_cache()  # its casts of the weights belong to another graph


class _PythonRandom:
    """Python's and NumPy's state is slow to read, so it is kept only if one of the first calls draws from it."""

    calls_to_try = 20
    is_drawn_from = False

    @classmethod
    def is_needed(cls) -> bool:
        return cls.is_drawn_from or cls.calls_to_try > 0

    @classmethod
    def learn_from(cls, before: RandomState | None) -> None:
        if before and cls.calls_to_try > 0:
            cls.calls_to_try -= 1
            cls.is_drawn_from |= before.position() != RandomState().position()


class RandomState:
    def __init__(self, *, torch_only: bool = False) -> None:
        self._torch = [(generator, generator.get_state()) for generator in default_generators()]
        python, numpy = (None, None) if torch_only else (sys.modules.get("random"), sys.modules.get("numpy.random"))
        self._python = python and python.getstate()
        self._numpy = numpy and numpy.get_state(legacy=False)

    def position(self) -> Any:
        return self._python, self._numpy and self._numpy["state"].get("pos")

    def apply(self, *, with_torch: bool = True) -> None:
        if with_torch:
            for generator, state in self._torch:
                generator.set_state(state)
        if self._python:
            sys.modules["random"].setstate(self._python)
        if self._numpy:
            sys.modules["numpy.random"].set_state(self._numpy)


def default_generators() -> list[Any]:
    if torch.cuda.is_initialized():
        return [torch.default_generator, torch.cuda.default_generators[torch._C._cuda_getDevice()]]
    return [torch.default_generator]


def is_the_jobs(code: CodeType) -> bool:
    """Any code but torch's and the probe's."""
    return not code.co_filename.startswith(_NOT_THE_JOBS)


def calling_line() -> Line | None:
    frame = sys._getframe(3)  # pyright: ignore[reportPrivateUsage] (the nearest are always the probe's)
    while frame and frame.f_code.co_filename.startswith(_NOT_THE_JOBS):
        frame = frame.f_back
    return frame and (frame.f_code, frame.f_lineno)


class Tape:
    def __init__(self) -> None:
        self.calls: list[RecordedCall] = []
        self.is_open = False  # a call has returned something with a gradient, so a loss may follow
        self.is_full = False
        self.is_on_gpu = False
        self.has_gap = False  # code that is not on the tape computed a tensor with a gradient
        self._results: dict[int, RecordedOutput] = {}  # by the id of the tensor
        self._bytes = 0
        self._copies_left = 0

    def begin(
        self, function: Any, arguments: Any, keywords: Any, *, is_op: bool = False, may_draw: bool = True
    ) -> RecordedCall:
        """Before the call, which may change its arguments."""
        self._copies_left = _MOST_COPIES_A_CALL
        held = self._bytes
        stand_ins = tuple(map(self._stand_in, arguments)), keywords and self._stand_in(keywords)
        call = RecordedCall(function, stand_ins, is_op=is_op, may_draw=may_draw)
        call.bytes = self._bytes - held
        self.is_full = self.is_full or self._bytes > _MOST_BYTES
        return call

    def add(self, call: RecordedCall, returned: Any, *, may_train: bool = True) -> None:
        tensors = outputs_in(returned)
        if not tensors or call.ran_backward:
            return
        for tensor in tensors:
            call.results.append(RecordedOutput(tensor))
            call.has_gradient |= call.modes.grad and tensor.requires_grad
        self.is_open = self.is_open or (call.has_gradient and may_train)
        call.leads_to_loss = self.is_open or call.has_gradient
        if not call.is_op:
            self.is_on_gpu = self.is_on_gpu or not tensors[0].is_cpu
            call.maxima = _maxima(tensors)
            _PythonRandom.learn_from(call.random)
        if self.is_open:
            self.calls.append(call)
            self._results.update(zip(map(id, tensors), call.results))  # noqa: B905 (Python 3.9)
            self.is_full = self.is_full or len(self.calls) >= _MOST_CALLS
            return
        may_be_needed = call.has_gradient or may_train
        if may_be_needed and call.bytes <= _MOST_BYTES_AN_EARLY_CALL and _holds_no_object(call.arguments):
            call.hold_weakly()  # no backward pass may come, and the job may delete the model to make room
            self.calls = [*self.calls, call][-_MOST_EARLY_CALLS:]
        self._bytes = sum(each.bytes for each in self.calls)

    def result_for(self, tensor: Any) -> RecordedOutput | None:
        """None also if it has gained a gradient since, as when an unrecorded autograd function returned it."""
        result = self._results.get(id(tensor))
        if result and result.original() is tensor and result.requires_grad == tensor.requires_grad:
            return result
        return None

    def _stand_in(self, argument: Any) -> Any:
        if not isinstance(argument, torch.Tensor):
            return replace(argument, torch.Tensor, self._stand_in)
        tensor = argument
        if result := self.result_for(tensor):
            return result
        if (tensor.requires_grad and tensor.is_leaf) or issubclass(tensor.__class__, torch.nn.Parameter):
            return tensor
        self.has_gap = self.has_gap or tensor.requires_grad
        if not is_ordinary(tensor):
            return RecordedInput(tensor, copy=False)
        self._bytes += tensor.nbytes
        self._copies_left -= 1
        return RecordedInput(tensor, copy=self._copies_left >= 0 and self._bytes <= _MOST_COPIED_BYTES)


def _holds_no_object(arguments: Any) -> bool:
    """An object may be a cache of any size, which the job expects to be freed."""
    items: list[Any] = []
    replace(arguments, object, items.append)
    return all(isinstance(item, (RecordedInput, int, float, str, type(None), torch.Tensor)) for item in items)


def _maxima(tensors: list[Any]) -> list[Any]:
    """Each is NaN if any value is. They stay on their device, since reading one waits for it."""
    maxima: list[Any] = []
    with without_autograd():
        for tensor in tensors[:_MOST_OUTPUTS_CHECKED]:
            if is_ordinary(tensor) and tensor.is_floating_point() and tensor.element_size() > 1:  # float8 has no max
                maxima.append(tensor.max())
    return maxima


def _any_is_nan(maxima: list[Any]) -> bool:
    return any(isnan(maximum.item()) for maximum in maxima)

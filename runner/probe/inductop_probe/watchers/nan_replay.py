"""Runs a tape's calls again: eagerly with each op checked, or compiled as they first ran."""

from __future__ import annotations

import re
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from ..system import get_ident, reraise_if_the_jobs
from .holders import ReplayOoms
from .nan_faults import FaultTracker, replayed
from .nan_tape import RecordedInput, RecordedOutput, default_generators
from .nan_tensors import has_nan, is_finite, is_ordinary, outputs_in, replace, storage_key, tensors_in, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any

    from .nan_faults import ValueFault
    from .nan_tape import Modes, RecordedCall
    from .nan_undo import Undo

# The names cover the custom ops of libraries that call NCCL themselves.
_COLLECTIVE_OP = re.compile(r"c10d|_dtensor|symm_mem|all_?reduce|all_?gather|reduce_scatter|all_?to_?all")
# A custom op's Python is out of a dispatch mode's sight, so the process group's own methods are stopped too.
_COLLECTIVE_METHOD = re.compile(r"_?(?:all|reduce|broadcast|gather|scatter|send|recv|(?:monitored_)?barrier)")
# Entering one of these changes its state for good, even if its first collective is stopped.
_SHARDING_CLASSES = {"FSDPModule", "FullyShardedDataParallel", "DeepSpeedEngine"}
_WOULD_COMMUNICATE = "it would have entered a collective"


class StopReplay(BaseException):
    """Ends a replay. It is no Exception, so that the model does not catch it."""


class ReachedBackward(StopReplay):
    """The call holds a whole step, so what follows would run the optimizer."""


class Symptom:
    """The NaN or the bad gradients that the job was seen to compute, and the calls that led there."""

    def __init__(self, calls: list[RecordedCall], results: list[RecordedOutput], *, is_loss: bool) -> None:
        self.calls = calls
        self.results = results  # the loss, or the outputs with a NaN; empty if they are not on the tape
        self.is_loss = is_loss
        self.has_nan = True  # otherwise it is the gradients that are bad
        self.bad_parameters: list[Any] = []
        self.backward_modes: Modes | None = None
        self.loss_scale = 1.0
        self.tape_has_gap = False


class Replay:
    running: Replay | None = None

    def __init__(self, symptom: Symptom, undo: Undo, *, eager: bool, seed: int | None) -> None:
        """With a seed, torch's random numbers differ from the original's."""
        self.is_eager = eager
        self.thread = get_ident()
        self.faults = FaultTracker(symptom.calls[0])
        self.fault: ValueFault | None = None
        self.is_bad = False  # it showed the symptom
        self.stopped: str | None = None  # why it did not get to its end
        self.drew_random_numbers = False
        self.skipped_ddp = False
        self._symptom, self._undo, self._seed = symptom, undo, seed
        self._values: dict[RecordedOutput, Any] = {}
        self._leaves: dict[int, Any] = {}
        self._first_node = torch.autograd._get_sequence_nr()
        self._uses_the_jobs_graph = False
        self._in_own_backward = False

    def run(self, leaves: list[Any]) -> list[Any]:
        """Returns the leaf tensors that require a gradient. Only an eager replay finds them, so it passes them on."""
        self._leaves = {id(leaf): leaf for leaf in leaves}
        try:
            with ExitStack() as stack:
                stack.callback(self._undo.put_back)
                stack.enter_context(self._stopping_collectives())
                # Autograd's sequence numbers are by thread, so the backward pass must stay on this one.
                stack.enter_context(torch.autograd.set_multithreading_enabled(False))
                Replay.running, ReplayOoms.is_replaying = self, True
                self._look_for_symptom()
        except (Exception, StopReplay, SystemExit) as error:
            reraise_if_the_jobs()
            self.stopped = str(error) if isinstance(error, StopReplay) else _failure(error)
            self.fault = self.faults.current_nan if self._symptom.has_nan else None
        finally:
            Replay.running, ReplayOoms.is_replaying = None, False
            self._values.clear()
        return list(self._leaves.values())

    def _look_for_symptom(self) -> None:
        symptom, outputs = self._symptom, self._forward()
        if symptom.has_nan:
            suspects = outputs or [self._values.get(result) for call in symptom.calls for result in call.results]
            self._trace_back([tensor for tensor in suspects if tensor is not None and has_nan(tensor)])
            return
        losses = [loss for loss in outputs if loss.requires_grad]
        if self.is_eager:
            self._trace_back([loss for loss in losses if not is_finite(loss)])
        if losses and not self.is_bad:
            self._backward(losses, [torch.full_like(loss, 1 / symptom.loss_scale) for loss in losses])
        if not self.is_bad and self.is_eager and (symptom.tape_has_gap or not losses):
            # The gradient that reached each call is unknown, and most backward ops fail with any.
            results = (result for call in symptom.calls if not call.is_op for result in call.results)
            roots = [self._values[result] for result in results if result.requires_grad and result in self._values]
            self._backward(roots, [torch.full_like(root, 1 / root.numel()) for root in roots])

    def _trace_back(self, bad: list[Any]) -> None:
        self.is_bad = bool(bad)
        if self.is_eager:
            found = (self.faults.fault_in(each, "NaN") or self.faults.fault_in(each, "inf") for each in bad)
            self.fault = min(filter(None, found), key=lambda fault: fault.order, default=None)

    def _forward(self) -> list[Any]:
        """Returns the replay's own loss or outputs."""
        if self._seed is not None:
            for generator in default_generators():
                generator.manual_seed(self._seed)
        for call in self._symptom.calls:
            self.faults.call = call
            try:
                returned = self._call(call)
            except ReachedBackward as reached:
                reraise_if_the_jobs()
                if not self._symptom.is_loss:
                    raise StopReplay("it reached a backward pass") from None
                return tensors_in(reached.args)
            self._values.update(zip(call.results, outputs_in(returned)))  # noqa: B905 (Python 3.9)
        return [self._values[result] for result in self._symptom.results if result in self._values]

    def _call(self, call: RecordedCall) -> Any:
        with torch.inference_mode(call.modes.inference):
            call.modes.apply()
            if call.random:
                call.random.apply(with_torch=self._seed is None)
            arguments, keywords = replace(call.arguments, (RecordedOutput, RecordedInput), self._tensor_for)
            self._undo.note_arguments([*arguments, *keywords.values()])
            with self._checking_ops():
                returned = replayed(call.function, *arguments, **keywords)
        return arguments[0] if call.is_op and returned is None else returned  # as for `x[i] = y`

    def _tensor_for(self, stand_in: Any) -> Any:
        if stand_in in self._values:
            return self._values[stand_in]
        original = stand_in.original() if isinstance(stand_in, RecordedOutput) else stand_in.tensor
        if original is None:
            raise StopReplay("an input was no longer there")
        if hasattr(original, "device_mesh"):
            raise StopReplay(_WOULD_COMMUNICATE)
        with torch.enable_grad():
            tensor = original.detach().requires_grad_(stand_in.requires_grad)
            if stand_in.requires_grad:
                self._leaves[id(tensor)] = tensor
            tensor = tensor.clone()
        if has_nan(tensor):  # it may come of an earlier call's output, or of a loss that a module keeps
            kept = self._undo.noted_tensors() if stand_in.requires_grad else []
            self.faults.carry_over(tensor, [*self._values.values(), *kept], is_computed=stand_in.requires_grad)
        return tensor

    def _backward(self, roots: list[Any], gradients: list[Any]) -> None:
        if self._uses_the_jobs_graph:
            raise StopReplay("its backward pass would have run through a graph that the job still holds")
        leaves = list(self._leaves.values())
        if not (roots and leaves):
            return
        if self._symptom.backward_modes:
            self._symptom.backward_modes.apply()
        self._in_own_backward = True
        with self._checking_ops():
            try:  # unlike `backward`, this runs none of the hooks by which DDP and its like send gradients
                options = {"retain_graph": self.is_eager, "allow_unused": True}
                found = replayed(torch.autograd.grad, roots, leaves, gradients, **options)
            except RuntimeError as error:
                reraise_if_the_jobs()
                if "checkpoint" not in str(error).lower():
                    raise
                found = replayed(_gradients_through_reentrant_checkpoint, roots, gradients, leaves)
        self._trace_back([gradient for gradient in found if gradient is not None and not is_finite(gradient)])

    @contextmanager
    def _checking_ops(self) -> Generator[None]:
        with _OpChecker(self._run_op) if self.is_eager else ExitStack():
            yield

    def _run_op(self, op: Any, arguments: Any, keywords: Any) -> Any:
        tensors = tensors_in((arguments, keywords))
        if _COLLECTIVE_OP.search(op.name()) or any(hasattr(tensor, "device_mesh") for tensor in tensors):
            self._stop_before_collective(tensors)
        for tensor in tensors:
            if tensor.grad_fn is not None and not self._in_own_backward:
                self._uses_the_jobs_graph |= tensor.grad_fn._sequence_nr() < self._first_node
            elif tensor.requires_grad and tensor.is_leaf and not self._in_own_backward:
                self._leaves[id(tensor)] = tensor
                self._undo.note_gradient(tensor)
        if keywords.get("generator") is not None:
            self._undo.note_generator(keywords["generator"])
        self.drew_random_numbers |= torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
        written = _written_by(op, arguments, keywords)
        for tensor in written:
            if storage_key(tensor) not in self.faults.made:
                self._undo.note_values(tensor)
        return self.faults.run_op(op, arguments, keywords, written)

    def call_module(self, call: Callable[..., Any], module: Any, arguments: Any, keywords: Any) -> Any:
        if is_sharded(module.__class__):
            raise StopReplay(_WOULD_COMMUNICATE)
        if _is_data_parallel(module):
            self.skipped_ddp = True
            return module.module(*arguments, **keywords)
        with torch.utils._python_dispatch._disable_current_modes():
            self._undo.note_module(module)
        self.faults.model_calls += has_weights(module)
        self.faults.modules.append(module)
        try:
            return call(module, *arguments, **keywords)
        finally:
            self.faults.modules.pop()

    def before_backward(self, losses: Any) -> None:
        if not self._in_own_backward:
            raise ReachedBackward(losses)

    def before_optimizer(self) -> None:
        raise StopReplay("it reached an optimizer's step")

    def _stop_before_collective(self, tensors: list[Any]) -> None:
        self.faults.current_nan = self.faults.first_known_nan(tensors) or self.faults.current_nan
        raise StopReplay(_WOULD_COMMUNICATE)

    @contextmanager
    def _stopping_collectives(self) -> Generator[None]:
        def stopping(method: Any) -> Any:
            def stop(*arguments: Any, **keywords: Any) -> Any:
                if get_ident() == self.thread:
                    self._stop_before_collective(tensors_in(arguments))
                return method(*arguments, **keywords)

            return stop

        group = torch.distributed.ProcessGroup if torch.distributed.is_available() else object
        methods = {name: method for name, method in vars(group).items() if _COLLECTIVE_METHOD.match(name)}
        try:
            for name in methods:
                setattr(group, name, stopping(getattr(group, name)))
            yield
        finally:
            for name, method in methods.items():
                setattr(group, name, method)


_DispatchMode: Any = torch.utils._python_dispatch.TorchDispatchMode


class _OpChecker(_DispatchMode):
    supports_higher_order_operators = True

    def __init__(self, run_op: Callable[[Any, Any, Any], Any]) -> None:
        _DispatchMode.__init__(self)
        self._run_op = run_op

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports Dynamo, which takes seconds."""
        return False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._run_op(op, args, kwargs or {})


def has_weights(module: Any) -> bool:
    return next(module.parameters(), None) is not None


@lru_cache(maxsize=1024)
def is_sharded(module_class: type) -> bool:
    return any(base.__name__ in _SHARDING_CLASSES for base in module_class.__mro__)


def _is_data_parallel(module: Any) -> bool:
    return isinstance(module, (torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel))


def _written_by(op: Any, arguments: Any, keywords: Any) -> list[Any]:
    written: list[Any] = []
    for index, parameter in enumerate(op._schema.arguments if hasattr(op, "_schema") else ()):
        # Batch norm's schemas do not say that they update its running statistics.
        if (parameter.alias_info and parameter.alias_info.is_write) or parameter.name.startswith("running_"):
            written += tensors_in(arguments[index] if index < len(arguments) else keywords.get(parameter.name))
    return list(filter(is_ordinary, written))


def _gradients_through_reentrant_checkpoint(roots: list[Any], gradients: list[Any], leaves: list[Any]) -> list[Any]:
    """Such a checkpoint works only with `backward`, so the leaves' own gradients and hooks are set aside."""
    with ExitStack() as stack:
        for leaf in leaves:
            stack.callback(setattr, leaf, "grad", leaf.grad)
            leaf.grad = None
            for hooks in filter(None, (leaf._backward_hooks, leaf._post_accumulate_grad_hooks)):
                stack.callback(hooks.update, hooks.copy())
                hooks.clear()
        torch.autograd.backward(roots, gradients)
        return [leaf.grad for leaf in leaves]


def _failure(error: BaseException) -> str:
    if isinstance(error, (torch.cuda.OutOfMemoryError, MemoryError)) or "DefaultCPUAllocator" in str(error):
        return "it ran out of memory"
    first_line = str(error).partition("\n")[0][:200]
    return f"it raised {error.__class__.__name__}: {first_line}"

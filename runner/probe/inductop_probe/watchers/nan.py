"""`run --find-nan`: the hooks that fill the tape and start the checks. docs/reference/nan.md describes the whole.

Module hooks are not used: torch warns of global ones, and Dynamo compiles the others into the model.
"""

from __future__ import annotations

import atexit
import re
from _weakref import ref
from functools import lru_cache, wraps

from ..hooks import drop_our_frame, observe, safely
from ..processes import data_loader_worker
from ..records import emit
from ..system import exc_info, get_ident
from .nan_checks import Checks
from .nan_replay import Replay, has_weights, is_sharded
from .nan_tape import Tape
from .nan_tensors import is_ordinary, tensors_in, torch
from .steps import at_step_end, before_optimizer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..hooks import After
    from .nan_checks import Instances
    from .nan_tape import RecordedCall

_SUBJECT = "finding NaNs"
_CHANGES_STATE = re.compile(
    r"[a-z0-9]_$|^__(?:setitem|i(?:add|sub|mul|div|truediv|pow))__$|^apply$"
    r"|dropout|gumbel|bernoulli|multinomial|^normal|poisson|rrelu|attention|_gamma|dirichlet"  # these draw numbers
)
_MAY_HOLD_TENSORS = (torch.Tensor, tuple, list)
_READS_A_NUMBER = ("item", "tolist", "isnan", "isfinite", "__float__", "__format__")

# Dynamo may trace a wrapper as far as this test. So a wrapper keeps it in a variable of its closure: for a global,
# Dynamo would try to import this module.
_is_traced: Callable[[], bool] = torch.compiler.is_dynamo_compiling
_set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame
_checks = Checks()


class _State:
    def __init__(self) -> None:
        self.thread: int | None = None  # the one that is watched
        self.tape = Tape()
        self.is_busy = False  # in an outermost call, or in the probe's own work
        self.ignores_modules = False  # inside an outermost call, unless one may be sharded
        self.call: RecordedCall | None = None  # the outermost one, while it runs
        self.failed_call: RecordedCall | None = None  # the latest, if it raised
        self.trained: set[int] = set()  # the ids of the modules and functions that have had a gradient


_state = _State()  # an instance, since Python drops its caches for a class whenever one of its attributes is set


def watch(subject: str, _: Any) -> None:
    module, optimizer = torch.nn.Module, torch.optim.Optimizer
    module.__call__ = _recorded(module.__call__, is_module=True)
    for owner, name in ((torch.Tensor, "backward"), (optimizer, "zero_grad"), (module, "zero_grad")):
        setattr(owner, name, _unrecorded(getattr(owner, name)))
    _record_custom_functions()
    optimizer.__init__ = _unrecorded(optimizer.__init__, _checks.optimizers)
    torch.amp.GradScaler.__init__ = _unrecorded(torch.amp.GradScaler.__init__, _checks.scalers)
    observe(subject, torch.autograd, "_engine_run_backward", _before_backward)
    before_optimizer(subject, _before_optimizer)
    at_step_end(subject, _at_step_end)
    atexit.register(_at_exit)
    emit("nan search", has_checked=False)


def watch_compiled_functions(_: str, eval_frame: Any) -> None:
    compile_function = eval_frame.OptimizeContext.__call__

    @wraps(compile_function)
    def compile_and_record(context: Any, function: Any) -> Any:
        compiled = compile_function(context, function)
        if type(compiled) is not type(compile_function):  # a module or a class, whose own call has come through here
            return compiled
        recorded = _recorded(compiled, is_module=False)
        if hasattr(compiled, "_torchdynamo_wrapper_id"):  # how Dynamo recognizes a function that it has compiled
            recorded._torchdynamo_wrapper_id = id(recorded)
        return recorded

    eval_frame.OptimizeContext.__call__ = compile_and_record


def _recorded(original: Any, *, is_module: bool) -> Any:
    """Wraps `Module.__call__`, or a compiled function."""
    is_traced = _is_traced

    @wraps(original)
    def recorded(*arguments: Any, **keywords: Any) -> Any:
        if is_traced():
            return original(*arguments, **keywords)
        call = result = None
        try:
            if is_module and _state.ignores_modules:
                return original(*arguments, **keywords)
            if (replay := Replay.running) and replay.is_eager and replay.thread == get_ident():
                if is_module:
                    return replay.call_module(original, arguments[0], arguments[1:], keywords)
                return original._torchdynamo_orig_callable(*arguments, **keywords)
            if not _state.is_busy and _is_watched_moment():
                callee, given = (arguments[0], arguments[1:]) if is_module else (itself(), arguments)
                if call := _own_work(_begin_call, callee, given, keywords):
                    _state.is_busy, _state.call = True, call
                    _state.ignores_modules = not _is_distributed()
            if _state.call and not is_module:
                _state.call.ran_compiled_code = True
            result = original(*arguments, **keywords)
            if is_module and call is None and _is_inside_watched_call() and is_sharded(arguments[0].__class__):
                _own_work(_note_sharded_part, arguments[0], result)
            return result
        except BaseException as error:
            _state.failed_call = call or _state.failed_call
            drop_our_frame(error)
            raise
        finally:
            if call:
                _state.is_busy, _state.ignores_modules, _state.call = False, False, None
                _own_work(_end_call, call, result)

    itself = ref(recorded)  # a cycle would keep a deleted model's memory until the next collection
    return recorded


def _record_custom_functions() -> None:
    """A torch function mode does not see their `apply`. Dynamo looks for `Function`'s own, so its base's is wrapped.

    Torch 2.16 no longer calls that one.
    """
    is_traced = _is_traced
    unbound: Any = torch._C._FunctionBase.__dict__["apply"]

    def apply(function_class: Any, *arguments: Any, **keywords: Any) -> Any:
        original = unbound.__get__(None, function_class)
        if is_traced():
            return original(*arguments, **keywords)
        try:
            is_between_calls = _state.tape.is_open and not _state.is_busy and _state.thread == get_ident()
            # In a distributed job it may hold a collective, at which the whole replay would stop.
            if is_between_calls and not _is_distributed():
                return _RECORDER.__torch_function__(original, (), arguments, keywords)
            return original(*arguments, **keywords)
        except BaseException as error:
            drop_our_frame(error)
            raise

    torch.autograd.function._SingleLevelFunction.apply = classmethod(apply)


def _unrecorded(original: Any, instances: Instances | None = None) -> Any:
    """Wraps a method whose ops have no place on the tape. Its object is put among the `instances`."""
    is_traced = _is_traced

    @wraps(original)
    def unrecorded(*arguments: Any, **keywords: Any) -> Any:
        if is_traced():
            return original(*arguments, **keywords)
        if instances is not None:
            instances.add(arguments[0])
        was_recording = _stop_recording_ops()
        try:
            return original(*arguments, **keywords)
        except BaseException as error:
            drop_our_frame(error)
            raise
        finally:
            if was_recording:
                _record_ops()

    return unrecorded


def _own_work(work: Callable[..., Any], *arguments: Any) -> Any:
    """Runs the probe's own work, unseen by these hooks and by Dynamo."""
    before, dynamo = (_state.is_busy, _state.ignores_modules), _set_eval_frame(None)
    try:
        _state.is_busy, _state.ignores_modules = True, False
        return safely(_SUBJECT, work, *arguments)
    finally:
        _state.is_busy, _state.ignores_modules = before
        _set_eval_frame(dynamo)


def _is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def _is_watched_moment() -> bool:
    """One thread is watched: the one that trains, or in a job that does not, whichever calls a model."""
    _stop_recording_ops()
    if not _computes_real_values():
        return False
    if not (_checks.has_seen_backward or _state.tape.is_open):
        _state.thread = get_ident()
    return _state.thread == get_ident()


def _computes_real_values() -> bool:
    """Not so under a tracer, a transform or a graph capture. A backward pass and a loader's worker are left out too."""
    core = torch._C
    return not (
        core._current_graph_task_id() != -1
        or core._len_torch_dispatch_stack()
        or core._functorch.peek_interpreter_stack()
        or core._get_tracing_state()
        or torch.compiler.is_compiling()
        or data_loader_worker() is not None
        or (torch.cuda.is_initialized() and core._cuda_isCurrentStreamCapturing())
    )


def _begin_call(callee: Any, arguments: Any, keywords: Any) -> RecordedCall | None:
    if _checks.unread:
        _checks.read_backward()
    _state.failed_call = None
    if _state.tape.is_full:
        _state.tape = Tape()
    if isinstance(callee, torch.nn.Module):
        if isinstance(callee, torch.nn.parallel.DistributedDataParallel) or _is_redirected(callee):
            return None  # the modules inside are the outermost
        if _checks.has_seen_backward and not (
            _state.tape.is_open or id(callee) in _state.trained or has_weights(callee)
        ):
            return None  # such as a transform of each image
    return _state.tape.begin(callee, arguments, keywords)


def _is_redirected(module: Any) -> bool:
    """Under DDP, Lightning points `forward` at `training_step` for one call."""
    return getattr(module.__dict__.get("forward"), "__qualname__", "").startswith("_ForwardRedirection")


def _is_inside_watched_call() -> bool:
    return _state.call is not None and _state.thread == get_ident() and Replay.running is None


def _note_sharded_part(module: Any, result: Any) -> None:
    if _state.call and _computes_real_values():
        _state.call.note_part(module, result)


def _end_call(call: RecordedCall, result: Any) -> None:
    may_train = _checks.has_seen_backward or bool(_checks.optimizers.alive())
    _state.tape.add(call, result, may_train=may_train)
    callee = id(call.function)
    if call.has_gradient:
        _state.trained.add(callee)
    is_evaluation = callee in _state.trained and not (call.modes.grad or getattr(call.function, "training", False))
    if call.maxima and (is_evaluation or not _checks.has_seen_backward):
        _checks.look_at_outputs(call)
    _record_ops()


def _before_backward(losses: Any, _: Any, retain_graph: bool, *__: Any, **keywords: Any) -> After | None:
    replay = Replay.running
    if not keywords.get("accumulate_grad"):  # it is `autograd.grad`
        return None
    if replay and replay.thread == get_ident():
        replay.before_backward(losses)
        return None
    _stop_recording_ops()
    if not _computes_real_values():
        return None
    _state.thread = get_ident()
    if _checks.unread:
        _read_backward()
    handling = exc_info()[1]

    def after(_: Any) -> None:
        tape, call = _state.tape, _state.call
        if not retain_graph:
            _state.tape = Tape()
        if call:
            call.ran_backward = True
        if exc_info()[1] is handling:  # or else it raised
            _own_work(_checks.after_backward, tape, tensors_in(losses), call)

    return after


def _before_optimizer(optimizer: Any) -> None:
    if Replay.running and Replay.running.thread == get_ident():
        Replay.running.before_optimizer()
    _stop_recording_ops()
    if _state.thread == get_ident() and _computes_real_values():
        _own_work(_checks.before_optimizer, optimizer, _read_backward)
        _state.tape = Tape()


def _read_backward() -> None:
    if _state.thread == get_ident():
        _own_work(_checks.read_backward)


def _at_step_end(_: Any) -> None:
    """A model that is no module and is not compiled makes no call that would open the tape."""
    if _checks.has_seen_backward and not (_state.trained or _state.is_busy) and _state.thread == get_ident():
        _state.tape.is_open = True
        _record_ops()


def _at_exit() -> None:
    _stop_recording_ops()
    if _state.thread is not None:
        _own_work(_checks.at_exit, _state.tape, _state.failed_call)


_FunctionMode: Any = torch.overrides.TorchFunctionMode


class _OpRecorder(_FunctionMode):
    """Sees the ops between outermost calls, from the first with a gradient to the backward pass: mostly the loss."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        keywords: Any = kwargs or {}
        tape, name = _state.tape, getattr(function, "__name__", "")
        was_busy = _state.is_busy
        is_on = tape.is_open and not (was_busy or tape.is_full) and _state.thread == get_ident()
        call = None
        if is_on and (_changes_state(name) or "out" in keywords or keywords.get("inplace")):
            call = _own_work(_begin_op, function, args, keywords, True)
        try:
            _state.is_busy = was_busy or is_on
            result = function(*args, **keywords)
        except BaseException as error:
            drop_our_frame(error)
            raise
        finally:
            _state.is_busy = was_busy
        if not is_on:
            return result
        if name in _READS_A_NUMBER and args:
            _own_work(_look_at_loss, args[0])
        is_new = isinstance(result, _MAY_HOLD_TENSORS) and not (args and result is args[0])
        if call or (is_new and result.__class__ is not torch.Size and not _makes_a_blank(name)):
            _own_work(_end_op, call, function, args, keywords, result)
        return result


@lru_cache(maxsize=1024)
def _changes_state(name: str) -> bool:
    """Such an op is recorded before it runs, with the random state. Any other is recorded after, if at all."""
    return bool(_CHANGES_STATE.search(name))


def _makes_a_blank(name: str) -> bool:
    """A collective or a custom kernel may fill such a tensor unseen, so it is copied when an op first reads it."""
    return name.endswith("_like") or name.startswith("new_")


def _begin_op(function: Any, arguments: Any, keywords: Any, may_draw: bool) -> RecordedCall | None:
    is_on_tape = arguments and _state.tape.result_for(arguments[0])
    if not is_on_tape:
        tensors = tensors_in((*arguments, *keywords.values()))
        is_loading_data = _state.tape.is_on_gpu and all(each.is_cpu and not each.requires_grad for each in tensors)
        if not tensors or is_loading_data:
            return None
    if not _computes_real_values():
        return None
    return _state.tape.begin(function, arguments, keywords, is_op=True, may_draw=may_draw)


def _end_op(call: RecordedCall | None, function: Any, arguments: Any, keywords: Any, result: Any) -> None:
    if call is None and tensors_in(result):
        call = _begin_op(function, arguments, keywords, may_draw=False)
    if call:
        _state.tape.add(call, arguments[0] if result is None else result)


def _look_at_loss(tensor: Any) -> None:
    loss = _state.tape.result_for(tensor)
    if loss and loss.is_scalar and loss.requires_grad and is_ordinary(tensor) and _computes_real_values():
        _checks.look_at_loss(_state.tape, tensor, loss)


_RECORDER = _OpRecorder()


def _record_ops() -> None:
    """Not on top of a mode of the job's, whose exit would pop this one. The default device's keeps to the bottom."""
    core = torch._C
    default_device = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    if not _state.tape.is_open:
        return
    for index in range(core._len_torch_function_stack()):
        if core._get_function_stack_at(index) is not default_device:
            return
    core._push_on_torch_function_stack(_RECORDER)


def _stop_recording_ops() -> bool:
    """Says whether they were being recorded. The job may since have entered modes of its own, which stay."""
    core = torch._C
    count = core._len_torch_function_stack()
    if count == 0:
        return False
    modes = [core._pop_torch_function_stack() for _ in range(count)]
    for mode in reversed(modes):
        if mode is not _RECORDER:
            core._push_on_torch_function_stack(mode)
    return core._len_torch_function_stack() < count

"""Works out where a NaN began, as the fields of a record."""

from __future__ import annotations

import sys

from ..source import source_line
from .nan_names import Names
from .nan_replay import Replay, has_weights
from .nan_tape import RecordedInput, is_the_jobs
from .nan_tensors import has_nan, is_ordinary, local_part, replace, summarize, torch, weights_of
from .nan_undo import Undo

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .nan_faults import ValueFault
    from .nan_replay import Symptom
    from .nan_tape import Line, RecordedCall

    Fields = dict[str, Any]

# Compiled code draws other random numbers than eager code. So if a call draws any, it is compared under several seeds.
_OTHER_SEEDS = (1, 2, 3)
_MOST_FRAMES = 12
_MOST_OPTIMIZER_STATES = 3


class OriginFinder:
    def __init__(self, symptom: Symptom, optimizers: list[Any], step_line: Line | None) -> None:
        """`step_line` is where an optimizer last stepped, if one has."""
        self._symptom, self._optimizers, self._step_line = symptom, optimizers, step_line
        self._weights = weights_of(optimizers)
        self._names = Names()
        for call in symptom.calls:
            if isinstance(call.function, torch.nn.Module):
                self._names.add_model_of(call.function)

    def nan_in_weights(self) -> Fields | None:
        named = [each.tensor for each in self._names.tensors.values() if each.is_weight]
        weight = next((weight for weight in self._weights or named if has_nan(local_part(weight))), None)
        return None if weight is None else self._in_weight(weight, "NaN")

    def without_replay(self) -> Fields:
        """What the inputs, the outputs and the gradients show."""
        symptom = self._symptom
        for call in symptom.calls:
            if bad := [tensor for tensor in _inputs_of(call) if has_nan(tensor)]:
                return {"phase": "batch", "start": self._at_call(call, inputs=[summarize(bad[0])])}
            if symptom.has_nan and (part := call.first_part_with_nan()) is not None:
                return {"phase": "forward", "start": self._at_call(call) | self._module(part)}
            if symptom.has_nan and call.returned_nan():
                return {"phase": "loss" if _is_loss_call(call) else "forward", "start": self._at_call(call)}
        last = symptom.calls[-1] if symptom.calls else None
        if symptom.has_nan:
            is_after_model = last is not None and bool(last.results)
            return {"phase": "loss" if is_after_model else "forward", "start": last and self._at_call(last)}
        bad_ids = set(map(id, symptom.bad_parameters))
        names = [each.name for each in self._names.tensors.values() if id(each.tensor) in bad_ids]
        gradients = {"bad": len(bad_ids), "last": names[-1] if names else None}
        return {"phase": "backward", "start": None, "gradients": gradients}

    def by_replay(self) -> Fields:
        """The result has no `phase` if the origin is not found."""
        undo = Undo()
        for weight in self._weights:
            undo.note_gradient(weight)
        compiled = [call for call in self._symptom.calls if call.ran_compiled_code]
        is_bad_compiled = True
        for seed in (None, *_OTHER_SEEDS):
            eager = Replay(self._symptom, undo, eager=True, seed=seed)
            leaves = eager.run([])
            if eager.fault and self._is_in_buffer(eager.fault):
                eager = self._with_finite_buffers(undo, seed) or eager
            if eager.fault:
                return {**self._at_fault(eager.fault, eager), "replay": "found" if seed is None else "other seed"}
            if eager.stopped:
                return {"replay": "stopped", "why": eager.stopped}
            if not compiled or eager.skipped_ddp or _has_cuda_graphs():
                return {"replay": "finite", "only_compiled": None if compiled else False}
            if is_bad_compiled:
                again = Replay(self._symptom, undo, eager=False, seed=seed)
                again.run(leaves)
                is_bad_compiled = again.is_bad
            if not eager.drew_random_numbers:
                break
        if not is_bad_compiled:
            return {"replay": "finite"}
        call = next((call for call in compiled if call.returned_nan()), compiled[-1])
        phase = "forward" if self._symptom.has_nan else "backward"
        return {"phase": phase, "start": self._at_call(call), "replay": "finite", "only_compiled": True}

    def _is_in_buffer(self, fault: ValueFault) -> bool:
        named = self._names.tensors.get(fault.inputs[0][0]) if fault.source == "outside" else None
        return named is not None and not named.is_weight

    def _with_finite_buffers(self, undo: Undo, seed: int | None) -> Replay | None:
        """The original call may itself have put the NaN there, as batch norm does in its running statistics."""
        replay = Replay(self._symptom, undo, eager=True, seed=seed)
        with_nan = [each.tensor for each in self._names.tensors.values() if not each.is_weight and has_nan(each.tensor)]
        for buffer in with_nan:
            undo.note_values(buffer)
        try:
            with torch.inference_mode():
                for buffer in with_nan:
                    buffer.nan_to_num_(1, 1, 1)
            replay.run([])
        finally:
            undo.put_back()
        return replay if replay.fault else None

    def _at_fault(self, fault: ValueFault, replay: Replay) -> Fields:
        overflow, then = fault.overflow, None
        # An infinite gradient, batch or weight is the origin itself. One made in the forward pass may be intended.
        if overflow and overflow.value == "inf" and (overflow.in_backward or overflow.source == "outside"):
            fault, overflow, then = overflow, None, fault
        for each in filter(None, (fault, overflow, then)):
            if each.site.modules:
                self._names.add_model_of(each.site.modules[0])
        fields: Fields = {"start": self._op(fault), "only_compiled": False}
        fields |= {"overflow": overflow and self._op(overflow), "then": then and self._op(then)}
        if fault.source != "outside":
            return {**fields, "phase": self._phase_of(fault, replay)}
        tensor_id = fault.inputs[0][0]
        named = self._names.tensors.get(tensor_id)
        weight = next((weight for weight in self._weights if id(weight) == tensor_id), None)
        if weight is not None:
            return {**fields, **self._in_weight(weight, fault.value)}
        if named:
            return {**fields, "phase": "forward", "start": {**fields["start"], **self._module(named.module)}}
        return {**fields, "phase": "batch"}

    def _phase_of(self, fault: ValueFault, replay: Replay) -> str:
        symptom, site = self._symptom, fault.site
        if fault.in_backward or (fault.value == "NaN" and not symptom.has_nan):
            return "backward"  # also for a NaN that was masked out of the loss, but not out of its gradient
        is_after_model = not any(map(has_weights, site.modules)) and 0 < site.model_calls == replay.faults.model_calls
        return "loss" if site.is_named_loss or (symptom.is_loss and is_after_model) else "forward"

    def _in_weight(self, weight: Any, value: str) -> Fields:
        named = self._names.tensors.get(id(weight))
        inputs = [{**summarize(local_part(weight)), "name": named and named.name}]
        op: Fields = {"value": value, "source": "outside", "inputs": inputs, **self._module(named and named.module)}
        for optimizer in self._optimizers if self._step_line else ():
            for group in optimizer.param_groups:
                if any(each is weight for each in group["params"]):
                    inputs += _states_of(optimizer, weight)
                    op |= {"op": optimizer.__class__.__name__, "source": "op", "frames": _frames([self._step_line])}
                    return {"phase": "optimizer", "start": op, "settings": _settings(group), "only_compiled": False}
        return {"phase": "forward", "start": op, "only_compiled": False}

    def _op(self, fault: ValueFault) -> Fields:
        site = fault.site
        names = (self._names.tensors.get(tensor_id) for tensor_id, _ in fault.inputs)
        return {
            "op": site.op,
            "value": fault.value,
            "source": fault.source,
            "in_backward": fault.in_backward,
            "frames": _frames([site.call.line, *site.lines[-_MOST_FRAMES:]]),
            "inputs": [{**about, "name": name and name.name} for (_, about), name in zip(fault.inputs, names)],  # noqa: B905
            **self._module(site.modules[-1] if site.modules else None),
        }

    def _at_call(self, call: RecordedCall, **more: Any) -> Fields:
        """The op is unknown. A compiled function is named by its first line."""
        code = getattr(getattr(call.function, "_torchdynamo_orig_callable", None), "__code__", None)
        is_named = code and is_the_jobs(code) and not more
        lines = [call.line, (code, code.co_firstlineno)] if code and is_named else [call.line]
        return {"frames": _frames(lines), **more}

    def _module(self, module: Any) -> Fields:
        name = self._names.modules.get(id(module))
        if name is None or not (name or has_weights(module)):  # a criterion is no part of the model
            return {}
        return {"module": name, "module_class": module.__class__.__name__}


def _inputs_of(call: RecordedCall) -> list[Any]:
    inputs: list[RecordedInput] = []
    replace(call.arguments, RecordedInput, inputs.append)
    return [each.tensor for each in inputs if not each.requires_grad]


def _is_loss_call(call: RecordedCall) -> bool:
    """A criterion, or a model that returns its loss beside outputs that are still finite."""
    if isinstance(call.function, torch.nn.Module) and not has_weights(call.function):
        return call.leads_to_loss
    nans = [has_nan(maximum) for maximum in call.maxima]
    return call.leads_to_loss and nans.count(True) == 1 < len(nans) and call.results[nans.index(True)].is_scalar


def _states_of(optimizer: Any, weight: Any) -> list[Fields]:
    states = {name: local_part(state) for name, state in optimizer.state.get(weight, {}).items() if name != "step"}
    names = [name for name, state in states.items() if torch.is_tensor(state) and is_ordinary(state)]
    return [{**summarize(states[name]), "name": name} for name in names[:_MOST_OPTIMIZER_STATES]]


def _settings(group: Any) -> dict[str, str]:
    names = [name for name in ("lr", "eps") if isinstance(group.get(name), (int, float, torch.Tensor))]
    return {name: f"{float(group[name]):g}" for name in names}


def _has_cuda_graphs() -> bool:
    """Running one again would overwrite outputs that the job has yet to read."""
    trees = sys.modules.get("torch._inductor.cudagraph_trees")
    if trees is None or not torch.cuda.is_initialized():
        return False
    return trees.get_manager(torch.cuda.current_device(), create_if_none_exists=False) is not None


def _frames(lines: list[Any]) -> list[tuple[str, int, str, str]]:
    sources: dict[str, list[bytes]] = {}
    return [
        (code.co_filename, line, code.co_name, source_line(code.co_filename, line, sources))
        for code, line in filter(None, lines)
    ]

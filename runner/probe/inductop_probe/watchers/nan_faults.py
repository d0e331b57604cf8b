"""Follows each NaN and infinity through a replay, op by op, back to the op that made it.

A model may make either on purpose and mask it out. So the first is of no interest: only the one that reaches the loss
or a gradient is.
"""

from __future__ import annotations

import re
import sys

from .nan_tape import is_the_jobs
from .nan_tensors import INFINITY, extremes, is_ordinary, storage_key, summarize, tensors_in, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .nan_tape import Line, RecordedCall

_LOSS_NAME = re.compile(r"loss|criterion|entropy|kl_div", re.IGNORECASE)
_MOST_INPUTS = 6


class Site:
    """Where an op was called."""

    def __init__(self, op: str | None, call: RecordedCall, modules: list[Any], model_calls: int) -> None:
        self.op = op
        self.call = call
        self.modules = list(modules)  # outermost first
        self.model_calls = model_calls  # how many modules with weights had been entered by then
        self.lines: list[Line] = []  # of the job's code inside the call, outermost first
        self.is_named_loss = False

    def read_stack(self) -> None:
        names = [self.op or "", *(module.__class__.__name__ for module in self.modules[-1:])]
        frame = sys._getframe()  # pyright: ignore[reportPrivateUsage]
        while frame and frame.f_code is not replayed.__code__:
            if not self.lines:
                names.append(frame.f_code.co_name)
            if is_the_jobs(frame.f_code):
                self.lines.insert(0, (frame.f_code, frame.f_lineno))
            frame = frame.f_back
        self.is_named_loss = any(map(_LOSS_NAME.search, names))


def replayed(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Marks the stack: the frames outside this one only led to the replay."""
    return function(*arguments, **keywords)


class ValueFault:
    """The first appearance of a NaN or an infinity."""

    def __init__(self, order: int, value: str, site: Site, inputs: list[tuple[Any, Any]]) -> None:
        """Each input is a tensor, and its values before the op."""
        self.order = order
        self.value = value  # "NaN", "inf", or "mask" for an infinity that was put there on purpose
        self.site = site  # for a backward op, that of its forward op
        self.inputs = [(id(_base_of(tensor)), summarize(values)) for tensor, values in inputs[:_MOST_INPUTS]]
        self.source = "op"  # model/nans.py lists the others
        self.in_backward = False
        self.overflow: ValueFault | None = None  # the infinity that this NaN was made of


class FaultTracker:
    def __init__(self, first_call: RecordedCall) -> None:
        self.call = first_call
        self.modules: list[Any] = []
        self.model_calls = 0
        self.current_nan: ValueFault | None = None  # in the latest floats that were computed or read
        self.made: set[Any] = set()  # the storages that the replay allocated
        self._ops = 0
        self._by_value: dict[str, dict[Any, ValueFault]] = {"NaN": {}, "inf": {}}  # by storage
        self._allocation_sites: dict[Any, Site] = {}
        self._node_sites: dict[int, Site] = {}  # by the autograd node's sequence number

    def run_op(self, op: Any, arguments: Any, keywords: Any, written: list[Any]) -> Any:
        self._ops += 1
        site, in_backward = self._site_of(op)
        tensors = [tensor for tensor in tensors_in((arguments, keywords)) if is_ordinary(tensor)]
        inputs = [(each, each.clone() if any(each is other for other in written) else each) for each in tensors]
        result = op(*arguments, **keywords)
        if getattr(op, "is_view", False):
            return result
        outputs = list(filter(is_ordinary, tensors_in(result) or written))
        input_storages = {storage_key(tensor) for tensor in tensors}
        for output in outputs:
            storage = storage_key(output)
            if storage not in input_storages:
                self.made.add(storage)
                if "empty" in op.__name__:
                    self._allocation_sites[storage] = site
                    output.zero_()  # otherwise a NaN left in that memory would be taken for a new one
            low, high = extremes(output)
            if high != high:
                fault = self._inherited("NaN", inputs) or self._new_nan(site, inputs, in_backward)
                self._by_value["NaN"][storage] = fault
            elif low == -INFINITY or high == INFINITY:
                self._by_value["inf"][storage] = self._infinity(site, inputs, in_backward, arguments, high)
        self._note_latest(outputs if any(output.is_floating_point() for output in outputs) else tensors)
        return result

    def _note_latest(self, tensors: list[Any]) -> None:
        if floats := [tensor for tensor in tensors if is_ordinary(tensor) and tensor.is_floating_point()]:
            self.current_nan = self.first_known_nan(floats)

    def first_known_nan(self, tensors: list[Any]) -> ValueFault | None:
        faults = (self._by_value["NaN"].get(storage_key(tensor)) for tensor in filter(is_ordinary, tensors))
        return min(filter(None, faults), key=lambda fault: fault.order, default=None)

    def _site_of(self, op: Any) -> tuple[Site, bool]:
        node = torch._C._current_autograd_node()
        if node is None or torch.is_grad_enabled():  # a checkpoint runs its forward again inside the backward pass
            site = Site(op.__name__.partition(".")[0], self.call, self.modules, self.model_calls)
            site.read_stack()
            self._node_sites.setdefault(torch.autograd._get_sequence_nr() - 1, site)
            return site, False
        site = self._node_sites.get(node._sequence_nr()) or Site(None, self.call, [], self.model_calls)
        if site.op is None or hasattr(node, "_forward_cls"):
            site.op = re.sub(r"Backward\d*$", "", node.name().rpartition("::")[2])
        return site, True

    def _new(self, value: str, site: Site, inputs: list[tuple[Any, Any]], in_backward: bool) -> ValueFault:
        fault = ValueFault(self._ops, value, site, inputs)
        fault.in_backward = in_backward
        return fault

    def _new_nan(self, site: Site, inputs: list[tuple[Any, Any]], in_backward: bool) -> ValueFault:
        fault = self._new("NaN", site, inputs, in_backward)
        fault.overflow = self._inherited("inf", inputs)
        return fault

    def _infinity(self, site: Site, inputs: list[Any], in_backward: bool, arguments: Any, high: float) -> ValueFault:
        earlier = self._inherited("inf", inputs)
        if earlier and (earlier.value != "mask" or high < INFINITY or _any_is_plus_infinity(inputs)):
            return earlier
        is_given = any(isinstance(each, float) and abs(each) == INFINITY for each in arguments)
        return self._new("mask" if is_given else "inf", site, inputs, in_backward)

    def _inherited(self, value: str, inputs: list[tuple[Any, Any]]) -> ValueFault | None:
        faults = [fault for tensor, values in inputs if (fault := self.fault_in(tensor, value, values))]
        return min(faults, key=lambda fault: (fault.value == "mask", fault.order), default=None)

    def fault_in(self, tensor: Any, value: str, values: Any = None) -> ValueFault | None:
        """Where this tensor's NaN, or its infinity, began. None if it holds none."""
        values = tensor if values is None else values
        low, high = extremes(values)
        if not (high != high if value == "NaN" else low == -INFINITY or high == INFINITY):
            return None
        known, storage = self._by_value[value], storage_key(tensor)
        if storage not in known:
            site = self._allocation_sites.get(storage) or Site(None, self.call, [], self.model_calls)
            shown = _base_of(tensor) if values is tensor else values
            fault = known[storage] = ValueFault(self._ops, value, site, [(tensor, shown)])
            fault.source = "kernel" if storage in self.made else "outside"
            about = fault.inputs[0][1]
            if value == "inf" and about["low"] == about["high"] and (high < INFINITY or tensor.numel() == 1):
                fault.value = "mask"
        return known[storage]

    def carry_over(self, tensor: Any, sources: list[Any], *, is_computed: bool) -> None:
        """For a NaN that may have reached this tensor from one of those, through code that is not on the tape."""
        if earlier := self.first_known_nan(sources):
            self._by_value["NaN"][storage_key(tensor)] = earlier
        elif is_computed and (fault := self.fault_in(tensor, "NaN")):
            fault.source = "unrecorded"


def _base_of(tensor: Any) -> Any:
    """An op is often given a view of the batch or of a weight."""
    return tensor if tensor._base is None else tensor._base


def _any_is_plus_infinity(inputs: list[tuple[Any, Any]]) -> bool:
    return any(extremes(values)[1] == INFINITY for _, values in inputs)

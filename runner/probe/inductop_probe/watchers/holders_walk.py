"""Takes the walk through torch's objects: models, optimizers, tensors, and the graphs that autograd keeps for them."""

# It handles objects of every type, of which a type checker can know nothing.
# pyright: reportUnknownArgumentType=false, reportUnknownVariableType=false, reportUnknownMemberType=false

from __future__ import annotations

from ..system import reraise_if_the_jobs
from .holders import SavedTensors
from .holders_objects import ObjectWalk, class_name, class_variables, longer
from .holders_roots import has_entered_backward

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .holders_objects import Path, Visit

ROLES = ("parameters", "gradients", "optimizer", "activations", "other")  # shared memory takes the first that fits
_SHARDED_MODULES = ("FSDP", "FullyShardedDataParallel", "DeepSpeedEngine")  # how their classes' names begin


class Storage:
    """One allocation, described by the first tensor that was found to use it."""

    __slots__ = ("dtype", "holder", "role", "saved_by", "shape", "size")

    def __init__(self, size: int, shape: tuple[int, ...], dtype: Any, path: Path, role: str, saved_by: str) -> None:
        self.size = size
        self.shape = shape
        self.dtype = dtype
        self.holder = _holder(path)
        self.role = role
        self.saved_by = saved_by


class Walk(ObjectWalk):
    """Use it with torch functions and dispatch disabled. Its results are plain values."""

    def __init__(self, torch: Any, deadline: float, *, reads_autograd: bool) -> None:
        super().__init__(deadline)
        self.storages: dict[Any, dict[int, Storage]] = {}  # by device and address
        self.tensors_held: dict[tuple[str, str], int] = {}  # by holder
        self.complete = reads_autograd
        self.is_sharded = False
        self._torch = torch
        self._reads_autograd = reads_autograd
        self._tensor: Any = vars(torch._C.TensorBase)
        self._graphs: list[tuple[Any, Path]] = []
        self._nodes: dict[int, Any] = {}  # kept, since torch makes a node's Python object afresh and ids would repeat
        self._saved_fields: dict[int, list[Any]] = {}

    def follow_graphs(self, *, beside_backward: bool) -> None:
        """A backward pass frees what the nodes have saved, without the GIL, so they cannot be read while it runs."""
        if self._graphs and SavedTensors.need_unpacking and SavedTensors.have_hooks:
            self.complete = False
            return
        while self._graphs and not self._is_late():
            if not beside_backward and has_entered_backward():
                self.complete = False
                return
            self._visit_node(*self._graphs.pop())
            while self._next and not self._is_late():
                self._step()

    def add_node(self, node: Any, path: Path) -> None:
        if node is not None and id(node) not in self._nodes:
            self._nodes[id(node)] = node
            self._graphs.append((node, path))

    @property
    def has_unread(self) -> bool:
        return super().has_unread or bool(self._graphs)

    def forget(self) -> None:
        super().forget()
        self._graphs.clear()
        self._nodes.clear()

    def _enqueue(self, visit: Visit, thing: Any, path: Path) -> None:
        if visit == self._visit_module:  # first, so that a parameter is its model's and not its optimizer's
            self._next.appendleft((visit, thing, path))
        else:
            self._next.append((visit, thing, path))

    def _visit_for(self, bases: tuple[Any, ...]) -> Visit | None:
        torch, ids = self._torch, {id(base) for base in bases}
        if id(torch._C.TensorBase) in ids:
            dispatcher = next(base for base in bases if "__torch_dispatch__" in class_variables(base))
            is_plain = dispatcher is torch.Tensor or dispatcher is torch._C.TensorBase
            return self._visit_tensor if is_plain else self._visit_wrapper
        if id(torch.nn.Module) in ids:
            return self._visit_module
        if id(torch.optim.Optimizer) in ids:
            return self._visit_optimizer
        if id(torch._C._FunctionBase) in ids:
            return self.add_node if self._reads_autograd else None
        return super()._visit_for(bases)

    def _visit_module(self, module: Any, path: Path) -> None:
        name, scope, model, role = path
        model = model or name
        self.is_sharded |= class_name(type(module)).startswith(_SHARDED_MODULES)
        for attribute, value in self._attributes(module):
            if attribute in ("_parameters", "_buffers", "_modules") and issubclass(type(value), dict):
                self._seen.add(id(value))
                for key, member in list(dict.items(value)):
                    step = f".{key}" if type(key) is str and not key.isdecimal() else "[*]"
                    if attribute == "_parameters":
                        self._meet(member, (model, scope, model, "parameters"))
                    else:
                        self._meet(member, longer((name, scope, model, role), "" if step == "._orig_mod" else step))
            else:
                self._meet(value, longer((name, scope, model, role), f".{attribute}"))

    def _visit_optimizer(self, optimizer: Any, path: Path) -> None:
        for attribute, value in self._attributes(optimizer):
            self._meet(value, _with_role(path, "optimizer") if attribute == "state" else longer(path, f".{attribute}"))

    def _visit_tensor(self, tensor: Any, path: Path) -> None:
        path = self._visit_autograd(tensor, path)
        self._note(tensor, path, _role(path) or "other", "")
        self._meet_attributes(tensor, _with_role(path, ""))

    def _visit_wrapper(self, tensor: Any, path: Path) -> None:
        """A subclass such as DTensor would run its own code if asked for its size. Its attributes hold the memory."""
        if dict(self._attributes(tensor)).get("_is_param") is True:  # how nn.Parameter marks a subclass
            path = _with_role(path, "parameters")
        self._meet_attributes(tensor, self._visit_autograd(tensor, path))

    def _visit_autograd(self, tensor: Any, path: Path) -> Path:
        """Returns the path with the tensor's role."""
        field = self._tensor
        self.tensors_held[_holder(path)] = self.tensors_held.get(_holder(path), 0) + 1
        if issubclass(type(tensor), self._torch.nn.Parameter):
            path = _with_role(path, "parameters")
        if not field["requires_grad"].__get__(tensor):
            return path
        base = field["_base"].__get__(tensor)  # asking a view for its node may make torch build a new one
        if base is not None:
            if _role(path) == "parameters":
                return path
            tensor = base
        node = field["grad_fn"].__get__(tensor)
        if not self._reads_autograd:
            return path if node is None else _with_role(path, _role(path) or "activations")
        if node is not None:
            self.add_node(node, path)
            return _with_role(path, _role(path) or "activations")
        gradient = field["grad"].__get__(tensor)
        if gradient is not None:
            self._meet_made(gradient, _with_role(path, "gradients"), "")
        return path

    def _visit_node(self, node: Any, path: Path) -> None:
        kind = type(node)
        function_base = self._torch._C._FunctionBase
        is_pythons = issubclass(kind, function_base)
        fields = class_variables(function_base if is_pythons else kind)
        if id(kind) not in self._saved_fields:
            self._saved_fields[id(kind)] = _saved_fields(fields)
        path = _with_role(path, "activations")
        for field in self._saved_fields[id(kind)]:
            for value in _saved_values(field, node):
                self._meet_made(value, path, class_name(kind))
        if is_pythons:
            self._meet_attributes(node, path)
        try:
            inputs = fields["next_functions"].__get__(node)
        except RuntimeError:  # the Python half of a node that is gone
            reraise_if_the_jobs()
            return
        for earlier, _ in inputs:
            self.add_node(earlier, path)

    def _meet_made(self, thing: Any, path: Path, saved_by: str) -> None:
        """For what torch's getters return, whose Python object may be new and whose id may soon be another's."""
        if type(thing) is self._torch.Tensor:
            self._note(thing, path, _role(path), saved_by)
        elif thing is not None:
            self._nodes[id(thing)] = thing
            self._meet(thing, path)

    def _note(self, tensor: Any, path: Path, role: str, saved_by: str) -> None:
        field, native = self._tensor, self._torch._C
        device = field["device"].__get__(tensor)
        if device.type == "meta":
            return
        try:
            size = native.StorageBase.nbytes(field["untyped_storage"](tensor))
            address = native._data_address(tensor)  # `data_ptr` would make a lazy clone copy its memory
            shape = () if field["is_nested"].__get__(tensor) else tuple(field["shape"].__get__(tensor))
        except RuntimeError:  # sparse, or the output of a CUDA graph that has run again since
            reraise_if_the_jobs()
            return
        if not address or type(size) is not int:
            return
        on_device = self.storages.setdefault(device, {})
        known = on_device.get(address)
        if known is None:
            on_device[address] = Storage(size, shape, field["dtype"].__get__(tensor), path, role, saved_by)
        elif ROLES.index(role) < ROLES.index(known.role):
            known.role = role


def _holder(path: Path) -> tuple[str, str]:
    """Its name and its scope."""
    return path[:2]


def _role(path: Path) -> str:
    return path[3]


def _with_role(path: Path, role: str) -> Path:
    return (*path[:3], role)


def _saved_fields(fields: Any) -> list[Any]:
    raw = [name for name in fields if name.startswith("_raw_saved_")]
    if not SavedTensors.need_unpacking:
        return [fields[name] for name in raw]
    # A Function written in Python has the second name.
    return [fields.get(name.removeprefix("_raw")) or fields["saved_tensors"] for name in raw]


def _saved_values(field: Any, node: Any) -> list[Any]:
    """As they are stored: under checkpointing, to unpack one runs the model again."""
    try:
        saved: Any = field.__get__(node)
        every: Any = saved if type(saved) is tuple else (saved,)
        return [each if SavedTensors.need_unpacking else each.data for each in every if each is not None]
    except RuntimeError:  # freed by a backward pass
        reraise_if_the_jobs()
        return []

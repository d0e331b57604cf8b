"""Which tensors a Triton kernel changes on every launch, read from its source. Tuning launches it many times."""

from __future__ import annotations

import ast
import inspect
import textwrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Tensors = frozenset[int]  # by id, so that one tensor which is passed as both input and output counts as one

_NONE: Tensors = frozenset()
_ACCUMULATING = ("atomic_add", "atomic_xor")  # the other atomics give the same result however often they run
_POINTER_MAKERS = ("make_block_ptr", "make_tensor_descriptor", "advance", "multiple_of", "max_contiguous", "to")
_DEEPEST_CALL = 4


def unrestored_updates(tuner: Any, arguments: dict[str, Any]) -> dict[str, str]:
    """By argument: "adds to" or "updates", for those that the autotuner does not reset between launches."""
    if getattr(tuner, "user_defined_pre_hook", False) or any(config.pre_hook for config in tuner.configs):
        return {}  # a hook may do the resetting
    tensors = {name: id(value) for name, value in arguments.items() if _is_tensor(value)}
    changed: dict[int, str] = {}
    reader = _Reader(tuner.base_fn, changed, set(), depth=0)
    reader.points_to = {name: frozenset([tensor]) for name, tensor in tensors.items()}
    reader.constants = {name: value for name, value in arguments.items() if type(value) in (bool, int, str, type(None))}
    reader.read_function()
    for name in _restored(tuner):
        changed.pop(tensors.get(name, 0), None)
    names = {tensor: name for name, tensor in tensors.items()}
    return {names[tensor]: how for tensor, how in changed.items()}


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "data_ptr") or hasattr(value, "block_shape")  # the second is a tensor descriptor


def _restored(tuner: Any) -> list[str]:
    if hasattr(tuner, "reset_idx"):  # before Triton 3.2
        return [tuner.arg_names[index] for index in (*tuner.reset_idx, *tuner.restore_idx)]
    return [*tuner.reset_to_zero, *tuner.restore_value]


class _Reader(ast.NodeVisitor):
    """Follows, in the order of the source, which tensors each variable points into or was loaded from."""

    def __init__(self, function: Any, changed: dict[int, str], written: set[int], depth: int) -> None:
        self.points_to: dict[str, Tensors] = {}
        self.loaded_from: dict[str, Tensors] = {}
        self.constants: dict[str, Any] = {}
        self._function, self._changed, self._written, self._depth = function, changed, written, depth

    def read_function(self) -> None:
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(self._function))).body[0]
        for statement in definition.body:
            self.visit(statement)

    def visit_If(self, node: ast.If) -> None:
        is_taken = self._constant_test(node.test)
        if is_taken is not None:
            for statement in node.body if is_taken else node.orelse:
                self.visit(statement)
            return
        self.visit(node.test)
        written_before = set(self._written)
        for branch in (node.body, node.orelse):
            for statement in branch:
                self.visit(statement)
            self._written.intersection_update(written_before)  # a store in one branch may not have happened

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        pointers, loads = self._pointers(node.value), self._loads(node.value)
        for name in (each.id for target in node.targets for each in ast.walk(target) if isinstance(each, ast.Name)):
            self.points_to[name] = pointers
            self.loaded_from[name] = self.loaded_from.get(name, _NONE) | loads
            self.constants.pop(name, None)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.visit(node.value)
        if isinstance(node.target, ast.Name):
            self.loaded_from[node.target.id] = self._loads(node.target) | self._loads(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        name, target = _called_name(node), self._target(node)
        if name in _ACCUMULATING:
            self._changed.update(dict.fromkeys(target - self._written, "adds to"))
        elif name == "store":
            stored = _NONE.union(*map(self._loads, [*node.args[1:2], *_keyword(node, "value")]))
            for tensor in target & stored:
                self._changed.setdefault(tensor, "updates")
            self._written.update(target)
        elif isinstance(node.func, ast.Name) and self._depth < _DEEPEST_CALL:
            self._read_helper(getattr(self._function.__globals__.get(name), "fn", None), node)

    def _read_helper(self, helper: Any, call: ast.Call) -> None:
        if not inspect.isfunction(helper):
            return
        given = dict(zip(helper.__code__.co_varnames, call.args))  # noqa: B905 (Python 3.9)
        given.update({keyword.arg: keyword.value for keyword in call.keywords if keyword.arg})
        reader = _Reader(helper, self._changed, self._written, self._depth + 1)
        for name, value in given.items():
            reader.points_to[name], reader.loaded_from[name] = self._pointers(value), self._loads(value)
            if isinstance(value, ast.Constant):
                reader.constants[name] = value.value
            elif isinstance(value, ast.Name) and value.id in self.constants:
                reader.constants[name] = self.constants[value.id]
        reader.read_function()

    def _target(self, call: ast.Call) -> Tensors:
        """Of `tl.load(pointer)`, or of `descriptor.load(offsets)`."""
        receiver = self._pointers(call.func.value) if isinstance(call.func, ast.Attribute) else _NONE
        return receiver.union(
            *map(self._pointers, [*call.args[:1], *_keyword(call, "pointer"), *_keyword(call, "base")])
        )

    def _pointers(self, node: ast.AST) -> Tensors:
        if isinstance(node, ast.Name):
            return self.points_to.get(node.id, _NONE)
        if isinstance(node, ast.Attribute):  # as in `pointer.dtype`
            return _NONE
        if isinstance(node, ast.Call):
            return self._target(node) if _called_name(node) in _POINTER_MAKERS else _NONE
        return _NONE.union(*map(self._pointers, ast.iter_child_nodes(node)))

    def _loads(self, node: ast.AST) -> Tensors:
        """Without what this launch has itself written, which is the same each time."""
        if isinstance(node, ast.Name):
            return self.loaded_from.get(node.id, _NONE)
        if isinstance(node, ast.Call) and _called_name(node) == "load":
            return self._target(node) - self._written
        return _NONE.union(*map(self._loads, ast.iter_child_nodes(node)))

    def _constant_test(self, test: ast.expr) -> bool | None:
        """The outcome of a test such as `ACCUMULATE` or `SPLIT_K == 1`, if the launch's arguments settle it."""
        parts = list(ast.walk(test))
        is_plain = not any(isinstance(part, (ast.Call, ast.Attribute, ast.Subscript, ast.BinOp)) for part in parts)
        if is_plain and all(part.id in self.constants for part in parts if isinstance(part, ast.Name)):
            return bool(eval(compile(ast.Expression(test), "<test>", "eval"), {}, self.constants))
        return None


def _called_name(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def _keyword(call: ast.Call, name: str) -> list[ast.expr]:
    return [keyword.value for keyword in call.keywords if keyword.arg == name]

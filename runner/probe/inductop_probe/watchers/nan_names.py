"""Names modules and the tensors that they hold as `named_modules` does on the whole model, without torch's wrappers."""

from __future__ import annotations

import gc

from .nan_tensors import torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_WRAPPED = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
_WRAPPERS_OF_MODULE = ("DataParallel", "DeepSpeedEngine")  # "module" is also a name that a model may use


class NamedTensor:
    def __init__(self, tensor: Any, module: Any, name: str, *, is_weight: bool) -> None:
        self.tensor, self.module, self.name, self.is_weight = tensor, module, name, is_weight


class Names:
    def __init__(self) -> None:
        self.modules: dict[int, str] = {}  # by id
        self.tensors: dict[int, NamedTensor] = {}  # by id, in the model's order

    def add_model_of(self, module: Any) -> None:
        """The job may call the parts of its model and never the whole, as Lightning does."""
        if id(module) not in self.modules:
            seen: set[int] = set()
            while id(module) not in seen:
                seen.add(id(module))
                module = max(_parents(module), key=lambda parent: len(list(parent.modules())), default=module)
            self._add(module, "")

    def _add(self, module: Any, name: str) -> None:
        if id(module) in self.modules:
            return
        self.modules[id(module)] = name
        for is_weight, tensors in ((True, module._parameters), (False, module._buffers), (False, module.__dict__)):
            for own_name, tensor in tensors.items():
                if torch.is_tensor(tensor):
                    named = NamedTensor(tensor, module, _joined(name, own_name), is_weight=is_weight)
                    self.tensors.setdefault(id(tensor), named)
        is_wrapper = module.__class__.__name__.endswith(_WRAPPERS_OF_MODULE)
        for own_name, child in module._modules.items():
            if child is not None:
                is_wrapped = own_name in _WRAPPED or (is_wrapper and own_name == "module")
                self._add(child, name if is_wrapped else _joined(name, own_name))


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _parents(module: Any) -> list[Any]:
    """A parent holds it through two dicts: its attributes, and `_modules`. From Python 3.13 the first may be inline."""
    parents: list[Any] = []
    held = [module]
    for _ in range(3):
        holders: list[Any] = gc.get_referrers(*held) if held else []
        parents += [each for each in holders if issubclass(type(each), torch.nn.Module)]  # pyright: ignore[reportUnknownArgumentType]
        held = [each for each in holders if issubclass(type(each), dict)]  # pyright: ignore[reportUnknownArgumentType]
    return [
        parent for parent in parents if any(child is module for child in parent.__dict__.get("_modules", {}).values())
    ]

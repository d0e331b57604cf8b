"""Notes the job's state before a replay can change it, and puts it back."""

from __future__ import annotations

from types import FunctionType, ModuleType

from .nan_tape import Modes, RandomState
from .nan_tensors import is_ordinary, storage_key, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MODULE_DEPTH = 2  # its attributes, and what is directly in them
_ARGUMENT_DEPTH = 5  # enough for the layers of a cache of keys and values
_LONGEST_CONTAINER = 10_000
_NOT_STATE: Any = (type, ModuleType, FunctionType, torch.Tensor, torch.nn.Module)


class Undo:
    def __init__(self) -> None:
        self._random, self._modes = RandomState(), Modes()
        self._generators: dict[int, tuple[Any, Any]] = {}
        self._containers: dict[int, tuple[Any, Any]] = {}
        self._values: dict[Any, tuple[Any, Any, Any]] = {}
        self._gradients: dict[int, tuple[Any, Any]] = {}

    def note_module(self, module: Any) -> None:
        if id(module.__dict__) in self._containers:
            return
        for each in module.modules():
            self._note_containers(vars(each), _MODULE_DEPTH)
        for buffer in module.buffers():  # a custom kernel may write to one unseen
            self.note_values(buffer)

    def note_arguments(self, arguments: list[Any]) -> None:
        self._note_containers(arguments, _ARGUMENT_DEPTH)

    def note_generator(self, generator: Any) -> None:
        self._generators.setdefault(generator._cdata, (generator, generator.get_state()))

    def note_gradient(self, leaf: Any) -> None:
        self._gradients.setdefault(id(leaf), (leaf, leaf.grad))

    def note_values(self, tensor: Any) -> None:
        if not is_ordinary(tensor):
            return
        view = storage_key(tensor), tensor.storage_offset(), tensor.shape, tensor.stride()
        if view not in self._values:
            # A backward pass that is still to come refuses a saved tensor whose version has moved on.
            version = None if tensor.is_inference() else torch.autograd._unsafe_preserve_version_counter(tensor)
            self._values[view] = tensor.detach(), tensor.detach().clone(), version

    def _note_containers(self, value: Any, depth: int) -> None:
        if depth == 0 or isinstance(value, _NOT_STATE):
            return
        container: Any = value if issubclass(value.__class__, (dict, list, tuple)) else getattr(value, "__dict__", None)
        if container is None or id(container) in self._containers or len(container) > _LONGEST_CONTAINER:
            return
        if type(container) in (dict, list):
            self._containers[id(container)] = container, container.copy()
        for item in _items(container):
            self._note_containers(item, depth - 1)

    def noted_tensors(self) -> list[Any]:
        """Those that the modules and arguments now hold."""
        items = (item for container, _ in self._containers.values() for item in _items(container))
        return [item for item in items if torch.is_tensor(item)]

    def put_back(self) -> None:
        """It can be called after each of several replays."""
        self._random.apply()
        self._modes.apply()
        for generator, state in self._generators.values():
            generator.set_state(state)
        for container, contents in self._containers.values():
            if list(map(id, _items(container))) != list(map(id, _items(contents))):
                _refill(container, contents)
        for leaf, gradient in self._gradients.values():
            leaf.grad = gradient
        for tensor, values, version in reversed(self._values.values()):  # views overlap, and the first is the oldest
            with torch.inference_mode():
                if 0 not in tensor.stride():  # nothing can write to an expanded tensor
                    tensor.copy_(values)
            if version:
                version.__exit__()


def _items(container: Any) -> list[Any]:
    return list(container.values() if hasattr(container, "values") else container)


def _refill(container: Any, contents: Any) -> None:
    """It is never empty on the way, since another thread may be reading a module's attributes."""
    if hasattr(container, "keys"):
        container.update(contents)
        for name in container.keys() - contents.keys():
            del container[name]
    else:
        container[:] = contents

"""Who held a process's tensors at one moment. Sizes are bytes, and memory that several tensors share counts once."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from .requests import Answer

# The last two are the allocator's blocks to which no Python variable leads. "workspaces" have the sizes of cuBLAS's.
Role = Literal["parameters", "gradients", "optimizer", "activations", "other", "workspaces", "unattributed"]
ROLES: tuple[Role, ...] = get_args(Role)


class SourceLine(NamedTuple):
    path: str
    line: int


class Holder(NamedTuple):
    """A variable or container, with all that is reached through it."""

    name: str  # "losses", "self.cache[*].keys"
    scope: str  # where its first word is a variable: "train.py", "fit() in train.py"
    size: int
    tensors: int  # that it holds itself
    in_graphs: int  # the part of `size` that the autograd graphs of those tensors have saved
    role: Role  # of most of it


class TensorGroup(NamedTuple):
    """Tensors that are alike, and have one holder. An unattributed group is of the allocator's blocks of one size."""

    role: Role
    size: int
    tensors: int
    shape: tuple[int, ...] | None
    dtype: str  # "float32"
    holder: str
    scope: str
    saved_by: str  # the autograd node that keeps them: "GeluBackward0"
    allocated_at: SourceLine | None  # known only for what was allocated while lines were being recorded


@dataclass(slots=True)
class Census(Answer):
    """One process, on one device."""

    subject = "memory"

    device: str  # "cuda:0", or "cpu"
    found: dict[Role, int]
    holders: list[Holder]  # the largest, largest first
    groups: list[TensorGroup]  # likewise
    complete: bool  # False if time ran out, or autograd's graphs could not be read
    allocated: int | None = None  # torch.cuda.memory_allocated(), where the allocator could be asked
    peak: int | None = None
    requested: int | None = None  # at an OOM, what could not be had
    during: str = ""  # at an OOM in a backward pass, the autograd node that was running
    sharded: bool = False  # the model is under FSDP or DeepSpeed

    @property
    def split(self) -> dict[Role, int]:
        """Every role that holds anything, in their usual order."""
        sizes = {**self.found, "unattributed": (self.allocated or 0) - sum(self.found.values())}
        return {role: sizes[role] for role in ROLES if sizes.get(role, 0) > 0}

    @property
    def total(self) -> int:
        return sum(self.split.values())

"""Autotuning results: Inductor's tables, and the searches of other autotuners."""

import math
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import repeat
from typing import Any, Literal, NamedTuple

from .place import Place

Backend = Literal["Triton", "ATen", "CUTLASS", "C++", "decompose-K", "CuteDSL", "NVGEMM", "CK", "subgraph"]

_BACKENDS: tuple[tuple[str, Backend], ...] = (
    (r"triton_|\w+=", "Triton"),  # some ROCm builds print the config in place of a name
    (r"(?:cuda_)?cutlass_", "CUTLASS"),
    (r"cpp_", "C++"),
    (r"decompose_k_", "decompose-K"),
    (r"cutedsl_", "CuteDSL"),
    (r"nv_universal_|nvgemm_", "NVGEMM"),
    (r"rocm_", "CK"),
    (r".*_\d+$", "subgraph"),
)
_SYMBOL = re.compile(r"\b[su]\d+\b")


class ChoiceDetails(NamedTuple):
    """What only the probe learns of a candidate. None is unknown."""

    registers: int | None = None  # for each thread
    spills: int | None = None
    shared: int | None = None  # bytes of shared memory
    failure: str | None = None  # why it did not run
    pre_hook: str | None = None  # the name of a triton.Config's hook
    # A triton.Config's values by name, each as Python source that is not yet checked, or None if it has no literal.
    literals: tuple[tuple[str, str | None], ...] | None = None


NO_DETAILS = ChoiceDetails()


class Choice(NamedTuple):
    """One candidate kernel."""

    name: str
    ms: float | None  # None when it failed or was skipped (`inf`)
    config: str = ""
    below: int = 0  # how many lines under its table's header it was printed, if it was
    details: ChoiceDetails = NO_DETAILS

    @property
    def backend(self) -> Backend:
        return _backend(self.name)

    @property
    def template(self) -> str:
        """The name without its counter, which identifies nothing beyond one process."""
        return _template(self.name)

    @property
    def kernel(self) -> tuple[str, str]:
        """What identifies the kernel across processes."""
        return _template(self.name), self.config


@lru_cache(maxsize=8192)
def _template(name: str) -> str:
    stem, _, counter = name.rpartition("_")
    return stem if stem and counter.isdecimal() else name


@lru_cache(maxsize=8192)
def _backend(name: str) -> Backend:
    for pattern, backend in _BACKENDS:
        if re.match(pattern, name):
            return backend
    return "ATen"


@lru_cache(maxsize=8192)
def _without_symbol_numbers(strides: str) -> str:
    return _SYMBOL.sub("s", strides)


CELLS_A_ROW = 3
_DOUBLE = struct.Struct("d")
_as_choice: Callable[[tuple[Any, ...]], Choice] = partial(tuple[Any, ...].__new__, Choice)  # twice as fast as Choice()


def fastest_first(choices: list[Choice]) -> list[Choice]:
    return sorted(choices, key=lambda choice: (choice.ms is None, choice.ms))


class Problem(NamedTuple):
    """What a table tuned. Tables of the same problem are comparable."""

    op: str
    shapes: str  # as printed: "512x768, 768x3072"
    dtypes: str  # "torch.float16, torch.float16", or "" before torch 2.8


@dataclass(slots=True)
class Table:
    """One AUTOTUNE table."""

    place: Place  # for a table that only the probe saw: where the log then stood
    op: str
    shapes: str
    strides: str = ""
    dtypes: str = ""
    # A Choice for each printed row would take thrice the memory.
    cells: tuple[Any, ...] = ()  # each row's name, config and `below`, in turn
    times: bytes = b""  # each row's ms as a C double, which is not finite if it failed
    probed: list[Choice] | None = None  # every candidate, from the probe
    tried: int | None = None
    benchmark_s: float | None = None
    precompile_s: float | None = None
    prescreen_s: float | None = None
    best_triton: Choice | None = None  # from the stats line, which names it even when the rows do not
    ambiguous: bool = False  # untagged ranks interleaved their rows, so the winner is not known

    @property
    def printed(self) -> list[Choice]:
        """Fastest first; often only the top ten. The list is made anew each time."""
        cells, times = iter(self.cells), map(self.printed_ms, range(self.printed_count))
        return list(map(_as_choice, zip(cells, times, cells, cells, repeat(NO_DETAILS))))

    def row(self, index: int) -> Choice:
        """One of `printed`, without making the others."""
        name, config, below = self.cells[index * CELLS_A_ROW : (index + 1) * CELLS_A_ROW]
        return _as_choice((name, self.printed_ms(index), config, below, NO_DETAILS))

    def printed_ms(self, index: int) -> float | None:
        ms: float = _DOUBLE.unpack_from(self.times, index * _DOUBLE.size)[0]
        return ms if ms < math.inf else None

    @property
    def printed_count(self) -> int:
        return len(self.cells) // CELLS_A_ROW

    @property
    def choices(self) -> list[Choice]:
        return self.probed or self.printed

    def choice(self, index: int) -> Choice | None:
        """One of `choices`, if there are so many. This and the next few are for loops over every table."""
        if self.probed:
            return self.probed[index] if index < len(self.probed) else None
        return self.row(index) if index * CELLS_A_ROW < len(self.cells) else None

    def backends(self) -> list[Backend]:
        """Of `choices`."""
        names = [choice.name for choice in self.probed] if self.probed else self.cells[::CELLS_A_ROW]
        return [*map(_backend, names)]

    def ms_of(self, index: int) -> float | None:
        """The time of one of `choices`, if there are so many and it ran."""
        if self.probed:
            return self.probed[index].ms if index < len(self.probed) else None
        return self.printed_ms(index) if index * CELLS_A_ROW < len(self.cells) else None

    def fastest_of(self, backend: Backend) -> Choice | None:
        """Of the choices that ran."""
        backends = self.backends()
        if backend in backends:
            for index in range(backends.index(backend), len(backends)):
                if backends[index] == backend and self.ms_of(index) is not None:
                    return self.choice(index)
        return None

    @property
    def winner_ms(self) -> float | None:
        return None if self.ambiguous else self.ms_of(0)

    @property
    def winner(self) -> Choice | None:
        return None if self.winner_ms is None else self.choice(0)

    @property
    def operand_dtype(self) -> str:
        """The second input's, since the first may be a bias."""
        return self.dtypes.split(", ")[:2][-1]

    @property
    def problem(self) -> Problem:
        return Problem(self.op, self.shapes, self.dtypes)

    @property
    def identity(self) -> tuple[str, str, str, str]:
        """The problem and its layout, which tells a forward matmul from a backward one of the same shapes."""
        # Each process numbers its symbolic strides differently.
        return self.op, self.shapes, self.dtypes, _without_symbol_numbers(self.strides)

    @property
    def shows_every_choice(self) -> bool:
        """False also when that is unknown."""
        if self.probed:
            return True
        if self.tried is not None:
            return self.printed_count >= self.tried
        return self.benchmark_s is not None and self.printed_count < 10

    @property
    def seconds(self) -> float | None:
        if self.benchmark_s is None:
            return None
        return self.benchmark_s + (self.precompile_s or 0) + (self.prescreen_s or 0)


@dataclass(slots=True)
class Tuning:
    """One search by an autotuner other than Inductor's tables. Most print only their winner."""

    place: Place
    tuner: Literal["triton", "helion", "torchao", "autoquant", "pointwise", "coordinate descent", "collective"]
    kernel: str | None
    config: str
    key: str = ""
    seconds: float | None = None  # the length of the search
    ms: float | None = None  # the winner's time, where known
    candidates: list[Choice] = field(default_factory=list[Choice])  # fastest first, where known
    repeats: int = 1  # torchao prints its winner again on every launch
    tried: int | None = None  # how many configs the log shows being tried
    skipped: dict[str, int] = field(default_factory=dict[str, int])  # configs that Helion dropped, by the reason
    key_names: tuple[str, ...] = ()  # the arguments that the key's first values belong to, from the probe
    defined_at: tuple[str, int] | None = None  # the kernel's path and line, from the probe
    ended: float | None = None  # Unix time, from the probe
    # The arguments that each launch changes and that tuning did not restore: ("out", "adds to") or ("x", "updates").
    updates: tuple[tuple[str, str], ...] = ()

    @property
    def choices(self) -> list[Choice]:
        """Every candidate where they are known, and otherwise the winner alone."""
        return self.candidates or [Choice(self.kernel or "", self.ms, self.config)]

    @property
    def winner(self) -> Choice:
        return self.choices[0]

    @property
    def winner_ms(self) -> float | None:
        return self.winner.ms

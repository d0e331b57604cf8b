"""Where in the logs something was printed."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol


class Place(NamedTuple):
    source: int  # index into Run.sources
    line: int  # from 1; only "\n" ends a line
    rank: int | None = None


class Placed(Protocol):
    """Any event."""

    place: Place


class LastLine(NamedTuple):
    number: int
    text: str


@dataclass(slots=True)
class Worker:
    """A process that torchrun names only by its rank on its own node."""

    label: int | None  # of the srun task that ran its torchrun
    local_rank: int
    last_line: LastLine
    ranks: tuple[int, ...] = ()  # several where the workers of several nodes share its prefix

    @property
    def rank(self) -> int | None:
        return self.ranks[0] if len(self.ranks) == 1 else None


@dataclass(slots=True)
class Source:
    """One log of a run."""

    name: str
    rank: int | None = None  # when the file's path names one
    lines: int = 0
    relays: bool = False  # a Ray driver's log, which repeats what the worker files beside it hold
    modified: float | None = None  # Unix time of the last write, where known
    launches: list[int] = field(default_factory=list[int])  # the lines at which the log's opening is printed again
    run_starts: list[int] = field(default_factory=list[int])  # of each run but the first; only the last run is kept
    earlier_failures: list[int] = field(default_factory=list[int])  # the lines at which the other runs failed
    last_lines: dict[int, LastLine] = field(default_factory=dict[int, LastLine])  # by rank
    workers: dict[tuple[int | None, int], Worker] = field(default_factory=dict[tuple[int | None, int], Worker])
    worker_by_line: dict[int, Worker] = field(default_factory=dict[int, Worker])  # for the lines with events
    # By srun's label: the rank of the first worker of each node, where a line has shown it.
    first_ranks: dict[int | None, set[int]] = field(default_factory=dict[int | None, set[int]])

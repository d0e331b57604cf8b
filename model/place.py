"""Where in the logs something was printed."""

from dataclasses import dataclass
from typing import NamedTuple


class Place(NamedTuple):
    source: int  # index into Run.sources
    line: int  # from 1; only "\n" ends a line
    rank: int | None = None


@dataclass(slots=True)
class Source:
    """One log of a run."""

    name: str
    rank: int | None = None  # when the file's path names one
    lines: int = 0
    relays: bool = False  # a Ray driver's log, which repeats what the worker files beside it hold
    modified: float | None = None  # Unix time of the last write, where known

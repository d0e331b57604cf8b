"""A sheet is one pane or one drill-down, described once for the screen and for every report."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..place import Place
from ..run import Run

# Red is for what failed the run, amber for the unknown, green only with evidence. The series tell data apart.
Tone = Literal["plain", "dim", "strong", "accent", "good", "warn", "bad", "series1", "series2", "series3"]


class Span(NamedTuple):
    text: str
    tone: Tone = "plain"


Line = list[Span]
Drawing = Callable[[int], Line]  # a bar or graph row, drawn to the width it is given
Cell = str | Span | Line | Drawing


@dataclass(frozen=True, slots=True)
class Column:
    title: str
    right: bool = False
    stretch: bool = False  # takes spare width, and gives it up first
    drop: int = 0  # in a narrow sheet the highest goes first; 0 stays


@dataclass(frozen=True, slots=True)
class ViewOptions:
    """What the user has chosen for a sheet."""

    sort: int = 0  # index into Sheet.sorts
    rank: int | None = None
    harmless: bool = False  # list harmless events one by one
    unfolded: bool = False  # show library frames
    live: bool = False  # more may come
    now: float | None = None  # Unix time; None in a report on a log


@dataclass(slots=True)
class Row:
    key: Hashable  # stable while the log grows, so that the cursor keeps its row
    cells: Sequence[Cell]  # one for each column, or a single cell that spans them all
    under: Sequence[Cell] = ()  # further lines of the same row
    place: Place | None = None  # where `l` opens the log
    open: "View | None" = None  # where Enter leads; without one, to the log
    copy: str | None = None  # what `y` copies
    edit: tuple[str, int] | None = None  # the path and line that `e` opens
    problem: bool = False  # a failure: focus starts here
    rank: int | None = None  # the rank that the row stands for, in the ranks view


@dataclass(slots=True)
class Sheet:
    title: str
    summary: Line = field(default_factory=Line)  # right of the title
    columns: Sequence[Column] = ()  # with no titles, there is no header line
    rows: Sequence[Row] = ()  # may build each row on demand
    keys: Sequence[Hashable] | None = None  # each row's key, when rows are built on demand
    above: Sequence[Cell] = ()  # prose and drawings; prose wraps
    below: Sequence[Cell] = ()
    footer: str = ""
    noun: str = "rows"  # as in "11 of 35 shapes"
    sorts: Sequence[str] = ()
    empty: bool = False  # `above` only says why there is nothing
    place: Place | None = None  # these three serve when the cursor's row has none
    copy: str | None = None
    edit: tuple[str, int] | None = None


View = Callable[[Run, ViewOptions], Sheet]

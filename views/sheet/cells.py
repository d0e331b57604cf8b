"""A sheet is one pane or one drill-down, described once for the screen and for every report."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from ...model.job import Gpu
from ...model.place import Place
from ...model.run import Run

# Red is for what failed the run, amber for the unknown, green only with evidence. The series tell data apart.
Tone = Literal["plain", "dim", "strong", "accent", "good", "warn", "bad", "series1", "series2", "series3"]

Subject = TypeVar("Subject")
Result = TypeVar("Result")


class Span(NamedTuple):
    text: str
    tone: Tone = "plain"


Spans = list[Span]
# A bar, drawn to the width it is given. The screen calls it later, so it must hold plain values and not the live Run.
Drawing = Callable[[int], Spans]
Cell = str | Span | Spans | Drawing


@dataclass(frozen=True, slots=True)
class Graph:
    """It gives up or takes lines to fit its pane, since a graph with its bottom cut off would mislead."""

    draw: Callable[[int, int], list[Spans]]  # to a width and a height; like a Drawing, from plain values
    height: int
    least: int = 1  # in a pane too low for this, the other rows scroll


@dataclass(frozen=True, slots=True)
class Column:
    title: str
    right: bool = False
    stretch: bool = False  # takes spare width, and gives it up first
    least: int | None = None  # the width that a stretching column keeps; by default it follows the sheet's
    drop: int = 0  # in a narrow sheet the highest goes first; 0 stays


@dataclass(frozen=True, slots=True)
class ViewOptions:
    """What the user has chosen for a sheet, and the moment at which it is drawn."""

    sort: int = 0
    rank: int | None = None
    everything: bool = False  # list harmless errors and library frames
    roomy: bool = False  # the sheet has the whole screen
    live: bool = False  # more may come
    has_keys: bool = False  # it is drawn on the screen, so advice may name a key
    grew: bool = False  # the log has been seen to grow
    has_writer: bool = False  # a process on this machine is known to be writing the log
    now: float | None = None  # Unix time; None in a report on a log
    awaited: str | None = None  # the id of a request whose answers have been waited for
    earlier: tuple[str, Run] | None = None  # the last run of the same command that tuned, and its name
    local_gpus: Sequence[Gpu] | str | None = None  # this machine's, or why there are none; None in a report
    answers: dict[tuple[object, int], Any] = field(default_factory=dict[tuple[object, int], Any], compare=False)

    def once(self, analyse: Callable[[Subject], Result], subject: Subject) -> Result:
        """`analyse(subject)`, computed once for all the sheets of one snapshot or report."""
        key = analyse, id(subject)
        if key not in self.answers:
            self.answers[key] = analyse(subject), subject  # kept, so that no other object gets its id
        return self.answers[key][0]


@dataclass(slots=True)
class Row:
    key: object  # stable while the log grows, so that the cursor keeps its row; LazyRows has its own
    cells: Sequence[Cell]  # one for each column, or a single cell that spans them all
    under: Sequence[Cell | Graph] = ()  # further lines of the same row
    place: Place | None = None  # where `l` opens the log
    open: "View | None" = None  # where Enter leads; without one, to the log
    copy: str | None = None  # what `y` copies
    edit: tuple[str, int] | None = None  # the path and line that `e` opens
    problem: bool = False  # a failure: focus starts here
    rank: int | None = None  # the rank that the row stands for, in the ranks view
    indent: int | None = None  # of its wrapped lines; by default they hang under the first one's text


Key = TypeVar("Key")
RowBuilders = dict[object, Callable[[], Row]]  # by each row's key


def fault(error: Exception) -> Span:
    return Span(f"this cannot be shown, through a fault in inductop: {error!r}", "warn")


class LazyRows:
    """Rows that are built only when looked at. They read the live Run, so only the holder of its lock may look."""

    def __init__(self, keys: Sequence[Key], build: Callable[[Key], Row]) -> None:
        self.keys: Sequence[Any] = keys
        self._build: Callable[[Any], Row] = build
        self._built: dict[int, Row] = {}

    @staticmethod
    def of(builders: RowBuilders) -> "LazyRows":
        return LazyRows(list(builders), lambda key: builders[key]())

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Row:
        if index not in self._built:
            self._built[index] = self._row(self.keys[index])
        return self._built[index]

    def __iter__(self) -> Iterator[Row]:
        return map(self._row, self.keys)

    def _row(self, key: object) -> Row:
        try:
            return self._build(key)
        except Exception as error:  # the other rows are still of use
            return Row(key, [fault(error)])


@dataclass(frozen=True, slots=True)
class BuiltRows:
    """Every row's key, and the rows near the cursor. It is a plain value, which any thread may read."""

    keys: Sequence[object]
    built: dict[int, Row]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, index: int) -> Row:
        return self.built.get(index) or Row(self.keys[index], [Span("…", "dim")])

    def __iter__(self) -> Iterator[Row]:
        return (self[index] for index in range(len(self)))


@dataclass(slots=True)
class Sheet:
    title: str
    summary: Spans = field(default_factory=Spans)  # right of the title
    columns: Sequence[Column] = ()  # with no titles, there is no header line
    rows: Sequence[Row] | LazyRows | BuiltRows = ()
    above: Sequence[Cell] = ()  # prose and drawings; prose wraps
    chart: Callable[[int, int, int], list[Spans]] | None = None  # above the rows; to a width, a height and the cursor
    overview_lines: int = 0  # of `above`; in a low pane they matter more than the header and the rows
    below: Sequence[Cell] = ()
    footer: str = ""
    noun: str = "rows"  # as in "11 of 35 shapes"; without one, the rows are not counted
    sorts: int = 0  # how many orders ViewOptions.sort steps through
    wraps: bool = False  # rows that span the sheet wrap instead of being cut
    follows_end: bool = False  # the cursor stays on the last row until the user moves it
    empty: bool = False  # `above` only says why there is nothing
    offers: bool = False  # it is empty, but a key would fill it
    place: Place | None = None  # these three serve when the cursor's row has none
    copy: str | None = None
    edit: tuple[str, int] | None = None

    @property
    def keys(self) -> Sequence[object]:
        return self.rows.keys if isinstance(self.rows, LazyRows | BuiltRows) else [row.key for row in self.rows]

    def some_rows(self, start: int, most: int) -> list[Row]:
        return [self.rows[index] for index in range(start, min(len(self.rows), start + most))]


View = Callable[[Run, ViewOptions], Sheet]


def guarded(view: View, run: Run, options: ViewOptions) -> Sheet:
    try:
        return view(run, options)
    except Exception as error:  # the other panes and the raw log are still of use
        return Sheet("Fault", above=[fault(error)])

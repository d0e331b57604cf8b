"""Chooses which step lines are kept, once their values have been read.

The first few thousand are all kept. Later lines of each print statement are divided into buckets, which grow with the
number of lines so far. Of each bucket, the last line is kept, and those where any figure is lowest or highest.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from ...model.steps import EVERY_FIGURE_STEPS, LOSSES, Form
from .extremes import columns, lows_and_highs
from .lines import StepLine

_KEPT_WHOLE = 4096  # lines of a log
_KEPT_WHOLE_OF_A_STATEMENT = 256
_BUCKETS = 128  # a bucket is this many times smaller than the number of lines before it
_SMALLEST_BUCKET = 8
_FIGURES_A_BUCKET = 6  # with more figures than this, each of which keeps two lines, buckets are larger
_LINES_FOR_AN_EXPORT = 200_000  # past these, an export keeps one line for each step rather than each rank's


class Statement(NamedTuple):
    """The records in a block that one print statement wrote."""

    indexes: list[int]
    first: StepLine
    last: StepLine
    is_table: bool

    @property
    def has_counter(self) -> bool:
        return self.last.step is not None or self.last.epoch is not None

    @property
    def is_heading(self) -> bool:
        return self.last.form.phase is not None and not self.last.values

    @property
    def steps(self) -> int:
        """How many steps its lines give a value for. Several ranks may print each, and a bar redraws some twice."""
        advance = (self.last.step or 0) - (self.first.step or 0)
        same_epoch = int(self.first.epoch or 0) == int(self.last.epoch or 0)
        return min(len(self.indexes), advance + 1) if advance > 0 and same_epoch else len(self.indexes)


@dataclass(slots=True)
class Thinning:
    coarseness: int  # by this factor, fewer lines are kept
    last_lines: int  # kept whole where the steps end
    kept: int = 0
    left_out: int = 0
    steps_by_form: Counter[Hashable] = field(default_factory=Counter[Hashable])
    _lines: Counter[Hashable] = field(default_factory=Counter[Hashable])  # of each print statement so far
    _losses: Counter[Form] = field(default_factory=Counter[Form])  # those with no step

    @property
    def steps(self) -> int:
        return max(self.steps_by_form.values(), default=0)

    def copied(self) -> "Thinning":
        return replace(
            self, steps_by_form=self.steps_by_form.copy(), _lines=self._lines.copy(), _losses=self._losses.copy()
        )

    def choose(
        self, statements: list[Statement], text_of: Callable[[list[int]], bytes], *, ends: bool, keeps_all: bool
    ) -> list[int]:
        """The indexes of the records to keep, in order. With `ends`, no step lines follow these."""
        reads_every_figure = self.steps <= EVERY_FIGURE_STEPS
        lines = sum(len(statement.indexes) for statement in statements)
        whole = max(0, _KEPT_WHOLE // self.coarseness - self.kept)
        kept: set[int] = set()
        if whole:
            kept.update(sorted(chain.from_iterable(each.indexes[:whole] for each in statements))[:whole])
        if ends:
            count = self.last_lines
            kept.update(sorted(chain.from_iterable(each.indexes[-count:] for each in statements))[-count:])
        is_all_kept = len(kept) == lines
        for statement in statements:
            example, indexes = statement.last, statement.indexes
            key = example.form, None in example.values
            before = self._lines[key]
            self._lines[key] += len(indexes)
            self.steps_by_form[example.form] += statement.steps
            if is_all_kept or (keeps_all and before < _LINES_FOR_AN_EXPORT):
                kept.update(indexes)
                continue
            text = text_of(indexes)
            if keeps_all:
                chosen = _last_of_each_step(statement, text)
            else:
                chosen = self._of_each_bucket(statement, text, before, reads_every_figure)
            kept.update(map(indexes.__getitem__, chosen))
        if len(kept) < lines:
            kept.update(list(_context_of(kept, statements)))
        self.kept += len(kept)
        self.left_out += lines - len(kept)
        return sorted(kept)

    def number_losses(self, statements: list[Statement], kept: list[int]) -> dict[int, int]:
        """For each kept loss that has no step, by its index: how many its print statement has printed."""
        by_form: defaultdict[Form, list[int]] = defaultdict(list)
        for statement in statements:
            if statement.last.step is None and any(figure.kind in LOSSES for figure in statement.last.form.figures):
                by_form[statement.last.form] += statement.indexes
        numbers: dict[int, int] = {}
        for form, indexes in by_form.items():
            indexes.sort()
            numbers |= {index: self._losses[form] + bisect_left(indexes, index) + 1 for index in {*kept} & {*indexes}}
            self._losses[form] += len(indexes)
        return numbers

    def _of_each_bucket(self, statement: Statement, text: bytes, before: int, every_figure: bool) -> Iterator[int]:
        example, lines = statement.last, len(statement.indexes)
        yield from range(min(lines, _KEPT_WHOLE_OF_A_STATEMENT // self.coarseness - before))
        if before + lines <= _KEPT_WHOLE_OF_A_STATEMENT // self.coarseness:
            return
        figures = zip(example.form.figures, example.values, strict=True)
        values = [value for figure, value in figures if every_figure or figure.kind in LOSSES]
        size = max(_SMALLEST_BUCKET, (before + lines) * self.coarseness // _BUCKETS)
        size *= max(1, len(values) // _FIGURES_A_BUCKET)
        yield from (0, *range(size - 1, lines, size), lines - 1)
        # A counter's extremes are where it starts again.
        counters = (example.step, example.total, example.epoch) if every_figure else ()
        wanted = {value for value in (*values, *counters) if value is not None}
        for column in columns(text, lines, wanted, and_named=every_figure, is_table=statement.is_table):
            yield from lows_and_highs(column, size)


def _last_of_each_step(statement: Statement, text: bytes) -> Iterator[int]:
    step, lines = statement.last.step, len(statement.indexes)
    counters = () if step is None else columns(text, lines, {step}, and_named=False, is_table=statement.is_table)
    steps = list(zip(*counters, strict=True)) or range(lines)
    return (index for index in range(lines) if index + 1 == lines or steps[index] != steps[index + 1])


def _context_of(kept: set[int], statements: list[Statement]) -> Iterator[int]:
    """A figure on a line of its own belongs to the counter above it, unless a heading stands between them."""
    lone = [index for each in statements if not each.has_counter for index in kept.intersection(each.indexes)]
    if not lone:
        return
    counters = sorted(chain.from_iterable(each.indexes for each in statements if each.has_counter))
    headings = sorted(chain.from_iterable(each.indexes for each in statements if each.is_heading))
    for index in lone:
        for earlier in (counters, headings):
            if position := bisect_left(earlier, index):
                yield earlier[position - 1]

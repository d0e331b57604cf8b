"""Splits a part of a log into records, and groups those that may be step lines by the statement that printed them.

A record is a line, or one redraw of a progress bar: both CR and LF end one.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cached_property
from itertools import accumulate
from typing import Any, cast

import stringzilla

from .search import STEP_LINE, TABLE_ROW
from .tables import may_be_header

LONGEST_RECORD = 32 * 1024

# Two records of one print statement differ only in these: numbers, their padding, and the picture of a bar.
_VARYING = b"0123456789.+- #" + bytes(range(128, 256))
_TELLING_WORDS = re.compile(rb"(?i)loss|nan|inf|step|iter|epoch|val|test|train|wait|/s|s/")
_MOST_STATEMENTS = 200
_BYTES_A_MATCH = 2048  # where matches are denser than this, it is quicker to split all of the text

_View = cast(Callable[[bytes], Any], stringzilla.Str)  # pyright: ignore[reportUnknownMemberType]


def shape_of(text: bytes) -> bytes:
    """What the records of one print statement have in common."""
    return text.translate(None, _VARYING)


class StepBlock:
    def __init__(self, data: bytes, *, has_tables: bool) -> None:
        """`data` is whole records. With `has_tables`, a row of bare numbers may be a step."""
        text = data.replace(b"\r", b"\n")
        most = 64 + len(text) // _BYTES_A_MATCH
        ends = STEP_LINE.ends_in(text, most)
        self._starts: list[int] | None = None  # of each record; None when they are all of the text
        if len(ends) < most and not has_tables:
            starts = list(dict.fromkeys(text.rfind(b"\n", 0, end - 1) + 1 for end in ends))
            found = b"".join(text[start : text.index(b"\n", start) + 1] for start in starts)
            if not may_be_header(found):
                self._starts, text = starts, found
        self._text = text
        self._view = _View(text)
        self._records = self._view.split("\n")  # no record is copied until it is asked for
        self.statements = self._by_statement(has_tables) if text else []

    def record(self, index: int) -> bytes:
        return bytes(self._records[index])

    def start(self, index: int) -> int:
        """The offset of a record in the block."""
        return self._offset(index) if self._starts is None else self._starts[index]

    def joined(self, indexes: list[int]) -> bytes:
        """These records, which are in order, with a newline between each two."""
        if indexes[-1] - indexes[0] + 1 == len(indexes):
            return self._text[self._offset(indexes[0]) : self._offset(indexes[-1] + 1) - 1]
        return "\n".join(map(self._strings.__getitem__, indexes)).encode("latin-1")

    def _offset(self, index: int) -> int:
        return self._records[index].offset_within(self._view)

    @cached_property
    def _strings(self) -> list[str]:
        """Strings are joined several times as fast as bytes."""
        return self._text.decode("latin-1").split("\n")

    def _by_statement(self, has_tables: bool) -> list[list[int]]:
        """The indexes of each print statement's records."""
        shapes, count = shape_of(self._text), len(self._records) - 1
        first = shapes[: shapes.find(b"\n") + 1]
        alike: defaultdict[bytes, list[int]] = defaultdict(list)
        if len(shapes) == len(first) * count and shapes == first * count:  # as in most blocks of a long training
            alike[first[:-1]] = list(range(count))
        else:
            for index, shape in enumerate(shapes.split(b"\n")):
                alike[shape].append(index)
        groups = list(alike.values())
        if b"" in alike:  # blank records would hide the rows of a table that has only spaces between its numbers
            alike[b""][:] = [index for index in alike[b""] if self._strings[index].strip()]
        groups = [group for group in groups if group and len(self._records[group[-1]]) <= LONGEST_RECORD]
        groups = self._with_step_lines(groups, has_tables)
        if len(groups) <= _MOST_STATEMENTS:
            return groups
        # The lines hold free text, such as a file's name. Their most telling words must do to tell them apart.
        merged: defaultdict[Hashable, list[int]] = defaultdict(list)
        for group in groups:
            merged[tuple(_TELLING_WORDS.findall(self.record(group[-1])))] += group
        return [sorted(group) for group in merged.values()]

    def _with_step_lines(self, groups: list[list[int]], has_tables: bool) -> list[list[int]]:
        examples = [self.record(group[-1]) + b"\n" for group in groups]
        text, ends = b"".join(examples), list(accumulate(map(len, examples)))
        found = {bisect_left(ends, end) for end in STEP_LINE.ends_in(text)}
        if has_tables or any(may_be_header(examples[index]) for index in found):
            found.update(bisect_left(ends, end) for end in TABLE_ROW.ends_in(text))
        return [groups[index] for index in sorted(found)]

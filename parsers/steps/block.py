"""Splits a part of a log into records, and groups those that may be step lines by the statement that printed them.

A record is a line, or one redraw of a progress bar: both CR and LF end one.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate

from .search import STEP_LINE, TABLE_ROW
from .tables import may_be_header

LONGEST_RECORD = 32 * 1024

# Two records of one print statement differ only in these: numbers, their padding, and the picture of a bar.
_VARYING = b"0123456789.+- #" + bytes(range(128, 256))
_TELLING_WORDS = re.compile(rb"(?i)loss|nan|inf|step|iter|epoch|val|test|train|wait|/s|s/")
_MOST_STATEMENTS = 200
_BYTES_A_MATCH = 2048  # where matches are denser than this, it is quicker to split all of the text


class Block:
    def __init__(self, data: bytes, *, has_tables: bool) -> None:
        """`data` is whole records. With `has_tables`, a row of bare numbers may be a step."""
        text = data.replace(b"\r", b"\n")
        most = 64 + len(text) // _BYTES_A_MATCH
        ends = STEP_LINE.ends_in(text, most)
        self._starts: list[int] | None = None  # of each record; None when they are all of the text
        if len(ends) < most and not has_tables:
            self._starts = list(dict.fromkeys(text.rfind(b"\n", 0, end - 1) + 1 for end in ends))
            self.records = [text[start : text.index(b"\n", start)] for start in self._starts]
        if self._starts is None or any(map(may_be_header, self.records)):
            self._starts, self.records = None, text.split(b"\n")
        else:
            text = b"\n".join(self.records)
        self.statements = self._by_statement(text, has_tables) if self.records else []

    def starts(self, indexes: Iterable[int]) -> Iterator[int]:
        """The offset in the block of each of these records, which are in order."""
        start = previous = 0
        for index in indexes:
            if self._starts is None:
                start += sum(map(len, self.records[previous:index])) + index - previous
                previous = index
            yield start if self._starts is None else self._starts[index]

    def _by_statement(self, text: bytes, has_tables: bool) -> list[list[int]]:
        """The indexes of each print statement's records."""
        alike: defaultdict[bytes, list[int]] = defaultdict(list)
        for index, fixed_text in enumerate(text.translate(None, _VARYING).split(b"\n")):
            alike[fixed_text].append(index)
        groups = list(alike.values())
        if b"" in alike:  # blank records would hide the rows of a table that has only spaces between its numbers
            alike[b""][:] = [index for index in alike[b""] if self.records[index].strip()]
        groups = [group for group in groups if group and len(self.records[group[-1]]) <= LONGEST_RECORD]
        groups = self._with_step_lines(groups, has_tables)
        if len(groups) <= _MOST_STATEMENTS:
            return groups
        # The lines hold free text, such as a file's name. Their most telling words must do to tell them apart.
        merged: defaultdict[Hashable, list[int]] = defaultdict(list)
        for group in groups:
            merged[tuple(_TELLING_WORDS.findall(self.records[group[-1]]))] += group
        return [sorted(group) for group in merged.values()]

    def _with_step_lines(self, groups: list[list[int]], has_tables: bool) -> list[list[int]]:
        examples = [self.records[group[-1]] + b"\n" for group in groups]
        text, ends = b"".join(examples), list(accumulate(map(len, examples)))
        found = {bisect_left(ends, end) for end in STEP_LINE.ends_in(text)}
        if has_tables or any(may_be_header(examples[index]) for index in found):
            found.update(bisect_left(ends, end) for end in TABLE_ROW.ends_in(text))
        return [groups[index] for index in sorted(found)]

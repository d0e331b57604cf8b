"""Finds where a figure is lowest and highest among many lines of one print statement, without parsing each line.

One line is parsed, to learn which of its numbers matter. Each of those is then taken from all the lines at once, by the
text that stands before it.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

_NUMBER = rb"(-?\d+\.?\d*(?:[eE][-+]?\d+)?)"
_ANY_NUMBER = re.compile(_NUMBER)
_THOUSANDS = re.compile(rb"\d,\d{3}(?!\d)")
# A word and the punctuation after it, or punctuation alone. A sign or a point may belong to the number.
_LABEL = re.compile(rb"""[A-Za-z_]{0,20}[ \t:=|/,'"()\[\]>]{0,24}$""")
_LONGEST_LABEL = 44


class Numbers:
    """The numbers in lines that differ only in their digits."""

    def __init__(self, text: bytes, lines: int, *, is_table: bool) -> None:
        """`text` is that many lines joined by newlines, without colour."""
        self._lines = lines
        self._example = text[text.rfind(b"\n") + 1 :]
        if not is_table and _THOUSANDS.search(self._example):
            text, self._example = text.replace(b",", b""), self._example.replace(b",", b"")
        self._text = text

    def columns(self, wanted: Collection[float], *, and_named: bool) -> Iterator[list[float]]:
        """The values, line by line, of each number that is among `wanted` in the last line.

        With `and_named`, also of each later number that has a name or a unit, since parsing converts their values.
        """
        example = self._example
        found: dict[re.Pattern[bytes], list[bytes]] = {}
        is_past_prefix = False
        for number in _ANY_NUMBER.finditer(example):
            label = _LABEL.search(example, max(0, number.start() - _LONGEST_LABEL), number.start())
            assert label is not None  # it can be empty
            is_wanted = float(number[0]) in wanted
            is_past_prefix |= is_wanted
            has_name = label[0][:1].isalpha() or example[number.end() :].lstrip()[:1].isalpha()
            if is_wanted or (and_named and is_past_prefix and has_name):
                pattern = _pattern_after(label[0])
                ends = [each.end() for each in pattern.finditer(example)]
                if number.end() in ends:
                    if pattern not in found:
                        found[pattern] = pattern.findall(self._text)
                    yield self._column(pattern, found[pattern], ends.index(number.end()), len(ends))

    def _column(self, pattern: re.Pattern[bytes], found: list[bytes], index: int, count: int) -> list[float]:
        """`found` has `count` numbers for each line, unless some lines are unlike the last."""
        if len(found) == count * self._lines:
            return list(map(float, found[index::count]))
        each_line = map(pattern.findall, self._text.split(b"\n"))
        last = float(pattern.findall(self._example)[index])
        return [float(numbers[index]) if index < len(numbers) else last for numbers in each_line]


@lru_cache(maxsize=1024)
def _pattern_after(label: bytes) -> re.Pattern[bytes]:
    """Padding varies with the width of a number."""
    return re.compile(b"".join(re.escape(part) + b" *" for part in label.split(b" ") if part) + _NUMBER)


def lows_and_highs(values: list[float], bucket_size: int) -> Iterator[int]:
    """The index of the lowest and of the highest value in each bucket."""
    for start in range(0, len(values), bucket_size):
        bucket = values[start : start + bucket_size]
        low, high = min(bucket), max(bucket)
        if low < high:
            yield start + bucket.index(low)
            yield start + bucket.index(high)

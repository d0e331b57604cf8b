"""Finds where a figure is lowest and highest among many lines of one print statement, without parsing each line.

One line is parsed, to learn which of its numbers matter. Each of those is then taken from all the lines at once, by the
text that stands before it.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from ..engine.margin import DIGITS_AS_ZERO

_NUMBER = rb"(-?[0-9]+\.?[0-9]*(?:[eE][-+]?[0-9]+|))"  # an empty branch is quicker than an optional group
_ANY_NUMBER = re.compile(_NUMBER)
_THOUSANDS = re.compile(rb"\d,\d{3}(?!\d)")
# A word and the punctuation after it, or punctuation alone. A sign or a point may belong to the number.
_LABEL = re.compile(rb"""[A-Za-z_]{0,20}[ \t:=|/,'"()\[\]>]{0,24}$""")
_LONGEST_LABEL = 44


class _Field(NamedTuple):
    """One number of a line."""

    where: slice
    has_name: bool  # or a unit
    pattern: re.Pattern[bytes]
    nth: int | None  # which of the pattern's matches in the line it is; None if the pattern misses it
    matches: int


def columns(
    text: bytes, lines: int, wanted: Collection[float], *, and_named: bool, is_table: bool
) -> Iterator[list[float]]:
    """The values, line by line, of each number that is among `wanted` in the last line.

    `text` is that many lines, without colour, that differ only in their digits. With `and_named`, each later number
    that has a name or a unit is given too, since parsing converts their values.
    """
    may_have_thousands = not is_table and (and_named or any(abs(value) >= 1000 for value in wanted))
    if may_have_thousands and _THOUSANDS.search(text, text.rfind(b"\n") + 1):
        text = text.replace(b",", b"")
    example = text[text.rfind(b"\n") + 1 :]
    found: dict[re.Pattern[bytes], list[bytes]] = {}
    is_past_prefix = False
    for field in _fields_of(example.translate(DIGITS_AS_ZERO)):
        last = float(example[field.where])
        is_past_prefix |= last in wanted
        if field.nth is None or not (last in wanted or (and_named and is_past_prefix and field.has_name)):
            continue
        if field.pattern not in found:
            found[field.pattern] = field.pattern.findall(text)
        if len(found[field.pattern]) == field.matches * lines:
            yield list(map(float, found[field.pattern][field.nth :: field.matches]))
        else:  # some lines are unlike the last
            each_line = map(field.pattern.findall, text.split(b"\n"))
            yield [float(numbers[field.nth]) if field.nth < len(numbers) else last for numbers in each_line]


@lru_cache(maxsize=256)
def _fields_of(line: bytes) -> list[_Field]:
    fields: list[_Field] = []
    ends_by_label: dict[bytes, list[int]] = {}
    for number in _ANY_NUMBER.finditer(line):
        found = _LABEL.search(line, max(0, number.start() - _LONGEST_LABEL), number.start())
        assert found is not None  # it can be empty
        label, pattern = found[0], _pattern_after(found[0])
        if label not in ends_by_label:
            ends_by_label[label] = [each.end() for each in pattern.finditer(line)]
        ends = ends_by_label[label]
        has_name = label[:1].isalpha() or line[number.end() :].lstrip()[:1].isalpha()
        nth = ends.index(number.end()) if number.end() in ends else None
        fields.append(_Field(slice(*number.span()), has_name, pattern, nth, len(ends)))
    return fields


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

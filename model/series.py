"""Readings over time, kept in bounded memory without losing a spike."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Generic, TypeVar

Item = TypeVar("Item")


@dataclass(slots=True)
class Series(Generic[Item]):
    """Items in the order in which they were added, never more than `limit` of them.

    When it is full, the older items are divided into buckets that each stand for the same number of added items. Of
    each bucket, the lowest, the highest and the last are kept. The first item and the newest quarter always stay.
    """

    value: Callable[[Item], float] = field(compare=False, repr=False)  # what is low or high; NaN counts as the highest
    limit: int = 8192
    items: list[Item] = field(default_factory=list[Item])  # for reading only
    added: int = 0
    bucket_size: int = 1
    _positions: list[int] = field(default_factory=list[int], repr=False)  # of each item, among all that were added

    def copied(self) -> "Series[Item]":
        return replace(self, items=self.items.copy(), _positions=self._positions.copy())

    def add(self, item: Item) -> None:
        if len(self.items) >= self.limit:
            self._thin()
        self.items.append(item)
        self._positions.append(self.added)
        self.added += 1

    def _thin(self) -> None:
        old = len(self.items) - self.limit // 4
        most_buckets = max(1, self.limit // 6)  # at three items each, they fill half of the series
        while self._positions[old - 1] // self.bucket_size >= most_buckets:
            self.bucket_size *= 2
        values = [math.inf if math.isnan(value) else value for value in map(self.value, self.items[:old])]
        kept = {0, *range(old, len(self.items))}
        for _, members in groupby(range(old), lambda index: self._positions[index] // self.bucket_size):
            bucket = list(members)
            kept.update((min(bucket, key=values.__getitem__), max(bucket, key=values.__getitem__), bucket[-1]))
        order = sorted(kept)
        self.items = [self.items[index] for index in order]
        self._positions = [self._positions[index] for index in order]

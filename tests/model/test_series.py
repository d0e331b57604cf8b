import math
from itertools import pairwise

from inductop.model.series import Series


def filled(values, limit):
    series = Series(lambda item: item[1], limit)
    for item in enumerate(values):
        series.add(item)
        assert len(series.items) <= limit
    return series


def test_a_short_series_is_kept_whole():
    series = filled(range(64), 64)
    assert series.items == list(enumerate(range(64)))


def test_a_long_series_keeps_its_extremes_its_ends_and_an_even_spread():
    odd = {777: 50.0, 4001: -3.0, 9000: math.nan}
    series = filled([odd.get(index, 2.0) for index in range(20_000)], 240)
    kept = [index for index, _ in series.items]
    assert {0, *odd, *range(19_940, 20_000)} <= set(kept)
    assert all(0 < after - before <= series.bucket_size <= 1024 for before, after in pairwise(kept))
    assert series.added == 20_000

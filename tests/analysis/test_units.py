import pytest

from inductop.analysis.units import duration


@pytest.mark.parametrize(
    ("seconds", "usual", "finer"),
    [
        (None, "–", "–"),
        (0, "0 s", "0 s"),
        (0.0000704, "70 µs", "70.4 µs"),
        (0.0009999, "1.0 ms", "1.00 ms"),
        (0.00231, "2.3 ms", "2.31 ms"),
        (0.0647, "65 ms", "64.7 ms"),
        (0.2164, "216 ms", "216 ms"),
        (0.9999, "1.0 s", "1.00 s"),
        (2.314, "2.3 s", "2.31 s"),
        (9.99, "10 s", "9.99 s"),
        (41.26, "41 s", "41.3 s"),
        (110, "110 s", "110 s"),
        (140, "2m20s", "2m20s"),
        (7300, "2h01m", "2h01m"),
    ],
)
def test_a_time_has_one_format(seconds, usual, finer):
    assert (duration(seconds), duration(seconds, 3)) == (usual, finer)

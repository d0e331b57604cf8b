"""Which tuning gets advice, and which is left alone."""

import pytest
from tuning_kit import run_of, search

from inductop.analysis.fixes.tuning import tuning_fixes
from inductop.model.benchmarks import Benchmark
from inductop.model.job import Ending, Job
from inductop.model.place import Place


def retuned(sizes, *, lines_between=1, lines_after=1, seconds_after=1.0):
    """Each search takes 10 s, and has a winner of its own, so that no shortlist is advised."""
    run = run_of(*(search(f"(8, {size})", {size: 1.0}, key_names=("width", "rows"), defined_at=("k.py", 3)) for size in sizes))  # fmt: skip
    for index, tuning in enumerate(run.tunings):
        tuning.place, tuning.ended = Place(0, 1 + index * lines_between), 20.0 * index + 10
    run.sources[0].lines = run.tunings[-1].place.line + lines_after
    run.job = Job(["python"], "/job", 0, ending=Ending(run.tunings[-1].ended + seconds_after, 0))
    return run


def test_a_key_that_keeps_changing_is_named_with_its_share():
    (fix,) = tuning_fixes(retuned(range(100, 120)))
    assert fix.what == "add is tuned again as its key `rows` keeps changing: 20 times in 3m20s"
    assert (fix.user_frame.line, round(fix.share, 1)) == (3, 0.5)


def test_a_job_that_prints_only_at_its_end_is_judged_by_the_clock():
    assert [fix.kind for fix in tuning_fixes(retuned(range(100, 120), lines_between=0, lines_after=9))] == ["retuning"]


@pytest.mark.parametrize(
    "run",
    [
        retuned(range(100, 105)),
        retuned([2**power for power in range(12)]),
        retuned(range(100, 112), lines_after=500, seconds_after=600),
        retuned(range(128, 1664, 128), lines_between=0, lines_after=0),
    ],
    ids=["few", "rounded", "settled", "layers"],
)
def test_keys_that_are_bounded_get_no_advice(run):
    assert list(tuning_fixes(run)) == []


def test_a_benchmark_over_many_sizes_gets_no_advice():
    run = retuned(range(100, 120))
    run.benchmarks = [
        Benchmark(Place(0, 1), "do_bench", "add", "", "", f"N={size}", 0, 1, 1, 1) for size in range(100, 120)
    ]
    assert list(tuning_fixes(run)) == []


def test_a_shortlist_is_advised_with_what_it_saves():
    (fix,) = tuning_fixes(run_of(search("(1,)", {16: 1.0, 32: 2.0}), search("(2,)", {16: 1.0, 32: 2.0})))
    assert (fix.what, fix.seconds) == ("add is tuned with 2 configs, and 1 would do", 10.0)

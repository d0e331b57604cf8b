import io
import random

import pytest
from log_kit import SAMPLES, config, failed_precompile, read, sample, table, traceback
from steps_kit import loop

from inductop.analysis.diff import diff
from inductop.cli.reports.as_text import write_sheet
from inductop.model.job import Ending, Job, Mark
from inductop.model.kernels import KernelTime, Profile
from inductop.model.requests import ProcessId, Request
from inductop.views.changes import changes_sheet

SMALL, LARGE = config(32, 32, 32, 3), config(64, 64, 32, 3)


def changes(a, b):
    return [(change.subject, change.effect, change.name) for change in diff(read(a), read(b)).changes]


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_a_log_does_not_differ_from_itself(path):
    assert changes(path, path) == []


def test_exactly_the_slowed_kernel_is_flagged_whatever_the_counters_and_order():
    other = table(("triton_mm_1", 0.05, SMALL), op="mm(8x8, 8x8)")
    a, b = (
        table(("triton_mm_2", 0.100, LARGE)) + other,
        other.replace("mm_1", "mm_77") + table(("triton_mm_9", 0.200, LARGE)),
    )
    assert changes(a, b) == [("kernel", "worse", "mm(512x256, 256x128)")]
    assert (diff(read(a), read(b)).worse, diff(read(b), read(a)).worse) == (True, False)


@pytest.mark.parametrize(("before", "after"), [(0.1, 0.11), (0.004, 0.006)])
def test_ten_percent_or_two_microseconds_is_noise(before, after):
    assert changes(table(("mm", before)), table(("mm", after))) == []


def test_other_dtypes_are_another_kernel():
    found = diff(read(table(("mm", 0.1), dtypes="torch.float16")), read(table(("mm", 0.3), dtypes="torch.float32")))
    assert (found.changes, found.kernels[1:4]) == ([], (0, 1, 1))


def test_a_new_winner_is_a_change_unless_it_only_won_a_tie():
    a = table(("triton_mm_1", 0.100, SMALL), ("triton_mm_2", 0.101, LARGE))
    assert changes(a, table(("triton_mm_2", 0.100, LARGE), ("triton_mm_1", 0.101, SMALL))) == []
    [change] = diff(read(a), read(table(("triton_mm_2", 0.100, LARGE), ("triton_mm_1", 0.120, SMALL)))).changes
    assert (change.effect, change.why) == ("changed", "32×32×32 s3 w4 → 64×64×32 s3 w4")


def test_tests_newly_failing_and_fixed():
    a = sample("unittest-verbose").read_text()
    assert changes(a, a.replace("test_d_wrong", "test_z_new")) == [
        ("test", "worse", "test_z_new"),
        ("test", "better", "test_d_wrong"),
    ]


def test_a_run_that_stops_short_is_worse_and_has_fixed_nothing():
    a = sample("unittest-verbose").read_text()
    assert changes(a, a.partition("test_d_wrong")[0]) == [
        ("status", "worse", "status"),
        ("tuning time", "changed", "tuning time"),
        ("test", "changed", "tests run"),
    ]


def test_a_new_crash_is_worse_and_a_new_skipped_config_is_not():
    assert changes("hello\n", traceback("ValueError: bad")) == [
        ("status", "worse", "status"),
        ("cause", "worse", "ValueError"),
    ]
    assert changes("hello\n", failed_precompile(147456, SMALL)) == [
        ("resource", "changed", "shared memory 147,456 > 101,376")
    ]


def test_more_peak_memory_is_worse():
    a = sample("oom-leak").read_text()
    assert changes(a, a.replace("43520", "53520")) == [("memory", "worse", "peak tensor memory")]


def test_a_run_that_timed_nothing_is_not_cleared():
    cold, warm, untuned = read(table(("mm", 0.1))), read('"cache_state": "hit",\n'), read("step 1\n")
    assert "--cold" in diff(cold, warm).incomplete
    assert diff(cold, untuned).incomplete == "B timed none of A's kernels"
    assert (diff(warm, cold).incomplete, diff(warm, warm).incomplete) == (None, None)


@pytest.mark.parametrize("log", ["", "step 1\n", "ss\n" + "-" * 70 + "\nRan 2 tests in 0.001s\n\nOK (skipped=2)\n"])
def test_a_run_with_none_of_the_tests_is_incomplete_and_has_fixed_nothing(log):
    found = diff(read(sample("unittest-verbose")), read(log))
    assert found.incomplete == "B ran none of A's tests"
    assert {change.effect for change in found.changes} == {"changed"}


def test_the_probe_shows_that_b_ran_other_tests():
    def tested(*names):
        run = read(".\n" + "-" * 70 + "\nRan 1 test in 0.001s\n\nOK\n")
        run.job = Job(["pytest"], "/job", 0, marks=[Mark(1, "test", name) for name in names])
        return run

    assert diff(tested("a", "b"), tested("c")).incomplete == "B ran none of A's tests"
    assert diff(tested("a", "b"), tested("b")).incomplete is None


def at_the_limit(function, line=4):
    lead = "W0101 09:58:35.483000 31273 torch/_dynamo/convert_frame.py:1994] [0/8] "
    return (
        f"{lead}torch._dynamo hit config.recompile_limit (8)\n{lead}   function: '{function}' (/job/train.py:{line})\n"
        f"{lead}   last reason: 0/7: tag == '7'\n"
    )


def test_newly_reaching_the_recompile_limit_is_worse_and_moving_the_function_is_not():
    assert changes("hello\n", at_the_limit("step")) == [("compile", "worse", "recompile limit of step")]
    assert changes(at_the_limit("step"), at_the_limit("step", line=9)) == []
    assert diff(read("hello\n"), read(at_the_limit("step"))).answer.speed == "slower"


def training(seconds, jitter, loss=2.0):
    chance = random.Random(seconds)
    times = (seconds * (1 + chance.uniform(-jitter, jitter)) for _ in range(200))
    return read("".join(f"step {n} loss {loss + 1 / n:.4f} step_time {time:.5f}s\n" for n, time in enumerate(times, 1)))


@pytest.mark.parametrize(
    ("seconds", "jitter", "effect", "speed"),
    [
        (0.101, 0.01, "same", "same"),
        (0.104, 0.01, "inconclusive", "unknown"),
        (0.110, 0.01, "worse", "slower"),
        (0.110, 0.30, "inconclusive", "unknown"),
        (0.080, 0.01, "better", "faster"),
    ],
)
def test_the_step_time_is_judged_by_its_own_spread(seconds, jitter, effect, speed):
    found = diff(training(0.100, jitter), training(seconds, jitter))
    [step] = [change for change in (*found.changes, *found.unchanged) if change.name == "step time"]
    assert (step.effect, found.answer.speed, found.worse) == (effect, speed, effect == "worse")


def test_the_loss_is_listed_at_the_same_step_and_fails_nothing():
    [change] = diff(training(0.1, 0), training(0.1, 0, loss=3.0)).changes
    assert change[:5] == ("step", "changed", "loss at step 200", "2.005", "3.005")


def learning(final, since=0, steps=range(5, 205, 5), seed=0):
    """From 6 down to 0.01, or to `final` after step `since`."""
    chance = random.Random(seed)

    def loss(n):
        return (6 * 0.95**n + (final if n > since else 0.01)) * chance.uniform(0.98, 1.02)

    return read(loop("step {n} loss {loss:.4f}", steps, loss))


def test_a_gross_loss_is_worse_and_both_curves_show_where_it_began():
    found = diff(learning(0.01), learning(1.3, since=100, seed=1))
    assert found.worse
    assert found.answer.text.endswith("the curves part at step 105")
    write_sheet(changes_sheet(found, "a", "b"), stream := io.StringIO())
    assert "⠶ B  ⠶ A  ▲ they part" in stream.getvalue()


@pytest.mark.parametrize(
    ("before", "after", "steps", "worse"),
    [
        (0.01, 0.2, range(5, 205, 5), False),
        (2, 3.5, range(5, 205, 5), False),
        (-3, -1, range(5, 205, 5), False),
        (1.3, 0.01, range(5, 205, 5), False),
        (0.01, 0.01, range(5, 30, 5), False),
        (0.01, 1.3, range(7, 400, 14), True),
    ],
    ids=["little of the fall", "under twice", "negative", "better", "stopped early", "printed at other steps"],
)
def test_only_a_gross_loss_over_the_steps_that_both_ran_is_worse(before, after, steps, worse):
    assert diff(learning(before), learning(after, steps=steps, seed=1)).worse == worse


def test_a_run_without_the_steps_or_the_kernels_is_incomplete_whatever_else_it_has():
    assert diff(learning(0.01), read("loading data\n")).incomplete == "A has steps, and B has none"
    a, b = (
        read(table(("mm", 0.1), op=op) + loop("step {n} loss 2.0 step_time 0.1s"))
        for op in ("mm(8x8, 8x8)", "mm(9x9, 9x9)")
    )
    assert diff(a, b).incomplete == "B timed none of A's kernels"


def test_results_are_listed_by_name_and_fail_nothing():
    found = diff(read("accuracy: 0.80, f1: 0.5\nlatency 2.0 ms\n"), read("accuracy: 0.40, f1: 0.5\nrecall: 0.1\n"))
    assert [change[:5] for change in found.changes] == [("result", "changed", "accuracy", "0.80", "0.40")]
    assert (found.changes[0].ratio, [change.name for change in found.unchanged]) == (0.5, ["f1"])


def test_a_stall_every_fifth_step_is_slower():
    a, b = (
        read(loop("step {n}/1000 loss 2.0 time: {loss}ms", range(1, 1001), lambda n, slow=slow: 100 if n % 5 else slow))
        for slow in (100, 1000)
    )
    assert diff(a, b).answer.text.startswith("B is 2.8× slower")


def profiled(seconds, *kernels):
    run = read("hello\n")
    busy = sum(kernel.seconds for kernel in kernels)
    profile = Profile("1", ProcessId("host", 7), None, 0, "cuda:0", seconds, busy, list(kernels))
    run.requests.by_id["1"] = Request("1", "kernels", answers=[profile])
    return run


def test_profiles_are_compared_by_call_whatever_their_length_and_fail_nothing():
    a = profiled(1, KernelTime("nvjet_gemm", 600, 0.6), KernelTime("triton_poi_fused_add_3", 200, 0.2))
    longer = profiled(2, KernelTime("nvjet_gemm", 1200, 1.2), KernelTime("triton_poi_fused_add_7", 400, 0.4))
    assert diff(a, longer).changes == diff(a, read("hello\n")).changes == []
    slower = profiled(1, KernelTime("nvjet_gemm", 400, 0.4), KernelTime("triton_poi_fused_add_3", 200, 0.4))
    assert [change[1:5] for change in diff(a, slower).changes] == [
        ("changed", "triton_poi_fused_add", "1,000.0 µs", "2,000.0 µs"),
        ("changed", "share of matmul kernels", "75%", "50%"),
        ("changed", "share of fused kernels", "25%", "50%"),
    ]


def pytest_log(*lines):
    return read(
        "===== test session starts =====\ncollected 2 items\n\n"
        + "\n".join(lines)
        + "\n\n===== 2 passed in 0.10s =====\n"
    )


def test_a_log_shows_other_tests_by_their_names_or_their_files():
    def verbose(*ids):
        return pytest_log(*(f"{test_id} PASSED [100%]" for test_id in ids))

    a = verbose("tests/test_a.py::test_one", "tests/test_a.py::test_two")
    others = {
        "other names": verbose("tests/test_a.py::test_three", "tests/test_a.py::test_four"),
        "one in common": verbose("test_a.py::test_two", "test_a.py::test_three"),
        "another file": pytest_log("tests/test_b.py ..  [100%]"),
        "the same file": pytest_log("tests/test_a.py ..  [100%]"),
        "no names": pytest_log("..  [100%]"),
    }
    assert [name for name, b in others.items() if diff(a, b).incomplete] == ["other names", "another file"]


@pytest.mark.parametrize(("code", "worse"), [(5, False), (137, True)])
def test_pytests_exit_code_for_no_tests_is_incomplete_and_any_other_is_worse(code, worse):
    b = read("===== test session starts =====\ncollected 2 items / 2 deselected\n\n===== 2 deselected in 0.10s =====\n")
    b.job = Job(["pytest"], "/job", 0, ending=Ending(1, code))
    found = diff(pytest_log("tests/test_a.py ..  [100%]"), b)
    assert (found.worse, found.incomplete) == (worse, "B ran none of A's tests")


@pytest.mark.parametrize(
    "line",
    ["loading took {}s", "Downloading: {} it/s", "benchmark: (defaults: min_rounds=5 min_time={})", "time: {} ms"],
)
def test_a_lone_time_that_is_not_a_steps_gates_nothing(line):
    found = diff(read(line.format("1.0") + "\n"), read(line.format("9.0") + "\n"))
    assert (found.worse, found.answer.speed) == (False, "unknown")


def test_a_short_training_is_judged_by_all_its_readings():
    a, b = (read(loop(f"step {{n}} loss 2.0 step_time {seconds}s")) for seconds in (0.10, 0.12))
    assert diff(a, b).answer.text.startswith("B is 20% slower")


def test_profiles_alone_do_not_say_which_run_is_faster():
    a, b = (profiled(1.0, KernelTime("gemm", 10, seconds)) for seconds in (0.5, 0.9))
    assert "both have a profile" in diff(a, b).answer.text


def test_an_epoch_is_not_compared_with_a_step():
    assert changes(loop("{clock} step {n} loss 2.0"), loop("10:{n}:00 epoch {n}/50 loss 3.0", range(10, 51))) == []


def test_stopping_early_and_slowing_down_late_are_listed():
    def steps(last, slow_from=999):
        return loop("step {n} loss 2.0 step_time {loss}s", range(1, last + 1), lambda n: 0.1 if n < slow_from else 0.4)

    assert changes(steps(100), steps(30)) == [("step", "changed", "last step")]
    assert changes(steps(100), steps(100, slow_from=80)) == [("step", "changed", "slowdown")]
    assert changes(steps(100, slow_from=80), steps(100, slow_from=80)) == []

"""Rates, time left, and when steps raise an alarm."""

import random
import re
from itertools import accumulate

import pytest
from json_kit import report_object
from log_kit import read, traceback
from steps_kit import bar, bars, clock, epochs, hugging_face, loop, report

from inductop.analysis.steps.pace import steady_step_time
from inductop.analysis.steps.trainings import training_of
from inductop.model.job import Ending, Job, Mark, Tick
from inductop.model.place import Source
from inductop.model.requests import ProcessId
from inductop.model.run import Run
from inductop.model.step_counts import CountedSteps, StepCount
from inductop.parsers.scanner import Scanner

NAN = float("nan")
RECOMPILE = (
    "V0101 10:00:00.000000 1 torch/_dynamo/guards.py:9] [0/1] [__recompiles] Recompiling function forward in /job/model.py:88\n"
    "V0101 10:00:00.000000 1 torch/_dynamo/guards.py:9] [0/1] [__recompiles]     triggered by the following guard failure(s):\n"
    "V0101 10:00:00.000000 1 torch/_dynamo/guards.py:9] [0/1] [__recompiles]     - 0/0: n == 3\n"
)
OVERFLOW = "[INFO] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: {}, reducing to {}\n"


def diverging(since, line="step {n} loss {loss}", last=20):
    return loop(line, range(1, last + 1), lambda n: NAN if n >= since else 4 - n / 10)


def timed(seconds, start=36_000):
    """One line for each of these step times."""
    lines = []
    for n, each in enumerate(seconds, 1):
        start += each
        lines.append(f"{clock(start)} step {n}/1000 loss 2.5\n")
    return lines


def alarms(log):
    return [(alarm["kind"], alarm["fatal"]) for alarm in report(log)["steps"]["alarms"]]


def said(log):
    found = report(log)
    return " · ".join([found["headline"], *found["warnings"]])


def of_logs(*logs, ranked=False, names=("0.log", "1.log", "2.log")):
    run = Run(sources=[Source(names[n], n if ranked else None) for n in range(len(logs))])
    for source, log in enumerate(logs):
        scanner = Scanner(run, source)
        scanner.feed(log.encode())
        scanner.finish()
    return report_object(run)


def test_five_readings_of_nan_fail_the_run_and_four_do_not():
    found = report(diverging(16))
    assert (found["status"], found["steps"]["loss"]) == ("failed", None)
    assert found["headline"].startswith("the loss has been NaN since step 16")
    found = report(diverging(17))
    assert (found["status"], found["steps"]["not_finite_since"]) == ("no-failure-seen", 17)


@pytest.mark.parametrize(
    "log",
    [
        diverging(10) + "step 21 loss 1.0\n",
        loop("step {n} loss {loss} best_loss: inf val_loss: nan"),
        loop("step {n} loss {loss} aux_loss nan"),
        loop("step {n} loss {loss} vision_grad_norm nan grad_norm 1.0 grad_norm_threshold inf"),
        loop("step {n} loss 2.0 grad_norm {loss}", range(1, 30), lambda n: "inf" if n == 29 else 1),
        loop("step {n} | loss 2.0 | grad norm: nan | loss scale: {loss}", range(101, 109), lambda n: 2 ** (117 - n)),
        "".join(bar(n, 9, postfix="loss=1.0") for n in range(5)) + bar(5, 9, postfix="loss=nan") * 9,
        loop("[rank0]: step {n} loss {loss}") + "".join(f"[rank{n}]: step 70 loss nan\n" for n in range(8)),
    ],
    ids=["recovered", "not the training's", "one term", "other norms", "one norm", "scale falling", "redraws", "ranks"],
)
def test_these_raise_no_alarm(log):
    assert alarms(log) == []


def test_a_lost_gradient_norm_fails_although_the_loss_reads_zero():
    found = report(hugging_face("{{'loss': 0.0, 'grad_norm': nan, 'epoch': 0.{n}}}"))
    assert found["status"] == "failed"
    assert found["headline"].startswith("the gradient norm has been NaN since step 10")


def test_the_alarm_names_the_last_good_step_and_the_rerun():
    run = read(loop("step {n} loss {loss} grad_norm 1.0") + loop("step {n} loss 0 grad_norm nan", range(70, 120, 10)))
    run.job = Job(["python", "my train.py"], "/job", 0, ending=Ending(9, 0))
    found, training = report_object(run), training_of(run)
    assert found["headline"].endswith("since step 70, log line 7; the last good step was 60")
    assert found["advice"].startswith("resume from a checkpoint of step 60 or earlier; ")
    assert found["advice"].endswith("inductop run --find-nan -- python 'my train.py'")
    assert [value.step for value in training.charted(training.loss, 99) if value.value >= 0] == [10, 20, 30, 40, 50, 60]
    assert report(diverging(10))["advice"].startswith("resume from a checkpoint earlier than step 9; ")


@pytest.mark.parametrize("since", [1, 2])
def test_there_is_nothing_to_resume_from_at_the_first_step(since):
    assert report(diverging(since))["advice"] == "to find where it began, rerun: inductop run --find-nan -- CMD"


@pytest.mark.parametrize("count", [300, 30_000])
def test_only_a_loss_far_outside_the_noise_is_a_spike(count):
    def spikes(loss):
        return [
            each["step"] for each in report(loop("step {n} loss {loss:.4f}", range(count), loss))["steps"]["spikes"]
        ]

    chance, at = random.Random(1), count * 2 // 3
    assert spikes(lambda n: 2 + 8 * 0.9**n + chance.gauss(0, 0.05) + {at: 3, at + 1: 9, at + 2: 2}.get(n, 0)) == [
        at + 1
    ]
    assert spikes(lambda n: 2 + 8 * 0.9**n + chance.gauss(0, 0.3)) == []
    assert spikes(lambda n: 5 * 0.9**n + chance.lognormvariate(-6, 1)) == []


def test_a_scalers_first_steps_only_warn():
    assert alarms(loop("step {n} loss {loss} grad_norm nan", range(1, 8))) == [("not finite", False)]
    assert alarms(loop("step {n} loss {loss} grad_norm nan", range(1, 30))) == [("not finite", True)]


def test_an_averaged_norm_that_is_lost_while_the_loss_falls_only_warns():
    assert alarms(loop("step {n} loss {loss} grad_norm nan")) == [("not finite", False)]
    assert alarms(loop("step {n} loss 4.0 grad_norm nan")) == [("not finite", True)]


def test_a_table_fails_when_all_its_terms_are_lost():
    header = "  Epoch   GPU_mem   box_loss   cls_loss   Size\n"
    assert alarms(header + bars(500, "  3/100   3.61G   nan   nan   640")) == [("not finite", True)]
    assert alarms(header + bars(500, "  3/100   3.61G   1.5   nan   640")) == []


def test_buffered_lines_are_placed_by_their_share_of_an_epoch():
    lines = loop("{{'loss': {loss}, 'epoch': 0.{n}}}", range(10, 100, 10), lambda n: NAN if n >= 40 else 2.0)
    found = report(bars(200, steps=range(91)) + lines)
    assert found["headline"].startswith("the loss has been NaN since about step 40")


def test_a_bars_stale_count_is_corrected_by_a_line():
    log = bar(580, 900, postfix="loss=2.0") + bar(591, 900, postfix="loss=2.0") + "\rstep 600 loss 2.0\n"
    log += "".join(bar(n, 900, postfix="loss=nan") for n in range(591, 700, 11))
    assert report(log)["steps"]["not_finite_since"] == 602


def test_inside_a_test_it_only_warns_and_after_the_tests_it_fails():
    opening, closing = "=== test session starts ===\ncollected 1 item\n\n", "test_a.py .\n\n=== 1 passed in 1.00s ===\n"
    inside = report(opening + diverging(10) + closing)
    assert inside["status"] == "passed"
    assert "inside a test" in inside["warnings"][0]
    assert report(opening + closing + diverging(10))["status"] == "failed"


@pytest.mark.parametrize("trials", [(99, 10), (10, 99), (99, 10, 99)])
def test_a_sweep_with_a_finite_trial_only_warns(trials):
    assert alarms("".join(diverging(since) for since in trials)) == [("not finite", False)]
    assert of_logs(*map(diverging, trials), ranked=False)["status"] == "no-failure-seen"


@pytest.mark.parametrize(
    "other",
    [
        diverging(99, last=8),
        loop("iter {n} recon_loss {loss}", range(1, 21)),
        loop("step {n} loss 2.0", range(0, 99, 7)),
    ],
    ids=["a copy that was cut short", "another script", "other steps"],
)
def test_two_logs_are_a_sweep_only_if_they_look_like_one(other):
    assert of_logs(other, diverging(10))["status"] == "failed"


def test_three_epochs_of_nan_fail_the_run_and_two_do_not():
    assert alarms(diverging(1, "Epoch {n}/3 loss {loss}", last=3)) == [("not finite", True)]
    assert alarms(diverging(1, "Epoch {n}\ntrain loss: {loss}", last=3)) == [("not finite", True)]
    assert alarms(diverging(2, "Epoch {n}/3 loss {loss}", last=3)) == []


@pytest.mark.parametrize("line", ["{{'loss': {loss}, 'grad_norm': 1.0, 'epoch': 0.{n:02}}}", "loss: {loss}"])
def test_a_bar_in_one_stream_has_its_losses_in_the_other(line):
    logs = bars(500, steps=range(101)), "starting\n" + loop(line, range(5, 55, 5), lambda n: NAN if n > 25 else 2.5)
    found = of_logs(*logs, names=("job-7.err", "job-7.out"))
    steps = found["steps"]
    assert (steps["step"], steps["total"], steps["not_finite_since"], steps["seconds_per_step"]) == (100, 500, 60, 0.5)
    assert [(alarm["log"], alarm["line"]) for alarm in steps["alarms"]] == [(1, 7)]
    assert of_logs(*logs, names=("other.err", "job-7.out"))["steps"]["total"] is None


def test_no_slowdown_is_measured_across_a_pause_of_days():
    before, after = timed([0.5] * 60 + [5] * 30)[:60], timed([0.5] * 60 + [5] * 30)[60:]
    assert alarms("".join(f"2027-01-01 {line}" for line in before + after)) == [("slowdown", False)]
    assert (
        alarms("".join([*(f"2027-01-01 {line}" for line in before), *(f"2027-01-09 {line}" for line in after)])) == []
    )


def test_a_resumed_run_is_timed_afresh_and_drops_the_old_plan():
    trial = epochs(
        2, lambda e: loop(f"{{clock}} Epoch {e}/2 [{{loss}}/60] loss 2.5", range(60 * e, 60 * e + 60), lambda n: n % 60)
    )
    full = loop("{clock} Epoch 3 [{loss}/60] loss 2.5", range(200, 500, 5), lambda n: n // 5 - 40)
    steps = report(trial + full)["steps"]
    assert (steps["epoch"], steps["epochs"], steps["seconds_per_step"], steps["alarms"]) == (3, None, 5, [])


def test_trials_in_processes_of_their_own_are_a_sweep():
    good, bad = (
        diverging(since, f"(trial pid={since}) step {{n}} loss {{loss}}").splitlines(True) for since in (99, 10)
    )
    assert alarms("".join(a + b for a, b in zip(good, bad, strict=True))) == [("not finite", False)]


def test_epochs_and_ranks_are_no_sweep():
    falling = (loop("step {n} loss {loss}", range(1, 21), lambda n, e=e: 9 - 2 * e - n / 10) for e in (0, 1))
    lost = loop("step {n} loss {loss}", range(1, 21), lambda n: 4.9 if n < 5 else NAN)
    assert report("".join(falling) + lost)["status"] == "failed"
    assert report(diverging(10) * 2)["status"] == "failed"
    assert of_logs(diverging(99), diverging(10), ranked=True)["status"] == "failed"


def test_a_crash_stays_the_cause():
    found = report(diverging(10) + traceback("ValueError: bad"))
    assert found["headline"].startswith("ValueError")
    assert "NaN since step 10" in found["warnings"][0]


def test_overflow_warns_only_when_every_step_is_skipped_at_the_lowest_scale():
    falling = "".join(OVERFLOW.format(2 ** (n + 1), 2**n) for n in range(15, 5, -1))
    now_and_then = loop("step {n} loss 2.0\n" + OVERFLOW.format(2, 1), range(100, 900, 100))
    counted = "iteration {n}/900 | loss scale: 1.0 | number of skipped iterations: {loss} | lr: 0.1"
    assert "overflow" not in said(falling) + said(now_and_then) + said(loop(counted, range(10, 90, 10), lambda n: 1))
    assert "every step is being skipped" in said(falling + OVERFLOW.format(1, 1) * 5)
    assert "every step is being skipped" in said(loop(counted, range(10, 90, 10), lambda n: 10))
    assert "overflow" not in said(OVERFLOW.format(1, 1) * 5 + loop("step {n} loss {loss}"))


def test_a_wait_warns_while_it_repeats():
    waiting = loop("{clock} Waiting for 1 worker to start.")
    assert said(waiting) == "still waiting, said 6 times: “Waiting for 1 worker to start”"
    assert "said 3 times" in said("Still waiting...\n" * 3)
    together = "10:00:00 Waiting for the data.\n" * 8 + "".join(f"[rank{n}]: Waiting for a lock\n" for n in range(8))
    timing = loop("{clock} avg time waiting for batch 0.{n}s")
    for log in (waiting + loop("step {n} loss {loss}"), waiting + "serving\n" * 30, together, timing):
        assert "waiting" not in said(log)


def test_the_rate_and_the_time_left_leave_compiles_out():
    steps = report("".join(timed([90, 40, 0.5, 0.5, 0.5, 0.5, 35, 0.5, 0.5, 0.5], start=86_300)))["steps"]
    assert (steps["seconds_per_step"], steps["seconds_left"]) == pytest.approx((0.5, 495))
    assert report("".join(timed([90, 40])))["steps"]["seconds_per_step"] is None


def stalling(step, stall, period, count=200):
    return [step + (stall if n % period == 0 else 0) for n in range(count)]


@pytest.mark.parametrize(
    "log",
    [
        "".join(timed(stalling(0.1, 4, 40))),
        "".join(timed(stalling(0.1, 4, 40))[4::5]),
        re.sub(r"\.\d{3} ", " ", "".join(timed(stalling(0.1, 4, 40)))),
        "".join(
            f"step {n}/1000 loss 2.5 time: {1000 * each:.1f}ms\n" for n, each in enumerate(stalling(0.1, 4, 40), 1)
        ),
        "".join(line.replace("\n", " step_time: 0.1s\n") for line in timed(stalling(0.1, 4, 40))),
    ],
    ids=["clock", "every fifth step", "whole seconds", "printed time", "a printed time that leaves it out"],
)
def test_a_recurring_stall_counts_and_is_named(log):
    found = report(log)
    steps = found["steps"]
    assert (steps["seconds_per_step"], steps["seconds_left"]) == pytest.approx((0.19, 152), rel=0.1)
    assert steps["typical_seconds_per_step"] == pytest.approx(0.1, rel=0.1)
    assert (steps["stall"]["every"], steps["stall"]["seconds"]) == (40, pytest.approx(4, abs=1))
    assert steady_step_time(read(log)).seconds == steps["seconds_per_step"]


@pytest.mark.parametrize(("period", "seconds"), [(7, 0.1 + 4 / 7), (3000, 0.1 + 4 / 3000)])
def test_stalls_count_in_a_log_that_is_thinned(period, seconds):
    steps = report("".join(timed(stalling(0.1, 4, period, 30_000))))["steps"]
    assert steps["seconds_per_step"] == pytest.approx(seconds, rel=0.03)


@pytest.mark.parametrize(
    "seconds",
    [[0.5] * 60 + [900] + [0.5] * 60, stalling(0.5, 20, 5, 20) + [0.5] * 99, [0.1] * 99 + [0.5] * 60],
    ids=["once", "only at first", "slower for good"],
)
def test_these_stalls_do_not_recur(seconds):
    steps = report("".join(timed(seconds)))["steps"]
    assert (steps["seconds_per_step"], steps["stall"]) == (pytest.approx(0.5), None)


def test_uneven_steps_count_in_full_but_name_no_stall():
    seconds = [random.Random(n).choice([0.1] * 5 + [2.0]) for n in range(400)]
    steps = report("".join(timed(seconds)))["steps"]
    assert (steps["seconds_per_step"], steps["stall"]) == (pytest.approx(sum(seconds) / 400, rel=0.05), None)


def counted(log):
    """The probe counts a step every 0.1 s, and 4 s more after every 40th. The log has a line for each 20."""
    run, ends = read(log), list(accumulate(stalling(0.1, 4, 40)))
    run.job = Job(["python"], "/job", 0)
    lines = log.splitlines(keepends=True)
    run.job.clock = [Tick(ends[20 * n - 1], n, len("".join(lines[:n]))) for n in range(1, len(lines) + 1)]
    counts = [StepCount(ends[n], n + 1, 0.1) for n in (*range(0, 200, 10), 199)]
    run.counted_steps[ProcessId("host", 7)] = CountedSteps(None, counts, counts[0])
    return report_object(run)["steps"]


def test_the_probes_count_gives_the_rate_of_a_job_that_prints_nothing():
    steps = counted("")
    assert (steps["step"], steps["seconds_per_step"], steps["stall"]["every"]) == (200, pytest.approx(0.18, 0.01), 40)
    assert steps.keys() == counted(loop("step {n} loss 2.5", range(20, 201, 20))).keys()


def test_the_rate_is_in_the_logs_own_steps_where_batches_are_accumulated():
    assert counted(loop("step {n} loss 2.5", range(80, 801, 80)))["seconds_per_step"] == pytest.approx(0.045, rel=0.1)


def test_a_bars_average_over_a_compile_is_not_the_rate():
    log = "".join(
        f"\r 1%|  | {n}/900 [01:{n // 10:02}<09:00, {n / (60 + n / 10):5.2f}it/s, loss=1.0]" for n in range(1, 300)
    )
    assert report(log)["steps"]["seconds_per_step"] == pytest.approx(0.1, rel=0.05)
    assert report(log[: log.index("\r 1%|  | 9/")])["steps"]["seconds_per_step"] is None


@pytest.mark.parametrize(
    ("line", "seconds"),
    [
        ("step {n} loss 1.0 | elapsed time per iteration (ms): 250.0", 0.25),
        ("step {n} loss 1.0 | 4.00 it/s", 0.25),
        ("step {n} loss 1.0 | elapsed: {n}.0s", 1),
        ("step {n} loss 1.0 time: 0.25 data_time: 0.01", 0.25),
        ("step {n} loss 1.0 took 12.5s", None),
        ("step {n} loss 1.0 update_s:0.02 data_s:0.4", None),
        ("step {n} loss 1.0 timing_s/update_actor:5.5 - timing_s/step:41.5", 41.5),
        ("eta: 2 days, {clock}  iter: {n}  loss: 1.0  time: 0.25  data_time: 0.01", 0.25),
        ("step {n} loss 1.0 | 4000 tok/s", None),
    ],
)
def test_a_printed_time_is_used_only_if_it_says_what_it_is_of(line, seconds):
    assert report(loop(line))["steps"]["seconds_per_step"] == pytest.approx(seconds)


def test_the_recorders_clock_times_a_log_that_prints_none():
    lines = loop("step {n} loss 2.5", range(2, 12)).splitlines(keepends=True)
    times = [0, 50, 100, 150, 200, 250, 255, 260, 265, 270]
    run = read("".join(lines))
    run.job = Job(["python"], "/job", 0)
    run.job.clock = [Tick(time, n, len("".join(lines[:n]))) for n, time in enumerate(times, 1)]
    run.job.marks = [Mark(time - 45, "compile", "forward", time - 1) for time in times[1:6]]
    assert steady_step_time(run).seconds == 5


def test_a_few_seconds_of_quick_steps_have_a_rate():
    lines = loop("step {n} loss 2.5", range(10, 1010, 10)).splitlines(keepends=True)
    run = read("".join(lines))
    run.job = Job(["python"], "/job", 0)
    run.job.clock = [Tick(n / 25, n, len("".join(lines[:n]))) for n in range(25, 101, 25)]
    assert steady_step_time(run).seconds == pytest.approx(0.004)


def test_a_lasting_slowdown_warns_and_names_the_recompile_before_it():
    lines = timed([0.5] * 60 + [20] + [1.5] * 30)
    assert said("".join(lines)) == "3.0× slower since step 60: 1.5 s/it, from 2 it/s"
    assert said("".join([*lines[:60], RECOMPILE, *lines[60:]])).endswith("after a recompile at model.py:88")
    assert "recompile" not in said("".join([*lines[:9], RECOMPILE, *lines[9:]]))


@pytest.mark.parametrize(
    "seconds",
    [
        [0.5] * 60 + [60, 0.5],
        [0.5] * 60 + [1.5] * 30 + [0.5] * 30,
        [0.5] * 60 + [0.8] * 30,
        ([0.5] * 40 + [1.5] * 20) * 3,
        [9, 5, 3, 2] + [0.5] * 60,
        [random.Random(n).uniform(0.3, 0.9) for n in range(300)],
    ],
    ids=["checkpoint", "over", "slight and brief", "in cycles", "warm-up", "noise"],
)
def test_these_are_no_slowdown(seconds):
    assert alarms("".join(timed(seconds))) == []


def test_printed_memory_that_keeps_rising_warns():
    def memory(level):
        return "".join(f"step {n} loss 2.5 memory: {level(n):.2f}GiB({level(n) / 0.8:.2f}%)\n" for n in range(100))

    assert "by 102 MiB each step: out of memory in about 200 steps" in said(memory(lambda n: 50 + n / 10))
    for level in (lambda n: 50, lambda n: min(55, 50 + n / 10), lambda n: 50 + n % 10, lambda n: 50 + 9 * (n > 60)):
        assert alarms(memory(level)) == []


@pytest.mark.parametrize(
    ("log", "ended"),
    [
        (loop("step {n}/60 loss {loss}"), True),
        (loop("step {n}/60 loss {loss}", range(60)), True),
        (loop("step {n}/60 loss {loss} epoch 1"), True),
        (epochs(2, lambda e: loop(f"Epoch {e - 1}/2 ━━ {{n}}/60 0:00:04 • 0:00:00 loss: 2.5")), False),
        (loop("step {n}/61 loss {loss}"), False),
        (epochs(3, lambda e: bars(60, f"Epoch {e}/3", "loss={loss}") + "\n"), True),
        (epochs(2, lambda e: bars(60, f"Epoch {e}/3", "loss={loss}") + "\n"), False),
        (epochs(2, lambda e: bars(60, f"Epoch {e}", "loss={loss}") + "\n"), False),
    ],
)
def test_a_log_that_ends_at_its_last_step_says_so(log, ended):
    headline = report(log)["headline"]
    assert ("ends at its last step" in headline, "does not say how" in headline) == (ended, not ended)


def test_a_comparison_gets_step_times():
    assert steady_step_time(read("".join(timed([30] + [0.5, 0.7] * 20))))[:2] == pytest.approx((0.6, 0.1))
    assert steady_step_time(read("25.0 it/s\n")) == (0.04, None, 1)

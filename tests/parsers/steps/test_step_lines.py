"""The step, total and loss of many ways to print them; and logs that only look like a training."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_kit import read
from steps_kit import NOT_TRAININGS, TRAININGS, bars, clock, epochs, loop, reached, report

from inductop.parsers.steps.lines import counter_of, read_line

EVERY_LOG = [*(log for log, _ in TRAININGS.values()), *NOT_TRAININGS.values()]


@pytest.mark.parametrize("name", TRAININGS)
def test_a_training_is_read(name):
    log, total = TRAININGS[name]
    assert reached(log) == (60, total, 2.5)


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("***** Running training *****\n  Num examples = 9,600\n" + bars(500), (60, 500, None)),
        ("Epoch  gpu_mem  box  obj  size\n" + loop(" {n}/99  6.0G  0.08  0.03  640"), (60, 99, None)),
        (loop("loss: {loss}", range(30_000), lambda n: n % 7 + 0.5), (30_000, None, 4.5)),
    ],
    ids=["announced bar", "table without a loss", "many losses without a counter"],
)
def test_thin_progress_counts(log, expected):
    assert reached(log) == expected


@pytest.mark.parametrize("name", NOT_TRAININGS)
def test_other_counting_is_no_training(name):
    assert reached(NOT_TRAININGS[name]) is None


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (loop("[1/25][{n}/500] Loss_D: 1.0 Loss_G: {loss}"), (60, 500, None)),
        (loop("[epoch: 1, iter: {n}, lr:(1.0e-04,)] pix: {loss}"), (60, None, None)),
        (bars(500, "   3/100   3.61G   1.482   1.812   332   640"), (60, 500, None)),
        (loop("{{'loss': {loss}, 'epoch': 0.{n}}}"), (0.6, None, 2.5)),
        (loop("step:{n}00 loss:9.0", range(2, 10, 2)) + "step:1K loss:2.5\n", (1000, None, 2.5)),
    ],
    ids=["two losses", "unnamed loss", "table row", "trainer without a bar", "thousands"],
)
def test_what_is_not_clear_is_left_out(log, expected):
    assert reached(log) == expected


def test_figures_have_their_units_and_phases():
    line = "step 5 | loss 2.5 | 300.5 ms | 40.2% bf16 MFU | 1,200 tok/s | memory: 2GiB(50%) | Val: loss 3 acc=0.5"
    [reading] = read_line(line)
    assert {figure.name: value for figure, value in zip(reading.form.figures, reading.values, strict=True)} == {
        "loss": 2.5,
        "time": 0.3005,
        "MFU": 40.2,
        "tok/s": 1200,
        "memory": 2 << 30,
        "memory share": 50,
        "validation loss": 3,
        "validation acc": 0.5,
    }


def test_names_that_differ_only_in_a_digit_stay_apart():
    names = [read_line(f"step 1 top{k} 0.5")[0].form.figures[0].name for k in (1, 5, 1)]
    assert names == ["top1", "top5", "top1"]


def test_a_counter_is_named_and_ordered():
    first, second = (counter_of(f"Epoch {epoch}, step {step}/9 loss 1.0\n") for epoch, step in ((1, 8), (2, 0)))
    assert first[0] == second[0]
    assert first[1] < second[1]
    assert counter_of("saved the model") is None


def test_steps_are_counted_through_epochs():
    steps = report(epochs(3, lambda e: bars(60, f"Epoch {e}/5", "loss={loss}", range(0, 41, 2)) + "\n"))["steps"]
    assert (steps["epoch"], steps["epochs"], steps["step"]) == (3, 5, 40)
    assert steps["seconds_left"] == pytest.approx((20 + 2 * 60) / 2)


@given(st.lists(st.sampled_from(EVERY_LOG), min_size=1, max_size=4), st.lists(st.floats(0, 1), max_size=30))
def test_any_cutting_gives_the_same_steps(logs, cuts):
    log = "".join(logs).encode()
    assert read(log, [int(cut * len(log)) for cut in cuts]) == read(log)


WORDS = st.text("abcdxyzABQ", min_size=1, max_size=8)
FIELDS = st.one_of(WORDS, st.sampled_from(["{clock}", "2027-01-01 {clock}", "Jan 01 {clock}", "#{count}", "{level}"]))
BRACKETS = st.sampled_from(["[%s]", "<%s>", "(%s)", "%s |", "%s >", "@%s"])
PREFIXES = st.lists(st.builds(str.__mod__, BRACKETS, FIELDS), min_size=1, max_size=3).map(" ".join)


def under(prefix, log):
    return [
        f"{prefix.format(clock=clock(n), count=n, level=('out', 'err')[n % 2])} {line}\n"
        for n, line in enumerate(log.rstrip("\n").split("\n"))
    ]


@given(st.sampled_from(EVERY_LOG), PREFIXES)
def test_a_prefix_that_we_have_never_seen_changes_nothing(log, prefix):
    assert reached("".join(under(prefix, log))) == reached(log)


@given(
    st.sampled_from([log for log in EVERY_LOG if "\r" not in log and "pid=" not in log and "rank=" not in log]),
    st.sampled_from(["[default%d]:", "[rank%d]:", "[1,%d]<stderr>:", "%d:", "(Worker pid=7%d)"]),
    st.integers(2, 4),
    st.integers(),
)
def test_ranks_that_print_the_same_steps_are_one_series(log, tag, count, seed):
    ranks = [under(tag % rank, log) for rank in range(count)]
    turns = [rank for rank, own in enumerate(ranks) for _ in own]
    random.Random(seed).shuffle(turns)
    queues = [iter(own) for own in ranks]
    assert reached("".join(next(queues[rank]) for rank in turns)) == reached(log)

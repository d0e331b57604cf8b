"""Long logs: every value is read, and few lines are kept."""

import io
import random
from csv import DictReader
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from json_kit import report_object
from log_kit import read, started, table
from steps_kit import bar, loop, reached, report

from inductop.analysis.steps.trainings import training_of
from inductop.cli.reports.as_steps_csv import write_steps
from inductop.model.place import Source
from inductop.model.run import Run
from inductop.parsers.scanner import Scanner
from inductop.parsers.steps import reader, thinning
from inductop.views.summary import summarise

STEPS = 60_000


def long_log(loss=lambda n: "2.5", ranks=1):
    return "".join(f"[rank{n % ranks}]: step {n // ranks} | loss {loss(n // ranks)} | lr 1e-4\n" for n in range(STEPS))


def test_a_long_log_is_thinned_and_its_points_keep_their_lines():
    run = read(long_log())
    samples = run.steps[0].settled + run.steps[0].newest
    assert len(samples) < STEPS / 5
    assert run.steps[0].thinned
    assert all(sample.line == sample.step + 1 for sample in samples)
    assert samples[-1].step == STEPS - 1


@pytest.mark.parametrize(
    "after",
    ["compiling\n" * 30_000, loop("Eval step {n}/9000 loss 9.0", range(9000)), table(("mm", 0.01)) * 500],
    ids=["other output", "validation", "tables"],
)
def test_the_newest_step_is_read_whatever_follows_it(after):
    assert reached(long_log() + after) == (STEPS - 1, None, 2.5)


@pytest.mark.parametrize("value", ["nan", "NaN", "inf", "\x1b[31mnan\x1b[0m"])
def test_a_single_value_that_is_not_finite_is_found(value):
    found = report(long_log(lambda n: value if n == 43_210 else "2.5"))
    assert [(each["step"], each["line"]) for each in found["steps"]["not_finite"]] == [(43_210, 43_211)]
    assert (found["status"], found["steps"]["not_finite_since"]) == ("no-failure-seen", None)
    assert found["warnings"][0].endswith("at step 43,210, log line 43211")


@pytest.mark.parametrize(("ranks", "since"), [(1, 21_007), (1, STEPS - 6), (8, 5_003)])
def test_the_first_of_many_is_exact_and_the_rest_are_not_all_kept(ranks, since):
    run = read(long_log(lambda n: "nan" if n >= since or n == since - 40 else "2.5", ranks))
    found = report_object(run)
    assert (found["status"], found["steps"]["not_finite_since"]) == ("failed", since)
    assert len(run.steps[0].settled) < STEPS / 5


def test_a_bar_that_never_ends_its_line_is_read_all_through():
    losses = ("nan" if n == 9_000 or n >= 15_001 else "2.5" for n in range(20_000))
    steps = report("".join(bar(n, 30_000, postfix=f"loss={loss}") for n, loss in enumerate(losses)))["steps"]
    assert (steps["step"], steps["not_finite_since"], steps["not_finite"][0]["step"]) == (19_999, 15_001, 9_000)


@pytest.mark.parametrize("count", [400, 6000])
def test_steps_that_begin_after_much_other_output_are_charted_from_their_first(count):
    training = training_of(read("compiling\n" * 500_000 + loop("step {n} loss 2.5", range(count))))
    steps = [value.step for value in training.series(training.loss)]
    assert steps[0] == 0
    assert max(after - before for before, after in pairwise(steps)) < count / 20


def test_rare_validation_lines_survive_thinning():
    log = "".join(f"step {n} loss 2.5 lr 0.001\n" + ("" if n % 5000 else "val_loss 3.0\n") for n in range(1, STEPS))
    training = training_of(read(log))
    [figure] = [figure for figure in training.figures if figure.validation]
    assert [value.step for value in training.series(figure)] == list(range(5000, STEPS, 5000))


def test_a_long_table_is_read_to_its_end():
    rows = "".join(f"{n},{'nan' if n >= 50_003 else 2.5},0.001\n" for n in range(STEPS))
    steps = report("step,loss,lr\n" + rows)["steps"]
    assert (steps["step"], steps["not_finite_since"], steps["thinned"]) == (STEPS - 1, 50_003, False)


SPIKED = {
    "named": ("", lambda n, loss, norm: f"[rank{n % 2}]: step {n} | loss {loss} | grad_norm {norm} | {n % 9},100 tok/s\n"),
    "coloured": ("", lambda n, loss, norm: f"\x1b[31mstep: {n:6} \x1b[32mloss: \x1b[1m{loss:7} \x1b[0mgrad_norm: {norm}\n"),
    "bar": ("", lambda n, loss, norm: bar(n, 30_000, postfix=f"loss={loss}, grad_norm={norm}")),
    "apart": ("", lambda n, loss, norm: f"step {n}/30000\nloss = {loss}, grad_norm = {norm}\n"),
    "table": ("other\n" * 99_000 + "step  loss  grad_norm\n", lambda n, loss, norm: f"{n}  {loss}  {norm}\n"),
    "free text": ("", lambda n, loss, norm: f"step {n} ({str(n).translate(LETTERS)}) | loss {loss} | grad_norm {norm}\n"),
}  # fmt: skip
LETTERS = str.maketrans("0123456789", "bcdghjkqwz")


@pytest.mark.parametrize("shape", SPIKED)
def test_a_spike_of_one_step_is_charted_at_its_step(shape):
    chance, (head, line) = random.Random(1), SPIKED[shape]
    losses, norms = ([round(chance.uniform(2, 2.1), 4) for _ in range(20_000)] for _ in range(2))
    losses[12_345], losses[15_001], norms[9_876] = 50.5, 0.25, 700.5
    training = training_of(read(head + "".join(map(line, range(20_000), losses, norms))))
    loss, norm = (training.series(figure, 400) for figure in list(training.figures)[:2])
    assert training.count(training.loss) < 12_000
    assert [(value.step, value.value) for value in loss if not 2 <= value.value <= 2.1] == [
        (12_345, 50.5),
        (15_001, 0.25),
    ]
    assert [value.step for value in norm if value.value > 3] == [9_876]


def test_an_export_has_every_step():
    run, scanner = started()
    run.steps_for = "export"
    scanner.feed(long_log(lambda n: n / 8, ranks=4).encode())
    scanner.finish()
    write_steps(run, stream := io.StringIO())
    rows = [row for row in DictReader(stream.getvalue().splitlines()) if row["name"] == "loss"]
    assert [(int(row["step"]), float(row["value"])) for row in rows] == [(n, n / 8) for n in range(STEPS // 4)]


def test_a_summary_keeps_fewer_lines_and_says_the_same():
    log = long_log(lambda n: "nan" if n >= 7_003 else "2.5", ranks=8)
    run = Run(sources=[Source("job.log")], steps_for="summary")
    scanner = Scanner(run, 0)
    scanner.feed(log.encode())
    scanner.finish()
    charted = read(log)
    assert len(run.steps[0].settled) < len(charted.steps[0].settled) / 3
    assert summarise(run, None) == summarise(charted, None)


def test_past_its_limits_a_log_is_sampled_and_says_so_but_misses_no_nan(monkeypatch):
    monkeypatch.setattr(reader, "EVERY_LOSS_STEPS", 10_000)
    assert not report(long_log(ranks=8))["steps"]["thinned"]
    steps = report(long_log(lambda n: "nan" if n == 43_210 else "2.5") + "other output\n" * 9000)["steps"]
    assert (steps["thinned"], steps["step"], steps["not_finite"][0]["step"]) == (True, STEPS - 1, 43_210)


def test_each_table_is_read_by_its_own_header():
    log = "step,loss,lr\n" + loop("{n},9.0,0.001") + "step,lr,loss\n" + loop("{n},0.001,{loss}", range(20, 70, 10))
    assert reached(log) == (60, None, 2.5)


def test_a_heading_is_heeded_in_a_long_log():
    log = "".join(f"step {n}/90000\nloss = 2.5\n" for n in range(STEPS))
    assert reached(log + "*** Eval results ***\nloss = 9.0\n") == (STEPS - 1, 90_000, 2.5)


def test_a_redraw_shows_at_once_but_half_a_line_does_not():
    run, scanner = started()
    scanner.feed(loop("step {n} loss {loss}").encode() + b"step 70 loss 2")
    assert training_of(run).step == 60
    scanner.feed(b".25\n")
    assert training_of(run).step == 70
    run, scanner = started()
    for n in (1, 2, 3):
        scanner.feed(bar(n, 9, postfix="loss=1.0").encode())
    assert training_of(run).step == 3
    scanner.feed(bar(4, 9, postfix="loss=1.25").encode()[:-3])
    assert training_of(run).step == 3


PARTS = [
    loop("step {n} loss {loss}", range(300)),
    loop("step {n} loss nan grad_norm inf", range(300, 400)).replace("\n", "\r\n"),
    "".join(bar(n, 300, postfix="loss=\x1b[1m1.5\x1b[0m" if n % 97 else "loss=nan") for n in range(300)),
    "".join(f"{bar(n, 900)}\r{{'loss': 1.5, 'epoch': 0.{n}}}\nval_loss 2.0\n" for n in range(100)),
    "x" * 70_000 + " step 1 loss nan\n",
    "still waiting for rank 1\n" * 9,
    "other output\n" * 900,
    "step,loss,lr\n" + loop("{n},{loss},0.001", range(400)),
    loop("step {n}\nloss {loss}\nEvaluating...\nloss 9.0", range(200)),
]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(PARTS), min_size=2, max_size=8), st.lists(st.floats(0, 1), max_size=40))
def test_thinning_does_not_depend_on_how_the_log_was_cut(parts, cuts):
    log = "".join(parts).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thinning, "_KEPT_WHOLE", 100)
        patch.setattr(reader, "EVERY_LOSS_STEPS", 700)
        patch.setattr(reader, "_SMALLEST_BLOCK", 4096)
        assert read(log, [int(cut * len(log)) for cut in cuts]) == read(log)


def test_what_is_concluded_does_not_depend_on_when_it_was_asked():
    log = long_log(lambda n: "nan" if n > 50_000 else "2.5", ranks=2).encode()
    run, scanner = started()
    for start in range(0, len(log), 300_000):
        scanner.feed(log[start : start + 300_000])
        report_object(run)
    scanner.finish()
    assert report_object(run) == report(log)

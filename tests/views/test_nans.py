"""What is said of the NaNs that the probe reports."""

from pathlib import Path

import pytest
from inside_kit import fed, text_of
from screen_kit import asynchronous, watching

from inductop.analysis.verdict import judge
from inductop.cli.reports.as_json import report_data
from inductop.model.job import Ending
from inductop.model.run import Run
from inductop.runner.logs.monitor import Monitor
from inductop.views.headline import headline
from inductop.views.nans import nan_pane
from inductop.views.sheet.cells import ViewOptions

ON_A_GPU = Path(__file__).parent.parent / "saved" / "nan"
CHECKED = {"kind": "nan search", "has_checked": True}
OVER = {"kind": "nan over", "number": 1, "log_bytes": 0}
FRAMES = [["/job/train.py", 58, "<module>", "loss = model(x)"], ["/job/model.py", 30, "forward", "y = x.log()"]]


def tensor(low, high, dtype="float32"):
    return {"dtype": dtype, "shape": [2, 3], "low": low, "high": high, "nans": 0, "infs": 0}


def op(name="log", inputs=(), **fields):
    inputs = list(inputs) or [tensor(-0.5, 2)]
    return {"op": name, "module": "blocks.3", "module_class": "Block", "frames": FRAMES, "inputs": inputs, **fields}


def nan(**fields):
    found = {"step": 30, "phase": "forward", "replay": "found", "only_compiled": False, "start": op()}
    return {"kind": "nan", "number": 1, "log_bytes": 0, **found, **fields}


def on_rank(rank, **fields):
    return nan(rank=rank, pid=10 + rank, **fields)


def ended(*records):
    run = fed(*records)
    run.job.ending = Ending(2, 0)
    return run


def said(run):
    return headline(run, ViewOptions())


def origin_in(run):
    return report_data(run, ViewOptions())["nan_origin"]


def test_one_that_lasts_fails_the_run_and_leads_the_verdict_even_at_exit_code_0():
    run = ended(CHECKED, nan())
    head = said(run)
    assert (judge(run).status, head.label.text) == ("failed", "✗ FAILED")
    assert head.text == "NaN began at step 30, in the forward pass of blocks.3: log, model.py:30"
    assert "its input: fp32 -0.5 to 2" in head.facts
    assert nan_pane(run, ViewOptions()).rows[0].edit == ("/job/model.py", 30)


def test_one_that_the_job_got_past_or_that_a_test_made_does_not_fail_the_run():
    survived = ended(CHECKED, nan(), OVER)
    assert (judge(survived).status, said(survived).label.tone) == ("passed", "warn")
    assert said(survived).text.endswith("model.py:30; the job got past it")
    assert judge(ended(CHECKED, nan(test="test_masks"))).status == "passed"


def test_no_finding_is_told_from_no_search():
    assert origin_in(Run()) is None
    assert "--find-nan has seen none" in said(ended(CHECKED)).facts
    assert said(ended({**CHECKED, "has_checked": False})).warnings == ["--find-nan saw no loss or output to check"]


def test_what_was_known_before_the_replay_stands_until_it_finishes():
    early = nan(replay="under way", only_compiled=None, start={"frames": FRAMES[:1]})
    assert (origin_in(fed(early))["op"], origin_in(fed(early))["code_line"]) == (None, 58)
    assert "its replay has not finished" in text_of(nan_pane(fed(early), ViewOptions()))
    assert origin_in(fed(early, nan()))["op"] == "log"


def test_a_rank_is_named_only_if_its_evidence_differs_from_the_others():
    unknown = {"phase": "backward", "replay": "finite", "start": None, "gradients": {"bad": 4, "last": "stem.bias"}}
    assert origin_in(fed(on_rank(0, **unknown), on_rank(1, phase="backward")))["rank"] == 1
    both = fed(on_rank(0, **unknown), on_rank(1, **unknown))
    assert origin_in(both)["rank"] is None
    assert "4 weights got a bad gradient; the last in the model is stem.bias" in text_of(nan_pane(both, ViewOptions()))


def test_a_float16_gradient_that_overflows_and_is_skipped_is_some_scalers_doing():
    overflow = nan(phase="backward", start=op("mm", [tensor(0, 6e4, "float16")], value="inf", in_backward=True))
    assert origin_in(fed(overflow, OVER)) is None
    assert origin_in(fed(overflow))["op"] == "mm"


def test_in_a_model_that_is_all_a_librarys_the_line_is_the_librarys():
    frames = [FRAMES[0], ["/env/site-packages/transformers/modeling_llama.py", 66, "forward", ""]]
    assert origin_in(fed(nan(start=op(frames=frames))))["code_line"] == 66
    assert origin_in(fed(nan(phase="batch", start={"frames": frames[1:]})))["path"] is None  # Trainer made the call


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({}, "the input of log reaches -0.5"),
        ({"start": op("sqrt", value="inf", in_backward=True), "phase": "backward"}, "the gradient of sqrt is infinite"),
        ({"start": op("sqrt"), "phase": "backward"}, "masking its result does not mask its gradient"),
        ({"start": op("_softmax"), "overflow": op("masked_fill", value="mask")}, "a row is masked whole"),
        ({"start": op("div"), "overflow": op("mm", [tensor(1, 900, "float16")], value="inf")}, "use bfloat16"),
        ({"start": op("div", [tensor(0, 1), tensor(0, 4)])}, "the divisor may be 0"),
        ({"start": op("Adam"), "phase": "optimizer", "settings": {"eps": "0"}}, "leave eps above 0"),
        ({"start": {"frames": FRAMES}, "only_compiled": True}, 'backend="aot_eager"'),
    ],
)
def test_the_advice_follows_the_op(fields, advice):
    assert advice in said(ended(nan(**fields))).advice


def test_an_op_with_no_known_fault_gets_no_advice():
    assert said(ended(nan(start=op("linalg_cholesky_ex")))).advice is None


def test_the_checkpoint_to_resume_from_goes_by_the_origin_and_not_by_the_last_printed_loss():
    with Monitor([str(ON_A_GPU)], follow=False) as monitor:
        head = said(monitor.read_all())
    assert head.advice.endswith("resume from a checkpoint saved before step 241")
    assert not any("last good" in fact for fact in head.facts)


@asynchronous
async def test_a_real_run_opens_on_the_origin_one_key_from_its_code():
    async with watching(ON_A_GPU, until="NaN began at step 241, in the forward pass of blocks.2.router") as screen:
        await screen.sees("▸ ✗ model.py:15  mul in blocks.2.router (Router) gave NaN")
        await screen.sees("before it, model.py:14  log")
        assert "--find-nan --" not in screen.text
        await screen.press("e")
        await screen.sees("/workspace/gpt/model.py is not on this machine")
        await screen.press("enter")
        await screen.sees("x, entropy = block(x)")

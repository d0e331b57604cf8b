"""The advice for an OOM follows where it happened, and only then how full the card is."""

import pytest
from json_kit import report_object
from log_kit import oom, read

from inductop.analysis.advice.oom import diagnose

LIB = "/v/site-packages"


def raised_in(message, *frames):
    stack = "".join(f'  File "{path}", line 7, in {function}\n    {code}\n' for path, function, code in frames)
    return (
        f'Traceback (most recent call last):\n  File "/job/a.py", line 1, in <module>\n    main()\n{stack}{message}\n'
    )


def diagnosis(log):
    run = read(log)
    return diagnose(run.ooms[-1], run)


LOADING = f"{LIB}/torch/serialization.py", "default_restore_location", "fn(storage)"
MOVING = f"{LIB}/torch/nn/modules/module.py", "_apply", "fn(param)"
EVALUATING = f"{LIB}/transformers/trainer.py", "evaluation_loop", "all_preds.add(logits)"


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([LOADING], "loading a checkpoint"),
        ([(f"{LIB}/safetensors/torch.py", "load_file", "f.get_tensor(k)")], "loading a checkpoint"),
        ([(f"{LIB}/torch/_higher_order_ops/flex_attention.py", "sdpa_dense", "q @ k")], "unfused attention"),
        ([EVALUATING, (f"{LIB}/transformers/trainer_pt_utils.py", "nested_concat", "cat(a)")], "gathered predictions"),
        ([("/job/a.py", "score", "logits = torch.cat(all_logits)")], "gathered predictions"),
        ([MOVING], "the model's size"),
        ([(f"{LIB}/torch/optim/adam.py", "_init_group", "zeros_like(p)")], "the model's size"),
        ([EVALUATING, ("/job/model.py", "forward", "torch.cat(heads)")], "simply full"),
    ],
)
def test_the_place_outranks_a_full_card(frames, cause):
    found = diagnosis(raised_in(oom(), *frames))
    assert (found.cause, "smaller batch" in found.advice) == (cause, cause == "simply full")


def test_the_place_needs_no_figures_and_gives_way_to_another_process():
    assert "map_location" in diagnosis(raised_in("RuntimeError: CUDA error: out of memory", LOADING)).advice
    assert diagnosis(raised_in(oom(process="9.00 GiB", allocated="8.00 GiB"), MOVING)).cause == "another process"


def test_a_card_that_is_nearly_all_tensors_is_not_fragmented():
    assert diagnosis(raised_in(oom(allocated="75.50 GiB", cached="2.00 GiB"))).cause == "simply full"
    fragmented = oom(allocated="70.00 GiB", cached="7.00 GiB")
    assert diagnosis(raised_in(fragmented)).advice.endswith("expandable_segments:True")
    already = fragmented.partition("If reserved")[0] + "expandable_segments is enabled. If instead"
    assert "expandable already" in diagnosis(raised_in(already)).advice


def failures(*errors):
    reports = "".join(
        f"____ test_{n} ____\nt.py:9: in test_{n}\n    f()\nE   {error}\n" for n, error in enumerate(errors)
    )
    return f"=== test session starts ===\n=== FAILURES ===\n{reports}=== {len(errors)} failed in 1.00s ===\n"


def test_ooms_after_a_failed_test_are_put_down_to_it():
    log = failures("ValueError: bad head size", oom(), oom())
    assert diagnosis(log).cause == "a failed test"
    assert report_object(read(log))["headline"].startswith("ValueError in test_0")
    assert diagnosis(failures(oom(), "ValueError: bad head size")).cause == "simply full"
    assert diagnosis(failures("ValueError: bad", oom("90.00 GiB"))).cause == "one huge request"

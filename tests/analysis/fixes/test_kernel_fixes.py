"""Fixes for a busy GPU, from what the probe recorded of small transformers on an H100."""

import gzip
import json

import pytest
from inside_kit import ANSWERS, fed, text_of

from inductop.analysis.fixes.kernels import kernel_fixes
from inductop.analysis.kernels import all_matmul_work, idle_share, latest_profiles, seconds_by_kind, uses
from inductop.model.job import Gpu
from inductop.views.as_data.kernels import kernels_data
from inductop.views.kernels import kernels_pane
from inductop.views.sheet.cells import ViewOptions

ON_A_GPU = {"kind": "memory", "device": 0, "bytes": [1, 1, 1]}


def records(name):
    return [json.loads(line) for line in gzip.decompress((ANSWERS / f"h100-{name}.jsonl.gz").read_bytes()).splitlines()]


def run_of(*records, card="NVIDIA H100 80GB HBM3"):
    run = fed(ON_A_GPU, *records)
    run.job.gpus = [Gpu("GPU-0", 0, card, 80 << 30)]
    return run


def changed(name, kind, /, **fields):
    return [{**record, **fields} if record["kind"] == kind else record for record in records(name)]


def without_profile(records):
    return [record for record in records if record["kind"] != "kernels"]


@pytest.mark.parametrize(
    ("name", "kind", "ms_before", "ms_after"),
    [
        ("fp32", "float32", 269, 38.7),
        ("attention", "attention", 96, 38.7),
        ("optimizer", "optimizer", 27, 19),
        ("healthy", "not-compiled", 38.7, 31.8),
        ("compiled-attention", "attention", 44.6, 31.8),
    ],
)
def test_the_gain_is_near_the_one_that_the_fix_really_brought(name, kind, ms_before, ms_after):
    (fix,) = kernel_fixes(run_of(*records(name)))
    assert (fix.kind, fix.user_frame.path) == (kind, "/job/train.py")
    assert fix.share == pytest.approx(1 - ms_after / ms_before, abs=0.1)
    assert fix.seconds > 0


def test_a_compiled_job_in_bf16_with_fused_attention_and_optimizer_gets_none():
    assert list(kernel_fixes(run_of(*records("compiled-healthy")))) == []


@pytest.mark.parametrize("fields", [{"fused": True}, {"can_fuse": False, "name": "Lion"}])
def test_fused_is_advised_only_to_an_optimizer_that_could_be_and_is_not(fields):
    assert "optimizer" not in [fix.kind for fix in kernel_fixes(run_of(*changed("optimizer", "optimizer", **fields)))]


def test_faster_kernels_gain_nothing_where_launching_them_takes_as_long():
    *others, profile = sorted(records("fp32"), key=lambda record: record["kind"] == "kernels")
    profile["kernels"].append(["tiny", 90_000, 1000, None])
    assert list(kernel_fixes(run_of(*others, profile))) == []


def profile_of(*uses):
    """Each use is a kernel's name, its ms, and its operator, shapes and dtype."""
    kernels = [[name, 1, ms * 10**6, None] for name, ms, *_ in uses]
    operators = [
        [position, 1, ms * 10**6, 1, op, shapes, [dtype] * len(shapes), op, False, []]
        for position, (_, ms, op, shapes, dtype) in enumerate(uses)
    ]
    busy_ns = sum(kernel[2] for kernel in kernels)
    facts = {"device": "cuda:0", "watched_ns": busy_ns, "busy_ns": busy_ns, "steps": 1}
    return {"kind": "kernels", **facts, "kernels": kernels, "operators": operators}


@pytest.mark.parametrize(("rows", "inner", "columns", "kinds"), [(512, 64, 512, ["attention"]), (512, 1024, 4096, [])])
def test_compiled_experts_behind_a_routers_softmax_are_not_taken_for_attention(rows, inner, columns, kinds):
    profile = profile_of(
        ("nvjet_a", 10, "aten::bmm", [[8, rows, inner], [8, inner, columns]], "c10::BFloat16"),
        ("nvjet_b", 10, "aten::bmm", [[8, rows, columns], [8, columns, inner]], "c10::BFloat16"),
        ("triton_per_fused__softmax_0", 1, "CompiledFunction", [], ""),
    )
    assert [fix.kind for fix in kernel_fixes(run_of(profile))] == kinds


def test_a_job_that_is_under_autocast_is_not_told_to_use_it():
    shapes = [[4096, 4096], [4096, 4096]]
    profile = profile_of(("nvjet", 10, "aten::mm", shapes, "c10::BFloat16"), ("sgemm", 3, "aten::mm", shapes, "float"))
    (fix,) = kernel_fixes(run_of(profile))
    assert (fix.kind, "autocast" in fix.fix) == ("partly-float32", False)


def test_without_a_profile_what_was_seen_is_listed_without_a_gain():
    fixes = list(kernel_fixes(run_of(*records("sft"))))
    assert [(fix.kind, fix.share) for fix in fixes] == [("float32", None), ("attention", None), ("optimizer", None)]
    assert "changes the numbers" in fixes[0].fix
    in_llama = [["/env/site-packages/transformers/models/llama/modeling_llama.py", 1, "eager_attention_forward"]]
    _, attention, _ = kernel_fixes(run_of(*changed("sft", "forward", stack=in_llama)))
    assert 'attn_implementation="sdpa"' in attention.fix
    assert list(kernel_fixes(run_of(*without_profile(records("healthy"))))) == []
    assert list(kernel_fixes(fed(*records("sft")))) == []  # on a CPU


@pytest.mark.parametrize(
    ("card", "caller", "words"),
    [
        ("Tesla T4", "/job/train.py", "torch.float16), with a GradScaler"),
        ("NVIDIA L4", "/env/site-packages/transformers/trainer.py", "bf16=True in TrainingArguments"),
        ("an unknown card", "/env/site-packages/lightning/pytorch/core/module.py", 'precision="bf16-mixed"'),
    ],
)
def test_the_lower_precision_is_one_that_the_card_has_in_the_frameworks_own_words(card, caller, words):
    seen = changed("fp32", "forward", stack=[[caller, 1, "training_step"]])
    (fix,) = kernel_fixes(run_of(*without_profile(seen), card=card))
    assert words in fix.fix


def test_a_profile_that_fell_in_a_checkpoint_gives_no_fix_and_replaces_no_other():
    copies = [["Memcpy DtoH (Device -> Pageable)", 50, 10**8, None]]
    stalled = {
        "kind": "kernels",
        "time": 2e9,
        "device": "cuda:0",
        "watched_ns": 10**9,
        "busy_ns": 10**8,
        "kernels": copies,
    }
    run = run_of(*records("attention"), stalled)
    assert [profile.steps for profile in latest_profiles(run)] == [4]
    run = run_of(*without_profile(records("attention")), stalled)
    assert "holds no whole step" in text_of(kernels_pane(run, ViewOptions()))
    assert list(kernel_fixes(run)) == []


def test_a_part_of_a_long_step_measures_the_model_but_not_the_optimizer():
    run = run_of(*changed("optimizer", "kernels", steps=0, typical_step_s=10))
    assert [(fix.kind, fix.share) for fix in kernel_fixes(run)] == [("optimizer", None)]
    (fix,) = kernel_fixes(run_of(*changed("fp32", "kernels", steps=0, typical_step_s=10)))
    assert fix.share > 0.8


def test_kernels_are_listed_in_ms_a_step_with_op_shapes_and_line_under_the_share_of_peak():
    run = run_of(*records("healthy"))
    sheet = kernels_pane(run, ViewOptions())
    assert all(words in text_of(sheet) for words in ("711 TFLOP/s, 72% of the card's peak", "4.88 ms", "train.py:45"))
    assert "mm bf16 16384×4096, 4096×1024" in text_of(sheet)
    opened = sheet.rows[0].open(run, ViewOptions())
    assert opened.rows[0].edit == ("/job/train.py", 45)
    (profile,) = kernels_data(run, ViewOptions())["kernels"]["profiles"]
    assert profile["kernels"][0]["ms_a_step"] == pytest.approx(4.88, abs=0.01)
    assert profile["kernels"][0]["ops"][0]["shapes"] == [[16384, 4096], [4096, 1024]]
    unknown = run_of(*records("healthy"), card="an unknown card")
    assert all_matmul_work(latest_profiles(unknown)[0], unknown).share_of_peak is None


def test_a_compiled_models_kernels_have_the_line_of_its_call_and_none_of_generated_code():
    (profile,) = latest_profiles(run_of(*records("compiled-healthy")))
    assert {stack[-1].path for _, use in uses(profile) for stack in use.stacks} == {"/job/train.py"}


def test_an_unfused_optimizers_kernels_are_its_own_and_idle_time_is_of_a_step_without_the_profiler():
    (profile,) = latest_profiles(run_of(*changed("optimizer", "kernels", typical_step_s=0.0289)))
    assert next(iter(seconds_by_kind(profile))) == "optimizer"
    assert idle_share(profile) == pytest.approx(1 - 24.8 / 28.9, abs=0.01)

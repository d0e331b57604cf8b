import json

import pytest
from inside_kit import ANSWERS, fed, text_of

from inductop.analysis.kernel_kinds import kind_of, short_name
from inductop.analysis.kernels import findings, latest_profiles
from inductop.model.kernels import Profile
from inductop.model.run import Run
from inductop.views.as_data.kernels import kernels_data
from inductop.views.kernels import kernels_pane
from inductop.views.sheet.cells import ViewOptions

ASKED = {"kind": "request", "id": "r", "subject": "kernels", "reason": "asked"}


def recorded(name):
    return fed(json.loads((ANSWERS / f"kernels-{name}.jsonl").read_text()))


def profile(busy_ms, calls=100, **kernels_ms):
    kernels = [[name, calls, ms * 10**6, None] for name, ms in kernels_ms.items()]
    return {"kind": "kernels", "device": "cuda:0", "watched_ns": 10**9, "busy_ns": busy_ms * 10**6, "kernels": kernels}


def reply(refusal=None, **who):
    return [{"kind": "heard", **who}, {"kind": "answered", "refusal": refusal, **who}]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_NNT", "matmul"),
        ("triton_tem_fused_addmm_3", "matmul"),
        ("aten::addmm", "matmul"),
        ("triton_tem_fused_flex_attention_0", "attention"),
        ("fmha_cutlassF_bf16_aligned_64x64_rf_sm80", "attention"),
        ("triton_poi_fused__scaled_dot_product_flash_attention_addmm_1", "fused"),
        ("triton_poi_fused_all_reduce_1", "fused"),
        ("sm90_xmma_fprop_implicit_gemm_bf16bf16", "convolution"),
        ("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)", "communication"),
        ("Memcpy HtoD (Pageable -> Device)", "copy"),
        ("GammaBetaBackwardCUDAKernel", "other"),
        ("void flashinfer::norm::RMSNormKernel<8u, __nv_bfloat16>(float*)", "other"),
        ("void flashinfer::BatchPrefillWithPagedKVCacheKernel<Traits>(Params)", "attention"),
        ("void deep_ep::intranode::dispatch<8, 768>(int4*)", "communication"),
        ("fused_moe_kernel", "matmul"),
        ("aten::_foreach_copy_", "copy"),
    ],
)
def test_kinds(name, kind):
    assert kind_of(name) == kind


def test_torchs_general_kernels_are_named_after_their_operation():
    names = [short_name(kernel.name) for kernel in recorded("eager").requests.answers(Profile)[0].kernels]
    assert {"CUDAFunctor_add (vectorized_elementwise)", "sum_functor (reduce)", "Memset (Device)"} <= set(names)
    assert not any("::" in name or "void" in name for name in names)


def test_the_pane_lists_the_longest_first_and_an_inductor_kernel_opens_at_its_source():
    run = recorded("graphs")
    sheet = kernels_pane(run, ViewOptions())
    assert all(words in text_of(sheet) for words in ("26% idle", "matmul 51%", "fused 20%", "17.5%"))
    row = next(row for row in sheet.rows if row.key == "triton_poi_fused_gelu_view_2")
    assert row.edit[0].startswith("/tmp/cache/")
    assert "def triton_poi_fused_gelu_view_2(" in text_of(row.open(run, ViewOptions()))
    assert kernels_pane(run, ViewOptions(sort=2)).rows[0].key.startswith("cudnn_generated")  # the longest call


def test_tuned_matmuls_that_are_a_small_share_are_pointed_out_only_if_something_was_tuned():
    run = fed(profile(990, gemm=99, triton_poi_0=891))
    assert findings(run.requests.answers(Profile)[0], run) == []
    run.tables.append(object())
    assert "only 10% of GPU time" in findings(run.requests.answers(Profile)[0], run)[0].fact


def test_each_rank_answers_or_says_why_not_and_the_launcher_is_left_out():
    ranks = [{"pid": 10 + rank, "rank": rank} for rank in range(3)]
    run = fed(
        ASKED,
        {**profile(500, second=500), **ranks[1]},
        {**profile(900, first=900), **ranks[0]},
        *reply("the job is compiling", **ranks[2]),
        *reply("this torch was built without its profiler"),
    )
    assert [each.rank for each in latest_profiles(run)] == [0, 1]
    shown = text_of(kernels_pane(run, ViewOptions(roomy=True)))
    assert "rank 2 · the job is compiling" in shown
    assert "also rank 1 · cuda:0  50% idle" in shown
    assert "was built" not in shown
    assert kernels_pane(run, ViewOptions(rank=1)).keys == ["second"]


def test_a_launchers_empty_profile_does_not_stand_in_for_ranks_that_declined():
    rank = {"pid": 10, "rank": 0}
    run = fed(ASKED, {**profile(0), "device": "cpu"}, *reply("the job is compiling", **rank))
    assert len(latest_profiles(run)) == 1
    next(each for each in run.requests.processes.values() if each.rank == 0).joined = True
    assert latest_profiles(run) == []


def test_an_empty_pane_says_why():
    def says(run, now=2):
        sheet = kernels_pane(run, ViewOptions(now=now))
        assert sheet.empty
        return text_of(sheet).strip()

    assert says(Run()) == "needs inductop run"
    assert says(fed()) == "p lists the kernels"
    assert says(fed(ASKED, {"kind": "heard"})) == "asking the job…"
    assert says(fed(ASKED, {"kind": "heard"}), now=60) == "no answer came"
    assert says(fed(ASKED, *reply("the job is tuning"))) == "the job is tuning"


def test_a_window_without_kernels_claims_no_idle_share():
    assert kernels_data(fed(profile(0)), ViewOptions())["kernels"]["profiles"][0]["idle_share"] is None

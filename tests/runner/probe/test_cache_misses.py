"""Why real Inductor's caches missed. The graphs are lone matmuls, for which no C++ is built."""

import subprocess
from pathlib import Path

import pytest
from job_kit import isolate, last, launch, reopen, script
from tuning_kit import shown

from inductop.analysis.caches.misses import cache_misses
from inductop.analysis.diff import diff
from inductop.analysis.fixes.caches import cache_fixes
from inductop.analysis.start import start_of
from inductop.views.health import health_pane

# Each case compiles a function of its own, and changes one thing if CHANGED is set.
JOB = """
    import os, shutil, torch, torch._inductor.codecache as codecache
    from torch._dynamo.utils import counters
    from torch._inductor import config
    from unittest import mock
    CHANGED = "CHANGED" in os.environ
    config.fx_graph_cache = True
    config.cpp.vec_isa_ok = False
    def ones(size, **options):
        return torch.ones(size, size, **options)

    def same(x): return x @ x
    torch.compile(same)(ones(2))

    def no_backward(x): return x @ x
    torch.compile(no_backward)(ones(3, requires_grad=True))

    @torch.compiler.allow_in_graph
    def opaque(x): return x @ x
    def partly(x): return opaque(x)
    torch.compile(partly)(ones(17))

    def setting(x): return x @ x
    torch.compile(setting, options={"coordinate_descent_tuning": CHANGED})(ones(5))

    def secret(x): return x @ x
    torch.compile(secret, options={"aot_inductor.output_path": "hunter2" + "!" * CHANGED})(ones(6))

    def shape(x): return x @ x
    torch.compile(shape)(ones(8 if CHANGED else 7))

    def dtype(x): return x @ x
    torch.compile(dtype)(ones(9, dtype=torch.float64 if CHANGED else torch.float32))

    def both(x): return x @ x
    torch.compile(both)(ones(19, dtype=torch.float64) if CHANGED else ones(18))

    def dynamic(x): return (x @ x).view(x.shape[0] * x.shape[1])
    torch.compile(dynamic, dynamic=CHANGED)(ones(21))

    def moved_and_edited(x): return x @ x @ x if CHANGED else x @ x
    with mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=os.path.abspath("new" if CHANGED else "old")):
        torch.compile(moved_and_edited)(ones(22))

    def code(x):
        private_name = x @ x
        return private_name @ x if CHANGED else private_name
    torch.compile(code)(ones(10))

    def custom_pass(x): return x @ x
    uncacheable = {"post_grad_custom_post_pass": lambda graph: None} if torch.__version__ >= (2, 6) else {"freezing": True}
    with config.patch(uncacheable if CHANGED else {}):
        torch.compile(custom_pass)(ones(11))

    def off(x): return x @ x
    with config.patch(force_disable_caches=CHANGED):
        torch.compile(off)(ones(12))

    def guard(x): return x @ x
    def lower(graph):
        size = next(node.meta["val"] for node in graph.nodes if isinstance(node.meta.get("val"), torch.SymInt))
        bool(size < 20)  # as Inductor does when it picks a kernel by a size
    with mock.patch("torch._inductor.compile_fx.view_to_reshape", lambda module: lower(module.graph)):
        torch.compile(guard, dynamic=True)(ones(30 if CHANGED else 13))

    def version(x): return x @ x
    with mock.patch.object(torch, "__version__", "9.1" if CHANGED else "9.0"):
        with mock.patch.object(codecache, "torch_key", lambda: torch.__version__.encode()):
            torch.compile(version, options={"epilogue_fusion": not CHANGED})(ones(14))

    def moved(x): return x @ x
    with mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=os.path.abspath("new" if CHANGED else "old")):
        torch.compile(moved)(ones(15))

    def emptied(x): return x @ x
    with mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=os.path.abspath("emptied")):
        if CHANGED:
            shutil.rmtree("emptied")
        torch.compile(emptied)(ones(16))

    def precision(x): return x @ x
    if CHANGED:
        torch.set_float32_matmul_precision("high")
    torch.compile(precision)(ones(4))
    print(counters["inductor"]["fxgraph_cache_hit"], counters["inductor"]["fxgraph_cache_miss"])
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, tmp_path_factory.mktemp("job"))
        patch.setenv("OMP_NUM_THREADS", "1")
        command, runs = script(JOB), {}
        for name in ("first", "like", "changed"):
            if name == "changed":
                runs["bare"] = subprocess.run(command, capture_output=True, text=True).stdout
                patch.setenv("CHANGED", "1")
            ended = launch(command)
            assert ended.returncode == 0, ended.stderr
            runs[name], runs[f"{name} printed"] = reopen(), ended.stdout
            assert (runs[name].job.probe_gaps, runs[name].faults) == ([], 0)
        runs["keys"] = "".join(path.read_text() for path in last().records_folder.glob("keys-*"))
        runs["folder"] = Path.cwd()
        return runs


def whole_misses(run):
    return [group for group in cache_misses(run) if not group.is_partial]


def test_a_part_that_cannot_be_cached_is_shown_with_its_reason(runs):
    if runs["like"].job.versions["torch"].startswith("2.5"):
        pytest.skip("it has no AOTAutograd cache")
    (group,) = cache_misses(runs["like"])
    assert group.why.startswith("AOTAutograd's part cannot be cached: Unsupported call_function target")


def test_with_no_earlier_run_only_that_is_said(runs):
    assert [group.why for group in whole_misses(runs["first"])] == ["no earlier run to compare with"]
    assert list(cache_fixes(runs["first"])) == []


def test_a_second_like_run_says_nothing(runs):
    assert whole_misses(runs["like"]) == []
    assert list(cache_fixes(runs["like"])) == []
    assert [change for change in diff(runs["first"], runs["like"]).changes if change.name != "compile time"] == []


def test_a_bare_run_hits_the_keys_of_a_watched_one(runs):
    assert runs["bare"] == runs["like printed"] == "18 0\n"


def test_each_change_is_told_apart(runs):
    found = {group.first.frames[-1].function: (group.miss.kind, group.why) for group in whole_misses(runs["changed"])}
    folder, is_old = runs["folder"], runs["changed"].job.versions["torch"].startswith("2.5")
    x = "input 1" if is_old else "x"
    assert found.pop("custom_pass")[0] == "bypass"
    assert found.pop("dynamic")[0] == "shape"
    assert found == {
        "both": ("shape", f"the shape of `{x}` was [18, 18], and is now [19, 19]; the dtype of `{x}` was torch.float32, and is now torch.float64"),
        "moved_and_edited": ("code", f"the traced code changed; the cache folder was {folder}/old, and is now {folder}/new"),
        "precision": ("setting", "`float32_matmul_precision` was highest, and is now high"),
        "setting": ("setting", "`torch._inductor.config.coordinate_descent_tuning` was False, and is now True"),
        "secret": ("setting", "`torch._inductor.config.aot_inductor.output_path` changed"),
        "shape": ("shape", f"the shape of `{x}` was [7, 7], and is now [8, 8]"),
        "dtype": ("shape", f"the dtype of `{x}` was torch.float32, and is now torch.float64"),
        "code": ("code", "the traced code changed"),
        "off": ("off", "the cache is not used: force_disable_caches is on"),
        "guard": ("guard", "a guard of the cached graph failed" + ": it needs size <= 19, and the size is 30" * (not is_old)),
        "version": ("version", "torch was 9.0, and is now 9.1; `torch._inductor.config.epilogue_fusion` was True, and is now False"),
        "moved": ("folder", f"the key is the same, but the cache folder was {folder}/old, and is now {folder}/new"),
        "emptied": ("emptied", f"the key is the same, but the cache in {folder}/emptied was emptied"),
    }  # fmt: skip
    assert all(fix.seconds > 0 and fix.user_frame.path.endswith("job.py") for fix in cache_fixes(runs["changed"]))


def test_a_moved_cache_gets_its_advice_whatever_else_changed(runs, monkeypatch):
    monkeypatch.setattr("inductop.analysis.fixes.caches._MOST_FIXES", 99)
    advice = {fix.user_frame.function: fix.fix for fix in cache_fixes(runs["changed"])}
    assert advice["moved_and_edited"] == advice["moved"] != advice["code"]


def test_diff_lists_the_same_changes(runs):
    changes = {(change.name, change.before, change.after) for change in diff(runs["like"], runs["changed"]).changes}
    assert changes >= {
        ("float32_matmul_precision", "highest", "high"),
        ("the traced code", "", "changed"),
        ("torch", "9.0", "9.1"),
        ("the cache", "had the key", "was emptied"),
        ("the cache", "", "missed"),
    }


def test_no_source_or_secret_is_saved(runs):
    assert "coordinate_descent_tuning" in runs["keys"]
    assert not any(word in runs["keys"] for word in ("hunter2", "private_name", "matmul(", "def forward"))


def test_the_phases_of_a_start_agree_with_torchs_own_times(runs):
    run = runs["first"]
    start = start_of(run)
    seconds = {phase.name: phase.seconds for phase in start.phases}
    compiling = start.seconds - seconds["imports"] - seconds["running"]
    assert compiling >= 0.99 * sum(each.total_s for each in run.health.compilations)
    assert min(seconds.values()) > 0
    assert {phase.name for phase in start.phases if phase.cached} >= {"aot_autograd", "inductor"}
    assert not any(phase.cached for phase in start.phases if phase.name in ("imports", "tracing"))
    assert "a warm cache keeps" in " ".join(shown(health_pane, run, 400))

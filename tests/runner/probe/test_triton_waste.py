"""Tuning that spoils a result or never ends, and the job's own benchmarks, under Triton's interpreter."""

import json
from importlib.metadata import version

import pytest
from job_kit import inductop, isolate, last, launch, reopen, script
from tuning_kit import shown

from inductop.analysis.diff.benchmarks import compare_benchmarks
from inductop.analysis.fixes.tuning import tuning_fixes
from inductop.analysis.tuning.benchmarks import pooled
from inductop.views.autotune import autotune_pane

pytestmark = pytest.mark.skipif(version("triton").startswith(("3.0.", "3.1.")), reason="its timer needs a GPU")

KERNELS = """
    import torch, triton, triton.language as tl
    def bench(call, quantiles):
        call(), call()
        return [0.02] * 3
    def tuned(**options):
        configs = [triton.Config({"BLOCK": block}) for block in (16, 32)]
        return lambda kernel: triton.autotune(configs, key=["n"], do_bench=bench, **options)(triton.jit(kernel))

    def total(x, out, n, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.atomic_add(out, tl.sum(tl.load(x + at, at < n, other=0.0)))
    def copy(x, out, n, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        source = x + at
        tl.store(out + at, (2 * tl.load(source, at < n)).to(out.dtype.element_ty), at < n)
    @triton.jit
    def add_into(pointer, value):
        tl.store(pointer, tl.load(pointer) + value)
    def by_helper(x, out, n, BLOCK: tl.constexpr):
        add_into(out, tl.load(x))
    def optional(x, out, n, BLOCK: tl.constexpr, ACCUMULATE: tl.constexpr):
        value = tl.load(x)
        if ACCUMULATE:
            value += tl.load(out)
        tl.store(out, value)
    def scratch(x, out, n, BLOCK: tl.constexpr):
        tl.store(out, tl.load(x))
        tl.store(out, tl.load(out) + 1)
    def largest(x, out, n, BLOCK: tl.constexpr):
        tl.atomic_max(out, tl.load(x))

    def check(name, kernel, in_place=False, **constants):
        kernel.fn.rewrite()  # the interpreter needs the true name for this
        kernel.base_fn.__name__ = name
        results = []
        for _ in range(2):
            x, out = torch.ones(8), torch.zeros(8)
            kernel[(1,)](x, x if in_place else out, 8, **constants)
            results.append((x + out).tolist())
        print(name, results[0] != results[1])
    check("total", tuned()(total))
    check("reset", tuned(reset_to_zero=["out"])(total))
    check("restored", tuned(restore_value=["out"])(by_helper))
    check("wrong_one_reset", tuned(restore_value=["x"])(total))
    check("copy", tuned()(copy))
    check("in_place", tuned()(copy), in_place=True)
    check("by_helper", tuned()(by_helper))
    check("option_on", tuned()(optional), ACCUMULATE=True)
    check("option_off", tuned()(optional), ACCUMULATE=False)
    check("scratch", tuned()(scratch))
    check("largest", tuned()(largest))

    kernels = {"rounded": lambda step: 2**step, "changes": lambda step: 3 + step}
    for name, size in kernels.items():
        kernel = tuned()(copy)
        kernel.fn.rewrite()  # the interpreter needs the true name for this
        kernel.base_fn.__name__ = name
        for step in range(12):
            kernel[(1,)](torch.ones(32), torch.ones(32), size(step))
            print("step")
"""

# The real do_bench, on a device whose clock only the timed functions move.
BENCHMARKS = """
    import functools, sys, types, torch, triton, triton.testing
    from triton.testing import do_bench
    clock = [0.0]
    class Event:
        def __init__(self, enable_timing): pass
        def record(self): self.ms = clock[0]
        def elapsed_time(self, end): return end.ms - self.ms
    device = types.SimpleNamespace(Event=Event, synchronize=lambda: None)
    triton.runtime.driver.set_active(types.SimpleNamespace(
        get_device_interface=lambda: device, get_empty_cache_for_benchmark=lambda: None, clear_cache=lambda _: None))
    def mine(x, slower=1.0):
        clock[0] += len(x) * slower
    def reference(x):
        clock[0] += len(x) / 2
    {edit}
    for n in (2, 4):
        x = torch.ones(n, 8)
        print(do_bench(lambda: mine(x{slower})))
        do_bench(functools.partial(reference, x), quantiles=[0.2, 0.5, 0.8])
    import itertools
    delays = itertools.cycle([1, 1, 1, 1 + 20 * ("{slower}" != "")])
    calls = types.SimpleNamespace(mine=lambda: mine([0], next(delays)))
    do_bench(lambda: calls.mine(), rep=400)  # as when a busy host launches late: the mean moves, and the fastest stays
    sys.modules["matplotlib"] = sys.modules["matplotlib.pyplot"] = types.SimpleNamespace(pyplot=None)
    sys.modules["pandas"] = __import__("unittest.mock").mock.MagicMock()
    @triton.testing.perf_report(triton.testing.Benchmark(["N"], [8], "provider", ["a"], ["Mine"], "", dict()))
    def report(N, provider):
        return do_bench(lambda: mine([0] * N), return_mode="median")
    report.run()
    triton.autotune([triton.Config(dict(B=1)), triton.Config(dict(B=2))], key=[], do_bench=lambda call, quantiles:
        do_bench(lambda: reference(x), quantiles=quantiles))(kernel)[(1,)]()
"""
EMPTY_KERNEL = "@triton.jit\n    def kernel(B: triton.language.constexpr):\n        pass"


@pytest.fixture(autouse=True)
def _interpreted(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("TRITON_INTERPRET", "1")


def test_a_risk_is_named_exactly_where_a_first_call_is_wrong_and_a_key_only_while_it_changes():
    ended = launch(script(KERNELS))
    assert ended.returncode == 0, ended.stderr
    run = reopen()
    assert run.job.probe_gaps == []
    wrong = {line.split()[0] for line in ended.stdout.splitlines() if line.endswith("True")}
    assert wrong == {"total", "wrong_one_reset", "in_place", "by_helper", "option_on"}
    fixes = {fix.what.split()[0]: fix for fix in tuning_fixes(run)}
    assert {name for name, fix in fixes.items() if fix.wrong_result} == wrong
    assert "reset_to_zero=['out']" in fixes["total"].fix
    assert fixes["by_helper"].fix == "give triton.autotune restore_value=['out']"
    assert "its key `n` keeps changing: 12 times" in fixes["changes"].what
    assert "rounded" not in fixes


def test_variants_that_one_loop_times_are_kept_apart_and_paired_in_any_order():
    loops = """
    x = torch.ones(2, 8)
    for provider in ("mine", "reference")[::{order}]:
        do_bench(lambda: mine(x, len(provider)))
    for config in (dict(slower=2), dict(slower=3))[::{order}]:
        do_bench(lambda: mine(x, **config))
    for variant in (lambda: mine(x, 5), lambda: mine(x, 7))[::{order}]:
        do_bench(variant)
    """
    clock, runs = BENCHMARKS.partition("{edit}")[0], []
    for order in (1, -1):
        assert launch(script(clock + loops.format(order=order))).returncode == 0
        runs.append(reopen())
    assert [timed.ms for timed in pooled(runs[0].benchmarks)] == [8, 18, 4, 6, 10, 14]
    assert [change.effect for change in compare_benchmarks(*runs).changes] == ["same"] * 6


def test_the_jobs_own_benchmarks_are_shown_and_compared_though_lines_have_moved():
    ended = launch(script(BENCHMARKS.format(edit=EMPTY_KERNEL, slower="")))
    assert ended.stdout == "2.0\n4.0\n", ended.stderr
    first, run = last(), reopen()
    assert run.job.probe_gaps == []
    assert [(each.name, each.problem, each.ms) for each in run.benchmarks] == [
        ("mine", "2x8 float32", 2.0),
        ("reference", "2x8 float32", 1.0),
        ("mine", "4x8 float32", 4.0),
        ("reference", "4x8 float32", 2.0),
        ("mine", "", 1.0),
        ("Mine", "N=8", 8.0),
    ]
    assert ["mine", "4×8", "fp32", "do_bench", "4,000.0"] in [line.split()[:5] for line in shown(autotune_pane, run)]
    run.tunings.clear()
    assert shown(autotune_pane, run)[1].split()[:5] == ["mine", "2×8", "fp32", "do_bench", "2,000.0"]

    launch(script(BENCHMARKS.format(edit="\n\n    " + EMPTY_KERNEL, slower=", 1.25 if len(x) > 2 else 1.01")))
    compared = inductop("diff", str(first.folder), "last", "--json")
    diff = json.loads(compared.stdout)
    kernels = [(change["name"], change["effect"]) for change in diff["changes"] if change["subject"] == "kernel"]
    assert kernels == [("mine(4x8 float32)", "worse"), ("mine()", "inconclusive")]
    assert (compared.returncode, diff["speed"], diff["only_before"]) == (1, "slower", 0)

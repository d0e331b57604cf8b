import json
import subprocess
import sys
from pathlib import Path

import pytest
from job_kit import detach, is_older, isolate, launch, reopen, script, until, until_over


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


def test_the_job_sees_its_own_path_and_sitecustomize(monkeypatch):
    Path("mine").mkdir()
    Path("mine/sitecustomize.py").write_text("GREETING = 'mine'")
    monkeypatch.setenv("PYTHONPATH", "mine")
    job = script("import sys, sitecustomize; print(sitecustomize.GREETING, sys.path, 'torch' in sys.modules)")
    assert launch(job).stdout == subprocess.check_output(job, text=True)
    assert reopen().job.probe == "loaded"


@pytest.mark.parametrize(("flags", "how", "state"), [([], "bare", "off"), (["-I"], "", "waiting")])
def test_a_probe_that_did_not_load_is_known(flags, how, state):
    launch([sys.executable, *flags, "-c", "pass"], how)
    assert reopen().job.probe == state


def test_a_release_that_lacks_a_hook_is_a_gap_and_no_error():
    Path("triton/runtime").mkdir(parents=True)
    Path("triton/__init__.py").write_text("__version__ = '9.0'")
    Path("triton/runtime/autotuner.py").write_text("class Autotuner: ...")
    assert launch(script("import triton.runtime.autotuner; print('fine')")).stdout == "fine\n"
    job = reopen().job
    assert job.versions["triton"] == "9.0"
    assert [gap.partition(":")[0] for gap in job.probe_gaps] == ["Triton leaderboards"]


KERNEL = """
    import itertools, os, time, torch, triton, triton.language as tl
    times = itertools.cycle([0.3, 0.1, float("inf")])

    def bench(call, quantiles):
        call()
        while not os.path.exists("go"):
            time.sleep(0.05)
        return [next(times)] * len(quantiles)

    @triton.autotune([triton.Config({"BLOCK": block}) for block in (16, 32, 64)], key=["n"], do_bench=bench)
    @triton.jit
    def double(x, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + at, 2 * tl.load(x + at, at < n), at < n)

    for n in (64, 128, 64):
        double[lambda config: (triton.cdiv(n, config["BLOCK"]),)](torch.ones(n), n)
    double[(1,)](torch.ones(8), 8, BLOCK=8)
"""


@pytest.mark.skipif(is_older("triton", 3, 2), reason="its tuner cannot be given a do_bench, so needs a GPU")
def test_a_triton_search_shows_while_it_runs_and_ends_as_one_full_leaderboard(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    saved = detach(script(KERNEL))
    (activity,) = until(lambda: reopen(saved).job.activities)
    assert (activity.kind, activity.label) == ("tuning", "double, config 1 of 3")
    Path("go").touch()
    run = until_over(saved)
    assert [tuning.key for tuning in run.tunings] == ["(64, 'torch.float32')", "(128, 'torch.float32')"]
    for tuning in run.tunings:
        assert [(each.config[:9], each.ms) for each in tuning.candidates] == [
            ("BLOCK: 32", 0.1),
            ("BLOCK: 16", 0.3),
            ("BLOCK: 64", None),
        ]
    assert run.job.activities == []
    output = saved.log_path.read_text()
    assert "Conflicting meta-parameters" in output
    assert ("inductop_probe" in output) == (sys.version_info < (3, 11))  # an exception keeps no frame of the probe's
    assert "inductop_probe" not in run.incidents[-1].user_frame.path


SUITE = """
    import json, torch
    from torch._inductor.select_algorithm import add_feedback_saver

    def test_bmm():
        add_feedback_saver(lambda timings, *_: json.dump({c.name: ms for c, ms in timings.items()}, open("times", "w")))
        a = torch.arange(4 * 64 * 64.0).reshape(4, 64, 64) % 97 / 97  # sin() on a CPU is not always repeatable
        open("result", "w").write(torch.compile(torch.bmm, mode="max-autotune")(a, a).numpy().tobytes().hex())
"""


@pytest.mark.skipif(is_older("torch", 2, 6), reason="it has no choices for a bmm on a CPU")
def test_tables_under_pytest_with_cold_and_warm_caches(monkeypatch):
    """One test, since each step needs the caches that the last has filled."""
    script(SUITE, "test_job.py")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "test_job.py"]

    cold = launch([*command, "-rP"])  # replays the captured table at the end
    run = reopen()
    (table,) = run.tables
    assert "AUTOTUNE bmm" in cold.stdout
    assert {choice.name: choice.ms for choice in table.probed} == json.loads(Path("times").read_text())
    assert [choice.below for choice in table.probed] == [choice.below for choice in table.printed]
    assert run.health.caches["FX graph"].outcomes == {"miss": 1}
    assert [mark.kind for mark in run.job.marks] == ["test", "compile", "tuning"]
    assert run.job.marks[0].label == "test_job.py::test_bmm"
    assert run.health.compilations[0].total_s > table.benchmark_s
    assert run.job.versions.keys() >= {"python", "torch"}
    assert run.job.probe_gaps == []
    result = Path("result").read_text()

    # The bare command hits the cache that the monitored one filled, so monitoring is in no cache key.
    for untouched in ("times", "result"):
        Path(untouched).unlink()
    subprocess.run(command, check=True, capture_output=True)
    assert not Path("times").exists()
    assert Path("result").read_text() == result

    launch(command)
    run = reopen()
    assert (run.tables, run.health.caches["FX graph"].outcomes) == ([], {"hit": 1})

    monkeypatch.setenv("TORCHINDUCTOR_FX_GRAPH_CACHE", "0")
    assert "AUTOTUNE" not in launch([*command, "-s"]).stdout
    (remembered,) = reopen().tables
    assert [choice.ms for choice in remembered.probed] == [choice.ms for choice in table.probed]
    assert remembered.benchmark_s is None


TOO_BIG = """
    import itertools, torch, triton, triton.language as tl
    fits = itertools.cycle([True, False])

    def bench(call, quantiles):
        if not next(fits):
            raise triton.OutOfResources(300000, 232448, "shared memory")
        return [0.1] * len(quantiles)

    @triton.autotune([triton.Config({"BLOCK": block}) for block in (16, 32)], key=["n"], do_bench=bench)
    @triton.jit
    def clear(x, n, BLOCK: tl.constexpr):
        tl.store(x + tl.arange(0, BLOCK), 0)

    clear[(1,)](torch.ones(64), 64)
    triton.knobs.autotuning.print = True
    clear[(1,)](torch.ones(128), 128)
"""


@pytest.mark.skipif(is_older("triton", 3, 4), reason="it has no triton.knobs")
def test_a_config_that_did_not_fit_counts_once_whether_or_not_triton_prints_it(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "0")
    assert launch(script(TOO_BIG)).stdout.count("out of resource") == 1
    run = reopen()
    assert len(run.tunings) == 2
    assert [(e.resource, e.required, e.limit, e.kernel, e.config[:9], e.fate) for e in run.resource_errors] == [
        ("shared memory", 300000, 232448, "clear", "BLOCK: 32", "harmless")
    ] * 2
    assert {error.tuning.key for error in run.resource_errors} == {tuning.key for tuning in run.tunings}


def test_a_process_that_died_of_an_exception_is_known_though_the_job_exits_0(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    script("import os; os.mkdir('once') if not os.path.exists('once') else None; 1 / len(os.listdir('once'))")
    script("def test(): 1 / 0", "test_job.py")
    python = sys.executable
    launch(["sh", "-c", f"{python} job.py; touch once/x; {python} job.py; {python} -m pytest -q; true"])
    died, rerun, suite = reopen().requests.processes.values()
    assert (died.name, died.death[:2]) == ("job.py", ("ZeroDivisionError", "division by zero"))
    assert (rerun.death, suite.name, suite.death) == (None, "pytest", None)
    assert died.command == rerun.command != suite.command

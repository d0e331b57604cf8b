"""Profiles of a real job on the CPU, and the sums that are made of a GPU's events."""

import json
import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest
from inside_kit import staged
from job_kit import INDUCTOP, until

from inductop.analysis.kernels import latest_profiles
from inductop.runner.probe.inductop_probe import threads
from inductop.runner.probe.inductop_probe.requests import Refused
from inductop.runner.probe.inductop_probe.watchers import kernels_kineto
from inductop.runner.probe.inductop_probe.watchers.kernels import Watch
from inductop.runner.probe.inductop_probe.watchers.kernels_events import gpu_reports
from inductop.runner.probe.inductop_probe.watchers.kernels_profile import _check_profiler
from inductop.runner.store.requests import ask

SCENES = """
    import signal, warnings

    is_profiled = torch.autograd._profiler_enabled
    x = torch.randn(300, 300, requires_grad=True)

    def step():
        x.grad = None
        (x @ x).sum().backward()
        return x.grad

    def multiplying():
        first, environment = step(), dict(os.environ)
        same = True
        while playing():
            same &= torch.equal(step(), first)
        return same, is_profiled(), dict(os.environ) == environment

    def training():
        model = torch.nn.Sequential(torch.nn.Linear(300, 200), torch.nn.Linear(200, 100))
        optimizer = torch.optim.AdamW(model.parameters(), foreach=False)
        def closure():
            model(x).sum().backward()  # the model's line
        for number in range(10**9):
            if number % 2:
                optimizer.step(closure)  # as under Lightning
            else:
                closure()
                optimizer.step()
            if number > 20 and not playing():
                return

    def in_a_wide_layer():
        layer, batch = torch.nn.Linear(512, 512), torch.ones(64, 512)
        probe_module("threads").start("test", probe_module("watchers.training_setup").watch_forward, torch)
        while playing():
            with torch.autocast("cpu", enabled=os.path.exists("autocast")):
                layer(batch)

    def saving_for_long():
        wait()

    def until_profiled():
        while playing() and not is_profiled():
            step()

    def own_profiler(profiler=torch.autograd.profiler):
        with profiler.profile() as profile:
            step()
            wait()
        return sum(event.name == "aten::mm" for event in profile.function_events)

    def own_profiler_midway():
        until_profiled()
        return own_profiler()

    def legacy_profiler_midway():
        until_profiled()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that it is deprecated
            return own_profiler(torch.autograd.profiler_legacy)

    def interrupted_as_it_starts():
        calls = torch._C._autograd
        enable = calls._enable_profiler
        def enable_as_a_signal_arrives(*arguments):
            calls._enable_profiler = enable
            enable(*arguments)
            signal.raise_signal(signal.SIGALRM)
        def alarm(*_):
            raise RuntimeError
        signal.signal(signal.SIGALRM, alarm)
        calls._enable_profiler = enable_as_a_signal_arrives
        try:
            wait()
        except RuntimeError:
            wait()
            return "raised", is_profiled()

    def forking():
        until_profiled()
        if not (child := os.fork()):
            os._exit(is_profiled())
        status = os.waitpid(child, 0)[1]
        wait()
        return status

    class Slow(torch.autograd.Function):
        @staticmethod
        def forward(_, tensor):
            for _ in range(30):
                time.sleep(0.005)
            return tensor * 2

        @staticmethod
        def backward(_, gradient):
            for _ in range(10):
                time.sleep(0.005)
            return gradient

    def in_long_operators():
        while playing():
            Slow.apply(x).sum().backward()
        return is_profiled()

    def compiling():
        torch.compile(lambda tensor: tensor + 1, backend=lambda graph, _: wait() or graph)(x)
"""


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    """The job's own code lies in a folder named torch, and is still known as its own."""
    with staged(SCENES, tmp_path_factory.mktemp("torch", numbered=False)) as stage:
        yield stage


def test_inspect_shows_the_operators_and_the_job_is_left_as_it_was(stage):
    printed_before = stage.saved.log_path.read_text()
    with stage.scene("multiplying"):
        command = [*INDUCTOP, "inspect", "kernels", str(stage.saved.folder), "--json"]
        (profile,) = json.loads(subprocess.check_output(command))["kernels"]["profiles"]
    top = profile["kernels"][0]
    assert (profile["device"], top["name"], top["kind"]) == ("cpu", "aten::mm", "matmul")
    assert sum(kernel["seconds"] for kernel in profile["kernels"]) <= profile["seconds"] * 1.01  # none counts twice
    assert stage.result == "(True, False, True)"
    assert stage.saved.log_path.read_text() == printed_before


@pytest.mark.parametrize("scene", ["own_profiler", "own_profiler_midway", "legacy_profiler_midway"])
def test_the_jobs_own_profiler_comes_first(stage, scene):
    with stage.scene(scene):
        assert stage.refusals(stage.ask("kernels")) == ["the job is running its own profiler"]
    assert stage.result == "3"


def test_a_job_whose_signal_handler_raises_as_the_profile_starts_is_not_left_profiling(stage):
    with stage.scene("interrupted_as_it_starts"):
        refusals = stage.refusals(stage.ask("kernels"))
    assert (refusals, stage.result) == ([], "('raised', False)")


def test_a_forked_child_is_not_left_profiling(stage):
    with stage.scene("forking"):
        stage.ask("kernels")
    assert stage.result == "0"


def test_a_job_that_is_nearly_always_inside_an_operator_is_profiled_once_at_a_time(stage):
    with stage.scene("in_long_operators"):
        asked = [ask(stage.saved, "kernels") for _ in range(2)]
        refusals = [reason for each in asked for reason in stage.refusals(stage.until_answered(each))]
    assert refusals == ["a profile is already being taken"]
    assert stage.result == "False"


def test_it_is_refused_while_the_job_compiles(stage):
    with stage.scene("compiling"):
        assert stage.refusals(stage.ask("kernels")) == ["the job is compiling"]


def test_a_profile_holds_whole_steps_and_ties_each_operator_to_its_shapes_and_line(stage):
    with stage.scene("training"):
        (profile,) = stage.ask("kernels").answers
    by_name = {kernel.name: kernel for kernel in profile.kernels}
    assert profile.steps >= 1
    assert (by_name["aten::addmm"].calls, by_name["aten::addcdiv_"].calls) == (2 * profile.steps, 4 * profile.steps)
    forward, backward = by_name["aten::addmm"].uses[0], by_name["aten::mm"].uses[0]
    assert forward.tensors == (((200,), "float32"), ((300, 300), "float32"), ((300, 200), "float32"))
    assert (forward.within, backward.within) == ("aten::linear", "AddmmBackward0")
    lines = (stage.folder / "job.py").read_text().splitlines()
    assert all("the model's line" in lines[use.stacks[0][-1].line - 1] for use in (forward, backward))
    assert all(use.in_optimizer for use in by_name["aten::addcdiv_"].uses)
    assert not any(use.in_optimizer for name in ("aten::addmm", "aten::mm") for use in by_name[name].uses)
    setup = stage.run.setups[profile.process]
    assert (setup.optimizer, setup.can_fuse, setup.one_at_a_time, setup.fused) == ("AdamW", True, True, False)

    with stage.scene("saving_for_long"):
        (stalled,) = stage.ask("kernels").answers
    assert (stalled.steps, latest_profiles(stage.run)) == (0, [profile])


@pytest.mark.parametrize("count", ["float32_layers", "lower_precision_layers"])
def test_the_precision_of_linear_layers_is_seen_without_a_profile(stage, count):
    def has_seen_it():
        stage.ask("stacks")
        return any(getattr(setup, count) for setup in stage.run.setups.values())

    assert not has_seen_it()
    if count == "lower_precision_layers":
        (stage.folder / "autocast").touch()
    with stage.scene("in_a_wide_layer"):
        until(has_seen_it)


def gpu_torch(cuda, hip=None):
    return SimpleNamespace(
        _C=SimpleNamespace(
            _autograd=SimpleNamespace(kineto_available=lambda: True, DeviceType=SimpleNamespace(CUDA=1))
        ),
        version=SimpleNamespace(cuda=cuda, hip=hip),
    )


@pytest.mark.parametrize(
    ("torch", "variable", "words"),
    [
        (gpu_torch("12.4"), None, "needs 12.6"),
        (gpu_torch(None, hip="6.2"), None, "only NVIDIA"),
        (gpu_torch("13.0"), "TEARDOWN_CUPTI", "stay slower"),
        (gpu_torch("13.0"), "CUDA_INJECTION64_PATH", "another profiler"),
        (gpu_torch("13.0"), "triton.profiler", "another profiler"),
        (gpu_torch("13.0"), "torch.profiler._cuspy", "another profiler"),
    ],
)
def test_it_is_refused_where_the_profiler_could_not_be_detached(monkeypatch, torch, variable, words):
    _check_profiler(gpu_torch("12.10"), on_gpu=True)
    if variable:
        monkeypatch.setitem(os.environ if variable.isupper() else sys.modules, variable, "0")
    with pytest.raises(Refused, match=words):
        _check_profiler(torch, on_gpu=True)


def gpu_profiler(monkeypatch, gpu_is_done):
    """Kineto's calls are only listed. Waiting for the GPU ends once `gpu_is_done` is set."""
    calls = []
    native = SimpleNamespace(_cuda_getDeviceCount=lambda: 1, _cuda_hasPrimaryContext=lambda _: True)
    profiler = object.__new__(kernels_kineto.GpuProfiler)
    vars(profiler).update(
        _torch=SimpleNamespace(_C=native),
        _calls=SimpleNamespace(_profiler_enabled=lambda: False, _disable_profiler=lambda: calls.append("stop")),
        _library=SimpleNamespace(cudaSetDevice=lambda _: calls.append("wait"), cudaDeviceSynchronize=gpu_is_done.wait),
        _detach=lambda: calls.append("detach"),
        _log_level=SimpleNamespace(),
        _started=1.0,
        _is_ours=True,
        _stays_busy=False,
        _usual_teardown=None,
        _usual_log_level=0,
    )
    threads.reset()
    monkeypatch.setattr(kernels_kineto, "report_gap", lambda _, why: calls.append(why.partition(";")[0]))
    return profiler, calls


@pytest.mark.parametrize(
    ("trouble", "after_the_stop"),
    [
        (None, ["wait", "detach"]),
        ("graphs", ["left attached, since the job uses CUDA graphs"]),
        ("Proton", ["left attached, since another profiler may be using it"]),
        ("a receive", ["left attached, since the GPU did not finish its queue"]),
    ],
)
def test_the_stop_holds_the_job_once_and_detaches_only_where_that_is_safe(monkeypatch, trouble, after_the_stop):
    gpu_is_done = threading.Event()
    profiler, calls = gpu_profiler(monkeypatch, gpu_is_done)
    monkeypatch.setattr(Watch, "has_graphs", trouble == "graphs")
    if trouble == "Proton":
        monkeypatch.setitem(sys.modules, "triton.profiler", object())
    if trouble == "a receive":
        monkeypatch.setattr(kernels_kineto, "_GPU_WAIT_S", 0.01)
    else:
        gpu_is_done.set()
    profiler.stop()
    profiler.close()
    gpu_is_done.set()
    threads.stop_all()
    assert sorted(calls) == sorted(["wait", "stop", *after_the_stop])


def event(name, start_ms, length_ms, operator=0, shapes=()):
    is_kernel = not name.startswith(("cuda", "aten::"))
    facts = {
        "name": name,
        "start_ns": start_ms * 10**6,
        "duration_ns": length_ms * 10**6,
        "device_type": int(is_kernel),
        "device_index": 0,
        "start_thread_id": 1,
        "sequence_nr": -1,
        "correlation_id": operator,
        "linked_correlation_id": operator if is_kernel else 0,
        "shapes": shapes,
        "dtypes": ["float"] * len(shapes),
    }
    return SimpleNamespace(**{key: lambda value=value: value for key, value in facts.items()})


def report_of(*events):
    window = SimpleNamespace(
        start_ns=0, seconds=1.0, steps=0, notes=SimpleNamespace(samples=[], optimizer_steps=[]), events=list(events)
    )
    (report,) = gpu_reports(gpu_torch("13.0"), window)
    return report


def test_an_operator_that_launches_two_kernels_is_counted_once_and_not_taken_for_a_call_of_cudas():
    shapes = ((4, 5), (5, 6))
    launches = [event("aten::mm", 1, 2, 7, shapes), event("cudaMalloc", 5, 1, 7)]
    report = report_of(*launches, event("gemm", 10, 9, 7), event("splitKreduce", 20, 1, 7))
    assert [use[:6] for use in report["operators"]] == [
        (0, 1, 9 * 10**6, 1, "aten::mm", shapes),
        (1, 1, 10**6, 0, "aten::mm", shapes),
    ]


def test_kernels_that_overlap_keep_the_gpu_busy_once_and_the_rest_is_idle():
    report = report_of(event("cudaGraphLaunch", 90, 900), event("a", 100, 200), event("b", 200, 150))
    assert report["graph_launches"] == 1
    assert (report["watched_ns"], report["busy_ns"]) == (10**9, 250 * 10**6)
    assert report["kernels"] == [("a", 1, 200 * 10**6, None), ("b", 1, 150 * 10**6, None)]


def test_an_inductor_kernel_comes_with_its_source(monkeypatch, tmp_path):
    path = tmp_path / "wrapper.py"
    path.write_text("triton_poi_0 = async_compile.triton('''\n@triton.jit\ndef triton_poi_0(x):\n    pass\n''')\n")
    older = tmp_path / "older.py"
    older.write_text(path.read_text().replace("pass", "return"))
    modules = [SimpleNamespace(__file__=str(each), triton_poi_0=None) for each in (older, path, path)]
    cache = SimpleNamespace(modules=modules)
    monkeypatch.setitem(sys.modules, "torch._inductor.codecache", SimpleNamespace(PyCodeCache=cache))
    (kernel,) = report_of(event("triton_poi_0", 1, 1))["kernels"]
    assert kernel[3] == (str(path), 3, ["def triton_poi_0(x):", "    pass"], 2)

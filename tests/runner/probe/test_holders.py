"""Who holds the memory, asked of a real job on the CPU."""

import json
import subprocess
from types import SimpleNamespace

import pytest
from inside_kit import staged
from job_kit import INDUCTOP, isolate, launch, reopen, script, until

from inductop.analysis.holders import explain, explain_oom, rises
from inductop.model.holders import Census
from inductop.runner.probe.inductop_probe.watchers import holders_allocator
from inductop.runner.store.requests import ask

SCENES = """
    import collections, gc, signal, sys, threading, types, warnings, weakref
    from torch import nn

    def training():
        model = nn.Sequential(nn.Linear(100, 200, bias=False), nn.Tanh(), nn.Linear(200, 100, bias=False))
        optimizer = torch.optim.Rprop(model.parameters())
        model(torch.ones(1, 100)).sum().backward()
        optimizer.step()
        loss = model(torch.ones(50, 100)).sum()
        table = torch.ones(1000)
        views = [table[:10], table.view(10, 100)]
        wait()

    def sharded():
        model = type("FSDPLinear", (nn.Linear,), {})(4, 4)  # as fully_shard renames a module's class
        wait()

    class Keeps(torch.autograd.Function):
        @staticmethod
        def forward(context, tensor):
            context.save_for_backward(tensor * 2)
            return tensor * 3

    def leaking():
        model, losses, steady = nn.Linear(64, 64), [], [torch.ones(9999) for _ in range(9)]
        while playing():
            losses.append(Keeps.apply(model(torch.ones(32, 64))).square().mean())
            time.sleep(0.01)

    class Slotted:
        __slots__ = ("kept", "unset")

    class Registry:
        by_class = []

    def hiding():
        slotted = Slotted()
        slotted.kept = torch.ones(1001)
        Registry.by_class.append(torch.ones(1002))
        nested = {"batches": collections.deque([types.SimpleNamespace(image=torch.ones(1003))]), "a secret!": torch.ones(1004)}
        closure = (lambda captured: lambda: captured)(torch.ones(1005))
        model = nn.ModuleDict({"layers": nn.ModuleList([nn.Identity()])})
        model.layers[0].cache = [torch.ones(1006)]
        sparse, meta = torch.eye(3).to_sparse(), torch.ones(10**6, device="meta")
        wait()
        Registry.by_class.clear()

    def trapped():
        sprung = []
        def trap(name):
            return lambda *_, **__: sprung.append(name) or 1 / 0
        names = "getattribute getattr repr len iter hash eq bool contains getitem".split()
        traps = {f"__{name}__": trap(name) for name in names}
        Meta = type("Meta", (type,), dict(traps))
        traps.update({"__class__": property(trap("class")), "__dict__": property(trap("dict"))})
        traps.update({name: trap(name) for name in ("items", "keys", "values")})
        things = [Meta("Trap", (base,), dict(traps))() for base in (object, list, dict, set)]
        object.__setattr__(things[0], "behind", torch.ones(2001))
        list.append(things[1], torch.ones(2002))
        dict.__setitem__(things[2], 1, torch.ones(2003))
        sys.modules["lazy"] = type("Lazy", (types.ModuleType,), traps)("lazy")

        class Function(torch.Tensor):
            __torch_function__ = classmethod(trap("torch function"))
        class Wrapper(torch.Tensor):
            __torch_dispatch__ = classmethod(trap("dispatch"))
        class Mode(torch.overrides.TorchFunctionMode):
            __torch_function__ = trap("mode")
        things.append(torch.ones(2004).as_subclass(Function))
        things.append(torch.Tensor._make_wrapper_subclass(Wrapper, (9,), dispatch_sizes_strides_policy="sizes"))
        things[-1].inner = torch.ones(2005)
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: [tensor * 1], trap("unpack")):
            packed = torch.ones(2006, requires_grad=True).sin().sum()
        with Mode():
            wait()
        del sys.modules["lazy"]
        return sprung

    def outlives(waiting):
        def inner():
            tensor = torch.ones(3001)
            gone = weakref.ref(tensor)
            waiting()
            del tensor
            return gone() is not None
        def outer():
            tensor = torch.ones(3002)
            return inner(), weakref.ref(tensor)
        gc.disable()
        after_del, gone = outer()
        after_return = gone() is not None
        gc.enable()
        return after_del, after_return

    def working():
        return outlives(wait)

    def blocked():
        def join():
            thread = threading.Thread(target=wait)
            thread.start()
            thread.join()
        return outlives(join)

    def debugged():
        def tracer(f, e, a):
            if e == "line" and f.f_lineno == f.f_code.co_firstlineno + 2:
                wait()
            return tracer
        def traced():
            tensor = torch.ones(7)
            return len(tensor)
        sys.settrace(tracer)
        length = traced()
        sys.settrace(None)
        return length

    def building_tuples():
        tensors, errors = [torch.ones(8, 8) for _ in range(40)], []
        def build():
            while playing():
                try:
                    tuple(each @ each for each in tensors)
                except BaseException as error:
                    errors.append(error)
        threads = [threading.Thread(target=build) for _ in range(2)]
        for thread in threads:
            thread.start()
        build()
        for thread in threads:
            thread.join()
        return errors

    def beside_a_data_set():
        rows = [{"id": [index]} for index in range(150_000)]
        data_set = [rows, rows[:], *([[row] for row in rows] for _ in range(3))]
        trainer = types.SimpleNamespace(data=data_set, parts={"net": nn.Linear(300, 300, bias=False)})
        wait()

    def forking():
        junk, statuses = [[[] for _ in range(300)] for _ in range(300)], []
        def fork_during_the_census():
            while playing() and gc.isenabled():
                time.sleep(0.001)
            if not (child := os.fork()):
                os._exit(gc.isenabled())
            statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        thread = threading.Thread(target=fork_during_the_census)
        thread.start()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of a fork beside threads
            wait()
            thread.join()
        return statuses, gc.isenabled()

    def interrupted():
        junk = [[0] * 200_000 for _ in range(20)]
        def alarm(_, frame):
            if frame.f_code.co_name == "_tracked":  # which catches a RuntimeError of its own
                signal.setitimer(signal.ITIMER_REAL, 0)
                open("interrupted", "w").close()
                raise RuntimeError  # no OSError, which os.path.exists in wait() would swallow
        signal.signal(signal.SIGALRM, alarm)
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        try:
            wait()
        except RuntimeError:
            wait()
            return "raised", gc.isenabled()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
"""


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with staged(SCENES, tmp_path_factory.mktemp("holders")) as stage:
        yield stage
    assert stage.saved.log_path.read_text() == ""


def census_of(stage, scene, seconds=0):
    with stage.scene(scene):
        request = stage.ask("memory", seconds=seconds)
    assert stage.refusals(request) == []
    assert stage.run.requests.answers(Census)[-1].request == request.id
    return stage.run.requests.answers(Census)[-1]


def holders_by_length(census):
    return {group.shape[0]: group.holder for group in census.groups if len(group.shape) == 1}


def test_memory_is_split_by_role_and_shared_memory_counts_once(stage):
    census = census_of(stage, "training")
    weights = 2 * 100 * 200 * 4
    assert census.split == {
        "parameters": weights,
        "gradients": weights,
        "optimizer": 2 * weights + 2 * 4,  # and a count of steps for each
        "activations": 50 * (100 + 200) * 4 + 4,
        "other": 1000 * 4,
    }
    assert [holder.name for holder in census.holders] == ["optimizer", "model", "loss", "table"]
    assert {holder.scope for holder in census.holders} == {"training() in job.py"}
    assert census.complete and not census.sharded


def test_a_sharded_model_is_known(stage):
    assert census_of(stage, "sharded").sharded


def test_the_list_that_grows_is_named_and_one_that_does_not_is_not(stage):
    census = census_of(stage, "leaking", seconds=0.3)
    assert [rise.holder.name for rise in rises(census, stage.run)] == ["losses"]
    assert ".detach() into `losses`" in explain(census, stage.run).advice
    assert {"PowBackward0", "KeepsBackward"} <= {group.saved_by for group in census.groups if group.holder == "losses"}


def test_a_tensor_is_named_by_the_way_to_it(stage):
    assert holders_by_length(census_of(stage, "hiding")) == {
        1001: "slotted.kept",
        1002: "Registry.by_class",
        1003: "nested['batches'][*].image",
        1004: "nested",
        1005: "closure.captured",
        1006: "model.layers[*].cache",
    }


def test_none_of_the_jobs_code_is_run(stage):
    census = census_of(stage, "trapped")
    assert stage.result == "[]"
    assert set(holders_by_length(census)) >= set(range(2001, 2006))
    assert 2006 in holders_by_length(census) or not census.complete  # older releases would run the hook to show it


@pytest.mark.parametrize("scene", ["working", "blocked"])
def test_no_tensor_lives_longer_for_having_been_seen(stage, scene):
    assert set(holders_by_length(census_of(stage, scene))) >= {3001, 3002}
    assert stage.result == "(False, False)"


def test_a_function_stopped_in_a_debugger_keeps_its_variables(stage):
    assert 7 in holders_by_length(census_of(stage, "debugged"))
    assert stage.result == "7"


def test_asking_200_times_beside_threads_that_build_tuples_goes_unnoticed(stage):
    with stage.scene("building_tuples"):
        asked = [ask(stage.saved, "memory", seconds=0) for _ in range(200)]
        assert [reason for each in asked for reason in stage.refusals(stage.until_answered(each))] == []
    assert stage.result == "[]"
    found = [census.total for census in stage.run.requests.answers(Census) if census.request in asked]
    assert len(found) == 200
    assert max(found) >= 40 * 8 * 8 * 4


def test_a_large_data_set_cuts_the_walk_short_without_hiding_the_model(stage):
    census = census_of(stage, "beside_a_data_set")
    assert (census.complete, census.split) == (False, {"parameters": 300 * 300 * 4})


def test_a_child_that_is_forked_during_a_census_still_collects_its_garbage(stage):
    with stage.scene("forking"):
        stage.ask("memory", seconds=0)
    assert stage.result == "([1], True)"


def test_an_exception_from_the_jobs_signal_handler_reaches_the_job(stage):
    with stage.scene("interrupted"):
        until(lambda: stage.ask("memory", seconds=0) and (stage.folder / "interrupted").exists())
    assert stage.result == "('raised', True)"


def test_a_fatal_oom_is_explained_and_inspect_prints_it_afterwards(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    source = """
        import torch
        def main():
            kept = [torch.ones(1 << 18) for _ in range(3)]
            torch.empty(1 << 60, dtype=torch.uint8)
        main()
    """
    assert launch(script(source)).returncode == 1
    run = reopen()
    assert explain_oom(run.ooms[0], run).fact.startswith("`kept` in main() in job.py holds 3 MiB")
    printed = subprocess.run([*INDUCTOP, "inspect", "memory", "--json"], capture_output=True, check=True).stdout
    assert [each["split"] for each in json.loads(printed)["holders"]["censuses"]] == [{"other": 3 << 20}]


@pytest.mark.parametrize(
    ("imported", "job_records", "calls"), [(True, False, ["state", None]), (False, False, []), (True, True, [])]
)
def test_lines_are_recorded_only_where_that_imports_nothing_and_the_job_records_none(
    monkeypatch, imported, job_records, calls
):
    seen = []
    native = SimpleNamespace(
        _cuda_isInBadFork=lambda: False,
        _cuda_getAllocatorBackend=lambda: "native",
        _cuda_isHistoryEnabled=lambda: job_records,
    )
    wrapper = SimpleNamespace(_record_memory_history_impl=SimpleNamespace(__defaults__=()))
    torch = SimpleNamespace(_C=native, cuda=SimpleNamespace(_initialized=True, memory=wrapper))
    if imported:
        torch._inductor = object()
    monkeypatch.setattr(holders_allocator._History, "switch", lambda mode, *_: seen.append(mode))
    if holders_allocator.start_recording_lines(torch):
        holders_allocator.stop_recording_lines(torch)
    assert seen == calls

"""Asking a job at random moments of many kinds of work changes nothing."""

import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from inside_kit import staged

from inductop.runner.store.requests import ask

WORK = Path(__file__).with_name("many_kinds_of_work.py")

SCENES = """
    from many_kinds_of_work import DEVICE, KINDS, FlopCounterMode, model_and_batch, trace

    def scene_of(kind):
        def scene():
            results = {repr(kind())}
            while playing():
                results.add(repr(kind()))
            return sorted(results)
        return scene

    globals().update({kind.__name__: scene_of(kind) for kind in KINDS})

    def in_a_tracer():
        trace(lambda x: wait() or x + 1, torch.ones(4, device=DEVICE), check_trace=False)

    def in_a_mode():
        torch.ones(4, device=DEVICE)  # a process that has not used its GPU gives no profile, nor a refusal
        with FlopCounterMode(display=False):
            wait()

    def round_a_compiled_model():
        model, batch = model_and_batch()
        compiled = torch.compile(torch.nn.Sequential(*[model] * 10), backend="aot_eager")
        compiled(batch)
        playing()
        while os.path.exists("scene"):
            for _ in range(1000):
                compiled(batch)

    def look_as_at_an_oom():
        holders = probe_module("watchers.holders")
        holders._Ooms.next_look = 0
        holders._look_at_oom(0, 1)

    def out_of_memory_in_a_tracer():
        def traced(x):
            kept = (x * 2).sin()
            if looks:
                look_as_at_an_oom()
            return kept
        graphs = []
        for looks in (False, True):
            with FlopCounterMode(display=False):
                graphs.append(trace(traced, torch.ones(4, requires_grad=True), check_trace=False).code)
        wait()
        return graphs[0] == graphs[1]

    def out_of_memory_in_an_operator():
        class Listing(torch.utils._python_dispatch.TorchDispatchMode):
            def __torch_dispatch__(self, op, types, arguments=(), keywords=None):
                seen.append(op.__name__)
                look_as_at_an_oom()
                return op(*arguments, **keywords)
        seen, kept = [], torch.ones(4, requires_grad=True).sin()
        with Listing():
            torch.empty(1)
        wait()
        return seen == ["empty.memory_format"]
"""


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def stage(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("safe-points")
    shutil.copy(WORK, folder)
    with staged(SCENES, folder, on_gpu=request.param == "cuda") as stage:
        yield stage


def test_stacks_memory_and_kernels_at_random_moments_leave_the_results_as_they_are_bare(stage):
    bare = subprocess.run([sys.executable, WORK], capture_output=True, text=True, check=True, env=stage.environment)
    chance, answered = random.Random(0), set()
    for kind, result in json.loads(bare.stdout).items():
        with stage.scene(kind):
            asked = []
            for subject in chance.sample(["stacks", "kernels", *["memory"] * 5], 7):
                time.sleep(chance.uniform(0, 0.1))
                asked.append(ask(stage.saved, subject, seconds=0))
            requests = [stage.until_answered(each) for each in asked]
        assert (kind, stage.result) == (kind, repr([result]))
        assert not [reason for each in requests for reason in stage.refusals(each) if "the probe failed" in reason]
        answered |= {(kind, each.subject) for each in requests if not stage.refusals(each)}
    kinds = ("training", "flop_counter", "dtensor", "jit_trace", "lazy_clone", "saved_locals")
    assert answered >= {(kind, subject) for kind in kinds for subject in ("stacks", "memory", "kernels")}
    assert _without_times(stage.saved.log_path.read_text()) <= _without_times(bare.stderr)


def _without_times(printed):
    """Kineto prints a line with the time and pid for each of the job's own profiles."""
    return {line.rpartition("]")[2] for line in printed.splitlines()}


@pytest.mark.parametrize(("scene", "words"), [("in_a_tracer", "torch.jit.trace"), ("in_a_mode", "a dispatch mode")])
def test_where_no_safe_point_comes_it_refuses_with_the_reason(stage, scene, words):
    with stage.scene(scene):
        asked = [ask(stage.saved, subject) for subject in ("memory", "kernels")]
        refusals = [reason for each in asked for reason in stage.refusals(stage.until_answered(each))]
    assert [words in reason for reason in refusals] == [True, True]


def test_a_loop_that_hardly_leaves_a_compiled_model_is_answered(stage):
    with stage.scene("round_a_compiled_model"):
        requests = [stage.ask("memory", seconds=0), stage.ask("kernels")]
    assert [stage.refusals(each) for each in requests] == [[], []]


@pytest.mark.parametrize("scene", ["out_of_memory_in_a_tracer", "out_of_memory_in_an_operator"])
def test_tracers_and_modes_do_not_see_the_look_at_an_oom(stage, scene):
    earlier = set(stage.run.requests.by_id)
    with stage.scene(scene):
        stage.ask("stacks")
    (look,) = [each for each in stage.run.requests.by_id.values() if each.reason == "oom" and each.id not in earlier]
    assert (stage.result, stage.refusals(look)) == ("True", [])

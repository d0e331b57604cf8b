"""`run --find-nan` on real jobs. nan_scenes.py holds them."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from job_kit import inductop, isolate, reopen

from inductop.analysis.nans import nan_events
from inductop.model.nans import NanSearch
from inductop.views.as_data.nans import nan_data
from inductop.views.sheet.cells import ViewOptions

SCENES = Path(__file__).with_name("nan_scenes.py")
# Neither the checks nor a replay may leave a trace in these.
COMPARED_WITH_BARE = (
    *("healthy", "healthy_with_hooks_compiled", "scaler_finding_its_scale", "under_modes_of_its_own"),
    *("survived_in_the_model", "inference", "only_compiled", "whole_step_compiled"),
    *("healthy_custom_function_compiled", "read_late_fused", "read_late_with_an_infinite_loss"),
)


class Played:
    def __init__(self, *scenes):
        self.output = inductop("run", "--find-nan", "--", sys.executable, str(SCENES), *scenes).stdout
        self.run = reopen()

    def alone(self, scene):
        """The run, as if it held only that scene and the rank that it forked."""
        if skipped := re.search(rf"^skipped {scene} (.*)", self.output, re.MULTILINE):
            pytest.skip(skipped[1])
        pid = int(re.search(rf"^scene {scene} (\d+)", self.output, re.MULTILINE)[1])
        processes = self.run.requests.processes
        origins = self.run.nan_search.origins.items()
        own = {key: origin for key, origin in origins if pid in (key[0].pid, processes[key[0]].parent)}
        return replace(self.run, nan_search=NanSearch(True, own))

    def data(self, scene):
        return nan_data(self.alone(scene), ViewOptions())


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, tmp_path_factory.mktemp("job"))
        patch.setenv("OMP_NUM_THREADS", "1")
        return Played()


def line_of(mark):
    lines = SCENES.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if re.search(rf"(#|,) at {mark}(,|$)", line))


def endings(output):
    return dict(re.findall(r"^ended (\S+) (\S+)", output, re.MULTILINE))


IN_FORWARD = "forward", "blocks.1", "log", "forward"
IN_BACKWARD = "backward", "blocks.1", "sqrt", "backward"
IN_BATCH = "batch", None, None, "bad_batch"
IN_LOSS = "loss", None, "nll_loss_forward", "ignored_labels"


@pytest.mark.parametrize(
    ("scene", "expected"),
    {
        "forward": IN_FORWARD,
        "forward_compiled": IN_FORWARD,
        "parts_called_alone": IN_FORWARD,
        "frozen_teacher": IN_FORWARD,
        "refused_by_a_distribution": IN_FORWARD,
        "backward": IN_BACKWARD,
        "backward_accumulated_with_autocast": IN_BACKWARD,
        "backward_checkpointed": IN_BACKWARD,
        "backward_checkpointed_reentrant": IN_BACKWARD,
        "backward_under_a_scaler": IN_BACKWARD,
        "in_a_closure": IN_BACKWARD,
        "whole_step_compiled": IN_BACKWARD,
        "skipped_then_fatal": IN_BACKWARD,
        "ddp": IN_BACKWARD,
        "read_late_fused": IN_BACKWARD,
        "read_late_foreach": IN_BACKWARD,
        "read_late_bfloat16_weights": IN_BACKWARD,
        "objects_in_and_out": IN_FORWARD,
        "custom_function_in_the_loss": ("backward", None, "Root", "custom_function_in_the_loss"),
        "bad_batch": IN_BATCH,
        "infinite_batch": IN_BATCH,
        "ignored_labels": IN_LOSS,
        "survived_in_the_model": IN_LOSS,
        "gradient_of_the_loss": ("backward", None, "sqrt", "gradient_of_the_loss"),
        "masked_in_the_loss": ("backward", None, "sqrt", "masked_in_the_loss"),
        "overflow": ("forward", "blocks.1", "div", "overflow"),
        "masked_row": ("forward", "blocks.1", "_softmax", "masked_row"),
        "inside_batch_norm": ("forward", "blocks.1.norm", "native_batch_norm", "inside_batch_norm"),
        "optimizer": ("optimizer", "stem", "SGD", "optimizer"),
    }.items(),
)
def test_it_is_traced_to_its_step_phase_module_op_and_line(played, scene, expected):
    origin = played.data(scene)["nan_origin"]
    assert (origin["step"], origin["phase"], origin["module"], origin["op"]) == (4, *expected[:3])
    assert (origin["path"], origin["code_line"]) == (str(SCENES), line_of(expected[3]))
    assert origin["only_compiled"] is False


@pytest.mark.parametrize("scene", ["healthy", "healthy_with_hooks_compiled", "scaler_finding_its_scale"])
def test_masks_and_a_scalers_overflows_are_no_findings(played, scene):
    assert played.alone(scene).nan_search.origins == {}


def test_every_job_goes_on_and_the_probe_meets_no_trouble(played):
    assert set(re.findall(r"^scene (\S+)", played.output, re.MULTILINE)) - set(endings(played.output)) == {
        "refused_by_a_distribution"
    }
    assert (played.run.job.probe_gaps, played.run.faults, played.run.ooms) == ([], 0, [])


def test_weights_buffers_random_state_and_compile_counts_are_the_bare_jobs(played, tmp_path):
    environment = {**os.environ, "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, SCENES, *COMPARED_WITH_BARE]
    bare = subprocess.run(command, capture_output=True, text=True, env=environment, check=True).stdout
    assert endings(bare) == {scene: endings(played.output)[scene] for scene in COMPARED_WITH_BARE}


def test_the_ops_inputs_and_an_earlier_overflow_are_shown(played):
    (given,) = played.data("forward")["nan_origin"]["inputs"]
    assert (given["dtype"], given["shape"], given["low"], given["nans"]) == ("float32", [6, 4, 8], -0.5, 0)
    overflow = played.data("overflow")["nan_origin"]["overflow"]
    assert (overflow["op"], overflow["code_line"]) == ("exp", line_of("overflow's start"))
    assert nan_events(played.alone("masked_row"))[0].origin.overflow.value == "mask"


@pytest.mark.parametrize("scene", ["inference", "evaluation"])
def test_without_a_backward_pass_the_outputs_are_checked(played, scene):
    origin = played.data(scene)["nan_origin"]
    assert (origin["phase"], origin["module"], origin["code_line"]) == ("forward", "blocks.1", line_of("forward"))


def test_a_nan_that_the_job_got_past_is_listed_after_the_one_that_lasts(played):
    data = played.data("skipped_then_fatal")
    assert not data["nan_origin"]["recovered"]
    assert [(each["step"], each["phase"], each["recovered"]) for each in data["other_nan_origins"]] == [
        (2, "batch", True)
    ]


def test_compiled_code_is_blamed_only_if_its_replay_gives_the_nan_again(played):
    origin = played.data("only_compiled")["nan_origin"]
    assert (origin["only_compiled"], origin["code_line"]) == (True, line_of("only_compiled"))
    origin = played.data("compiled_and_unlike_its_replay")["nan_origin"]
    assert (origin["only_compiled"], origin["phase"], origin["op"]) == (None, "forward", None)


@pytest.mark.parametrize(
    ("scene", "why"), [("replay_runs_out_of_memory", "out of memory"), ("collective_before_the_origin", "collective")]
)
def test_a_replay_that_cannot_finish_costs_only_the_detail(played, scene, why):
    (event,) = nan_events(played.alone(scene))
    assert (event.origin.step, event.origin.phase, event.origin.start.op) == (4, "forward", None)
    assert why in event.origin.why_stopped


@pytest.mark.parametrize("scene", ["ddp", "collective_before_the_origin"])
def test_the_rank_that_it_began_on_is_named_though_all_get_it(played, scene):
    assert {origin.place.rank for origin in played.alone(scene).nan_search.origins.values()} == {0, 1}
    assert (played.data(scene)["nan_origin"]["rank"], played.data(scene)["other_nan_origins"]) == (1, [])


def test_a_sharded_model_is_not_replayed_but_its_first_bad_unit_is_named(played):
    origin = played.data("sharded")["nan_origin"]
    assert (origin["step"], origin["rank"], origin["module"], origin["op"]) == (4, 1, "blocks.1", None)


@pytest.mark.gpu
def test_on_a_gpu_the_checks_are_read_late_and_a_replays_oom_is_not_the_jobs(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("NAN_DEVICE", "cuda")
    played = Played("replay_runs_out_of_memory", "backward_accumulated_with_autocast", "read_late_fused")
    assert played.data("read_late_fused")["nan_origin"]["op"] == "sqrt"
    origin = played.data("backward_accumulated_with_autocast")["nan_origin"]
    assert (origin["step"], origin["op"], origin["code_line"]) == (4, "sqrt", line_of("backward"))
    assert nan_events(played.alone("replay_runs_out_of_memory"))[0].origin.why_stopped == "it ran out of memory"
    assert [mark for mark in played.run.job.marks if mark.kind == "oom"] == []
    assert (played.run.requests.by_id, played.run.job.probe_gaps) == ({}, [])

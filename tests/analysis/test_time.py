from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inside_kit import fed, text_of
from job_kit import reopen
from json_kit import report_object

from inductop.analysis.fixes.time import time_fixes
from inductop.analysis.time.processes import rank_times
from inductop.runner.logs.monitor import Monitor
from inductop.runner.store.saved import SavedRun
from inductop.views.sheet.cells import ViewOptions
from inductop.views.time import lines_sheet, time_pane

RECORDED = Path(__file__).parents[1] / "saved" / "time"


def recorded(name):
    return reopen(SavedRun(RECORDED / name))


# On an H100. The real gain is from the job's own mean step, with and without its fix.
@pytest.mark.parametrize(
    ("name", "kind", "code", "real_gain"),
    [
        ("loader", "loader", "np.sort(", 0.63),
        ("sync", "sync", ".item()", 0.35),
        ("checkpoint", "checkpoint", "torch.save(", 0.43),
        ("copy", "copy", "table.to(device)", 0.51),
        ("empty-cache", "empty-cache", "empty_cache()", 0.22),
        ("launch", "launches", "model(tokens)", 0.90),
        ("shapes", "shapes", "net(input_ids", 0.56),
    ],
)
def test_a_recorded_job_gets_its_line_and_gain(name, kind, code, real_gain):
    (fix,) = time_fixes(recorded(name))
    assert (fix.kind, fix.rank) == (kind, None)
    assert code in fix.user_frame.code
    assert fix.share == pytest.approx(real_gain, abs=0.1)


def test_a_job_on_another_stream_is_not_taken_for_idle():
    run = recorded("side-stream")
    assert list(time_fixes(run)) == []
    assert rank_times(run)[0].breakdown.gpu_idle < 0.1


def test_the_rank_that_nccl_waits_for_is_named():
    (fix,) = report_object(recorded("nccl"))["fixes"][:1]
    assert (fix["rank"], fix["code_line"]) == (1, 27)
    assert "read_shard()" in fix["what"]


def test_the_pane_splits_a_step_and_a_stall_has_its_period():
    run = recorded("checkpoint")
    assert "every 25 steps" in next(time_fixes(run)).what
    shown = text_of(time_pane(run, ViewOptions()))
    assert all(words in shown for words in ("ms a step", "GPU busy", "checkpoint", "slow_jobs.py:115"))
    (rank,) = report_object(run)["time"]["ranks"]
    assert sum(rank["activities"].values()) == pytest.approx(1)


LIBRARIES = "/venv/lib/python3.12/site-packages"
MODULE_CALL = (f"{LIBRARIES}/torch/nn/modules/module.py", 1, "_call_impl", "")
BACKWARD = (f"{LIBRARIES}/torch/_tensor.py", 1, "backward", "")
SAVE = (f"{LIBRARIES}/torch/serialization.py", 1, "save", "")
TRAINER = (f"{LIBRARIES}/transformers/trainer.py", 1, "train", "")
LIGHTNING = (f"{LIBRARIES}/lightning/pytorch/trainer/trainer.py", 1, "fit", "")
EVERY_STEP = [96, 97, 98, 99]


def own(line, function="<module>", code=""):
    return ("/job/train.py", line, function, code)


def sampled(*stacks, steps=100, on_gpu=False, backward=BACKWARD):
    """A window in which the model works for 6 s. A stack is its frames, callee, seconds, seconds in Python, and ticks."""
    work = [([own(10), MODULE_CALL], "", 2, 0, EVERY_STEP), ([own(11), backward], "", 4, 0, EVERY_STEP), *stacks]
    frames = list(dict.fromkeys(frame for stack in work for frame in stack[0]))
    window = {"kind": "time", "time": 100, "since": 0, "steps": steps, "on_gpu": on_gpu, "not_queried": None}
    return fed(
        {
            **window,
            "requests": [],
            "known": [0, 0],
            "frames": frames,
            "stacks": [([frames.index(frame) for frame in stack[0]], stack[1]) for stack in work],
            "totals": [(n, each[2] * 1000, each[3] * 1000, 0, 0, each[4]) for n, each in enumerate(work)],
        }
    )


def kinds(run):
    return [fix.kind for fix in time_fixes(run)]


def test_on_a_cpu_only_python_is_blamed_and_not_tensor_work():
    line = [own(12), own(3, "score")]
    assert kinds(sampled((line, "", 4, 4, EVERY_STEP))) == ["python"]
    assert kinds(sampled((line, "", 4, 0, EVERY_STEP))) == []


def test_with_no_load_to_go_by_a_wait_for_the_gpu_is_never_named():
    assert kinds(sampled(([own(12)], "loss.item", 30, 0, EVERY_STEP), on_gpu=True)) == []
    (fix,) = time_fixes(sampled(([own(12)], "time.sleep", 4, 0, EVERY_STEP), on_gpu=True))
    assert (fix.kind, fix.share) == ("wait", None)


def test_what_happened_once_is_no_fix_unless_it_is_a_checkpoint_that_is_not_yet_due_again():
    assert kinds(sampled(([own(12)], "time.sleep", 4, 0, [80]))) == []
    assert kinds(sampled(([own(12), SAVE], "", 4, 0, [20]))) == []
    assert kinds(sampled(([own(12), SAVE], "", 4, 0, [80]))) == ["checkpoint"]


@pytest.mark.parametrize("function", [[own(3, "evaluate")], []])
def test_validation_is_time_spent_and_no_fault(function):
    ticks = [25, 50, 75]
    run = sampled(([own(14), *function, MODULE_CALL], "", 2, 0, ticks), ([own(15), *function], "", 3, 3, ticks))
    assert kinds(run) == []
    assert rank_times(run)[0].breakdown.seconds_by_activity()["validation"] == 5


def test_a_server_that_waits_for_requests_gets_shares_and_no_fix():
    waiting = ([own(9), ("/usr/lib/python3.12/queue.py", 1, "get", "")], "", 14, 0, [0, 50, 98, 99])
    assert kinds(sampled(waiting, steps=None)) == ["wait"]  # it trains, with no optimizer
    run = sampled(waiting, steps=None, backward=MODULE_CALL)
    assert kinds(run) == []
    assert "waiting 70%" in text_of(time_pane(run, ViewOptions()))


@pytest.mark.parametrize(("framework", "argument"), [(TRAINER, "save_steps"), (LIGHTNING, "every_n_train_steps")])
def test_a_frameworks_line_is_answered_with_its_argument(framework, argument):
    (fix,) = time_fixes(sampled(([own(12), framework, SAVE], "", 3, 0, [25, 50, 75])))
    assert argument in fix.fix
    assert fix.what == "a checkpoint takes 1.0 s every 25 steps"
    (fix,) = time_fixes(sampled(([own(12), framework, own(3, "on_step_end"), SAVE], "", 3, 0, [25, 50, 75])))
    assert argument not in fix.fix
    assert fix.user_frame.line == 3


def test_the_fine_tune_is_told_its_fixes_and_then_none():
    fixes = report_object(recorded("sft"))["fixes"]
    assert [(fix["kind"], fix["code_line"]) for fix in fixes[:3]] == [("float32", 60), ("sync", 44), ("checkpoint", 68)]
    assert "every 40 steps" in fixes[2]["what"]
    assert list(time_fixes(recorded("sft-fixed"))) == []


LOADER = [(f"{LIBRARIES}/torch/utils/data/dataloader.py", 1, name, "") for name in ("_next_data", "_get_data")]
FRAMES = [
    own(1),
    own(2, "read", "for x in y.cpu():"),
    own(3, "<genexpr>"),
    MODULE_CALL,
    BACKWARD,
    SAVE,
    TRAINER,
    *LOADER,
]
CALLEES = ["", "x.item", "x.to", "time.sleep", "F.conv2d", "print", "<gc>", "<compile>", "<import>"]
MILLISECONDS = st.sampled_from([0, 50, 4000])
STACKS = st.tuples(
    st.lists(st.sampled_from(range(len(FRAMES))), max_size=3),
    st.sampled_from(CALLEES),
    st.lists(MILLISECONDS, min_size=4, max_size=4).map(lambda figures: sorted(figures, reverse=True)),
    st.sets(st.integers(0, 99), min_size=1, max_size=4).map(sorted),
)


@given(st.lists(STACKS, max_size=5), st.sampled_from([None, 0, 100]), st.sampled_from([None, 0, 50, 100]))
def test_any_samples_can_be_shown(stacks, steps, load):
    window = {"kind": "time", "time": 100, "since": 0, "steps": steps, "on_gpu": load is not None, "not_queried": None}
    run = fed(
        {
            "kind": "gpus",
            "gpus": [{"uuid": "GPU-1", "index": 0, "name": "H100", "total": 9, "capability": 90}],
            "unavailable": None,
        },
        {"kind": "sample", "time": 50, "gpus": [[1, 1, load]]},
        {"kind": "memory", "device": 0, "bytes": [1, 1, 1], "gpu": "GPU-1"},
        {
            **window,
            "requests": ["r"],
            "known": [0, 0],
            "frames": FRAMES,
            "stacks": [stack[:2] for stack in stacks],
            "totals": [(number, *stack[2], stack[3]) for number, stack in enumerate(stacks)],
        },
    )
    assert all(fix.share is None or 0 < fix.share < 1 for fix in time_fixes(run))
    text_of(lines_sheet(run, ViewOptions()))
    report_object(run)


def test_a_loader_that_restarts_its_workers_is_told_to_keep_them():
    restart, epochs = (LOADER[0][0], 1, "_get_iterator", ""), [25, 50, 75]
    (fix,) = time_fixes(sampled(([own(9), restart], "", 1, 0, epochs), ([own(9), *LOADER], "", 3, 0, epochs)))
    assert fix.fix == "set persistent_workers=True"


def test_a_training_that_then_runs_tests_is_advised_but_a_tests_child_is_not():
    run = sampled(([own(12), SAVE], "", 3, 0, [25, 50, 75]))
    (trainer,) = run.requests.processes.values()
    trainer.parent = 2
    assert kinds(fed({"kind": "ran tests", "pid": 1}, run=run)) == ["checkpoint"]
    assert kinds(fed({"kind": "ran tests", "pid": 2}, run=run)) == []


def test_a_recompile_is_no_part_of_a_step_unless_the_job_keeps_compiling():
    assert rank_times(sampled(([], "<compile>", 4, 4, [50])))[0].step_s == pytest.approx(0.06)
    assert rank_times(sampled(([], "<compile>", 4, 4, EVERY_STEP)))[0].step_s == pytest.approx(0.1)


def test_a_checkpoint_is_known_by_its_functions_name_but_reading_a_state_dict_is_none():
    assert kinds(sampled(([own(12), own(3, "dump_state")], "pickle.dump", 3, 3, [25, 50, 75]))) == ["checkpoint"]
    assert kinds(sampled(([own(12), own(3, "_save_to_state_dict")], "", 3, 3, EVERY_STEP))) == ["python"]


@pytest.mark.parametrize(("code", "must_split"), [("next(self.dataset_iter)", True), ("self.dataset[idx]", False)])
def test_workers_are_advised_for_an_iterable_dataset_only_with_a_split(code, must_split):
    fetch = (f"{LIBRARIES}/torch/utils/data/_utils/fetch.py", 1, "fetch", code)
    (fix,) = time_fixes(sampled(([own(9), LOADER[0], fetch, own(3, "read")], "", 4, 0, EVERY_STEP)))
    assert "num_workers" in fix.fix
    assert ("get_worker_info" in fix.fix) == must_split


def test_without_counted_steps_the_log_gives_the_time_of_a_step(tmp_path):
    log = tmp_path / "train.log"
    log.write_text("".join(f"step {step} loss {1 / step:.4f} step_time 100 ms\n" for step in range(1, 100)))
    with Monitor([str(log)], follow=False) as monitor:
        run = monitor.read_all()
    run.sampled = sampled(([own(12), own(3, "score")], "", 4, 4, [0, 50, 98, 99]), steps=None).sampled
    assert rank_times(run)[0].step_s == pytest.approx(0.1)
    assert "your code 40 ms" in text_of(time_pane(run, ViewOptions()))


def test_tensors_in_memory_need_no_workers():
    row = (f"{LIBRARIES}/torch/utils/data/dataset.py", 1, "__getitem__", "tensor[index] for tensor in self.tensors")
    assert kinds(sampled(([own(9), LOADER[0], row], "", 1.5, 0, EVERY_STEP))) == []
    (fix,) = time_fixes(sampled(([own(9), LOADER[0], row], "", 6, 0, EVERY_STEP)))
    assert "a batch at a time" in fix.fix


@pytest.mark.parametrize(("late_s", "found"), [(8, ["python"]), (6.5, [])])
def test_on_a_busy_machine_python_work_must_stand_out_from_the_late_samples(late_s, found):
    late_in_torch = ([own(11), BACKWARD], "run_backward", 10, 10, EVERY_STEP)
    assert kinds(sampled(late_in_torch, ([own(12), own(3, "score")], "", 8, late_s, EVERY_STEP))) == found


def test_a_loader_is_not_blamed_for_samples_that_earlier_python_work_delayed():
    first_release = [own(9), LOADER[0], (f"{LIBRARIES}/torch/autograd/profiler.py", 1, "__enter__", "")]
    assert kinds(sampled((first_release, "", 4, 4, EVERY_STEP))) == []

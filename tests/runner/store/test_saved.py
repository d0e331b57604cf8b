import json
import shutil
import time
from pathlib import Path

import psutil
import pytest
from job_kit import FROZEN, detach, isolate, last, launch, reopen, until, until_over
from json_kit import report_object

from inductop.analysis.verdict import judge
from inductop.model.holders import Census
from inductop.model.job import Ending
from inductop.model.kernels import Profile
from inductop.model.run import Run
from inductop.runner.demo import RECORDING
from inductop.runner.demo.replay import replaying
from inductop.runner.errors import InputError
from inductop.runner.logs.monitor import Monitor
from inductop.runner.store.follower import RecordFollower
from inductop.runner.store.journal import Journal, new_folder
from inductop.runner.store.last import note_unsaved, our_origin
from inductop.runner.store.saved import SavedRun, find_saved, list_saved, runs_folder


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


def begin(started, command="train", folder="/job"):
    header = {"command": [command], "folder": folder, "started": started, "cold": False, "probe": False}
    return Journal(new_folder(runs_folder()), {**header, "origin": our_origin()})


def finished(*arguments):
    journal = begin(*arguments)
    journal.close()
    return journal.saved


def test_a_run_saved_in_format_1_opens():
    run = reopen(SavedRun(FROZEN / "demo"))
    job = run.job
    assert (job.command, job.ending.code, judge(run).status, run.faults) == (["python", "demo.py"], 1, "failed", 0)
    assert job.versions == {"python": "3.12.3", "torch": "2.11.0+cu130", "triton": "3.6.0"}
    assert [(len(table.printed), len(table.probed)) for table in run.tables] == [(10, 20)] * 2 + [(10, 21)] * 5
    assert [len(tuning.candidates) for tuning in run.tunings] == [6, 6]
    ((gpu,), (allocator,)) = job.gpus, job.allocators
    assert (gpu.name, gpu.capability, gpu.uuid) == ("NVIDIA H200", 90, allocator.gpu_uuid)
    assert gpu.total > max(sample.used for sample in gpu.samples) > allocator.samples[-1].peak > 80 << 30
    assert {mark.kind for mark in job.marks} == {"compile", "tuning", "test", "oom"}


def test_a_run_saved_by_0_2_opens_with_its_steps_and_answers():
    run = reopen(SavedRun(FROZEN / "demo-by-0.2"))
    report = report_object(run)
    assert (report["status"], run.faults, run.job.probe_gaps) == ("failed", 0, [])
    assert (len(run.tables), len(run.tunings), len(run.resource_errors)) == (8, 2, 10)
    assert all("num_stages" in error.config for error in run.resource_errors)  # the log names only half of them
    assert (report["steps"]["step"], report["steps"]["total"]) == (1500, 1500)
    assert report["compile"]["todo"][0]["what"] == "the number `dropout` changes"
    assert len(report["kernels"]["profiles"][0]["kernels"]) == 62
    assert report["holders"]["censuses"][0]["holders"][0]["name"] == "predictions"
    assert all(sample.power_w and sample.temperature_c for sample in run.job.gpus[0].samples)


def test_a_newer_format_is_refused_by_name_and_still_listed():
    saved = finished(1)
    saved.header_path.write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="newer inductop"):
        RecordFollower(saved, Run())
    assert (list_saved(), saved.summary()) == ([saved], None)


def test_runs_are_found_by_folder_id_or_last_unless_a_file_has_that_name():
    newer, older = finished(2), finished(1)
    assert (find_saved(str(older.folder)), find_saved(older.id), find_saved("last")) == (older, older, newer)
    Path("last").touch()
    assert [find_saved(name) for name in ("last", "nothing", ".", "x" * 5000)] == [None] * 4


def test_live_runs_are_listed_first():
    live, older, newer = begin(1), finished(2), finished(3)
    assert list_saved() == [live.saved, newer, older]
    live.close()
    assert list_saved() == [newer, older, live.saved]


def test_last_prefers_this_folder_and_says_when_it_takes_anothers():
    elsewhere = finished(2)
    assert (find_saved("last"), "one from /job" in find_saved("last").notice) == (elsewhere, True)
    here = finished(1, "train", str(Path.cwd()))
    assert (find_saved("last"), find_saved("last").notice) == (here, None)


@pytest.mark.parametrize("variable", ["SLURM_JOB_ID", "SLURM_ARRAY_TASK_ID", "SLURM_PROCID"])
def test_last_prefers_our_own_run_only_if_it_overlapped_the_newest(monkeypatch, variable):
    def ran(task, started, ended):
        monkeypatch.setenv(variable, task)
        journal = begin(started, "train", str(Path.cwd()))
        journal.ended(Ending(ended, 0))
        journal.close()
        return journal.saved

    def last_for(task):
        monkeypatch.setenv(variable, task)
        return find_saved("last")

    first, second = ran("1", 10, 30), ran("2", 20, 25)
    assert [last_for(task) for task in "123"] == [first, second, second]
    assert "another terminal or Slurm task" in last_for("1").notice
    later = ran("2", 40, 50)
    assert [last_for(task) for task in "123"] == [later] * 3


def test_last_tells_terminal_sessions_apart():
    ours = begin(1, "train", str(Path.cwd()))
    launch(["true"], start_new_session=True)
    assert find_saved("last") == ours.saved
    ours.ended(Ending(2, 0))
    ours.close()
    assert find_saved("last") != ours.saved


def test_last_never_passes_over_a_job_that_was_not_saved_or_cannot_be_read():
    finished(1, "train", str(Path.cwd()))
    damaged = finished(2, "train", str(Path.cwd()))
    damaged.header_path.write_text("")
    assert find_saved("last") == damaged
    damaged.header_path.unlink()
    note_unsaved(runs_folder())
    with pytest.raises(InputError, match="could not be saved"):
        find_saved("last")
    newer = finished(time.time() + 1, "train", str(Path.cwd()))
    assert find_saved("last") == newer


def test_an_old_unsaved_job_of_ours_does_not_hide_another_terminals_run():
    note_unsaved(runs_folder())
    launch(["true"])
    launch(["echo", "newest"], start_new_session=True)
    assert find_saved("last").summary().command == ["echo", "newest"]


@pytest.mark.parametrize(
    ("silent_s", "live", "kept", "kept_if_named"),
    [(10, True, True, True), (3600, False, True, False), (2 * 86_400, False, False, False)],
)
def test_another_hosts_run_is_known_by_its_heartbeat_where_its_lock_is_not(silent_s, live, kept, kept_if_named):
    saved = finished(1)
    saved.heartbeat_path.write_text(json.dumps({"time": time.time() - silent_s, "pid": 2**22, "place": "node7"}))
    assert (saved.is_live(), saved.summary().trouble is None) == (live, live)
    assert [bool(saved.why_in_use(keep_if_silent=keep)) for keep in (True, False)] == [kept, kept_if_named]


def test_a_live_run_reads_as_live_without_its_lock_until_it_is_killed():
    saved = detach(["sleep", "120"])
    recorder = psutil.Process(until(lambda: saved.summary().pid)).parent()
    saved.lock_path.unlink()
    assert saved.is_live()
    for process in (recorder.parent(), recorder, *recorder.children()):
        process.kill()
    until(lambda: not saved.is_live())


def test_previous_runs_have_the_same_command_and_folder():
    first, second, this = finished(1), finished(2), finished(5)
    finished(3, "evaluate"), finished(4, "train", "/elsewhere"), finished(6)
    assert list(this.previous_runs()) == [second, first]


def test_polling_is_quiet_when_nothing_changed_and_survives_deletion():
    launch(["true"])
    follower = RecordFollower(last(), Run())
    assert (follower.poll(), follower.ended, follower.poll()) == (True, True, False)
    shutil.rmtree(last().folder)
    assert not follower.poll()


def test_a_run_followed_live_ends_as_it_reopens():
    with replaying(SavedRun(RECORDING), speed=25) as saved, Monitor([str(saved.folder)], follow=True) as monitor:
        monitor.start(lambda: None)
        until(lambda: monitor.ended)
        live, reopened = monitor.run, reopen(saved)
        assert saved.log_path.read_bytes() == SavedRun(RECORDING).log_path.read_bytes()
    assert (
        live.tables
        and live.resource_errors
        and live.requests.answers(Profile)
        and live.requests.answers(Census)
        and live.suites
    )
    assert (live.tables, live.tunings, live.job) == (reopened.tables, reopened.tunings, reopened.job)
    assert not saved.folder.exists()


def test_a_replay_can_be_stopped():
    with replaying(SavedRun(RECORDING)) as saved:
        saved.stop()
        assert until_over(saved).job.ending.stopped

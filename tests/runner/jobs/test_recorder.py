import os
import resource
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from job_kit import (
    WAIT_FOR_GO,
    detach,
    is_gone,
    isolate,
    last,
    launch,
    launcher,
    reopen,
    script,
    until,
    until_over,
    until_printed,
)

from inductop.analysis.advice.liveness import liveness
from inductop.analysis.verdict import judge
from inductop.runner.store.saved import DEAD_RECORDER


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


def test_each_stream_goes_to_its_place_and_both_are_saved():
    done = launch(["sh", "-c", "cat; echo two > /dev/stderr; exit 7"], input="one\n")
    assert (done.returncode, done.stdout, done.stderr) == (7, "one\n", "two\n")
    assert last().log_path.read_text() == "one\ntwo\n"
    assert reopen().job.ending.code == 7


def test_a_job_killed_by_a_signal_fails_with_its_name():
    assert launch(["sh", "-c", "kill -KILL $$"]).returncode == -signal.SIGKILL
    run = reopen()
    assert (run.job.ending.signal, judge(run).status) == ("SIGKILL", "failed")


def test_a_job_that_exits_cleanly_on_sigterm_is_recorded_as_cancelled():
    job = launcher(["sh", "-c", "trap 'exit 0' TERM; echo; while :; do sleep 0.05; done"])
    with subprocess.Popen(job, stdout=subprocess.PIPE) as recorder:
        recorder.stdout.readline()
        recorder.terminate()
    assert (recorder.returncode, reopen().job.ending.cancelled_by) == (0, "SIGTERM")


def test_a_saved_run_is_private_and_holds_no_variable_of_the_users(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    launch(script("print()"))
    paths = [last().folder, *last().folder.rglob("*")]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)
    assert not any(b"hunter2" in path.read_bytes() for path in paths if path.is_file())


def test_output_that_could_not_be_passed_on_is_saved_and_never_a_pass():
    with Path("/dev/full").open("w") as full:
        assert subprocess.run(launcher(["echo", "result"]), stdout=full).returncode == 1
    run = reopen()
    assert (last().log_path.read_text(), judge(run).status) == ("result\n", "incomplete")
    assert "No space left" in run.job.trouble


def test_what_a_job_leaves_running_goes_on_into_the_log_and_keeps_the_run():
    command = launcher(["sh", "-c", f"({WAIT_FOR_GO}; echo late) &"])
    assert subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode == 0
    saved = last()
    assert (saved.is_live(), saved.why_in_use(keep_if_silent=False)) == (False, "has a process that may still print")
    Path("go").touch()
    until_printed(saved, "late")
    until(lambda: saved.why_in_use(keep_if_silent=True) is None)


def test_a_detached_jobs_background_child_outlives_its_terminal():
    saved = detach(["sh", "-c", f"({WAIT_FOR_GO}; touch survived) >/dev/null 2>&1 &"])
    until(lambda: saved.why_in_use(keep_if_silent=True) is None)
    Path("go").touch()
    until(Path("survived").exists)


def test_a_full_disk_spares_the_job_and_is_never_a_pass():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    done = launch(["seq", "100000"], preexec_fn=limit_files)
    assert done.returncode == 0
    assert done.stdout.split() == [str(number) for number in range(1, 100_001)]
    run = reopen()
    assert run.job.gap and last().log_path.read_text().endswith("99999\n100000\n")
    assert judge(run).status == "incomplete"


def test_a_dead_recorder_spares_the_job_and_is_never_a_pass():
    saved = detach(["sh", "-c", f"{WAIT_FOR_GO}; echo alive"])
    job = until(lambda: saved.summary().pid)
    assert saved.is_live()
    psutil.Process(job).parent().kill()
    run = until_over(saved)
    Path("go").touch()
    until_printed(saved, "alive")
    assert (run.job.trouble, judge(run).status) == (DEAD_RECORDER, "incomplete")


def test_stopping_is_gentle_first_and_reaches_an_orphan():
    saved = detach(["sh", "-c", "trap 'echo saving; exit 0' TERM; (setsid sleep 120 & echo $!); sleep 120 & wait"])
    until_printed(saved, "\n")
    saved.stop()
    run = until_over(saved)
    orphan, last_words = saved.log_path.read_text().split()
    assert is_gone(int(orphan))
    assert (last_words, run.job.ending.stopped, judge(run).status) == ("saving", True, "incomplete")


def test_stopping_waits_for_every_process_until_the_user_says_kill():
    saved = detach(["sh", "-c", "(trap '' TERM; echo ready; exec sleep 120) & wait"])
    until_printed(saved, "ready")
    saved.stop()
    until(lambda: is_gone(saved.summary().pid))
    time.sleep(0.5)
    assert saved.is_live() and liveness(reopen(saved).job, time.time()).state == "STOPPING"
    saved.kill()
    assert until_over(saved).job.ending.stopped


def test_a_launcher_of_unseen_workers_is_never_called_stalled():
    Path("srun").symlink_to("/bin/sleep")
    saved = detach(["sh", "-c", "./srun 120; true"])
    job = until(lambda: (job := reopen(saved).job).pulse and job.pulse.elsewhere and job)
    saved.stop()
    job.pulse = job.pulse._replace(time=job.pulse.time + 3600)
    state, detail, _ = liveness(job, job.pulse.time)
    assert (state, "under srun" in detail) == ("RUNNING", True)
    until_over(saved)


def test_stopping_torchrun_leaves_no_rank_behind():
    script("""
        import os, time, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.barrier()
        os.write(1, f"rank {dist.get_rank()} is {os.getpid()}\\n".encode())
        time.sleep(240)
    """)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    saved = detach([*torchrun, "--local-addr=127.0.0.1", "job.py"])
    until_printed(saved, "rank 0 is")
    until_printed(saved, "rank 1 is")
    ranks = [int(line.split()[-1]) for line in saved.log_path.read_text().splitlines() if line.startswith("rank ")]
    assert os.getpgid(ranks[0]) != os.getpgid(saved.summary().pid)
    saved.stop()
    assert until_over(saved).job.ending.stopped
    assert all(map(is_gone, ranks))


def test_the_pulse_tells_a_busy_compiler_from_an_idle_job():
    Path("ptxas").symlink_to("/bin/sh")
    saved = detach(["sh", "-c", "./ptxas -c 'while [ ! -e go ]; do :; done'; sleep 120"])
    until(lambda: (pulse := reopen(saved).job.pulse) and pulse.compilers == ("ptxas",))
    Path("go").touch()
    until(lambda: (pulse := reopen(saved).job.pulse).time - pulse.last_busy > 0.5 and not pulse.compilers)
    saved.stop()
    until_over(saved)


def test_a_line_is_seen_while_the_job_runs():
    source = "import os, time\nprint('first')\nwhile not os.path.exists('go'): time.sleep(0.05)"
    with subprocess.Popen(launcher(script(source)), stdout=subprocess.PIPE) as recorder:
        until_printed(last(), "first")
        Path("go").touch()
        assert recorder.stdout.read() == b"first\n"


def test_sigkill_to_us_is_recorded_as_the_jobs_end():
    with subprocess.Popen(launcher(["sleep", "120"])) as recorder:
        job = until(lambda: last().summary().pid)
        recorder.kill()
    run = until_over(last())
    until(lambda: is_gone(job))
    assert (run.job.ending.signal, judge(run).status) == ("SIGKILL", "failed")


@pytest.mark.parametrize(
    ("place", "fault", "status"),
    [
        ("jobs.gpu.GpuSampler.__init__", "os.abort()", "passed"),
        ("jobs.signals.SignalRelay.wait_for_job", "1 / 0", "incomplete"),
        ("store.journal.Journal.write_output", "1 / 0", "incomplete"),
        ("logs.monitor.Monitor.read_all", "os.abort()", "passed"),
    ],
)
def test_a_fault_in_inductop_never_ends_the_job(place, fault, status):
    broken = f"""
        import os, resource, sys
        from unittest import mock
        from inductop.cli.main import main
        def fail(*_):
            open("{Path.cwd()}/go", "w").close()
            {fault}
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        mock.patch("inductop.runner.{place}", fail).start()
        main(sys.argv[1:])
    """
    wait = "true" if "read_all" in place else WAIT_FOR_GO  # the report is made after the job
    command = [*script(broken), "run", "--", "sh", "-c", f"echo before; {wait}; sleep 0.3; echo after"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stdout, judge(reopen()).status) == (0, "before\nafter\n", status)
    assert Path("go").exists()


def test_a_cold_run_has_fresh_caches_and_leaves_the_users_alone():
    Path("cache").mkdir()
    Path("cache/kept").touch()
    fill = 'for each in "$TORCHINDUCTOR_CACHE_DIR" "$TRITON_CACHE_DIR"; do mkdir "$each" && echo "$each"; done'
    fresh = launch(["sh", "-c", fill], "cold").stdout.splitlines()
    assert len(fresh) == 2
    assert not any(Path(folder).exists() for folder in fresh)
    assert [path.name for path in Path("cache").iterdir()] == ["kept"]


def test_cold_caches_last_as_long_as_a_process_that_the_job_left_running():
    job = f'mkdir "$TRITON_CACHE_DIR"; echo "$TRITON_CACHE_DIR"; ({WAIT_FOR_GO}) >/dev/null 2>&1 &'
    cache = Path(launch(["sh", "-c", job], "cold").stdout.strip())
    was_kept = cache.exists()
    Path("go").touch()
    assert was_kept
    until(lambda: not cache.exists())

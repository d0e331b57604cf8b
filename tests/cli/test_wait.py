import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from job_kit import INDUCTOP, WAIT_FOR_GO, detach, inductop, isolate, last, script, until, until_over, until_printed
from log_kit import read
from screen_kit import Terminal

from inductop.analysis.attention import Attention, ProcessActivity
from inductop.cli.wait import wait
from inductop.model.job import Job, Pulse
from inductop.model.run import Run
from inductop.runner.errors import InputError
from inductop.runner.listing.waiting import Waiter

STEPS = "".join(f"step {n}/100 loss {2 - n / 20:.2f}\n" for n in range(1, 11))
CRASH = (
    STEPS + 'Traceback (most recent call last):\n  File "/p/train.py", line 3, in <module>\n    step()\nKeyError: 7\n'
)
ONE_FAILED_TEST = "===== test session starts =====\ncollected 3 items\n\ntest_a.py::test_a FAILED   [ 33%]\n"
FAILED_SUITE = ONE_FAILED_TEST + "===== 1 failed, 2 passed in 0.50s =====\n"
NAN = STEPS + "".join(f"step {n}/100 loss nan\n" for n in range(11, 30))
IDLE, BUSY = ProcessActivity(0, {"train": 0}), ProcessActivity(1e9, {"train": 0})
SLEEPING_BEFORE_A_RETRY = ProcessActivity(0, {"bash": 0, "sleep": 1000})
PYTHON_THAT_RETRIES = ProcessActivity(0, {"retry": 0})
STARTED_AGAIN = ProcessActivity(0, {"train": 1001})


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    yield
    Path("go").touch()


def after(seconds, text, activity):
    run = read(text)
    run.sources[0].modified = 1000
    attention = Attention(hang_s=600)
    return [attention.reason(run, activity, 1000 + now) for now in (*range(0, seconds, 50), seconds)][-1]


@pytest.mark.parametrize(
    ("seconds", "text", "activity", "reason"),
    [
        (599, STEPS, IDLE, None),
        (601, STEPS, IDLE, "hang"),
        (601, STEPS, None, "hang"),
        (900, STEPS, BUSY, None),
        (5, CRASH, IDLE, None),
        (20, CRASH, IDLE, "crash"),
        (20, CRASH, None, None),
        (90, CRASH, None, "crash"),
        (300, CRASH, BUSY, None),
        (300, CRASH, SLEEPING_BEFORE_A_RETRY, None),
        (300, CRASH, PYTHON_THAT_RETRIES, None),
        (300, CRASH, STARTED_AGAIN, None),
        (300, CRASH + "loading data\n", IDLE, None),
        (300, CRASH + STEPS, None, None),
        (601, CRASH, SLEEPING_BEFORE_A_RETRY, "crash"),
        (300, ONE_FAILED_TEST, IDLE, None),
        (20, FAILED_SUITE, IDLE, "ended"),
        (300, FAILED_SUITE, SLEEPING_BEFORE_A_RETRY, None),
        (300, FAILED_SUITE + "building\n" * 30, None, None),
        (20, STEPS + "step 11/100 loss nan\n", IDLE, None),
        (1, NAN, BUSY, None),
        (6, NAN, BUSY, "nan"),
        (300, NAN + CRASH.removeprefix(STEPS), SLEEPING_BEFORE_A_RETRY, None),
        (20, STEPS + "Training finished\n", None, "ended"),
        (300, STEPS + "step 100/100 loss 0.1\n", None, None),
        (601, STEPS + "step 100/100 loss 0.1\n", None, "ended"),
        (601, STEPS + "step 100/100 loss 0.1\n", IDLE, "hang"),
    ],
)
def test_only_what_will_not_mend_itself_is_a_reason(seconds, text, activity, reason):
    assert after(seconds, text, activity) == reason


def test_a_log_with_nothing_in_it_yet_has_not_hung():
    assert Attention(hang_s=600).reason(Run(), None, now=1e9) is None


def reasons(run, pulses):
    attention, found = Attention(hang_s=600), []
    for run.job.pulse in pulses:
        found.append(attention.reason(run, None, now=1e9))
    return found


def launched():
    run = read(STEPS)
    run.job = Job(["python", "train.py"], "/p", 0)
    return run


def test_the_time_that_a_job_was_suspended_does_not_count():
    pulses = [Pulse(time, last_output=99, last_busy=99) for time in (100, 100, *range(5000, 5601, 50))]
    assert reasons(launched(), pulses) == [None] * 14 + ["hang"]


@pytest.mark.parametrize(("cores", "reason"), [(0.9, None), (0.0, "hang")])
def test_on_another_host_a_rank_that_works_while_the_others_spin_is_no_hang(monkeypatch, cores, reason):
    monkeypatch.setattr("inductop.analysis.attention.spinning_pids", lambda _: {10})
    run = launched()
    run.job.cores_by_pid, run.job.last_pids = {10: 1.0, 11: cores}, (10, 11)
    assert reasons(run, [Pulse(time, last_output=1, last_busy=time) for time in range(50, 900, 50)])[-1] == reason


def waiting_for(*arguments):
    return subprocess.Popen([*INDUCTOP, "wait", *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_it_returns_when_the_writer_has_gone_and_not_for_a_failed_test():
    Path("part").write_text(ONE_FAILED_TEST)
    writer = subprocess.Popen(["sh", "-c", f"exec >a.log; cat part; {WAIT_FOR_GO}"])
    until(lambda: Path("a.log").exists() and Path("a.log").read_text())
    assert inductop("wait", "a.log", "--timeout", "2").returncode == 3
    Path("go").touch()
    writer.wait()
    done = inductop("wait", "a.log")
    assert (done.returncode, done.stdout) == (1, inductop("report", "--brief", "a.log").stdout)


def test_an_old_log_is_answered_as_report_does():
    Path("a.log").write_text("loading\n")
    os.utime("a.log", (time.time() - 5000,) * 2)
    assert inductop("wait", "a.log").returncode == 0


def test_a_log_that_is_yet_to_appear_is_no_hang():
    done = inductop("wait", "slurm-9.out", "--timeout", "1", "--hang-after", "0.1")
    assert done.returncode == 3
    assert "waiting for slurm-9.out" in done.stderr


def test_an_idle_job_has_hung_and_a_busy_one_has_not():
    loop = "import os, time\nprint('begun', flush=True)\nwhile not os.path.exists('go'): {}"
    idle, busy = (detach([sys.executable, "-c", loop.format(body)]) for body in ("time.sleep(0.2)", "pass"))
    until_printed(busy, "begun")
    on_busy = waiting_for(busy.id, "--hang-after", "8")
    done = inductop("wait", idle.id, "--hang-after", "8")
    assert done.returncode == 1
    assert done.stdout.startswith("✗ HUNG")
    assert "no progress for 8.0 s" in done.stdout
    Path("go").touch()
    assert on_busy.wait() == 0


def test_a_lasting_nan_and_a_prompt_end_the_wait():
    diverged = detach(["sh", "-c", f"for n in $(seq 30); do echo step $n loss nan; done; {WAIT_FOR_GO}"])
    assert inductop("wait", diverged.id).returncode == 1
    Path("go").touch()
    until_over(diverged)
    with Terminal("run", "--", *script("input('Overwrite? ')")) as terminal:
        terminal.sees("ASKING")
        done = inductop("wait", "last")
        last().kill()
    assert done.returncode == 3
    assert "Overwrite?" in done.stdout
    assert "open the run with inductop" in done.stdout


def test_a_shell_that_sleeps_before_it_tries_again_is_waited_for():
    Path("crash").write_text(CRASH)
    shell = subprocess.Popen(["sh", "-c", "cat crash >a.log; sleep 300; echo Done. >a.log"])
    (sleep,) = until(lambda: [child for child in psutil.Process(shell.pid).children() if child.name() == "sleep"])
    code = inductop("wait", "a.log", "--timeout", "3").returncode
    sleep.kill()
    shell.wait()
    assert (code, inductop("wait", "a.log").returncode) == (3, 0)


def test_a_log_that_its_launcher_never_closed_ends_with_its_job():
    with Path("a.log").open("w") as log:
        job = subprocess.Popen(["sh", "-c", f"echo begun; {WAIT_FOR_GO}"], stdout=log)
        waiting = waiting_for("a.log", "--timeout", "120")
        until(lambda: any(file.path.endswith("a.log") for file in psutil.Process(waiting.pid).open_files()))
        assert inductop("wait", "a.log", "--timeout", "0").returncode == 3  # meanwhile the first has seen the job
        Path("go").touch()
        assert (job.wait(), waiting.wait()) == (0, 0)


def test_a_job_on_a_pipe_is_seen_to_work_and_outlives_the_wait():
    _, busy = script("import os\nprint('begun', flush=True)\nwhile not os.path.exists('go'): pass\nprint('x' * 10**6)")
    command = f"{' '.join(INDUCTOP)} wait - --hang-after 2 --timeout 4"
    recipe = f"{{ {sys.executable} {busy}; echo job $? >&2; }} | {{ {command} >/dev/null; echo wait $?; touch go; }}"
    done = subprocess.run(["sh", "-c", recipe], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("wait 3\n", "job 0\n")


def test_a_question_in_a_plain_log_ends_the_wait():
    with Path("a.log").open("w") as log:
        job = subprocess.Popen(script("input('Overwrite? ')"), stdin=subprocess.PIPE, stdout=log)
    done = inductop("wait", "a.log")
    job.communicate(b"y\n")
    assert done.returncode == 3
    assert "1│ Overwrite?" in done.stdout


def test_a_fault_of_ours_is_no_failure_of_the_job(monkeypatch):
    monkeypatch.setattr(Waiter, "wait", lambda *_: 1 / 0)
    with pytest.raises(InputError, match="fault in inductop"):
        wait(["a.log"], timeout_s=1, hang_s=1)


def test_the_pid_of_run_names_its_own_run_and_never_the_one_before():
    assert inductop("run", "--", "true").returncode == 0
    command = " ".join(INDUCTOP)
    recipe = f"timeout 200 {command} run -- {sys.executable} -c 1/0 2>/dev/null & {command} wait $!"
    done = subprocess.run(["sh", "-c", recipe], capture_output=True, text=True)
    assert done.returncode == 1
    assert "ZeroDivisionError" in done.stdout


@pytest.mark.parametrize("arguments", [["99999999"], ["a.log", "--timeout", "-1"], ["a.log", "--hang-after", "nan"]])
def test_bad_usage_is_no_failure_of_the_job(arguments):
    assert inductop("wait", *arguments).returncode == 2

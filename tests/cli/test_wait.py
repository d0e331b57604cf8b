import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from job_kit import INDUCTOP, WAIT_FOR_GO, detach, inductop, isolate, last, script, until, until_printed
from log_kit import read
from screen_kit import Terminal

from inductop.analysis.attention import ProcessActivity, attention
from inductop.model.job import Job, Pulse

STEPS = "".join(f"step {n}/100 loss {2 - n / 20:.2f}\n" for n in range(1, 11))
CRASH = (
    STEPS + 'Traceback (most recent call last):\n  File "/p/train.py", line 3, in <module>\n    step()\nKeyError: 7\n'
)
ONE_FAILED_TEST = "===== test session starts =====\ncollected 3 items\n\ntest_a.py::test_a FAILED   [ 33%]\n"
IDLE, BUSY = ProcessActivity(last_busy=0, newest_start=0), ProcessActivity(last_busy=1e9, newest_start=0)
SLEEPING_BEFORE_A_RETRY = ProcessActivity(last_busy=0, newest_start=1000)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    yield
    Path("go").touch()


def after(seconds, text, activity):
    run = read(text)
    run.sources[0].modified = 1000
    return attention(run, activity, 1000 + seconds, hang_s=600)


@pytest.mark.parametrize(
    ("seconds", "text", "activity", "reason"),
    [
        (599, STEPS, IDLE, None),
        (601, STEPS, IDLE, "hang"),
        (601, STEPS, None, "hang"),
        (9000, STEPS, BUSY, None),
        (5, CRASH, IDLE, None),
        (20, CRASH, IDLE, "crash"),
        (20, CRASH, None, None),
        (90, CRASH, None, "crash"),
        (300, CRASH, BUSY, None),
        (300, CRASH, SLEEPING_BEFORE_A_RETRY, None),
        (300, ONE_FAILED_TEST, IDLE, None),
        (0, STEPS + "step 11/100 loss nan\n", IDLE, None),
        (0, STEPS + "".join(f"step {n}/100 loss nan\n" for n in range(11, 30)), BUSY, "nan"),
        (601, STEPS + "step 100/100 loss 0.1\n", None, "ended"),
    ],
)
def test_only_what_will_not_mend_itself_is_a_reason(seconds, text, activity, reason):
    assert after(seconds, text, activity) == reason


def test_a_suspended_job_has_not_hung():
    run = read(STEPS)
    run.job = Job(["python", "train.py"], "/p", 0, pulse=Pulse(time=100, last_output=99, last_busy=99))
    assert attention(run, None, now=5000, hang_s=600) is None
    run.job.pulse = Pulse(time=5000, last_output=99, last_busy=99)
    assert attention(run, None, now=5000, hang_s=600) == "hang"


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
    assert "hung: no progress for 8.0 s" in done.stdout
    Path("go").touch()
    assert on_busy.wait() == 0


def test_a_lasting_nan_and_a_prompt_end_the_wait():
    diverged = detach(["sh", "-c", f"for n in $(seq 30); do echo step $n loss nan; done; {WAIT_FOR_GO}"])
    assert inductop("wait", diverged.id).returncode == 1
    with Terminal("run", "--", *script("input('Overwrite? ')")) as terminal:
        terminal.sees("ASKING")
        done = inductop("wait", "last")
        last().kill()
    assert done.returncode == 3
    assert "Overwrite?" in done.stdout
    assert "open the run with inductop" in done.stdout


def test_the_pid_of_run_names_its_own_run_and_never_the_one_before():
    assert inductop("run", "--", "true").returncode == 0
    command = " ".join(INDUCTOP)
    recipe = f"{command} run -- {sys.executable} -c 1/0 2>/dev/null & {command} wait $!"
    done = subprocess.run(["sh", "-c", recipe], capture_output=True, text=True)
    assert done.returncode == 1
    assert "ZeroDivisionError" in done.stdout


@pytest.mark.parametrize("arguments", [["99999999"], ["a.log", "--timeout", "-1"], ["a.log", "--hang-after", "nan"]])
def test_bad_usage_is_no_failure_of_the_job(arguments):
    assert inductop("wait", *arguments).returncode == 2

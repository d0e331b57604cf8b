"""A shell tells only its last command's exit code. The run must still know how each of its Pythons ended."""

import os
import re
import sys
from pathlib import Path

import pytest
from job_kit import isolate, launch, reopen, script
from runner_kit import outcome

from inductop.analysis.unfinished import why_unproven

WAIT = "until [ -e ready ]; do sleep 0.05; done; sleep 0.5"
KERNEL_TELLS_SIGNALS = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 15)
FILES = {
    "ok.py": "print('fine')",
    "killed.py": "import os; print('step 19/1000'); os.kill(os.getpid(), 9)",
    "terminated.py": "import os, time; print('step 19/1000'); time.sleep(1); os.kill(os.getpid(), 15)",
    "exits.py": "import sys; sys.exit(3)",
    "raises_exit.py": "raise SystemExit('no data')",
    "catches_exit.py": "import sys\ntry: sys.exit(1)\nexcept SystemExit: pass",
    "quick_exit.py": "import os, sys; os._exit(int(sys.argv[1]))",
    "dies.py": "1 / 0",
    "fails_once.py": "import os, sys; first = not os.path.exists('once'); open('once', 'w'); sys.exit(first)",
    "helper.py": "import time; print('serving'); open('ready', 'w'); time.sleep(120)",
    "worker.py": "import multiprocessing as m; m.get_context('fork').Process(target=lambda: 1 / 0).start()",
    "driver.py": "import subprocess, sys; subprocess.run([sys.executable, 'exits.py'])",
    "test_fails.py": "def test(): assert False",
    "test_child.py": """
        import subprocess, unittest
        class Test(unittest.TestCase):
            def test(self):
                for command in ("python -c 1/0", "python dies.py; false", "python exits.py; false"):
                    assert subprocess.run(command, shell=True, capture_output=True).returncode == 1
        if __name__ == "__main__":
            unittest.main()
    """,
}


@pytest.fixture(autouse=True)
def _scripts(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name, source in FILES.items():
        script(source, name)


def run_of(line, shell="bash"):
    assert launch(["env", "--default-signal", shell, "-c", line]).returncode == 0
    run = reopen()
    assert (run.faults, run.job.probe_gaps) == (0, [])
    return run


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("python killed.py | tee log; python ok.py", "incomplete", "killed.py"),
        ("python -m killed | cat; python ok.py", "incomplete", "killed"),
        ("python exits.py; python ok.py", "incomplete", "exits.py exited with code 3"),
        ("python raises_exit.py 2>log; true", "incomplete", "raises_exit.py exited with code 1"),
        ("python quick_exit.py 2; true", "incomplete", "exited with code 2"),
        ("python -c 'import sys; sys.exit(\"no data\")' | tee log", "incomplete", "python -c exited with code 1"),
        ("timeout 100 python exits.py; true", "incomplete", "exits.py"),
        (f"python helper.py & {WAIT}; kill -9 $!; wait 2>/dev/null; python ok.py", "incomplete", "helper.py"),
        ("for seed in 1 2; do SEED=$seed python fails_once.py; done", "incomplete", "fails_once.py"),
        ("python terminated.py & wait; python ok.py", "incomplete", "terminated.py"),
        ("echo 'exit(4)' | python -; echo 'pass' | python -; true", "incomplete", "exited with code 4"),
        ("python -c 'import sys; sys.stdout.buffer.write(b\"x\"); exit(5)'; true", "incomplete", "code 5"),
        ("(python exits.py &) | cat; sleep 1", "incomplete", "exits.py"),
        ("python -m pytest -q test_fails.py >log; python ok.py", "incomplete", "pytest exited with code 1"),
        ("python worker.py 2>log; true", "incomplete", "worker died of ZeroDivisionError"),
        ("python dies.py 2>/dev/null; python ok.py", "failed", "ZeroDivisionError"),
        ("python dies.py 2>log; python test_child.py", "failed", "ZeroDivisionError"),
        ("python -c 'print(\"step 1\"); 1 / 0' 2>/dev/null; true", "failed", "ZeroDivisionError"),
        ("python catches_exit.py; python quick_exit.py 0; python driver.py; true", "passed", ""),
        ("python fails_once.py || python fails_once.py; true", "passed", ""),
        (f"python helper.py & {WAIT}; python ok.py; kill $!", "passed", ""),
        (f"python helper.py & {WAIT}; python ok.py; kill $!; wait; python ok.py", "passed", ""),
        ("python -c 'assert 0' 2>/dev/null || echo cpu; python -c 'exit(1)' || python ok.py", "passed", ""),
        ("python -m pytest -q test_child.py >log; python test_child.py 2>log; true", "passed", ""),
    ],
)
def test_a_script_is_judged_by_each_of_its_pythons(line, status, words):
    found, text = outcome(run_of(line))
    assert found == status and words in text


@pytest.mark.skipif(not KERNEL_TELLS_SIGNALS, reason="needs Linux 6.15")
def test_the_kernel_tells_a_helper_that_was_ended_from_a_job_that_was_killed():
    assert why_unproven(run_of(f"python helper.py & {WAIT}; kill $!; wait", "sh")) is None
    Path("ready").unlink()
    killed = run_of(f"python helper.py & {WAIT}; python ok.py; kill -9 $!; wait", "sh")
    assert why_unproven(killed).startswith("helper.py was killed by SIGKILL")


@pytest.mark.skipif(not KERNEL_TELLS_SIGNALS, reason="needs Linux 6.15")
@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_helper_under_timeout_in_an_inner_script_is_one_too(shell):
    Path("inner").write_text(f"timeout 100 python helper.py & {WAIT}; python ok.py; cd /; kill $!; wait; sleep 0.3")
    assert why_unproven(run_of(f"{shell} inner; true")) is None


def test_a_wrapper_is_a_script_whatever_its_name():
    Path("wrapper").write_text('#!/bin/sh\n"$@"\necho done\n')
    Path("wrapper").chmod(0o755)
    assert launch(["./wrapper", "python", "exits.py"]).returncode == 0
    assert why_unproven(reopen()).startswith("exits.py exited with code 3")


def test_a_python_that_was_seen_before_it_announced_itself_is_no_second_try_of_itself():
    run = run_of("python killed.py | cat; true")
    ((process_id, command),) = run.job.commands.items()
    command.seen_alive = run.requests.processes[process_id].started - 0.01
    assert why_unproven(run).startswith("killed.py")


@pytest.mark.skipif(not KERNEL_TELLS_SIGNALS, reason="needs Linux 6.15")
def test_the_kernel_also_tells_of_a_python_that_the_probe_is_not_in():
    script("import os, sys, time; time.sleep(1); os.kill(os.getpid(), int(sys.argv[1]))", "slow.py")
    assert why_unproven(run_of("PYTHONPATH=. python slow.py 0; python ok.py; true")) is None
    killed = run_of("PYTHONPATH=. python -u -W ignore slow.py 9 | cat; python ok.py")
    assert why_unproven(killed).startswith("slow.py was killed by SIGKILL")


@pytest.mark.parametrize(
    ("before", "after", "passes"), [("python ok.py", ":", True), (":", "sleep 0.6; python ok.py", False)]
)
def test_where_it_does_not_a_helper_is_one_that_outlived_a_python_in_the_foreground(before, after, passes):
    run = run_of(f"python helper.py & {WAIT}; {before}; kill $!; wait; {after}; true", "sh")
    for command in run.job.commands.values():
        if command.in_background:
            command.status = None
    assert (why_unproven(run) is None) == passes

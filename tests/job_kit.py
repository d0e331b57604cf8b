"""Launches real jobs under the real recorder, with saved runs and compile caches in the test's own folder."""

import subprocess
import sys
import textwrap
import time
from importlib.metadata import version
from pathlib import Path

from inductop.runner.logs.monitor import Monitor
from inductop.runner.store.saved import SavedRun, find_saved

FROZEN = Path(__file__).with_name("saved") / "v1"
INDUCTOP = [sys.executable, "-m", "inductop.cli"]

_LAUNCHER = """
import sys
from inductop.runner.jobs.detached import DetachedLaunch
from inductop.runner.jobs.foreground import ForegroundLaunch
from inductop.runner.jobs.program import Program
from inductop.runner.jobs.signals import end_as
program, options = Program(sys.argv[2:]), {"cold": "cold" in sys.argv[1], "probe": "bare" not in sys.argv[1]}
if "detached" in sys.argv[1]:
    DetachedLaunch(program, **options).start()
else:
    end_as(ForegroundLaunch(program, **options).run().status)
"""


def is_older(package, major, minor):
    return tuple(map(int, version(package).split(".")[:2])) < (major, minor)


def isolate(monkeypatch, folder):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("INDUCTOP_RUNS", str(folder / "runs"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(folder / "cache"))
    for name in ("PYTHONPATH", "PYTHONUNBUFFERED", "TRITON_PRINT_AUTOTUNING", "RANK"):
        monkeypatch.delenv(name, raising=False)


def script(source, name="job.py"):
    Path(name).write_text(textwrap.dedent(source))
    return [sys.executable, name]


def inductop(*arguments):
    return subprocess.run([*INDUCTOP, *arguments], capture_output=True, text=True, timeout=240)


def launcher(command, how=""):
    """`how` may hold the words cold, bare (no probe) and detached."""
    return [sys.executable, "-c", _LAUNCHER, how, *command]


def launch(command, how="", **options):
    return subprocess.run(launcher(command, how), capture_output=True, text=True, timeout=240, **options)


def detach(command) -> SavedRun:
    launch(command, "detached", check=True)
    return last()


def last() -> SavedRun:
    return until(lambda: find_saved("last"))


def reopen(saved=None):
    with Monitor([str((saved or last()).folder)], follow=False) as monitor:
        return monitor.read_all()


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found


def until_printed(saved, text):
    until(lambda: text in saved.log_path.read_text())


def until_over(saved):
    until(lambda: not saved.is_live())
    return reopen(saved)


def is_gone(pid):
    import psutil

    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


WAIT_FOR_GO = "while [ ! -e go ]; do sleep 0.05; done"

"""The list of jobs, and `wait`."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack

from .bench import Bench, LogKind
from .results import Result
from .saved_runs import long_training
from .terminal import Terminal

_KINDS: tuple[LogKind, ...] = ("sparse", "dense", "suite", "bars")
_LIVE_JOBS = 8
_STEPPING = """
import itertools, time
for step in itertools.count(1):
    print(f"step {step}/1000000 loss {2 + 500 / (step + 100):.4f} lr 3e-4", flush=True)
    time.sleep(0.1)
"""


def listing(bench: Bench) -> Iterator[Result]:
    """A folder of a hundred logs of every kind, and a thousand saved runs."""
    logs, count = bench.folder / "many", bench.scaled(100, least=2)
    logs.mkdir()
    for number in range(count):
        kind = _KINDS[number % len(_KINDS)]
        (logs / f"slurm-{number}.out").write_bytes(bench.log(kind, 1).path.read_bytes()[:1_000_000])
    with bench.screen(bench.inductop, "list", logs) as terminal:
        first = terminal.wait(r"[✗✓○?] [A-Z]") - terminal.started
        whole = terminal.wait(lambda text: "to read" not in text) - terminal.started
    yield Result(f"`list`, {count} logs of 1 MB: the first verdict on screen", first, "s")
    yield Result("… and all of them", whole, "s")

    runs, count = bench.folder / "runs", bench.scaled(1000)
    shutil.rmtree(runs, ignore_errors=True)
    saved = long_training(bench, steps=500, hours=0.02)
    for number in range(count):
        shutil.copytree(saved, runs / f"run-{number}")
    yield Result(f"`list`, {count:,} saved runs, the first time", bench.cost(bench.inductop, "list").seconds, "s")
    yield Result("… and once they are summarised", bench.cost(bench.inductop, "list").seconds, "s")


def home(bench: Bench) -> Iterator[Result]:
    """The CPU that the home screen and `wait` take beside jobs that print ten steps a second."""
    shutil.rmtree(bench.folder / "runs", ignore_errors=True)
    with ExitStack() as jobs:
        for _ in range(_LIVE_JOBS):
            job = jobs.enter_context(
                bench.screen(bench.inductop, "run", "--plain", "--", sys.executable, "-c", _STEPPING)
            )
            job.wait("step 1/")
        screen = jobs.enter_context(bench.screen(bench.inductop))
        waiting = jobs.enter_context(bench.screen(bench.inductop, "wait", "last"))
        screen.wait(lambda text: text.count("of 1,000,000") == _LIVE_JOBS)
        screen.rest(5)
        yield Result(f"The home screen beside {_LIVE_JOBS} live jobs", _share_of_a_core(bench, screen), "% CPU")
        yield Result("`wait` on one of them", _share_of_a_core(bench, waiting), "% CPU")


def _share_of_a_core(bench: Bench, terminal: Terminal) -> float:
    started, used = time.monotonic(), terminal.cpu_seconds()
    terminal.rest(bench.scaled(8, least=5))
    return 100 * (terminal.cpu_seconds() - used) / (time.monotonic() - started)

"""Starting, and reading a whole log."""

import math
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from .bench import LAST_LINE, Bench, CommandError, Log, LogKind, size_label
from .results import Result, beside_peers
from .terminal import NeverShownError

DENSE_MEGABYTES = 300

_FIRST_FRAME = {"inductop": "quit", "lnav": r"\S", "toolong": "Help"}

_EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("ready")

Empty().run()
"""
_MARKERS = ("AUTOTUNE", "out of resource", "FAILED", "OutOfMemoryError")


class _Opening(NamedTuple):
    first_frame: float
    seconds: float
    mib: float


def loaded(viewer: str, log: Log) -> str | Callable[[str], object]:
    if viewer == "lnav":  # it opens a log whose format it does not know at the top
        return lambda text: LAST_LINE in text or (log.first_words in text and "Loading" not in text)
    return log.analysed if viewer == "inductop" else r"TAIL +\d"


def start(bench: Bench) -> Iterator[Result]:
    """First frame, `report` and `--help` on a log of the usual size."""
    log = bench.small_log()
    runs = 2 * bench.runs + 3
    yield _first_frames("0.7 MB", _open_in_all(bench, log, runs))
    empty = median(_first_frame(bench, "ready", sys.executable, "-c", _EMPTY_APP) for _ in range(runs))
    yield Result("… of an empty Textual app", empty, "s")
    for measure, arguments in [("`report`, 0.7 MB", ["report", log.path]), ("`--help`", ["--help"])]:
        yield Result(measure, median(bench.cost(bench.inductop, *arguments).seconds for _ in range(runs)), "s")


def sparse(bench: Bench) -> Iterator[Result]:
    """1 GB of training with a line for each step, and 200 MB in which eight ranks each print every step."""
    yield from _whole_log(bench, "sparse", 1000, "training steps")
    yield from _whole_log(bench, "every rank", 200, "steps that eight ranks each print")


def dense(bench: Bench) -> Iterator[Result]:
    """300 MB of autotune tables, tracebacks and unittest runs."""
    yield from _whole_log(bench, "dense", DENSE_MEGABYTES, "compiler and test output")


def suite(bench: Bench) -> Iterator[Result]:
    """30 MB of one verbose pytest run in CI."""
    yield from _whole_log(bench, "suite", 30, "one verbose test suite")


def bars(bench: Bench) -> Iterator[Result]:
    """100 MB of redrawn progress bars, with several kinds of step line."""
    yield from _whole_log(bench, "bars", 100, "progress bars and losses")


def _whole_log(bench: Bench, kind: LogKind, megabytes: float, content: str) -> Iterator[Result]:
    log, size = bench.log(kind, megabytes * bench.scale), size_label(megabytes * bench.scale)
    openings = _open_in_all(bench, log, bench.runs)
    reports = [bench.cost(bench.inductop, "report", log.path) for _ in range(bench.runs)]
    seconds = {viewer: opening.seconds for viewer, opening in openings.items()}
    mib = {viewer: opening.mib for viewer, opening in openings.items()}
    if ripgrep := bench.peers.get("ripgrep"):
        seconds["ripgrep"], mib["ripgrep"] = bench.cost(ripgrep, "--no-mmap", "-c", "|".join(_MARKERS), log.path)
    yield beside_peers(f"{size} of {content}, on screen", seconds, "s")
    yield beside_peers("… its peak memory", mib, "MiB")
    yield _first_frames(size, openings)
    yield Result(f"`report` on that {size}", median(cost.seconds for cost in reports), "s")
    yield Result("… its peak memory", median(cost.mib for cost in reports), "MiB")


def _first_frames(size: str, openings: dict[str, _Opening]) -> Result:
    return beside_peers(f"First frame, {size}", {viewer: each.first_frame for viewer, each in openings.items()}, "s")


def _first_frame(bench: Bench, shows: str, *command: str | Path) -> float:
    with bench.screen(*command) as terminal:
        return terminal.wait(shows) - terminal.started


def _open_in_all(bench: Bench, log: Log, runs: int) -> dict[str, _Opening]:
    """Medians. The viewers take turns, so that a busy spell of the machine falls on all alike."""
    rounds = [{viewer: _open(bench, viewer, log) for viewer in bench.viewers} for _ in range(runs)]
    return {
        viewer: _Opening(*(median(turn[viewer][field] for turn in rounds) for field in range(len(_Opening._fields))))
        for viewer in bench.viewers
    }


def _open(bench: Bench, viewer: str, log: Log) -> _Opening:
    with bench.screen(bench.viewers[viewer], log.path) as terminal:
        try:
            first_frame = terminal.wait(_FIRST_FRAME[viewer]) - terminal.started
            seconds = terminal.wait(loaded(viewer, log)) - terminal.started
        except NeverShownError:
            if viewer == "inductop":
                raise
            return _Opening(math.inf, math.inf, math.inf)
        terminal.rest(0.2)
        if viewer == "inductop" and not re.search(rf"(?<![\d,]){log.tables:,} tables?", terminal.text):
            raise CommandError(f"{log.tables:,} tables were written, but the screen says:\n{terminal.text}")
        return _Opening(first_frame, seconds, _peak_mib(terminal.pid))


def _peak_mib(pid: int) -> float:
    (kib,) = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) / 1024

"""What every case needs: logs, the programs, and ways to time them."""

import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Literal, NamedTuple

import psutil

from .logs import LogMaker
from .terminal import Terminal

LogKind = Literal["dense", "sparse", "every rank", "suite", "bars"]

LAST_LINE = "the last line of this log"

_PROGRAMS = {"lnav": "lnav", "toolong": "tl", "ripgrep": "rg"}
# A child's peak memory starts from its parent's, so a bare interpreter stands in between.
_STOPWATCH = """
import json, os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(json.dumps([time.monotonic() - start, usage.ru_maxrss / 1024, os.waitstatus_to_exitcode(status)]))
"""


class CommandError(Exception):
    pass


class Cost(NamedTuple):
    seconds: float
    mib: float


@dataclass
class Log:
    path: Path
    lines: int
    tables: int

    @cached_property
    def first_words(self) -> str:
        with self.path.open() as file:
            return file.readline()[:30].strip()

    @property
    def analysed(self) -> str:
        """What inductop's screen says once it has read all of this log."""
        return rf"(?<![\d,]){self.lines:,} lines"


def size_label(megabytes: float) -> str:
    return f"{megabytes / 1000:g} GB" if megabytes >= 1000 else f"{megabytes:g} MB"


class Bench:
    def __init__(self, folder: Path, seed: int, scale: float, runs: int) -> None:
        self.folder = folder
        self.seed = seed
        self.scale = scale
        self.runs = runs
        self.inductop = (
            shutil.which("inductop", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}") or "inductop"
        )
        self.peers = {peer: path for peer, program in _PROGRAMS.items() if (path := shutil.which(program))}
        self._logs: dict[tuple[str, float], Log] = {}

    @property
    def viewers(self) -> dict[str, str]:
        return {"inductop": self.inductop} | {peer: path for peer, path in self.peers.items() if peer != "ripgrep"}

    def scaled(self, count: float, least: int = 1) -> int:
        return max(least, round(count * self.scale))

    def log(self, kind: LogKind, megabytes: float) -> Log:
        """Made once, in whole rounds; do not write to it."""
        if (kind, megabytes) not in self._logs:
            maker = LogMaker(self.seed)
            rounds: dict[LogKind, Iterable[str]] = {
                "dense": maker.dense(),
                "sparse": maker.sparse(),
                "every rank": maker.sparse(lines_a_step=8),
                "suite": maker.suite(),
                "bars": maker.bars(),
            }
            self._logs[kind, megabytes] = self.write(f"{kind}-{len(self._logs)}.log", rounds[kind], maker, megabytes)
        return self._logs[kind, megabytes]

    def small_log(self, name: str = "small.log") -> Log:
        """A fresh copy of one dense round, the size of a real test log."""
        maker = LogMaker(self.seed)
        return self.write(name, [next(maker.dense())], maker)

    def write(self, name: str, pieces: Iterable[str], maker: LogMaker, megabytes: float = float("inf")) -> Log:
        lines = 1
        with (self.folder / name).open("wb") as file:
            for piece in pieces:
                file.write(piece.encode())
                lines += piece.count("\n")
                if file.tell() >= megabytes * 1e6:
                    break
            file.write(f"{LAST_LINE}\n".encode())
            file.flush()
            os.fsync(file.fileno())  # or the writing would go on during a measurement
        return Log(self.folder / name, lines, maker.tables)

    def screen(self, *command: str | Path) -> Terminal:
        return Terminal(command, self._environment())

    @contextmanager
    def job(self, *command: str) -> Generator[psutil.Process]:
        """A job under `run`, which is `last` until it is killed."""
        runs = self.folder / "runs"
        shutil.rmtree(runs, ignore_errors=True)
        launcher = [self.inductop, "run", "--", *command]
        with Popen(launcher, env=self._environment(), stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL) as process:
            try:
                while process.poll() is None and not any(runs.glob("*/inductop.json")):
                    time.sleep(0.05)
                yield psutil.Process(process.pid)
            finally:
                process.terminate()

    def cost(self, *command: str | Path, exits: Sequence[int] = (0, 1, 3)) -> Cost:
        stopwatch = [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command)]
        with Popen(stopwatch, env=self._environment(), stdin=DEVNULL, stdout=PIPE, stderr=PIPE, text=True) as process:
            printed, errors = process.communicate()
        seconds, mib, code = json.loads(printed)
        if code not in exits or "Traceback" in errors:
            raise CommandError(f"{' '.join(map(str, command))} exited with {code}: {errors}")
        return Cost(seconds, mib)

    def _environment(self) -> dict[str, str]:
        """A new home each time, so that no program gains from a cache or loses to a user's settings."""
        home = tempfile.mkdtemp(prefix="home-", dir=self.folder)
        kept = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        runs = str(self.folder / "runs")
        return kept | {"HOME": home, "TMPDIR": home, "INDUCTOP_RUNS": runs, "TERM": "xterm-256color", "LANG": "C.UTF-8"}

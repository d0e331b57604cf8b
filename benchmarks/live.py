"""Following a log: delay, a flood, and doing nothing."""

import math
import random
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice

from .bench import Bench
from .logs import LogMaker
from .opening import loaded
from .results import Result, beside_peers, p95
from .terminal import NeverShownError, Terminal

_LINES_A_SECOND = 100_000
_BATCHES_A_SECOND = 100


def append(bench: Bench) -> Iterator[Result]:
    """From the write of a table to its appearance."""
    delays = {viewer: _append_delay(bench, viewer) for viewer in bench.viewers}
    yield beside_peers("Appended table to screen, p95", delays, "ms")


def flood(bench: Bench) -> Iterator[Result]:
    """100,000 lines a second of compiler and test output."""
    rounds = (text.encode().splitlines(keepends=True) for text in LogMaker(bench.seed + 1).dense())
    lines, size = chain.from_iterable(rounds), _LINES_A_SECOND // _BATCHES_A_SECOND
    batches = [b"".join(islice(lines, size)) for _ in range(bench.scaled(5, least=2) * _BATCHES_A_SECOND)]
    results = {viewer: _flood(bench, viewer, batches) for viewer in bench.viewers}
    cpu, behind = ({viewer: result[at] for viewer, result in results.items()} for at in range(2))
    yield beside_peers("100,000 lines a second", cpu, "% CPU")
    yield beside_peers("… behind when it ends", behind, "s")


def idle(bench: Bench) -> Iterator[Result]:
    """On a file that does not change, and after a pipe has closed."""
    log = bench.small_log()
    for name, script in [("a file", 'exec "$0" "$1"'), ("a finished pipe", 'cat "$1" | "$0"')]:
        with ExitStack() as stack:
            screens = {
                viewer: stack.enter_context(bench.screen("sh", "-c", script, program, log.path))
                for viewer, program in bench.viewers.items()
            }
            for viewer, screen in screens.items():
                screen.wait(loaded(viewer, log))
                screen.rest(1)
            started, before = time.monotonic(), {viewer: screen.cpu_seconds() for viewer, screen in screens.items()}
            time.sleep(bench.scaled(5, least=3))
            spent = {viewer: screen.cpu_seconds() - before[viewer] for viewer, screen in screens.items()}
            cpu = {viewer: 100 * seconds / (time.monotonic() - started) for viewer, seconds in spent.items()}
        yield beside_peers(f"Idle on {name}", cpu, "% CPU")


def _append_delay(bench: Bench, viewer: str) -> float:
    log, maker, chance = bench.small_log(), LogMaker(bench.seed), random.Random(bench.seed)
    delays: list[float] = []
    with bench.screen(bench.viewers[viewer], log.path) as terminal, log.path.open("ab", buffering=0) as file:
        terminal.wait(loaded(viewer, log))
        terminal.rest(1)
        for number in range(1, bench.scaled(20, least=10) + 1):
            terminal.rest(chance.uniform(0.1, 0.3))  # out of step with any poll
            table, written = maker.table(m=90_000 + number), time.monotonic()
            file.write(table.encode())
            shows = f"{log.tables + number} tables" if viewer == "inductop" else rf"mm\({90_000 + number}x"
            delays.append(1000 * _delay(terminal, shows, written, 3))
    return p95(delays)


def _flood(bench: Bench, viewer: str, batches: list[bytes]) -> tuple[float, float]:
    log = bench.small_log()
    with bench.screen(bench.viewers[viewer], log.path) as terminal, log.path.open("ab", buffering=0) as file:
        terminal.wait(loaded(viewer, log))
        terminal.rest(1)
        started, cpu = time.monotonic(), terminal.cpu_seconds()
        for number, batch in enumerate(batches, 1):
            file.write(batch)
            terminal.rest(started + number / _BATCHES_A_SECOND - time.monotonic())
        ended, cpu = time.monotonic(), terminal.cpu_seconds() - cpu
        file.write(b"the flood is over\n")
        log.lines += sum(batch.count(b"\n") for batch in batches) + 1
        behind = _delay(terminal, log.analysed if viewer == "inductop" else "the flood is over", ended, 15)
    return 100 * cpu / (ended - started), behind


def _delay(terminal: Terminal, shows: str, since: float, patience: float) -> float:
    try:
        return terminal.wait(shows, patience) - since
    except NeverShownError:
        return math.inf

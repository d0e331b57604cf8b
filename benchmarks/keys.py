"""How soon the screen answers."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice

from .bench import LAST_LINE, Bench, size_label
from .logs import LogMaker
from .opening import DENSE_MEGABYTES
from .results import Result, p95
from .terminal import Terminal

_PRESSES = 60


def keys(bench: Bench) -> Iterator[Result]:
    """Moving the cursor while a big log loads, and among 100,000 tables."""
    megabytes = DENSE_MEGABYTES * bench.scale
    with bench.screen(bench.inductop, bench.log("dense", megabytes).path) as terminal:
        terminal.wait(r"\d tables")
        delays = _cursor_delays(terminal, "1", lambda: "reading" in terminal.text)
    yield Result(f"Key to repaint while loading dense {size_label(megabytes)}, p95", p95(delays), "ms")

    maker, count = LogMaker(bench.seed), bench.scaled(100_000)
    log = bench.write("tables.log", (maker.table(m=size + 1) for size in range(count)), maker)
    with bench.screen(bench.inductop, log.path) as terminal:
        terminal.wait(log.analysed)
        yield Result(f"Key to repaint with {count:,} tables, p95", p95(_cursor_delays(terminal, "1")), "ms")
    log.path.unlink()


def pager(bench: Bench) -> Iterator[Result]:
    """Search and go to line in the raw log."""
    log, name = bench.log("sparse", 1000 * bench.scale), size_label(1000 * bench.scale)
    with bench.screen(bench.inductop, log.path) as terminal:
        terminal.wait(log.analysed)
        terminal.press("L")
        terminal.wait(LAST_LINE)
        middle = log.lines // 2
        yield Result(f"Go to a line in {name}", _answer(terminal, ":", f"{middle}\r", f"line {middle:,} of"), "s")
        for kind, text, shows in [("rare", LAST_LINE[4:13], " 1 of 1 "), ("common", "loss", r"loss [\d,]+ of [\d,]+ ")]:
            yield Result(f"Search {name} for {kind} text and count it", _answer(terminal, "/", f"{text}\r", shows), "s")
        yield Result(f"Filter {name}", _answer(terminal, "&", "AUTOTUNE mm\r", f" {log.tables:,} matches"), "s")
        _answer(terminal, "&", "\x7f", lambda text: "&AUTOTUNE" not in text)
        terminal.press("\r")
        delays: list[float] = []
        for attempt in range(5):
            _answer(terminal, "/", f"absent {attempt}\r", lambda text: "wrap" in text.splitlines()[-1])
            delays += _cursor_delays(terminal, "", lambda: "searching" in terminal.text)
        yield Result("Key to repaint during a search, p95", p95(delays), "ms")


def ranks(bench: Bench) -> Iterator[Result]:
    """1,024 growing rank files under a limit of 256 open files."""
    maker, folder = LogMaker(bench.seed), bench.folder / "growing-ranks"
    folder.mkdir()
    paths = [folder / f"rank{rank}.log" for rank in range(bench.scaled(1024, least=300))]
    for path in paths:
        path.write_text("".join(maker.table(m=size) for size in (64, 128, 256)))
    lines, stop = sum(path.read_text().count("\n") for path in paths), threading.Event()

    def write() -> None:
        nonlocal lines
        for step, (rank, path) in enumerate(cycle(enumerate(paths))):
            if stop.wait(0.001):
                return
            with path.open("a") as file:
                file.write(maker.step(step // len(paths), rank) + "\n")
            lines += 1

    name = f"{len(paths):,} growing rank files"
    with bench.screen("sh", "-c", 'ulimit -n 256; exec "$0" "$1"', bench.inductop, folder) as terminal:
        yield Result(f"Open {name}", terminal.wait(f"{lines:,} lines") - terminal.started, "s")
        writer = threading.Thread(target=write)
        writer.start()
        try:
            delays = _cursor_delays(terminal, "1")
        finally:
            stop.set()
            writer.join()
        stopped = time.monotonic()
        yield Result(f"Key to repaint with {name}, p95", p95(delays), "ms")
        yield Result(f"Catch up with {name}", max(0, terminal.wait(f"{lines:,} lines") - stopped), "s")


def _answer(terminal: Terminal, prompt: str, typed: str, shows: str | Callable[[str], object]) -> float:
    terminal.press(prompt)
    terminal.wait(lambda text: text.splitlines()[-1].lstrip().startswith(prompt))
    pressed = terminal.press(typed)
    return terminal.wait(shows, 30) - pressed


def _cursor_delays(terminal: Terminal, focus: str, goes_on: Callable[[], bool] = lambda: True) -> list[float]:
    """In milliseconds; at least one."""

    def cursors(text: str) -> set[int]:
        return {found.start() for found in re.finditer("▸", text)}

    if focus:
        terminal.press(focus + "gj")
        terminal.rest(0.5)
    else:
        terminal.press("g")
        terminal.wait("line 1 of")
    delays: list[float] = []
    for key in islice(cycle("jjjkkk"), _PRESSES):
        before, pressed = cursors(terminal.text), terminal.press(key)
        delays.append(1000 * (terminal.wait(lambda text, before=before: cursors(text) - before, 10) - pressed))
        terminal.rest(0.05)
        if not goes_on():
            break
    return delays

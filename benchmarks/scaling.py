"""Every other feature at its usual size and at ten times that, to show how its cost grows."""

import gzip
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from .bench import Bench
from .logs import LogMaker
from .results import Result
from .saved_runs import long_training, searches

Command = list[str | Path]

_USUAL_MEGABYTES = 10
_USUAL_RANKS = 256


def scaling(bench: Bench) -> Iterator[Result]:
    """diff, --json, --csv, gzip, a pipe, rank files, steps and shortlist, each at two sizes."""

    def log(times: int) -> Path:
        return bench.log("dense", _USUAL_MEGABYTES * times * max(bench.scale, 0.1)).path

    report = [bench.inductop, "report"]
    size = f"{log(1).stat().st_size / 1e6:.0f} MB"
    features: dict[str, Callable[[int], Command]] = {
        f"`diff`, {size} each": lambda times: [bench.inductop, "diff", log(times), log(times)],
        f"`report --json`, {size}": lambda times: [*report, "--json", log(times)],
        f"`report --csv`, {size}": lambda times: [*report, "--csv", log(times)],
        f"`report` on gzip, {size}": lambda times: [*report, _packed(log(times))],
        f"`report` on a pipe, {size}": lambda times: ["sh", "-c", 'cat "$2" | "$0" "$1" -', *report, log(times)],
        f"`report` on {bench.scaled(_USUAL_RANKS):,} rank files": lambda times: [*report, _rank_files(bench, times)],
        f"`report` on {bench.scaled(100_000):,} steps": lambda times: [*report, _steps(bench, times)],
        "`shortlist`, 100 configs and 30 keys": lambda times: [
            bench.inductop,
            "shortlist",
            searches(bench, 30 * times),
        ],
    }
    for name, command in features.items():
        usual, tenfold = (_seconds(bench, command(times)) for times in (1, 10))
        yield Result(name, usual, "s")
        yield Result(f"… ten times that, {tenfold:.2f} s", tenfold / usual, "×")


def week(bench: Bench) -> Iterator[Result]:
    """A saved run of a week on eight GPUs, with ten million steps."""
    steps, hours = bench.scaled(10_000_000), 168 * bench.scale
    saved = long_training(bench, steps, hours)
    report = bench.cost(bench.inductop, "report", saved)
    yield Result(f"`report` on a saved run of {hours:g} hours and {steps:,} steps", report.seconds, "s")
    yield Result("… its peak memory", report.mib, "MiB")
    with bench.screen(bench.inductop, saved) as terminal:
        yield Result("… on screen", terminal.wait("PASSED") - terminal.started, "s")
    yield Result("… `diff` with itself", bench.cost(bench.inductop, "diff", saved, saved).seconds, "s")
    shutil.rmtree(saved)


def _seconds(bench: Bench, command: Command) -> float:
    return median(bench.cost(*command).seconds for _ in range(bench.runs))


def _packed(log: Path) -> Path:
    packed = log.with_suffix(".log.gz")
    with log.open("rb") as plain, gzip.open(packed, "wb", compresslevel=1) as archive:
        shutil.copyfileobj(plain, archive)
    return packed


def _rank_files(bench: Bench, times: int) -> Path:
    maker, folder = LogMaker(bench.seed), bench.folder / f"ranks-{times}"
    folder.mkdir(exist_ok=True)
    tables = "".join(maker.table() for _ in range(3))
    for rank in range(bench.scaled(_USUAL_RANKS) * times):
        steps = "".join(maker.step(number, rank) + "\n" for number in range(20))
        (folder / f"rank{rank}.log").write_text(tables + steps)
    return folder


def _steps(bench: Bench, times: int) -> Path:
    maker = LogMaker(bench.seed)
    lines = (maker.step(number, 0) + "\n" for number in range(bench.scaled(100_000) * times))
    return bench.write(f"steps-{times}.log", lines, maker).path

"""Input made to exhaust time or memory. A table follows each, to show that the rest of the log is still read."""

import gzip
from collections.abc import Iterable, Iterator
from itertools import chain, repeat

from .bench import Bench, CommandError
from .logs import LogMaker
from .results import Result


def hostile(bench: Bench) -> Iterator[Result]:
    """Endless lines, blocks and errors, deep JSON and an archive bomb."""
    maker = LogMaker(bench.seed)
    for name, pieces in _inputs(bench, maker).items():
        log = bench.write("hostile.log", chain(pieces, ["\n" + maker.table(m=77_777)]), maker)
        yield from _rows(bench, name, str(log.path))
        log.path.unlink()

    gibibytes = bench.scaled(100)
    block = gzip.compress(b"all is well\n" * (2**26 // 12))
    bomb = bench.folder / "bomb.log.gz"
    bomb.write_bytes(gzip.compress(maker.table(m=77_777).encode()) + block * 16 * gibibytes)
    yield from _rows(bench, f"an archive that unpacks to {gibibytes} GiB", str(bomb))
    bomb.unlink()


def _inputs(bench: Bench, maker: LogMaker) -> dict[str, Iterable[str]]:
    megabytes, million, redraws = bench.scaled(200), bench.scaled(1_000_000), bench.scaled(864_000)
    frame = '  File "model.py", line 7, in forward\n    return self.forward(x)\n'
    row = "  triton_mm_{} 0.0100 ms 100.0% BLOCK_K=32, BLOCK_M=32, BLOCK_N=32, num_stages=2, num_warps=4\n"
    error = 'Traceback (most recent call last):\n  File "a.py", line {0}, in f\n    g()\nError{0}: case {0}\n'
    bar = "\r{:3.0%}|█████     | {}/{} [1:02:03<4:05:06, 9.87it/s]"
    return {
        f"a line of {megabytes} MB": repeat("AUTOTUNE x" * 100_000, megabytes),
        f"a progress bar redrawn {redraws:,} times": (bar.format(at / redraws, at, redraws) for at in range(redraws)),
        f"a traceback of {million:,} frames": chain(["Traceback (most recent call last):\n"], repeat(frame, million)),
        f"a table of {million:,} rows": chain(["AUTOTUNE mm(8x8, 8x8)\n"], map(row.format, range(million))),
        f"{million // 10:,} distinct errors": map(error.format, range(million // 10)),
        "JSON nested 100,000 deep": repeat('Autotune Choices Stats:\n{"num_choices": ' + "[" * 100_000 + "\n", 100),
    }


def _rows(bench: Bench, name: str, path: str) -> Iterator[Result]:
    output = bench.folder / "report.json"
    cost = bench.cost("sh", "-c", 'exec "$0" report --json "$1" >"$2"', bench.inductop, path, output)
    if b"77777" not in output.read_bytes():
        raise CommandError(f"the table beside {name} was not read")
    yield Result(f"`report --json` on {name}", cost.seconds, "s")
    yield Result("… its peak memory", cost.mib, "MiB")

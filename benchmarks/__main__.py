"""Runs the cases and prints one Markdown table."""

import argparse
import math
import os
import platform
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from .bench import Bench, CommandError
from .hostile import hostile
from .jobs import beside, inspect, launch
from .keys import keys, pager, ranks
from .listing import home, listing
from .live import append, flood, idle
from .opening import bars, dense, sparse, start, suite
from .results import PEERS, Result, markdown
from .scaling import scaling, week
from .terminal import NeverShownError

Case = Callable[[Bench], Iterator[Result]]

CASES: dict[str, Case] = {
    case.__name__: case
    for case in (
        start,
        sparse,
        dense,
        suite,
        bars,
        append,
        flood,
        idle,
        keys,
        pager,
        ranks,
        launch,
        beside,
        inspect,
        listing,
        home,
        scaling,
        week,
        hostile,
    )
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Times inductop beside lnav, toolong and ripgrep, where they are on PATH. Exits 1 if a case fails.",
        epilog="cases:\n" + "\n".join(f"  {name:9}{case.__doc__}" for name, case in CASES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="of the inputs' sizes")
    parser.add_argument("--seed", type=int, default=1, help="from which the logs are made")
    parser.add_argument("--runs", type=int, default=1, help="of each big log, for a median")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if options.scale <= 0 or options.runs < 1:
        parser.error("--scale and --runs must be above zero")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the gigabytes are removed
    sys.setswitchinterval(0.0005)  # the thread that stamps output must not wait for the emulator
    failed = False
    with tempfile.TemporaryDirectory(prefix="inductop-bench-") as folder:
        bench = Bench(Path(folder), options.seed, options.scale, options.runs)
        machine = f"{os.cpu_count()} cores, {platform.system()} {platform.machine()}"
        print(f"{machine}, Python {platform.python_version()}; seed {bench.seed}, scale {bench.scale:g}\n")
        peers = [peer if peer in bench.peers else f"{peer} (absent)" for peer in PEERS]
        print(markdown(["Measure", "inductop", *peers]))
        print(markdown(["---", "--:", *["--:"] * len(PEERS)]), flush=True)
        for name in options.cases or CASES:
            for row in _rows(name, bench):
                failed |= math.isinf(row.value)
                print(markdown(row.cells()), flush=True)
    return int(failed)


def _rows(name: str, bench: Bench) -> Iterator[Result]:
    try:
        yield from CASES[name](bench)
    except (CommandError, NeverShownError) as error:
        print(f"{name}: {error}", file=sys.stderr)
        yield Result(f"The rest of the case `{name}`", math.inf, "s")


if __name__ == "__main__":
    sys.exit(main())

"""What `inductop run` costs a training step on a GPU, beside the bare job. Run as `python -m benchmarks.overhead`."""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator
from contextlib import contextmanager
from subprocess import PIPE, STDOUT

from .results import markdown

Measure = Callable[[], float]

MONITORED = [sys.executable, "-m", "inductop.cli", "run", "--plain", "--"]

# Eager, and it waits for the GPU at every step, so that any delay of the Python thread shows.
_TRAINING = """
import sys, time, torch
layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).cuda().bfloat16()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
batch = torch.randn(96, 512, 768, device="cuda", dtype=torch.bfloat16)

def train(seconds):
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        loss = model(batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        steps += 1
        print("loss", loss.item())
    return (time.perf_counter() - start) / steps

for turn in sys.stdin:
    print("seconds a step:", train(1), flush=True)
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--loops", type=int, default=30, help="pairs of one-second turns at training")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="inductop-bench-") as runs:
        os.environ["INDUCTOP_RUNS"] = runs
        with _trainer([]) as bare_turn, _trainer(MONITORED) as monitored_turn:
            _side_by_side(bare_turn, monitored_turn, 1)  # to warm up
            bare, monitored = _side_by_side(bare_turn, monitored_turn, options.loops)
    cost = 100 * (statistics.median(monitored) / statistics.median(bare) - 1)
    print(markdown(["Median of", "Bare", "Monitored", "Cost", "Range, bare", "Range, monitored"]))
    print(markdown(["---", *["--:"] * 5]))
    _print_row("turns at training, a step", bare, monitored, f"{cost:+.2f}%")


def _side_by_side(bare: Measure, monitored: Measure, pairs: int) -> tuple[list[float], list[float]]:
    """Each pair is in the opposite order to the last, so that drift favours neither."""
    times: dict[Measure, list[float]] = {bare: [], monitored: []}
    for pair in range(pairs):
        for measure in (monitored, bare) if pair % 2 else (bare, monitored):
            times[measure].append(measure())
    return times[bare], times[monitored]


@contextmanager
def _trainer(prefix: list[str]) -> Generator[Measure]:
    """A job that trains when asked. Between turns it is frozen, recorder and all, so as not to slow the other."""
    command = [*prefix, sys.executable, "-c", _TRAINING]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, text=True, start_new_session=True) as job:

        def turn() -> float:
            assert job.stdin and job.stdout
            os.killpg(job.pid, signal.SIGCONT)
            print(file=job.stdin, flush=True)
            printed: list[str] = []
            for line in job.stdout:
                if line.startswith("seconds a step:"):
                    os.killpg(job.pid, signal.SIGSTOP)
                    return float(line.split()[-1])
                printed.append(line)
            raise SystemExit(f"The training loop failed:\n{''.join(printed[-30:])}")

        try:
            yield turn
        finally:
            os.killpg(job.pid, signal.SIGKILL)


def _print_row(what: str, bare: list[float], monitored: list[float], cost: str) -> None:
    medians = [f"{statistics.median(times) * 1000:.2f} ms" for times in (bare, monitored)]
    ranges = [f"{min(times) * 1000:.2f} to {max(times) * 1000:.2f}" for times in (bare, monitored)]
    print(markdown([f"{len(bare)} {what}", *medians, cost, *ranges]), flush=True)


if __name__ == "__main__":
    main()

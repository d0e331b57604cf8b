"""What `inductop run` costs a job, side by side with the bare command. Run as `python -m benchmarks.overhead`."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

from .results import markdown

MONITORED = [sys.executable, "-m", "inductop.cli", "run", "--plain", "--"]
START_TARGET_S = 0.3
LOOP_TARGET_PERCENT = 1.0

# Eager and small, so that the Python thread has little slack in which to hide the probe.
_TRAINING = """
import time, torch
layer = torch.nn.TransformerEncoderLayer(768, 12, 3072, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).cuda().bfloat16()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
batch = torch.randn(32, 512, 768, device="cuda", dtype=torch.bfloat16)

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

train(1.5)
print("seconds a step:", train(5))
"""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--starts", type=int, default=20, help="pairs of trivial jobs")
    parser.add_argument("--loops", type=int, default=0, help="pairs of training loops; these need torch and a GPU")
    options = parser.parse_args()
    print(markdown(["Median of", "Bare", "Monitored", "Cost", "Target", "Range, bare", "Range, monitored"]))
    print(markdown(["---", *["--:"] * 6]))
    missed = False
    with tempfile.TemporaryDirectory(prefix="inductop-bench-") as runs:
        os.environ["INDUCTOP_RUNS"] = runs
        if options.starts:
            bare, monitored = _side_by_side(_whole_job, options.starts)
            cost = statistics.median(monitored) - statistics.median(bare)
            _print_row("trivial jobs", bare, monitored, f"{cost:.2f} s", f"{START_TARGET_S} s")
            missed |= cost >= START_TARGET_S
        if options.loops:
            bare, monitored = _side_by_side(_training_step, options.loops)
            cost = 100 * (statistics.median(monitored) / statistics.median(bare) - 1)
            _print_row("training loops, a step", bare, monitored, f"{cost:+.2f}%", f"{LOOP_TARGET_PERCENT:g}%")
            missed |= cost >= LOOP_TARGET_PERCENT
    return int(missed)


def _side_by_side(measure: Callable[[list[str]], float], pairs: int) -> tuple[list[float], list[float]]:
    """Each pair is in the opposite order to the last, so that drift favours neither."""
    bare: list[float] = []
    monitored: list[float] = []
    sides = [(bare, list[str]()), (monitored, MONITORED)]
    for _ in range(pairs):
        for times, prefix in sides:
            times.append(measure(prefix))
        sides.reverse()
    return bare, monitored


def _whole_job(prefix: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run([*prefix, sys.executable, "-c", "print('done')"], capture_output=True, check=True)
    return time.perf_counter() - start


def _training_step(prefix: list[str]) -> float:
    job = subprocess.run([*prefix, sys.executable, "-c", _TRAINING], capture_output=True, text=True, check=False)
    if not (found := re.search(r"^seconds a step: (.+)", job.stdout, re.MULTILINE)):
        raise SystemExit(f"The training loop failed:\n{job.stdout}{job.stderr}")
    return float(found[1])


def _print_row(what: str, bare: list[float], monitored: list[float], cost: str, target: str) -> None:
    medians = [f"{statistics.median(times) * 1000:.2f} ms" for times in (bare, monitored)]
    ranges = [f"{min(times) * 1000:.2f} to {max(times) * 1000:.2f}" for times in (bare, monitored)]
    print(markdown([f"{len(bare)} {what}", *medians, cost, target, *ranges]), flush=True)


if __name__ == "__main__":
    sys.exit(main())

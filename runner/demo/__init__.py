"""A workload that tunes, compiles, trains and tests, and a recording of it on a real GPU."""

from pathlib import Path

RECORDING = Path(__file__).with_name("recording")  # a finished saved run
WORKLOAD = Path(__file__).with_name("workload") / "demo.py"

"""Saved runs made from a seed number. docs/reference/saved-runs.md and docs/reference/probe.md describe their files."""

import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .bench import Bench

Record = dict[str, Any]

_STARTED = 1.8e9
_GPUS = 8
_SAMPLE_EVERY_S = 2  # as the recorder and the probe do after ten minutes


def long_training(bench: Bench, steps: int, hours: float) -> Path:
    saved, ticks = _new_run(bench, f"training-{steps}", hours * 3600), int(hours * 3600 / _SAMPLE_EVERY_S)
    chance = random.Random(bench.seed)
    sizes: list[int] = []
    with (saved / "output.log").open("wb") as log:
        for tick in range(ticks):
            for step in range(steps * tick // ticks + 1, steps * (tick + 1) // ticks + 1):
                loss = 2 + 500 / (step + 100) + chance.random() / 9
                log.write(b"step %d/%d loss %.4f grad_norm %.3f\n" % (step, steps, loss, chance.random()))
            sizes.append(log.tell())
    _write(saved / "records/recorder.jsonl", _vitals(sizes))
    _write(saved / "records/probe-1.jsonl", _allocators(ticks))
    return saved


def searches(bench: Bench, keys: int) -> Path:
    """Each key favours configs of about its own size, with noise."""
    saved, chance = _new_run(bench, f"searches-{keys}", 60), random.Random(bench.seed)
    records: list[Record] = []
    for key in range(keys):
        size = chance.uniform(0, 100)
        times = sorted((1 + abs(size - config) / 150 + chance.random() / 20, config) for config in range(100))
        choices = [["mm", ms, f"BLOCK: {config + 1}, num_warps: 4, num_stages: 3"] for ms, config in times]
        search = {"kernel": "mm", "key": f"({key},)", "seconds": 9, "choices": choices, "log_bytes": 0}
        records.append({"kind": "search", "time": _STARTED, "pid": 5150, **search})
    (saved / "output.log").write_text("tuned\n")
    _write(saved / "records/probe-1.jsonl", records)
    return saved


def _new_run(bench: Bench, name: str, seconds: float) -> Path:
    saved = bench.folder / name
    (saved / "records").mkdir(parents=True, exist_ok=True)
    header = {"format": 1, "command": ["python", "train.py"], "folder": "/home/me", "started": _STARTED}
    (saved / "inductop.json").write_text(json.dumps(header | {"cold": False, "probe": True}))
    ending = {"time": _STARTED + seconds, "code": 0, "signal": None, "stopped": False}
    (saved / "status.json").write_text(json.dumps({"pid": 5150, "ending": ending}))
    return saved


def _vitals(log_sizes: list[int]) -> Iterator[Record]:
    gpus = [{"uuid": f"GPU-{n}", "index": n, "name": "GPU", "total": 80 << 30, "capability": 90} for n in range(_GPUS)]
    yield {"kind": "gpus", "time": _STARTED, "unavailable": None, "gpus": gpus}
    for tick, size in enumerate(log_sizes):
        time, used = _STARTED + (tick + 1) * _SAMPLE_EVERY_S, _used(tick)
        if tick % 2 == 0:
            yield {"kind": "pulse", "time": time, "quiet_s": 0.01, "idle_s": 0, "compilers": [], "log_bytes": size}
        yield {"kind": "sample", "time": time, "gpus": [[used, used, 97, 612.5, 700.0, 64, []]] * _GPUS}


def _allocators(ticks: int) -> Iterator[Record]:
    for tick in range(ticks):
        for rank in range(_GPUS):
            time, used = _STARTED + (tick + 1) * _SAMPLE_EVERY_S, _used(tick)
            record = {"kind": "memory", "time": time, "pid": 5150 + rank, "rank": rank, "device": rank}
            yield {**record, "bytes": [used // 2, used, 41 << 30], **({} if tick else {"gpu": f"GPU-{rank}"})}


def _used(tick: int) -> int:
    return (40 << 30) + (tick % 97 << 20)


def _write(path: Path, records: Iterable[Record]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(record, separators=(",", ":")) + "\n" for record in records)

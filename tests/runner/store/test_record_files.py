import json
import random
from itertools import pairwise

import pytest

from inductop.analysis.advice.growth import growth, lasting_growth
from inductop.model.job import Job
from inductop.model.run import Run
from inductop.model.series import Series
from inductop.parsers.records.parser import RecordParser
from inductop.parsers.records.thinning import thinned
from inductop.runner.store.record_files import RecordFiles

GIB = 1 << 30
TICKS = 24_000  # of two seconds
OOM_AT = 9_000
EXIT_AT = 5_000


def line(kind, tick, **fields):
    return json.dumps({"kind": kind, "time": 1.8e9 + 2 * tick, **fields}, separators=(",", ":")).encode() + b"\n"


def probe_records():
    """Rank 0 leaks for two minutes before an OOM, and for the last half hour, less than a step allocates."""
    chance = random.Random(1)
    for tick in range(TICKS):
        for rank in range(3 if tick <= EXIT_AT else 2):
            level = 10 * GIB
            if rank == 0 and OOM_AT - 70 < tick <= OOM_AT:
                level += (tick - OOM_AT + 70) * GIB // 4
            elif rank == 0 and tick > OOM_AT:
                level += chance.choice([0, 4, 4, 4, 4]) * GIB + max(0, tick - TICKS + 1100) * GIB // 1000
            first = {} if tick else {"gpu": "GPU-0"}
            yield line("memory", tick, pid=7 + rank, rank=rank, device=0, bytes=[level, 40 * GIB, tick], **first)
        if tick == OOM_AT:
            yield line("oom", tick, pid=7, rank=0, device=0)
        if tick % 1000 == 0:
            yield line("begin", tick, pid=7, id=tick, what="compiling", label="f") if tick < 3000 else b"damaged\n"
            yield line("end", tick, pid=7, id=tick) if tick < 3000 else line("of a later release", tick)


def recorder_records():
    yield line(
        "gpus",
        0,
        unavailable=None,
        gpus=[{"uuid": "GPU-0", "index": 0, "name": "", "total": 80 * GIB, "capability": 90}],
    )
    for tick in range(TICKS):
        yield line("pulse", tick, quiet_s=2 * (tick % 3), idle_s=0, compilers=[], log_bytes=tick // 3 * 100)
        yield line("sample", tick, gpus=[[41 * GIB, 41 * GIB, 99, 600, 700, 60, []]])


FILES = {"probe-1.jsonl": b"".join(probe_records()), "recorder.jsonl": b"".join(recorder_records())}


def read_growing(folder, shares):
    run = Run(job=Job([], "", 1.8e9))
    parser = RecordParser(run, run.job, lambda size: size // 100)
    files = RecordFiles(folder, parser)
    for start, end in pairwise([0, *shares, 1]):
        for name, data in FILES.items():
            with (folder / name).open("ab") as file:
                file.write(data[int(start * len(data)) : int(end * len(data))])
        files.read()
        parser.reconcile(over=False)
    return run


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return read_growing(tmp_path_factory.mktemp("records"), [])


def test_a_run_that_is_followed_stays_bounded_and_gives_the_same_answers(whole, tmp_path):
    job = read_growing(tmp_path, [part / 50 for part in range(1, 50)]).job
    lists = [job.clock, job.gpus[0].samples, *(allocator.samples for allocator in job.allocators)]
    assert max(map(len, lists)) <= Series(float).limit < TICKS
    assert [each.samples[-1] for each in job.allocators] == [each.samples[-1] for each in whole.job.allocators]
    assert (job.marks, job.clock[-1]) == (whole.job.marks, whole.job.clock[-1])
    assert all(tick.time == 1.8e9 + 6 * tick.line for tick in job.clock)
    assert lasting_growth(job).bytes_per_s == pytest.approx(GIB / 2000, rel=0.1)


def test_each_series_keeps_its_last_sample_whatever_the_order_of_its_fields():
    records = [
        {"device": device, "bytes": [tick, 0, 0], "pid": pid, "time": tick, "kind": "memory"}
        for tick in range(9)
        for pid in (7, 8, 9)[: 3 if tick < 4 else 2]
        for device in (0, 1)
    ]
    records.insert(5, {"pid": 6, "kind": "test"})
    text = b"cut\n" + b"".join(json.dumps(each, separators=(",", ":")).encode() + b"\n" for each in records) + b"cut"
    first, *kept, last = thinned(text).split(b"\n")
    assert first == last == b"cut"
    expected = [(6, None), *[(9, 3)] * 2, *[(7, 8)] * 2, *[(8, 8)] * 2]
    assert [(each["pid"], each.get("time")) for each in map(json.loads, kept)] == expected


def test_old_samples_are_thinned_and_nothing_else_is(whole):
    job = whole.job
    assert len(job.allocators[0].samples) < 0.6 * TICKS
    assert len(job.gpus[0].samples) < TICKS / 2
    assert [allocator.samples[-1].peak for allocator in job.allocators] == [TICKS - 1, TICKS - 1, EXIT_AT]
    assert [allocator.gpu_uuid for allocator in job.allocators] == ["GPU-0"] * 3
    assert [mark.kind for mark in job.marks] == ["compile", "compile", "compile", "oom"]
    assert whole.faults == 21
    assert all(tick.time == 1.8e9 + 6 * tick.line for tick in job.clock)
    assert max(after.time - before.time for before, after in pairwise(job.clock)) < 2 * TICKS / 400


def test_a_leak_is_found_before_an_old_oom_and_before_the_end(whole):
    assert growth(whole.job, 1.8e9 + 2 * OOM_AT).bytes_per_s == pytest.approx(GIB / 8, rel=0.1)
    assert lasting_growth(whole.job).bytes_per_s == pytest.approx(GIB / 2000, rel=0.1)

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from job_kit import detach, inductop, isolate, reopen, script, until, until_over

from inductop.analysis.fixes.time import time_fixes
from inductop.analysis.time.processes import rank_times
from inductop.runner.probe.inductop_probe.watchers.time_queue import GpuQueue

SLOW = """
import gc, os, time, torch

class Videos(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            time.sleep(0.1)  # decoding
            yield torch.ones(4)

def save_checkpoint(token="hunter2"):
    time.sleep(0.5); token = "hunter2"

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters())
for step, batch in enumerate(torch.utils.data.DataLoader(Videos(), num_workers=1), 1):
    model(batch).sum().backward()
    optimizer.step()
    if step % 8 == 0:
        save_checkpoint()
    if step % 16 == 4:
        gc.collect()
    if os.path.exists("end"):
        break
assert gc.isenabled()
"""

STRAGGLER = """
import os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer, end = torch.optim.SGD(model.parameters()), torch.zeros(1)
while not end:
    time.sleep(0.2 * dist.get_rank())
    model(torch.ones(4)).sum().backward()
    optimizer.step()
    dist.all_reduce(end.fill_(os.path.exists("end")))
dist.destroy_process_group()
"""

CAPTURES = """
import os, torch
x = torch.randn(256, 256, device="cuda")
(x @ x).sum().item()
print("ready")
while not os.path.exists("end"):
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = x
        for _ in range(100):
            y = (y @ x).tanh()
    graph.replay()
    y.sum().item()
"""


@pytest.fixture
def running(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    jobs = []
    yield lambda command: jobs.append(detach(command)) or jobs[0]
    Path("end").touch()
    run = until_over(jobs[0])
    assert (run.job.ending.code, run.job.probe_gaps, run.faults) == (0, [], 0)


def fixes_of(saved):
    assert saved.is_live(), saved.log_path.read_text()
    return {fix.kind: fix for fix in time_fixes(reopen(saved))}


def test_the_loaders_worker_and_a_checkpoint_are_named_unasked(running, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    saved = running(script(SLOW))

    def both_explained():
        fixes = fixes_of(saved)
        return fixes.keys() >= {"loader", "checkpoint"} and "every 8 steps" in fixes["checkpoint"].what and fixes

    until(lambda: (fixes := both_explained()) and "its 1 worker is waiting in __iter__()" in fixes["loader"].what)
    answer = json.loads(inductop("inspect", "time", str(saved.folder), "--json").stdout)
    assert {fix["kind"]: fix["code_line"] for fix in answer["fixes"]}.items() >= {("loader", 7), ("checkpoint", 11)}
    (rank,) = answer["time"]["ranks"]
    assert "loader" in rank["when_asked"]["activities"]
    until(lambda: any(each.stack.callee == "<gc>" for each in rank_times(reopen(saved))[0].breakdown.samples))
    assert not any("hunter2" in file.read_text() for file in saved.records_folder.iterdir())


def test_the_rank_that_the_others_wait_for_is_named(running, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    saved = running([*torchrun, script(STRAGGLER)[1]])
    fix = until(lambda: (found := fixes_of(saved).get("wait")) and found.rank is not None and found)
    assert (fix.rank, fix.user_frame.line) == (1, 7)


@pytest.mark.gpu
def test_queries_break_no_capture(running):
    saved = running(script(CAPTURES))
    until(lambda: "ready" in saved.log_path.read_text())
    for _ in range(2):
        assert inductop("inspect", "time", str(saved.folder)).returncode == 0
    assert any(sample.time.queried_s for sample in rank_times(reopen(saved))[0].breakdown.samples)


class Driver:
    """Stands for libcuda, with one device in use."""

    def __init__(self):
        self.capturing, self.queries = False, 0

    def cuDeviceGetCount(self, count):
        count._obj.value = 1

    def cuDevicePrimaryCtxGetState(self, device, flags, is_active):
        is_active._obj.value = 1
        return 0

    def cuStreamIsCapturing(self, stream, status):
        return 906 if self.capturing else 0

    def cuStreamQuery(self, stream):
        self.queries += 1
        return 0

    def __getattr__(self, name):
        return lambda *_: 0


@pytest.fixture
def driver(monkeypatch):
    import ctypes

    driver = Driver()
    monkeypatch.setattr(ctypes, "CDLL", lambda _: driver)
    return driver


def gpu_queue():
    return GpuQueue(
        SimpleNamespace(version=SimpleNamespace(hip=None), cuda=SimpleNamespace(is_initialized=lambda: True))
    )


def test_the_queue_is_watched_first_and_left_alone_for_good_after_a_blocking_capture(driver):
    queue = gpu_queue()
    assert [queue.is_empty() for _ in range(20)] == [None] * 20
    until(queue.is_empty)
    queries, driver.capturing = driver.queries, True
    assert queue.is_empty() is None
    driver.capturing = False
    assert {queue.is_empty() for _ in range(100)} == {None}
    assert driver.queries == queries


def test_the_queue_is_never_queried_beside_a_library_that_may_capture(driver, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace())
    queue = gpu_queue()
    assert {queue.is_empty() for _ in range(100)} == {None}
    assert "cupy" in queue.refusal

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from job_kit import detach, isolate, reopen, script, until, until_over

from inductop.runner.jobs import cgroup
from inductop.runner.jobs.host import HostSampler

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

MIB = 1 << 20
STAGES = """
    import mmap, os, sys
    def stage(name):
        print(name, flush=True)
        os.read(0, 1)
    def touch(memory):
        memory[::4096] = b"x" * (len(memory) // 4096)
    stage("started")
    held = bytearray(200 << 20); touch(held)
    stage("allocated")
    with open("data", "wb+") as file:
        file.truncate(100 << 20)
        mapped = mmap.mmap(file.fileno(), 0); touch(mapped)
    stage("mapped a file")
    gates = [os.pipe() for _ in range(3)]
    for gate, _ in gates:
        if not os.fork():
            os.read(gate, 1); touch(held); print("done", flush=True); os.read(gate, 1); os._exit(0)
    stage("forked")
    os.write(gates[0][1], b".")
    os.read(0, 1)
    for _, gate in gates: os.write(gate, b"..")
"""


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


def test_a_page_counts_once_and_a_file_not_at_all():
    sampler = HostSampler(SimpleNamespace(record=lambda *_, **__: None))
    with subprocess.Popen(script(STAGES), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:

        def sample():
            used, in_workers, *_ = sampler.sample({job.pid, *(each.pid for each in psutil.Process(job.pid).children())})
            return round(used / MIB / 100), round(in_workers / MIB / 100)

        seen = []
        for _ in range(4):
            job.stdout.readline()
            seen.append(sample())
            job.stdin.write(b".")
        job.stdout.readline()
        until(lambda: sample() == (4, 2))  # one worker has written to its copy
        job.stdin.write(b".")
        job.stdout.read()
    assert seen == [(0, 0), (2, 0), (2, 0), (2, 0)]


V2 = {"job/memory.max": 800, "job/memory.current": 700, "job/memory.stat": "active_file 100\ninactive_file 200"}
V2 |= {"job/step/memory.max": "max", "job/step/cpu.max": "50000 100000", "cpu.max": "max 100000"}
V1 = {"memory/memory.limit_in_bytes": 800, "memory/memory.usage_in_bytes": 700}
V1 |= {"memory/memory.stat": "active_file 1\ntotal_active_file 100\ntotal_inactive_file 200"}
V1 |= {"cpu,cpuacct/cpu.cfs_quota_us": 50000, "cpu,cpuacct/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("own", "files"), [("0::/job/step", V2), ("4:memory:/docker/a\n3:cpu,cpuacct:/docker/a\n0::/", V1)], ids=["2", "1"]
)
def test_the_lowest_limit_of_our_cgroups_counts_and_their_page_cache_is_free(monkeypatch, tmp_path, own, files):
    for name, text in {"own": own, **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(cgroup, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroup, "_OWN_CGROUPS", tmp_path / "own")
    limit = cgroup.MemoryLimit(5000)
    assert (limit.limit, limit.by_cgroup, limit.free(4000), limit.free(50)) == (800, True, 400, 50)
    assert (cgroup.MemoryLimit(500).by_cgroup, cgroup.cores_allowed()) == (False, 0.5)


def test_a_run_has_each_processs_cpu_use():
    saved = detach(["sh", "-c", "sleep 120 & echo $!; while :; do :; done"])
    try:
        job = until(lambda: (job := reopen(saved).job).cores_by_pid and job)
    finally:
        saved.stop()
    assert job.cores_by_pid[job.pid] > job.cores_by_pid[int(saved.log_path.read_text())] == 0
    assert 0 < job.host_memory.samples[-1].used < job.host_memory.limit
    until_over(saved)

import json
import os
import sys
from pathlib import Path

import pytest
from job_kit import FROZEN, detach, inductop, is_older, isolate, reopen, script, until, until_over, until_printed

from inductop.analysis.stuck import explaining_round
from inductop.runner.store.quiet import QuietWatch
from inductop.runner.store.requests import ask, is_answered


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    yield
    (tmp_path / "go").touch()


HANG = """\
import datetime, os, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
quick = dist.new_group(timeout=datetime.timedelta(seconds=4))
rank = dist.get_rank()
(dist.recv if rank else dist.send)(torch.ones(1), 1 - rank)
for step in range(6):
    while rank == 1 and step == 5 and not os.path.exists("go"): time.sleep(0.05)
    work = dist.all_reduce(torch.ones(4), async_op=True)
    if step == 5: print("entered")
    while not work.is_completed(): time.sleep(0.0001)
if rank == 1: time.sleep(60)
dist.barrier(quick)
"""


@pytest.mark.skipif(is_older("torch", 2, 11), reason="needs gloo's flight recorder, on by default")
def test_the_rank_that_missed_a_collective_is_named_live_and_after_the_timeout():
    script(HANG, "hang.py")
    saved = detach([sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "hang.py"])
    until_printed(saved, "entered")
    live = "rank 1 never reached all_reduce 6: it is in hang.py:7"
    until(lambda: live in inductop("inspect", "stacks").stdout)
    report = json.loads(inductop("report", "last", "--json").stdout)
    assert report["headline"] == live
    assert [(each["who"], each["odd"]) for each in report["stacks"]["groups"] if not each["background"]] == [
        ("rank 1", True),
        ("rank 0", False),
    ]

    Path("go").touch()  # nobody asks about the second hang, and its timeout is short
    assert until_over(saved).job.probe_gaps == []
    cause = "rank 1 never reached barrier 1 of group 1: it is in hang.py:11"
    report = json.loads(inductop("report", "last", "--json").stdout)
    assert (report["status"], report["headline"]) == ("failed", cause)
    assert "time.sleep(60)" in inductop("report", "last", "--markdown").stdout
    assert cause in inductop("inspect", "stacks").stdout


BRIEF_HANG = """\
import datetime, os, time, torch, torch.distributed as dist
vars(torch._C._distributed_c10d).pop("_dump_fr_trace", None)  # as in torch 2.5
rank = int(not os.fork())
dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
quick = dist.new_group(timeout=datetime.timedelta(seconds=3))
while rank == 1 and not os.path.exists("go"): time.sleep(0.05)
dist.all_reduce(torch.ones(4), group=quick)
"""


def test_without_a_flight_recorder_the_absent_rank_is_still_named_after_the_timeout():
    run = until_over(detach(script(BRIEF_HANG)))
    assert explaining_round(run).waits[0].absent == (1,)


SUITE = """\
import os, time, torch

class Slow(torch.utils.data.Dataset):
    def __len__(self): return 1
    def __getitem__(self, _):
        open("stuck", "w")
        while not os.path.exists("go"): time.sleep(0.05)
        return 0

def test_loads():
    list(torch.utils.data.DataLoader(Slow(), num_workers=2))
"""


def test_a_hung_test_is_traced_to_its_data_loaders_worker(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    script(SUITE, "test_job.py")
    saved = detach([sys.executable, "-m", "pytest", "test_job.py"])
    until(Path("stuck").exists)
    summary = (
        "test_job.py::test_loads is in test_job.py:11, waiting for data-loader worker 0, which is in test_job.py:7"
    )
    until(lambda: json.loads(inductop("inspect", "stacks", "--json").stdout)["stacks"]["summary"] == summary)
    Path("go").touch()
    assert until_over(saved).job.ending.code == 0


HOLDS_THE_GIL = """
    import ctypes, os, time
    os.mkfifo("pipe")
    child = os.fork()
    if not child:
        print("holding", os.getpid())
        ctypes.PyDLL(None).open(b"pipe", os.O_RDONLY)
        os._exit(0)
    while not os.path.exists("go"):
        time.sleep(0.05)
    os.open("pipe", os.O_WRONLY)
"""


def test_a_process_that_holds_the_gil_is_named_and_the_others_answer_in_time():
    saved = detach(script(HOLDS_THE_GIL))
    until_printed(saved, "holding")
    pid = int(saved.log_path.read_text().split()[1])
    stacks = json.loads(inductop("inspect", "stacks", saved.id, "--json").stdout)["stacks"]
    assert [(each["pid"], "holds the GIL" in each["why"]) for each in stacks["unanswered"]] == [(pid, True)]
    assert [group["user_frame"]["function"] for group in stacks["groups"]] == ["<module>"]  # within inspect's 2 s
    until(lambda: f"job.py (pid {pid}) cannot answer" in inductop("report", "last").stdout)


WAITS = """\
import gc, os, time, weakref
gc.disable()
def wait():
    local = set()
    print("up")
    while not os.path.exists("go"): time.sleep(0.05)
    return weakref.ref(local)
print("kept alive:", wait()())
"""


def test_a_quiet_job_is_asked_ever_more_rarely_and_nothing_of_it_lives_longer():
    saved = detach(script(WAITS))
    until_printed(saved, "up")
    watch = QuietWatch(saved)
    for quiet_s in [*range(130), *range(29)]:
        watch.notice(quiet_s)
    assert [request.reason for request in reopen().requests.about("stacks")] == ["quiet"] * 3
    request_id = ask(saved, "stacks")
    until(lambda: is_answered(reopen().requests, request_id))
    assert "job.py:6" in inductop("inspect", "stacks").stdout
    Path("go").touch()
    until_over(saved)
    assert "kept alive: None" in saved.log_path.read_text()


@pytest.mark.parametrize(
    ("target", "code", "text"),
    [("last", 2, "there is no saved run"), (os.devnull, 2, "inductop run"), (FROZEN / "leak", 3, "none were taken")],
)
def test_without_a_live_job_it_says_why(target, code, text):
    result = inductop("inspect", "stacks", target)
    assert (result.returncode, text in result.stdout + result.stderr) == (code, True)

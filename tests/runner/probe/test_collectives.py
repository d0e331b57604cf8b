"""What the probe reads of process groups. Hangs under gloo are in tests/cli/test_inspect.py."""

import pickle
import sys
from types import SimpleNamespace

from job_kit import detach, inductop, isolate, reopen, script, until, until_over

from inductop.analysis.stacks import latest_round
from inductop.model.stacks import ProcessStacks
from inductop.runner.probe.inductop_probe.watchers import collectives

TWO_WORLDS = """
    import os, pathlib, time, torch, torch.distributed as dist

    number = 2 * bool(os.fork()) + bool(os.fork())
    world, rank = divmod(number, 2)
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/world{world}", rank=rank, world_size=2)
    for _ in range(3 + 4 * world):
        dist.all_reduce(torch.ones(1))
    if world:
        operation = dist.P2POp(dist.isend if rank else dist.irecv, torch.ones(1), 1 - rank)
        dist.batch_isend_irecv([operation])[0].wait()
    pathlib.Path(f"ready{number}").touch()
    while not os.path.exists("go"):
        time.sleep(0.02)
"""


def test_two_worlds_that_set_no_port_are_told_apart(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    saved = detach(script(TWO_WORLDS))
    try:
        until(lambda: len(list(tmp_path.glob("ready*"))) == 4)
        until(lambda: inductop("inspect", "stacks") and len(latest_round(reopen(saved)).request.answers) == 4)
    finally:
        (tmp_path / "go").touch()
    found = latest_round(until_over(saved))
    groups = [group for stacks in found.request.by_process(ProcessStacks).values() for group in stacks.groups]
    assert sorted(group.world[-6:] for group in groups) == ["world0", "world0", "world1", "world1"]
    assert len({group.entered for group in groups}) == 2
    assert (found.waits, reopen(saved).job.probe_gaps) == ([], [])


def test_nccl2_is_read_from_its_own_flight_recorder_beside_an_idle_gloo_group(monkeypatch):
    """The recorders are played by stand-ins. torch 2.16 records gloo by the same hook, which the other tests run."""
    entry = {"process_group": ("0", ""), "is_p2p": False, "record_id": 0, "input_sizes": [[4]], "time_created_ns": 0}
    entry |= {"collective_seq_id": 6, "profiling_name": "nccl2:all_reduce", "retired": False}

    def dump(entries, stack_traces, only_active, backend="gloo"):
        is_hung = backend == "nccl2"
        status = {"last_enqueued_collective": 6, "last_completed_collective": 5 if is_hung else 6}
        return pickle.dumps({"pg_status": {"0": status}, "entries": [entry] if is_hung and entries else []})

    def group(kind):
        backend = SimpleNamespace(name=lambda: kind, _get_sequence_number_for_group=lambda: 9)
        return SimpleNamespace(_device_types=["any"], _get_backend=lambda _: backend)

    native = SimpleNamespace(_distributed_c10d=SimpleNamespace(_dump_fr_trace=dump))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(_C=native))
    monkeypatch.setattr(collectives, "_groups", lambda: [("0", group("nccl2"), [0, 1]), ("1", group("gloo"), [0, 1])])
    monkeypatch.setattr(collectives._Watch, "pid", collectives.getpid())
    monkeypatch.setattr(collectives._Watch, "counts", {}, raising=False)
    assert collectives._has_unfinished_collective()
    hung, _ = collectives.group_progress()
    assert (hung["backend"], hung["entered"], hung["pending"][0][:3]) == ("nccl2", 6, (6, "all_reduce", [[4]]))

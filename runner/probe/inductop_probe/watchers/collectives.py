"""This process's rank, and how far it has come in each process group. It asks for stacks when a collective hangs.

Nothing here is on a collective's path. From the probe's threads it makes two kinds of call. Sequence numbers are plain
counters, read with the GIL released. The flight recorder's lock is never held by a thread that wants the GIL, as long
as no stack traces are asked for. The entries of the backend "nccl" are never read, because that would query CUDA
events. Those of "nccl2", which takes its place from torch 2.15, hold none.
"""

from __future__ import annotations

import sys

from ..hooks import observe
from ..processes import announce_change
from ..records import ThisProcess, emit
from ..requests import ask_everyone
from ..system import getpid, monotonic, reraise_if_the_jobs, time
from ..threads import calls_by_thread, pause, start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_COUNTED_BACKENDS = ("nccl", "xccl")  # their counters leave out sends and receives, unless those are batched
_RECORDED_BACKENDS = ("gloo", "nccl2", "nccl-lazy", "xccl2")  # the flight recorder's entries can be read
_PATIENCE_S = 30.0
_MOST_ASKS = 50
_MOST_PENDING = 8


class _Watch:
    c10d: Any = None
    pid: int | None = None  # of the process that joined: a forked child has its parent's groups, but no part in them
    world: str | None = None  # tells apart the groups of two launches that run side by side
    patience_s = _PATIENCE_S
    counts: dict[str, tuple[int, float]]  # by group: its count, and since when
    batching: set[str] = set()  # noqa: RUF012 (the groups in which it has called batch_isend_irecv)
    reported = False  # whether a `stacks` record holds these counts


def watch(subject: str, c10d: Any) -> None:
    def joining(pg: Any) -> None:
        if isinstance(pg, c10d.ProcessGroup):
            ThisProcess.rank = pg.rank()
            if _Watch.pid != getpid():
                _Watch.c10d, _Watch.pid, _Watch.counts = c10d, getpid(), {}
                start(subject, _keep_watching)
            _Watch.world = _world_of(pg, c10d)
        elif _Watch.pid == getpid():
            _update_counts()  # the last chance to see that a wait has ended
            if ThisProcess.test:  # a rank that one test took, or faked, is not the next one's
                ThisProcess.rank = ThisProcess.launched_as
        announce_change("ranked")

    def making_group(*_: Any, timeout: Any = None, **__: Any) -> None:
        if timeout:  # the stacks must be taken before the timeout ends the job
            _Watch.patience_s = min(_Watch.patience_s, timeout.total_seconds() / 2)

    def batching(operations: Any) -> None:
        if operations.__class__ is list and operations and hasattr(operations[0], "group"):  # else torch will raise
            _Watch.batching.add(str(c10d._world.pg_names.get(operations[0].group or c10d._world.default_pg)))

    observe(subject, c10d, "_check_p2p_op_list", batching)
    observe(subject, c10d, "_update_default_pg", joining)
    observe(subject, c10d, "_new_process_group_helper", making_group)


def _world_of(group: Any, c10d: Any) -> str | None:
    """The port or file at which its ranks met. Ranks may know the port's host by different names."""
    _, store = c10d._world.pg_map.get(group, (None, None))
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    address = getattr(store, "port", None) or getattr(store, "path", None)
    return str(address) if address else c10d.os.environ.get("MASTER_PORT")


def _keep_watching() -> None:
    """Asks for stacks once in each stretch of time in which no count moves, if a collective is unfinished."""
    moved, looked, asks = monotonic(), False, 0
    going_on = True
    while going_on:
        going_on = pause(min(1.0, max(0.1, _Watch.patience_s / 4)))
        if _update_counts():
            moved, looked = monotonic(), False
        elif not looked and monotonic() - moved >= _Watch.patience_s:
            looked = True
            if going_on and asks < _MOST_ASKS and _has_unfinished_collective():
                asks += 1
                ask_everyone("stacks", "collective", once_in_s=max(1.0, _Watch.patience_s))


def _update_counts() -> bool:
    """Says whether any group has moved on."""
    before, counts = _Watch.counts, {name: _total_count(group) for name, group, _ in _groups()}
    moved = {name for name, count in counts.items() if name not in before or before[name][0] != count}
    _Watch.counts = {name: (count, monotonic()) if name in moved else before[name] for name, count in counts.items()}
    if moved and _Watch.reported:
        _Watch.reported = False
        emit("resumed")
    return bool(moved)


def _groups() -> list[tuple[str, Any, list[int]]]:
    """Each one's name, itself, and its members. The job may be changing torch's tables, so they are copied."""
    world = _Watch.c10d._World()  # the real tables, whatever a test has put in the place of `_world`
    names, members = dict(world.pg_names), dict(world.pg_group_ranks)
    return [
        (str(name), group, sorted(members[group]))
        for group, name in names.items()
        if type(group) is _Watch.c10d.ProcessGroup and len(members.get(group, ())) > 1
    ]


def _backends(group: Any) -> dict[str, Any]:
    """By name. A group may have one for each kind of device."""
    backends = {backend.name(): backend for backend in map(group._get_backend, group._device_types)}
    return {name: backend for name, backend in backends.items() if name in _COUNTED_BACKENDS + _RECORDED_BACKENDS}


def _total_count(group: Any) -> int:
    return sum(map(_count, _backends(group).values()))


def _count(backend: Any) -> int:
    try:
        return backend._get_sequence_number_for_group()
    except RuntimeError:  # "nccl-lazy" does not count, so the recorder's count for all of its groups stands in
        reraise_if_the_jobs()
        return sum(max(0, int(status["last_enqueued_collective"])) for status in _statuses(backend.name()))


def _flight_record(backend: str, *, entries: bool) -> dict[str, Any]:
    """Empty where this torch has no such recorder."""
    dump = {"nccl": "_dump_nccl_trace", "xccl": "_dump_xccl_trace"}.get(backend, "_dump_fr_trace")
    function = getattr(sys.modules["torch"]._C._distributed_c10d, dump, None)
    # gloo's is the default, and the only one in the releases that take no such argument.
    which = {} if backend in ("gloo", *_COUNTED_BACKENDS) else {"backend": backend}
    return sys.modules["pickle"].loads(function(entries, False, False, **which)) if function else {}


def _statuses(backend: str) -> list[dict[str, Any]]:
    return list(_flight_record(backend, entries=False).get("pg_status", {}).values())


def _has_unfinished_work(backend: str) -> bool | None:
    """In any group of this backend. None without a flight recorder."""
    statuses = _statuses(backend)
    if not statuses:
        return None
    return any(
        int(status["last_enqueued_collective"]) > int(status["last_completed_collective"]) for status in statuses
    )


def _has_unfinished_collective() -> bool:
    known = [_has_unfinished_work(name) for name in {name for _, group, _ in _groups() for name in _backends(group)}]
    if any(known) or (known and None not in known):
        return any(known)
    # Without a flight recorder, the only sign is a thread that stands inside torch.distributed.
    calls = calls_by_thread().values()
    return any(code.co_filename.endswith("/distributed_c10d.py") for stack in calls for code, _ in stack)


def group_progress() -> list[dict[str, Any]]:
    if _Watch.pid != getpid():
        return []
    _Watch.reported = True
    groups = [(name, group, members, _backends(group)) for name, group, members in _groups()]
    kinds = {kind for *_, backends in groups for kind in backends}
    recorded = {kind: _flight_record(kind, entries=True).get("entries") for kind in kinds & {*_RECORDED_BACKENDS}}
    unfinished = {kind: _has_unfinished_work(kind) for kind in kinds}
    progress: list[dict[str, Any]] = []
    for name, group, members, backends in groups:
        count, since = _Watch.counts.get(name, (None, 0))
        still_s = round(monotonic() - since, 1) if count == _total_count(group) else 0
        for kind, backend in backends.items():
            about = {"name": name, "backend": kind, "world": _Watch.world, "ranks": _as_ranges(members)}
            standing = {"entered": _count(backend), "still_s": still_s, "pending": None, "unfinished": unfinished[kind]}
            standing["counts_sends"] = kind not in _COUNTED_BACKENDS or name in _Watch.batching
            if entries := recorded.get(kind):
                standing.update(_from_flight_record(name, entries))
            progress.append({**about, **standing})
    return progress


def _from_flight_record(group: str, recorded: list[dict[str, Any]]) -> dict[str, Any]:
    """The backend's own counter includes sends and receives, so it differs between ranks. The record's does not."""
    entries = [entry for entry in recorded if entry["process_group"][0] == group and not entry["is_p2p"]]
    pending = [
        (
            entry["collective_seq_id"],
            entry["profiling_name"].rpartition(":")[2],
            entry["input_sizes"][:1],
            round(time() - entry["time_created_ns"] / 1e9, 1),
        )
        for entry in entries
        if not entry["retired"]
    ]
    if entries:
        return {"entered": entries[-1]["collective_seq_id"], "pending": pending[:_MOST_PENDING]}
    if recorded[0]["record_id"] == 0:
        return {"entered": 0, "pending": []}
    return {"pending": []}  # its entries have been overwritten


def _as_ranges(ranks: list[int]) -> list[list[int]]:
    """First and last of each unbroken run, since every rank of a large job lists all the others."""
    ranges: list[list[int]] = []
    for rank in ranks:
        if ranges and ranges[-1][1] == rank - 1:
            ranges[-1][1] = rank
        else:
            ranges.append([rank, rank])
    return ranges

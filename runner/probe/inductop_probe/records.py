"""Writes records into the run's folder, one JSON object a line. parsers/records/ reads them."""

from __future__ import annotations

import os

from .system import append, getpid, reraise_if_the_jobs, stat, time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def digest(text: str) -> int:
    """A short number that is the same in every process, unlike `hash`."""
    return int.from_bytes(text.encode(), "big") % 1_000_000_007


RUN = os.environ.get("INDUCTOP_RUN", "")
HOST = os.uname().nodename
# Each host has files of its own, because appends from several hosts to one file are not atomic.
HOST_KEY = digest(HOST)
RECORDS = f"{RUN}/records/probe-{HOST_KEY}.jsonl"

_RECORDS_FULL = f"{RUN}/records-full"  # the recorder makes it when the run has no room for more
_access = os.access  # bound now, since the job may mock it
_INFINITY = float("inf")
_activity_ids = iter(range(1 << 62))


class ThisProcess:
    launched_as = int(os.environ["RANK"]) if os.environ.get("RANK", "").isdecimal() else None
    rank = launched_as
    test: str | None = None  # the latest to start
    activities = 0  # how many have begun
    under_way: dict[int, str] = {}  # noqa: RUF012 (by activity: "compiling" or "tuning")


def emit(kind: str, /, **fields: Any) -> None:
    emit_to(RECORDS, kind, **fields)


def emit_to(path: str, kind: str, /, **fields: Any) -> None:
    if "request" not in fields and _access(_RECORDS_FULL, os.F_OK):  # answers are few, and somebody waits for them
        return
    record = {"kind": kind, "time": round(time(), 3), "pid": getpid(), "rank": ThisProcess.rank, **fields}
    line = "".join(_encode(record, 0)) + "\n"
    try:
        append(path, line.encode())
    except OSError:  # a full disk, which the recorder reports
        reraise_if_the_jobs()


def emit_beside_log(kind: str, /, **fields: Any) -> None:
    """Also records the log's size, from which the reader finds the event's line."""
    emit(kind, log_bytes=log_size(), **fields)


def log_size() -> int:
    try:
        return stat(f"{RUN}/output.log").st_size
    except OSError:
        reraise_if_the_jobs()
        return 0


def begin(what: str, label: str) -> Callable[[Any], None]:
    """Report that something is under way. Call what is returned when it is over."""
    activity = next(_activity_ids)
    emit("begin", id=activity, what=what, label=label)
    ThisProcess.under_way[activity] = what
    ThisProcess.activities += 1

    def end(_: Any) -> None:
        ThisProcess.under_way.pop(activity, None)
        emit("end", id=activity)

    return end


def finite(ms: Any) -> float | None:
    """A candidate that did not run has an infinite time, which JSON cannot hold."""
    return float(ms) if ms < _INFINITY else None


def decode(lines: bytes) -> list[dict[str, Any]]:
    """The records among these lines, without any that is damaged."""
    records: list[dict[str, Any]] = []
    for line in lines.splitlines():
        try:
            records.append({**_scan(line.decode(), 0)[0]})
        except Exception:
            reraise_if_the_jobs()
            continue
    return records


class _ScannerSettings:
    strict = True
    object_hook = object_pairs_hook = array_hook = None
    parse_int = int
    parse_float = parse_constant = float


# The C half of `json`. The module itself brings `re` and `enum`, which would add half to the start of each Python.
_json: Any = __import__("_json")
_encode = _json.make_encoder(None, str, _json.encode_basestring_ascii, None, ":", ",", False, False, True)
_scan = _json.make_scanner(_ScannerSettings)

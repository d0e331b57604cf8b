"""Which Python processes the job has on this host, so that one which does not answer can be named."""

from __future__ import annotations

import sys

from .records import HOST, HOST_KEY, RUN, ThisProcess, decode, digest, emit_to, log_size
from .system import getpid, getppid, kill, read, reraise_if_the_jobs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FILE = f"records/processes-{HOST_KEY}.jsonl"
_HAS_PROC = sys.platform == "linux"


def announce(*, forked: bool = False) -> None:
    script = sys.argv[0] if sys.argv else ""
    if script == "-m" and "-m" in getattr(sys, "orig_argv", ()):  # Python has not yet looked for the module
        script = sys.orig_argv[sys.orig_argv.index("-m") + 1]
    # Two scripts that are read from stdin have the same command line, but neither is a second try of the other.
    words = getpid() if script in ("", "-") else getattr(sys, "orig_argv", sys.argv)
    announce_change(
        "process",
        host=HOST,
        parent=getppid(),
        name=script.rpartition("/")[2],
        command=digest(repr(words)),  # the words themselves may hold secrets
        forked=forked,
        born=_state(getpid())[1],
    )


def announce_change(kind: str, **fields: Any) -> None:
    emit_to(f"{RUN}/{_FILE}", kind, **fields)


def announce_leaving() -> None:
    if ThisProcess.test is not None:
        announce_change("ran tests")
    announce_change("left", log_bytes=log_size(), death=_uncaught_exception())


def _uncaught_exception() -> tuple[str, str] | None:
    """Its class, and its first line. pytest and debuggers set `last_value` too, for one that never reached the top."""
    error = getattr(sys, "last_value", None)
    if error is None:
        return None
    top = getattr(sys, "last_traceback", None)
    if top and (top.tb_frame.f_back or top.tb_frame.f_code.co_name not in ("<module>", "_run_module_as_main")):
        return None
    return type(error).__name__, str(error).partition("\n")[0][:300]


def data_loader_worker() -> int | None:
    """This process's number among a DataLoader's workers, if it is one."""
    about = getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)
    return None if about is None else about.id


def roll_call(run: str) -> list[tuple[int, str]]:
    """The pid and state of each living Python. The system is asked, since one that was killed left no record of it."""
    births: dict[int, str] = {}
    for record in decode(read(f"{run}/{_FILE}")):
        if record["kind"] == "process":
            births[record["pid"]] = record["born"]
        elif record["kind"] == "left":
            births.pop(record["pid"], None)
    states = {pid: _state(pid) for pid in births}
    return [(pid, state) for pid, (state, born) in states.items() if born == births[pid] and state not in ("Z", "X")]


def _state(pid: int) -> tuple[str, str]:
    """The letter that `ps` shows, and its start time, which tells it from a later process with the same pid."""
    try:
        if not _HAS_PROC:
            kill(pid, 0)
            return "", ""
        fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].decode().split()
        return fields[0], fields[19]
    except (OSError, IndexError):
        reraise_if_the_jobs()
        return "X", ""

"""How a Python that a script started ends. A shell forgets all but its last command's exit code.

Nothing here is done in a Python that another Python started: its parent is trusted to look at how it ended.
"""

from __future__ import annotations

import os
import sys

from .hooks import safely
from .processes import announce_change
from .records import HOST_KEY, RUN, digest
from .system import append, getpid, read, reraise_if_the_jobs, signals, stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

# Each entry is a pid, padded with spaces, and then one byte: the exit code.
EXIT_CODES = f"exit-codes-{HOST_KEY}"
PID_WIDTH = 10

_MOST_ANCESTORS = 32
_LONGEST_SCRIPT = 1 << 20
_SCRIPT_DESCRIPTORS = ("255", "10")  # where bash and dash keep the script that they are running
_KILL_COMMANDS = {b"kill", b"pkill", b"killall"}
_SHELL_PUNCTUATION = b"\0;&|(){}'\"`/"


def announce_command() -> Callable[[], None]:
    """Returns what to call when the process exits in the ordinary way."""
    facts = how_started(getpid())
    may_be_silent = facts["in_background"] or sys.argv[:1] == ["-c"]
    announce_change("command", **facts, silent=may_be_silent)
    if may_be_silent:
        _notice_first_output()
    pid = getpid()
    _notice_quick_exit(pid)
    return lambda: _save_exit_code() if getpid() == pid else None


def how_started(pid: int) -> dict[str, Any]:
    """The fields of a `command` record. The recorder also calls it, for a Python that the probe is not in."""
    ancestors = _ancestors(pid)
    programs = [_program(each) for each in ancestors]
    first_python = next((index for index, name in enumerate(programs) if name.startswith("python")), len(programs))
    ignored_signals = int(read(f"/proc/{pid}/status").partition(b"SigIgn:")[2].split()[0], 16)
    # A shell ignores SIGINT in what it starts with &. With job control, it gives that a group of its own instead.
    ignores_ctrl_c = bool(ignored_signals & (1 << (signals.SIGINT - 1)))
    return {
        "ancestors": ancestors,
        "programs": programs,
        "environment": digest(repr(sorted(read(f"/proc/{pid}/environ").split(b"\0")))),
        "in_background": ignores_ctrl_c or os.getpgid(pid) != os.getpgid(ancestors[0]),
        "script_kills": any(map(_has_kill_command, ancestors[:first_python])),
    }


def _ancestors(pid: int) -> list[int]:
    """The parent first."""
    found: list[int] = []
    while len(found) < _MOST_ANCESTORS and (fields := _read_or_nothing(f"/proc/{pid}/stat")):
        pid = int(fields.rpartition(b")")[2].split()[1])
        if not pid:
            break
        found.append(pid)
    return found


def _program(pid: int) -> str:
    """For a script, that is its shell."""
    try:
        return os.readlink(f"/proc/{pid}/exe").rpartition("/")[2]  # noqa: PTH115
    except OSError:  # it is another user's
        reraise_if_the_jobs()
        return _read_or_nothing(f"/proc/{pid}/comm").decode(errors="replace").strip()


def _has_kill_command(shell: int) -> bool:
    """Nothing tells who sent a signal that ended a process, but a script without such a command did not."""
    texts = [_read_or_nothing(f"/proc/{shell}/cmdline")]
    texts += [_read_or_nothing(f"/proc/{shell}/fd/{number}") for number in _SCRIPT_DESCRIPTORS]
    as_spaces = bytes.maketrans(_SHELL_PUNCTUATION, b" " * len(_SHELL_PUNCTUATION))
    return not _KILL_COMMANDS.isdisjoint(b" ".join(texts).translate(as_spaces).split())


def _read_or_nothing(path: str) -> bytes:
    """A pipe or a terminal is not opened."""
    try:
        return read(path) if os.path.isfile(path) and stat(path).st_size <= _LONGEST_SCRIPT else b""  # noqa: PTH113
    except OSError:
        reraise_if_the_jobs()
        return b""


def _notice_first_output() -> None:
    """Until then, stdout and stderr have a `write` of ours. What goes to /dev/null is no output."""
    nowhere = os.stat(os.devnull)  # noqa: PTH116
    streams: list[Any] = [
        layer
        for stream in (sys.stdout, sys.stderr)
        if stream and not os.path.samestat(os.fstat(stream.fileno()), nowhere)
        for layer in (stream, stream.buffer)
    ]

    def noticing(original: Callable[[Any], int]) -> Callable[[Any], int]:
        def write(text: Any) -> int:
            if streams and not (type(text) in (str, bytes) and len(text) == 0):
                while streams:
                    stream: object = streams.pop()
                    vars(stream).pop("write", None)
                safely("exits", announce_change, "printed")
            return original(text)

        return write

    for stream in streams:
        stream.write = noticing(stream.write)


def _notice_quick_exit(pid: int) -> None:
    """Without this, a program that ends with `os._exit`, as mypy does, would look as if it had been killed."""
    original = os._exit

    def _exit(status: int) -> NoReturn:
        if getpid() == pid:
            safely("exits", announce_change, "ended", status=status & 0xFF)
        original(status)

    _exit.__module__, _exit.__qualname__ = "os", "_exit"  # so that it can still be pickled
    os._exit = _exit


def _save_exit_code() -> None:
    """Python does not show its exit hooks the exit code, but glibc does: it calls `hook(code, argument)`.

    No Python can run by then, so the hook is C's `fputc` and the argument an open file, which glibc flushes last.
    """
    ctypes: Any = __import__("_ctypes")  # `ctypes` itself would import modules that the job's folder may shadow
    pointer: Any = type("Pointer", (ctypes._SimpleCData,), {"_type_": "P"})
    function: Any = type("Function", (ctypes.CFuncPtr,), {"_flags_": ctypes.FUNCFLAG_CDECL, "_restype_": pointer})
    append(f"{RUN}/{EXIT_CODES}", b"")  # to make it private
    libc = ctypes.dlopen(None)
    fopen, fputs, fputc, on_exit = (ctypes.dlsym(libc, name) for name in ("fopen", "fputs", "fputc", "on_exit"))
    if file := function(fopen)(os.fsencode(f"{RUN}/{EXIT_CODES}"), b"a"):
        function(fputs)(b"%*d" % (PID_WIDTH, getpid()), pointer(file))
        function(on_exit)(pointer(fputc), pointer(file))

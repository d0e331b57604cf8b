"""How a Python that a script started ends. A shell forgets all but its last command's exit code.

Nothing here is done in a Python that another Python started: its parent is trusted to look at how it ended.
"""

from __future__ import annotations

import os
import sys

from .hooks import safely
from .processes import announce_change
from .records import HOST_KEY, RUN, digest
from .system import append, getpid, getppid, read, reraise_if_the_jobs, signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

# Each entry is a pid, padded with spaces, and then one byte: the exit code.
EXIT_CODES = f"exit-codes-{HOST_KEY}"
PID_WIDTH = 10

_MOST_ANCESTORS = 32


def announce_command() -> Callable[[], None]:
    """Returns what to call when the process exits in the ordinary way."""
    ancestors = _ancestors()
    # A shell ignores SIGINT in what it starts with &. With job control, it gives that a group of its own instead.
    in_background = signals.getsignal(signals.SIGINT) == signals.SIG_IGN or os.getpgrp() != os.getpgid(getppid())
    may_be_silent = in_background or sys.argv[:1] == ["-c"]
    announce_change(
        "command",
        ancestors=[pid for pid, _ in ancestors],
        parent_name=ancestors[0][1],
        environment=digest(repr(sorted(os.environ.items()))),
        in_background=in_background,
        silent=may_be_silent,
    )
    if may_be_silent:
        _notice_first_output()
    pid = getpid()
    _notice_quick_exit(pid)
    return lambda: _save_exit_code() if getpid() == pid else None


def _ancestors() -> list[tuple[int, str]]:
    """The pid and name of each, the parent first."""
    found: list[tuple[int, str]] = []
    pid = getppid()
    while pid and len(found) < _MOST_ANCESTORS:
        try:
            name, _, fields = read(f"/proc/{pid}/stat").partition(b"(")[2].rpartition(b")")
        except OSError:  # it has just exited, or is another user's and hidden
            reraise_if_the_jobs()
            return [*found, (pid, "")]
        found.append((pid, name.decode(errors="replace")))
        pid = int(fields.split()[1])
    return found


def _notice_first_output() -> None:
    """Until then, stdout and stderr have a `write` of ours. What goes to /dev/null is no output."""
    nowhere = os.stat(os.devnull)  # noqa: PTH116
    streams: list[Any] = [
        stream
        for stream in (sys.stdout, sys.stderr)
        if stream and not os.path.samestat(os.fstat(stream.fileno()), nowhere)
    ]

    def noticing(original: Callable[[str], int]) -> Callable[[str], int]:
        def write(text: str) -> int:
            if text and streams:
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

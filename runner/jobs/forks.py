"""The small processes and threads that run beside a job."""

import errno
import os
import resource
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

_ARGUMENTS_START, _ARGUMENTS_END = 45, 46  # among the fields that `process_stat` returns
_DESCRIPTORS_NEEDED = 32
_LONGEST_PROC_FILE = 1 << 16
_SELECT_LIMIT = 1024  # poll has none, but on macOS it cannot watch a terminal


def fork(work: Callable[[], object]) -> int:
    """Call it before starting any thread. The child never returns into our caller."""
    if not (pid := os.fork()):
        try:
            work()
        finally:
            os._exit(0)
    return pid


def fork_orphan(work: Callable[[], object]) -> None:
    """Forks twice, so that the new process is no child of ours."""
    with suppress(ChildProcessError):  # our parent may have left SIGCHLD ignored
        os.waitpid(fork(lambda: fork(work)), 0)


def start_thread(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    with suppress(RuntimeError):  # under a tight ulimit the job is monitored less, but its end is still recorded
        thread.start()
    return thread


def open_descriptors() -> list[int]:
    found: list[int] = []
    for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        with suppress(OSError):  # the listing's own
            os.fstat(descriptor)
            found.append(descriptor)
    return found


def require_spare_descriptors() -> None:
    """Raises OSError now, while the job can still be run without us."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if not 0 <= limit < _SELECT_LIMIT:
        limit = _SELECT_LIMIT
    if len(open_descriptors()) + _DESCRIPTORS_NEEDED > limit:
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))


def release(descriptors: Collection[int]) -> None:
    """A pipe that we hold on to would not end when the job closes it. Standard streams become /dev/null."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        if descriptor <= 2:
            os.dup2(nothing, descriptor)
        else:
            os.close(descriptor)
    os.close(nothing)


def keep_only(descriptors: Collection[int]) -> None:
    release(set(open_descriptors()) - set(descriptors))


def read_proc_file(path: str) -> bytes:
    """For the short files of /proc and /sys that are read many times a second. Raises OSError."""
    file = os.open(path, os.O_RDONLY)
    try:
        return os.read(file, _LONGEST_PROC_FILE)
    finally:
        os.close(file)


def process_stat(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on. Raises OSError where there is no /proc."""
    return read_proc_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def rename(name: str, arguments: Collection[str] = ()) -> None:
    """Sets the name that ps shows, so that `pkill inductop` spares this process. Linux only."""
    with suppress(OSError, IndexError):
        Path("/proc/self/comm").write_text(name)
        stat = process_stat(os.getpid())
        start, room = int(stat[_ARGUMENTS_START]), int(stat[_ARGUMENTS_END]) - int(stat[_ARGUMENTS_START])
        title = os.fsencode("\0".join([name, *arguments]))[: room - 1]
        with Path("/proc/self/mem").open("r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), title.ljust(room, b"\0"), start)

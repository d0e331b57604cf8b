"""Which files this user's processes write to. It reads only links in /proc, and opens nothing that they lead to."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

STREAMS = (1, 2)  # the descriptors of stdout and stderr


def own_pids() -> list[int]:
    """All of this user's but our own. The folder's owner is all that is read of another user's process."""
    user, pids = os.getuid(), list[int]()
    with suppress(OSError), os.scandir("/proc") as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name.isdigit() and entry.stat().st_uid == user:
                    pids.append(int(entry.name))
    return [pid for pid in pids if pid != os.getpid()]


def link_of(pid: int, descriptor: int) -> str:
    """A path, or a name such as `pipe:[4711]`. Empty if it is closed."""
    try:
        return str(Path(f"/proc/{pid}/fd/{descriptor}").readlink())
    except OSError:
        return ""


def regular_file(pid: int, descriptor: int) -> str | None:
    """Its path, if that still names it here: it may be deleted, or inside a container."""
    path = link_of(pid, descriptor)
    with suppress(OSError):
        status = Path(f"/proc/{pid}/fd/{descriptor}").stat()
        if stat.S_ISREG(status.st_mode) and os.path.samestat(status, Path(path).stat()):
            return path
    return None


def descriptors_for_writing(pid: int) -> Iterator[int]:
    with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:  # the link has the mode of the opening
                    yield int(entry.name)


def pipes_being_read() -> list[str]:
    """By this process, named as `writers_of` takes them."""
    ours, written = os.getpid(), set(descriptors_for_writing(os.getpid()))
    pipes: list[str] = []
    for link in Path(f"/proc/{ours}/fd").glob("*"):
        if int(link.name) not in written and link.is_fifo():
            pipes.append(link_of(ours, int(link.name)))
    return pipes


def writers_of(paths: Collection[str], among: Collection[int] = ()) -> dict[str, list[int]]:
    """This user's processes that hold each path open for writing. A path that has none is left out."""
    by_real_path = {path if path.startswith("pipe:[") else os.path.realpath(path): path for path in paths}
    writers: dict[str, list[int]] = {}
    for pid in (among or own_pids()) if paths else ():
        for descriptor in descriptors_for_writing(pid):
            if path := by_real_path.get(link_of(pid, descriptor)):
                writers.setdefault(path, []).append(pid)
    return writers


def is_running(pid: int | None) -> bool:
    """A process that has ended has no open files, even before its parent has collected it."""
    return pid is not None and any(True for _ in descriptors_for_writing(pid))

"""Which run `last` names: the folder's newest, unless one that we started ourselves ran at the same time."""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .heartbeat import pid_namespace

# What tells one launcher from another, in order of weight. The terminal's session comes after them.
_SLURM_JOB = ("SLURM_JOB_ID", "SLURM_ARRAY_TASK_ID")
_SLURM_TASK = (*_SLURM_JOB, "SLURM_STEP_ID", "SLURM_PROCID")
_SPARE_FOLDER = Path("/tmp")


class JobStart(NamedTuple):
    """A launch, whether or not it could be saved."""

    time: float
    folder: str | None  # the `digest` of where it was started; None if its header cannot be read
    origin: tuple[str, ...]
    run: Path | None  # None if it could not be saved


def digest(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def our_origin() -> tuple[str, ...]:
    """Digests of this process's Slurm job, Slurm task and terminal session. Outside Slurm the first two are empty."""
    job, task = ("/".join(os.environ.get(name, "") for name in names) for names in (_SLURM_JOB, _SLURM_TASK))
    slurm = (digest(job), digest(task)) if task.strip("/") else ("", "")
    return *slurm, digest(f"{pid_namespace()} {os.getsid(0)}")


def choose_last(starts: list[JobStart], ended: Callable[[Path], float]) -> tuple[JobStart, JobStart] | None:
    """The one that `last` names, and the newest. Both are from the current folder, if any is."""
    here = current_folder_digest()
    if any(start.folder == here for start in starts):
        starts = [start for start in starts if start.folder in (here, None)]
    if not starts:
        return None
    origin = our_origin()

    def closeness(start: JobStart) -> list[bool]:
        return [bool(ours) and ours in start.origin for ours in origin]

    newest = max(starts, key=lambda start: start.time)
    closer = [start for start in starts if closeness(start) > closeness(newest)]
    closer.sort(key=lambda start: (closeness(start), start.time), reverse=True)
    for start in closer:
        # When an unsaved job ended is unknown. It is taken to be over once we have started another.
        overlapped = ended(start.run) >= newest.time if start.run else start is closer[0]
        if overlapped:
            return start, newest
    return newest, newest


def note_unsaved(runs: Path) -> None:
    """Leaves an empty file, which a full disk still has room for. A read-only one does not, so /tmp is tried next."""
    name = "-".join([_prefix(runs), current_folder_digest(), *our_origin()])
    for folder in (runs, _SPARE_FOLDER):
        with suppress(OSError):
            (folder / name).unlink(missing_ok=True)
            (folder / name).touch(0o600, exist_ok=False)
            return


def unsaved_starts(runs: Path) -> Iterator[JobStart]:
    for path, time in _notes(runs):
        folder, *origin = path.name.removeprefix(f"{_prefix(runs)}-").split("-")
        yield JobStart(time, folder, tuple(origin), None)


def forget_unsaved(runs: Path) -> None:
    for path, _ in _notes(runs):
        with suppress(OSError):
            path.unlink()


def _notes(runs: Path) -> Iterator[tuple[Path, float]]:
    for folder in (runs, _SPARE_FOLDER):
        for path in folder.glob(f"{_prefix(runs)}-*"):
            with suppress(OSError):
                if (status := path.lstat()).st_uid == os.geteuid():
                    yield path, status.st_mtime


def _prefix(runs: Path) -> str:
    return f".inductop-unsaved-{digest(str(runs))}"


def current_folder_digest() -> str:
    try:
        return digest(str(Path.cwd()))
    except OSError:  # the current folder has been deleted
        return ""

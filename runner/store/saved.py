"""Saved runs: the folders that recorders write and everything else reads. See docs/reference/saved-runs.md."""

import fcntl
import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...model.job import Ending, Gap, Job, Prompt, Sizes
from ...model.text import printable
from ..errors import InputError
from . import heartbeat
from .last import JobStart, choose_last, current_folder_digest, digest, unsaved_starts

FORMAT = 1
HEADER = "inductop.json"
ANSWER_PREFIX = "answer-"
DEAD_RECORDER = "the recorder died, so whether and how the job ended is unknown"

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_TAIL_BYTES = 4096
_LONGEST_SUSPENSION_S = 86_400  # a scheduler may freeze a job, and its heartbeat with it


def runs_folder() -> Path:
    if chosen := os.environ.get("INDUCTOP_RUNS"):
        return Path(chosen).absolute()
    from platformdirs import user_state_path

    return (user_state_path("inductop") / "runs").absolute()


@dataclass(frozen=True)
class SavedRun:
    folder: Path
    notice: str | None = field(default=None, compare=False)  # what the user should know of how it was chosen

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def header_path(self) -> Path:
        return self.folder / HEADER

    @property
    def log_path(self) -> Path:
        return self.folder / "output.log"

    @property
    def status_path(self) -> Path:
        return self.folder / "status.json"

    @property
    def records_folder(self) -> Path:
        return self.folder / "records"

    @property
    def recorder_path(self) -> Path:
        return self.records_folder / "recorder.jsonl"

    @property
    def lock_path(self) -> Path:
        return self.folder / "lock"

    @property
    def stop_path(self) -> Path:
        return self.folder / "stop"

    @property
    def kill_path(self) -> Path:
        return self.folder / "kill"

    @property
    def records_full_path(self) -> Path:
        return self.folder / "records-full"

    @property
    def heartbeat_path(self) -> Path:
        return self.folder / "heartbeat"

    @property
    def size(self) -> int:
        return sum(file_size(path) for path in self.folder.rglob("*") if path.is_file())

    def last_lines(self) -> list[str]:
        """The end of the output, made printable. The last is the unfinished line, so it may be empty."""
        with suppress(OSError), self.log_path.open("rb") as log:
            log.seek(max(0, file_size(self.log_path) - _TAIL_BYTES))
            lines = log.read(_TAIL_BYTES).decode(errors="replace").split("\n")
            return [printable(line.rstrip("\r").rpartition("\r")[2]) for line in lines]
        return [""]

    def is_live(self) -> bool:
        """Whether the job runs and its recorder answers requests, on this host or another."""
        if not self._is_open():
            return False
        job = self.summary()
        return job is None or (job.ending is None and job.trouble != DEAD_RECORDER)

    def why_in_use(self, *, keep_if_silent: bool) -> str | None:
        """Why the run must not be deleted. `keep_if_silent` also keeps one whose host has only fallen silent."""
        job = self.summary()
        if self._is_open():
            return "has a process that may still print" if job and job.ending else "is still running"
        if job is None or job.ending:
            return None
        silence = heartbeat.silence(self.heartbeat_path)
        if keep_if_silent and silence is not None and silence < _LONGEST_SUSPENSION_S:
            return f"may be suspended on {job.host} (name it to delete it)"
        return None

    def _is_open(self) -> bool:
        """Whether anything may still write to the run. The system releases the lock however its holder ends."""
        try:
            with self.lock_path.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:
            pass  # a copy, or a file system without locks
        silence = heartbeat.silence(self.heartbeat_path)
        return silence is not None and silence < heartbeat.FRESH_S

    # Files carry these requests to the recorder, so that they work from another host too.

    def stop(self) -> None:
        self.stop_path.touch(0o600)

    def kill(self) -> None:
        self.stop()
        self.kill_path.touch(0o600)

    def answer(self, keys: str) -> None:
        """Have the keys typed into the job's terminal. The recorder deletes the file as it reads it."""
        name = f"{ANSWER_PREFIX}{time.time_ns()}"
        draft = self.folder / f".{name}"
        draft.touch(0o600)
        draft.write_bytes(os.fsencode(keys))
        draft.rename(self.folder / name)

    def summary(self) -> Job | None:
        """The job without its samples, or None if this release cannot read it."""
        try:
            job = self.read_header()
        except InputError:
            return None
        self.read_status(job)
        return job

    def previous_runs(self) -> Iterator["SavedRun"]:
        """Earlier runs of the same command in the same folder, newest first."""
        if this := self.summary():
            for saved, job in _newest_first():
                if job and job.started < this.started and (job.command, job.folder) == (this.command, this.folder):
                    yield saved

    def read_header(self) -> Job:
        from .secrets import masked  # a plain log does not wait for its many patterns

        try:
            header = json.loads(self.header_path.read_bytes())
            if header["format"] > FORMAT:
                raise InputError(f"{self.folder} was saved by a newer inductop: upgrade to open it")
            return Job(
                command=masked([str(word) for word in header["command"]]),  # release 0.1 saved it unmasked
                folder=str(header["folder"]),
                started=float(header["started"]),
                launcher_pid=int(header["launcher_pid"]) if header.get("launcher_pid") else None,
                origin=tuple(map(str, header.get("origin", ()))),
                cold=bool(header["cold"]),
                probe="waiting" if header["probe"] else "off",
                host=_text(header.get("host")),
                answerable=bool(header.get("answerable")),
                settings={printable(name): printable(value) for name, value in header.get("settings", {}).items()},
            )
        except (OSError, *_MALFORMED) as error:
            raise InputError(f"{self.header_path} is damaged or unreadable: {error}") from error

    def read_status(self, job: Job) -> bool:
        """Fill in how the job stands, and say whether the recording is over."""
        is_open = self._is_open()  # asked first: a recorder writes the ending before it closes the run
        with suppress(OSError, *_MALFORMED):
            _apply_status(job, json.loads(self.status_path.read_bytes()))
        if not is_open and job.ending is None:
            job.trouble = DEAD_RECORDER
        return not is_open or job.ending is not None


def _apply_status(job: Job, status: dict[str, Any]) -> None:
    job.pid = int(status["pid"]) if status.get("pid") else None
    job.trouble = _text(status.get("trouble"))
    job.prompt = job.stopping = None
    job.records_paused = bool(status.get("records_paused"))
    if gap := status.get("gap"):
        job.gap = Gap(float(gap["time"]), int(gap["start"]), int(gap["size"]), bool(gap["is_disk_short"]))
    if sizes := status.get("sizes"):
        job.sizes = Sizes(int(sizes["log"]), int(sizes["records"]), bool(sizes["log_is_binary"]))
    if end := status.get("ending"):
        code = None if end["code"] is None else int(end["code"])
        reasons = _text(end.get("cancelled_by")), _text(end.get("why_not_started"))
        job.ending = Ending(float(end["time"]), code, _text(end["signal"]), bool(end["stopped"]), *reasons)
    elif status.get("stopping"):
        job.stopping = float(status["stopping"])
    elif asked := status.get("prompt"):
        text = printable(asked["text"])
        job.prompt = Prompt(float(asked["since"]), text, bool(asked["hidden"]), bool(asked["certain"]))


def _text(value: str | None) -> str | None:
    return None if value is None else printable(value)


def file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def records_size(saved: SavedRun) -> int:
    return sum(map(file_size, saved.records_folder.glob("*")))


def find_saved(target: str) -> SavedRun | None:
    """The run that a folder, an id or `last` names. An ordinary file or folder of that name wins.

    Raises InputError if `last` is a job that could not be saved.
    """
    # os.path's tests, unlike pathlib's, take a name that is too long or not permitted as absent.
    if os.path.lexists(target):
        folder = Path(os.path.realpath(target))
    elif target == "last":
        return _last()
    else:
        folder = runs_folder() / target
    return SavedRun(folder) if os.path.isfile(folder / HEADER) else None  # noqa: PTH113


def list_saved() -> list[SavedRun]:
    """Live runs first, then the newest."""
    return sorted((saved for saved, _ in _newest_first()), key=lambda saved: not saved.is_live())


def _last() -> SavedRun | None:
    jobs = {saved.folder: job for saved, job in _newest_first()}
    starts = [
        JobStart(job.started, digest(job.folder), job.origin, run)
        if job
        else JobStart(_modified(run / HEADER), None, (), run)
        for run, job in jobs.items()
    ]
    found = choose_last([*starts, *unsaved_starts(runs_folder())], _ended)
    if found is None:
        return None
    chosen, newest = found
    if chosen.run is None:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(chosen.time))
        raise InputError(f"the last job, started at {when}, could not be saved. To open an earlier run, give its id")
    notice = None
    if (job := jobs[chosen.run]) and chosen.folder != current_folder_digest():
        notice = f"No run was started from this folder, so last is one from {job.folder}"
    elif chosen != newest:
        notice = "A newer run was started from another terminal or Slurm task while this one ran"
    return SavedRun(chosen.run, notice)


def _ended(run: Path) -> float:
    """Infinite while it is live. If its recorder died, when it was last written to."""
    saved = SavedRun(run)
    if (job := saved.summary()) and job.ending:
        return job.ending.time
    return math.inf if saved.is_live() else max(_modified(saved.log_path), _modified(saved.recorder_path))


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _newest_first() -> list[tuple[SavedRun, Job | None]]:
    runs: list[tuple[SavedRun, Job | None]] = []
    for header in runs_folder().glob(f"*/{HEADER}"):
        saved = SavedRun(header.parent)
        try:
            runs.append((saved, saved.read_header()))
        except InputError:
            runs.append((saved, None))
    return sorted(runs, key=lambda pair: pair[1].started if pair[1] else 0, reverse=True)

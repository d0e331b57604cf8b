"""Where the jobs of a list come from. Each source is asked again and again, and reads no log."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...analysis.advice.liveness import QUIET_S
from ...analysis.units import in_short
from ...model.listing import ListedJob
from ...model.text import printable
from ..errors import InputError
from ..logs.discovery import MAX_LOGS, Listing, is_pattern
from ..logs.feed import unreadable
from ..logs.job_files import expand_braces, group_by_job, target_for
from ..store import summary
from ..store.saved import HEADER, SavedRun, runs_folder
from ..store.summary import Stamp
from .open_files import writers_of


class Found(NamedTuple):
    job: ListedJob
    stamp: Stamp  # a job that has ended is read again only when this changes
    saved: SavedRun | None = None  # where its summary may be kept


class SavedRuns:
    def __init__(self) -> None:
        self._ended: dict[str, Found] = {}

    def find(self) -> list[Found]:
        found: list[Found] = []
        with suppress(OSError), os.scandir(runs_folder()) as entries:
            for entry in entries:
                if each := self._ended.get(entry.name) or saved_run(Path(entry.path), is_ours=True):
                    found.append(each)
        self._ended = {each.job.run_id or "": each for each in found if not each.job.live}
        return found


def saved_run(folder: Path, *, is_ours: bool) -> Found | None:
    """Nothing is written into a copy that lies outside our own folder."""
    saved = SavedRun(folder)
    stamp = summary.stamp_of(saved)
    path = str(folder)
    listed = ListedJob(path, saved.id, 0, False, saved.id if is_ours else path, (path,), saved.id, stamp.size)
    if stored := summary.load(saved, stamp):
        return Found(listed._replace(name=stored.name, time=stored.started, summary=stored.summary), stamp)
    if not os.path.isfile(saved.header_path):  # noqa: PTH113
        return None
    if job := saved.summary():
        live = saved.is_live()
        pid = job.pid if live and job.host in (None, os.uname().nodename) else None
        listed = listed._replace(name=in_short(job.command), time=job.started, live=live, pid=pid)
    return Found(listed, stamp, saved if is_ours else None)


class RunningJobs:
    """Those that inductop did not launch. One that ends keeps its row, so that its outcome is seen."""

    def __init__(self) -> None:
        from .torch_processes import TorchProcesses  # psutil is slow to import

        self._processes = TorchProcesses()
        self._seen: dict[str, ListedJob] = {}

    def find(self, launched: set[int]) -> list[Found]:
        self._seen = {key: job._replace(live=False, pid=None) for key, job in self._seen.items() if job.paths}
        for process in self._processes.find(launched):
            target = target_for(process.logs) if process.logs else None
            key = f"pid {process.pid}"
            self._seen = {k: job for k, job in self._seen.items() if job.live or job.paths != process.logs}
            self._seen[key] = ListedJob(
                key,
                in_short(process.command),
                process.started,
                True,
                target,
                process.logs,
                pid=process.pid,
                process=process,
            )
        return [Found(job, _stamp(job.paths)) for job in self._seen.values()]

    def close(self) -> None:
        self._processes.close()


class LogsOnDisk:
    def __init__(self, paths: Sequence[str]) -> None:
        self.notices: list[str] = []
        self._paths = [each for path in paths for each in expand_braces(path)]
        self._first_stamps: dict[str, Stamp] = {}
        self._had_writer: set[str] = set()
        for path in self._paths:
            if not (os.path.lexists(path) or is_pattern(path)):
                raise InputError(f"{path} does not exist")

    def find(self) -> list[Found]:
        self.notices = []
        files = list(dict.fromkeys(file for path in self._paths for file in self._files(path)))
        runs = {folder for folder in {str(Path(file).parent) for file in files} if os.path.isfile(f"{folder}/{HEADER}")}  # noqa: PTH113
        found = [each for folder in sorted(runs) if (each := saved_run(Path(folder), is_ours=False))]
        inside_runs = tuple(f"{folder}/" for folder in runs)
        files = [file for file in files if not (str(Path(file).parent) + "/").startswith(inside_runs)]
        writers = writers_of(files)
        return found + [self._job(group, writers) for group in group_by_job(files)]

    def _files(self, path: str) -> Iterator[str]:
        if os.path.isfile(path):  # noqa: PTH113
            yield path
        elif os.path.isdir(path) or is_pattern(path):  # noqa: PTH112
            logs = Listing(path, lambda error: self.notices.append(unreadable(str(error.filename), error))).logs
            if len(logs) > MAX_LOGS:
                self.notices.append(f"Only the first {MAX_LOGS:,} logs of {path} are listed")
            yield from logs[:MAX_LOGS]
        else:
            why = "is no regular file, and is not read" if os.path.lexists(path) else "is no longer there"
            self.notices.append(f"{path} {why}")

    def _job(self, paths: list[str], writers: dict[str, list[int]]) -> Found:
        stamp, key = _stamp(paths), paths[0]
        written = stamp.last_change_ns / 1e9
        pid = min((pid for path in paths for pid in writers.get(path, ())), default=None)
        # A writer on another machine shows only in the log's growth.
        grows = self._first_stamps.setdefault(key, stamp) != stamp and time.time() - written < QUIET_S
        target = target_for(paths)
        name = target.removeprefix(os.path.join(self._paths[0], "")) if len(self._paths) == 1 else target  # noqa: PTH118
        live = pid is not None or (grows and key not in self._had_writer)
        if pid is not None:
            self._had_writer.add(key)
        return Found(ListedJob(key, printable(name), written, live, target, tuple(paths), None, stamp.size, pid), stamp)


def _stamp(paths: Sequence[str]) -> Stamp:
    found: list[os.stat_result] = []
    for path in paths:
        with suppress(OSError):
            found.append(Path(path).stat())
    last_write_ns = max((status.st_mtime_ns for status in found), default=0)
    return Stamp(len(found), sum(status.st_size for status in found), last_write_ns)

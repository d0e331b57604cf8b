"""From what the user typed to one feed for each log."""

import os
import stat
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import InputError
from .discovery import MAX_LOGS, Listing, fixed_folder, is_pattern, relays_workers
from .disk import Disk, open_for_reading
from .feed import Feed, not_text, unreadable
from .file_feed import FileFeed
from .formats import CutShortError, format_of
from .job_files import count_of_like_jobs
from .launches import earlier_launches, launch_folder
from .pipe_feed import PipeFeed
from .skipped import Skipped
from .spool import Spool


class Inputs:
    def __init__(self, targets: Sequence[str], *, follow: bool, wake: Callable[[Feed], None]) -> None:
        self.feeds: list[Feed] = []
        self.waiting: list[str] = []
        self.left_out: dict[str, str] = {}  # a sentence for each path that could not be read
        self.remarks: list[str] = []  # worth saying, though the run is whole
        self._earlier_launches: set[str] = set()
        self._follow = follow
        self._wake = wake
        self._disk = Disk()
        self._spool = Spool()
        self._files: dict[str, FileFeed] = {}
        self._zips: set[str] = set()
        self._skipped: dict[str, Skipped] = {}  # by the folder, glob or zip that they were found in
        self._open_ended: list[str] = []  # folders, globs and missing paths: more logs may come of them
        targets = list(dict.fromkeys(targets))
        basenames = Counter(Path(target).name for target in targets)
        self._names = {target: Path(target).name if basenames[Path(target).name] == 1 else target for target in targets}
        try:
            for target in targets:
                self._check(target)
        except InputError:
            self.close()
            raise

    @property
    def may_grow(self) -> bool:
        return bool(self._open_ended)

    def discover(self) -> list[Feed]:
        """The logs that have appeared since the last call, and those that a new run has superseded."""
        before = list(self.feeds)
        waiting: list[str] = []
        for target in list(self._open_ended):
            try:
                if self._add_if_single(target):
                    self._open_ended.remove(target)
                elif not self._search(target):
                    waiting.append(target)
            except OSError:
                waiting.append(target)
        self.waiting = waiting
        known = set(before)
        self._supersede_deleted(look_again=not known.issuperset(self.feeds))
        return [feed for feed in before if feed.superseded] + [feed for feed in self.feeds if feed not in known]

    def skipped(self) -> Skipped:
        return Skipped.of([feed.name for feed in self.feeds if feed.skipped], self._skipped.values())

    def folders(self) -> list[str]:
        """Where news is to be expected, with links resolved: events come only from a file's real folder."""
        roots = [os.path.realpath(_root(target)) for target in self._open_ended]
        parents = [feed.real_path.rpartition("/")[0] or "/" for feed in self._files.values()]
        return list(dict.fromkeys(roots + parents))

    def close(self) -> None:
        for feed in self.feeds:
            feed.close()
        self._disk.close()
        self._spool.close()

    def _check(self, target: str) -> None:
        try:
            if self._add_if_single(target):
                if target in self.left_out:
                    raise InputError(self.left_out[target])
                if feed := self._files.get(target):
                    feed.poll()
                    # Only unpacking shows whether an archive holds text.
                    while len(self._names) == 1 and not feed.content.size and feed.convert():
                        pass
                    if feed.trouble and not feed.content.size:
                        raise InputError(feed.trouble)
                return
            is_folder = Path(target).is_dir()
            if is_folder:
                os.scandir(target).close()
        except OSError as error:
            raise InputError(unreadable(target, error)) from None
        if self._follow:
            self._open_ended.append(target)
            if not (is_folder or is_pattern(target)):
                self.waiting.append(target)
        elif not self._search(target):
            if not (is_folder or is_pattern(target)):
                raise InputError(f"{target} does not exist")
            problem = "holds no logs" if is_folder else "matches no logs"
            skipped = self.skipped()
            raise InputError(f"{target} {problem}. {skipped.sentence()}" if skipped.total else f"{target} {problem}")

    def _add_if_single(self, target: str) -> bool:
        """Whether the target is one file or pipe, which now has a feed."""
        if target == "-":
            self._add_pipe("stdin", os.dup(0))
            return True
        try:
            mode = os.stat(target).st_mode  # noqa: PTH116
        except FileNotFoundError:
            return False
        if stat.S_ISREG(mode):
            self._add_file(self._names[target], target, named=True)
        elif not stat.S_ISDIR(mode):
            self._add_pipe(target if target.startswith("/dev/") else self._names[target], open_for_reading(target))
        return not stat.S_ISDIR(mode)

    def _search(self, target: str) -> bool:
        if not (is_pattern(target) or Path(target).is_dir()):
            return False
        listing = Listing(target, self._skip_folder)
        prefix = os.path.join(_root(target), "") if len(self._names) == 1 else ""  # noqa: PTH118
        if target not in self._skipped and not is_pattern(target) and (jobs := count_of_like_jobs(listing.logs)):
            self.remarks.append(f"{target} holds the logs of {jobs:,} jobs. For a row each: inductop list {target}")
        self._skipped[target] = Skipped.of([path.removeprefix(prefix) for path in listing.skipped])
        for path in self._of_latest_launch(listing.logs):
            self._add_file(os.path.relpath(path, prefix) if prefix else path, path, named=False)
        return bool(listing.logs)

    def _of_latest_launch(self, paths: list[str]) -> list[str]:
        """The paths that have no feed yet, less those of torchrun's earlier launches, whose feeds are closed."""
        unknown = [path for path in paths if path not in self._files and path not in self._zips]
        fresh = [path for path in unknown if launch_folder(path) not in self._earlier_launches]
        earlier = earlier_launches(paths) - self._earlier_launches if fresh else None
        if not earlier:
            return fresh
        superseded = [path for path in self._files if launch_folder(path) in earlier]
        if not (superseded or self._earlier_launches):
            self.remarks.append("This is torchrun's latest launch; to read an earlier one, name its folder")
        self._earlier_launches |= earlier
        self._supersede(superseded, "torchrun was launched again")
        return [path for path in fresh if launch_folder(path) not in earlier]

    def _supersede_deleted(self, *, look_again: bool) -> None:
        """Deleted logs are of an earlier run if every other log began after they were deleted."""
        deleted: dict[str, float] = {}
        for path, feed in self._files.items():
            if look_again:
                feed.check_deleted()
            if feed.deleted_at is not None and not feed.named:
                deleted[path] = feed.deleted_at
        others = [feed.began for path, feed in self._files.items() if path not in deleted and not feed.skipped]
        if deleted and others and min(others) > max(deleted.values()):
            self._supersede(list(deleted), "The logs were deleted and started again")

    def _supersede(self, paths: list[str], why: str) -> None:
        for path in paths:
            self._files.pop(path).supersede(why)
        self.feeds = [feed for feed in self.feeds if not feed.superseded]

    def _skip_folder(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            self.left_out[str(error.filename)] = unreadable(str(error.filename), error)

    def _add_file(self, name: str, path: str, *, named: bool) -> None:
        if _starts_as_zip(path) if named else path.endswith(".zip"):
            self._add_zip(name, path, named=named)
        elif self._has_room():
            self._files[path] = FileFeed(name, path, self._disk, self._spool, named=named, growing=self._follow)
            self._files[path].relays = not named and relays_workers(path)
            self.feeds.append(self._files[path])

    def _add_zip(self, name: str, path: str, *, named: bool) -> None:
        from .zip_feed import ZipLogs  # zipfile is slow to import

        try:
            file = self._disk.open(path)
            file.release()
            logs = ZipLogs(name, file, self._spool)
        except CutShortError as cut:  # the next search tries again, as it may be on its way
            self.left_out[path] = f"{name} {cut}"
            return
        except OSError as error:
            self.left_out[path] = unreadable(name, error)
            return
        self.left_out.pop(path, None)
        self._zips.add(path)
        self._skipped[path] = Skipped.of(logs.skipped if logs.feeds else [name])
        if named and not logs.feeds:
            self.left_out[path] = not_text(name)
        for feed in logs.feeds:
            if self._has_room():
                self.feeds.append(feed)

    def _has_room(self) -> bool:
        if len(self.feeds) >= MAX_LOGS:
            self.left_out[""] = f"Only the first {MAX_LOGS:,} logs are read"
        return len(self.feeds) < MAX_LOGS

    def _add_pipe(self, name: str, descriptor: int) -> None:
        if os.isatty(descriptor):
            os.close(descriptor)
            raise InputError(f"{name} is a terminal: name a log, or pipe one in")
        self.feeds.append(PipeFeed(name, descriptor, self._spool, self._wake))


def _starts_as_zip(path: str) -> bool:
    with open(path, "rb") as file:  # noqa: PTH123
        return format_of(file.read(4)) == "zip"


def _root(target: str) -> str:
    if os.path.isdir(target):  # noqa: PTH112
        return target
    return fixed_folder(target) if is_pattern(target) else str(Path(target).parent)

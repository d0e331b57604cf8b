"""File system events. They only make the monitor look sooner, so every failure here leaves it to the poll."""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from watchdog.events import (
    DirCreatedEvent,
    FileCreatedEvent,
    FileModifiedEvent,
    FileMovedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from .disk import Identity, identify

MAX_FOLDERS = 16  # each costs a thread
# Waking for each write of a job that prints all the time would cost a tenth of a core, so that is left to the poll.
_MOST_WRITES_A_SECOND = 10
_UNWATCHED_S = 10.0


class _Watches(FileSystemEventHandler):
    def __init__(self, events: list[type[FileSystemEvent]], handle: Callable[[FileSystemEvent], None]) -> None:
        self._events = events
        self._handle = handle
        self._watches: dict[tuple[str, Identity], ObservedWatch | None] = {}
        self._observer = Observer(timeout=3600)
        self._observer.start()

    def dispatch(self, event: FileSystemEvent) -> None:
        self._handle(event)

    def watch(self, folders: set[tuple[str, Identity]]) -> bool:
        """Whether any folder is newly watched."""
        for folder in self._watches.keys() - folders:
            if watch := self._watches.pop(folder):
                with suppress(KeyError, OSError):
                    self._observer.unschedule(watch)
        new = folders - self._watches.keys()
        for folder in new:
            self._watches[folder] = None
            with suppress(OSError):  # inotify's limits are per user, and easily used up
                self._watches[folder] = self._observer.schedule(self, folder[0], event_filter=self._events)
        return bool(new)

    def close(self) -> None:
        self._observer.stop()


class Watcher:
    """Writes are watched apart from renames, so that a flood of writes can be shut off without missing a rename."""

    def __init__(self, written: Callable[[str], None], placed: Callable[[str, str], None]) -> None:
        self._written = written
        self._placed = placed
        self._write_times: deque[float] = deque(maxlen=_MOST_WRITES_A_SECOND)
        self._flooded_until = 0.0
        self._writes = _Watches([FileModifiedEvent], self._on_write)
        self._names = _Watches([FileCreatedEvent, DirCreatedEvent, FileMovedEvent], self._on_name)

    @property
    def is_flooded(self) -> bool:
        return time.monotonic() < self._flooded_until

    def watch(self, paths: list[str]) -> bool:
        """Whether anything is newly watched, and so may have changed unseen."""
        folders: set[tuple[str, Identity]] = set()
        for path in paths[:MAX_FOLDERS]:
            with suppress(OSError):  # a folder that was deleted and made again needs a new watch
                folders.add((path, identify(os.stat(path))))  # noqa: PTH116
        names = self._names.watch(folders)
        return self._writes.watch(set() if self.is_flooded else folders) or names

    def close(self) -> None:
        self._writes.close()
        self._names.close()

    def _on_write(self, event: FileSystemEvent) -> None:
        now = time.monotonic()
        self._write_times.append(now)
        if len(self._write_times) == _MOST_WRITES_A_SECOND and now - self._write_times[0] < 1:
            self._flooded_until = now + _UNWATCHED_S
        self._written(os.fsdecode(event.src_path))

    def _on_name(self, event: FileSystemEvent) -> None:
        self._placed(os.fsdecode(event.src_path), os.fsdecode(event.dest_path or event.src_path))

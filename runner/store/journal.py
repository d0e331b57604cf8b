"""The writing side of a saved run. Once it is open nothing raises: a write that fails becomes the run's trouble."""

import fcntl
import json
import math
import mmap
import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...model.job import Ending, Gap, Prompt, Sizes
from .log_file import LogFile
from .room import Room, require_room
from .saved import DEAD_RECORDER, FORMAT, SavedRun, file_size, records_size
from .scrubbing import Scrubber, with_asterisks
from .secrets import masked

# The status file is made at full size and rewritten in place, so that a full disk can still be reported.
_STATUS_BYTES = 4096
_CHECK_RECORDS_EVERY_S = 0.5
_LOG_BYTES, _LAST_OUTPUT_NS, _IS_STOPPING, _LOG_IS_BINARY = range(4)  # places in the shared memory


def new_folder(parent: Path) -> SavedRun:
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    require_room(parent)
    folder = parent / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
    folder.mkdir(mode=0o700)
    return SavedRun(folder)


class Journal:
    """The run is locked for as long as this is open, in this process or one forked from it."""

    def __init__(self, saved: SavedRun, header: dict[str, Any], limit: float = math.inf) -> None:
        self.saved = saved
        self.has_probe: bool = header["probe"]
        # Shared across a fork: the copier writes the output, and the sampler reports on it.
        self._shared = memoryview(mmap.mmap(-1, 32)).cast("q")
        self._shared[_LAST_OUTPUT_NS] = int(header["started"] * 1e9)
        self._room = Room(saved, limit)
        self.records_are_full = False
        self._next_records_check = 0.0
        self._writing_status = threading.Lock()
        self._command: list[str] = header["command"]
        self._scrubber = Scrubber(self._command)
        self._recent = b""  # the end of the output, where a secret may have begun
        header = {"format": FORMAT, **header, "command": masked(header["command"]), "host": os.uname().nodename}
        try:
            saved.records_folder.mkdir(mode=0o700)
            self._lock = _create(saved.lock_path)
            with suppress(OSError):  # on a file system without locks, the heartbeat serves alone
                fcntl.flock(self._lock, fcntl.LOCK_EX)
            self._log = _create(saved.log_path)
            self._log_file = LogFile(self._log, self._room, self._tell_of_gap)
            self._records = _create(saved.recorder_path, os.O_APPEND)
            self._status_file = _create(saved.status_path)
            os.write(self._status_file, b"{}".ljust(_STATUS_BYTES))
            draft = saved.header_path.with_suffix(".new")
            with open(_create(draft), "w") as file:
                json.dump(header, file, indent=2)
            draft.rename(saved.header_path)  # last, and whole: it is what makes the folder a saved run
        except OSError:
            shutil.rmtree(saved.folder, ignore_errors=True)
            raise

    @property
    def descriptors(self) -> list[int]:
        return [self._log, self._records, self._status_file, self._lock]

    @property
    def log_bytes(self) -> int:
        return self._shared[_LOG_BYTES]

    @property
    def last_output(self) -> float:
        return self._shared[_LAST_OUTPUT_NS] / 1e9

    @property
    def is_stopping(self) -> bool:
        return bool(self._shared[_IS_STOPPING])

    def write_output(self, data: bytes) -> None:
        self._shared[_LOG_IS_BINARY] |= b"\0" in data
        try:
            self._log_file.append(self._without_secrets(data))
        except OSError as error:
            self.troubled(f"the job's output could not all be saved: {error.strerror}")
        self._shared[_LOG_BYTES] = self._log_file.size
        self._shared[_LAST_OUTPUT_NS] = time.time_ns()

    def record(self, kind: str, **fields: Any) -> None:
        if self.records_are_full:
            return
        record = {"kind": kind, "time": round(time.time(), 3), **fields}
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        try:
            while line:
                line = line[os.write(self._records, line) :]
        except OSError as error:
            self._room.write_was_refused(error)
            self._update_status(records_paused=True)

    def keep_records_within_room(self) -> None:
        """Call it often. The probes write nothing but answers while the run has a file named records-full."""
        if time.monotonic() < self._next_records_check:
            return
        self._next_records_check = time.monotonic() + _CHECK_RECORDS_EVERY_S
        are_full = self._room.shares(records_size(self.saved)).records_are_full
        if are_full != self.records_are_full:
            self.records_are_full = are_full
            self._update_status(records_paused=True)
            with suppress(OSError):
                if are_full:
                    self.saved.records_full_path.touch(0o600)
                else:
                    self.saved.records_full_path.unlink()

    def started(self, pid: int) -> None:
        self._update_status(pid=pid)

    def asked(self, prompt: Prompt | None) -> None:
        self._update_status(prompt=prompt._asdict() if prompt else None)

    def stopping(self) -> None:
        self._shared[_IS_STOPPING] = True
        self._update_status(stopping=time.time())

    def ended(self, ending: Ending) -> None:
        self._scrub_records()
        sizes = Sizes(file_size(self.saved.log_path), records_size(self.saved), bool(self._shared[_LOG_IS_BINARY]))
        self._update_status(ending=ending._asdict(), sizes=sizes._asdict(), prompt=None)

    def troubled(self, trouble: str) -> None:
        self._update_status(trouble=trouble[:120])

    def faulted(self, error: Exception) -> None:
        self.troubled(f"the recording is not whole, through a fault in inductop: {error!r}")

    def abandoned(self) -> None:
        self._scrub_records()
        self._update_status(trouble=DEAD_RECORDER, prompt=None)

    def close(self) -> None:
        with self._writing_status:
            files = self.descriptors
            self._log = self._records = self._status_file = self._lock = -1  # a sampler that was stuck may yet write
        for file in files:
            with suppress(OSError):
                os.close(file)

    def _tell_of_gap(self, gap: Gap) -> None:
        self._update_status(gap=gap._asdict())

    def _without_secrets(self, data: bytes) -> bytes:
        """Jobs often print their arguments."""
        text, before = self._recent + data, len(self._recent)
        self._recent = self._scrubber.unfinished_end(text)
        spans = [(start, end) for start, end in self._scrubber.spans(text) if end >= before]
        for start, _ in spans:
            if start < before:  # it began in what is already saved
                self._log_file.overwrite(before - start, b"*" * (before - start))
        return with_asterisks(text, spans)[before:]

    def _scrub_records(self) -> None:
        """The probe does not know the secrets, and may have recorded one in an exception's message or a test's name."""
        scrubber = Scrubber(self._command, for_records=True)
        for path in self.saved.records_folder.glob("*.jsonl"):
            with suppress(OSError):
                scrubber.scrub_file(path)

    def _update_status(self, **fields: Any) -> None:
        """The recorder and the copier both write here, so each reads the file first, under a lock."""
        with self._writing_status:
            with suppress(OSError, ValueError):
                fcntl.lockf(self._status_file, fcntl.LOCK_EX)
            with suppress(OSError, ValueError):
                status = {**json.loads(os.pread(self._status_file, _STATUS_BYTES, 0)), **fields}
                os.pwrite(self._status_file, json.dumps(status).encode().ljust(_STATUS_BYTES), 0)
                os.close(os.dup(self._status_file))  # NFS shows a write to other hosts only after a close
            with suppress(OSError, ValueError):
                fcntl.lockf(self._status_file, fcntl.LOCK_UN)


def _create(path: Path, flags: int = 0) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | flags, 0o600)

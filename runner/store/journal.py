"""The writing side of a saved run. Once it is open nothing raises: a write that fails becomes the run's trouble."""

import fcntl
import json
import mmap
import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...model.job import Ending, Prompt
from .saved import DEAD_RECORDER, FORMAT, SavedRun
from .scrubbing import scrub_file, scrubbed, secrets_to_scrub
from .secrets import masked

# The status file is made at full size and rewritten in place, so that a full disk can still be reported.
_STATUS_BYTES = 4096
_LOG_BYTES, _LAST_OUTPUT_NS, _IS_STOPPING = range(3)  # places in the shared memory


def new_folder(parent: Path) -> SavedRun:
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = parent / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
    folder.mkdir(mode=0o700)
    return SavedRun(folder)


class Journal:
    """The run is locked for as long as this is open, in this process or one forked from it."""

    def __init__(self, saved: SavedRun, header: dict[str, Any]) -> None:
        self.saved = saved
        self.has_probe: bool = header["probe"]
        # Shared across a fork: the copier writes the output, and the sampler reports on it.
        self._shared = memoryview(mmap.mmap(-1, 24)).cast("q")
        self._shared[_LAST_OUTPUT_NS] = int(header["started"] * 1e9)
        self._log_is_cut = False
        self._writing_status = threading.Lock()
        self._secrets = secrets_to_scrub(header["command"])
        self._recent = b""  # the end of the output, where a secret may have begun
        header = {"format": FORMAT, **header, "command": masked(header["command"]), "host": os.uname().nodename}
        try:
            saved.records_folder.mkdir(mode=0o700)
            self._lock = _create(saved.lock_path)
            with suppress(OSError):  # on a file system without locks, the heartbeat serves alone
                fcntl.flock(self._lock, fcntl.LOCK_EX)
            self._log = _create(saved.log_path)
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
        """After one failure nothing more reaches the log, so that it has no hole."""
        if not self._log_is_cut:
            written = self._append(self._log, self._without_secrets(data), "output")
            self._log_is_cut = written < len(data)
            self._shared[_LOG_BYTES] += written
        self._shared[_LAST_OUTPUT_NS] = time.time_ns()

    def record(self, kind: str, **fields: Any) -> None:
        record = {"kind": kind, "time": round(time.time(), 3), **fields}
        self._append(self._records, json.dumps(record, separators=(",", ":")).encode() + b"\n", "samples")

    def scrub_records(self) -> None:
        """The probe does not know the secrets, and may have recorded one in an exception's message or a test's name."""
        if self._secrets:
            for path in self.saved.records_folder.glob("*.jsonl"):
                with suppress(OSError):
                    scrub_file(path, self._secrets)

    def started(self, pid: int) -> None:
        self._update_status(pid=pid)

    def asked(self, prompt: Prompt | None) -> None:
        self._update_status(prompt=prompt._asdict() if prompt else None)

    def stopping(self) -> None:
        self._shared[_IS_STOPPING] = True
        self._update_status(stopping=time.time())

    def ended(self, ending: Ending) -> None:
        self._update_status(ending=ending._asdict(), prompt=None)

    def troubled(self, trouble: str) -> None:
        self._update_status(trouble=trouble[:120])

    def faulted(self, error: Exception) -> None:
        self.troubled(f"the recording is not whole, through a fault in inductop: {error!r}")

    def abandoned(self) -> None:
        self._update_status(trouble=DEAD_RECORDER, prompt=None)

    def close(self) -> None:
        with self._writing_status:
            files = self.descriptors
            self._log = self._records = self._status_file = self._lock = -1  # a sampler that was stuck may yet write
        for file in files:
            with suppress(OSError):
                os.close(file)

    def _without_secrets(self, data: bytes) -> bytes:
        """Jobs often print their arguments."""
        if not self._secrets:
            return data
        text, before = scrubbed(self._recent + data, self._secrets), len(self._recent)
        if text[:before] != self._recent:  # a secret began in what is already saved
            with suppress(OSError):
                os.pwrite(self._log, text[:before], self.log_bytes - before)
        self._recent = text[-len(self._secrets[0]) :]
        return text[before:]

    def _append(self, file: int, data: bytes, what: str) -> int:
        written = 0
        try:
            while written < len(data):
                written += os.write(file, data[written:])
        except OSError as error:
            self.troubled(f"the job's {what} could not all be saved: {error.strerror}")
        return written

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

"""The temporary file behind every log that is no plain file on disk."""

import os
import threading
from typing import BinaryIO

MAX_BYTES = 8 << 30


class Spool:
    """One file for all logs, so that a thousand archives need one descriptor. It has no name, so a kill removes it."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None
        self._size = 0
        self._limit = MAX_BYTES
        self._lock = threading.Lock()

    def append(self, data: bytes) -> int | None:
        """Where the data now lies, or None when there is no room."""
        with self._lock:
            if self._size + len(data) > self._limit:
                return None
            try:
                written = os.pwrite(self._descriptor(), data, self._size)
            except OSError:
                written = 0
            if written < len(data):
                self._limit = 0
                return None
            self._size += written
            return self._size - written

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            return os.pread(self._file.fileno(), size, offset) if self._file else b""

    def close(self) -> None:
        with self._lock:
            self._limit = 0
            if self._file:
                self._file.close()
                self._file = None

    def _descriptor(self) -> int:
        if self._file is None:
            import tempfile  # slow to import, and most runs need no spool

            self._file = tempfile.TemporaryFile(prefix="inductop-", buffering=0)  # noqa: SIM115
            disk = os.fstatvfs(self._file.fileno())
            self._limit = min(self._limit, disk.f_bavail * disk.f_frsize // 2)  # the job may need that disk too
        return self._file.fileno()

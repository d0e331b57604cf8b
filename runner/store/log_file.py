"""Writes a saved run's log. When that outgrows its room, only its start and the newest output are kept."""

import errno
import os
import time
from collections.abc import Callable

from ...analysis.units import size
from ...model.job import Gap
from .room import Room

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MOST_MOVED = 32 << 20  # the job's output waits while these bytes are moved
_LONGEST_LINE = 1 << 16  # how far to look for a line's end to cut at


class LogFile:
    def __init__(self, file: int, room: Room, tell_of_gap: Callable[[Gap], None]) -> None:
        self.size = 0
        self._file = file
        self._room = room
        self._tell_of_gap = tell_of_gap
        self._received = 0
        self._start_kept: int | None = None  # where the gap begins
        self._resumed = 0  # where the output that follows the gap begins

    def append(self, data: bytes) -> None:
        """Raises OSError if the disk refuses it even after room has been made."""
        while data:
            limit = self._room.shares(self._received).log
            length = int(min(len(data), limit / 8))
            piece, data = data[:length], data[length:]
            if self.size + length > limit:
                self._leave_out_middle()
            try:
                self._write(piece)
            except OSError as error:
                if error.errno not in _OUT_OF_ROOM:
                    raise
                self._room.write_was_refused(error)
                self._leave_out_middle()
                self._write(piece)
            self._received += length

    def overwrite(self, before_end: int, data: bytes) -> None:
        if self.size - before_end >= self._resumed:
            os.pwrite(self._file, data, self.size - before_end)

    def _leave_out_middle(self) -> None:
        """Frees at least half of the room at once, since a screen must read the log again after each cut."""
        shares = self._room.shares(self._received)
        kept = int(min(shares.log, self.size) / 4)
        start = self._line_start(kept if self._start_kept is None else min(kept, self._start_kept))
        resumed = max(self._resumed, self._line_start(self.size - min(kept, _MOST_MOVED)))
        newest = os.pread(self._file, self.size - resumed, resumed)
        left_out = self._received - start - len(newest)
        self._tell_of_gap(Gap(time.time(), start, left_out, shares.is_disk_short))
        os.ftruncate(self._file, start)
        self.size = self._start_kept = self._resumed = start
        self._write(f"\n[inductop left out {size(left_out)} of output here]\n".encode())
        self._resumed = self.size
        self._write(newest)

    def _line_start(self, offset: int) -> int:
        """The start of the line that holds this offset, if that is near."""
        reach = min(_LONGEST_LINE, offset // 8)
        newline = os.pread(self._file, reach, offset - reach).rfind(b"\n")
        return offset if newline < 0 else offset - reach + newline + 1

    def _write(self, data: bytes) -> None:
        written = 0
        while written < len(data):
            written += os.pwrite(self._file, data[written:], self.size + written)
        self.size += written

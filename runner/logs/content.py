"""A log as one range of UTF-8 bytes, wherever its pieces lie."""

import threading
from bisect import bisect_right
from typing import NamedTuple

from .disk import DiskFile
from .spool import Spool

OVERFLOW_KEPT = 2 << 20  # with no room in the spool, this much of a log's end stays in memory
_COPY = 1 << 20


class _Extent(NamedTuple):
    start: int
    store: DiskFile | Spool | bytes | None  # None for bytes that are lost, or were forgotten
    offset: int  # in the store


class Content:
    """It only grows; one thread adds to it while any may read."""

    def __init__(self, spool: Spool) -> None:
        self.size = 0
        self.overflowed = False
        self.has_lost_bytes = False
        self.error: OSError | None = None  # of the latest read that failed
        self._spool = spool
        self._extents: list[_Extent] = []
        self._forgotten = 0  # extents before this one hold no memory
        self._lock = threading.Lock()

    def refer(self, store: DiskFile | Spool | bytes | None, offset: int, size: int) -> None:
        """Grow by bytes that are already stored, or with None by bytes that were lost unread."""
        if not size:
            return
        with self._lock:
            last = self._extents[-1] if self._extents else None
            if not (last and last.store is store and last.offset + self.size - last.start == offset):
                self._extents.append(_Extent(self.size, store, offset))
            self.size += size

    def append(self, data: bytes) -> None:
        if not data:
            return
        offset = self._spool.append(data)
        if offset is None:
            self.overflowed = True
            self.refer(data, 0, len(data))
        else:
            self.refer(self._spool, offset, len(data))

    def read(self, start: int, stop: int) -> bytes:
        """Fewer bytes than asked for where the rest has been truncated, removed or forgotten."""
        pieces: list[bytes] = []
        while start < min(stop, self.size):
            extent, end = self._extent_at(start)
            size = min(stop, end) - start
            pieces.append(self._fetch(extent, start, size))
            if len(pieces[-1]) < size:
                break
            start += size
        return b"".join(pieces)

    def after_gap(self, offset: int) -> int:
        """Where to go on from a byte that cannot be read. The newest file may yet recover, so it is never skipped."""
        end = self._extent_at(offset)[1]
        return end if end < self.size else offset

    def forget(self, before: int) -> None:
        """Free the memory of what found no room in the spool and has been parsed."""
        with self._lock:
            extents = self._extents
            while self._forgotten + 1 < len(extents) and extents[self._forgotten + 1].start < before - OVERFLOW_KEPT:
                at = self._forgotten
                if not isinstance(extents[at].store, bytes):
                    self._forgotten += 1
                elif at and extents[at - 1].store is None:
                    del extents[at]
                else:
                    extents[at] = extents[at]._replace(store=None)
                    self._forgotten += 1

    def relocate(self, file: DiskFile, copy: DiskFile | None) -> None:
        """The file has been emptied. Its bytes now lie in the copy, or are lost."""
        with self._lock:
            self._extents = [old._replace(store=copy) if old.store is file else old for old in self._extents]
            self.has_lost_bytes |= copy is None

    def copy_out(self, file: DiskFile) -> bool:
        """Move the bytes that lie in this file to the spool, so that the file may be closed and deleted."""
        for extent in [extent for extent in self._extents if extent.store is file]:
            end = self._extent_at(extent.start)[1]
            copies: list[_Extent] = []
            for start in range(extent.start, end, _COPY):
                size = min(_COPY, end - start)
                data = self._fetch(extent, start, size)
                if len(data) < size or (offset := self._spool.append(data)) is None:
                    return False
                copies.append(_Extent(start, self._spool, offset))
            with self._lock:
                at = self._extents.index(extent)
                self._extents[at : at + 1] = copies
        return True

    def _extent_at(self, offset: int) -> tuple[_Extent, int]:
        with self._lock:
            after = bisect_right(self._extents, offset, key=lambda extent: extent.start)
            return self._extents[after - 1], self._extents[after].start if after < len(self._extents) else self.size

    def _fetch(self, extent: _Extent, start: int, size: int) -> bytes:
        offset = extent.offset + start - extent.start
        if extent.store is None:
            return b""
        if isinstance(extent.store, bytes):
            return extent.store[offset : offset + size]
        try:
            return extent.store.read(offset, size)
        except OSError as error:
            self.error = error
            return b""

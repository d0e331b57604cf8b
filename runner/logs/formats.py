"""What a log's first bytes say of it, and its conversion to plain UTF-8 where it is something else."""

import codecs
import io
import re
import sys
from collections.abc import Callable
from typing import Any, BinaryIO, Literal

from .content import Content
from .notebooks import MAX_NOTEBOOK, is_notebook, outputs_of

Format = Literal["text", "cr", "utf-8-sig", "utf-16", "gzip", "zstd", "xz", "bz2", "notebook", "zip", "binary"]
Read = Callable[[int], bytes]

SAMPLE = 16 << 10
# An archive may unpack to the larger of these. Real logs shrink 10 to 50 times.
MAX_UNPACKED = 2 << 30
MAX_RATIO = 200

_PIECE = 256 << 10
COMPRESSED: tuple[Format, ...] = ("gzip", "zstd", "xz", "bz2")
_PACKED: tuple[Format, ...] = (*COMPRESSED, "notebook")
_MAX_LAYERS = 2  # as in a compressed notebook
_MAGIC: dict[bytes, Format] = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\xfd7zXZ\0": "xz",
    **{b"BZh%d" % level: "bz2" for level in range(1, 10)},
    b"PK\x03\x04": "zip",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SAFETENSORS = re.compile(rb'(?s).{4}\0{4}\{"')  # it opens with a long stretch of JSON
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\v\f\r\x0e\x0f\x1b"))
_PROGRESS_BAR = re.compile(rb"%\||it/s|s/it")
_WORD = re.compile(rb"[A-Za-z]{2,}")


class NotTextError(Exception):
    pass


class CutShortError(Exception):
    """The message says why, as the rest of a sentence that starts with the log's name."""


def is_undecided(head: bytes) -> bool:
    """Whether these first bytes are too few to tell the format by."""
    return any(magic.startswith(head) and magic != head for magic in _MAGIC)


def format_of(head: bytes, *, after_hole: bool = False) -> Format:
    for magic, found in _MAGIC.items():
        if head.startswith(magic) and not after_hole:
            return found
    sample = re.sub(rb"\0{16,}", b"\0", head[:SAMPLE])  # a crash or NFS leaves holes in real logs
    controls = len(sample) - len(sample.translate(None, _CONTROLS))
    mostly_controls = controls > max(16, len(sample) // 25) or (len(head) >= 16 and controls * 3 > len(sample))
    if mostly_controls or _SAFETENSORS.match(head):
        return "binary"
    if is_notebook(head):
        return "notebook"
    return "cr" if has_cr_line_ends(head) else "text"


def has_cr_line_ends(sample: bytes) -> bool:
    """A progress display also prints "\\r" alone, but it redraws one line, which always starts with the same word."""
    if b"\n" in sample:
        return False
    lines = [line for line in sample.split(b"\r")[:-1] if not _PROGRESS_BAR.search(line)]
    return len({word[0] for word in map(_WORD.search, lines) if word}) > 1


class _LineEnds:
    """A stream's first bytes may be too few to show CR line ends, so they are looked for until a newline comes."""

    def __init__(self, *, are_cr: bool) -> None:
        self._are_cr = are_cr
        self._is_settled = are_cr
        self._recent = b""

    def as_newlines(self, data: bytes) -> bytes:
        if not self._is_settled:
            self._look_at(data)
        return data.replace(b"\r", b"\n") if self._are_cr else data

    def _look_at(self, data: bytes) -> None:
        if b"\n" in data:
            self._are_cr, self._is_settled = False, True
        elif not self._are_cr:
            self._recent += data
            self._are_cr = has_cr_line_ends(self._recent)
            if len(self._recent) > SAMPLE:
                self._recent = self._recent[-SAMPLE:].partition(b"\r")[2]


def without_leading_nuls(data: bytes) -> bytes:
    """A file that is emptied under its writer, as by logrotate's copytruncate, goes on after a hole."""
    return b"" if data == bytes(len(data)) else data.lstrip(b"\0")  # the comparison is far faster


class Allowance:
    """How much one archive may unpack to."""

    def __init__(self, packed_size: Callable[[], int]) -> None:
        self.used = 0
        self._packed_size = packed_size

    def check(self) -> None:
        if self.used >= max(MAX_UNPACKED, MAX_RATIO * self._packed_size()):
            raise CutShortError(f"unpacks to over {self.used >> 20:,} MiB: the rest is left out; unpack it yourself")


class _Stream(io.RawIOBase):
    """A `read` function as a file, with the bytes that were already taken from it put back in front."""

    def __init__(self, head: bytes, read: Read) -> None:
        self._head = head
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._head = self._head[: len(buffer)], self._head[len(buffer) :]
        data = data or self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _unpacker(kind: Format, stream: _Stream) -> Read:
    if kind == "notebook":
        notebook = io.BufferedReader(stream).read(MAX_NOTEBOOK + 1)
        if len(notebook) > MAX_NOTEBOOK:
            raise CutShortError(f"is a notebook of over {MAX_NOTEBOOK >> 20} MiB, and is left out")
        try:
            return io.BytesIO(outputs_of(notebook)).read
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise CutShortError(f"is a damaged notebook ({error})") from None
    return decompressed(kind, io.BufferedReader(stream)).read1


def decompressed(kind: Format, stream: BinaryIO) -> io.BufferedIOBase:
    if kind == "gzip":
        import gzip

        return gzip.GzipFile(fileobj=stream, mode="rb")
    if kind == "xz":
        import lzma

        return lzma.LZMAFile(stream)
    if kind == "bz2":
        import bz2

        return bz2.BZ2File(stream)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdFile(stream)


class Conversion:
    """Copies a stream into a log's content, a piece at a time. The members of a zip share one `allowance`."""

    def __init__(self, kind: Format, read: Read, content: Content, allowance: Allowance | None = None) -> None:
        self.is_archive = kind in _PACKED or allowance is not None  # its end is final
        self.produced = 0
        self._read_source = read
        self._consumed = 0
        self._read: Read = self._read_counted
        self._layers = 0
        self._leading_nuls = 0
        self._content = content
        self._allowance = allowance or Allowance(lambda: self._consumed)
        self._decoder: codecs.IncrementalDecoder | None = None
        self._line_ends = _LineEnds(are_cr=kind == "cr")

    def step(self) -> bool:
        """False at the end of what the stream has for now."""
        try:
            return self._step()
        except (NotTextError, CutShortError):
            raise
        except ImportError as error:
            raise CutShortError(f"cannot be unpacked by this Python ({error}): unpack it yourself") from None
        except EOFError:
            raise CutShortError("is an archive that was cut short: what it holds has been read") from None
        except Exception as error:  # each library has error classes of its own
            if not self.is_archive:
                raise
            raise CutShortError(f"is a damaged archive, read up to the damage ({error})") from None

    def _step(self) -> bool:
        if self.is_archive:
            self._allowance.check()
        data = self._read(_PIECE)
        if not data:
            if self._leading_nuls and not self.produced:
                raise NotTextError
            return False
        self._allowance.used += len(data)
        if not self.produced and not (data := self._begin(data)):
            return True
        self.produced += len(data)
        if self._decoder:
            data = self._decoder.decode(data).encode()
        self._content.append(self._line_ends.as_newlines(data))
        return True

    def _begin(self, first: bytes) -> bytes:
        """Choose how to read by the first bytes. Returns those of them that are text."""
        data = without_leading_nuls(first)
        self._leading_nuls += len(first) - len(data)
        if self._leading_nuls > MAX_UNPACKED:
            raise NotTextError
        kind = format_of(data, after_hole=self._leading_nuls > 0)
        if kind in _PACKED and self._layers < _MAX_LAYERS:
            self._layers += 1
            self.is_archive = True
            self._read = _unpacker(kind, _Stream(data, self._read))
            return b""
        if kind in ("utf-8-sig", "utf-16"):  # these codecs also take off the byte order mark
            self._decoder = codecs.getincrementaldecoder(kind)("replace")
        elif kind == "cr":
            self._line_ends = _LineEnds(are_cr=True)
        elif kind == "zip":
            raise CutShortError("is a zip archive, which is read only as a whole file: save or unpack it first")
        elif kind != "text":
            raise NotTextError
        return data

    def _read_counted(self, size: int) -> bytes:
        data = self._read_source(size)
        self._consumed += len(data)
        return data

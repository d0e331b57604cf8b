"""Cuts a byte stream into pieces of whole lines, without colour, keeping every line's number."""

import json
import re

from ...model.text import ESCAPES
from .line import count_in, last_line
from .piece import LOOK_BACK, Piece
from .prefixes import LOCAL_RAY_WORKER
from .streams import holds_any

# Also the longest line that is read whole. A longer one keeps its two ends.
PIECE = 256 * 1024

_REDRAWS = 100  # a line with so many is a progress bar, whose steps are read apart from the pieces
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_ESCAPES = re.compile(ESCAPES.encode())
_LOCAL_WORKERS_LINE = re.compile(f"^{LOCAL_RAY_WORKER}.*".encode(), re.MULTILINE)
_DOCKER_LINE = re.compile(rb'^\{"log": ?(".*?"), ?"stream": ?"std.*', re.MULTILINE)
# A log that was copied from a gist has each line in a table row, `| text | |`. The last row lacks one bar.
_ROW_END = b" | |\n"
_JOINT = _ROW_END + b"| "
_FIRST_ROW_START = re.compile(rb"\n\| (?<! \| \|\n\| )(?=.* \| \|\n)")
_BETWEEN_ROWS = re.compile(rb" \| \|\n(?:\|(?= \| \|\n)|\| )?")


class Intake:
    def __init__(self, *, relays: bool) -> None:
        self._relays = relays
        self.cut_a_line = False  # the latest piece's first line has lost its middle, and is no progress bar
        self._tail = bytearray()
        self._tail_cut = False
        self._after_row = False  # the last whole line was a table row
        self._is_docker = False  # the log's first line was a record of Docker's json-file driver
        self.previous = b"\n"  # the last whole line
        self.recent: bytes = b"\n"  # the last LOOK_BACK bytes of whole lines

    @property
    def has_unfinished(self) -> bool:
        return bool(self._tail)

    @property
    def unfinished(self) -> bytes:
        """The last line so far, which has no newline yet."""
        text = self.clean(bytes(self._tail))
        return text.removeprefix(b"| ") if self._after_row else text

    def take(self, data: bytes, first: int) -> Piece | None:
        """The lines that at most PIECE more bytes complete, numbered from `first`."""
        first_end = data.find(b"\n")
        if first_end < 0:
            self._hold(data)
            return None
        self._hold(data[:first_end])
        last_end = data.rfind(b"\n") + 1
        if first == 1:
            self._is_docker = bool(_DOCKER_LINE.match(self._tail))
        start = len(self.previous)
        raw = b"".join((self.previous, self._tail, memoryview(data)[first_end:last_end]))
        piece = Piece(self._without_table_rows(self.clean(raw, start), start), start, first, self.recent)
        self.recent = (self.recent + piece.buffer[max(start, len(piece.buffer) - LOOK_BACK) :])[-LOOK_BACK:]
        self.previous = last_line(piece.buffer, len(piece.buffer))
        self.cut_a_line = self._tail_cut and self._tail.count(b"\r") < _REDRAWS
        self._tail, self._tail_cut = bytearray(data[last_end:]), False
        return piece

    def _hold(self, data: bytes) -> None:
        self._tail += data
        if len(self._tail) > PIECE:
            del self._tail[PIECE // 2 : -PIECE // 2]
            self._tail_cut = True

    def _without_table_rows(self, text: bytes, start: int) -> bytes:
        """The parsers could take the bars for a prefix, but then they would have to visit every line."""
        if not (self._after_row or holds_any(text, (_ROW_END,))):
            return text
        lines = (_ROW_END if self._after_row else b"\n") + text[start:]
        self._after_row = lines.endswith(_ROW_END)
        # Counting and replacing are far quicker than the searches, which few pieces need.
        joints = count_in(lines, _JOINT)
        if count_in(lines, b"\n| ") > joints:
            lines = _FIRST_ROW_START.sub(b"\n", lines)
        if count_in(lines, _ROW_END) == joints + self._after_row and not holds_any(lines, (b"\n|" + _ROW_END,)):
            return text[: start - 1] + (lines[: -len(_ROW_END)] + b"\n" if self._after_row else lines).replace(
                _JOINT, b"\n"
            )
        return text[: start - 1] + _BETWEEN_ROWS.sub(b"\n", lines)

    def clean(self, text: bytes, start: int = 0) -> bytes:
        if self._is_docker:
            text = text[:start] + _DOCKER_LINE.sub(_unwrap_docker, text[start:])
        if b"\x1b" in text:
            text = text[:start] + _ESCAPES.sub(b"", text[start:])
        if _NO_BREAK_SPACE[:1] in text:  # in a log that was copied from a web page; one byte is far quicker to seek
            text = text[:start] + text[start:].replace(_NO_BREAK_SPACE, b" ")
        return _LOCAL_WORKERS_LINE.sub(b"", text) if self._relays else text


def _unwrap_docker(line: re.Match[bytes]) -> bytes:
    try:
        return json.loads(line[1]).replace("\n", "").encode(errors="replace")
    except ValueError:
        return line[0]

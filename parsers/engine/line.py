"""One line as the parsers see it, and the way to take many like it at once."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import cast

import stringzilla

from ...model.incidents import Incident
from .streams import Stream, holds_any, holds_tag

# The rest of a line that is taken in bulk and kept. A longer one is read alone, and clipped.
SHORT_REST = ".{0,2500}"

_LONGEST_PREVIOUS = 2048
# A web page wraps each line in a table row, and some collectors print the newline as two characters.
_WRAPPED_ENDS = (" |", "\\n")
# A line with one of these is never taken in bulk: it may be wrapped, be a progress bar, or have a container's tag.
_READ_SINGLY = ("\r", "|", "\\n\n")

# Several times as fast as the methods of bytes and str.
count_in = cast(Callable[..., int], stringzilla.count)  # pyright: ignore[reportUnknownMemberType]
find_in = cast(Callable[..., int], stringzilla.find)  # pyright: ignore[reportUnknownMemberType]


def decode(raw: bytes) -> str:
    text = raw.decode(errors="replace").rstrip()
    if text.endswith(_WRAPPED_ENDS):
        if text.endswith("\\n"):
            return text[:-2].rstrip()
        return text.removesuffix(" |").removesuffix(" |").rstrip()
    return text


def clipped(text: str, longest: int = 4000) -> str:
    """For text that the Run keeps, so that memory does not follow the length of lines."""
    return text if len(text) <= longest else text[: longest - 1] + "…"


def count_lines(buffer: bytes, start: int, end: int) -> int:
    return count_in(buffer, b"\n", start, end)


def last_line(buffer: bytes, end: int) -> bytes:
    """The line that ends just before `end`, with its newline; an empty one if it is long."""
    start = buffer.rfind(b"\n", 0, end - 1) + 1
    return buffer[start:end] if end - start <= _LONGEST_PREVIOUS else b"\n"


class Line:
    __slots__ = ("buffer", "end", "incident", "last_number", "number", "start", "stream", "text")

    def __init__(self, buffer: bytes, start: int, end: int, number: int, text: str, stream: Stream) -> None:
        self.buffer = buffer
        self.start = start
        self.end = end  # past the newline; take_following moves it on
        self.number = self.last_number = number
        self.text = text
        self.stream = stream
        self.incident: Incident | None = None  # set when the line is part of an exception's message

    @property
    def previous(self) -> str:
        return decode(last_line(self.buffer, self.start))

    def take_following(self, lead: str, body: str, unless: tuple[str, ...] = ()) -> str:
        """Consume the lines that follow while each is this line's `lead`, to the letter, and then `body`.

        A body of several lines writes the lead as \\1. Returns the bodies, each ended by a newline. A piece may end
        anywhere, so a parser must treat these lines as it would treat them one by one. While a block is open on the
        stream, only that block may take any. None are taken if another message is glued to one of them: a tag shows
        that, or a literal in `unless`.
        """
        if self.number < self.stream.singly_until or not lead.isascii():
            return ""
        found = _following_pattern(len(lead), body).match(self.buffer, self.start if lead else self.end)
        if not found:
            return ""
        raw = self.buffer[self.end : found.end()]
        last_number = self.last_number + count_in(raw, b"\n")
        text = raw.decode(errors="replace")
        text = text[len(lead) :].replace("\n" + lead, "\n") if lead else text
        may_hold_tag = self.stream.all.tagged
        if holds_any(text, _READ_SINGLY + unless) or (may_hold_tag and holds_tag(self.text[len(lead) :] + text)):
            self.stream.singly_until = last_number  # or each of its lines would match the rest again
            return ""
        self.end, self.last_number = found.end(), last_number
        return text


@lru_cache(maxsize=512)
def _following_pattern(lead_length: int, body: str) -> re.Pattern[bytes]:
    if not lead_length:  # a group would be saved at every repeat
        return re.compile(rf"(?:(?:{body})\n)+".replace(r"\1", "").encode())
    return re.compile(rf"(.{{{lead_length}}}).*\n(?:\1(?:{body})\n)+".encode())

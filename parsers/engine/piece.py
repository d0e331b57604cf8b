"""The whole lines that one read of a log completes, for the parsers that take many lines at once."""

from dataclasses import dataclass

from .line import count_lines, last_line

LOOK_BACK = 16 * 1024


@dataclass
class Piece:
    """Where pieces begin depends on how the log was read, so nothing that a parser records may depend on it."""

    buffer: bytes  # the line before the piece, and then its lines, without colour
    start: int  # of the piece's first line in the buffer
    first: int  # that line's number
    before: bytes  # the LOOK_BACK bytes of cleaned text that end where the piece starts

    def number_at(self, index: int) -> int:
        """The number of the line that holds this index of the buffer."""
        return self.first + count_lines(self.buffer, self.start, index)

    def text_above(self, index: int) -> bytes:
        """The LOOK_BACK bytes that end at this index of the buffer, wherever the piece began."""
        text = self.buffer[max(self.start, index - LOOK_BACK) : index]
        return text if len(text) == LOOK_BACK else self.before[len(text) - LOOK_BACK :] + text

    def part(self, start: int, end: int) -> "Piece":
        """The lines between two indexes of the buffer."""
        previous = last_line(self.buffer, start)
        return Piece(previous + self.buffer[start:end], len(previous), self.number_at(start), self.text_above(start))


NO_PIECE = Piece(b"\n", 1, 1, b"\n")

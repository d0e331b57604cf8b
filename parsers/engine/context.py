"""What the parsers of one log share, and the ways in which they get lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import Any, TypeVar

from ...model.place import Place
from ...model.run import Run
from .line import Line, decode
from .piece import NO_PIECE
from .ranks import RankTracker
from .streams import Stream, Streams, is_another_process, tags_in

# Returns True to keep the line from the parsers after it.
Handler = Callable[[Line], bool | None]
Method = TypeVar("Method", bound=Callable[..., Any])
Shared = TypeVar("Shared")

_MOST_LINES_BACK = 200  # that are checked for being a process's own

# Every line is visited while a block is open, so one whose stream stays silent is given up.
_SWEEP_EVERY = 250
_PATIENCE_A_STREAM = 20
_LONG_PATIENCE = 20_000


def at(*markers: str) -> Callable[[Method], Method]:
    """Call this method of a Family on each line that holds one of these literal markers."""

    def mark(method: Method) -> Method:
        method.__dict__["markers"] = markers
        return method

    return mark


def per_piece(*flags: str) -> Callable[[Method], Method]:
    """Call this method of a Family with each Piece that holds one of these literals.

    It is for lines that are too many to visit, and is called after the piece's marked lines have been read.
    """

    def mark(method: Method) -> Method:
        method.__dict__["flags"] = flags
        return method

    return mark


def spellings(*parts: str | Sequence[str]) -> list[str]:
    """Every marker made of one choice from each part."""
    return ["".join(choice) for choice in product(*([part] if isinstance(part, str) else part for part in parts))]


class Block:
    """A message of several lines. While it is open, it is the first to see each line of its stream."""

    last_number = 0
    waits_long = False  # more of it is sure to come, however much other streams print meanwhile

    def read(self, line: Line) -> bool | None:
        """Return True to keep the line from every other parser."""
        raise NotImplementedError

    def closed(self) -> None:
        """No more lines will come."""


class Context:
    def __init__(self, run: Run, source: int) -> None:
        self.run = run
        self.source = source
        self.streams = Streams(run.sources[source].rank)
        self.ranks = RankTracker(run, source)
        self.piece = NO_PIECE  # the one that is being read
        self.blocks: dict[Stream, Block] = {}
        self.watches: dict[Handler, re.Pattern[bytes]] = {}  # each gets at least the lines that its pattern finds
        self._shared: dict[Callable[[Context], Any], Any] = {}
        self.next_sweep = 0

    def restart(self) -> None:
        """Drop every parser, with all that it knows."""
        self.blocks.clear()
        self.watches.clear()
        self._shared.clear()

    def shared(self, kind: Callable[["Context"], Shared]) -> Shared:
        """This log's one instance of a family, or of state that families share."""
        return self._shared.get(kind) or self._shared.setdefault(kind, kind(self))

    def place(self, line: Line) -> Place:
        return Place(self.source, line.number, self.ranks.of_event(line))

    def lines_before(self, line: Line, holding: bytes = b"") -> Iterator[tuple[int, str]]:
        """The number and text of each line in the LOOK_BACK bytes before this one, newest first, of every stream."""
        text = self.piece.text_above(line.start)
        number, end = line.number, len(text) - 1
        while end > 0 and (found := text.rfind(holding, 0, end)) >= 0:
            if (start := text.rfind(b"\n", 0, found)) < 0:
                return
            number -= 1 + text.count(b"\n", found, end)
            yield number, decode(text[start + 1 : text.index(b"\n", found)])
            end = start

    def own_lines_before(self, line: Line) -> Iterator[tuple[int, str]]:
        """The same, of this line's process. Once another's line comes between, only those with its tag count."""
        tags = tags_in(line.text) if line.stream.parent else []
        for number, text in self.lines_before(line):
            if tags and is_another_process(text, tags):
                tagged = islice(self.lines_before(line, holding=tags[0].encode()), _MOST_LINES_BACK)
                yield from (own for own in tagged if own[0] < number and not is_another_process(own[1], tags))
                return
            yield number, text

    def line_above(self, line: Line) -> str:
        """What this line's process printed just before it, or "" if that lies too far back."""
        previous = line.previous
        if line.stream.parent is None or not is_another_process(previous, tags_in(line.text)):
            return previous
        return next((text for _, text in self.own_lines_before(line)), "")

    def open(self, stream: Stream, block: Block, line: Line) -> None:
        if self.blocks.get(stream) is not block:
            self.close(stream)
        self.blocks[stream] = block
        block.last_number = line.number

    def release(self, stream: Stream) -> Block | None:
        """Stop handing the stream's lines to its block."""
        return self.blocks.pop(stream, None)

    def close(self, stream: Stream) -> None:
        if block := self.release(stream):
            block.closed()

    def close_abandoned(self, number: int) -> None:
        self.next_sweep = number - number % _SWEEP_EVERY + _SWEEP_EVERY
        patience = _SWEEP_EVERY + _PATIENCE_A_STREAM * self.streams.count
        for stream, block in list(self.blocks.items()):
            allowed = patience + _LONG_PATIENCE if block.waits_long else patience
            if number - block.last_number >= allowed:
                self.close(stream)


class Family:
    """A family of messages. Its `@at` methods see marked lines, in the order in which they are written."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.run = context.run

    def peek(self, line: Line | None) -> bool:
        """See the unfinished last line, or None to forget it. Return True if it needs no more reading for now."""
        return False

    def finish(self) -> None:
        """The log has ended."""

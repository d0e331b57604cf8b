"""Reads one log. Python visits only the lines that hold a marker or that an open block or watch asks for."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cache

from ..model.run import Run
from .compiles.trace import Trace, is_trace
from .engine.context import Context, Family, Handler
from .engine.intake import PIECE, Intake
from .engine.line import Line, count_lines, decode
from .engine.margin import EVERY_LINE
from .engine.markers import MarkerSearch
from .engine.piece import NO_PIECE, Piece
from .engine.ranks import LONG_RANKS, TAG_FLAGS, TWO_TORCH_TAGS
from .errors.fate import Fates
from .families import CONSOLE_FAMILIES
from .runs.forgetting import forget_events, forget_unplaced, note_earlier_run
from .runs.splitter import LSF_FLAG, Cut, RunSplitter
from .steps.reader import StepReader

Families = tuple[type[Family], ...]
Flag = tuple[str, ...]


@cache
def _methods_with(attribute: str, families: Families) -> list[tuple[type[Family], str]]:
    """The methods that `at` has given "markers", or `per_piece` "flags"."""
    return [
        (family, name) for family in families for name, method in vars(family).items() if hasattr(method, attribute)
    ]


@cache
def _search(families: Families) -> MarkerSearch:
    # A trace's payloads may hold any text at all, so it has no tags or summaries.
    log_flags = (*TAG_FLAGS.values(), LONG_RANKS, TWO_TORCH_TAGS, LSF_FLAG) if families == CONSOLE_FAMILIES else ()
    markers = [getattr(family, name).markers for family, name in _methods_with("markers", families)]
    piece_flags = [getattr(family, name).flags for family, name in _methods_with("flags", families)]
    return MarkerSearch(markers, [*log_flags, *piece_flags])


def prepare() -> None:
    """Compile the markers ahead of the first log."""
    _search(CONSOLE_FAMILIES).compile()


class Scanner:
    """However a log is cut into calls of feed(), the Run comes out the same."""

    def __init__(self, run: Run, source: int) -> None:
        self.holds_message = False  # the unfinished last line may say something that only finish() reads
        self.run = run
        self.source = run.sources[source]
        self._context = Context(run, source)
        self._intake = Intake(relays=self.source.relays)
        self._splitter = None if run.job else RunSplitter(self.source)  # a launched job is one run
        self._steps = StepReader(run, source, self._intake.clean)
        self._unread_for_steps: list[bytes] = []
        self._peeked = False
        self._choose(CONSOLE_FAMILIES)

    def feed(self, data: bytes, *, more: bool = False, steps_can_wait: bool = False) -> None:
        """With `more`, further bytes are at hand, so the unfinished last line is not worth a look.

        Showing the newest steps costs more than reading a few lines. If they can wait, call `show_steps` later.
        """
        if self._peeked:  # take back what a look at the unfinished last line has shown
            self._peek(None)
        self.holds_message = False
        for offset in range(0, len(data), PIECE):
            self._take(data[offset : offset + PIECE])
            self._context.ranks.publish()
        if self._kinds == CONSOLE_FAMILIES:
            self._unread_for_steps.append(data)
        if more:
            self._read_steps()
        elif not steps_can_wait:
            self.show_steps()
        if not more and (unfinished := self._intake.unfinished):
            self._context.streams.tagged = True
            previous = self._intake.previous
            buffer, text = previous + unfinished, decode(unfinished)
            stream = self._context.streams.of(text)
            line = Line(buffer, len(previous), len(buffer), self.source.lines + 1, text, stream)
            if line.number <= self._fates.watch_until and "%|" in text:
                self._read_bar(text)
            self.holds_message = not self._peek(line) and self._may_matter(unfinished)

    def show_steps(self) -> None:
        self._read_steps()
        self._steps.publish()

    def finish(self) -> None:
        self._peek(None)
        self.holds_message = False
        self._read_steps()
        self._steps.publish(ended=True)
        if self._intake.has_unfinished:
            self._take(b"\n")
            self._context.ranks.publish()
        self._finish_parsers()

    def _finish_parsers(self) -> None:
        for stream in list(self._context.blocks):
            self._context.close(stream)
        for family in self._families:
            family.finish()

    def _read_steps(self) -> None:
        for data in self._unread_for_steps:
            self._steps.take(data)
        self._unread_for_steps.clear()

    def _choose(self, families: Families) -> None:
        shared = self._context.shared
        self._kinds = families
        self._fates = shared(Fates)
        self._families = [shared(family) for family in families]
        self._handlers: list[Handler] = [
            getattr(shared(family), name) for family, name in _methods_with("markers", families)
        ]
        self._piece_readers: list[tuple[Flag, Callable[[Piece], None]]] = [
            (getattr(family, name).flags, getattr(shared(family), name))
            for family, name in _methods_with("flags", families)
        ]

    def _peek(self, line: Line | None) -> bool:
        self._peeked = line is not None
        return any(family.peek(line) for family in self._families)

    def _read_bar(self, text: str) -> None:
        """An unfinished line counts too, so its stream is told from the text before the bar, which cannot change."""
        self._fates.read_bar(self._context.streams.of(text[: text.index("%|")]), text)

    def _may_matter(self, unread: bytes) -> bool:
        """Whether any parser might want one of these lines."""
        context = self._context
        if context.blocks or context.watches or self._fates.watch_until > self.source.lines:
            return True
        return bool(self._find(unread + b"\n")[0])

    def _find(self, buffer: bytes) -> tuple[list[tuple[int, int]], set[Flag]]:
        return _search(self._kinds).find(buffer)

    def _take(self, data: bytes) -> None:
        """Read the lines that this data completes."""
        piece = self._intake.take(data, self.source.lines + 1)
        if piece is None:
            return
        if self._intake.cut_a_line:
            self.run.left_out["middles of lines over 256 KiB"] += 1
        if piece.first == 1 and is_trace(piece.buffer, piece.start):
            self._context.watches.clear()
            self._choose((Trace,))
            self._splitter = None
        hits, flags = self._find(piece.buffer)
        try:
            cuts = self._splitter.cuts(piece, has_summary=LSF_FLAG in flags) if self._splitter else []
        except Exception:
            self.run.faults += 1
            cuts, self._splitter = [], None
        if not cuts:
            self._parse(piece, hits, flags)
            return
        start = piece.start
        for cut in cuts:
            self._parse_part(piece.part(start, cut.position))
            self._go_past(cut)
            start = cut.position
        self._parse_part(piece.part(start, len(piece.buffer)))

    def _go_past(self, cut: Cut) -> None:
        """Take in that a job has ended here, or that the lines so far hold an earlier run."""
        context, next_line = self._context, self.source.lines + 1
        if cut.job_ended:
            self._finish_parsers()
            context.restart()
            self._choose(CONSOLE_FAMILIES)
            self._steps.restart(cut.first_line or next_line)
        if cut.first_line:
            note_earlier_run(self.run, context.source, cut.first_line)
            kept_from = next_line if cut.read_again else cut.first_line
            forget_events(self.run, context.source, kept_from)
            context.ranks.forget(kept_from)
            self._steps.forget(cut.first_line)
        if cut.first_line and cut.job_ended:
            forget_unplaced(self.run)
        if cut.first_line and cut.read_again:
            self.source.lines = cut.first_line - 1
            self._parse_part(Piece(b"\n" + cut.read_again, 1, cut.first_line, b"\n"))

    def _parse_part(self, part: Piece) -> None:
        if part.start < len(part.buffer):
            self._parse(part, *self._find(part.buffer))

    def _parse(self, piece: Piece, hits: list[tuple[int, int]], flags: set[Flag]) -> None:
        context = self._context
        context.piece = piece
        context.streams.tagged = context.ranks.may_be_tagged(flags)
        self.source.lines = self._visit(piece.buffer, piece.start, hits)
        context.ranks.sweep(piece, flags)
        for flag, read in self._piece_readers:
            if flag in flags:
                try:
                    read(piece)
                except Exception:
                    self.run.faults += 1
        context.piece = NO_PIECE  # a thousand logs would each keep one

    def _visit(self, buffer: bytes, position: int, hits: list[tuple[int, int]]) -> int:
        """Hand the wanted lines to the parsers. Returns the number of the piece's last line."""
        context = self._context
        blocks, watches, fates, stream_of = context.blocks, context.watches, self._fates, context.streams.of
        number, size = self.source.lines, len(buffer)
        hits.append((size + 1, 0))
        index = 0
        unwanted_until: dict[bytes, int] = {}  # by a watch's pattern, so that it searches no line twice
        while position < size:
            if hits[index][0] <= position:  # on lines that were taken in bulk
                index = bisect_left(hits, (position + 1, 0), index)
            start = position
            if not blocks and number >= fates.watch_until and EVERY_LINE not in watches.values():
                start = buffer.rfind(b"\n", position - 1, hits[index][0] - 1) + 1
                if start > position:
                    for wanted in watches.values():
                        if (since := max(position, unwanted_until.get(wanted.pattern, 0))) < start:
                            found = wanted.search(buffer, since - 1, start)
                            start = unwanted_until[wanted.pattern] = found.start() + 1 if found else start
                    number += count_lines(buffer, position, start)
                    if start == size:
                        break
            position = buffer.index(b"\n", start) + 1
            number += 1
            text = decode(buffer[start:position])
            line = Line(buffer, start, position, number, text, stream_of(text))
            marked = index
            while hits[index][0] <= position:
                index += 1
            try:
                self._offer(line, hits[marked:index])
            except Exception:
                self.run.faults += 1
                context.release(line.stream)
            position, number = line.end, line.last_number
        return number

    def _offer(self, line: Line, hits: list[tuple[int, int]]) -> None:
        context = self._context
        if line.number <= self._fates.watch_until and "%|" in line.text:
            self._read_bar(line.text)
        if context.blocks:
            if line.number >= context.next_sweep:
                context.close_abandoned(line.number)
            if block := context.blocks.get(line.stream):
                taken = block.read(line)
                block.last_number = line.last_number
                if taken:
                    return
        for watch in tuple(context.watches):
            if watch(line):
                return
        if len(hits) > 1:  # each handler once, in the order of the families
            hits = sorted({(0, handler) for _, handler in hits})
        for _, handler in hits:
            if self._handlers[handler](line):
                return
        if line.number <= self._fates.watch_until:
            self._fates.read(line)

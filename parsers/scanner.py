"""Reads one log. Python visits only the lines that hold a marker or that an open block or watch asks for."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from ..model.run import Run
from .context import Context, Family, Handler
from .counters import COUNTERS
from .families import CONSOLE_FAMILIES
from .intake import PIECE, Intake
from .line import Line, count_lines, decode, last_line
from .markers import MarkerSearch
from .ranks import LABEL_MARKERS
from .streams import TAG_MARKERS, TagKind
from .trace import Trace, is_trace

__all__ = ["PIECE", "Scanner"]

_FLAGS = (*TAG_MARKERS.values(), *COUNTERS, LABEL_MARKERS)
_LABEL = re.compile("|".join(map(re.escape, LABEL_MARKERS)).encode())


class _Plan(NamedTuple):
    search: MarkerSearch
    methods: list[tuple[type[Family], str]]  # by marker number


@cache
def _plan(families: Sequence[type[Family]]) -> _Plan:
    marked = [
        (family, name, method.markers)
        for family in families
        for name, method in vars(family).items()
        if hasattr(method, "markers")
    ]
    search = MarkerSearch([markers for _, _, markers in marked], _FLAGS)
    return _Plan(search, [(family, name) for family, name, _ in marked])


class Scanner:
    """However a log is cut into calls of feed(), the Run comes out the same."""

    def __init__(self, run: Run, source: int) -> None:
        self.holds_message = False  # the unfinished last line may say something that only finish() reads
        self._run = run
        self._source = run.sources[source]
        self._context = Context(run, source)
        self._intake = Intake()
        self._previous = b"\n"
        self._is_trace = False
        self._choose(CONSOLE_FAMILIES)

    def feed(self, data: bytes) -> None:
        self._peek(None)
        for offset in range(0, len(data), PIECE):
            self._take(data[offset : offset + PIECE])
        unfinished = self._intake.unfinished
        self.holds_message = False
        if unfinished:
            self._context.streams.tagged = True
            buffer, text = self._previous + unfinished, decode(unfinished)
            stream = self._context.streams.of(text)
            line = Line(buffer, len(self._previous), len(buffer), self._source.lines + 1, text, stream)
            if line.number <= self._context.outcomes.watch_until:
                self._context.outcomes.read_bar(line)
            self.holds_message = not self._peek(line) and self._may_matter(unfinished)

    def finish(self) -> None:
        self._peek(None)
        self.holds_message = False
        if self._intake.has_unfinished:
            self._take(b"\n")
        for stream in list(self._context.blocks):
            self._context.close(stream)
        for family in self._families:
            family.finish()

    def _choose(self, families: Sequence[type[Family]]) -> None:
        self._plan = _plan(families)
        self._families = [self._context.shared(family) for family in families]
        self._handlers: list[Handler] = [getattr(self._context.shared(kind), name) for kind, name in self._plan.methods]

    def _peek(self, line: Line | None) -> bool:
        return any(family.peek(line) for family in self._families)

    def _may_matter(self, unfinished: bytes) -> bool:
        context = self._context
        if context.blocks or context.watches or context.outcomes.watch_until > self._source.lines:
            return True
        return any(number < len(self._handlers) for _, number in self._plan.search.find(unfinished + b"\n"))

    def _take(self, data: bytes) -> None:
        cut_before = self._intake.cut_lines
        lines = self._intake.whole_lines(data)
        if self._intake.cut_lines > cut_before:
            self._run.left_out["middles of lines over 256 KiB"] += 1
        if not lines:
            return
        if self._source.lines == 0 and is_trace(lines):
            self._is_trace = True
            self._context.watches.clear()
            self._choose((Trace,))
        buffer, start, first = self._previous + lines, len(self._previous), self._source.lines + 1
        self._previous = last_line(buffer, len(buffer))

        hits = self._plan.search.find(buffer)
        first_flag = len(self._handlers)
        # A trace's payloads may hold any text at all.
        flags = {_FLAGS[number - first_flag] for _, number in hits if number >= first_flag and not self._is_trace}
        hits = [hit for hit in hits if hit[1] < first_flag]
        context = self._context
        context.streams.tagged = not flags.isdisjoint(TAG_MARKERS.values())
        if LABEL_MARKERS in flags and context.ranks.labels_from is None and (label := _LABEL.search(buffer, start - 1)):
            label_line = first + buffer.count(b"\n", start, label.start() + 1)
        else:
            label_line = None

        self._source.lines = self._visit(buffer, start, hits)

        if label_line is not None:
            context.ranks.labels_from = min(label_line, context.ranks.labels_from or label_line)
        kinds: list[TagKind] = [kind for kind, marker in TAG_MARKERS.items() if kind and marker in flags]
        context.ranks.sweep(buffer, start, first, self._source.lines, kinds)
        for marker, count in COUNTERS.items():
            if marker in flags:
                count(context, buffer, start, first)

    def _visit(self, buffer: bytes, position: int, hits: list[tuple[int, int]]) -> int:
        """Hand the wanted lines to the parsers. Returns the number of the piece's last line."""
        context, handlers = self._context, self._handlers
        blocks, watches, outcomes, stream_of = context.blocks, context.watches, context.outcomes, context.streams.of
        number, size = self._source.lines, len(buffer)
        hits.append((size + 1, 0))
        index = 0
        while position < size:
            while hits[index][0] <= position:
                index += 1
            start = position
            if not blocks and number >= outcomes.watch_until:
                start = buffer.rfind(b"\n", position - 1, hits[index][0] - 1) + 1
                if start > position:
                    for wanted in watches.values():
                        if found := wanted.search(buffer, position - 1, start):
                            start = found.start() + 1
                    number += count_lines(buffer, position, start)
                    if start == size:
                        break
            position = buffer.index(b"\n", start) + 1
            number += 1
            text = decode(buffer[start:position])
            line = Line(buffer, start, position, number, text, stream_of(text))
            marked: list[int] = []
            while hits[index][0] <= position:
                marked.append(hits[index][1])
                index += 1
            try:
                self._offer(line, [handlers[n] for n in (sorted(set(marked)) if len(marked) > 1 else marked)])
            except Exception:
                self._run.faults += 1
                context.release(line.stream)
            position, number = line.end, line.last_number
        return number

    def _offer(self, line: Line, handlers: list[Handler]) -> None:
        context = self._context
        if line.number <= context.outcomes.watch_until:
            context.outcomes.read_bar(line)
        if context.blocks:
            context.close_abandoned(line.number)
            if block := line.stream.block:
                taken = block.read(line)
                block.last_number = line.last_number
                if taken:
                    return
        for handler in (*context.watches, *handlers):
            if handler(line):
                return
        if line.number <= context.outcomes.watch_until:
            context.outcomes.read(line)

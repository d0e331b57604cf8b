"""Reads the step lines of one log into its StepLog.

Bytes are gathered into blocks whose ends depend only on the log, so what is kept does not depend on how it arrived.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ...model.run import Run
from ...model.steps import EVERY_FIGURE_STEPS, EVERY_LOSS_STEPS, Sample, StepLog
from ..engine.line import count_lines, decode
from ..engine.streams import Stream, Streams
from .block import LONGEST_RECORD, StepBlock, shape_of
from .closing import closing_line, last_error
from .lines import StepLine, read_line
from .results import last_results
from .search import STEP_LINE, TABLE_ROW, UNUSUAL
from .tables import Columns, columns_of, may_be_header, with_names
from .thinning import Statement, Thinning

_SMALLEST_BLOCK = 16 * 1024
_LARGEST_BLOCK = 256 * 1024
_BLOCKS_A_DOUBLING = 32
_LOOKAHEAD = 32 * 1024  # a block is read for good only once this much has followed it
_MOST_REMEMBERED = 64  # parsed lines, between blocks: those that only look like steps often recur
_LAST_LINES = 160  # where a result or a closing line is looked for
_SAMPLE_EVERY = 1024 * 1024  # bytes between the blocks that are read, once a log is past a million steps
_USUAL_LINES = 2  # at a block's end, which show the print statements that its steps come from
_FIRST_RECORDS = 16  # at a block's start, among which those statements are looked for
_RECORD = re.compile(rb"([^\r\n]*)[\r\n]")
# The logs of a thousand ranks say much the same, so fewer lines are kept of all but the first few.
_CLOSELY_KEPT_LOGS = 8
_COARSER = 32
_COARSER_FOR_A_SUMMARY = 8
_LINES_AT_AN_END = 256  # kept whole where the steps end, for the rate and its stalls


class _Parsed(NamedTuple):
    step_line: StepLine
    rank: int | None
    process: str


class StepReader:
    def __init__(self, run: Run, source: int, clean: Callable[[bytes], bytes]) -> None:
        self._run = run
        self._source = source
        self._clean = clean
        self._log = StepLog()
        self._thinning = self._new_thinning()
        self._streams = Streams(run.sources[source].rank)
        self._held = bytearray()  # what is not yet read for good
        self._offset, self._line = 0, 1  # of its first byte
        self._in_long_record = False  # it starts within a record that is too long to read
        self._first_line = 1  # of the log's last run
        self._run_starts: list[int] = []  # first lines that reading has yet to reach
        self._headers: list[tuple[int, Columns]] = []  # of tables, with their offsets
        self._parsed: dict[tuple[bytes, Columns | None], list[_Parsed]] = {}
        self._usual_shapes: set[bytes] = set()  # of the step lines that the last block to be read ended with

    def take(self, data: bytes) -> None:
        """The log's next bytes, as written."""
        self._held += data
        while len(self._held) >= (size := self._block_size()) + _LOOKAHEAD:
            self._read_for_good(size)

    def restart(self, line: int) -> None:
        """Another job may begin at this line, so its steps are thinned as a log's first ones are."""
        self._run_starts.append(line)

    def forget(self, line: int) -> None:
        """The steps above this line were an earlier run's."""
        self._first_line = line
        self._log = StepLog([sample for sample in self._log.settled if sample.line >= line])

    def publish(self, *, ended: bool = False) -> None:
        """Bring the Run up to the last byte taken."""
        held = bytes(self._held)
        end = _after_last_break(held, len(held))
        thinning = self._new_thinning() if self._run_starts else self._thinning.copied()
        newest = self._read(held[:end], self._offset, self._line, thinning, ends=True)
        self._log.newest = newest + self._unfinished(held, end, ended=ended)
        lines = self._last_lines(held if ended else held[:end])
        self._log.results, self._log.closing = last_results(lines), closing_line(lines)
        self._log.last_error = last_error(lines)
        self._show(thinning)
        if ended:  # a thousand logs would each keep these
            self._held.clear()
            self._parsed.clear()

    def _last_lines(self, held: bytes) -> list[tuple[int, str]]:
        """With their numbers, and without blank ones. Of a bar, only the last redraw."""
        most = _LAST_LINES if self._source < _CLOSELY_KEPT_LOGS else _LAST_LINES // _COARSER
        lines = held[-_LOOKAHEAD:].rsplit(b"\n", most)
        first = self._line + count_lines(held, 0, len(held)) + 1 - len(lines)
        numbered = list(enumerate(lines, first))[1 if len(lines) > most or len(held) > _LOOKAHEAD else 0 :]
        texts = ((number, self._clean(line).rstrip().rpartition(b"\r")[2]) for number, line in numbered)
        return [(number, decode(text)) for number, text in texts if text and number >= self._first_line]

    def _new_thinning(self) -> Thinning:
        if self._source >= _CLOSELY_KEPT_LOGS:
            return Thinning(_COARSER, _LINES_AT_AN_END // _COARSER)
        return Thinning(_COARSER_FOR_A_SUMMARY if self._run.steps_for == "summary" else 1, _LINES_AT_AN_END)

    def _block_size(self) -> int:
        """Each block keeps some lines, so a log of which few are wanted has larger ones."""
        smallest = _SMALLEST_BLOCK if self._thinning.coarseness == 1 else 4 * _SMALLEST_BLOCK
        return min(_LARGEST_BLOCK, max(smallest, self._offset // _BLOCKS_A_DOUBLING))

    def _read_for_good(self, size: int) -> None:
        held = self._held
        end = _after_last_break(held, size) or _after_last_break(held, size + _LOOKAHEAD)
        with memoryview(held) as view:
            data, following = bytes(view[: end or size]), bytes(view[end : size + _LOOKAHEAD])
        lines = count_lines(data, 0, len(data))
        while self._run_starts and self._run_starts[0] < self._line + lines:
            self._thinning = self._new_thinning()
            del self._run_starts[0]
        if end and not self._can_skip(data, following):
            samples = self._read(data, self._offset, self._line, self._thinning, ends=not self._has_steps(following))
            self._log.settled += samples
            self._note_usual_shapes(data, samples[-_USUAL_LINES:])
        elif end and (self._offset + end) % _SAMPLE_EVERY < end:
            one_of_each = {shape_of(record[1]): record for record in self._usual_records(data)}
            for record in sorted(one_of_each.values(), key=lambda record: record.start()):
                line = self._line + count_lines(data, 0, record.start())
                self._log.settled += self._samples(record[1], self._offset + record.start(), line)
        self._log.newest, self._log.results, self._log.closing, self._log.last_error = [], [], None, None
        self._in_long_record = not end
        self._offset, self._line = self._offset + len(data), self._line + lines
        del held[: len(data)]
        if len(self._parsed) > _MOST_REMEMBERED:
            self._parsed.clear()
        self._show(self._thinning)

    @property
    def _has_tables(self) -> bool:
        """Whether a table's header stands above what is held."""
        return bool(self._headers) and self._headers[0][0] < self._offset

    def _has_steps(self, text: bytes) -> bool:
        return STEP_LINE.is_in(text) or (self._has_tables and TABLE_ROW.is_in(text))

    def _can_skip(self, data: bytes, following: bytes) -> bool:
        """Whether enough losses have been read, this block is ordinary, and the same steps go on after it."""
        if self._thinning.steps <= EVERY_LOSS_STEPS or self._in_long_record:
            return False
        return any(self._usual_records(following)) and not UNUSUAL.is_in(data)

    def _note_usual_shapes(self, data: bytes, last: list[Sample]) -> None:
        """Losses that have no step are numbered by counting them, so no block of those may be skipped."""
        records = (_RECORD.match(data, sample.offset - self._offset) for sample in last)
        must_count = any(sample.nth for sample in last)
        self._usual_shapes = set() if must_count else {shape_of(record[1]) for record in records if record}

    def _usual_records(self, data: bytes) -> Iterator[re.Match[bytes]]:
        first = islice(_RECORD.finditer(data, 0, _after_last_break(data, LONGEST_RECORD)), _FIRST_RECORDS)
        return (record for record in first if record[1] and shape_of(record[1]) in self._usual_shapes)

    def _show(self, thinning: Thinning) -> None:
        log = self._log
        log.thinned = thinning.left_out > 0
        log.sampled = "all" if thinning.steps > EVERY_LOSS_STEPS else None
        if thinning.steps > EVERY_FIGURE_STEPS and log.thinned and not log.sampled:
            log.sampled = "all but losses"
        if log.settled or log.newest or log.results or log.closing or log.last_error:
            self._run.steps[self._source] = log
        else:
            self._run.steps.pop(self._source, None)

    def _read(self, data: bytes, offset: int, line: int, thinning: Thinning, *, ends: bool) -> list[Sample]:
        """The samples to keep of some whole records, which start at this offset and in this line."""
        if self._in_long_record and offset == self._offset:
            rest = len(data.splitlines()[0]) if data else 0
            data, offset = data[rest:], offset + rest
        block = StepBlock(data, has_tables=self._has_tables)
        self._note_headers(block, offset)

        def text_of(indexes: list[int]) -> bytes:
            return self._clean(block.joined(indexes))

        statements = self._statements(block, offset)
        kept = thinning.choose(statements, text_of, ends=ends, keeps_all=self._run.steps_for == "export")
        numbers = thinning.number_losses(statements, kept)
        samples: list[Sample] = []
        counted = 0
        for index in kept:
            begin = block.start(index)
            line += count_lines(data, counted, begin) if begin > counted else 0
            counted = begin
            samples += self._samples(block.record(index), offset + begin, line, numbers.get(index, 0))
        return samples

    def _note_headers(self, block: StepBlock, offset: int) -> None:
        indexes = sorted(i for each in block.statements if may_be_header(block.record(each[-1])) for i in each)
        for index in indexes:
            begin = block.start(index)
            if self._headers and offset + begin <= self._headers[-1][0]:
                continue  # it was noted when the block was still incomplete
            columns = columns_of(self._clean(block.record(index)).decode(errors="replace"))
            if columns and columns != self._columns_at(offset + begin):
                self._headers.append((offset + begin, columns))

    def _columns_at(self, offset: int) -> Columns | None:
        index = bisect_left(self._headers, (offset, ()))
        return self._headers[index - 1][1] if index else None

    def _statements(self, block: StepBlock, offset: int) -> list[Statement]:
        statements: list[Statement] = []
        for indexes in block.statements:
            columns = self._columns_at(offset + block.start(indexes[-1]))
            first, last = (self._parse(block.record(index), columns) for index in (indexes[0], indexes[-1]))
            if last := last or first:
                # Of a bar and a message that follows it on its line, the message has the figures.
                example = max(last, key=lambda parsed: len(parsed.step_line.values)).step_line
                statements.append(Statement(indexes, (first or last)[0].step_line, example, columns is not None))
        return statements

    def _unfinished(self, held: bytes, start: int, *, ended: bool) -> list[Sample]:
        """A redraw is written whole and ends only with the next one, but a line may have been cut anywhere."""
        record, is_redraw = held[start:], held[start - 1 : start] == b"\r"
        if not (ended or is_redraw) or len(record) > LONGEST_RECORD or (self._in_long_record and not start):
            return []
        if not (self._headers or STEP_LINE.is_in(record + b"\n")):
            return []
        line = self._line + count_lines(held, 0, len(held))
        return self._samples(record, self._offset + start, line, whole=ended or b"%|" not in record)

    def _samples(self, record: bytes, offset: int, line: int, nth: int = 0, *, whole: bool = True) -> list[Sample]:
        if line < self._first_line:
            return []
        parsed = self._parse(record, self._columns_at(offset) if self._headers else None, whole=whole)
        return [Sample(offset, line, rank, process, *step_line, nth) for step_line, rank, process in parsed]

    def _parse(self, record: bytes, columns: Columns | None, *, whole: bool = True) -> list[_Parsed]:
        if whole and (known := self._parsed.get((record, columns))) is not None:
            return known
        found: list[_Parsed] = []
        for text in self._clean(record).decode(errors="replace").split("\r"):  # Docker's records hold redraws
            try:
                step_lines = read_line(with_names(text, columns) if columns else text, whole=whole)
            except Exception:
                self._run.faults += 1
                continue
            if step_lines:
                stream = self._streams.of(text)
                found += [_Parsed(step_line, stream.rank, _tags(stream)) for step_line in step_lines]
        if whole:
            self._parsed[record, columns] = found
        return found


@lru_cache(maxsize=1024)
def _tags(stream: Stream) -> str:
    """The tags in the prefix of its lines."""
    parent = stream.parent
    return next(name for name, child in parent.children.items() if child is stream) + _tags(parent) if parent else ""


def _after_last_break(data: bytes | bytearray, end: int) -> int:
    newline = data.rfind(b"\n", 0, end)
    return max(newline, data.rfind(b"\r", newline + 1, end)) + 1

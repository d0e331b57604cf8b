"""Cuts a log's pieces where one run ends and the next begins, before the parsers read them."""

from typing import NamedTuple

from ...model.place import Source
from ..engine.line import count_lines, find_in
from ..engine.piece import Piece
from .launches import Launches

# LSF adds a summary to each job's output, which says on which side of it the output stands.
_LSF_SUMMARY = b"Sender: LSF System"
_LSF_OUTPUT_ABOVE = b"The output (if any) is above this job summary"
LSF_FLAG = (_LSF_SUMMARY.decode(), _LSF_OUTPUT_ABOVE.decode())

# An opening line that comes this often in one run is ordinary output, and is no longer searched for.
_MOST_REPEATS = 500


class Cut(NamedTuple):
    position: int  # in the piece's buffer, of the line before which the parsers stop
    job_ended: bool  # what follows needs new parsers
    first_line: int | None = None  # of a new run, if one is now certain
    read_again: bytes = b""  # the new run's lines before the cut, which the old parsers have read as their own


class RunSplitter:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._launches = Launches()
        self._first_line = 1  # of the latest run
        self._repeats = 0
        self._is_lsf = False  # then only its summaries divide the runs
        self._has_summary = False  # in this run
        self._after_summary: int | None = None  # the line below that summary, if the job's output was above it

    def cuts(self, piece: Piece, *, has_summary: bool) -> list[Cut]:
        cuts: list[Cut] = []
        buffer, position, number = piece.buffer, piece.start, piece.first
        next_place: dict[bytes, int] = {}  # of each literal, so that no text is searched twice
        while position < len(buffer):
            start = position
            if not self._launches.latest.is_starting:
                literals = [*self._opening_literals, *((_LSF_SUMMARY, _LSF_OUTPUT_ABOVE) if has_summary else ())]
                for literal in literals:
                    if next_place.get(literal, -1) < position:
                        index = find_in(buffer, literal, position)
                        next_place[literal] = len(buffer) if index < 0 else index
                nearest = min((next_place[literal] for literal in literals), default=len(buffer))
                if nearest == len(buffer):
                    break
                start = buffer.rfind(b"\n", 0, nearest) + 1
                number += count_lines(buffer, position, start)
            position = buffer.index(b"\n", start) + 1
            if cut := self._read(piece, start, position, number):
                cuts.append(cut)
                if cut.first_line:
                    self._first_line, self._repeats = cut.first_line, 0
            number += 1
        return cuts

    @property
    def _opening_literals(self) -> list[bytes]:
        return self._launches.opening.literals if self._repeats < _MOST_REPEATS else []

    def _read(self, piece: Piece, start: int, end: int, number: int) -> Cut | None:
        line, launches = piece.buffer[start:end], self._launches
        if _LSF_SUMMARY in line:
            return self._read_summary(start, number)
        if _LSF_OUTPUT_ABOVE in line:
            self._after_summary = number + 1
            return Cut(end, job_ended=True)
        if any(literal in line for literal in self._opening_literals):
            self._repeats += 1
            above = piece.text_above(start).split(b"\n")[1:-1]
            if launches.note_opening(line, number, above[max(0, len(above) - number + self._first_line) :]):
                self._source.launches.append(launches.latest.first_line)
                if first_line := self._after_summary:
                    self._has_summary, self._after_summary = False, None
                    return Cut(start, job_ended=False, first_line=first_line)
        launch = launches.latest
        if launch.is_starting:
            launches.read(line)
            if launch.is_new_run and not self._is_lsf and launch.first_line > self._first_line:
                return Cut(start, job_ended=True, first_line=launch.first_line, read_again=b"".join(launch.lines[:-1]))
        return None

    def _read_summary(self, start: int, number: int) -> Cut | None:
        """Text below a summary may be the same job's stderr, so only a second summary proves a second job."""
        is_second, after_first = self._has_summary, self._after_summary
        self._is_lsf, self._has_summary, self._after_summary = True, True, None
        self._launches.opening.is_learning = False
        return Cut(start, job_ended=after_first is None, first_line=after_first or number) if is_second else None

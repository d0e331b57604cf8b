"""Inductor's AUTOTUNE tables."""

import json
import math
import re
from array import array
from dataclasses import dataclass
from sys import intern
from typing import Any

from ...model.autotune import CELLS_A_ROW, Choice, Table
from ..engine.context import Context, Family, at
from ..engine.line import SHORT_REST, Line, clipped
from ..engine.margin import EVERY_LINE, is_quoted, torch_record
from ..engine.streams import Stream
from ..errors.fate import Fates
from .resources import Resources

_HEADER = re.compile(r"AUTOTUNE ([\w.:-]+)\(([^()'\"{}]*)\)")
_TIME = r" (\d{1,12}\.\d{4}|inf|nan)(?: ms|s) (?:(\d{1,12}\.\d|nan|inf)%|<DIVIDED BY ZERO ERROR>) ?"
_ROW_TIME = re.compile(_TIME)
# Splits rows that _PLAIN_ROW has checked into four texts each: name, time, config, and an empty one.
_TEXTS = re.compile(r" *([^ ]+) ([^ ]+) ms [^%]+% ?(.*)\n")
_TEXTS_A_ROW = 4
_PERCENT = re.compile(r" ms ([^%]+)%.*")
_PLAIN_ROW = r" *\b\w{1,1000} (?:\d{1,12}\.\d{4}|inf) ms \d{1,12}\.\d%" + SHORT_REST
_NO_ROW = ("AUTOTUNE ",)
_CONFIG_AS_NAME = re.compile(r"(?:^|(?<=\s))[A-Z]\w*=[^ ,]+, ")
_FOOTER = re.compile(
    r"AUTOTUNE (?:benchmarking )?takes (\d{1,9}\.\d{1,24}) seconds(?: and (\d{1,9}\.\d{1,24}) seconds precompiling)?"
    r"(?: for (\d{1,9}) choices)?(?: and (\d{1,9}\.\d{1,24}) seconds prescreening)?"
)
_CLOCK = re.compile(r"(?<!\d)\d+(?:[-:.,/T ]\d+)+")

_MOST_ROWS = 2000
_MOST_OPEN = 64
_LONGEST_LEAD = 700
# A table with no footer (torch 2.0, or a cut log) takes no more rows once another starts this far below it.
_STALE_AFTER = 200
_FORGOTTEN_AFTER = 3000


@dataclass(slots=True, eq=False)
class _Open:
    table: Table
    lead: str
    last_number: int


class Tables(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._open: dict[Stream, list[_Open]] = {}  # the one that grew last comes last
        self._stats: dict[Stream, str] = {}
        self._resources = context.shared(Resources)
        self._fates = context.shared(Fates)
        self._last_number = 0

    @at('{"num_choices": ')
    def stats(self, line: Line) -> bool:
        self._stats[line.stream] = line.text[line.text.find('{"num_choices": ') :]
        return True

    @at("AUTOTUNE ")
    def header_or_footer(self, line: Line) -> bool:
        if header := _HEADER.search(line.text):
            return self._begin(line, header)
        if footer := _FOOTER.search(line.text):
            self._end(line, *footer.groups())
        return bool(footer)

    def _read(self, line: Line) -> bool:
        """Sees every line while a table is open."""
        if line.number - self._last_number > _FORGOTTEN_AFTER:
            self.finish()
        if line.stream not in self._open or "AUTOTUNE " in line.text:
            return False
        return self._row(line) or self._layout(line, "strides", "[") or self._layout(line, "dtypes", "torch.")

    def _layout(self, line: Line, field: str, beginning: str) -> bool:
        lead, found, value = line.text.partition(f"{field}: {beginning}")
        for opened in self._candidates(line.stream, lead) if found else ():
            if not opened.table.cells and not getattr(opened.table, field):
                setattr(opened.table, field, intern(clipped(beginning + value)))
                self._take_bare_rows(line)
                return True
        return False

    def _row(self, line: Line) -> bool:
        opened = self._open[line.stream]
        if not (found := _ROW_TIME.search(line.text)):
            return False
        before = line.text[: found.start()]
        last_word = before.rsplit(None, 1)[-1] if before.strip() else ""
        config_first = "=" in last_word and _CONFIG_AS_NAME.search(before, max(0, len(before) - 2000))
        name_start = config_first.start() if config_first else len(before) - len(last_word)
        lead, name = before[:name_start], before[name_start:]
        if "]" in lead and torch_record(lead) and not torch_record(opened[-1].lead):
            return False  # a prescreening time, which the logger prints in the same shape
        config = name if config_first else line.text[found.end() :]
        name = clipped(name)
        owner = opened[0]
        if len(opened) > 1:
            owner = self._owner(line.stream, lead, Choice(name, milliseconds(found[1])), found[2] or "")
        self._add_rows(owner, line.number, [name, found[1], clipped(config), ""])
        self._take_rows(line, lead)
        return True

    def _take_rows(self, line: Line, lead: str) -> None:
        """The plain rows that follow this line, which is part of a table."""
        opened = self._open[line.stream]
        if line.stream not in self.context.blocks and (run := line.take_following(lead.rstrip(), _PLAIN_ROW, _NO_ROW)):
            texts = _TEXTS.split(run)[1:]
            if len(opened) == 1:
                self._add_rows(opened[0], line.number + 1, texts)
            else:
                for index, percent in enumerate(_PERCENT.findall(run)):
                    row = texts[index * _TEXTS_A_ROW : (index + 1) * _TEXTS_A_ROW]
                    owner = self._owner(line.stream, lead, Choice(row[0], milliseconds(row[1])), percent)
                    self._add_rows(owner, line.number + 1 + index, row)
        self._last_number = line.last_number

    def _add_rows(self, opened: _Open, first: int, texts: list[Any]) -> None:
        """Turns the texts that _TEXTS gives into the table's cells, a column at a time."""
        table, rows = opened.table, len(texts) // _TEXTS_A_ROW
        opened.last_number = first + rows - 1
        if rows > (room := _MOST_ROWS - table.printed_count):
            self.run.left_out["table rows"] += rows - room
            rows, texts = room, texts[: room * _TEXTS_A_ROW]
        below = first - table.place.line
        texts[0::_TEXTS_A_ROW] = map(intern, texts[0::_TEXTS_A_ROW])
        table.times += array("d", map(float, texts[1::_TEXTS_A_ROW])).tobytes()
        texts[2::_TEXTS_A_ROW] = map(intern, map(str.rstrip, texts[2::_TEXTS_A_ROW]))
        texts[3::_TEXTS_A_ROW] = range(below, below + rows)
        del texts[1::_TEXTS_A_ROW]
        table.cells += tuple(texts)

    def finish(self) -> None:
        for opened in self._open.values():
            for each in opened:
                self._resources.name_configs(each.table)
        self._open.clear()
        self.context.watches.pop(self._read, None)

    def _begin(self, line: Line, header: re.Match[str]) -> bool:
        if is_quoted(line.text, header.start()):
            return False
        table = Table(self.context.place(line), intern(clipped(header[1])), intern(clipped(header[2])))
        self.run.keep(self.run.tables, table, "autotune tables")
        others = self._open.get(line.stream)
        recent = self._without_stale(others, line.number) if others else []
        self._open[line.stream] = [*recent, _Open(table, line.text[: header.start()][:_LONGEST_LEAD], line.number)]
        self.context.watches[self._read] = EVERY_LINE
        self._resources.attach(line.stream, table)
        self._fates.progress(line.stream)
        self._take_bare_rows(line)
        return True

    def _take_bare_rows(self, line: Line) -> None:
        """After a line of the heading. Rows with a prefix wait for the first one, which shows where the prefix ends."""
        if line.stream.parent is None:
            self._take_rows(line, "")
        self._last_number = line.last_number

    def _without_stale(self, opened: list[_Open], number: int) -> list[_Open]:
        recent = [other for other in opened if number - other.last_number < _STALE_AFTER][-_MOST_OPEN:]
        for other in opened:
            if other not in recent:
                self._resources.name_configs(other.table)
        return recent

    def _end(
        self, line: Line, benchmark: str, precompile: str | None, tried: str | None, prescreen: str | None
    ) -> None:
        stats = self._stats.pop(line.stream, None)
        candidates = self._candidates(line.stream, line.text.rpartition("Process AUTOTUNE")[0][:-6])
        if not candidates:
            self._resources.forget(line.stream)
            return
        table = candidates[-1].table
        self._open[line.stream].remove(candidates[-1])
        if not self._open[line.stream]:
            del self._open[line.stream]
        if not self._open:
            self.finish()
        table.benchmark_s = float(benchmark)
        table.precompile_s = float(precompile) if precompile else None
        table.prescreen_s = float(prescreen) if prescreen else None
        table.tried = int(tried) if tried else None
        if stats and table.cells and f'"best_kernel": "{table.row(0).name}"' in stats:
            table.best_triton = _best_triton(stats)
        self._resources.name_configs(table)

    def _candidates(self, stream: Stream, lead: str) -> list[_Open]:
        """The stream's open tables, narrowed by a prefix that we cannot read but can compare."""
        opened = self._open.get(stream, [])
        if len(opened) < 2:
            return opened
        label = _CLOCK.sub("", lead[:_LONGEST_LEAD]).strip()
        return [other for other in opened if _CLOCK.sub("", other.lead).strip() == label] or opened

    def _owner(self, stream: Stream, lead: str, choice: Choice, percent: str) -> _Open:
        """Untagged ranks share a stream: tell their rows apart by order and percentage, or say that we cannot."""
        candidates = self._candidates(stream, lead)
        empty = [other for other in candidates if not other.table.cells]
        owner = next((other for other in reversed(candidates) if _continues(other.table, choice, percent)), None)
        if owner is None and empty:
            owner = empty[0]
            if any(other.table.problem != owner.table.problem for other in empty):
                for other in empty:
                    other.table.ambiguous = True
        owner = owner or candidates[-1]
        self._open[stream][:] = [*(other for other in self._open[stream] if other is not owner), owner]
        return owner


def milliseconds(text: str) -> float | None:
    """None for a candidate that did not run."""
    return None if text in ("inf", "nan") else float(text)


def _continues(table: Table, choice: Choice, percent: str) -> bool:
    if not table.cells or choice.name in table.cells[: 10 * CELLS_A_ROW : CELLS_A_ROW]:
        return False
    best, last = table.row(0).ms, table.row(table.printed_count - 1).ms
    if choice.ms is None:
        return True
    if best is None or last is None or choice.ms < last:
        return False
    # Times are rounded to 0.0001 ms, and percentages to 0.1.
    return math.isclose(choice.ms * float(percent or 100) / 100, best, abs_tol=0.0001 + choice.ms * 0.0006)


def _best_triton(text: str) -> Choice | None:
    try:
        stats: dict[str, Any] = json.loads(text) if "best_triton_kernel" in text else {}
    except (ValueError, RecursionError):
        return None
    name, time = stats.get("best_triton_kernel"), stats.get("best_triton_time")
    if isinstance(name, str) and isinstance(time, float) and 0 <= time < 1e12:
        return Choice(clipped(name), round(time, 4), clipped(str(stats.get("best_triton_kernel_desc", ""))))
    return None

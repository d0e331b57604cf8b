"""TORCH_TRACE logs: one JSON object a record, then a tab-indented payload that may hold any text at all."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...model.compiles import CacheUse, Compilation, Note, NoteKind, locate_like
from ..engine.context import Block, Context, Family, at, spellings
from ..engine.line import Line
from ..engine.prefixes import TORCH_TAG
from .dynamo import GRAPH_BREAK, LIMIT_REACHED, GraphBreak, add_guard, locate_graph_break, plain_guard

Json = dict[str, Any]

_FIRST_RECORD = re.compile(rf'(?:{TORCH_TAG.pattern})?V\d{{4}} [\d:.]+ +\d+ \S+:\d+\] \{{"'.encode())
_CACHE_ARTIFACT = re.compile(r"(fx_graph|aotautograd)_cache_(hit|miss|bypass)$")
_CACHE_NAMES = {"fx_graph": "FX graph", "aotautograd": "AOTAutograd"}
_CACHE_REASON = re.compile(r'"cache_(?:status_detailed|bypass_reason)": "([^"]{1,200})"')
_MOST_PAYLOAD_LINES = 200


def is_trace(buffer: bytes, start: int) -> bool:
    return bool(_FIRST_RECORD.match(buffer, start))


class _Payload(Block):
    def __init__(self, context: Context, reader: Callable[[str], object]) -> None:
        self._context = context
        self._reader = reader
        self._lines = 0

    def read(self, line: Line) -> bool:
        self._lines += 1
        inside = line.buffer.startswith(b"\t", line.start)
        if inside:
            self._reader(line.text.strip())
        if not inside or self._lines >= _MOST_PAYLOAD_LINES:
            self._context.close(self._context.streams.root)
        return inside


class Trace(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._strings: dict[int, str | None] = {}
        self._compilations: dict[str, Compilation] = {}  # the latest forward one of each compile id
        self._frames: dict[str, Compilation] = {}  # and of each frame, which is the id's first half
        self._recompiles: dict[str, Note] = {}

    @at(*spellings('] {"', ['str"', 'dynamo_start"', 'compilation_metrics"', 'bwd_compilation_metrics"', 'artifact"']))
    def record(self, line: Line) -> None:
        if line.text.startswith("\t"):
            return
        try:
            record: Json = json.loads(line.text[line.text.index('{"') :])
        except (ValueError, RecursionError):
            self.run.left_out["damaged trace records"] += 1
            return
        compile_id = f"{record.get('frame_id', '-')}/{record.get('frame_compile_id', '-')}"
        if "str" in record:
            self._strings[record["str"][1]] = _text(record["str"][0])
        elif "dynamo_start" in record:
            self._start(line, compile_id, record["dynamo_start"].get("stack") or [{}])
        elif "artifact" in record:
            self._artifact(line, compile_id, record["artifact"]["name"])
        else:
            metrics = record.get("compilation_metrics") or record["bwd_compilation_metrics"]
            compile_id = _text(metrics.get("compile_id")) or compile_id
            self._end(line, compile_id, metrics, backward="compilation_metrics" not in record)

    def _start(self, line: Line, compile_id: str, stack: list[Json]) -> Compilation:
        frame = stack[-1]
        compilation = Compilation(self.context.place(line), compile_id, _text(frame.get("name")))
        compilation.path = self._strings.get(frame.get("filename", -1))
        compilation.line = _line_number(frame.get("line"))
        if not frame and (earlier := self._frames.get(compile_id.partition("/")[0])):  # as at the recompile limit
            locate_like(compilation, earlier)
        self._compilations[compile_id] = self._frames[compile_id.partition("/")[0]] = compilation
        self.run.keep(self.run.health.compilations, compilation, "compiles")
        return compilation

    def _end(self, line: Line, compile_id: str, metrics: Json, *, backward: bool) -> None:
        forward = self._compilations.get(compile_id)
        if backward:
            compilation = Compilation(self.context.place(line), compile_id, backward=True)
            if forward:
                locate_like(compilation, forward)
            self.run.keep(self.run.health.compilations, compilation, "compiles")
        else:
            compilation = forward if forward and not forward.finished else self._start(line, compile_id, [{}])
        compilation.finished = True
        compilation.function = _text(metrics.get("co_name")) or compilation.function
        compilation.path = _text(metrics.get("co_filename")) or compilation.path
        compilation.line = _line_number(metrics.get("co_firstlineno")) or compilation.line
        compilation.inductor_s = _seconds(metrics.get("inductor_compile_time_s"))
        compilation.backend_s = _seconds(metrics.get("backend_compile_time_s"))
        compilation.total_s = _seconds(metrics.get("entire_frame_compile_time_s")) or compilation.inductor_s
        compilation.autotune_s = _seconds(metrics.get("compile_time_autotune_time_us"), 1e-6)
        if (recompile := self._recompiles.get(compile_id)) and compilation.total_s:
            recompile.seconds = (recompile.seconds or 0) + compilation.total_s
        if metrics.get("fail_type"):
            compilation.failure = str(metrics.get("fail_reason") or metrics["fail_type"]).partition("\n")[0][:500]
            if LIMIT_REACHED.search(compilation.failure):
                self._note(line, compile_id, "recompile limit", compilation.failure)
        if skipped := metrics.get("cudagraph_skip_reason"):
            self._note(line, compile_id, "cudagraph skip", str(skipped)[:500])

    def _artifact(self, line: Line, compile_id: str, name: str) -> None:
        reader: Callable[[str], object]
        if cache := _CACHE_ARTIFACT.match(name):
            use = self.run.health.caches.setdefault(_CACHE_NAMES[cache[1]], CacheUse(self.context.place(line)))
            use.outcomes[cache[2]] += 1
            if cache[2] == "hit":
                return
            reader = _cache_reason_reader(use)
        elif name == "recompile_reasons":
            self._recompiles[compile_id] = self._note(line, compile_id, "recompile")
            reader = _guard_reader(self._recompiles[compile_id])
        elif name == "dynamo_graph_break_reason":
            reader = _break_reader(self._note(line, compile_id, "graph break"))
        else:
            return
        self.context.open(self.context.streams.root, _Payload(self.context, reader), line)

    def _note(self, line: Line, compile_id: str, kind: NoteKind, reason: str = "") -> Note:
        note = Note(self.context.place(line), kind, reason)
        note.compile_id, note.origin = compile_id, "trace"
        if frame := self._frames.get(compile_id.partition("/")[0]):
            locate_like(note, frame)
        self.run.keep(self.run.health.notes, note, "compile notes")
        return note


class PastedTrace(Family):
    """People paste a trace's cache record into bug reports, pretty-printed."""

    @at('"cache_state": "', '"cache_status_detailed": "')
    def cache(self, line: Line) -> None:
        if line.text.count('"') != 4:  # one key and its value
            return
        use = self.run.health.caches.setdefault("graph", CacheUse(self.context.place(line)))
        use.outcomes.update(re.findall(r'"cache_state": "(\w+)"', line.text))
        use.reasons.update(reason for reason in _CACHE_REASON.findall(line.text) if reason != "hit")


def _cache_reason_reader(use: CacheUse) -> Callable[[str], None]:
    def read(text: str) -> None:
        if reason := _CACHE_REASON.search(text):
            use.reasons[reason[1]] += 1

    return read


def _guard_reader(note: Note) -> Callable[[str], None]:
    def read(text: str) -> None:
        if text in ("[", "]") or (note.reason and not text.startswith('"')):
            return
        with suppress(ValueError):  # several guards come as a JSON list, a line for each
            text = json.loads(text.removesuffix(",")) if text.startswith('"') else text
        add_guard(note, plain_guard(text))

    return read


def _break_reader(note: Note) -> Callable[[str], None]:
    reader = GraphBreak()

    def read(text: str) -> None:
        if not note.reason and (opening := GRAPH_BREAK.match(text)):
            locate_graph_break(note, opening)
        else:
            reader(note, text[:2000])

    return read


def _text(value: object) -> str | None:
    return value[:4096] if isinstance(value, str) else None


def _line_number(value: object) -> int | None:
    return value if isinstance(value, int) and 0 < value < 1e9 else None


def _seconds(value: object, unit: float = 1.0) -> float | None:
    return value * unit if isinstance(value, int | float) and 0 <= value < 1e15 else None

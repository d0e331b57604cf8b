"""Compile times and phases, recompiles, graph breaks, and the use of torch's caches."""

from collections.abc import Mapping

from ...model.compiles import (
    CacheUse,
    Compilation,
    CompileSpan,
    Note,
    NoteKind,
    RepeatedBlocks,
    is_recompile,
    locate_like,
)
from ...model.incidents import Frame
from ...model.requests import ProcessId
from ...model.text import printable
from ..compiles.dynamo import LIMIT_REACHED, GraphBreak, add_guard, plain_guard
from ..errors.stacks import FRAME
from .reader import Handler, Reader, Record, Recording, frames_of, is_torchs, real, text, whole

Key = tuple[str, int, str]  # host, pid, compile id


class CompilesReader(Reader):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._forwards: dict[Key, Compilation] = {}
        self._recompiles: dict[Key, Note] = {}
        self._blocks: dict[Key, RepeatedBlocks] = {}

    def handlers(self) -> Mapping[str, Handler]:
        return {
            "cache": self._cache,
            "compiled": self._compiled,
            "recompile": self._recompile,
            "graph break": self._break,
            "phases": self._phases,
            "repeated blocks": self._repeated_blocks,
        }

    def _cache(self, record: Record, _: str) -> None:
        use = self.run.health.caches.setdefault(printable(record["cache"]), CacheUse(self.recording.place(record)))
        use.outcomes[printable(record["outcome"])] += int(record["count"])

    def _phases(self, record: Record, host: str) -> None:
        seconds = {printable(phase): float(each) for phase, each in record["seconds"].items()}
        spans = self.run.health.spans.setdefault(ProcessId(host, int(record["pid"])), [])
        self.run.keep(spans, CompileSpan(float(record["began"]), float(record["ended"]), seconds), "compile phases")

    def _repeated_blocks(self, record: Record, host: str) -> None:
        frames, block = tuple(frames_of(record["stack"])), text(record["block"])
        copies, nodes, repeats = int(record["copies"]), int(record["nodes"]), int(record["repeats"])
        blocks = RepeatedBlocks(self.recording.place(record), frames, block, copies, nodes, repeats)
        self._blocks[_key(record, host)] = blocks
        self.run.keep(self.run.health.repeated_blocks, blocks, "repeated blocks")

    def _recompile(self, record: Record, host: str) -> None:
        note = self._recompiles[_key(record, host)] = self._note(record, "recompile")
        note.static = bool(record["static"]) if "static" in record else None
        if compiled_at := record.get("compiled_at"):
            note.compiled_at = printable(compiled_at[0]), int(compiled_at[1])
        stack = frames_of(record["stack"])
        if guards := record["guards"]:
            for guard in guards:
                add_guard(note, plain_guard(guard))
            note.details = tuple(dict.fromkeys(each for each in note.details if each != note.reason))
            chosen = next(guard for guard in guards if plain_guard(guard) == note.reason)
            traced = (FRAME.match(line.strip()) for line in chosen.split("\n")[1:])
            stack += [
                Frame(each["path"], int(each["line"]), each["function"]) for each in traced if each and each["path"]
            ]
        _locate(note, stack)

    def _break(self, record: Record, _: str) -> None:
        note = self._note(record, "graph break")
        title, *lines = record["reason"].strip().split("\n")
        read = GraphBreak()
        for line in (f"Reason: {title}", *lines):
            read(note, line.strip())
        note.seconds = real(record["seconds"]) or None
        _locate(note, frames_of(record["stack"]))

    def _compiled(self, record: Record, host: str) -> None:
        compilation = Compilation(
            self.recording.place(record),
            printable(record["compile_id"]),
            text(record["function"]),
            text(record["path"]),
            whole(record["line"]),
            backward=bool(record["backward"]),
            finished=True,
            total_s=real(record["total_s"]),
            backend_s=real(record["backend_s"]),
            inductor_s=real(record["inductor_s"]),
            autotune_s=real(record["autotune_s"]),
            failure=text(record["failure"]),
        )
        key = _key(record, host)
        if compilation.backward:
            if compilation.function is None and key in self._forwards:  # torch names none for a backward graph
                locate_like(compilation, self._forwards[key])
        else:
            if compilation.path and is_torchs(compilation.path):
                _locate(compilation, frames_of(record.get("callers", ())))
            self._forwards[key] = compilation
        blocks = self._blocks.get(key)
        if blocks and len(blocks.compilations) == int(compilation.backward):  # ids start again after a reset
            blocks.compilations.append(compilation)
        if is_recompile(compilation.compile_id):
            self._count_as_recompile(record, key, compilation)
        self.run.keep(self.run.health.compilations, compilation, "compilations")

    def _count_as_recompile(self, record: Record, key: Key, compilation: Compilation) -> None:
        note = self._recompiles.get(key)
        if not compilation.backward and (note is None or note.seconds is not None):  # no guard was reported for it
            note = self._recompiles[key] = self._note(record, "recompile")
            locate_like(note, compilation)
        if note:
            note.seconds = (note.seconds or 0) + (compilation.total_s or 0)
            gave_up_at_once = compilation.failure and not record["function"] and not compilation.backward
            if gave_up_at_once or LIMIT_REACHED.search(record.get("failure_reason") or ""):
                note.kind, note.seconds = "recompile limit", None

    def _note(self, record: Record, kind: NoteKind) -> Note:
        note = Note(self.recording.place(record), kind, compile_id=printable(record["compile_id"]), origin="probe")
        self.run.keep(self.run.health.notes, note, "compile notes")
        return note


def _key(record: Record, host: str) -> Key:
    return host, record["pid"], record["compile_id"]


def _locate(item: Note | Compilation, stack: list[Frame]) -> None:
    """At the user's own line; where there is none, at the last one outside torch."""
    outside_torch = [frame for frame in stack if not is_torchs(frame.path) or not frame.in_library]
    own = [frame for frame in outside_torch if not frame.in_library]
    if frames := own or outside_torch or stack:
        item.path, item.line, item.function = frames[-1][:3]

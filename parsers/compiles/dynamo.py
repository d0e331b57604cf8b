"""Compile health on the console: recompiles, graph breaks, cudagraph skips and other notes on speed."""

import re
from collections import Counter
from collections.abc import Callable

from ...model.compiles import Note, NoteKind
from ..engine.context import Block, Context, Family, at
from ..engine.line import Line
from ..engine.margin import is_quoted, margin_of, torch_record
from ..errors.stacks import FRAME

_RECOMPILE = re.compile(r"Recompiling function (\S+) in (.+?)(?::(\d{1,9}))?$")
_LIMIT = re.compile(r"torch\._dynamo hit config\.(\w+) \(\d+\)")
LIMIT_REACHED = re.compile(r"(?i)recompile limit exceeded|(?:recompile|cache_size)_limit reached")
GRAPH_BREAK = re.compile(
    r"Graph break(?: \([^)]{1,80}\))? in user code at (?P<path>.+):(?P<line>\d{1,9})"
    r"|Graph break from (?P<call>`[^`]{1,80}`), consider setting"
    r"|Graph break: (?:(?:skip: )?from user code at|(?P<reason>.+?)(?: from user code at.*|$))"
)
_CUDAGRAPH = re.compile(r"(?:skipping cudagraphs? due to )+(.*?)(?:\.? Found from(?: ?:| +(?=File ))(.*))?$")
_OPENING = re.compile(
    "|".join((_RECOMPILE.pattern, _LIMIT.pattern, "Graph break(?: in| \\(|:) ?", "skipping cudagraph"))
)
_SPEED_NOTES = {
    "TensorFloat32 tensor cores for float32": "TF32 is off for float32 matmuls",
    "Not enough SMs to use max_autotune_gemm": "too few SMs: Inductor tries no Triton matmul on this GPU",
    "does not support code generation for complex": "complex operators are not compiled",
    "Online softmax is disabled": "online softmax is off for a split reduction",
    "CUDAGraph supports dynamic shapes by recording": "cudagraphs records a new graph for each input size",
    "Unable to hit fast path of CUDAGraphs": "cudagraphs misses its fast path: earlier outputs still need backward",
    "cudagraph partition due to": "a graph is split around ops that cudagraphs cannot hold",
    "register spilling": "configs were skipped for spilling registers",
}
_STACK_FOLLOWS = "Graph break: from user code at:"  # also within the warning about Tensor.item()
_MOST_LINES = 400
_MOST_DETAILS = 12

# Takes one more line of a note's message, and says whether it belonged there.
Reader = Callable[[Note, str], bool]


def plain_guard(text: str) -> str:
    """Its first line, without the compile id and the padding that aligns its comment."""
    return " ".join(re.sub(r"^!?[\d/]+: ", "", text[:2000].partition("\n")[0]).split())[:500]


def add_guard(note: Note, guard: str) -> None:
    """Each cached version of the function gives one guard that failed. The check that most of them fail is the reason.

    A version that was compiled for another use, such as evaluation, fails on something else at every recompile.
    """
    guards = [*filter(None, [note.reason]), *note.details, guard]
    checks = Counter(map(_check_of, guards))
    note.reason = max(guards, key=lambda each: checks[_check_of(each)])
    guards.remove(note.reason)
    note.details = tuple(guards[:_MOST_DETAILS])


def _check_of(guard: str) -> str:
    """Without the values that it compares."""
    return re.split(r" == | # |\. expected", guard)[0]


def read_recompile(note: Note, body: str) -> bool:
    if guard := re.match(r"- (?:\d+/\d+: )?(.+)|triggered by the following guard failure: (.+)", body):
        add_guard(note, plain_guard(guard[1] or guard[2]))
    return bool(guard) or body.startswith("triggered by the following")


def read_limit(note: Note, body: str) -> bool:
    if function := re.match(r"function: '(.+?)' \((.+):(\d{1,9})\)", body):
        note.function, note.path, note.line = function[1], function[2], int(function[3])
    elif reason := re.match(r"(?:last reason|reasons): +(?:\d+/\d+: )?(.+)", body):
        note.reason = plain_guard(reason[1])
    return not body or body.startswith(("function: ", "last reason: ", "reasons: ", "To log all", "To diagnose"))


class UserStack:
    """Reads a stack whose last frame is the user's line."""

    def __init__(self) -> None:
        self._after_frame = False

    def __call__(self, note: Note, body: str) -> bool:
        frame, is_code = FRAME.match(body), self._after_frame
        self._after_frame = bool(frame)
        if frame and frame["path"]:
            note.path, note.line, note.function = frame["path"], int(frame["line"]), frame["function"]
        return bool(frame) or is_code


class GraphBreak:
    """Reads a graph break's reason, hints and stack."""

    def __init__(self) -> None:
        self._stack: Reader | None = UserStack()
        self._previous = ""

    def __call__(self, note: Note, body: str) -> bool:
        previous, self._previous = self._previous, body or self._previous
        if reason := re.match(r"(?:Graph Break )?Reason: (?:Unsupported: )?(.+)", body):
            note.reason, self._previous = reason[1][:500], ""
        elif body.startswith(("Explanation: ", "Hint: ")) and self._stack:
            if previous and body.startswith("Explanation: ") and not note.details:
                note.reason = previous[:500]  # newer torch has a generic reason, and the title here
            note.details = (*note.details, body[:500])[:_MOST_DETAILS]
        elif raised := re.match(r"torch\._dynamo\.exc\.\w+: (.+)", body):
            note.reason = note.reason or raised[1][:500]
        elif body.startswith("torch._dynamo.config."):
            note.details = (*note.details, f"Hint: set {body[:200]}")[:_MOST_DETAILS]
        elif body.startswith("Traceback (most"):
            self._stack = None  # Dynamo's own frames follow
        elif not (self._stack and self._stack(note, body)):
            is_title = note.reason.startswith("Encountered graph break") and not previous
            return not body or is_title or body.startswith(("Developer debug", "For more details", "User code"))
        return True


class _Message(Block):
    """The rest of a note: the lines of its log record, or without one, the lines that its reader knows."""

    def __init__(self, context: Context, note: Note, reader: Reader, lead: str) -> None:
        self._context = context
        self._note = note
        self._reader = reader
        self._margin = margin_of(lead)
        self._stamp = record.stamp if (record := torch_record(lead)) else None
        self._lines = 0
        self._awaits_body = False

    def read(self, line: Line) -> bool:
        self._lines += 1
        record = torch_record(line.text)
        body = record.body.lstrip() if record else self._margin.body(line.text)
        if not record and self._awaits_body:  # some collectors end the line after torch's prefix
            body = line.text.strip()
        self._awaits_body = record is not None and not body
        same_record = record is not None and record.stamp == self._stamp
        foreign = record is not None and not same_record
        # Two records can share a millisecond, so an opening line also ends the one before.
        opens = _OPENING.match(body) and not (same_record and body == _STACK_FOLLOWS and not self._note.path)
        over = foreign or self._lines > _MOST_LINES or opens or (not record and "Traceback (most" in body)
        if not over and (self._reader(self._note, body[:2000]) or same_record):
            return True
        self._context.close(line.stream)
        return False


class Dynamo(Family):
    @at("Recompiling function ")
    def recompile(self, line: Line) -> None:
        found = _RECOMPILE.search(line.text[:2000])
        if found and (note := self._open(line, found, "recompile", read_recompile)):
            note.function, note.path, note.line = found[1], found[2], int(found[3]) if found[3] else None

    @at("_dynamo hit config.")
    def limit(self, line: Line) -> None:
        if (found := _LIMIT.search(line.text)) and (note := self._open(line, found, "recompile limit", read_limit)):
            note.details = (found[0],)

    @at("Graph break in user", "Graph break (", "Graph break: ", "Graph break from `")
    def graph_break(self, line: Line) -> bool:
        found = GRAPH_BREAK.search(line.text[:2000])
        note = self._open(line, found, "graph break", GraphBreak()) if found else None
        if found and note:
            locate_graph_break(note, found)
        return note is not None

    @at("skipping cudagraphs due to ", "skipping cudagraph due to ")
    def cudagraph_skip(self, line: Line) -> None:
        found, stack = _CUDAGRAPH.search(line.text[:2000]), UserStack()
        if found and (note := self._open(line, found, "cudagraph skip", stack)):
            # Several reasons are printed as a list.
            note.reason = found[1].removeprefix("['").removesuffix("']").replace("', '", ", ")[:500]
            if found[2]:  # the stack begins on this line
                stack(note, found[2].strip())

    @at(*_SPEED_NOTES)
    def speed_note(self, line: Line) -> None:
        for phrase, meaning in _SPEED_NOTES.items():
            if phrase in line.text and not is_quoted(line.text, line.text.index(phrase)):
                note = Note(self.context.place(line), "speed note", meaning)
                self.run.keep(self.run.health.notes, note, "compile notes")

    def _open(self, line: Line, found: re.Match[str], kind: NoteKind, reader: Reader) -> Note | None:
        if line.incident or is_quoted(line.text, found.start()):
            return None
        lead = line.text[: found.start()]
        record = torch_record(lead)
        note = Note(self.context.place(line), kind, compile_id=record.compile_id if record else None)
        self.run.keep(self.run.health.notes, note, "compile notes")
        self.context.open(line.stream, _Message(self.context, note, reader, lead), line)
        return note


def locate_graph_break(note: Note, opening: re.Match[str]) -> None:
    note.reason = (opening["reason"] or opening["call"] or "")[:500].strip("`")
    if opening["path"]:
        note.path, note.line = opening["path"], int(opening["line"])

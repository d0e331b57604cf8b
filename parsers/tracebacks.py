"""Python tracebacks and their chains, under any prefix and with or without indentation."""

import re
from typing import Literal

from ..model.incidents import Fate, Incident, Raised
from .causes import choose_cause, extend_message, is_wrapper, read_exception
from .context import Block, Context, Family, at
from .line import Line
from .margin import EVERY_LINE, is_prefix, is_quoted, margin_of, torch_record
from .outcomes import is_progress
from .stacks import FRAME, parse_frames
from .streams import Stream
from .suites import Suites

HEADER = "Traceback (most recent call last)"

_STACK_RUN = r'  File ".*|    .*'
# Where a paste has lost the indentation: carets, or a frame with source that cannot be taken for an exception.
_FLAT_STACK_RUN = r'[~^]+|File "[^"\n]+", line \d+, in .*\n\1(?!File |Traceback|[\w.]+(?:\([\w.]+\))?(?::|\n))\S.*'
_DECORATION = re.compile(r"[~^ ]+$|[│╰]|-+> ?\d|\d+ |\[Previous line repeated|\.\.\.<\d+ lines>")
_LEVEL = re.compile(r"\b(?:ERROR|WARNING|WARN|CRITICAL)\b")
_RANK_HOOK = re.compile(r"\[rank\d+\]: $")
_ENTRY_POINTS = ("<module>", "_run_module_as_main", "_bootstrap")
_BARE_EXCEPTION = re.compile(
    r"(?<![\w.])(?:[\w.]{1,60}\.(?:OutOfMemoryError|OutOfResources|AcceleratorError)"
    r"|(?:Runtime|OutOfMemory)Error(?=: (?:CUDA|HIP|MPS) )|(?:Syntax|Indentation|Tab)Error): "
)
_MESSAGE_END = re.compile(
    r"[=_-]{8}|Set TORCH(?:_LOGS|DYNAMO_VERBOSE)|You can suppress this|To execute this test|During handling of"
    r"|The above exception|Set the environment variable HYDRA|\.+[sEFxu.]*(?:$|[A-Za-z/])|ok$"
)
_SPANS_PARAGRAPHS = re.compile(r"Assertion|Compil|PTXAS|Unsupported|UserError|Subproc|ProcessRaised|GuardOn")

_MOST_STRANGERS = 60
_MOST_MESSAGE_LINES = 60
_MOST_PLAIN_MESSAGE_LINES = 8
_MOST_STACK_LINES = 20_000
_MOST_CHAINED = 50
_HEADLESS_WITHIN = 6


class Traceback(Block):
    """One stack and its exception. A chain is several of them that share an incident."""

    def __init__(self, family: "Tracebacks", incident: Incident, line: Line, lead: str, inner: bool = False) -> None:
        self._context = family.context
        self._family = family
        self.incident = incident
        self._stream = line.stream
        self._lead = lead
        self._margin = margin_of(lead)
        self._indent: int | None = None  # of frame lines; None before the first
        self._stack: list[str] = []
        self._stack_lines = 0
        self._inner = inner  # printed inside the message of the exception that wraps it
        self._state: Literal["stack", "message", "closed"] = "stack"
        self._after_frame = False
        self._strangers = 0
        self._message_lines = 0
        self._position = 0  # in the chain, of the exception whose message is being read
        self._epoch = 0

    def read(self, line: Line) -> bool:
        return self._read_stack(line) if self._state == "stack" else self._read_message(line)

    def closed(self) -> None:
        if self._state == "stack" and not self.incident.chain:
            self.incident.frames = parse_frames("\n".join(self._stack))
        self._state = "closed"

    def _read_stack(self, line: Line) -> bool:
        text = line.text
        rest = self._margin.after(text)
        if self._indent is None and (frame := FRAME.search(text)):
            rest = self._learn_margin(line, text[: frame.start()])
        elif line.stream is not self._stream:
            return False
        body = (text if rest is None else rest).lstrip()
        depth = (len(rest) - len(body) if rest is not None else -1) - (self._indent or 0)
        if not body:
            return True
        if depth <= 0 and FRAME.match(body.removeprefix("> ")):
            self._push(line, body.removeprefix("> "), frame=True)
            return True
        if depth > 0 and self._indent is not None and self._strangers < 2:
            self._push(line, body, frame=False)
            return True
        if HEADER in text:
            self._end()
            return False
        if raised := read_exception(body, line.number, expected=depth < 0 and bool(self._stack)):
            self._raise(line, raised)
            return False
        if (depth == 0 and self._after_frame) or _DECORATION.match(body):
            self._push(line, body, frame=False)
            return True
        self._strangers, self._after_frame = self._strangers + 1, False
        if self._strangers > _MOST_STRANGERS:
            self._end()
        return False

    def _learn_margin(self, line: Line, lead: str) -> str | None:
        """Some loggers prefix only a message's first line, so the first frame shows how the rest will look."""
        for stream in (self._stream, self._stream.parent):
            if stream and stream is not line.stream and stream.block is self:
                self._context.release(stream)
        lead = lead.replace("> ", "  ") if lead.endswith("> ") and not lead[:-2].strip() else lead
        self._stream, self._margin = line.stream, margin_of(lead)
        self._indent = len(lead) - len(lead.rstrip())
        self._lead = lead[:-2] if self._indent >= 2 else lead
        return self._margin.after(line.text)

    def _push(self, line: Line, body: str, *, frame: bool) -> None:
        self._strangers, self._after_frame = 0, frame
        run = ""
        if self._indent is not None and line.text.startswith(self._lead) and (self._indent >= 2 or not frame):
            run = line.take_run(self._lead, _STACK_RUN if self._indent >= 2 else _FLAT_STACK_RUN, self)
        if run:
            self._after_frame = run.startswith("  File", run.rfind("\n", 0, -1) + 1)
        self._stack.append(f"{body}\n{run[:-1]}" if run else body)
        self._stack_lines += 1 + line.last_number - line.number
        if self._stack_lines > _MOST_STACK_LINES:
            kept, quarter = "\n".join(self._stack).split("\n"), _MOST_STACK_LINES // 4
            self._stack, self._stack_lines = kept[:quarter] + kept[-quarter:], 2 * quarter

    def _raise(self, line: Line, outermost_first: list[Raised]) -> None:
        incident = self.incident
        frames = parse_frames("\n".join(self._stack))
        self._stack.clear()
        self._position = len(incident.chain) - 1 if self._inner and incident.chain else len(incident.chain)
        if len(incident.chain) < _MOST_CHAINED:
            incident.chain[self._position : self._position] = [
                r._replace(frames=frames) for r in reversed(outermost_first)
            ]
        else:
            self._position = len(incident.chain) - 1
        if not self._inner:
            incident.caught = bool(incident.title) or not frames or frames[0].function not in _ENTRY_POINTS
        self._state, self._epoch = "message", self._context.outcomes.epoch
        self._family.raised(line, incident)

    def _read_message(self, line: Line) -> bool:
        """These lines may as well be the job's next output, so the other parsers see them too."""
        incident = self.incident
        raised = incident.chain[self._position]
        rest = self._margin.after(line.text)
        if HEADER in line.text and (is_wrapper(raised) or "Original Traceback" in line.text):
            self._family.begin(line, incident, inner=True)
            return True
        self._message_lines += 1
        ended = self._epoch != self._context.outcomes.epoch or self._message_lines > _MOST_MESSAGE_LINES
        if rest is None or ended or HEADER in rest or _MESSAGE_END.match(rest.lstrip()) or is_progress(rest):
            return self._end()
        if is_wrapper(raised):
            if FRAME.match(rest.lstrip()):  # Ray prints the remote stack with no header
                return self._family.begin(line, incident, inner=True, lead=self._lead).read(line)
            if inner := read_exception(rest.lstrip(), line.number, raised.frames):
                incident.chain[self._position : self._position] = reversed(inner)
                self._family.raised(line, incident)
                return False
        elif not _spans_paragraphs(raised) and (not rest.strip() or self._message_lines > _MOST_PLAIN_MESSAGE_LINES):
            return self._end()
        gap = max(0, (self._indent or 0) - 2)
        shown = rest[gap:] if rest[:gap].isspace() else rest.lstrip() if self._margin.pattern else rest
        extend_message(incident, self._position, shown)
        if _SPANS_PARAGRAPHS.search(raised.name) or is_wrapper(raised):
            line.incident = incident
        return False

    def _end(self) -> bool:
        for stream in (self._stream, self._stream.parent):
            if stream and stream.block is self:
                self._context.close(stream)
        return False


class Announcement(Block):
    """A message that says what the traceback after it is about, and what becomes of it."""

    def __init__(self, context: Context, incident: Incident, patience: int) -> None:
        self.context = context
        self.incident = incident
        self.patience = patience

    def read(self, line: Line) -> bool | None:
        if HEADER in line.text:
            self.context.shared(Tracebacks).begin(line, self.incident)
            return True
        self.patience -= 1
        if self.patience <= 0:
            self.context.close(line.stream)
        return False


class Tracebacks(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._latest: dict[Stream, Incident] = {}
        self._chained: dict[Stream, Incident] = {}
        context.watches[self._headless] = EVERY_LINE

    @at(HEADER)
    def header(self, line: Line) -> bool:
        position = line.text.find(HEADER)
        if position < 0 or is_quoted(line.text, position) or "\\n" in line.text[position:]:
            return False
        self.begin(line, self._chained.pop(line.stream, None) or self._new_incident(line, line.text[:position]))
        return True

    @at("During handling of the above exception", "The above exception was the direct cause")
    def chain(self, line: Line) -> None:
        if incident := self._latest.get(line.stream):
            self._chained[line.stream] = incident

    @at("SyntaxError: ", "IndentationError: ", "TabError: ")
    def syntax_error(self, line: Line) -> None:
        """Python prints no header for a main script that does not parse."""
        if line.incident is None and line.previous.endswith("^"):
            self.bare_exception(line)

    def begin(self, line: Line, incident: Incident, *, inner: bool = False, lead: str | None = None) -> Traceback:
        lead = line.text.partition(HEADER)[0].removesuffix("Original ") if lead is None else lead
        block = Traceback(self, incident, line, lead, inner)
        self.context.open(line.stream, block, line)
        parent = line.stream.parent
        if parent and not is_prefix(lead):  # the tag is the logger's, and may be on this line alone
            self.context.open(parent, block, line)
        return block

    def raised(self, line: Line, incident: Incident) -> None:
        """The line names one more exception of the incident."""
        choose_cause(incident)
        if incident.fate == "unknown" and incident.kind != "compile":
            incident.fate = "fatal"
        line.incident = self._latest[line.stream] = incident
        self.context.outcomes.supersede(line.stream, incident)
        if incident.fate in ("fatal", "unknown"):
            self.context.outcomes.watch(line)

    def bare_exception(self, line: Line) -> Incident | None:
        """An exception's last line with no traceback above it, as in a paste or a cut log."""
        found = _BARE_EXCEPTION.search(line.text[:600])
        lead = line.text[: found.start()] if found else ""
        if not found or not is_prefix(lead) or torch_record(lead) or _LEVEL.search(lead):
            return None
        incident = self._new_incident(line, lead)
        incident.chain = read_exception(line.text[found.start() :], line.number)[::-1]
        incident.caught = True
        self.raised(line, incident)
        return incident

    def _new_incident(self, line: Line, lead: str) -> Incident:
        record = torch_record(lead)
        fate: Fate = "harmless" if record and record.level not in "EC" else "unknown"
        incident = Incident(self.context.place(line), "traceback", fate, _announcement(line, lead, bool(record)))
        self.context.shared(Suites).claim(line.stream, incident)
        self.context.outcomes.add(incident, line, final=bool(_RANK_HOOK.search(lead)) and not incident.title)
        return incident

    def _headless(self, line: Line) -> bool:
        """A log may start in the middle of a traceback."""
        frame = FRAME.search(line.text) if line.number <= _HEADLESS_WITHIN else None
        if line.number >= _HEADLESS_WITHIN or frame or HEADER in line.text:
            del self.context.watches[self._headless]
        if not frame or not frame["path"] or ", in " not in frame[0] or line.stream.block or self.run.incidents:
            return False
        lead = line.text[: frame.start()]
        if not is_prefix(lead) or torch_record(lead) or re.search(r"Found from|user code|[Ss]tack", line.previous):
            return False
        return self.begin(line, self._new_incident(line, lead), lead=lead).read(line)


def _spans_paragraphs(raised: Raised) -> bool:
    return bool(_SPANS_PARAGRAPHS.search(raised.name)) or raised.message.endswith(":") or "CUDA" in raised.message[:20]


def _announcement(line: Line, lead: str, by_torch: bool) -> str:
    """What a logger said as it printed the traceback, or "" if Python itself printed it."""
    previous = line.previous
    if by_torch:
        before = torch_record(previous)
        return before.body[:300] if before and before.body and before.stamp in lead else "logged by torch"
    if level := _LEVEL.search(previous[:200]):
        return (
            previous[level.start() :][:300]
            if not re.match(r"ERROR(?: \[[\d.]+s\])?: \w+ \(", previous[level.start() :])
            else ""
        )
    return "logged" if _LEVEL.search(lead) else ""

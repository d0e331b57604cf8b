"""Reads one traceback line by line, under any prefix and with or without indentation."""

import re
from collections.abc import Iterable
from typing import Literal

from ...model.incidents import Incident, Raised
from ..engine.context import Block, Context, Family
from ..engine.line import SHORT_REST, Line, clipped
from ..engine.margin import is_prefix, margin_of, torch_record
from ..engine.prefixes import TORCH_TAG
from ..engine.streams import Stream
from .chains import choose_cause, extend_message, has_room, is_wrapper, read_exception
from .fate import Fates, Printer
from .printers import printer_of
from .progress import is_prose, shows_work
from .stacks import FRAME, parse_frames

HEADER = "Traceback (most recent call last)"

_FRAME_LINE = r'File "[^"\n]{1,1000}", line \d' + SHORT_REST
_STACK_LINE = rf"  {_FRAME_LINE}| {{4,200}}(?!\d+:)\S{SHORT_REST}"  # a number and a colon may be srun's label
# Where a paste has lost the indentation: carets, or a frame with source that cannot be taken for an exception.
_FLAT_STACK_LINE = rf"[~^]{{1,1000}}|{_FRAME_LINE}\n\1(?!File |[\[*`]|[\w.]+(?:\([\w.]+\))?(?::|\s*\n))\S{SHORT_REST}"
_DECORATION = re.compile(r"[~^ ]+$|[│╰]|-+> ?\d|\d+ |\[Previous line repeated|\.\.\.<\d+ lines>")
_EXIT_HOOK = re.compile(rf"(?:{TORCH_TAG.pattern}|INTERNALERROR>) $")
# A line that only a logger or a launcher writes, so that it is no part of the message above it.
_LOG_LINE = re.compile(
    r"\[?(?:[VDIWEF]\d{3,4} \d\d:|\d{4}-\d\d-\d\d[ T]\d\d:)|\[?(?:INFO|WARNING|ERROR|DEBUG|CRITICAL)\b[\]: ]"
    r"|\[[WEI] \w+\.cpp|\S+:\d+: \w*Warning: |(?:srun|slurmstepd[\w-]*|wandb): |##\[|Exception ignored|terminate called"
    r"|Fatal Python error|\(raylet\) |.{0,80}\d%\|"
)
_MESSAGE_END = re.compile(
    r"[=_-]{8}|Set TORCH(?:_LOGS|DYNAMO_VERBOSE)|You can suppress this|To execute this test|During handling of"
    r"|The above exception|Set the environment variable HYDRA|\.+[sEFxu.]*(?:$|[A-Za-z/])|ok$"
)
_SPANS_PARAGRAPHS = re.compile(
    r"Assertion|DistBackend|Compil|PTXAS|Unsupported|UserError|Subproc|ProcessRaised|GuardOn"
)
_BEFORE_EXCEPTION = re.compile(r"[*`]+|.*\d(?:it/s|s/it)[^\]]*\]")  # Markdown, or a progress bar

_MOST_OTHER_LINES = 60
_MOST_MESSAGE_LINES = 60
_MOST_PLAIN_MESSAGE_LINES = 8
_MOST_STACK_LINES = 20_000
_TOOL_ERROR_WITHIN = 400  # lines above the exception
MLIR_ERROR_WITHIN = 5000  # it prints the whole module in between


class Traceback(Block):
    """One stack and its exception. A chain is several of them that share an incident."""

    def __init__(
        self, family: "TracebackReader", incident: Incident, line: Line, lead: str, inner: bool = False
    ) -> None:
        self.waits_long = True
        self._context = family.context
        self._family = family
        self.incident = incident
        self._stream = line.stream
        self._lead = self._first_lead = lead
        self.printer: Printer = "handler"  # known once the exception is; an inner traceback has its wrapper's
        self._has_message = False
        self._margin = margin_of(lead if is_prefix(lead) else "")
        self._indent: int | None = None  # of frame lines; None before the first
        self._stack: list[str] = []
        self._stack_lines = 0
        self._inner = inner  # printed inside the message of the exception that wraps it
        self._state: Literal["stack", "message", "closed"] = "stack"
        self._after_frame = False
        self._other_lines = 0
        self._message_lines = 0
        self._after_blank = False
        self._position = 0  # in the chain, of the exception whose message is being read
        self._progress_count = family.fates.progress_count

    def read(self, line: Line) -> bool:
        return self._read_stack(line) if self._state == "stack" else self._read_message(line)

    def closed(self) -> None:
        if self._state == "stack" and not self.incident.chain:
            self.incident.frames = parse_frames("\n".join(self._stack))
        self._state = "closed"
        self._let_go_of_streams()

    def _let_go_of_streams(self, but: Stream | None = None) -> None:
        """Until its first frame, it is open on its stream's parent too."""
        for stream in (self._stream, self._stream.parent):
            if stream and stream is not but and self._context.blocks.get(stream) is self:
                self._context.release(stream)

    def _read_stack(self, line: Line) -> bool:
        text = line.text
        rest = self._margin.after(text)
        if self._indent is None and (frame := FRAME.search(text)):
            rest = self._learn_margin(line, text[: frame.start()])
        elif line.stream is not self._stream:
            return False
        body = (text if rest is None else rest).lstrip()
        depth = (len(rest) - len(body) if rest is not None else -1) - (self._indent or 0)
        if not body or (rest is None and self._lead.startswith(text)):  # a blank line may have lost its prefix's end
            return True
        if depth <= 0 and FRAME.match(body.removeprefix("> ")):
            self._push(line, body.removeprefix("> "), frame=True)
            return True
        if depth > 0 and self._indent is not None and self._other_lines < 2:
            self._push(line, body, frame=False)
            return True
        if HEADER in text:
            self._end()
            return False
        noise = _BEFORE_EXCEPTION.match(body[:400])
        if raised := read_exception(
            body[noise.end() :] if noise else body, line.number, expected=depth < 0 and bool(self._stack)
        ):
            self.raise_at(line, raised)
            return False
        if (depth == 0 and self._after_frame) or _DECORATION.match(body):
            self._push(line, body, frame=False)
            return True
        self._other_lines, self._after_frame = self._other_lines + 1, False
        if self._other_lines > _MOST_OTHER_LINES:
            self._end()
        return False

    def _learn_margin(self, line: Line, lead: str) -> str | None:
        """Some loggers prefix only a message's first line, so the first frame shows how the rest will look."""
        self._let_go_of_streams(but=line.stream)
        lead = lead.replace("> ", "  ") if lead.endswith("> ") and not lead[:-2].strip() else lead
        self._stream, self._margin = line.stream, margin_of(lead)
        self._indent = len(lead) - len(lead.rstrip())
        self._lead = lead[:-2] if self._indent >= 2 else lead
        return self._margin.after(line.text)

    def _push(self, line: Line, body: str, *, frame: bool) -> None:
        self._other_lines, self._after_frame = 0, frame
        body, run = clipped(body), ""
        if self._indent is not None and line.text.startswith(self._lead) and (self._indent >= 2 or not frame):
            run = line.take_following(self._lead, _STACK_LINE if self._indent >= 2 else _FLAT_STACK_LINE, (HEADER,))
        if run:
            self._after_frame = run.startswith("  File", run.rfind("\n", 0, -1) + 1)
        self._stack.append(f"{body}\n{run[:-1]}" if run else body)
        self._stack_lines += 1 + line.last_number - line.number
        if self._stack_lines > _MOST_STACK_LINES:
            kept, quarter = "\n".join(self._stack).split("\n"), _MOST_STACK_LINES // 4
            self._stack, self._stack_lines = kept[:quarter] + kept[-quarter:], 2 * quarter

    def add_stack(self, lines: Iterable[str]) -> None:
        """Lines that were printed before the block was opened."""
        self._stack += lines

    def raise_at(self, line: Line, outermost_first: list[Raised], printer: Printer | None = None) -> None:
        incident = self.incident
        frames = parse_frames("\n".join(self._stack))
        self._stack.clear()
        self._position = len(incident.chain) - 1 if self._inner and incident.chain else len(incident.chain)
        if has_room(self._context.run, incident):
            incident.chain[self._position : self._position] = [
                Raised(raised.name, raised.message, raised.line, frames) for raised in reversed(outermost_first)
            ]
        else:
            self._position = len(incident.chain) - 1
        self._state, self._progress_count = "message", self._family.fates.progress_count
        self.waits_long = False
        self._has_message = bool(outermost_first[-1].message) or line.text.endswith(":")
        if not self._inner:
            self.printer = (
                "exit hook"
                if _EXIT_HOOK.search(self._first_lead)
                else printer or printer_of(incident, frames, self._context.own_lines_before(line))
            )
        self._name_exception(line)

    def _name_exception(self, line: Line) -> None:
        length = len(self.incident.chain)
        self._family.raised(line, self.incident, self.printer)
        self._position += len(self.incident.chain) - length  # a reason from above may have joined the chain

    def _read_message(self, line: Line) -> bool:
        """These lines may as well be the job's next output, so the other parsers see them too."""
        incident = self.incident
        raised = incident.chain[self._position]
        rest = self._margin.after(line.text)
        if HEADER in line.text and (is_wrapper(raised) or "Original Traceback" in line.text):
            self._family.begin(line, incident, inside=self)
            return True
        self._message_lines += 1
        ended = self._progress_count != self._family.fates.progress_count or self._message_lines > _MOST_MESSAGE_LINES
        if rest is None or ended or HEADER in rest or _MESSAGE_END.match(rest.lstrip()) or shows_work(rest[:120]):
            return self._end()
        if self._is_foreign(line, rest, raised):
            return self._end()
        if is_wrapper(raised):
            if FRAME.match(rest.lstrip()):  # Ray prints the remote stack with no header
                return self._family.begin(line, incident, inside=self, lead=self._lead).read(line)
            if inner := read_exception(rest.lstrip(), line.number, raised.frames):
                incident.chain[self._position : self._position] = reversed(inner)
                self._name_exception(line)
                return False
        elif not _spans_paragraphs(raised, incident):
            # Below a blank line, only prose is taken for more of a plain message.
            is_other = self._after_blank and not is_prose(rest)
            if is_other or self._message_lines > _MOST_PLAIN_MESSAGE_LINES:
                return self._end()
            if not rest.strip():
                self._after_blank = True
                return False
        gap = max(0, (self._indent or 0) - 2)
        shown = rest[gap:] if rest[:gap].isspace() else rest.lstrip() if self._margin.pattern else rest
        extend_message(incident, self._position, shown)
        if _SPANS_PARAGRAPHS.search(raised.name) or is_wrapper(raised):
            line.incident = incident
        return False

    def _is_foreign(self, line: Line, rest: str, raised: Raised) -> bool:
        """Whether the line is some other message, though it has the same prefix."""
        if not self._has_message or (not is_wrapper(raised) and _LOG_LINE.match(rest)):
            return True
        own, record = torch_record(self._lead), torch_record(line.text)
        return own is not None and record is not None and own.stamp != record.stamp

    def _end(self) -> bool:
        self.closed()
        return False


def _spans_paragraphs(raised: Raised, incident: Incident) -> bool:
    if incident.chain[-1].name.startswith(("torch._dynamo.", "torch._inductor.")):
        return True
    return bool(_SPANS_PARAGRAPHS.search(raised.name)) or raised.message.endswith(":") or "CUDA" in raised.message[:20]


def _lines_to_reason(cause: Raised) -> int:
    """If it says only that a tool failed, how far above it that tool's own reason may stand. Else 0."""
    if "PassManager::run failed" in cause.message:
        return MLIR_ERROR_WITHIN
    is_bare_ptxas = cause.message.startswith("`ptxas` failed") and "stderr" not in cause.message
    if cause.short_name == "CalledProcessError" or "API call failed at" in cause.message or is_bare_ptxas:
        return _TOOL_ERROR_WITHIN
    return 0


def _is_from_triton_backend(raised: Raised) -> bool:
    return raised.short_name == "PTXASError" or "PassManager::run failed" in raised.message


class TracebackReader(Family):
    """Opens the blocks that read tracebacks, for every family that finds one."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.fates = context.shared(Fates)
        self.latest: dict[Stream, Incident] = {}  # the one that a chained traceback would continue
        self.tool_error: Raised | None = None  # what a compiler or a compiled model printed last
        self.compile_error: Incident | None = None  # the latest that ptxas or an MLIR pass printed

    def begin(
        self, line: Line, incident: Incident, *, inside: Traceback | None = None, lead: str | None = None
    ) -> Traceback:
        lead = line.text.partition(HEADER)[0].removesuffix("Original ") if lead is None else lead
        block = Traceback(self, incident, line, lead, inner=inside is not None)
        if inside:
            block.printer = inside.printer
        self.context.open(line.stream, block, line)
        parent = line.stream.parent
        # The tag may be a logger's, and on this line alone.
        if parent and HEADER in line.text and (parent not in self.context.blocks or not is_prefix(lead)):
            self.context.open(parent, block, line)
        return block

    def find_cause(self, line: Line, incident: Incident) -> None:
        """In its chain, or in what a tool printed above it."""
        choose_cause(incident)
        if self.tool_error and incident.cause and line.number - self.tool_error.line < _lines_to_reason(incident.cause):
            incident.chain.insert(0, self.tool_error)
            self.tool_error = None
            choose_cause(incident)

    def raised(self, line: Line, incident: Incident, printer: Printer) -> None:
        """The line names one more exception of the incident."""
        self.find_cause(line, incident)
        if incident.kind == "launcher":
            printer = "exit hook"
        if self.compile_error and incident.kind == "traceback" and _is_from_triton_backend(incident.chain[-1]):
            self.fates.raised_after_all(self.compile_error, line)
            self.compile_error = None
        line.incident = self.latest[line.stream] = incident
        self.fates.exception_named(incident, line, printer)


class Announcement(Block):
    """A message that says what the traceback after it is about. It waits `patience` lines for that traceback."""

    def __init__(self, context: Context, incident: Incident, patience: int) -> None:
        self.context = context
        self.incident = incident
        self.patience = patience

    def read(self, line: Line) -> bool | None:
        if HEADER in line.text:
            self.context.shared(TracebackReader).begin(line, self.incident)
            return True
        self.patience -= 1
        if self.patience <= 0:
            self.context.close(line.stream)
        return False

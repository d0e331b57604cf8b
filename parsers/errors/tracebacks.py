"""Where a traceback begins, what announced it, and which ones form a chain."""

import re
import string
from collections.abc import Sequence
from sys import intern

from ...model.incidents import Incident, Raised
from ..engine.context import Context, Family, at, spellings
from ..engine.line import Line, clipped
from ..engine.margin import EVERY_LINE, is_prefix, is_quoted, margin_of, torch_record
from ..engine.prefixes import BEFORE_LABEL, WHOLE_TAG
from ..engine.streams import Stream
from .chains import read_exception
from .fate import Fates, Printer
from .printers import LEVEL, announcement
from .progress import shows_work
from .stacks import FRAME
from .traceback_block import HEADER, TracebackReader

_KNOWN_EXCEPTION = re.compile(
    r"(?<![\w.])(?:(?:torch|triton)\.[\w.]{0,60}[A-Z]\w+|OutOfMemoryError|OutOfResources"
    r"|RuntimeError(?=: (?:CUDA|HIP|MPS|Triton Error) ))(?:: |:$)"
)
_ANY_EXCEPTION = re.compile(
    r"(?<![\w.])(?:[a-z_]\w*\.)*(?:[A-Z]\w*Error|(?:[A-Z]\w*)?Exception|KeyboardInterrupt)(?:: |$)"
)
_ONLY_TAGS = re.compile(rf"{BEFORE_LABEL}(?: *\d+: )?(?:(?:{WHOLE_TAG}) ?)*(?:\^C)?")
_TOOL_ERROR = re.compile(
    r"(?:\.(?:c|cc|cpp|cu|h|hpp|cuh|py):\d+:\d+: |:\d+\)+: (?=error)|^(?=error: )"
    r"|\b(?:gcc|g\+\+|cc1\w*|clang\+*): |/ld: (?=cannot)|ptxas(?:-\w+)? (?=fatal +:))"
    r"(?:(?:fatal )?error: |fatal +: |(?=cannot))(?!Ptx assembly aborted|Failures have been detected)(.+)"
    r"|(?:Exception in aoti_torch: |(?:^|(?<=[\]:)|Z] )|(?<=\]:))Error: )(.+)"
)
_IS_SENTENCE = re.compile(r": (?!nan\b|inf\b).*[A-Za-z]{2}|^KeyboardInterrupt$")  # `RelativeError: 0.3` is a metric
_PARSE_ERRORS = ("SyntaxError", "IndentationError", "TabError")
_ONE_COMPILE_WITHIN = 30  # lines
_LONGEST_REASON = 200
_MOST_SOURCE_LINES = 12  # under one frame
_LAST_IN_ONE_LINE = re.compile(r"(?s:.*)(?:\\n|\s)(?=[\w.]{1,100}(?:Error|Exception|OutOfResources): )")
_SPAWNED = re.compile(r"-- Process (\d{1,6}) terminated with the following error:$")
_STACK_HEADING = re.compile(r"Found from|user code|[Ss]tack|Warning: ")  # of a stack that is no error's
_HEADLESS_WITHIN = 6  # lines of a log's start


class Tracebacks(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fates = context.shared(Fates)
        self._reader = context.shared(TracebackReader)
        self._chained: dict[Stream, Incident] = {}
        context.watches[self._headless] = EVERY_LINE

    @at(HEADER)
    def header(self, line: Line) -> bool:
        position = line.text.find(HEADER)
        if position >= 0 and "File " in line.text[position:]:
            return self._in_one_line(line)
        if position < 0 or is_quoted(line.text, position):
            return False
        self._reader.begin(line, self._chained.pop(line.stream, None) or self._new_incident(line, line.text[:position]))
        return True

    @at("During handling of the above exception", "The above exception was the direct cause")
    def chain(self, line: Line) -> None:
        if incident := self._reader.latest.get(line.stream):
            self._chained[line.stream] = incident

    @at(
        ": fatal error: ",
        ": error: ",
        "ld: cannot find ",
        " fatal   : ",
        "Exception in aoti_torch: ",
        "\nError: ",
        "\nerror: ",
        *spellings([" Error: ", ":Error: "], [*string.ascii_letters]),
    )
    def tool_error(self, line: Line) -> None:
        """A compiler prints its reason itself, and Python then says only that the command failed."""
        found = None if line.incident else _TOOL_ERROR.search(line.text, 0, 2000)
        earlier = self._reader.tool_error
        # Later errors of the same compile mostly follow from the first.
        if found and not (earlier and line.number - earlier.line < _ONE_COMPILE_WITHIN):
            name = "compiler error" if found[1] else "error"
            self._reader.tool_error = Raised(name, clipped(found[1] or found[2]), line.number)

    @at("UNREACHABLE executed at ")
    def unreachable(self, line: Line) -> None:
        """LLVM prints the reason, if there is one, on the line above."""
        position = line.text.find("UNREACHABLE executed at ")
        if line.incident or is_quoted(line.text, position):
            return
        above, place = margin_of(line.text[:position]).body(self.context.line_above(line)), line.text[position:]
        is_reason = above and len(above) <= _LONGEST_REASON and not shows_work(above) and "%|" not in above
        message = f"{above} ({place.rstrip('!')})" if is_reason else place
        self._reader.tool_error = Raised("compiler error", clipped(message), line.number)

    @at(
        *spellings("Error: ", [*string.ascii_letters, *"'\"([<`/"]),  # a number after it is mostly a metric
        *spellings("Error: ", ["40", "42", "50"]),  # unless it is an HTTP status
        *spellings(["Key", "Value", "Runtime", "Assertion"], "Error: "),
        "Error\n",
        "Error\r",
        "Exception: ",
        "KeyboardInterrupt",
        *spellings(
            ["torch._dynamo.exc", "torch._inductor.exc", "triton.compiler.errors", "triton.runtime.errors"], "."
        ),
        "OutOfResources: ",
    )
    def bare_exception(self, line: Line) -> None:
        """An exception with no header above it: a paste, a cut log, or a main script that does not parse."""
        if self._is_taken(line):
            return
        known = _KNOWN_EXCEPTION.search(line.text, 0, 600)
        if not (found := known or _ANY_EXCEPTION.search(line.text, 0, 600)):
            return
        lead, text = line.text[: found.start()], line.text[found.start() :]
        if not is_prefix(re.sub(r"\bE {3,}$", "", lead)) or torch_record(lead):
            return
        if text.startswith(_PARSE_ERRORS) and self.context.line_above(line).endswith("^"):
            self._begin_at_exception(line, lead, text, "top")
        elif not known and self._fates.is_replay(line.stream):
            return
        elif stack := self._stack_above(line, lead):
            self._begin_at_exception(line, lead, text, stack=stack)
        elif known and (line.number == 1 or not LEVEL.search(lead)):  # a paste may start below a logged stack
            self._begin_at_exception(line, lead, text)
        elif LEVEL.search(lead) or self.context.line_above(line).endswith(":"):
            return
        elif _ONLY_TAGS.fullmatch(lead.removeprefix(" ")) and _IS_SENTENCE.search(text):
            self._begin_at_exception(line, lead, text, "fragment")

    def _is_taken(self, line: Line) -> bool:
        """Whether the line is part of another message."""
        return line.incident is not None or line.stream in self.context.blocks

    def _stack_above(self, line: Line, lead: str) -> list[tuple[int, str]]:
        """The numbered lines of the frames that stand directly above an exception, outermost first."""
        margin = margin_of(lead)
        stack: list[tuple[int, str]] = []
        source: list[tuple[int, str]] = []
        for number, text in self.context.own_lines_before(line):
            rest = margin.after(text)
            if rest is None or len(source) > _MOST_SOURCE_LINES:
                break
            if (frame := FRAME.match(rest.lstrip())) and frame["function"]:
                stack += [*source, (number, rest)]
                source = []
            elif rest.startswith("  ") or not source:
                source.append((number, rest))
            else:
                break
        return stack[::-1]

    def _in_one_line(self, line: Line) -> bool:
        """A JSON record or a paste has lost the newlines. Without an exception, it is a warning's stack."""
        end = line.text[-8000:]
        if not self._is_taken(line) and (found := _LAST_IN_ONE_LINE.match(end)):
            self._begin_at_exception(line, "", end[found.end() :].partition("\\n")[0].rstrip('"}'))
        return False

    def _begin_at_exception(
        self, line: Line, lead: str, text: str, printer: Printer | None = None, stack: Sequence[tuple[int, str]] = ()
    ) -> None:
        if raised := read_exception(text, line.number):
            incident = self._new_incident(line, lead)
            block = self._reader.begin(line, incident, lead=lead)
            if stack:
                incident.place = incident.place._replace(line=stack[0][0])
                block.add_stack(text for _, text in stack)
            block.raise_at(line, raised, printer)

    def _new_incident(self, line: Line, lead: str) -> Incident:
        record = torch_record(lead)
        above = self.context.line_above(line)
        incident = Incident(self.context.place(line), "traceback", intern(announcement(lead, above)))
        if line.number <= _HEADLESS_WITHIN and (spawned := _SPAWNED.search(above)):
            incident.blames = int(spawned[1])  # the exception that says so has been cut off
        self._fates.traceback_began(incident, line, as_warning=record is not None and record.level not in "EC")
        return incident

    def _headless(self, line: Line) -> bool:
        """A log may start in the middle of a traceback."""
        frame = FRAME.search(line.text) if line.number <= _HEADLESS_WITHIN and HEADER not in line.text else None
        if line.number >= _HEADLESS_WITHIN or frame or HEADER in line.text:
            del self.context.watches[self._headless]
        if not frame or not frame["path"] or ", in " not in frame[0]:
            return False
        if line.stream in self.context.blocks or self.run.incidents:
            return False
        lead = line.text[: frame.start()]
        if not is_prefix(lead) or torch_record(lead) or _STACK_HEADING.search(self.context.line_above(line)):
            return False
        return self._reader.begin(line, self._new_incident(line, lead), lead=lead).read(line)

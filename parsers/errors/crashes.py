"""Crashes that take several lines to tell: faulthandler's stacks, C++ aborts and device-side asserts."""

import re

from ...model.incidents import DEVICE_ASSERT, Incident
from ..engine.context import Block, Context, Family, at
from ..engine.line import Line
from ..quoting import search_unquoted
from .ending_reader import EndingReader
from .signals import SHELL_WORDS
from .stacks import FRAME, MOST_FRAMES, parse_frames
from .traceback_block import TracebackReader

_FAULTHANDLER = re.compile(r"(?:Fatal Python error|Windows fatal exception): (.*)")
_TERMINATE = re.compile(r"terminate called (?:after throwing an instance of '([^']+)'|without an active exception)")
_DEVICE_ASSERT = re.compile(r"block: \[[\d,]+\], thread: \[[\d,]+\] (Assertion .*)")
_ASSERT_PLACE = re.compile(r"(\S{1,300}:\d+): ")


class _Stack(Block):
    """faulthandler prints every thread, innermost frame first. The current one crashed."""

    def __init__(self, context: Context, incident: Incident) -> None:
        self._context = context
        self._incident = incident
        self._frames: list[str] = []
        self._in_current = False
        self._other_lines = 0

    def read(self, line: Line) -> bool:
        if frame := FRAME.search(line.text):
            if self._in_current and len(self._frames) < MOST_FRAMES:
                self._frames.insert(0, frame[0])
                self._incident.frames = parse_frames("\n".join(self._frames))
            self._other_lines = 0
            return True
        if "(most recent call first)" in line.text:
            self._in_current = "Current thread" in line.text or "Stack (" in line.text
        self._other_lines += 1
        if self._other_lines > 4:
            self._context.close(line.stream)
        return False


class Crashes(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._endings = context.shared(EndingReader)

    @at("Fatal Python error: ", "Windows fatal exception: access")
    def faulthandler(self, line: Line) -> None:
        if found := search_unquoted(_FAULTHANDLER, line.text):
            name = SHELL_WORDS.get(found[1], "Fatal Python error")
            line.incident = self._endings.record(line, "crash", name, found[1], reason_above=True)
            self.context.open(line.stream, _Stack(self.context, line.incident), line)

    @at("terminate called ", "what(): ")
    def cpp_abort(self, line: Line) -> None:
        text = line.text
        if found := search_unquoted(_TERMINATE, text):
            self._endings.record(line, "crash", (found[1] or "std::terminate").replace("::", "."), "")
        elif (incident := self._endings.latest.get(line.stream)) and not incident.chain[0].message:
            incident.chain[0] = incident.chain[0]._replace(message=text.partition("what():")[2].strip()[:2000])
            self.context.shared(TracebackReader).find_cause(line, incident)
            line.incident = incident

    @at("] Assertion ")
    def device_assert(self, line: Line) -> None:
        """The driver prints one line for each GPU thread. The exception comes later, from an unrelated call."""
        if found := _DEVICE_ASSERT.search(line.text):
            where = _ASSERT_PLACE.search(line.text[: found.start()][-600:])
            incident = self._endings.record(line, "device", DEVICE_ASSERT, found[1])
            incident.title = where[1] if where else ""

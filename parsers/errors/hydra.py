"""Hydra's own errors, which it prints with no traceback."""

import re
from itertools import islice

from ..engine.context import Family, at
from ..engine.line import Line
from .ending_reader import EndingReader
from .fate import Fates

_CALL_FAILED = re.compile(r"(?:^|(?<=[\s:]))(?P<name>\w*(?:Error|Exception))\(['\"]?(?P<message>.*?)['\"]?\)$")
_BAD_CONFIG = re.compile(
    r"(?:Could not (?:override|find|append|load|delete)|Cannot find primary|Error (?:locating|parsing|merging)"
    r"|Key '.*' (?:is )?not in|Missing mandatory|You must specify|no viable alternative|mismatched input).*"
)
_NO_REASON = "the job failed before or in its main function"
_MOST_LINES = 60  # it may list every option and search path under the reason


class Hydra(Family):
    @at("HYDRA_FULL_ERROR=1 for a complete stack trace")
    def gave_up(self, line: Line) -> None:
        """Its last line is the same after any error. If that had a traceback, it is known already."""
        fates = self.context.shared(Fates)
        known = fates.latest_pending(line.stream)
        if line.incident or (known and known.cause and not known.caught):
            return
        name, message = "Hydra", ""
        for number, text in islice(self.context.own_lines_before(line), _MOST_LINES):
            if known and known.cause and number == known.cause.line and not message:
                fates.handler_gave_up(known, line)
                return
            if "Error executing job" in text:
                break
            if found := _CALL_FAILED.search(text[:2000]):
                name, message = found["name"], found["message"]
                break
            if found := _BAD_CONFIG.search(text[:2000]):
                message = found[0]
        self.context.shared(EndingReader).record(line, "crash", name, message or _NO_REASON)

"""How long the job took, where GNU `time` says so."""

import re

from ..engine.context import Family, at
from ..engine.line import Line

_ELAPSED = re.compile(r"system (?:(\d{1,5}):)?(\d\d?):(\d\d(?:\.\d+)?)elapsed")


class Elapsed(Family):
    @at("%CPU (")
    def elapsed(self, line: Line) -> None:
        if found := _ELAPSED.search(line.text):
            self.run.elapsed_s = int(found[1] or 0) * 3600 + int(found[2]) * 60 + float(found[3])

"""How far one log has been read."""

import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from ...model.place import Source
from ...model.run import Run
from .text import LogText

if TYPE_CHECKING:
    from ...parsers.scanner import Scanner


@dataclass
class Cursor:
    run: Run
    index: int
    source: Source
    log: LogText
    finished: bool = False
    is_caught_up: bool = False  # the last bytes that were read were all that the log then held
    failed: bool = False  # the next bytes cannot be read, for now
    advanced_at: float = field(default_factory=time.monotonic)

    @cached_property
    def scanner(self) -> "Scanner":
        from ...parsers.scanner import Scanner  # here, so that the first frame does not wait for the parsers

        return Scanner(self.run, self.index)

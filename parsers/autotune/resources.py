"""Out-of-resource errors, and the config and table that each belongs to."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from sys import intern

from ...model.autotune import Table, Tuning
from ...model.incidents import Incident
from ...model.resources import ResourceError
from ..engine.context import Context, Family, at
from ..engine.line import Line, clipped
from ..engine.margin import EVERY_LINE, is_quoted
from ..engine.streams import Stream
from ..errors.fate import Fates
from ..errors.traceback_block import Traceback
from ..suites.sessions import Suites

_MESSAGE = re.compile(r"out of resource: (.{1,200}?),? ?Required: (\d{1,12}),? ?Hardware limit: ?(\d{1,12})")
_RESOURCES = ("shared memory", "tensor memory", "threads")
_CHOICE = re.compile(r"\w+\(([^,]*), (.*)\)")
_WRAPPED_WITHIN = 4  # lines
_MOST_WAITING = 5000
_MOST_REPEAT_LINES = 20
_REPEATED_WITHIN = 2000  # lines, once a table has come between

Figures = tuple[str, int, int]


@lru_cache(maxsize=1024)
def _figures(resource: str, required: str, limit: str) -> Figures:
    """Cached, so that the many errors of one size share them."""
    return resource, int(required), int(limit)


@dataclass(slots=True)
class _Waiting:
    """Errors come before their table, and name no op or shape."""

    tests_ended: int  # errors of an earlier test belong to no table of this one
    errors: list[ResourceError] = field(default_factory=list[ResourceError])
    precompiled: dict[Figures, list[ResourceError]] = field(default_factory=dict[Figures, list[ResourceError]])


@dataclass(slots=True)
class _Wrapped:
    """An exception's message whose figures have not come yet."""

    incident: Incident
    text: str
    line: int


class Resources(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fates = context.shared(Fates)
        self._suites = context.shared(Suites)
        self._waiting: dict[Stream, _Waiting] = {}
        self._wrapped: dict[Stream, _Wrapped] = {}
        self._trying: dict[Stream, tuple[str, str]] = {}
        self._latest: dict[tuple[Figures, int | None], tuple[ResourceError, int]] = {}  # with progress_count
        self._unnamed: dict[int, list[ResourceError]] = {}  # by the line of a table that has not ended

    @at("out of resource: ")
    def message(self, line: Line) -> bool:
        found = _MESSAGE.search(line.text)
        if line.incident is None and self.context.blocks:
            line.incident = self._continued_exception(line)
        if found is None and line.incident:
            self._wrapped[line.stream] = _Wrapped(line.incident, clipped(line.text), line.number)
            self.context.watches[self._read_wrapped] = EVERY_LINE
        elif found and (line.incident or not is_quoted(line.text, found.start())):
            self._add(line, found)
        return True

    def _continued_exception(self, line: Line) -> Incident | None:
        """Inductor's "No valid triton configs" may have the error that it carries on its second line."""
        block = self.context.blocks.get(line.stream)
        if isinstance(block, Traceback) and (cause := block.incident.cause):
            return block.incident if cause.message.startswith("No valid triton configs.\n") else None
        return None

    def _read_wrapped(self, line: Line) -> None:
        """A terminal, or the person who pasted an exception, may have broken its message before the figures."""
        if wrapped := self._wrapped.get(line.stream):
            figures = re.search(r"(?:Required|Hardware limit): .*", clipped(line.text))
            wrapped.text += f" {figures[0] if figures else ''}"
            if found := _MESSAGE.search(" ".join(wrapped.text.split())):
                del self._wrapped[line.stream]
                line.incident = wrapped.incident
                self._add(line, found)
        self._wrapped = {key: each for key, each in self._wrapped.items() if line.number - each.line < _WRAPPED_WITHIN}
        if not self._wrapped:
            del self.context.watches[self._read_wrapped]

    def _add(self, line: Line, found: re.Match[str]) -> None:
        # torch's static launcher names the kernel where Triton names the resource.
        resource, kernel = (found[1], None) if found[1] in _RESOURCES else ("shared memory", found[1])
        figures = _figures(resource, found[2], found[3])
        error = ResourceError(self.context.place(line), *figures, kernel)
        described = line.text.partition(" for benchmark choice ")[2]
        if choice := described and _CHOICE.match(described):
            error.path, error.config = intern(clipped(choice[1])), intern(clipped(choice[2]))
        elif "Autotuning failed with" in line.text:
            error.kernel, error.config = self._trying.pop(line.stream, (None, None))
        else:
            error.incident = line.incident if line.incident and line.incident.fate != "harmless" else None
        if first := self._repeated_error(line, error, figures, precompile=bool(choice)):
            first.repeat_lines = (*first.repeat_lines, line.number)[:_MOST_REPEAT_LINES]
            if error.incident and (first.incident is None or error.incident.fate == "test"):
                first.incident = error.incident
            return
        self.run.keep(self.run.resource_errors, error, "resource errors")
        self._latest.pop((figures, error.place.rank), None)  # so that their order too depends only on recent lines
        self._latest[figures, error.place.rank] = error, self._fates.progress_count
        if error.incident is None and len((waiting := self._waiting_in(line.stream)).errors) < _MOST_WAITING:
            waiting.errors.append(error)
            if choice:
                waiting.precompiled.setdefault(figures, []).append(error)

    def trying(self, stream: Stream, kernel: str, config: str) -> None:
        self._trying[stream] = clipped(kernel), clipped(config)

    def attach(self, stream: Stream, result: Table | Tuning) -> None:
        """Give the errors that came before a result to it."""
        if self._latest and self._suites.of(stream) is None:  # a suite's report may repeat any
            oldest = result.place.line - _REPEATED_WITHIN
            self._latest = {key: known for key, known in self._latest.items() if known[0].place.line >= oldest}
        if not self._waiting:
            return
        # Tables carry no rank, though the errors before them may: with two such ranks it would be a guess.
        owners = [stream] if stream in self._waiting else [other for other in self._waiting if other.related(stream)]
        for owner in owners:
            waiting = self._waiting.pop(owner)
            if len(owners) > 1 or waiting.tests_ended != self._fates.tests_ended:
                continue
            for error in waiting.errors:
                if isinstance(result, Tuning):
                    error.tuning = result if error.kernel in (result.kernel, None) else None
                else:
                    error.table = result
            if isinstance(result, Table):
                self._unnamed[result.place.line] = waiting.errors

    def forget(self, stream: Stream) -> None:
        """The table that the waiting errors belong to is missing from the log."""
        self._waiting.pop(stream, None)

    def name_configs(self, table: Table) -> None:
        """Choices fail in the order of their `inf` rows, which gives the configs that the messages lack."""
        errors = self._unnamed.pop(table.place.line, None)
        if not errors or any(error.config for error in errors):
            return
        failed = [table.row(index) for index in range(table.printed_count) if table.printed_ms(index) is None]
        unprinted = table.tried - table.printed_count if table.tried else 0
        if failed and len(errors) == len(failed) + unprinted:
            for error, choice in zip(errors, failed, strict=False):
                error.kernel, error.config = choice.name, choice.config or None

    def _waiting_in(self, stream: Stream) -> _Waiting:
        tests_ended = self._fates.tests_ended
        if stream not in self._waiting or self._waiting[stream].tests_ended != tests_ended:
            self._waiting[stream] = _Waiting(tests_ended)
        return self._waiting[stream]

    def _repeated_error(
        self, line: Line, error: ResourceError, figures: Figures, *, precompile: bool
    ) -> ResourceError | None:
        """The error that this message repeats, if any."""
        latest, progress_count = self._latest.get((figures, error.place.rank), (None, None))
        if latest is None:
            return None
        if self._suites.repeats_log(line.stream):
            return latest
        if error.incident:
            no_progress = progress_count == self._fates.progress_count
            return latest if latest.incident and no_progress else None
        if line.incident and line.incident.chain:
            return latest  # the traceback that follows a failed precompile
        if precompile or error.config:
            return None
        twins = self._waiting_in(line.stream).precompiled.get(figures)
        return twins.pop(0) if twins else None

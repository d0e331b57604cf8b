"""Records the endings that have no traceback: the rows of the table, and those that other families find."""

import re
from bisect import bisect_right

from ...model.incidents import Event, Incident, Kind, Raised, Role
from ..engine.context import Context, Family, at
from ..engine.line import Line, clipped
from ..engine.streams import Stream, Tag
from .chains import choose_cause
from .endings import LINE_MARKERS, EndingRow, ending_in_line
from .fate import Fates
from .pending import is_open
from .progress import Evidence, shows_work
from .signals import signal_name, signal_of_exit
from .traceback_block import TracebackReader

_NCCL_RANK = re.compile(r"(?:Rank |\[rank=)(\d{1,6})\]")
_ERROR_LINE = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL)\b.*|\b(?:[Ff]atal(?: error)?|[Ee]rror)(?: \([^)]{1,200}\))?: .*"
    r"|\b(?:Could not load|Unable to load|Cannot load) .*"
)
# What launchers and trackers print between a worker's last line and the report of its exit.
_LAUNCHER_OUTPUT = re.compile(
    r"elastic|closing signal|srun: |slurmstepd|wandb: |Warning: |WARNING"
    r"|Killing subprocess|##\[|ERROR conda|make(?:\[\d+\])?: "
)
_MOST_LINES_ABOVE = 3


class EndingReader(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fates = context.shared(Fates)
        self.latest: dict[Stream, Incident] = {}

    @at(*LINE_MARKERS)
    def row_of_table(self, line: Line) -> None:
        if line.incident or not (match := ending_in_line(line.text)):
            return
        row, found = match
        if row.unless and row.unless(line, self.context):
            return
        rank = int(found["rank"]) if "rank" in found.re.groupindex else None
        code = _exit_code(found) if row.kind == "launcher" else None
        if code:
            self.exited(line, row.name, code, rank, row.needs, row.event)
        elif row.from_outside:
            self.stopped(line, row.name, found.expand(row.message).rstrip("."), row.role, row.event, row.needs)
        elif code is None:
            self._record_row(line, row, found, rank)

    def _record_row(self, line: Line, row: EndingRow, found: re.Match[str], rank: int | None) -> None:
        if row.kind == "launcher" and row.reason_above:
            self._fates.launcher_saw_failure(line)
        name, message = row.name or signal_name(found["signal"]), found.expand(row.message)
        incident = self.record(
            line,
            row.kind,
            name,
            message,
            role=row.role,
            event=row.event,
            needs=row.needs,
            reason_above=row.reason_above,
        )
        if rank is not None:
            incident.blames = rank
        elif incident.place.rank is None and (own := _NCCL_RANK.search(line.text, 0, 400)):
            incident.place = incident.place._replace(rank=int(own[1]))
            self.context.ranks.printed_event(Tag("torch", int(own[1])), line.number, line.text)

    def exited(
        self,
        line: Line,
        launcher: str,
        code: int,
        rank: int | None,
        needs: Evidence = Evidence.OUTLIVED,
        event: Event | None = None,
    ) -> Incident:
        """A launcher reports a process's exit code. It is a cause only if it tells of a signal from elsewhere."""
        self._fates.launcher_saw_failure(line)
        signal = signal_of_exit(code)
        role: Role = "ctrl-c" if signal == "SIGINT" else "consequence" if signal in (None, "SIGTERM") else "cause"
        name, message = signal or f"exit code {code}", f"reported by {launcher}"
        incident = self.record(line, "launcher", name, message, role=role, event=event, needs=needs, reason_above=True)
        if incident.repeats == 1:
            incident.blames = rank
        return incident

    def stopped(
        self,
        line: Line,
        name: str,
        message: str,
        role: Role,
        event: Event | None = None,
        needs: Evidence = Evidence.OUTLIVED,
    ) -> Incident:
        """Something outside the job ends it. A stop with no reason is a consequence, as an error may have caused it."""
        incident = self.record(line, "launcher", name, message, role=role, event=event, needs=needs)
        self.forget_rank(incident)  # srun labels it as task 0's
        self._fates.stopped_from_outside(incident, line, role)
        return incident

    def record(
        self,
        line: Line,
        kind: Kind,
        name: str,
        message: str,
        *,
        role: Role = "cause",
        event: Event | None = None,
        needs: Evidence = Evidence.OUTLIVED,
        reason_above: bool = False,
    ) -> Incident:
        """The same words twice in a row are one incident, but each launch and each report of torchrun's is another."""
        raised = Raised(name, message[:2000], line.number)
        latest = self.latest.get(line.stream)
        if latest and latest.fate == "fatal" and latest.chain[-1][:2] == raised[:2] and event != "torchrun report":
            launches = self.run.sources[latest.place.source].launches
            begun = bisect_right(launches, line.number)
            if not (begun and latest.place.line < launches[begun - 1] < line.number):
                latest.repeats += 1
                return latest
        incident = Incident(self.context.place(line), kind, chain=[raised])
        choose_cause(incident)
        incident.event = event or incident.event
        if role != "cause":
            incident.role = role
        if reason_above:
            self._look_above(incident, line)
        self._fates.error_printed(incident, line, needs)
        self.latest[line.stream] = incident
        return incident

    def forget_rank(self, incident: Incident) -> None:
        """For a launcher's own line, whose label is no worker's rank."""
        incident.place = incident.place._replace(rank=None)
        # Otherwise the rank would be given again when the workers are numbered.
        self.run.sources[incident.place.source].worker_by_line.pop(incident.place.line, None)

    def _look_above(self, incident: Incident, line: Line) -> None:
        """A death may be the shutdown after an error just above it. Otherwise a plain line may hold its reason."""
        name, earlier = incident.chain[0].name, self._fates.just_failed(line)
        if name == "SIGKILL":  # it comes from outside, so the process had no chance to say why
            is_clean_up = any(other.kind == "launcher" or not other.is_consequence for other in earlier)
            if incident.kind == "crash" and is_clean_up:
                incident.role = "shutdown"
        elif earlier:
            if name == "SIGABRT":
                incident.role = "shutdown"
        elif self._follows_plain_output() and (reason := self._error_line_above(line)):
            incident.cause = reason
            incident.chain.insert(0, reason)
            if incident.is_consequence:
                incident.role = "cause"

    def _follows_plain_output(self) -> bool:
        """Whether the lines above are no part of a test report, or of an error that is known already."""
        if self.run.suites:
            return False
        last = self.run.incidents[-1] if self.run.incidents else None
        return last is None or not is_open(last) or last.place.source != self.context.source

    def _error_line_above(self, line: Line) -> Raised | None:
        looked_at = 0
        for number, text in self.context.own_lines_before(line):
            if not text or _LAUNCHER_OUTPUT.search(text):
                continue
            if found := _ERROR_LINE.search(text, 0, 600):
                return Raised("error", clipped(text[found.start() :], 500), number)
            looked_at += 1
            if looked_at >= _MOST_LINES_ABOVE or shows_work(text):
                break
        printed = self.context.shared(TracebackReader).tool_error
        return printed if printed and line.number - printed.line <= _MOST_LINES_ABOVE else None


def _exit_code(found: re.Match[str]) -> int | None:
    """Negative for a signal."""
    groups = found.groupdict()
    if "code" in groups:
        return int(groups["code"])
    if "signal" in groups:
        return -int(groups["signal"])
    if "wait_status" in groups:
        code, signal_bits = divmod(int(groups["wait_status"]), 256)
        return code or -(signal_bits % 128)
    return None

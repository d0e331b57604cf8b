"""What torchrun says as it starts, stops and restarts its workers."""

import re

from ...model.incidents import Event, Incident, Role
from ..engine.context import Context, Family, at
from ..engine.line import Line
from ..engine.streams import Stream
from .ending_reader import EndingReader
from .fate import Fates
from .signals import signal_name

_FAILED = re.compile(r"failed \(exitcode: (-?\d{1,4})\) local_rank: (\d{1,6})")
_LISTED_RANK = re.compile(r"rank +: (\d{1,6}) \(local_rank: (\d{1,6})")
_LISTED_EXIT = re.compile(r"^(?:.*\s)?exitcode  : (-?\d{1,4}) \(pid: ")
_DEATH_SIGNAL = re.compile(r"Received (?:Signals\.)?(\w+) death signal")
# A launcher around torchrun sends SIGTERM once another node has failed.
_SIGNALS: dict[str, tuple[Role, Event | None]] = {
    "SIGTERM": ("consequence", "terminated"),
    "SIGINT": ("ctrl-c", None),
    "SIGHUP": ("cause", "hangup"),
}


class Torchrun(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fates = context.shared(Fates)
        self._endings = context.shared(EndingReader)
        self._reports: dict[Stream, Incident] = {}  # each agent's latest
        self._names_root = False  # the next rank that the summary lists is the first to have failed
        self._launched_at: dict[Stream, int] = {}  # by agent: no error before this line is one of its workers'

    @at("Setting OMP_NUM_THREADS environment variable for each process")
    def start(self, line: Line) -> None:
        self._launched_at[line.stream] = line.number

    @at("failed (exitcode: ")
    def worker_failed(self, line: Line) -> None:
        """torchrun may restart its workers now. It says so only at log level INFO, so their progress must show it."""
        if found := _FAILED.search(line.text):
            # srun's label on torchrun's own line numbers a node, and is no worker's rank.
            if line.stream.tag and line.stream.tag.kind != "torchrun":
                for incident in self._fates.pending_of(line.stream):
                    self._endings.forget_rank(incident)
            self._reports[line.stream] = self._exited(line, int(found[1]), int(found[2]))
            self._fates.workers_stopped(line, line.stream.nearest(self._launched_at) or 0)

    @at("will restart worker group")
    def restart(self, line: Line) -> None:
        self._fates.workers_stopped(line, line.stream.nearest(self._launched_at) or 0)
        self._fates.workers_restarted(line.stream)

    @at("ChildFailedError:")
    def gave_up(self, line: Line) -> None:
        self._fates.launcher_gave_up(line.stream)
        self._launched_at[line.stream] = line.number

    @at("Root Cause (first observed failure)", "(local_rank: ")
    def summary(self, line: Line) -> None:
        if "Root Cause" in line.text:
            self._names_root = True
        elif found := _LISTED_RANK.search(line.text):
            rank = int(found[1])  # the global rank, where the first message had the local one
            self.context.ranks.saw_worker_rank(line.stream.tagged("label"), int(found[2]), rank)
            incident = self._reports.get(line.stream) or self._fates.latest_pending(line.stream)
            if incident and self._names_root:
                incident.blames = rank
            elif incident:
                incident.also_ended = (*incident.also_ended, rank)
            self._names_root = False

    @at("exitcode  : ")
    def summary_alone(self, line: Line) -> None:
        """A paste or a cut log may hold only the summary's end."""
        found = _LISTED_EXIT.search(line.text[:500])
        if found and not self.run.incidents:
            rank = _LISTED_RANK.search(self.context.line_above(line))
            self._exited(line, int(found[1]), int(rank[1]) if rank else None)

    @at(" death signal, shutting down")
    def signalled(self, line: Line) -> None:
        if found := _DEATH_SIGNAL.search(line.text):
            name = signal_name(found[1])
            role, event = _SIGNALS.get(name, ("cause", None))
            self._endings.stopped(line, "stopped", f"torchrun received {name}", role, event)

    def _exited(self, line: Line, code: int, rank: int | None) -> Incident:
        return self._endings.exited(line, "torchrun", code, rank, event="torchrun report")

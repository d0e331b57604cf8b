"""Settles what came of each incident: it is fatal unless its process goes on to make progress."""

import re
from dataclasses import dataclass
from itertools import islice

from ..model.incidents import Incident
from ..model.run import Run
from .line import Line
from .streams import Stream

# Each line is checked for progress for this long after an incident; by then the job has plainly gone on.
_PATIENCE = 1000

_PROGRESS = re.compile(
    r"\b(?:step|iter|iteration|epoch|batch|episode|global_step)s?['\"]?[ :=#\[(]{1,4}\d|\bloss['\"]?[ :=]{1,3}-?\d"
    r"|\d\.\d+ ?(?:tok(?:en)?s|samples|img|images)/s|100%\||\" 200\b"
    r"|\b(?:saved|saving) (?:model|checkpoint)|\b(?:training|run|job) (?:is )?(?:complete|finished|done)"
    r"|(?:completed|finished) successfully",
    re.IGNORECASE,
)
# What a dying job still prints: a tracker's summary, an error's own text, a bar's last redraw.
_LAST_WORDS = re.compile(r"wandb:|rror|xception|[Ff]ail|(?<!100)%\|")


_BAR_COUNT = re.compile(r"\| *(\d+)/\d+ \[")


def is_progress(text: str) -> bool:
    latest = text[-400:].rpartition("\r")[2]
    return bool(_PROGRESS.search(latest)) and not _LAST_WORDS.search(latest)


@dataclass(slots=True)
class _Pending:
    incident: Incident
    final: bool  # its process is dead: only a test runner around it can carry on
    signs: int = 0


class Outcomes:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._pending: dict[Stream, list[_Pending]] = {}
        self._latest: dict[Stream, Incident] = {}
        self.watch_until = 0  # lines up to this number go to read()
        self.epoch = 0  # grows with progress: equal messages in one epoch are one event
        self.turn = 0  # grows as each test ends
        self._bar_counts: set[str] = set()

    def add(self, incident: Incident, line: Line, *, final: bool = False) -> None:
        """Record an incident, and wait for its outcome if that is still open."""
        self._run.keep_incident(incident)
        streams = (line.stream, line.stream.parent, *islice(line.stream.children.values(), 1))
        earlier = (self._latest[stream] for stream in streams if stream in self._latest)
        incident.after_poison = any(
            old.after_poison or (old.poison and old.fate in ("fatal", "test")) for old in earlier
        )
        self._latest[line.stream] = incident
        if incident.fate in ("fatal", "unknown"):
            self._pending.setdefault(line.stream, []).append(_Pending(incident, final))
            if not final:
                self.watch(line)

    def watch(self, line: Line) -> None:
        self.watch_until = line.number + _PATIENCE
        self._bar_counts.clear()

    def supersede(self, stream: Stream, incident: Incident) -> None:
        """A process that raises something new has outlived the exceptions that it caught before."""
        waiting = self._pending.get(stream, [])
        cause = incident.cause
        if len(waiting) < 2 or cause is None or incident.echo:
            return
        earlier = waiting[-2].incident
        if earlier.caught and earlier.cause and earlier.cause.short_name != cause.short_name and not earlier.poison:
            earlier.fate = "survived"
            del waiting[-2]

    def latest(self, stream: Stream) -> Incident | None:
        waiting = self._pending.get(stream)
        return waiting[-1].incident if waiting else None

    def read_bar(self, line: Line) -> None:
        """A progress bar that moves is progress, and may not end its line for hours."""
        if "%|" in line.text:
            self._bar_counts.update(_BAR_COUNT.findall(line.text[-1000:]))
            if len(self._bar_counts) > 1:
                self.progress(line.stream)

    def read(self, line: Line) -> None:
        if line.incident is None and is_progress(line.text):
            self.progress(line.stream, weight=1)
        elif line.number == self.watch_until and line.stream.tag is None:
            self.progress(line.stream)

    def progress(self, stream: Stream, weight: int = 2) -> None:
        """The stream printed a step (weight 1) or a table. One step may be output that a crash flushed late."""
        self.epoch += 1
        still_waiting = False
        for owner, waiting in list(self._pending.items()):
            if owner.related(stream):
                for pending in waiting:
                    pending.signs += weight
                    incident = pending.incident
                    if not (pending.final or incident.poison) and pending.signs >= (1 if incident.caught else 2):
                        incident.fate = "survived"
                self._drop_settled(owner)
            still_waiting = still_waiting or any(not pending.final for pending in self._pending.get(owner, ()))
        if not still_waiting:
            self.watch_until = 0

    def carried_on(self, stream: Stream, since: int) -> None:
        """A test ended or a launcher restarted its workers, so whatever died after line `since` was not the run."""
        self.turn += 1
        self.epoch += 1
        if self._pending:
            for owner, waiting in list(self._pending.items()):
                if owner.related(stream):
                    for pending in waiting:
                        if not pending.final or pending.incident.place.line >= since:
                            pending.incident.fate = "survived"
                    self._drop_settled(owner)
            self.progress(stream)
        else:
            self.watch_until = 0

    def new_process(self) -> None:
        """A suite is over, and its CUDA context with it."""
        self._latest.clear()

    def _drop_settled(self, stream: Stream) -> None:
        self._pending[stream] = [p for p in self._pending[stream] if p.incident.fate in ("fatal", "unknown")]
        if not self._pending[stream]:
            del self._pending[stream]

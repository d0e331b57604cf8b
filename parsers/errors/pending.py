"""The errors of one log whose fate may still change, by the stream that printed them."""

from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from ...model.incidents import Incident
from ..engine.streams import Stream

_MOST_PER_STREAM = 1000


@dataclass(slots=True)
class Pending:
    incident: Incident
    needs: int  # the value of the least Evidence that shows that the job got past it


class PendingErrors:
    def __init__(self) -> None:
        self._by_stream: dict[Stream, deque[Pending]] = {}
        self._least_needs: dict[Stream, int] = {}  # none of a stream's errors needs less

    def __bool__(self) -> bool:
        return bool(self._by_stream)

    def add(self, stream: Stream, pending: Pending) -> None:
        if stream not in self._by_stream:
            self._by_stream[stream] = deque(maxlen=_MOST_PER_STREAM)
            self._least_needs[stream] = pending.needs
        self._by_stream[stream].append(pending)
        self._least_needs[stream] = min(self._least_needs[stream], pending.needs)

    def latest(self, stream: Stream) -> Pending | None:
        waiting = self._by_stream.get(stream)
        return waiting[-1] if waiting else None

    def take(self, stream: Stream, incident: Incident) -> Pending | None:
        """Remove the stream's latest error, if it is this one."""
        waiting = self._by_stream.get(stream)
        if not waiting or waiting[-1].incident is not incident:
            return None
        if len(waiting) == 1:
            del self._by_stream[stream]
        return waiting.pop()

    def of_stream(self, stream: Stream) -> Iterator[Pending]:
        """Oldest first. Those whose fate the caller decides are dropped afterwards."""
        if stream not in self._by_stream:
            return
        yield from self._by_stream[stream]
        waiting = [pending for pending in self._by_stream[stream] if is_open(pending.incident)]
        if waiting:
            self._by_stream[stream] = deque(waiting, maxlen=_MOST_PER_STREAM)
            self._least_needs[stream] = min(pending.needs for pending in waiting)
        else:
            del self._by_stream[stream]

    def of_process(self, stream: Stream) -> Iterator[Pending]:
        """The same, for every stream to which this one's process may have printed."""
        for owner in related(stream, self._by_stream):
            yield from self.of_stream(owner)

    def excused_by(self, stream: Stream, evidence: int) -> Iterator[Incident]:
        """Those of the process for which this evidence is enough. It is quick where there are none."""
        for owner in related(stream, self._by_stream):
            if self._least_needs[owner] <= evidence:
                yield from (pending.incident for pending in self.of_stream(owner) if pending.needs <= evidence)

    def latest_of_process(self, stream: Stream) -> list[Incident]:
        return [self._by_stream[owner][-1].incident for owner in related(stream, self._by_stream)]


def is_open(incident: Incident) -> bool:
    """Whether nothing shows, so far, that the job got past it."""
    return incident.fate in ("fatal", "unknown")


def related(stream: Stream, owners: Collection[Stream]) -> list[Stream]:
    """Those of the `owners` to which this stream's process may have printed."""
    if stream.children:
        return [owner for owner in owners if owner.related(stream)]
    return [owner for owner in stream.lineage if owner in owners]

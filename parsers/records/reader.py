"""What the readers of records share."""

from bisect import insort
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from ...model.incidents import Frame
from ...model.job import Job, Mark
from ...model.place import Place
from ...model.requests import Answer, Process, ProcessId, Request
from ...model.run import Run
from ...model.text import printable

Record = dict[str, Any]
# Takes a record, and the host that wrote it. It may raise on a damaged record, which then counts as a fault.
Handler = Callable[[Record, str], None]


@dataclass
class Recording:
    """The Run that is being filled, and what more than one reader needs to fill it."""

    run: Run
    job: Job
    line_at: Callable[[int], int]  # from a size of the log to its last line then
    exits: dict[int, float] = field(default_factory=dict[int, float])  # by pid, when the recorder found it gone

    def place(self, record: Record) -> Place:
        return Place(0, self.line_at(self.log_bytes(record)), whole(record.get("rank")))

    def log_bytes(self, record: Record) -> int:
        """The log's size at the record's time. What has since been moved or left out is placed at the gap."""
        size, gap = int(record["log_bytes"]), self.job.gap
        return min(size, gap.start) if gap and record["time"] <= gap.time else size

    def mark(self, mark: Mark) -> None:
        insort(self.job.marks, mark, key=attrgetter("time"))

    # Files are read in any order, so whichever record first names a process or a request makes it.

    def process(self, record: Record, host: str) -> Process:
        key = ProcessId(host, int(record["pid"]))
        return self.run.requests.processes.setdefault(key, Process(key, whole(record.get("rank"))))

    def request(self, request_id: Any) -> Request:
        return self.run.requests.by_id.setdefault(str(request_id), Request(str(request_id)))

    def add_answer(self, answer: Answer) -> None:
        self.request(answer.request).answers.append(answer)


class Reader:
    """Reads the records of one subject."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.run = recording.run
        self.job = recording.job

    def handlers(self) -> Mapping[str, Handler]:
        """By the kind of record."""
        raise NotImplementedError

    def reconcile(self, *, over: bool) -> bool:
        """After each read: work out what depends on several files, or on the log. True if that changed the Run."""
        return False


def whole(value: Any) -> int | None:
    return None if value is None else int(value)


def real(value: Any) -> float | None:
    return None if value is None else float(value)


def text(value: Any) -> str | None:
    return None if value is None else printable(value)


def is_torchs(path: str) -> bool:
    """An environment may itself be named torch, so only what follows its site-packages counts."""
    return "/torch/" in "/" + path.rpartition("-packages/")[2]


def frame_of(path: Any, line: Any, function: Any, code: Any = "") -> Frame:
    return Frame(printable(path), int(line or 0), text(function) or "", printable(code))


def frames_of(stack: Any) -> list[Frame]:
    return [frame_of(*fields) for fields in stack]

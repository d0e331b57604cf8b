"""What a launched job was asked while it ran, and which of its Python processes answered. Times are Unix times."""

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeVar

_TIME_TO_HEAR_S = 1.0  # a process that exits sooner after a request may never have seen it


class ProcessId(NamedTuple):
    host: str  # the number in the names of the host's record files
    pid: int


class Death(NamedTuple):
    """An exception that nothing caught."""

    exception: str  # its class
    message: str  # its first line
    line: int  # the log's last line then; the traceback may reach the log just after


@dataclass(slots=True)
class Process:
    """One Python of the job."""

    id: ProcessId
    rank: int | None = None  # a child has its parent's
    host_name: str = ""
    parent: int | None = None
    name: str = ""  # its script or module
    command: int | None = None  # equal for equal command lines
    forked: bool = False
    started: float | None = None  # None until its own announcement has been read
    left: float | None = None  # only if it exited in the ordinary way, with whatever code
    death: Death | None = None
    joined: bool = False  # it has been in a process group, so its rank is its own
    resumed: float | None = None  # when it was last seen to enter a collective after it had told its stacks


@dataclass(slots=True)
class Answer:
    """What one process told. Each subject has a subclass."""

    subject: ClassVar[str]

    request: str
    process: ProcessId
    rank: int | None
    time: float


Kind = TypeVar("Kind", bound=Answer)


@dataclass(slots=True)
class Reply:
    """A process has heard the request."""

    finished: float | None = None
    refusal: str | None = None  # why it could not answer


@dataclass(slots=True)
class Request:
    id: str
    subject: str = ""  # "stacks"; empty until the request's own record has been read
    time: float = 0
    reason: str = ""  # "asked" by the user, or what set it off, such as "quiet"
    volunteered: bool = False  # one process answered unasked, and no other is expected to
    replies: dict[ProcessId, Reply] = field(default_factory=dict[ProcessId, Reply])
    # By host, where the roll was called: the pids that were alive, and each one's state as `ps` shows it.
    living: dict[str, dict[int, str]] = field(default_factory=dict[str, dict[int, str]])
    answers: list[Answer] = field(default_factory=list[Answer])  # a process gives one for each of its devices

    def by_process(self, kind: type[Kind]) -> dict[ProcessId, Kind]:
        return {answer.process: answer for answer in self.answers if isinstance(answer, kind)}


@dataclass(slots=True)
class Requests:
    processes: dict[ProcessId, Process] = field(default_factory=dict[ProcessId, Process])
    by_id: dict[str, Request] = field(default_factory=dict[str, Request])

    def about(self, subject: str) -> list[Request]:
        """Oldest first."""
        return sorted((each for each in self.by_id.values() if each.subject == subject), key=lambda each: each.time)

    def answers(self, kind: type[Kind]) -> list[Kind]:
        """To every request of one subject, oldest first."""
        found = (answer for request in self.by_id.values() for answer in request.answers if isinstance(answer, kind))
        return sorted(found, key=lambda answer: (answer.time, answer.process))

    def unanswered(self, request: Request) -> list[Process]:
        """The processes that were there when it was made, and have not finished their answer."""
        return [process for process in self.processes.values() if _owes_answer(process, request)]


def _owes_answer(process: Process, request: Request) -> bool:
    if reply := request.replies.get(process.id):
        return reply.finished is None
    if request.volunteered or process.started is None or process.started > request.time:
        return False
    if process.left is not None and process.left < request.time + _TIME_TO_HEAR_S:
        return False
    living = request.living.get(process.id.host)
    return living is None or process.id.pid in living

"""Where one process of a live job stood when it was asked."""

from dataclasses import dataclass
from typing import NamedTuple

from .incidents import Frame
from .requests import Answer


class Thread(NamedTuple):
    name: str  # empty for one that Python did not start, such as autograd's
    main: bool
    frames: tuple[Frame, ...]  # outermost first


class Collective(NamedTuple):
    number: int  # from 1, within its group
    name: str  # "all_reduce"
    shape: str  # of its first input: "4x8"
    seconds: float  # since this rank entered it


class GroupProgress(NamedTuple):
    """How far a rank has come in one process group."""

    name: str  # "0" for the default group
    backend: str
    world: str | None  # differs between launches that run side by side
    ranks: tuple[range, ...]
    entered: int  # how many collectives
    still_s: float  # at least this long since it entered one
    pending: tuple[Collective, ...] | None  # those that have not finished, oldest first; None where that is unknown
    counts_sends: bool = False  # `entered` may include sends and receives, so that healthy ranks differ
    unfinished: bool = False  # the rank has work unfinished, in this or another group of the backend


@dataclass(slots=True)
class ProcessStacks(Answer):
    subject = "stacks"

    line: int  # the log's last line then
    threads: tuple[Thread, ...]
    groups: tuple[GroupProgress, ...] = ()
    test: str | None = None  # the one that it is running
    worker: int | None = None  # its number, if it is a data loader's

    @property
    def main_frames(self) -> tuple[Frame, ...]:
        return next((thread.frames for thread in self.threads if thread.main), ())

"""Advice on a job that runs, but could run better."""

from typing import NamedTuple

from ...model.incidents import Frame, last_user_frame
from ...model.place import Place


class Fix(NamedTuple):
    kind: str  # a short name that scripts can test, such as "checkpoint"
    what: str  # the fact, without its line: "torch.save stops the GPU for 2.3 s every 40 steps"
    fix: str  # what to do
    frames: tuple[Frame, ...] = ()  # the calls that lead there, outermost first
    rank: int | None = None  # the rank at fault; None for all
    share: float | None = None  # of the steady running time that it would save; None if unmeasured, or paid once
    seconds: float | None = None  # lost so far
    wrong_result: bool = False  # it may spoil the job's result or end the job, which outranks any speed-up
    place: Place | None = None  # the log line that shows it

    @property
    def user_frame(self) -> Frame | None:
        """The innermost line of the user's own code."""
        return last_user_frame(self.frames)

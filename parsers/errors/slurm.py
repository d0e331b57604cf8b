"""What Slurm says as it ends a task or a job."""

import re

from ...model.incidents import Event, Incident, Role
from ..engine.context import Context, Family, at
from ..engine.line import Line
from ..engine.margin import is_quoted
from ..engine.streams import Stream
from .ending_reader import EndingReader
from .fate import Fates

_TASK_ENDED = re.compile(r"srun: error: \S+: tasks? (\d{1,6})[\d,-]*: (?:Exited with exit code (\d{1,3})|(.+))")
_CANCELLED = re.compile(
    r"\*\*\* (?:JOB|STEP) \S+ (?:ON \S+ )?(?:CANCELLED AT \S+(?: DUE (?:TO|to) (?P<reason>[\w ]+?)(?:,.*)?)?"
    r"|(?P<fault>UNCORRECTABLE MEMORY ERROR) AT \S+|FAILED \(.*\)|STEPD TERMINATED .*) \*\*\*"
)
_EVENTS: dict[str, Event] = {
    "time limit": "time limit",
    "job requeue": "requeue",
    "preemption": "lost node",
    "node failure": "lost node",
}


class Slurm(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fates = context.shared(Fates)
        self._endings = context.shared(EndingReader)
        self._cancellations: dict[Stream, Incident] = {}  # the latest of each

    @at("srun: error: ")
    def task_ended(self, line: Line) -> None:
        if not (found := _TASK_ENDED.search(line.text[:2000])):
            return
        if found[2]:
            self._endings.exited(line, "srun", int(found[2]), int(found[1]), event="stderr elsewhere")
        elif found[3] == "Terminated":  # by Slurm, with all the others
            self._endings.record(line, "launcher", "srun", found[3], role="consequence")
        else:
            event: Event | None = "slurm oom kill" if found[3] == "Out Of Memory" else None
            self._endings.record(line, "launcher", "srun", found[3], event=event).blames = int(found[1])

    @at(" oom_kill event", " oom-kill event", "Exceeded job memory limit", " exceeded memory limit (")
    def oom_kill(self, line: Line) -> None:
        message = "Slurm killed a task that ran out of host RAM"
        self._endings.forget_rank(self._endings.record(line, "crash", "oom-kill", message, event="slurm oom kill"))

    @at("*** JOB ", "*** STEP ")
    def cancelled(self, line: Line) -> None:
        if found := _CANCELLED.search(line.text):
            self._cancel(line, (found["reason"] or found["fault"] or "").lower())

    @at("srun: Job step aborted")
    def step_aborted(self, line: Line) -> None:
        """Slurm's own line, which has the reason, may go to another file."""
        latest = self._fates.latest_pending(line.stream)
        is_known = latest and latest is self._cancellations.get(line.stream)
        if not is_known and not is_quoted(line.text, line.text.find("srun: ")):
            self._cancel(line, "")

    def _cancel(self, line: Line, reason: str) -> None:
        message = f"Slurm cancelled the job: {reason}" if reason else "Slurm cancelled the job"
        role: Role = "cause" if reason and not reason.startswith(("signal", "task")) else "consequence"
        event = _EVENTS.get(reason)
        self._cancellations[line.stream] = self._endings.stopped(line, "cancelled", message, role, event)
        if event in ("requeue", "lost node"):
            self._fates.job_requeued(line)

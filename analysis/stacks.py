"""One round of stacks: like ones grouped with the odd one first, and who did not answer."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..model.incidents import Frame, last_user_frame
from ..model.requests import Process, Request, Requests
from ..model.run import Run
from ..model.stacks import ProcessStacks, Thread
from .collectives import Wait, waits

TIME_TO_ANSWER_S = 2.0

# The main loops of processes that only serve the job.
_SERVICES = re.compile(
    r"/torch/distributed/(?:run|launch)\.py$|/multiprocessing/(?:resource_tracker|forkserver)\.py$"
    r"|/_inductor/compile_worker/|/concurrent/futures/process\.py$|/xdist/dsession\.py$"
)
_STATES = {
    "T": "it is stopped, by a signal or a debugger",
    "t": "it is stopped, by a signal or a debugger",
    "D": "it waits in the kernel, as for a disk or a driver",
    "R": "it is running, likely in native code that holds the GIL",
    "S": "it is asleep, likely in native code that holds the GIL",
}


class Member(NamedTuple):
    process: Process
    stacks: ProcessStacks
    thread: Thread


class StackGroup(NamedTuple):
    members: list[Member]
    odd: bool  # others wait for it, or it alone stands apart
    background: bool  # none of the job's work: a launcher, an idle worker, a library's thread

    @property
    def frames(self) -> tuple[Frame, ...]:
        return self.members[0].thread.frames


class Silent(NamedTuple):
    process: Process
    why: str


class Round(NamedTuple):
    """The answers to one request."""

    request: Request
    groups: list[StackGroup]
    waits: list[Wait]
    silent: list[Silent]
    exited: frozenset[int] = frozenset()  # the ranks whose processes were gone by then


def latest_round(run: Run, now: float | None = None) -> Round | None:
    """A request that nobody has yet had time to answer does not hide the one before."""
    requests = run.requests.about("stacks")
    for request in reversed(requests):
        nobody_there = not run.requests.unanswered(request) and not request.answers
        if request is requests[0] or not (nobody_there or is_being_answered(run, request, now)):
            return round_of(run.requests, request)
    return None


def is_being_answered(run: Run, request: Request, now: float | None = None) -> bool:
    """Processes answer a moment apart, so at first a missing answer means nothing. `now` defaults to the last pulse."""
    job = run.job
    if job is None or job.ending:
        return False
    if now is None and job.pulse:
        now = job.pulse.time
    return now is not None and now - request.time < TIME_TO_ANSWER_S and bool(run.requests.unanswered(request))


def round_of(requests: Requests, request: Request) -> Round:
    answers = request.by_process(ProcessStacks)
    found = waits(answers)
    members = [
        Member(requests.processes[process], stacks, thread)
        for process, stacks in sorted(answers.items(), key=lambda item: (item[1].rank or 0, item[0]))
        for thread in stacks.threads
    ]
    unanswered = (process for process in requests.unanswered(request) if process.id not in answers)
    silent = [Silent(process, _why_silent(process, request)) for process in unanswered]
    for process_id, reply in request.replies.items():
        if reply.refusal:
            silent.append(Silent(requests.processes[process_id], reply.refusal))
    return Round(request, _grouped(members, found), found, silent, _exited_ranks(requests, request))


def _exited_ranks(requests: Requests, request: Request) -> frozenset[int]:
    there = {*request.replies, *(process.id for process in requests.unanswered(request))}
    ranks = [each for each in requests.processes.values() if each.joined and (each.started or 0) < request.time]
    living = {process.rank for process in ranks if process.id in there}
    return frozenset(process.rank for process in ranks if process.rank is not None and process.rank not in living)


def frame_to_show(frames: Sequence[Frame]) -> Frame | None:
    """The last frame of the user's own code, or else the last of all."""
    if not frames:
        return None
    return last_user_frame(frames) or frames[-1]


def _grouped(members: list[Member], found: list[Wait]) -> list[StackGroup]:
    alike: dict[tuple[object, ...], list[Member]] = {}
    for member in members:
        alike.setdefault((member.thread.main, member.stacks.test, member.thread.frames), []).append(member)
    all_waiting = {rank for wait in found for rank in wait.waiting}
    awaited = {rank for wait in found for rank in wait.absent} - all_waiting

    def is_awaited(group: list[Member]) -> bool:
        return any(member.stacks.rank in awaited for member in group)

    def order(group: list[Member]) -> tuple[bool, bool, bool, bool, bool, int]:
        first = group[0]
        is_loader = first.stacks.worker is not None
        return (
            _is_background(first),
            not is_awaited(group),
            not first.thread.main,
            is_loader,
            not first.stacks.test,
            len(group),
        )

    ordered = sorted(alike.values(), key=order)
    of_ranks = [group for group in ordered if is_leading(group[0]) and group[0].stacks.rank is not None]
    of_ranks = [group for group in of_ranks if not _is_background(group[0])]
    odd = [group for group in of_ranks if is_awaited(group)]
    if not found and len(of_ranks) == 2 and len(of_ranks[0]) == 1 < len(of_ranks[1]):
        odd = of_ranks[:1]  # with no collective to go by, the one that stands alone against the rest
    return [StackGroup(group, any(group is each for each in odd), _is_background(group[0])) for group in ordered]


def is_leading(member: Member) -> bool:
    """The main thread of a process that is no data loader's worker."""
    return member.thread.main and member.stacks.worker is None


def _is_background(member: Member) -> bool:
    frames = member.thread.frames
    if any(frame.function == "join" and frame.path.endswith("/torch/multiprocessing/spawn.py") for frame in frames):
        return True  # the job's own script, but only as the launcher of its ranks
    if not all(frame.in_library for frame in frames):
        return False
    if not member.thread.main:
        return True
    if member.stacks.worker is not None:
        return not any(frame.function == "fetch" for frame in frames)
    return any(_SERVICES.search(frame.path) for frame in frames)


def _why_silent(process: Process, request: Request) -> str:
    if process.id in request.replies:
        return "it heard the request, but has not finished its answer"
    if process.id.host not in request.living:
        return "no process on its node answered: they were killed, hold the GIL, or cannot see the run's folder"
    return _STATES.get(request.living[process.id.host].get(process.id.pid, ""), "it may hold the GIL in native code")

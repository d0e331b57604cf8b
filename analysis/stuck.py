"""Where a job is stuck, in one sentence."""

import math
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from ..model.incidents import Frame, Incident
from ..model.job import Job
from ..model.requests import Process, Requests
from ..model.run import Run
from ..model.stacks import ProcessStacks
from .collectives import Wait, waits
from .stacks import Member, Round, frame_to_show, is_being_answered, is_leading, latest_round, round_of
from .units import duration, listed, on_ranks

_LONG_WAIT_S = 2.0  # ranks of a healthy job often wait less than this for one another
_LEAST_SILENCE_S = 10.0
_DYING_S = 5.0
_ENDS_A_WAIT = re.compile(r"timed? ?out|KeyboardInterrupt|SignalException", re.IGNORECASE)
_MOST_ROUNDS = 4  # to look back through
_SAME_ORDER = "every rank must call the same collectives, in the same order"


class Stuck(NamedTuple):
    text: str  # "rank 1 never reached all_reduce 6: it is in hang.py:12"
    ranks: tuple[int, ...] = ()  # those that the others wait for
    frame: Frame | None = None  # where the first of them is
    detail: str | None = None  # "rank 0 has waited in it for 30 s"
    advice: str | None = None


def hang_behind(run: Run, crash: Incident | None) -> Stuck | None:
    """The missed collective that holds the job up, or that its crash came of. It outlives the job."""
    found = explaining_round(run)
    if found is None:
        return None
    hang = describe_wait(found.waits[0], found)
    if crash is None:
        return None if _all_exited_cleanly(found, run.requests) else hang
    if crash.kind == "launcher":
        failed_by_itself = crash.blames in hang.ranks and not found.waits[0].calls
        return None if failed_by_itself else hang
    if crash.is_consequence or any(_ENDS_A_WAIT.search(f"{raised.name} {raised.message}") for raised in crash.chain):
        timed_out_by_itself = crash.place.rank in found.waits[0].absent and not crash.is_consequence
        return None if timed_out_by_itself else hang
    return None


def explaining_round(run: Run) -> Round | None:
    """Not always the latest: once a timeout has ended the ranks that waited, stacks no longer show the wait."""
    requests = run.requests
    latest_start = max((each.started or 0 for each in requests.processes.values() if each.joined), default=0)
    for request in reversed(requests.about("stacks")[-_MOST_ROUNDS:]):
        if request.time < latest_start:
            return None  # the ranks have been started again since
        if waits(request.by_process(ProcessStacks)) and not is_being_answered(run, request):
            found = round_of(requests, request)
            return found if _still_holds(found.waits[0], found, requests) else None
    return None


def _still_holds(wait: Wait, found: Round, requests: Requests) -> bool:
    if not _is_long(wait, found) or not (wait.absent or wait.unheard or wait.calls):
        return False
    for process_id, stacks in found.request.by_process(ProcessStacks).items():
        # Those that wait may go on queueing work, so it is the progress of the absent that ends a wait.
        if stacks.rank in (wait.absent or wait.waiting):
            process = requests.processes[process_id]
            if (process.resumed or 0) > stacks.time or (wait.number is None and process.joined):
                return False
    return True


def _all_exited_cleanly(found: Round, requests: Requests) -> bool:
    answers = found.request.by_process(ProcessStacks)
    ranks = [requests.processes[each] for each, stacks in answers.items() if stacks.groups]
    return bool(ranks) and all(process.left and not process.death for process in ranks)


def where_it_is(run: Run, now: float | None) -> Stuck | None:
    """For a job that had fallen quiet when its stacks were taken, and has not gone on since."""
    job, found = run.job, latest_round(run, now)
    if job is None or found is None or went_on(run, job, found):
        return None
    if is_being_answered(run, found.request):
        return None
    last_output = max((tick.time for tick in job.clock if tick.time <= found.request.time), default=job.started)
    return describe_round(found) if found.request.time - last_output >= _LEAST_SILENCE_S else None


def went_on(run: Run, job: Job, found: Round) -> bool:
    """It has taken a step since, or printed something other than what a job prints as it is being killed."""
    dying_since = job.ending.time - _DYING_S if job.ending else math.inf
    last_steps = (counted.counts[-1] for counted in run.counted_steps.values() if counted.counts)
    has_printed = any(found.request.time < tick.time < dying_since for tick in job.clock)
    return has_printed or any(found.request.time < step.time for step in last_steps)


def describe_round(found: Round) -> Stuck | None:
    if found.waits:
        return describe_wait(found.waits[0], found)
    if found.silent:
        process, why = found.silent[0]
        return Stuck(f"{process_name(process)} cannot answer: {why}")
    group = next((group for group in found.groups if not group.background), None)
    if group is None:
        return None
    first = group.members[0]
    verb = "are" if len(group.members) > 1 and not first.stacks.test else "is"
    subject = first.stacks.test or who(group.members)
    return Stuck(f"{subject} {verb} {_whereabouts(first, found)}", frame=frame_to_show(group.frames))


def describe_wait(wait: Wait, found: Round) -> Stuck:
    have = "has" if len(wait.waiting) == 1 else "have"
    detail = f"{on_ranks(wait.waiting)} {have} waited in it"
    if wait.seconds is not None:
        detail += f" for {duration(wait.seconds)} or more"
    if wait.absent:
        return _describe_absence(wait, found)._replace(detail=detail)
    if wait.calls:
        sides = "; ".join(f"{on_ranks(ranks)} called {call}" for call, ranks in wait.calls)
        ranks = wait.calls[0][1]
        member = _leading_member(ranks[0], found)
        frame = frame_to_show(member.thread.frames) if member else None
        return Stuck(f"the ranks disagree on collective {wait.number}: {sides}", ranks, frame, None, _SAME_ORDER)
    if exited := tuple(rank for rank in wait.unheard if rank in found.exited):
        text = f"{on_ranks(exited)} {'has' if len(exited) == 1 else 'have'} exited, and {wait.title} is left unfinished"
        return Stuck(text, exited, None, detail, _SAME_ORDER)
    if wait.unheard:
        why = next((why for process, why in found.silent if process.rank in wait.unheard), None)
        fate = f"cannot answer: {why}" if why else "runs without the probe, or cannot see the run's folder"
        return Stuck(
            f"{wait.title} likely waits for {on_ranks(wait.unheard)}, which {fate}", wait.unheard, None, detail
        )
    return Stuck(f"every rank has entered {wait.title}, and it has not finished", detail=detail)


def _describe_absence(wait: Wait, found: Round) -> Stuck:
    # Of several, the one to look at is one that waits for nobody else.
    all_waiting = {rank for each in found.waits for rank in each.waiting}
    ranks = tuple(rank for rank in wait.absent if rank not in all_waiting) or wait.absent
    if _is_long(wait, found):
        text = f"{on_ranks(ranks)} never reached {wait.title}"
    else:
        text = f"{on_ranks(ranks)} {'has' if len(ranks) == 1 else 'have'} not yet reached {wait.title}"
    member = _leading_member(ranks[0], found)
    if member is None:
        return Stuck(text, ranks)
    subject = "it" if len(ranks) == 1 else f"rank {ranks[0]}"
    text += f": {subject} is {_whereabouts(member, found)}"
    if other := next((each for each in found.waits if ranks[0] in each.waiting), None):
        text += f", waiting in {other.title}"
        advice = _SAME_ORDER
    else:
        advice = f"find what holds rank {ranks[0]} there; a longer timeout helps only if it is merely slow"
    return Stuck(text, ranks, frame_to_show(member.thread.frames), None, advice)


def _is_long(wait: Wait, found: Round) -> bool:
    if wait.seconds is None:
        return found.request.reason != "asked"
    return wait.seconds >= _LONG_WAIT_S or found.request.reason == "collective"


def _leading_member(rank: int, found: Round) -> Member | None:
    """A rank's children have its number too, but no part in its groups."""
    members = [member for group in found.groups for member in group.members if is_leading(member)]
    own = [member for member in members if member.stacks.rank == rank]
    return min(own, key=lambda member: (not member.stacks.groups, member.process.started or 0), default=None)


def _whereabouts(member: Member, found: Round) -> str:
    text = f"in {_at(member.thread.frames)}"
    if not any(frame.path.endswith("/torch/utils/data/dataloader.py") for frame in member.thread.frames):
        return text
    busy = (each for group in found.groups if not group.background for each in group.members)
    for each in busy:
        if each.stacks.worker is not None and each.thread.main and _is_child(each.process, member.process):
            return f"{text}, waiting for data-loader worker {each.stacks.worker}, which is in {_at(each.thread.frames)}"
    return text


def _is_child(process: Process, parent: Process) -> bool:
    """A fork server's workers have another parent, but the same rank."""
    return process.id.host == parent.id.host and (process.parent == parent.id.pid or process.rank == parent.rank)


def _at(frames: Sequence[Frame]) -> str:
    frame = frame_to_show(frames)
    return f"{PurePath(frame.path).name}:{frame.line}" if frame else "native code"


def process_name(process: Process) -> str:
    if process.rank is not None and process.joined:
        return f"rank {process.rank}"
    name = f"{process.name or 'python'} (pid {process.id.pid})"
    return name if process.rank is None else f"{name} of rank {process.rank}"


def who(members: Sequence[Member]) -> str:
    """Whose stack it is."""
    first = members[0]
    ranks = on_ranks(member.stacks.rank for member in members)
    processes = {member.process.id for member in members}
    if first.stacks.worker is not None:
        numbers = sorted({member.stacks.worker or 0 for member in members})
        noun = "worker" if len(numbers) == 1 else "workers"
        owner = f"data-loader {noun} {listed(numbers)}"
        if ranks:
            owner += f" of {ranks}"
    elif ranks and not any(member.process.forked and not member.process.joined for member in members):
        owner = ranks
    elif len(processes) == 1:
        owner = process_name(first.process)
    else:
        owner = f"{len(processes):,} processes of {first.process.name or 'python'}"
    if first.thread.main:
        return owner
    names = dict.fromkeys(member.thread.name or "unnamed" for member in members)
    return f"thread {listed(names, 2)} of {owner}"

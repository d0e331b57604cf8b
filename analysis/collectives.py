"""Which collective ranks wait in, and who never entered it."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from ..model.requests import ProcessId
from ..model.stacks import Collective, GroupProgress, ProcessStacks

# Ranks answer up to a quarter of a second apart, so a shorter wait says nothing of the others.
_LEAST_WAIT_S = 0.5
_JOINING = "init_process_group"
_NOT_COLLECTIVES = ("send", "recv", "isend", "irecv", "batch_isend_irecv", "send_object_list", "recv_object_list")

Answers = dict[ProcessId, ProcessStacks]
_Members = dict[int, tuple[GroupProgress, ProcessStacks]]  # by rank: those that answered


class Wait(NamedTuple):
    name: str  # "all_reduce", or "collective" where that is unknown
    number: int | None  # within its group
    group: str | None  # None for the default one
    seconds: float | None  # at least
    waiting: tuple[int, ...]
    absent: tuple[int, ...]  # they answered, and have not entered it
    unheard: tuple[int, ...] = ()  # members that gave no answer
    calls: tuple[tuple[str, tuple[int, ...]], ...] = ()  # when the ranks disagree on what it is: each call, and whose

    @property
    def title(self) -> str:
        title = self.name if self.number is None else f"{self.name} {self.number}"
        return f"{title} of group {self.group}" if self.group else title


def waits(answers: Answers) -> list[Wait]:
    """The root first: a wait for a rank that is not itself waiting for another."""
    groups: dict[tuple[object, ...], _Members] = {}
    for stacks in answers.values():
        for group in stacks.groups:
            if stacks.rank is not None:
                members = groups.setdefault((group.world, group.name, group.backend, group.ranks), {})
                members[stacks.rank] = group, stacks
    found = [wait for members in groups.values() if (wait := _wait_in(members))]
    found += _wait_to_join(answers)
    all_waiting = {rank for wait in found for rank in wait.waiting}

    def order(wait: Wait) -> tuple[bool, bool, float]:
        return all_waiting.issuperset(wait.absent + wait.unheard), not (wait.absent or wait.calls), -(wait.seconds or 0)

    return sorted(found, key=order)


def _wait_in(members: _Members) -> Wait | None:
    fewest = min(group.entered for group, _ in members.values())
    unheard = tuple(rank for rank in chain(*next(iter(members.values()))[0].ranks) if rank not in members)
    stuck_in = {rank: found for rank, member in members.items() if (found := _oldest_unfinished(*member, fewest))}
    if unheard and not stuck_in:
        stuck_in = {rank: found for rank, member in members.items() if (found := _latest_if_unfinished(*member))}
    if not stuck_in:
        return None
    number = min(collective.number for collective in stuck_in.values())
    inside = {rank: collective for rank, collective in sorted(stuck_in.items()) if collective.number == number}
    longest = max(inside.values(), key=lambda collective: collective.seconds)
    if longest.seconds < _LEAST_WAIT_S:
        return None
    group, _ = members[next(iter(inside))]
    return Wait(
        longest.name,
        number,
        None if group.name == "0" else group.name,
        longest.seconds,
        waiting=tuple(inside),
        absent=tuple(sorted(rank for rank, (each, _) in members.items() if each.entered < number)),
        unheard=unheard,
        calls=_disagreement(inside),
    )


def _oldest_unfinished(group: GroupProgress, stacks: ProcessStacks, fewest: int) -> Collective | None:
    if group.pending is not None:
        return group.pending[0] if group.pending else None
    if group.entered == fewest:
        return None
    # Only the counts are known. NCCL queues its work, so the rank may wait wherever it next needs a result.
    called = _c10d_function(stacks)
    if called in _NOT_COLLECTIVES:
        called = None
    if group.counts_sends and called is None:  # its count alone proves nothing
        return None
    name = called if called and group.entered == fewest + 1 else "collective"
    return Collective(fewest + 1, name, "", group.still_s)


def _latest_if_unfinished(group: GroupProgress, stacks: ProcessStacks) -> Collective | None:
    """Where only counts are known, and no rank that answered is behind. Unfinished work is likely the latest."""
    is_latest = group.still_s <= min(each.still_s for each in stacks.groups)
    if group.pending is None and group.unfinished and group.entered and is_latest:
        return Collective(group.entered, "collective", "", group.still_s)
    return None


def _c10d_function(stacks: ProcessStacks) -> str | None:
    """The function of torch.distributed that the job called."""
    return next((frame.function for frame in stacks.main_frames if frame.path.endswith("/distributed_c10d.py")), None)


def _disagreement(inside: dict[int, Collective]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    """Each different call with the ranks that made it, the rarest first. Empty if all agree."""
    ranks_by_call: dict[str, list[int]] = {}
    for rank, collective in inside.items():
        # Other collectives' inputs may rightly differ between ranks.
        shaped = collective.name == "all_reduce" and collective.shape
        call = f"{collective.name} of shape {collective.shape}" if shaped else collective.name
        if call != "collective":
            ranks_by_call.setdefault(call, []).append(rank)
    if len(ranks_by_call) < 2:
        return ()
    return tuple(sorted(((call, tuple(ranks)) for call, ranks in ranks_by_call.items()), key=lambda each: len(each[1])))


def _wait_to_join(answers: Answers) -> Iterator[Wait]:
    joining = {stacks.rank for stacks in answers.values() if _c10d_function(stacks) == _JOINING}
    joined = {stacks.rank for stacks in answers.values() if stacks.groups}
    waiting = sorted(rank for rank in joining if rank is not None)
    absent = {stacks.rank for stacks in answers.values() if stacks.rank is not None} - joining - joined
    if waiting and absent:
        yield Wait(_JOINING, None, None, None, tuple(waiting), tuple(sorted(absent)))

"""What a DataLoader's workers are busy with, or the other threads of a process that waits for batches."""

from __future__ import annotations

import sys

from ..threads import current_frames, main_thread_id, own_thread_ids, pause
from .time_stacks import StackTable, calls_at, stack_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..requests import Request
    from .time_stacks import Stack

_LOOKS, _LOOK_EVERY_S = 50, 0.0197  # a round interval could hit the same part of the work each time
_MOST_STACKS = 6
_MOST_WORKERS = 2  # the others do the same


def answer(request: Request) -> None:
    if (worker := loader_worker()) is not None:
        if worker.id < _MOST_WORKERS:
            _report(request, worker.num_workers)
    elif "torch" in sys.modules and _stacks(of_main_thread=False):
        _report(request, None)


def loader_worker() -> Any:
    """torch's description of this process, if it is a DataLoader's worker."""
    return getattr(sys.modules.get("torch.utils.data._utils.worker"), "_worker_info", None)


def _report(request: Request, workers: int | None) -> None:
    seen: dict[Stack, int] = {}
    for _ in range(_LOOKS):
        if not pause(_LOOK_EVERY_S):
            return
        for stack in _stacks(of_main_thread=workers is not None):
            seen[stack] = seen.get(stack, 0) + 1
    table = StackTable()
    commonest = sorted(seen, key=seen.__getitem__, reverse=True)[:_MOST_STACKS]
    if shares := [(table.number(stack), seen[stack] / _LOOKS) for stack in commonest]:
        request.emit("workers", workers=workers, shares=shares, **table.take_new())


def _stacks(*, of_main_thread: bool) -> list[Stack]:
    ours = own_thread_ids()
    frames = current_frames()
    threads = [thread for thread in frames if thread not in ours and (thread == main_thread_id()) == of_main_thread]
    taken = [calls_at(frames[thread]) for thread in threads]
    frames.clear()
    return [stack for stack in map(stack_of, taken) if stack and (of_main_thread or _has_own_code(stack))]


def _has_own_code(stack: Stack) -> bool:
    return any("/lib/python" not in path for path, _, _ in stack[0])

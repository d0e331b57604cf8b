"""Answers with the Python stack of each of the job's threads. It reads no variables, so nothing lives longer for it."""

from __future__ import annotations

import sys

from .. import FILE_PREFIX
from ..hooks import safely
from ..processes import data_loader_worker
from ..records import ThisProcess, log_size
from ..source import source_line
from ..system import getpid
from ..threads import calls_by_thread, main_thread_id
from .collectives import group_progress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from ..requests import Request

    Frame = tuple[str, int, str]

_OUTER_FRAMES, _INNER_FRAMES = 50, 150  # kept of a deeper stack
_TEST_RUNNERS = ("/_pytest/runner.py", "/unittest/case.py")

_latest: dict[int, tuple[str, Any]] = {}  # by pid: the latest request that got stacks, and those stacks


def answer(request: Request) -> None:
    stacks = _stacks()
    in_test = any(path.endswith(_TEST_RUNNERS) for _, _, frames in stacks for path, _, _ in frames)
    fields: dict[str, Any] = {
        "log_bytes": log_size(),
        "test": ThisProcess.test if in_test else None,
        "worker": data_loader_worker(),
        "groups": safely("collectives", group_progress) or [],
    }
    earlier_request, earlier_stacks = _latest.get(getpid(), (None, None))
    if stacks == earlier_stacks:  # most processes stand still, and a long run is asked often
        request.emit("stacks", same_as=earlier_request, **fields)
        return
    sources: dict[str, list[bytes]] = {}
    threads = [
        {"name": name, "main": main, "frames": [(*frame, source_line(*frame[:2], sources)) for frame in frames]}
        for name, main, frames in stacks
    ]
    request.emit("stacks", threads=threads, **fields)
    _latest[getpid()] = request.id, stacks


def _stacks() -> list[tuple[str, bool, list[Frame]]]:
    known = getattr(sys.modules.get("threading"), "_active", {})
    stacks = {thread: _frames(calls) for thread, calls in calls_by_thread().items()}
    return [
        (str(getattr(known.get(thread), "name", "")), thread == main_thread_id(), frames)
        for thread, frames in stacks.items()
        if frames
    ]


def _frames(calls: list[tuple[CodeType, int]]) -> list[Frame]:
    """Outermost first."""
    frames: list[Frame] = []
    for code, line in calls:
        if not code.co_filename.startswith(FILE_PREFIX):
            frames.append((code.co_filename, line, code.co_name))
        if code.co_name == "_bootstrap" and code.co_filename.endswith("/multiprocessing/process.py"):
            break  # in a forked child, what lies beyond is where its parent stood
    del frames[_INNER_FRAMES:-_OUTER_FRAMES]
    return frames[::-1]

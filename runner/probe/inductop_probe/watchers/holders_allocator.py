"""What torch's CUDA allocator adds to a census: its totals, its blocks, and the lines that allocated them."""

from __future__ import annotations

from ..hooks import observe
from ..main_thread import MainThreadCall
from ..system import reraise_if_the_jobs
from .allocator import ask_allocator
from .holders_roots import is_library

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Block = tuple[int, "tuple[str, int] | None"]  # its size, and the job's line that allocated it

_MOST_BLOCKS = 20_000  # listing more would pause the job for too long


class _History:
    is_ours = False
    switch: Any = None  # torch's own function, once the job's calls to it are being watched


def can_ask(torch: Any) -> bool:
    """Asking another backend is a CUDA call, which could break a graph capture."""
    return (
        torch.cuda._initialized
        and not torch._C._cuda_isInBadFork()
        and torch._C._cuda_getAllocatorBackend() == "native"
    )


def totals(torch: Any) -> dict[int, tuple[int, int, int]]:
    """For each device in use: bytes now and at the peak, and the number of blocks."""
    found: dict[int, tuple[int, int, int]] = {}
    for device in range(torch._C._cuda_getDeviceCount() if can_ask(torch) else 0):
        stats = ask_allocator(torch._C._cuda_memoryStats, device)
        if stats and (allocated := stats["allocated_bytes"]["all"])["current"]:
            found[device] = allocated["current"], allocated["peak"], stats["allocation"]["all"]["current"]
    return found


def blocks(torch: Any, count: int) -> dict[int, dict[int, Block]]:
    """Those in use, by device and address."""
    if count > _MOST_BLOCKS or _job_is_recording(torch):  # a snapshot would copy all of its history, and add to it
        return {}
    snapshot = ask_allocator(_snapshot, torch)
    if snapshot is None:
        return {}
    found: dict[int, dict[int, Block]] = {}
    lines: dict[int, tuple[str, int] | None] = {}  # by the id of a frame, which stacks share
    for segment in snapshot["segments"]:
        address = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "active_allocated":
                found.setdefault(segment["device"], {})[address] = block["size"], _jobs_line(block, lines)
            address += block["size"]
    return found


def start_recording_lines(torch: Any) -> bool:
    """It slows a launch-bound job by up to a tenth until it is stopped."""
    if not can_ask(torch) or _History.is_ours or _job_is_recording(torch):
        return False
    if "_inductor" not in vars(torch):  # to name a line torch imports this, which would pause the job for seconds
        return False
    if _History.switch is None:
        _History.switch = torch._C._cuda_record_memory_history
        for name in ("_cuda_record_memory_history", "_cuda_record_memory_history_legacy"):
            observe("allocating lines", torch._C, name, _hand_over)
    return bool(ask_allocator(_switch, torch, "state"))


def stop_recording_lines(torch: Any) -> None:
    if not ask_allocator(_switch, torch, None):
        # The main thread may take the allocator's lock, wherever it is.
        MainThreadCall(lambda: _switch(torch, None), obstacle=lambda: None).result(float("inf"))


def _switch(torch: Any, mode: str | None) -> bool:
    if mode or _History.is_ours:
        # Its later arguments differ by release. Their defaults are those of torch's wrapper, less `device`.
        defaults = torch.cuda.memory._record_memory_history_impl.__defaults__[5:]
        _History.switch(mode, mode, "python", 1, *[[] if value is None else value for value in defaults])
        _History.is_ours = mode is not None
    return True


def _hand_over(*_: Any, **__: Any) -> None:
    _History.is_ours = False


def _job_is_recording(torch: Any) -> bool:
    return not _History.is_ours and ask_allocator(torch._C._cuda_isHistoryEnabled) is not False


def _snapshot(torch: Any) -> Any:
    try:
        return torch._C._cuda_memorySnapshot(None)
    except TypeError:  # older releases take no memory pool
        reraise_if_the_jobs()
        return torch._C._cuda_memorySnapshot()


def _jobs_line(block: Any, lines: dict[int, tuple[str, int] | None]) -> tuple[str, int] | None:
    for frame in block.get("frames", ()):
        if id(frame) not in lines:
            lines[id(frame)] = None if is_library(frame["filename"]) else (frame["filename"], frame["line"])
        if lines[id(frame)]:
            return lines[id(frame)]
    return None

"""Is GPU memory growing steadily, and when will it run out?

A training step allocates and frees, so only the floor of the samples tells of a leak. A steady rise is looked for in
windows of doubling length, which catches both a fast leak and a slow one.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple, TypeVar

from ...model.job import Allocator, AllocatorSample, Gpu, GpuSample, HostSample, Job

SLICES = 8  # of a window; the floor must rise in each
SHORTEST_WINDOW_S = 4.0
UNEVENNESS = 3  # how far one slice's rise may be from the mean, as a factor
SMALLEST_RISE = 32 << 20
# Loading a model looks like a leak. So a rise counts once it has lasted this long, or the card is half full.
PATIENCE_S = 60.0
PATIENCE_AFTER_COMPILING_S = 8.0  # by then the model is loaded
SLICES_REMEMBERED = 400  # how far back to look for an earlier rise to the same level
SAMPLES_A_SLICE = 64
EXITING_S = (0, 2, 5, 10, 20)  # a job may save a checkpoint and free its tensors in its last seconds

Samples = Sequence[AllocatorSample | GpuSample | HostSample]  # the level is the second field
Sample = TypeVar("Sample", bound=AllocatorSample | GpuSample | HostSample)


class Growth(NamedTuple):
    label: str  # what grows: "tensor memory of rank 1 on GPU 0"
    bytes_per_s: float
    seconds_left: float | None  # None when the free memory is unknown
    on_host: bool = False
    in_workers: bool = False  # most of it, on the host


class _Memory(NamedTuple):
    label: str
    samples: Sequence[AllocatorSample] | Sequence[GpuSample]
    gpu: Gpu | None


def growth(job: Job, at: float | None = None) -> Growth | None:
    """The most urgent steady growth just before `at`, which defaults to the last sample."""
    memories = list(_memories(job))
    if not memories:
        return None
    if at is None:
        at = max(each.samples[-1].time for each in memories)
    compiled = last_compiled(job, at)
    if any(activity.since < at for activity in job.activities):
        return None
    found = filter(None, (_growth_of(each, at, compiled) for each in memories))
    return min(found, key=lambda each: (each.seconds_left is None, each.seconds_left), default=None)


def lasting_growth(job: Job) -> Growth | None:
    """The growth of a live job, or that which went on until the job began to exit."""
    if job.ending is None:
        return growth(job)
    end = max((each.samples[-1].time for each in _memories(job)), default=job.ending.time)
    return next(filter(None, (growth(job, end - before) for before in EXITING_S)), None)


def growth_before_peak(job: Job) -> Growth | None:
    """For a job that has run out of memory: was it growing steadily on the way to its highest level?"""
    highest = (max(each.samples, key=lambda sample: sample[1] or 0) for each in _memories(job))
    peak = max(highest, key=lambda sample: sample[1] or 0, default=None)
    return growth(job, peak.time) if peak else None


def last_compiled(job: Job, at: float) -> float | None:
    marks = (mark for mark in job.marks if mark.kind in ("compile", "tuning") and mark.time < at)
    return max((mark.until or mark.time for mark in marks), default=None)


def steady_rises(samples: Samples, start: float, at: float) -> Iterator[tuple[float, float]]:
    """The seconds and the bytes a second of each window that ends `at` and rises steadily, the shortest first."""
    window = SHORTEST_WINDOW_S
    while at - window >= start:
        if rate := _steady_rate(samples, start, at, window / SLICES):
            yield window, rate
        window *= 2


def _memories(job: Job) -> Iterator[_Memory]:
    """The allocators' figures where the probe has them, since a device's also count caches and other processes."""
    gpus = {gpu.uuid: gpu for gpu in job.gpus}
    for allocator in job.allocators:
        gpu = gpus.get(allocator.gpu_uuid or "")
        if allocator.samples:
            yield _Memory(_label(allocator, gpu), allocator.samples, gpu)
    probed = {allocator.gpu_uuid for allocator in job.allocators}
    for gpu in job.gpus:
        if gpu.samples and gpu.uuid not in probed and any(sample.own != 0 for sample in gpu.samples[-SLICES:]):
            yield _Memory(f"memory on GPU {gpu.index}", gpu.samples, gpu)


def _label(allocator: Allocator, gpu: Gpu | None) -> str:
    rank = "" if allocator.rank is None else f" of rank {allocator.rank}"
    return f"tensor memory{rank} on GPU {gpu.index if gpu else allocator.device}"


def _growth_of(memory: _Memory, at: float, compiled: float | None) -> Growth | None:
    start = max(memory.samples[0].time, compiled or 0)
    patience = PATIENCE_S if compiled is None else PATIENCE_AFTER_COMPILING_S
    for window, rate in steady_rises(memory.samples, start, at):
        room = _room(memory, at, window / SLICES)
        half_full = room is not None and memory.gpu is not None and room < (memory.gpu.total or 0) / 2
        if window >= patience or (half_full and room is not None and room / rate < PATIENCE_S):
            return Growth(memory.label, rate, None if room is None else room / rate)
    return None


def _steady_rate(samples: Samples, start: float, at: float, width: float) -> float | None:
    def floor(slices_ago: int) -> int | None:
        return min(_levels(samples, at - (slices_ago + 1) * width, at - slices_ago * width), default=None)

    oldest, newest = floor(SLICES - 1), floor(0)
    if oldest is None or newest is None or newest - oldest < SMALLEST_RISE:
        return None
    floors = [level for ago in reversed(range(SLICES)) if (level := floor(ago)) is not None]
    step = (newest - oldest) / (SLICES - 1)
    rises = [after - before for before, after in pairwise(floors)]
    if len(floors) < SLICES or not all(step / UNEVENNESS <= rise <= step * UNEVENNESS for rise in rises):
        return None
    if any(level > newest - 2 * step for level in _earlier_floors(samples, start, at, width)):
        return None  # it has been this high before, and came down
    return step / width


def _earlier_floors(samples: Samples, start: float, at: float, width: float) -> Iterator[int]:
    """The floors before the window. Old samples are thinned out, so slices are joined until they have enough."""
    end = _index(samples, at - SLICES * width)
    enough = min(SAMPLES_A_SLICE, _index(samples, at - (SLICES - 1) * width) - end) // 2
    for ago in range(SLICES, min(int((at - start) / width), SLICES_REMEMBERED)):
        first = _index(samples, at - (ago + 1) * width)
        if end - first >= enough:
            yield min(_spread(samples, first, end), default=0)
            end = first


def _levels(samples: Samples, start: float, end: float) -> list[int]:
    return _spread(samples, _index(samples, start), _index(samples, end))


def _spread(samples: Samples, first: int, last: int) -> list[int]:
    spread = samples[first : last : (last - first) // SAMPLES_A_SLICE + 1]
    return [level for sample in spread if (level := sample[1]) is not None]


def _room(memory: _Memory, at: float, width: float) -> int | None:
    """Bytes that it can still grow by: the card's free memory, and what the allocator holds in reserve."""
    gpu = memory.gpu
    if gpu is None or gpu.total is None or not gpu.samples or (used := sample_at(gpu.samples, at)[1]) is None:
        return None
    latest = sample_at(memory.samples, at)
    if isinstance(latest, GpuSample):
        return max(0, gpu.total - used)
    spare = latest.reserved - max(_levels(memory.samples, at - width, at))
    return max(0, gpu.total - used + spare)


def sample_at(samples: Sequence[Sample], at: float) -> Sample:
    return samples[max(0, _index(samples, at) - 1)]


def _index(samples: Samples, time: float) -> int:
    return bisect_left(samples, time, key=itemgetter(0))

"""Samples of torch's allocator, and its count of OOMs."""

from collections.abc import Mapping
from operator import attrgetter

from ...model.job import Allocator, AllocatorSample, Mark
from ...model.series import Series
from .reader import Handler, Reader, Record, Recording, text, whole


class AllocatorReader(Reader):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._allocators: dict[tuple[str, int, int], tuple[Allocator, Series[AllocatorSample]]] = {}

    def handlers(self) -> Mapping[str, Handler]:
        return {"memory": self._memory, "oom": self._oom}

    def reconcile(self, *, over: bool) -> bool:
        for allocator in self.job.allocators:
            exited = self.recording.exits.get(allocator.pid)
            allocator.exited = exited if exited and exited >= allocator.samples[-1].time else None
        return False

    def _memory(self, record: Record, host: str) -> None:
        allocated, reserved, peak = record["bytes"]
        sample = AllocatorSample(float(record["time"]), int(allocated), int(reserved), int(peak))
        pid, device = int(record["pid"]), int(record["device"])
        if (host, pid, device) not in self._allocators:
            self.job.allocators.append(Allocator(pid, None, device, text(record.get("gpu"))))
            self._allocators[host, pid, device] = self.job.allocators[-1], Series(attrgetter("allocated"))
        allocator, series = self._allocators[host, pid, device]
        series.add(sample)
        allocator.samples = series.items
        allocator.rank = whole(record.get("rank"))

    def _oom(self, record: Record, _: str) -> None:
        self.recording.mark(Mark(float(record["time"]), "oom", f"cuda:{int(record['device'])}"))

"""The recorder's own records: the GPUs, the host's memory and cores, and whether the job's processes are working."""

from collections.abc import Mapping
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from ...model.job import Gpu, GpuSample, HostMemory, HostSample, Pulse, Tick
from ...model.series import Series
from ...model.text import printable
from .reader import Handler, Reader, Record, Recording, real, text, whole

_LONGEST_PULSE_S = 10.0  # pulses that are further apart had others between them


class _Look(NamedTuple):
    """The log's size at one pulse. Only those at which it had grown go into `Job.clock`."""

    time: float
    tick: Tick


class VitalsReader(Reader):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._gpu_series: list[Series[GpuSample]] = []
        self._host_series = Series[HostSample](attrgetter("used"))
        self._looks = Series[_Look](attrgetter("tick.log_bytes"))

    def handlers(self) -> Mapping[str, Handler]:
        return {
            "gpus": self._gpus,
            "sample": self._sample,
            "host": self._host,
            "cpu": self._cpu,
            "pulse": self._pulse,
            "exited": self._exited,
        }

    def reconcile(self, *, over: bool) -> bool:
        for allocator in self.job.allocators:
            if allocator.gpu_uuid:
                allocator.gpu_uuid = _as_nvml_names_it(self.job.gpus, allocator.gpu_uuid)
        return False

    def _gpus(self, record: Record, _: str) -> None:
        self.job.gpus_unavailable = text(record["unavailable"])
        self.job.gpus = [_gpu(facts) for facts in record["gpus"]]
        self._gpu_series = [Series(lambda sample: sample.used or 0) for _ in self.job.gpus]

    def _sample(self, record: Record, _: str) -> None:
        time = float(record["time"])
        for gpu, series, fields in zip(self.job.gpus, self._gpu_series, record["gpus"], strict=True):
            used, own, busy, *rest = fields
            power, limit, celsius, throttles = rest[:4] or (None, None, None, ())
            figures = whole(used), whole(own), whole(busy), real(power), real(limit), whole(celsius)
            series.add(GpuSample(time, *figures, tuple(map(printable, throttles))))
            gpu.samples = series.items

    def _host(self, record: Record, _: str) -> None:
        self.job.host_memory = HostMemory(int(record["limit"]), bool(record["by_cgroup"]))
        self.job.cores_allowed = float(record["cores"])

    def _cpu(self, record: Record, _: str) -> None:
        latest = {int(pid): float(cores) for pid, cores in record["cores"].items()}
        self.job.cores_by_pid.update(latest)
        self.job.last_pids = tuple(latest)

    def _pulse(self, record: Record, _: str) -> None:
        time = float(record["time"])
        last_output, last_busy = time - record["quiet_s"], time - record["idle_s"]
        compilers = tuple(map(printable, record["compilers"]))
        processes, elsewhere = whole(record.get("processes")), text(record.get("elsewhere"))
        self.job.pulse = Pulse(time, last_output, last_busy, compilers, processes, elsewhere)
        size = self.recording.log_bytes(record)
        self._add_look(_Look(time, Tick(last_output, self.recording.line_at(size), size)))
        if (host := self.job.host_memory) and record.get("host"):
            used, in_workers, free, cores = record["host"][:4]
            self._host_series.add(HostSample(time, int(used), int(in_workers), int(free), float(cores)))
            host.samples = self._host_series.items

    def _add_look(self, look: _Look) -> None:
        known = len(self._looks.items)
        self._looks.add(look)
        looks = self._looks.items
        if len(looks) <= known:  # they have been thinned out, so the clock is made afresh
            self.job.clock, known = [], 0
        if not known:
            self._advance_clock(looks[0].tick, looks[0].tick.time)
        for previous, each in pairwise(looks[max(0, known - 1) :]):
            self._advance_clock(each.tick, previous.time)

    def _advance_clock(self, tick: Tick, previous_pulse: float) -> None:
        clock = self.job.clock
        if tick.log_bytes > (clock[-1].log_bytes if clock else 0):
            clock.append(tick._replace(since=previous_pulse) if tick.time - previous_pulse > _LONGEST_PULSE_S else tick)

    def _exited(self, record: Record, _: str) -> None:
        self.recording.exits.update(dict.fromkeys(record["pids"], float(record["time"])))


def _gpu(facts: Record) -> Gpu:
    uuid, index, name = str(facts["uuid"]), int(facts["index"]), printable(facts["name"])
    total, capability = whole(facts["total"]), whole(facts["capability"])
    return Gpu(uuid, index, name, total, capability, card_uuid=text(facts.get("card_uuid")))


def _as_nvml_names_it(gpus: list[Gpu], uuid: str) -> str:
    """torch spells every UUID "GPU-…". Under MIG it is the slice's, or the whole card's."""
    same = [gpu for gpu in gpus if gpu.uuid.partition("-")[2] == uuid.partition("-")[2]]
    same = same or [gpu for gpu in gpus if gpu.card_uuid == uuid]
    return same[0].uuid if len(same) == 1 else uuid

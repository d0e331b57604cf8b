"""The recorder's own records: the GPUs, and whether the job's processes are working."""

from collections.abc import Mapping

from ...model.job import Gpu, GpuSample, Pulse, Tick
from ...model.text import printable
from .reader import Handler, Reader, Record, Recording, erase_sample, real, text, whole

_LONGEST_PULSE_S = 10.0  # pulses that are further apart had others between them


class VitalsReader(Reader):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._ticks: list[tuple[float, Tick]] = []  # of every pulse, with its time; the clock has those that advance
        self._clock_is_stale = False

    def handlers(self) -> Mapping[str, Handler]:
        return {"gpus": self._gpus, "sample": self._sample, "pulse": self._pulse, "exited": self._exited}

    def erasers(self) -> Mapping[str, Handler]:
        return {"sample": self._erase_sample, "pulse": self._erase_pulse}

    def reconcile(self, *, over: bool) -> bool:
        if self._clock_is_stale:
            self._clock_is_stale = False
            self.job.clock = []
            for index in range(len(self._ticks)):
                self._advance_clock(index)
        for allocator in self.job.allocators:
            if allocator.gpu_uuid:
                allocator.gpu_uuid = _as_nvml_names_it(self.job.gpus, allocator.gpu_uuid)
        return False

    def _gpus(self, record: Record, _: str) -> None:
        self.job.gpus_unavailable = text(record["unavailable"])
        self.job.gpus = [_gpu(facts) for facts in record["gpus"]]

    def _sample(self, record: Record, _: str) -> None:
        time = float(record["time"])
        for gpu, (used, own, busy, *rest) in zip(self.job.gpus, record["gpus"], strict=True):
            power, limit, celsius, throttles = rest[:4] or (None, None, None, ())
            figures = whole(used), whole(own), whole(busy), real(power), real(limit), whole(celsius)
            gpu.samples.append(GpuSample(time, *figures, tuple(map(printable, throttles))))

    def _pulse(self, record: Record, _: str) -> None:
        time = float(record["time"])
        last_output, last_busy = time - record["quiet_s"], time - record["idle_s"]
        compilers = tuple(map(printable, record["compilers"]))
        processes, elsewhere = whole(record.get("processes")), text(record.get("elsewhere"))
        self.job.pulse = Pulse(time, last_output, last_busy, compilers, processes, elsewhere)
        size = self.recording.log_bytes(record)
        tick = Tick(last_output, self.recording.line_at(size), size)
        self._ticks.append((time, tick))
        self._advance_clock(len(self._ticks) - 1)

    def _advance_clock(self, index: int) -> None:
        clock, (_, tick) = self.job.clock, self._ticks[index]
        if tick.log_bytes > (clock[-1].log_bytes if clock else 0):
            previous_pulse = self._ticks[index - 1][0] if index else tick.time
            clock.append(tick._replace(since=previous_pulse) if tick.time - previous_pulse > _LONGEST_PULSE_S else tick)

    def _erase_sample(self, record: Record, _: str) -> None:
        for gpu in self.job.gpus:
            erase_sample(gpu.samples, record)

    def _erase_pulse(self, record: Record, _: str) -> None:
        erase_sample(self._ticks, record)
        self._clock_is_stale = True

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

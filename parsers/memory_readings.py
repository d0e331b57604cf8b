"""Memory figures that a job prints on purpose: `memory_summary()` and nvidia-smi."""

import re

from ..model.memory import MemoryReading
from .engine.context import Context, Family, at
from .engine.line import Line
from .engine.sizes import SIZE, parse_size
from .engine.streams import Stream

_SUMMARY_TITLE = re.compile(r"memory summary, device ID (\d{1,4})")
_SUMMARY_ROW = re.compile(rf"(Allocated|GPU reserved) memory +\| +{SIZE} *\| +{SIZE}")
_SMI_DEVICE = re.compile(r"\| +(\d{1,3}) +([A-Z][^|]{0,60}?) +(?:On|Off) +\|")
_SMI_USAGE = re.compile(rf"W +\| +{SIZE} / +{SIZE} +\||N/A +\| +{SIZE} / +{SIZE} +\|")
_SMI_CSV = re.compile(r"\b(\d{1,3}), GPU-[\w-]+, ([^,]+), (\d{1,9})(?: MiB)?, (\d{1,9})(?: MiB)?(?:,|$)")


class MemoryReadings(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._summaries: dict[Stream, MemoryReading] = {}

    @at("memory summary, device ID ", "| Allocated memory ", "| GPU reserved memory ")
    def summary(self, line: Line) -> None:
        if title := _SUMMARY_TITLE.search(line.text):
            self._summaries[line.stream] = MemoryReading(self.context.place(line), "memory_summary", int(title[1]))
        elif (reading := self._summaries.get(line.stream)) and (row := _SUMMARY_ROW.search(line.text)):
            now, peak = parse_size(row[2]), parse_size(row[3])
            if row[1] == "Allocated":
                reading.allocated, reading.peak_allocated = now, peak
                self._keep(reading)
            else:
                reading.reserved, reading.peak_reserved = now, peak
                del self._summaries[line.stream]

    @at("MiB / ")
    def smi_table(self, line: Line) -> None:
        if usage := _SMI_USAGE.search(line.text):
            used, total = (parse_size(size) for size in usage.groups() if size)
            device = _SMI_DEVICE.search(self.context.line_above(line))
            index, name = (int(device[1]), device[2]) if device else (None, None)
            self._keep(MemoryReading(self.context.place(line), "nvidia-smi", index, name, used, total))

    @at(", GPU-")
    def smi_query(self, line: Line) -> None:
        if row := _SMI_CSV.search(line.text[:1000]):
            used, total = int(row[3]) << 20, int(row[4]) << 20
            if used <= total:  # otherwise the columns were asked for in another order
                self._keep(MemoryReading(self.context.place(line), "nvidia-smi", int(row[1]), row[2], used, total))

    def _keep(self, reading: MemoryReading) -> None:
        self.run.keep(self.run.readings, reading, "memory readings")

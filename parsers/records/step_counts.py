"""The steps that the probe counted."""

from collections.abc import Mapping
from operator import attrgetter

from ...model.series import Series
from ...model.step_counts import CountedSteps, StepCount
from .reader import Handler, Reader, Record, Recording, real, whole


class StepCountsReader(Reader):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._series: dict[tuple[str, int], Series[StepCount]] = {}

    def handlers(self) -> Mapping[str, Handler]:
        return {"steps": self._steps, "steady": self._steady}

    def _steps(self, record: Record, host: str) -> None:
        series = self._series.setdefault((host, int(record["pid"])), Series(attrgetter("steps")))
        series.add(_count(record))
        self._counted(record, host).counts = series.items

    def _steady(self, record: Record, host: str) -> None:
        count = _count(record)
        self._counted(record, host).steady_from = count

    def _counted(self, record: Record, host: str) -> CountedSteps:
        process = self.recording.process(record, host).id
        return self.run.counted_steps.setdefault(process, CountedSteps(whole(record.get("rank"))))


def _count(record: Record) -> StepCount:
    return StepCount(float(record["ended"]), int(record["count"]), real(record.get("typical_s")))

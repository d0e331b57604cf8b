"""The probe's samples of where the time goes, added up over the run."""

from collections import defaultdict
from collections.abc import Mapping

from ...model.incidents import Frame
from ...model.requests import ProcessId
from ...model.text import printable
from ...model.time_samples import CloseLook, SampledProcess, SampledSpan, SampledStack, StackTime, WorkersLook
from .reader import Handler, Reader, Record, Recording, frames_of, text, whole


class _StackTable:
    """A record holds only the frames and stacks that are new. Each is known by its place among them all."""

    def __init__(self) -> None:
        self._frames: list[Frame] = []
        self.stacks: list[SampledStack] = []

    def extend(self, record: Record) -> None:
        if record["known"] != [len(self._frames), len(self.stacks)]:
            raise ValueError("an earlier record is missing")
        self._frames += frames_of(record["frames"])
        for frames, callee in record["stacks"]:
            self.stacks.append(SampledStack(tuple(self._frames[int(number)] for number in frames), printable(callee)))


class TimeSamplesReader(Reader):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._tables: defaultdict[ProcessId, _StackTable] = defaultdict(_StackTable)

    def handlers(self) -> Mapping[str, Handler]:
        return {"time": self._window, "workers": self._workers}

    def _window(self, record: Record, host: str) -> None:
        process, rank = self.recording.process(record, host).id, whole(record.get("rank"))
        table = self._tables[process]
        table.extend(record)
        stacks = {
            table.stacks[int(number)]: StackTime(*(int(ms) / 1000 for ms in figures), ticks=tuple(map(int, ticks)))
            for number, *figures, ticks in record["totals"]
        }
        since, until = float(record["since"]), float(record["time"])
        window = SampledSpan(since, until, whole(record["steps"]), bool(record["on_gpu"]), stacks)
        sampled = self.run.sampled.setdefault(process, SampledProcess(rank))
        sampled.rank, sampled.not_queried = rank, text(record["not_queried"])
        if window.steps is not None and sampled.rest and sampled.rest.steps is None:
            sampled.rest = None  # it was the job's start
        sampled.rest = _joined(sampled.rest, window)
        if window.steps:
            sampled.steady, sampled.rest = _joined(sampled.steady, sampled.rest), None
        for request in record["requests"]:
            self.recording.add_answer(CloseLook(str(request), process, rank, until, window))

    def _workers(self, record: Record, host: str) -> None:
        table = _StackTable()
        table.extend(record)
        look = WorkersLook(
            str(record["request"]),
            self.recording.process(record, host).id,
            whole(record.get("rank")),
            float(record["time"]),
            whole(record["workers"]),
            {table.stacks[int(number)]: float(share) for number, share in record["shares"]},
        )
        self.recording.add_answer(look)


def _joined(earlier: SampledSpan | None, later: SampledSpan) -> SampledSpan:
    if earlier is None:
        return later
    stacks = dict(earlier.stacks)
    for stack, time in later.stacks.items():
        stacks[stack] = stacks[stack].plus(time) if stack in stacks else time
    steps = None if later.steps is None else (earlier.steps or 0) + later.steps
    return SampledSpan(earlier.since, later.until, steps, later.on_gpu, stacks)

"""What the job gave to torch.compile, and then ran eagerly."""

from collections.abc import Mapping

from ...model.compiles import EagerRun
from ...model.incidents import Frame
from ...model.text import printable
from .reader import Handler, Reader, Record, Recording, frames_of, text


class EagerRunsReader(Reader):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._compiled: set[tuple[Frame, str]] = set()

    def handlers(self) -> Mapping[str, Handler]:
        return {"ran eagerly": self._ran_eagerly, "compiled at last": self._compiled_at_last}

    def _ran_eagerly(self, record: Record, _: str) -> None:
        compiled_at, name = target = _target(record)
        if target in self._compiled:  # another thread or rank wrote that first
            return
        self.run.health.eager_runs[target] = EagerRun(
            self.recording.place(record),
            name,
            compiled_at,
            called_at=frames_of([record["called_at"]])[0] if record["called_at"] else None,
            method=text(record["method"]),
            calls_forward=bool(record["calls_forward"]),
            submodule=text(record.get("submodule")),
            in_place=bool(record.get("in_place")),
            is_generator=bool(record.get("is_generator")),
            wrapped=bool(record["wrapped"]),
            switch=text(record["switch"]),
            seconds=float(record["seconds"]),
        )

    def _compiled_at_last(self, record: Record, _: str) -> None:
        target = _target(record)
        self._compiled.add(target)
        self.run.health.eager_runs.pop(target, None)


def _target(record: Record) -> tuple[Frame, str]:
    return frames_of([record["compiled_at"]])[0], printable(record.get("name", ""))

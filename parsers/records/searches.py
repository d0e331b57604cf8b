"""The searches of `@triton.autotune` kernels, and their configs that did not fit."""

from collections.abc import Mapping

from ...model.autotune import Tuning
from ...model.resources import ResourceError
from ...model.text import printable
from .merge import ResourceErrorMerge, TuningMerge
from .reader import Handler, Reader, Record, Recording, real
from .tables import choices_of


class SearchesReader(Reader):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._tunings = TuningMerge(self.run.tunings)
        self._errors = ResourceErrorMerge(self.run.resource_errors)
        self._before_result: dict[tuple[str, int, str], list[ResourceError]] = {}  # by host, pid and kernel

    def handlers(self) -> Mapping[str, Handler]:
        return {"search": self._search, "unfit": self._unfit}

    def reconcile(self, *, over: bool) -> bool:
        return self._tunings.update() | self._errors.update()

    def _search(self, record: Record, host: str) -> None:
        choices = choices_of(record)
        best = choices[0]
        place, kernel, key = self.recording.place(record), printable(record["kernel"]), printable(record["key"])
        tuning = Tuning(place, "triton", kernel, best.config, key, real(record["seconds"]), best.ms, choices)
        tuning.key_names = tuple(map(printable, record.get("key_names") or ()))
        tuning.ended = float(record["time"])
        if updates := record.get("updates"):
            tuning.updates = tuple((printable(name), printable(how)) for name, how in updates.items())
        if defined_at := record.get("defined_at"):
            tuning.defined_at = printable(defined_at[0]), int(defined_at[1])
        self._tunings.add(tuning)
        for error in self._before_result.pop((host, record["pid"], kernel), []):
            error.tuning = tuning

    def _unfit(self, record: Record, host: str) -> None:
        kernel, config = printable(record["kernel"]), printable(record["config"])
        figures = printable(record["resource"]), int(record["required"]), int(record["limit"])
        error = ResourceError(self.recording.place(record), *figures, kernel, config, in_log=False)
        if not record["printed"]:
            self._errors.unprinted.add(id(error))
        self._errors.add(error)
        self._before_result.setdefault((host, record["pid"], kernel), []).append(error)

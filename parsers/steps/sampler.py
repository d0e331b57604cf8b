"""The step reader under the name and arguments that the scanner uses."""

from collections.abc import Callable

from ...model.run import Run
from .reader import StepReader

STEP_FLAGS: tuple[tuple[str, ...], ...] = ()


class StepSampler(StepReader):
    def __init__(self, run: Run, source: int, _log: object, clean: Callable[[bytes], bytes]) -> None:
        super().__init__(run, source, clean)

    def take(self, data: bytes, *_place: object) -> None:
        super().take(data)

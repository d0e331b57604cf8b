"""torch's warning that CUDA could not start. The job then sees no GPU, and many carry on without one."""

import re

from ..engine.context import Family, at
from ..engine.line import Line

_WARNING = re.compile(r"Warning: CUDA initialization: (.+?)(?:\. |\.?$| \(Triggered)")


class CudaStart(Family):
    @at("Warning: CUDA initialization: ")
    def failed(self, line: Line) -> None:
        if self.run.cuda_failure is None and (found := _WARNING.search(line.text[:2000])):
            self.run.cuda_failure = self.context.place(line), found[1]

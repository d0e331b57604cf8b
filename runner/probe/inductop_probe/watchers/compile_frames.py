"""What Dynamo is compiling now, and the job's own lines that led there."""

from __future__ import annotations

import sys

from ..hooks import caller_variable
from ..system import reraise_if_the_jobs

_NOT_THE_JOBS_OWN = ("-packages/", "/lib/python", "/torch/_", "/torch/nn/", "<")
_MOST_CALLERS = 3


def current_compile_id() -> str:
    return str(sys.modules["torch._guards"].CompileContext.current_compile_id())


def compiled_stack() -> list[tuple[str, int, str]] | None:
    """The job's own calls, and then the function that Dynamo is compiling, if it is."""
    try:
        code = caller_variable("_compile", "code")
    except LookupError:
        reraise_if_the_jobs()
        return None
    return [*own_callers(), (code.co_filename, code.co_firstlineno, code.co_name)]


def is_the_jobs_own(path: str) -> bool:
    return not any(part in path for part in _NOT_THE_JOBS_OWN)


def own_callers() -> list[tuple[str, int, str]]:
    """The innermost frames of the job's own code that led here, outermost first."""
    callers: list[tuple[str, int, str]] = []
    frame = sys._getframe()  # pyright: ignore[reportPrivateUsage]
    while (frame := frame.f_back) and len(callers) < _MOST_CALLERS:
        code = frame.f_code
        if is_the_jobs_own(code.co_filename):
            callers.insert(0, (code.co_filename, frame.f_lineno, code.co_name))
    return callers

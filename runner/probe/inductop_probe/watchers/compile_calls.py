"""The job's own calls of `torch.compile`: which line asked for the compile that is under way, and with what."""

from __future__ import annotations

import sys
from weakref import WeakKeyDictionary

from .. import FILE_PREFIX
from ..hooks import observe
from .compile_frames import is_the_jobs_own
from .never_compiled import is_dynamo_wrapper, look_out_for

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import CodeType
    from typing import Any

    from ..hooks import After

    Line = tuple[str, int, str]

_TORCH_FILES = (
    "torch/_dynamo/eval_frame.py",
    "torch/__init__.py",
    "torch/compiler/__init__.py",
    "nn/modules/module.py",
)

# By the context that Dynamo makes for each call: the call's line, and the code that it was given.
_calls: WeakKeyDictionary[Any, tuple[Line, CodeType | None]] = WeakKeyDictionary()


def watch(subject: str, eval_frame: Any) -> None:
    def optimizing(*_: Any, **options: Any) -> After | None:
        call = None if options.get("disable") else _this_call()
        if call is None:
            return None
        line, given, in_place = call
        code = look_out_for(given, line, in_place=in_place)
        return lambda context: context and _calls.update({context: (line, code)})

    observe(subject, eval_frame, "_optimize", optimizing)


def calls_under_way() -> Iterator[tuple[Line, CodeType | None]]:
    """The job's calls of torch.compile whose wrappers are on the stack, innermost first."""
    frame = sys._getframe(1)  # pyright: ignore[reportPrivateUsage]
    while _calls and (frame := frame.f_back):
        if is_dynamo_wrapper(frame.f_code) and (context := frame.f_locals.get("self")) in _calls:
            yield _calls[context]


def compiled_at() -> Line | None:
    return next((line for line, _ in calls_under_way()), None)


def _this_call() -> tuple[Line, Any, bool] | None:
    """The job's line, what it gave, and whether it used Module.compile(). None if a library made the call."""
    given, in_place, frame = None, False, sys._getframe()  # pyright: ignore[reportPrivateUsage]
    while (frame := frame.f_back) and _is_inside_the_call(frame.f_code):
        if frame.f_code.co_name == "compile":  # the outer one of two is Module.compile
            in_place = "self" in frame.f_locals
            given = frame.f_locals.get("self" if in_place else "model")
    if frame is None or given is None or not is_the_jobs_own(frame.f_code.co_filename):
        return None
    return (frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name), given, in_place


def _is_inside_the_call(code: CodeType) -> bool:
    """Whether this frame lies between the job's call of torch.compile and the probe."""
    is_torchs = code.co_name in ("optimize", "compile", "fn") and code.co_filename.endswith(_TORCH_FILES)
    return is_torchs or code.co_filename.startswith(FILE_PREFIX)

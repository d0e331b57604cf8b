"""Why a function was compiled again, and why its graph broke. torch works both out whether or not it logs them."""

from __future__ import annotations

import re

from ..hooks import observe
from ..records import emit_beside_log
from .compile_calls import compiled_at
from .compile_frames import current_compile_id, own_callers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..hooks import After

_MOST_GUARDS = 4
_LONGEST = 2000
_SOURCE_IN_STACK = re.compile(r'(File ".*", line \d+.*)\n {4}(?! *File ").*')
_STRING_CONSTANT = re.compile(r"""(?<=str: )(['"]).*?(?<!\\)\1""")  # ConstantVariable(str: 'text')
_COMPARED_STRING = re.compile(r"""(?<= == )(?:b?|[(\[{][^\[]*)['"].*""")  # alone, or in a collection
_LINE_IN_COMMENT = re.compile(r" # \S+:\d+ in \S+")


class _Reported:
    last_break: Any = None


def watch_guards(subject: str, convert_frame: Any) -> None:
    def checking(_: Any, frame: Any, *__: Any, **___: Any) -> After:
        code = frame.f_code
        function = code.co_filename, code.co_firstlineno, code.co_name

        def checked(guards: list[str] | None) -> None:
            emit_beside_log(
                "recompile",
                compile_id=current_compile_id(),
                stack=[*own_callers(), function],
                guards=[_guard_without_source(guard) for guard in (guards or ())[:_MOST_GUARDS]],
                static=not convert_frame.config.automatic_dynamic_shapes,
                compiled_at=compiled_at(),
            )

        return checked

    names = ("get_and_maybe_log_recompilation_reasons", "get_and_maybe_log_recompilation_reason")  # newer, older
    observe(subject, convert_frame, next(name for name in names if hasattr(convert_frame, name)), checking)


def without_source(message: str) -> str:
    """torch's messages quote the job's source and its strings, which may hold a secret."""
    return _STRING_CONSTANT.sub("'...'", _SOURCE_IN_STACK.sub(r"\1", message))


def _guard_without_source(guard: str) -> str:
    """A guard is `check  # source  # file:line in function`, and may have a stack on the lines below."""
    first, newline, stack = guard[:_LONGEST].partition("\n")
    check = _COMPARED_STRING.sub("'...'", first.partition(" # ")[0].rstrip())
    return check + "".join(_LINE_IN_COMMENT.findall(first)[-1:]) + newline + without_source(stack)


def report_graph_breaks(metric: Callable[[str], Any], all_breaks: list[Any]) -> None:
    """Reports the new breaks when a frame's compile ends. torch's list of them only grows, until a reset empties it."""
    start = len(all_breaks)
    while start and all_breaks[start - 1] is not _Reported.last_break:
        start -= 1
    breaks: dict[tuple[str, tuple[Any, ...]], None] = {}
    restarts = sorted(reason for reason in metric("restart_reasons") or () if not reason.startswith("<class"))
    for found in all_breaks[start:]:
        reason = restarts[0] if restarts and found.reason == "step_unsupported" else found.reason
        breaks[reason, tuple((each.filename, each.lineno, each.name) for each in found.user_stack)] = None
        _Reported.last_break = found
    if metric("fail_type") and "Unsupported" in metric("fail_type") and metric("fail_user_frame_filename"):
        where = metric("fail_user_frame_filename"), metric("fail_user_frame_lineno"), metric("co_name")
        breaks[metric("fail_reason"), (where,)] = None  # the whole frame is left uncompiled, as in a loop
    for reason, stack in breaks:
        emit_beside_log(
            "graph break",
            compile_id=str(metric("compile_id")),
            stack=[*own_callers(), *stack],
            reason=without_source(reason)[:_LONGEST],
            seconds=(metric("dynamo_time_before_restart_s") or 0) / len(breaks),
        )

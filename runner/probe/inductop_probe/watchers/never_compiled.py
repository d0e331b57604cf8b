"""Finds what the job's own code gave to `torch.compile`, and then ran eagerly.

A function that is never called is no fault, so each one is looked for on the job's stacks until Dynamo compiles it.
"""

from __future__ import annotations

import os
import sys

from ..hooks import observe
from ..records import emit, emit_beside_log
from ..system import getpid, monotonic
from ..threads import calls_by_thread, pause, start
from .compile_frames import is_the_jobs_own

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    Calls = list[tuple[CodeType, int]]  # innermost first

_SUBJECT = "what is never compiled"
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.001, 0.5
_PAUSE_SHARE = 0.03  # of the time since the latest call of torch.compile, so that a short job is seen too
_DYNAMO_WRAPPERS = ("compile_wrapper", "_fn")  # newer, older
_GENERATOR_FLAG = 0x20  # inspect.CO_GENERATOR
_SWITCHES = ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE")


class _Target:
    def __init__(self, given: Any, code: CodeType, compiled_at: tuple[str, int, str], *, in_place: bool) -> None:
        self.code = code
        self.compiled_at = compiled_at
        self.in_place = in_place  # by Module.compile()
        is_module = isinstance(given, sys.modules["torch"].nn.Module)
        self.name = type(given).__name__ if is_module or code.co_name == "__call__" else code.co_name
        self.methods = _methods(given.__class__) if is_module else ()
        self.submodules = _submodules(given) if is_module else {}
        self.seen_s = self.reported_s = 0.0


_waiting: dict[CodeType, _Target] = {}
_compiled: set[CodeType] = set()


class _Search:
    pid: int | None = None  # of the process whose thread is looking
    since = 0.0


def watch_inlining(subject: str, symbolic_convert: Any) -> None:
    """A function that is traced as part of its caller's graph is compiled, though its own wrapper never runs."""

    def inlining(_self: Any, _parent: Any, code: CodeType, *_: Any, **__: Any) -> None:
        note_compiled(code)

    observe(subject, symbolic_convert.InliningInstructionTranslator, "__init__", inlining)


def look_out_for(given: Any, compiled_at: tuple[str, int, str], *, in_place: bool) -> CodeType | None:
    """Returns its code, for `note_compiled`."""
    code = _code_of(given)
    if code and code not in _compiled:
        _waiting.setdefault(code, _Target(given, code, compiled_at, in_place=in_place))
        _Search.since = monotonic()
        if _Search.pid != getpid():
            _Search.pid = getpid()
            start(_SUBJECT, _search)
    return code


def note_compiled(code: CodeType | None) -> None:
    if target := code and _waiting.pop(code, None):
        _compiled.add(target.code)
        emit("compiled at last", name=target.name, compiled_at=target.compiled_at)


def is_dynamo_wrapper(code: CodeType) -> bool:
    return code.co_name in _DYNAMO_WRAPPERS and code.co_filename.endswith("_dynamo/eval_frame.py")


def _code_of(given: Any) -> CodeType | None:
    if isinstance(given, sys.modules["torch"].nn.Module):
        given = given.forward
    given = sys.modules["inspect"].unwrap(getattr(given, "func", given))  # `func` is a partial's
    return getattr(given, "__code__", None) or getattr(type(given).__call__, "__code__", None)


def _methods(module_class: type) -> set[CodeType]:
    """Those that torch did not define, such as `generate`."""
    own_classes = (each for each in module_class.__mro__ if not _is_torchs(each))
    functions = (value for each in own_classes for value in vars(each).values() if type(value) is type(_methods))
    return {code for function in functions if (code := _code_of(function)) and code.co_name != "__init__"}


def _submodules(module: Any) -> dict[CodeType, str]:
    """The name of each child, by its forward. torch's own classes are left out, since any model may run those."""
    children = ((name, child) for name, child in module._modules.items() if not _is_torchs(child.__class__))
    return {code: name for name, child in children if (code := _code_of(child))}


def _is_torchs(module_class: type) -> bool:
    return module_class.__module__.startswith(("torch.", "builtins"))


def _search() -> None:
    looked = monotonic()
    while pause(min(max((monotonic() - _Search.since) * _PAUSE_SHARE, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)):
        if not _waiting:
            _Search.pid = None
            # If the job added a target just then, go on, unless it has also started a new thread.
            if not _waiting or _Search.pid:
                return
            _Search.pid = getpid()
        stacks, before, looked = calls_by_thread().values(), looked, monotonic()
        for calls in stacks:
            for target in list(_waiting.values()):
                _look_for(target, calls, looked - before)


def _look_for(target: _Target, calls: Calls, seconds: float) -> None:
    """It is running if its code or a child's is on the stack, or one of its methods is calling an eager module."""
    codes = [code for code, _ in calls]
    module_call = next((depth for depth, code in enumerate(codes) if code.co_name == "_call_impl"), len(codes))
    own = [
        depth
        for depth, code in enumerate(codes)
        if code is target.code or code in target.submodules or (depth > module_call and code in target.methods)
    ]
    if not own or (target.code not in codes and any(map(is_dynamo_wrapper, codes[: own[0]]))):
        return
    target.seen_s += seconds
    if target.seen_s > 2 * target.reported_s:  # so a long run makes few records
        target.reported_s = target.seen_s
        entry, outside = codes[own[-1]], calls[own[-1] + 1 :]
        submodule = None if entry is target.code else target.submodules.get(entry)
        callers = ((code.co_filename, line, code.co_name) for code, line in outside)
        emit_beside_log(
            "ran eagerly",
            name=target.name,
            compiled_at=target.compiled_at,
            method=None if entry is target.code or submodule else entry.co_name,
            submodule=submodule,
            in_place=target.in_place,
            is_generator=bool(target.code.co_flags & _GENERATOR_FLAG),
            calls_forward=codes[own[0]] is target.code,
            wrapped=any(is_dynamo_wrapper(code) for code, _ in outside),
            switch=next((name for name in _SWITCHES if os.environ.get(name) == "1"), None),
            called_at=next((caller for caller in callers if is_the_jobs_own(caller[0])), None),
            seconds=round(target.seen_s, 3),
        )

"""Where a walk begins: the variables of the job's calls and modules, with the job's own before libraries'."""

from __future__ import annotations

import os
import sys

from .. import FILE_PREFIX
from ..system import get_ident, is_given_frame, reraise_if_the_jobs, torch_folder
from ..threads import current_frames, own_thread_ids

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Scope = tuple[str, dict[str, Any]]  # its name and its variables

_STANDARD_LIBRARY = os.__file__.rpartition("/")[0] + "/"
_GENERATED_NAME_LENGTH = 55  # Inductor names a module by a hash
_SCRIPT = sys.argv[0] if sys.argv and sys.argv[0].endswith(".py") else "the script"
_IS_FUNCTION = 0x1  # CO_OPTIMIZED
_BACKWARD = "_engine_run_backward"
_Module: Any = sys.modules["types"].ModuleType
# A lazy module would import itself if it were asked in the usual way.
_module_fields: Any = _Module.__dict__
_module_variables: Callable[[Any], dict[str, Any]] = _module_fields["__dict__"].__get__


def is_library(path: str) -> bool:
    if path.startswith("<"):
        return path not in ("<string>", "<stdin>")
    return _is_torchs(path) or path.startswith(_STANDARD_LIBRARY) or "-packages/" in path


def _is_torchs(path: str) -> bool:
    return path.startswith(torch_folder()) or len(path.rpartition("/")[2]) == _GENERATED_NAME_LENGTH


def can_read_other_threads() -> bool:
    """Without the GIL, reading the variables of a call that another thread is running can crash Python."""
    return getattr(sys, "_is_gil_enabled", lambda: True)()


def running_calls() -> list[list[FrameType]]:
    """Each of the job's threads, from its innermost call outwards.

    A frame that we hold keeps its tensors after it returns, and CUDA graphs fail if theirs live too long. So torch's
    own frames are taken only from the calling thread, which cannot return meanwhile.
    """
    stacks: list[list[FrameType]] = []
    ours = own_thread_ids()
    tops = current_frames()
    while tops:
        thread, frame = tops.popitem()
        stack: list[FrameType] = []
        while frame:
            path = frame.f_code.co_filename
            is_safe = thread == get_ident() or frame.f_code.co_name == _BACKWARD
            is_safe = is_safe or (can_read_other_threads() and not _is_torchs(path))
            if is_safe and thread not in ours and not path.startswith(FILE_PREFIX):
                stack.append(frame)
            frame = frame.f_back
        stacks.append(stack)
    return stacks


def failed_calls() -> list[list[FrameType]]:
    """The calls that the process's fatal exception passed through."""
    stack: list[FrameType] = []
    entry = getattr(sys, "last_traceback", None)
    while entry:
        stack.insert(0, entry.tb_frame)
        entry = entry.tb_next
    return [stack]


def is_in_backward(stacks: list[list[FrameType]]) -> bool:
    return any(frame.f_code.co_name == _BACKWARD for stack in stacks for frame in stack)


def has_entered_backward() -> bool:
    """Quick enough to ask at each step of a walk: it looks only at the innermost calls."""
    return any(top.f_code.co_name == _BACKWARD for top in current_frames().values())


def call_scopes(stacks: list[list[FrameType]]) -> tuple[list[Scope], list[Scope]]:
    """Those of the job's own functions, and those of libraries; the outermost first."""
    own: list[Scope] = []
    libraries: list[Scope] = []
    for stack in stacks:
        variables: dict[str, Any] = {}
        for frame in stack:
            code = frame.f_code
            if code.co_flags & _IS_FUNCTION and (code.co_name != _BACKWARD or can_read_other_threads()):
                variables = _variables(frame, variables)
                scopes = libraries if is_library(code.co_filename) else own
                scopes.insert(0, (f"{code.co_name}() in {_file_name(code.co_filename)}", variables))
    return own, libraries


def module_scopes(stacks: list[list[FrameType]]) -> tuple[list[Scope], list[Scope], list[Scope]]:
    """Those of the script, of the job's other modules, and of libraries."""
    script: list[Scope] = []
    own: list[Scope] = []
    libraries: list[Scope] = []
    # A script that runpy or a debugger runs has globals, but no module.
    namespaces = [frame.f_globals for stack in stacks for frame in reversed(stack)]
    namespaces += [_module_variables(each) for each in sys.modules.copy().values() if issubclass(type(each), _Module)]
    for variables in {id(each): each for each in namespaces if type(each) is dict}.values():
        path = variables.get("__file__")
        if variables.get("__name__") == "__main__":
            script.append((_file_name(path if type(path) is str else _SCRIPT), variables))  # at exit it has no file
        elif type(path) is str:
            scopes = libraries if is_library(path) else own
            scopes.append((_file_name(path), variables))
    return script, own, libraries


def is_jobs_module(name: Any) -> bool:
    module = sys.modules.get(name) if type(name) is str else None
    path = _module_variables(module).get("__file__") if issubclass(type(module), _Module) else None
    return module is sys.modules.get("__main__") or (type(path) is str and not is_library(path))


def _variables(frame: FrameType, callees_variables: dict[str, Any]) -> dict[str, Any]:
    """Before Python 3.13, reading `f_locals` fills a dict on the frame, which is then put back as it was.

    That dict would keep tensors alive, and it is the very one that the job has if it has called `locals()`.
    """
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    before = dict(_dict_on(frame))
    variables = dict(frame.f_locals)
    filled = _dict_on(frame)
    # A trace function is given the frame. When it returns, Python unbinds every variable that the dict lacks.
    if not is_given_frame(callees_variables, frame):
        filled.clear()
        filled.update(before)
    return variables


def _dict_on(frame: FrameType) -> dict[str, Any]:
    """The frame's `f_locals` field, read from CPython's own struct, since the attribute would refresh it."""
    ctypes: Any = sys.modules["ctypes"]
    fields, after_header = ctypes.POINTER(ctypes.py_object), id(frame) + object.__basicsize__
    try:
        if sys.version_info < (3, 11):
            return ctypes.cast(after_header, fields)[5]
        position = 3 if sys.version_info < (3, 12) else 5
        return ctypes.cast(after_header, ctypes.POINTER(fields))[1][position]  # in `f_frame`
    except ValueError:  # it is NULL
        reraise_if_the_jobs()
        return {}


def _file_name(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"{folder.rpartition('/')[2]}/{name}" if name == "__init__.py" else name

"""Reports, from inside a launched job, what its log never prints. docs/reference/probe.md describes it.

It runs in the job's own Python (3.9 or newer), where inductop need not be installed, so it uses the standard library
alone. `subjects.py` lists what it watches and answers.

This file loads the others, and keeps them out of the job's sight. They are never in `sys.modules`, where the job could
list, mock or drop them. Their code has no real file name, so coverage does not measure it. Dynamo is told to skip it.
"""

import _imp
import builtins
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, ModuleType
    from typing import Any

FILE_PREFIX = "<inductop_probe/"

FOLDER = __file__.rpartition("/")[0]
_SourceFileLoader: "Any" = sys.modules["_frozen_importlib_external"].SourceFileLoader  # importlib is slow to import
_rename_file: "Callable[[CodeType, str], None]" = vars(_imp)["_fix_co_filename"]
_this = sys.modules[__name__]
_modules: "dict[str, ModuleType]" = {"": _this}
_code: "list[CodeType]" = []
_code_hiders: "list[Callable[[CodeType], None]]" = []


def install() -> None:
    if os.environ.get("INDUCTOP_RUN"):
        for function in (load, hide_code_with, _hide, _import):
            _rename_file(function.__code__, f"{FILE_PREFIX}__init__.py>")
            _code.append(function.__code__)
        load("startup").start()


def load(name: str) -> "ModuleType":
    """A module of this package, such as "watchers.tables". Two threads may both run it, so it only defines things."""
    if name not in _modules:
        path = name.replace(".", "/") + ".py"
        code = _SourceFileLoader(name, f"{FOLDER}/{path}").get_code(name)
        # The hooks' frames lie among the job's own. A warning's stacklevel and logging do not count a frame whose
        # file name holds these words.
        remark = ", skipped like importlib._bootstrap" if name in ("hooks", "watchers.steps", "watchers.nan") else ""
        _rename_file(code, f"{FILE_PREFIX}{path}{remark}>")
        _code.append(code)
        _hide(code)
        module: ModuleType = type(sys)(f"{__name__}.{name}")
        vars(module)["__builtins__"] = _BUILTINS
        exec(code, vars(module))
        _modules.setdefault(name, module)
    return _modules[name]


def hide_code_with(hider: "Callable[[CodeType], None]") -> None:
    """Have it called with all of the probe's code, loaded already or later."""
    _code_hiders.append(hider)
    for code in _code:
        _hide(code)


def _hide(code: "CodeType") -> None:
    for hider in _code_hiders:
        hider(code)
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            _hide(constant)


def _import(name: str, scope: "Any" = None, local_scope: "Any" = None, wanted: "Any" = (), level: int = 0) -> "Any":
    """Serves `from .module import name` inside the package. `from . import module` is not supported."""
    if name == "__future__":  # the compiler has already acted on it, and importing it would slow each start
        return type(name, (), {"annotations": None})
    if not level:
        return _standard_import(name, scope, local_scope, wanted)
    package = scope["__name__"].split(".")[1:-level]
    return load(".".join([*package, name]).strip("."))


_standard_import = __import__
_BUILTINS = {**vars(builtins), "__import__": _import}  # a copy, which the job's mocks of open or print do not reach

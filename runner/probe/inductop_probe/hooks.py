"""Watches the job's calls and imports without disturbing them. No exception of the probe's may reach the job."""

from __future__ import annotations

import sys

from .records import emit
from .system import reraise_if_the_jobs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    After = Callable[[Any], None]

_gaps: set[str] = set()


def report_gap(subject: str, why: str) -> None:
    if subject not in _gaps:
        _gaps.add(subject)
        emit("gap", text=f"{subject}: {why}"[:300])


def safely(subject: str, action: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """A failure costs this subject alone, and the run names it."""
    try:
        return action(*arguments, **keywords)
    except Exception as error:
        reraise_if_the_jobs()
        report_gap(subject, f"not available from this version ({type(error).__name__}: {error})")
        return None


def observe(subject: str, owner: Any, name: str, before: Callable[..., After | None]) -> None:
    """Have `before` see each call's arguments. What it returns, if anything, is then called with the call's result."""
    from functools import wraps

    original = getattr(owner, name)

    @wraps(original)
    def observed(*arguments: Any, **keywords: Any) -> Any:
        after = safely(subject, before, *arguments, **keywords)
        result = None
        try:
            result = original(*arguments, **keywords)
            return result
        except BaseException as error:
            drop_our_frame(error)
            raise
        finally:
            if after:
                safely(subject, after, result)

    setattr(owner, name, staticmethod(observed) if isinstance(owner.__dict__.get(name), staticmethod) else observed)


def drop_our_frame(error: BaseException) -> None:
    """Takes the wrapper out of the traceback. Before Python 3.11, raising the error again puts it back."""
    BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)


def caller_variable(function: str, variable: str) -> Any:
    """A local variable of the nearest caller that has it: the only place where torch and Triton keep some things."""
    frame = sys._getframe()  # pyright: ignore[reportPrivateUsage]
    while frame := frame.f_back:
        if frame.f_code.co_name == function and variable in frame.f_locals:
            return frame.f_locals[variable]
    raise LookupError(f"no {variable} in {function}")


class ImportWatcher:
    """An entry for `sys.meta_path`. It calls `imported` once for each of these modules that the job imports."""

    def __init__(self, names: set[str], imported: Callable[[str, Any], None]) -> None:
        self._awaited = names
        self._imported = imported

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._awaited:
            return None
        later: list[Any] = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else []
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next((spec for spec in specs if spec), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _WatchedLoader(spec.loader, lambda module: self._notice(name, module))
        return spec

    def _notice(self, name: str, module: Any) -> None:
        if name in self._awaited:
            self._awaited.discard(name)
            self._imported(name, module)


class _WatchedLoader:
    def __init__(self, loader: Any, loaded: After) -> None:
        self._loader = loader
        self._loaded = loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        try:
            self._loader.exec_module(module)
        except BaseException as error:
            drop_our_frame(error)
            raise
        self._loaded(module)

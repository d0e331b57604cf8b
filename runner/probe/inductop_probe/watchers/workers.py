"""An exception that ends a worker of `multiprocessing`, which catches and prints it, so that no exit hook sees it."""

from __future__ import annotations

from ..hooks import observe
from ..processes import announce_change
from ..system import exc_info

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def watch(subject: str, module: Any) -> None:
    def starting(worker: Any, *_: Any, **__: Any) -> None:
        observe(subject, worker, "run", _running)

    observe(subject, module.BaseProcess, "_bootstrap", starting)


def _running() -> Callable[[Any], None]:
    handled_by_parent = exc_info()[1]  # when it forked inside an `except`

    def ran(_: Any) -> None:
        error = exc_info()[1]
        if isinstance(error, Exception) and error is not handled_by_parent:
            announce_change("worker died", exception=type(error).__name__)

    return ran

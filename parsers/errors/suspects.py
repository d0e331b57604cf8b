"""Which of several errors explains how a process ended."""

from ...model.incidents import Incident
from ...model.run import Run
from .chains import is_load_failure

_BUFFERED_LINES = 200  # about as many as Python holds back, and writes after a traceback


def starts_in(incident: Incident, *functions: str) -> bool:
    """Whether the outermost frame of one of its stacks is one of these functions."""
    stacks = (raised.frames for raised in incident.chain)
    return any(frames[0].function in functions for frames in stacks if frames)


def is_optional_import(incident: Incident) -> bool:
    cause = incident.cause
    return incident.caught and cause is not None and is_load_failure(cause)


def may_be_outlived(earlier: Incident, later: Incident) -> bool:
    """Whether the later error may show that the process got past the earlier."""
    if starts_in(earlier, "_bootstrap", "_bootstrap_inner"):
        return False  # a thread or a child process that died is often why its parent fails later
    return not is_alike(earlier, later)  # a handler may print an error and raise it again


def is_alike(first: Incident, second: Incident) -> bool:
    """Whether they may be the same exception. RuntimeError is too common a name to show that by itself."""
    if first.cause is None or second.cause is None or first.cause.short_name != second.cause.short_name:
        return False
    return first.cause.short_name != "RuntimeError" or first.cause.message[:20] == second.cause.message[:20]


def wrongly_survived(run: Run, last_line: int) -> Incident | None:
    """The last traceback of a job that failed, if it was taken for survived.

    The output after it was then only held in a buffer, or came from another rank.
    """
    last = next((i for i in reversed(run.incidents) if i.kind != "launcher" and i.fate != "harmless"), None)
    if last is None or last.fate != "survived" or last.cause is None or last.ended_process or run.suites:
        return None
    if not last.caught:
        return last
    # A handler around a whole program prints the error and exits.
    gave_up = starts_in(last, "main") and last_line - last.cause.line < _BUFFERED_LINES
    return last if gave_up and not is_optional_import(last) else None

"""Starts the probe in a process, follows it through forks and to its exit, and loads each subject when it is due."""

from __future__ import annotations

import _thread
import atexit
import os
import sys

from . import FOLDER, load
from .hooks import ImportWatcher, safely
from .processes import announce, announce_leaving
from .records import RECORDS, emit
from .requests import Refused, Request, listen
from .subjects import ANSWERS, WATCHERS
from .system import reraise_if_the_jobs
from .threads import FORKS_WARN, mute_fork_warning, reset, stop_all, warn_of_the_jobs_threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start() -> None:
    if "coverage" in sys.modules:
        safely("hiding from coverage", _withdraw_from_coverage)
    in_subinterpreter = not getattr(_thread, "_is_main_interpreter", lambda: True)()
    # Another copy of the probe is loaded when one installation of inductop runs another.
    has_probe = any(type(finder).__module__ == ImportWatcher.__module__ for finder in sys.meta_path)
    if in_subinterpreter or has_probe:
        return
    sys.meta_path.insert(0, ImportWatcher(set(WATCHERS), _watch))
    safely("a live view of the output", _flush_each_line)
    if not os.path.exists(RECORDS):  # noqa: PTH110
        emit("versions", versions={"python": sys.version.split()[0]})
    _join_the_run(forked=False)
    if _is_run_by_a_script() and (save_exit_code := safely("exit codes", load("scripts").announce_command)):
        atexit.register(safely, "exit codes", save_exit_code)
    atexit.register(_leave_the_run)  # before any of the job's, so it runs after them
    os.register_at_fork(after_in_child=_after_fork_in_child)
    if FORKS_WARN:
        os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent)


def _withdraw_from_coverage() -> None:
    """In a subprocess coverage starts before us, and has met the two files that Python loaded by their real names."""
    ours = os.path.dirname(os.path.realpath(FOLDER)) + "/"  # noqa: PTH120
    for measurement in sys.modules["coverage"].Coverage._instances:
        measured = measurement._collector.data
        for path in [path for path in measured if path.startswith(ours)]:
            del measured[path]


def _flush_each_line() -> None:
    """Python holds back 8 KiB of what it prints into a pipe. PYTHONUNBUFFERED is no cure: it cuts and mixes lines."""
    stdout: Any = sys.stdout
    if stdout and not stdout.seekable():  # what goes straight to a file is not ours to watch
        stdout.reconfigure(line_buffering=True)


def _is_run_by_a_script() -> bool:
    """Or by any other program that is not Python. inductop is one, and knows how its own child ends."""
    try:
        return not os.readlink(f"/proc/{os.getppid()}/exe").rpartition("/")[2].startswith("python")  # noqa: PTH115
    except OSError as error:
        reraise_if_the_jobs()
        return isinstance(error, PermissionError)  # another user's, such as slurmstepd


def _watch(name: str, module: Any) -> None:
    for subject, function in WATCHERS[name].items():
        safely(subject, _call, function, subject, module)


def _answer(subject: str, request: Request) -> None:
    if subject not in ANSWERS:
        raise Refused("the job was launched by an older inductop, which cannot answer this")
    _call(ANSWERS[subject], request)


def _call(function: str, *arguments: Any) -> None:
    file, _, name = function.partition(".")
    getattr(load(f"watchers.{file}"), name)(*arguments)


def _join_the_run(*, forked: bool) -> None:
    reset()
    safely("requests", listen, _answer)
    safely("requests", announce, forked=forked)  # after listening, so that it can be asked at once


def _leave_the_run() -> None:
    stop_all()
    safely("exits", announce_leaving)


def _before_fork() -> None:
    if not _is_about_to_exec():
        safely("forks", mute_fork_warning)


def _after_fork_in_parent() -> None:
    if not _is_about_to_exec():
        safely("forks", warn_of_the_jobs_threads, stacklevel=2)


def _after_fork_in_child() -> None:
    if not _is_about_to_exec():
        _join_the_run(forked=True)


def _is_about_to_exec() -> bool:
    """`subprocess` runs the fork's hooks when it has a `preexec_fn`, which may need to be the only thread."""
    forker = sys._getframe(1).f_back  # pyright: ignore[reportPrivateUsage]
    return forker is not None and forker.f_code.co_name == "_execute_child"

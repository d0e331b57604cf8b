"""Whose ending a job's exit code tells, and which of its other Pythons matter."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from .job import Command, Job
from .requests import Process, ProcessId
from .run import Run

_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "busybox", "fish", "make", "xargs", "parallel")
_PYTHON = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|pytest|.*\.py")
_TEST_RUNNERS = ("pytest", "py.test", "unittest")


def runs_one_program(job: Job) -> bool:
    """Whether its exit code is a Python program's own. A script's is only that of its last command."""
    if any(not command.silent and _is_run_by_jobs_shell(command, job) for command in job.commands.values()):
        return False  # as in `./wrapper python train.py`
    names = [PurePath(word).name for word in job.command]
    for name in names:
        if _is_shell(name):
            return False
        if _PYTHON.fullmatch(name):
            return True
    return False


def is_script_command(process: Process, run: Run, job: Job) -> bool:
    """Whether the job's script started it, and not a test, a daemon such as Ray's, or a Python that waits for it."""
    command = job.commands.get(process.id)
    if command is None or is_tests_child(process, run, job):
        return False
    parent = command.programs[0] if command.programs else ""
    if _is_shell(parent):
        return True
    if job.pid in command.ancestors:
        return not any(_python_ancestors(process, run, job))
    # Slurm started it, or it was orphaned at once, as by `(python a.py &)`.
    return parent in ("slurmstepd", "systemd") or len(command.ancestors) == 1


def is_tests_child(process: Process, run: Run, job: Job) -> bool:
    """A test may well expect its child to fail."""
    return any(is_test_runner(each, job) for each in _python_ancestors(process, run, job))


def is_test_runner(process: Process, job: Job) -> bool:
    return process.name in _TEST_RUNNERS or process.id in job.test_runners


def is_silent_check(process: Process, run: Run, job: Job) -> bool:
    """A `python -c` whose exit code answers a question, such as whether there is a GPU."""
    if process.name != "-c":
        return False
    command = job.commands.get(process.id)
    return command.silent if command else any(_python_ancestors(process, run, job))


def _is_run_by_jobs_shell(command: Command, job: Job) -> bool:
    """With no Python between the two."""
    if job.pid not in command.ancestors:
        return False
    programs = command.programs[: command.ancestors.index(job.pid) + 1]
    return any(map(_is_shell, programs)) and not any(map(_PYTHON.fullmatch, programs))


def _is_shell(name: str) -> bool:
    return name in _SHELLS or name.endswith(".sh")


def _python_ancestors(process: Process, run: Run, job: Job) -> Iterator[Process]:
    """Nearest first. A Python that started later does not count: it is the shell, which has since run `exec`."""
    while True:
        command = job.commands.get(process.id)
        pids = command.ancestors if command else (process.parent or 0,)
        known = (run.requests.processes.get(ProcessId(process.id.host, pid)) for pid in pids)
        parent = next((each for each in known if each and (each.started or 0) < (process.started or 0)), None)
        if parent is None:
            return
        yield parent
        process = parent

"""Why a launched job that exited with code 0 may still not have succeeded: its record or its script is not whole."""

import signal
from collections.abc import Iterator

from ..model.commands import is_script_command, is_silent_check, is_test_runner, is_tests_child, runs_one_program
from ..model.job import Job
from ..model.requests import Process, ProcessId
from ..model.run import Run
from .retries import retries
from .units import size

_ENDED_BY_SIGTERM = (-signal.SIGTERM, 128 + signal.SIGTERM)
_TESTS_FAILED = 1  # the exit code of pytest and unittest
_LOOK_S = 0.3  # the recorder looks at a script's Pythons more often than this


def why_unproven(run: Run) -> str | None:
    """The first reason that a job cannot be called a pass, whatever its exit code."""
    if run.job is None:
        return None
    return next(recording_losses(run.job), None) or next(_script_failures(run, run.job), None)


def recording_losses(job: Job) -> Iterator[str]:
    yield from job.missing
    if job.gap:
        why = "its disk is short of room" if job.gap.is_disk_short else "INDUCTOP_MAX_RUN_SIZE limits a saved run"
        yield f"{size(job.gap.size)} in the middle of the output was not saved: {why}"
    if job.records_paused:
        yield "some samples and records were not saved, for lack of room"


def _script_failures(run: Run, job: Job) -> Iterator[str]:
    if job.ending is None or runs_one_program(job):
        return
    processes = run.requests.processes
    excused = _runners_whose_tests_passed_later(run, job)
    for process in processes.values():
        # A death by an exception is an incident, and is judged as one.
        if is_script_command(process, run, job) and not (process.death or is_silent_check(process, run, job)):
            how = _how_it_failed(process, run, job)
            if how and process.id not in excused and not _was_tried_again(process, run, job):
                yield f"{_name(process)} {how}; exit code 0 is only the script's"
    if not job.commands and (process := _last_if_vanished(run, job)):
        yield f"{process.name} never reached its exit, so it may have been killed; exit code 0 is only the shell's"
    logged = {raised.short_name for incident in run.incidents for raised in incident.chain} if job.dead_workers else ()
    for process_id, exception in job.dead_workers.items():
        if exception not in logged and (worker := processes.get(process_id)) and not is_tests_child(worker, run, job):
            yield f"a multiprocessing worker died of {exception}, and its traceback is not in the log"


def _runners_whose_tests_passed_later(run: Run, job: Job) -> list[ProcessId]:
    """As in `pytest || pytest --lf`. None is excused if more failed than the log has recovered suites."""
    runners = (each.id for each in run.requests.processes.values() if is_test_runner(each, job))
    failed = [each for each in runners if each in job.commands and job.commands[each].status == _TESTS_FAILED]
    return failed if failed and len(failed) <= len(retries(run.suites).recovered) else []


def _how_it_failed(process: Process, run: Run, job: Job) -> str | None:
    command = job.commands[process.id]
    status = command.status
    if status is None:
        if process.left or (command.in_background and _seems_a_helper(process, run, job)):
            return None
        return "never reached its exit, so it may have been killed"
    if status in (0, -signal.SIGPIPE):
        return None
    # `timeout` and a subshell hide from a Python that it is in the background.
    was_ended_by_script = status in _ENDED_BY_SIGTERM and command.script_kills
    if was_ended_by_script and (command.in_background or _outlived_a_foreground_python(process, run, job)):
        return None
    if status > 0:
        return f"exited with code {status}"
    return f"was killed by {next((each.name for each in signal.Signals if each == -status), f'signal {-status}')}"


def _seems_a_helper(process: Process, run: Run, job: Job) -> bool:
    """For a Python in the background whose signal is unknown."""
    command = job.commands[process.id]
    if command.seen_alive is None:  # it was gone before the recorder's next look
        return command.silent
    return _outlived_a_foreground_python(process, run, job)


def _outlived_a_foreground_python(process: Process, run: Run, job: Job) -> bool:
    gone = process.left or (job.commands[process.id].seen_alive or 0) + _LOOK_S
    for other in run.requests.processes.values():
        its = job.commands.get(other.id)
        in_foreground = not its.in_background if its else other.id.pid == job.pid
        if in_foreground and other.left and (process.started or 0) < other.left < gone:
            return True
    return False


def _was_tried_again(failed: Process, run: Run, job: Job) -> bool:
    """Whether the script tried the same command again. If that failed too, it is reported in its turn."""
    command = job.commands[failed.id]
    last_seen = max(failed.started or 0, failed.left or 0, command.seen_alive or 0)
    return any(
        (later.command, later.forked) == (failed.command, False)
        and job.commands.get(later.id, command).environment == command.environment  # not SEED=2 after SEED=1
        and (later.started or 0) > last_seen
        for later in run.requests.processes.values()
    )


def _last_if_vanished(run: Run, job: Job) -> Process | None:
    """The job's last Python, if it never reached its exit. For runs without /proc, or saved before 0.3."""
    processes = run.requests.processes
    own = (
        process
        for process in processes.values()
        if process.started and not process.forked and (process.id.host, process.parent) not in processes
    )
    last = max(own, key=lambda process: process.started or 0, default=None)
    if last is None or last.id.pid == job.pid or not last.name.endswith(".py"):  # mypy skips its exit on purpose
        return None
    return last if last.left is None else None


def _name(process: Process) -> str:
    return f"python {process.name}" if process.name in ("-c", "-") else process.name or "python"

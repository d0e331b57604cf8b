"""Evidence on errors from outside their own log: how the job and its processes ended, and what the other logs hold."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from ...model.commands import is_script_command, is_silent_check, is_tests_child, runs_one_program
from ...model.incidents import Incident, Raised
from ...model.job import Job
from ...model.place import Place
from ...model.requests import Death, Process
from ...model.run import Run
from ...model.text import printable
from .chains import IMPORT_ERRORS, choose_cause
from .pending import is_open

_ATTEMPT = re.compile(r"(.*)attempt_(\d+)/\d+/[^/]+$")
_OUTLIVED_AFTER_S = 30
_COMPARED_CHARACTERS = 100


def disproved_by_success(run: Run, job: Job) -> list[Incident]:
    """The errors that a job which exited with 0 must have got past."""
    errors = [incident for incident in run.incidents if is_open(incident) and incident.kind != "benchmark"]
    if not run.suites and any(_shows_broken_context(incident) for incident in errors):
        errors = [incident for incident in errors if not incident.is_gpu_fault]
    return [incident for incident in errors if _is_disproved_by_success(incident, run, job)]


def _shows_broken_context(incident: Incident) -> bool:
    """A harness that catches every error exits with 0, though all its candidates after a GPU fault have failed."""
    is_caught_fault = incident.fate == "fatal" and incident.caught and incident.is_gpu_fault
    return is_caught_fault and (incident.after_gpu_fault or incident.event == "broken context")


def _is_disproved_by_success(incident: Incident, run: Run, job: Job) -> bool:
    if not incident.ended_process:
        return incident.caught or runs_one_program(job) or not incident.is_gpu_fault
    if runs_one_program(job) and any(suite.ok for suite in run.suites):
        return True  # a test's child
    if not incident.frames or incident.frames[0].function != "<module>":
        return False
    # A handler at a script's top level prints the same traceback as its death would.
    script = PurePath(incident.frames[0].path).name
    own = [process for process in run.requests.processes.values() if process.name == script and not process.forked]
    if len({process.command for process in own}) == 1 and all(process.left and not process.death for process in own):
        return True  # if the script ran with several commands, one may have failed, and the shell ignored that
    named = [PurePath(word).name for word in job.command if word.endswith(".py")]
    return runs_one_program(job) and (not named or script in named)


def before_last_restart(run: Run) -> list[Incident]:
    """For a job that succeeded: torchrun reported these failures and never gave up, so it started its workers again."""
    if any(incident.cause and incident.cause.short_name == "ChildFailedError" for incident in run.incidents):
        return []
    reports = [i.place.line for i in run.incidents if i.event == "torchrun report"]
    return [incident for incident in run.incidents if incident.place.line <= reports[-1]] if reports else []


def known_deaths(run: Run, job: Job) -> Iterator[tuple[Incident, bool]]:
    """The errors that the probe saw a process die of, and whether the job got past each.

    One that the log lacks is added to the Run.
    """
    restarted = {id(incident) for incident in before_last_restart(run)}
    for process, incident in _dead_processes(run):
        if incident is None and (incident := _unlogged_death(process, run, job)):
            run.keep_incident(incident)
        if incident and incident.fate != "test":
            was_outlived = id(incident) in restarted or (incident.ended_process and bool(run.suites))
            is_excused = _was_run_again(process, run) or is_tests_child(process, run, job)
            yield incident, (incident.fate == "survived" and was_outlived) or is_excused


def _dead_processes(run: Run) -> Iterator[tuple[Process, Incident | None]]:
    """Each process that the probe saw die of an exception, with its traceback if the log has it."""
    processes = run.requests.processes.values()
    dead = [(process, process.death) for process in processes if process.death and not _tested_for_module(process)]
    if not dead:
        return
    by_name: dict[str, list[Incident]] = {}
    for incident in run.incidents:
        for name in {raised.short_name for raised in incident.chain}:
            by_name.setdefault(name, []).append(incident)
    for process, death in dead:
        alike = by_name.get(death.exception, [])
        own = (
            incident for incident in alike if _says_the_same(incident, death) and _may_be_printed_by(process, incident)
        )
        nearest = min(
            own,
            key=lambda incident: (not incident.ended_process, abs(incident.cause_place.line - death.line)),
            default=None,
        )
        if nearest:
            alike[:] = [incident for incident in alike if incident is not nearest]
        yield process, nearest


def _may_be_printed_by(process: Process, incident: Incident) -> bool:
    frames = incident.chain[-1].frames
    if not frames or frames[0].function != "<module>":
        return process.name != "-c"
    script = PurePath(frames[0].path).name
    return process.name == ("-c" if script == "<string>" else script)


def _says_the_same(incident: Incident, death: Death) -> bool:
    opening = death.message[:_COMPARED_CHARACTERS].split()
    first_lines = (printable(raised.message.partition("\n")[0]) for raised in incident.chain)
    return any(text[:_COMPARED_CHARACTERS].split() == opening for text in first_lines)


def _tested_for_module(process: Process) -> bool:
    """`python -c "import apex"` is how a script asks whether a module is installed."""
    return process.name == "-c" and process.death is not None and process.death.exception in IMPORT_ERRORS


def _unlogged_death(process: Process, run: Run, job: Job) -> Incident | None:
    """An error for a script's command whose output went elsewhere."""
    if not process.death or runs_one_program(job) or (run.suites and not is_script_command(process, run, job)):
        return None
    if is_tests_child(process, run, job) or is_silent_check(process, run, job):
        return None
    exception, message, line = process.death
    line = max(1, line)
    incident = Incident(Place(0, line, process.rank), "traceback", chain=[Raised(exception, message, line)])
    incident.title = f"{process.name} died of it, and its traceback is not in the log"
    choose_cause(incident)
    return incident


def _was_run_again(dead: Process, run: Run) -> bool:
    """Whether the same command started after it, and ended with no exception."""
    return any(
        (later.command, later.rank, later.forked) == (dead.command, dead.rank, False)
        and (later.started or 0) >= (dead.left or 0)
        and later.left is not None
        and later.death is None
        for later in run.requests.processes.values()
    )


def of_earlier_attempts(run: Run) -> list[Incident]:
    """torchrun's --log-dir has a folder for each time that it started its workers."""
    attempts = {index: found for index, source in enumerate(run.sources) if (found := _ATTEMPT.match(source.name))}
    last: dict[str, int] = {}
    for found in attempts.values():
        last[found[1]] = max(last.get(found[1], 0), int(found[2]))
    earlier = {index for index, found in attempts.items() if int(found[2]) < last[found[1]]}
    return [incident for incident in run.incidents if incident.place.source in earlier] if earlier else []


def outlived_in_another_log(run: Run) -> Iterator[Incident]:
    """A rank's steps go to its stdout file, and an error that it caught to its stderr file."""
    fatal = [incident for incident in run.incidents if incident.fate == "fatal"]
    if any(incident.kind == "launcher" for incident in fatal):
        return
    for incident in fatal:
        if incident.caught and not incident.is_gpu_fault and incident.place.rank is not None:
            output = run.ranks.get(incident.place.rank)
            stopped = run.sources[incident.place.source].modified
            if output and output.written and stopped and output.written > stopped + _OUTLIVED_AFTER_S:
                yield incident

"""Did the run fail, and which failure brought it down?"""

from enum import IntEnum
from typing import Literal, NamedTuple

from ..model.incidents import Event, Incident
from ..model.job import Ending, Job
from ..model.run import Run
from ..model.suites import Suite
from .launches import of_last_crashed_launch
from .nans import has_fatal_nan
from .retries import failing_suites
from .steps.divergence import divergence
from .steps.ending import stops_short
from .stuck import Stuck, hang_behind
from .unfinished import why_unproven

Status = Literal["failed", "incomplete", "passed", "no-failure-seen"]

EXIT_CODES: dict[Status, int] = {"passed": 0, "no-failure-seen": 0, "failed": 1, "incomplete": 3}

_CTRL_C_EXIT_CODE = 130
_OF_A_RANK_THAT_WAITED: tuple[Event, ...] = ("collective timeout", "lost peer")


class _Tier(IntEnum):
    """How likely a fatal error is to be the root cause, the likeliest first."""

    OWN_ERROR = 0
    LAUNCHER_WITH_NEWS = 1  # it tells of a failure that no process printed
    SECONDARY = 2
    CONSEQUENCE = 3
    LAUNCHER_REPEATING = 4
    SHUTDOWN = 5


class Verdict(NamedTuple):
    status: Status
    crash: Incident | None = None  # what brought the run down, as against failing a test
    first_test_failure: Incident | None = None
    culprit: int | None = None  # the rank that failed first
    suspects: tuple[int, ...] = ()  # when the only errors are consequences: the ranks that printed none
    interruption: Incident | None = None  # Ctrl-C
    hang: Stuck | None = None  # the collective that the culprit never reached, where the probe saw that

    @property
    def root_cause(self) -> Incident | None:
        """None for a failed run when only an exit code or a test mark says so."""
        return self.crash or self.first_test_failure


def judge(run: Run) -> Verdict:
    job = run.job
    ending = job.ending if job else None
    fatal = of_last_crashed_launch(run, [incident for incident in run.incidents if incident.fate == "fatal"])
    interruption = next((incident for incident in fatal if incident.role == "ctrl-c"), None)
    stopped = interruption is not None or (ending is not None and _was_stopped(run, ending))
    if stopped:
        stop = interruption or next((incident for incident in fatal if incident.event == "terminated"), None)
        fatal = [incident for incident in fatal if not _comes_of_stopping(incident, stop)]
    failing = failing_suites(run)
    diverged = divergence(run)
    has_nan = (diverged and diverged.fatal) or has_fatal_nan(run)
    if fatal or failing or has_nan or (ending and ending.code != 0 and not stopped):
        test_failure = next((f.incident for suite in failing for f in suite.failures if f.incident), None)
        return _blame(run, fatal, test_failure, tests_failed=bool(failing))
    unresolved = ending is None and any(incident.fate == "unknown" for incident in run.incidents)
    cut_short = _is_cut_short(job) if job else run.lines == 0 or stops_short(run)
    if stopped or unresolved or cut_short or open_suite(run) or why_unproven(run) or run.partial:
        with_stack = (incident for incident in run.incidents if incident.role == "ctrl-c" and incident.user_frame)
        return Verdict("incomplete", interruption=interruption and next(with_stack, interruption))
    return Verdict("passed" if ending or any(suite.ok for suite in run.suites) else "no-failure-seen")


def open_suite(run: Run) -> Suite | None:
    """The first that did not get to its end."""
    succeeded = bool(run.job and run.job.ending and run.job.ending.code == 0)
    return next(
        (suite for suite in run.suites if suite.note or not (suite.finished or (suite.all_ran and succeeded))), None
    )


def _is_cut_short(job: Job) -> bool:
    return job.ending is None or job.ending.cancelled_by is not None or job.trouble is not None


def _was_stopped(run: Run, ending: Ending) -> bool:
    if ending.stopped or ending.signal == "SIGINT" or ending.code == _CTRL_C_EXIT_CODE:
        return True
    return ending.code == 2 and any(suite.interrupted for suite in run.suites)  # as pytest exits on Ctrl-C


def _comes_of_stopping(incident: Incident, stop: Incident | None) -> bool:
    """`stop` is the line that tells of it, if the log has one."""
    if incident.role == "ctrl-c":
        return True
    is_earlier = (
        stop is not None and incident.place.source == stop.place.source and incident.place.line < stop.place.line
    )
    message = incident.cause.message.lower() if incident.cause else ""
    if is_earlier and (incident.event in _OF_A_RANK_THAT_WAITED or "timeout" in message or "timed out" in message):
        return False  # the job had hung
    if stop is None or stop.role != "ctrl-c":
        return incident.is_consequence or incident.kind == "launcher"
    return incident.is_consequence or (incident.is_secondary and not is_earlier)


def _blame(run: Run, fatal: list[Incident], test_failure: Incident | None, *, tests_failed: bool) -> Verdict:
    blamed = next((incident.blames for incident in fatal if incident.blames is not None), None)
    crash = _first_cause(run, fatal, blamed)
    if crash and crash.kind == "launcher" and crash.is_consequence and tests_failed:
        crash = None  # the exit code only repeats what the tests said
    if (hang := hang_behind(run, crash)) and hang.ranks:
        return Verdict("failed", crash, test_failure, hang.ranks[0], hang=hang)
    cause = crash or test_failure
    if cause and cause.kind == "launcher":
        return Verdict("failed", crash, test_failure, _rank_named(cause, blamed))
    rank = cause.place.rank if cause else None
    if cause and rank is None:  # a hook may print the same traceback again, with its rank
        rank = next((i.place.rank for i in fatal if i.place.rank is not None and _alike(i, cause)), None)
    if crash and crash.is_consequence and rank is not None and (silent := _silent_ranks(run, fatal)):
        # The ranks that reported it only lost a peer. If a launcher lists just one silent rank, that is the peer.
        is_sure = len(silent) == 1 and silent[0] in ranks_listed(fatal)
        return Verdict("failed", crash, test_failure, silent[0] if is_sure else None, silent)
    waited = {incident.place.rank for incident in fatal if incident.event in _OF_A_RANK_THAT_WAITED}
    if crash and crash.event in _OF_A_RANK_THAT_WAITED and len(waited - {None}) <= 1:
        return Verdict("failed", crash, test_failure)  # one rank waited, and the log does not show for which other
    return Verdict("failed", crash, test_failure, blamed if rank is None else rank)


def _rank_named(report: Incident, blamed: int | None) -> int | None:
    """A time limit is no rank's fault, but a launcher's summary is about the rank that it named."""
    if report.blames is not None:
        return report.blames
    return blamed if report.cause and report.cause.short_name == "ChildFailedError" else None


def ranks_listed(incidents: list[Incident]) -> set[int]:
    """Those that a launcher says ended along with the first to fail."""
    return {rank for incident in incidents if incident.fate == "fatal" for rank in incident.also_ended}


def ranks_probed(run: Run) -> set[int]:
    """Those that the probe saw join a process group."""
    processes = run.requests.processes.values()
    return {process.rank for process in processes if process.joined and process.rank is not None}


def _silent_ranks(run: Run, fatal: list[Incident]) -> tuple[int, ...]:
    known = {*run.ranks, *ranks_listed(fatal), *ranks_probed(run)}
    return tuple(sorted(known - {incident.place.rank for incident in fatal if incident.kind != "launcher"}))


def _alike(first: Incident, second: Incident) -> bool:
    return first.kind != "launcher" and bool(first.cause and second.cause and first.cause[:2] == second.cause[:2])


def _first_cause(run: Run, fatal: list[Incident], blamed: int | None) -> Incident | None:
    """The earliest error of the lowest tier."""
    ranks_with_errors = {incident.place.rank for incident in fatal if incident.kind != "launcher"}
    is_kill_explained = any(incident.event in ("oom kill", "slurm oom kill") for incident in fatal)
    is_fault_raised = any(incident.is_gpu_fault and incident.kind != "device" for incident in fatal)

    def tier(incident: Incident) -> _Tier:
        if incident.is_secondary or (is_kill_explained and incident.cause and incident.cause.name == "SIGKILL"):
            return _Tier.SHUTDOWN if incident.is_consequence else _Tier.SECONDARY
        if incident.kind != "launcher":
            return _Tier.CONSEQUENCE if incident.is_consequence else _Tier.OWN_ERROR
        # A rank that was killed or just exited prints nothing, and the others only report losing it.
        is_silent = incident.blames is not None and ranks_with_errors.isdisjoint((incident.blames, None))
        says_more = not incident.is_consequence and (
            incident.blames is None or incident.blames not in ranks_with_errors
        )
        return _Tier.LAUNCHER_WITH_NEWS if is_silent or says_more else _Tier.LAUNCHER_REPEATING

    def suspicion(incident: Incident) -> tuple[int, bool, bool, float]:
        # Lines in different files have no order, so the file that stopped growing first is taken to have failed first.
        elsewhere = len(run.sources) > 1 and blamed is not None and incident.place.rank not in (blamed, None)
        # An exception that names the GPU's fault is preferred to the driver's own line, since it has a stack.
        is_told_better = incident.kind == "device" and is_fault_raised
        return tier(incident), is_told_better, elsewhere, run.sources[incident.place.source].modified or 0

    return min(fatal, key=suspicion, default=None)

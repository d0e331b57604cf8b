"""Did the run fail, and which failure brought it down?"""

from typing import Literal, NamedTuple

from .incidents import Incident
from .run import Run

Status = Literal["failed", "incomplete", "passed", "no-failure-seen"]

EXIT_CODES: dict[Status, int] = {"passed": 0, "no-failure-seen": 0, "failed": 1, "incomplete": 3}


class Verdict(NamedTuple):
    status: Status
    crash: Incident | None = None  # what brought the run down, as against failing a test
    first_test_failure: Incident | None = None

    @property
    def root_cause(self) -> Incident | None:
        """None for a failed run when only an exit code or a test mark says so."""
        return self.crash or self.first_test_failure

    @property
    def culprit(self) -> int | None:
        """The rank that failed first."""
        cause = self.root_cause
        if cause is None:
            return None
        return cause.place.rank if cause.blames is None else cause.blames


def judge(run: Run) -> Verdict:
    job = run.job
    ending = job.ending if job else None
    crash = _crash(run)
    failing = [suite for suite in run.suites if suite.failing]
    test_failure = next((f.incident for suite in failing for f in suite.failures if f.incident), None)
    if crash and crash.kind == "launcher" and test_failure:
        crash = None  # the exit code only repeats what the tests said
    if crash or failing or (ending and ending.code != 0 and not ending.stopped):
        return Verdict("failed", crash, test_failure)
    unresolved = ending is None and any(incident.fate == "unknown" for incident in run.incidents)
    job_cut_short = job is not None and (ending is None or ending.stopped or job.trouble is not None)
    if unresolved or job_cut_short or any(not suite.finished or suite.note for suite in run.suites):
        return Verdict("incomplete")
    return Verdict("passed" if ending or any(suite.ok for suite in run.suites) else "no-failure-seen")


def _crash(run: Run) -> Incident | None:
    fatal = [incident for incident in run.incidents if incident.fate == "fatal"]
    blamed = next((incident.blames for incident in fatal if incident.blames is not None), None)

    def suspicion(incident: Incident) -> tuple[bool, bool, bool, bool, float]:
        # Between files nothing orders lines, but the first process to die is the first to stop writing.
        stopped_writing = run.sources[incident.place.source].modified or 0
        someone_else = blamed is not None and incident.place.rank not in (blamed, None)
        return incident.kind == "launcher", incident.echo, not incident.poison, someone_else, stopped_writing

    return min(fatal, key=suspicion, default=None)

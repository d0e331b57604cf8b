"""Whether a job has ended or needs a person. People end jobs on this word, so whatever may mend itself is let be."""

from typing import Literal, NamedTuple

from ..model.commands import runs_one_program
from ..model.job import Job
from ..model.run import Run
from .steps.divergence import divergence
from .steps.trainings import training_of
from .stuck import explaining_round
from .verdict import Verdict, judge

Reason = Literal["ended", "crash", "nan", "prompt", "hang"]

_SETTLING_S = 15.0  # a launcher that restarts a job, or a script that goes on, shows life within this time
_SETTLING_UNSEEN_S = 60.0  # where its processes cannot be seen, only their output can show it


class ProcessActivity(NamedTuple):
    """What this machine shows of the job's processes. Times are Unix times."""

    last_busy: float  # when one last used the CPU or moved data, other than by spinning in a collective
    newest_start: float  # when the youngest was started


def attention(run: Run, activity: ProcessActivity | None, now: float, hang_s: float) -> Reason | None:
    """For a job that is not known to have exited. `activity` is None if its processes cannot be seen from here."""
    job, verdict, diverged = run.job, judge(run), divergence(run)
    if job and job.prompt:
        return "prompt"
    if diverged and diverged.fatal:
        return "nan"
    if job and job.pulse:
        now = job.pulse.time  # the job's own clock, which stands still while a scheduler has it suspended
    last_output = _last_output(run)
    still_s = now - max(last_output, _last_work(run, activity))
    crash = verdict.crash
    if still_s >= hang_s:
        if crash:
            return "crash"
        return "ended" if job is None and _says_it_ended(run, verdict) else "hang"
    if still_s < (_SETTLING_S if activity or job else _SETTLING_UNSEEN_S) or _may_go_on(run, activity, last_output):
        return None
    if crash:
        return None if crash.caught else "crash"
    return "ended" if job is None and _says_it_ended(run, verdict) else None


def spinning_pids(run: Run) -> set[int]:
    """Those of ranks that wait in a collective. Under NCCL they keep a core and the GPU busy."""
    found = explaining_round(run)
    waiting = {rank for wait in found.waits for rank in wait.waiting} if found else set[int]()
    return {process.id.pid for process in run.requests.processes.values() if process.joined and process.rank in waiting}


def _last_output(run: Run) -> float:
    if job := run.job:
        return job.pulse.last_output if job.pulse else job.started
    return max((source.modified or 0 for source in run.sources), default=0)


def _last_work(run: Run, activity: ProcessActivity | None) -> float:
    """The latest sign of progress that is not output."""
    times = [counted.counts[-1].time for counted in run.counted_steps.values() if counted.counts]
    if activity:
        times.append(activity.last_busy)
    if job := run.job:
        times.append(_last_recorded_work(run, job))
    return max(times, default=0)


def _last_recorded_work(run: Run, job: Job) -> float:
    if job.pulse is None:
        return job.started
    spinning = spinning_pids(run)
    if not spinning or any(each.pid not in spinning for each in job.activities):
        return job.pulse.last_busy
    return job.started


def _may_go_on(run: Run, activity: ProcessActivity | None, last_output: float) -> bool:
    """Whether something that is idle now may yet start the job again, as `until python train.py; do sleep 60` does."""
    if activity:
        return activity.newest_start > last_output - 1
    if run.job:
        return not runs_one_program(run.job)
    crashes = (incident for incident in run.incidents if incident.fate == "fatal")
    return bool(run.ranks) and not any(incident.kind == "launcher" for incident in crashes)


def _says_it_ended(run: Run, verdict: Verdict) -> bool:
    if run.suites:
        return run.suites[-1].finished
    training = training_of(run)
    return verdict.interruption is not None or (training is not None and training.is_at_last_step)

"""Whether a job has ended or needs a person. What may yet recover is not reported, since users kill jobs on it."""

import math
from collections.abc import Mapping
from itertools import takewhile
from pathlib import PurePath
from typing import Literal, NamedTuple

from ..model.incidents import Incident
from ..model.job import Job
from ..model.run import Run
from ..model.stacks import ProcessStacks
from .causes import BOILERPLATE
from .nans import nan_events
from .steps.divergence import READINGS, divergence
from .steps.ending import closing_of
from .steps.trainings import training_of
from .stuck import explaining_round
from .verdict import Verdict, judge

Reason = Literal["ended", "crash", "nan", "prompt", "hang"]

BUSY_CORES = 0.05  # above what watchdogs and idle worker pools use
_NAN_S = 5.0  # a fast job prints several bad steps in a moment, and may get over them
_SETTLING_S = 15.0  # a launcher that restarts a job, or a script that goes on, shows life within this time
_SETTLING_UNSEEN_S = 60.0  # where its processes cannot be seen, only their output can show it
_LONGEST_GAP_S = 60.0  # between two looks. After a longer one, the job or this machine has been suspended
_CLOSING_LINES = 20  # with more than these after a summary of tests, the job has gone on to something else


class ProcessActivity(NamedTuple):
    """What this machine shows of the job's processes. Times are Unix times."""

    last_busy: float  # when one last used the CPU or moved data, other than by spinning in a collective
    programs: Mapping[str, float]  # when each was first started: "sleep", or "train" for `python train.py`
    is_asking: bool = False  # one waits for its standard input, and the log ends in a question


class Attention:
    """Looks again and again at a job that is not known to have exited."""

    def __init__(self, hang_s: float) -> None:
        self._hang_s = hang_s
        self._looked: float | None = None
        self._last_progress = 0.0
        self._nan_since = math.inf

    def reason(self, run: Run, activity: ProcessActivity | None, now: float) -> Reason | None:
        """`activity` is None if the job's processes cannot be seen from here."""
        job, verdict = run.job, judge(run)
        if job and job.pulse:
            now = job.pulse.time  # the job's own clock, which stands still while a scheduler has it suspended
        still_s = self._seconds_without_progress(run, activity, now)
        self._nan_since = min(self._nan_since, now) if _stays_nan(run, verdict, now - self._hang_s) else math.inf
        if now - self._nan_since >= _NAN_S:
            return "nan"
        if job and job.prompt and (job.prompt.certain or still_s >= _SETTLING_S):
            return "prompt"
        if activity and activity.is_asking and not (job and job.answerable):
            return "prompt"
        if still_s >= self._hang_s:
            return _reason_after_long_stall(run, verdict, activity)
        is_seen = activity is not None or job is not None
        if still_s < (_SETTLING_S if is_seen or verdict.status != "failed" else _SETTLING_UNSEEN_S):
            return None
        if verdict.crash:
            return "crash" if _is_final(verdict.crash, run, activity) else None
        is_pausing = activity is not None and "sleep" in activity.programs  # as in `until pytest; do sleep 60; done`
        return "ended" if job is None and says_it_ended(run, verdict) and not is_pausing else None

    def _seconds_without_progress(self, run: Run, activity: ProcessActivity | None, now: float) -> float:
        times = [self._last_progress, _last_output(run)]
        times += (counted.counts[-1].time for counted in run.counted_steps.values() if counted.counts)
        if activity:
            times.append(activity.last_busy)
        if run.job:
            times.append(_last_recorded_work(run, run.job, is_first_look=self._looked is None))
        if not any(times) or now - (self._looked or now) > _LONGEST_GAP_S:
            times.append(now)
        self._looked, self._last_progress = now, max(times)
        return now - self._last_progress


def spinning_pids(run: Run) -> set[int]:
    """Those of ranks that wait in a collective. Under NCCL they keep a core and the GPU busy."""
    found = explaining_round(run)
    waiting = {rank for wait in found.waits for rank in wait.waiting} if found else set[int]()
    return {process.id.pid for process in run.requests.processes.values() if process.joined and process.rank in waiting}


def says_it_ended(run: Run, verdict: Verdict) -> bool:
    if run.suites:
        last = run.suites[-1]
        return last.finished and run.sources[last.place.source].lines - (last.last_line or 0) <= _CLOSING_LINES
    return verdict.interruption is not None or closing_of(run) is not None


def _reason_after_long_stall(run: Run, verdict: Verdict, activity: ProcessActivity | None) -> Reason:
    if verdict.crash:
        return "crash"
    if run.job:
        return "hang"
    training = training_of(run)
    has_likely_exited = activity is None and training is not None and training.is_at_last_step
    return "ended" if has_likely_exited or says_it_ended(run, verdict) else "hang"


def _stays_nan(run: Run, verdict: Verdict, long_ago: float) -> bool:
    """A NaN that the job has crashed of counts as a crash, since the job may be started again."""
    diverged, crash = divergence(run), verdict.crash
    if diverged and diverged.fatal:
        return not (crash and (crash.place.source != diverged.place.source or crash.place.line > diverged.place.line))
    if crash or run.nan_search is None or not any(event.is_fatal for event in nan_events(run)):
        return False
    # --find-nan tells of the first bad value at once, and the job may skip that batch.
    for (process, _), origin in run.nan_search.origins.items():
        if origin.recovered is None and origin.test is None:
            counted = run.counted_steps.get(process)
            if counted and counted.counts and counted.counts[-1].steps >= (origin.step or math.inf) + READINGS:
                return True
            if origin.time < long_ago and run.job and process.pid in run.job.last_pids:
                return True
    return False


def _last_output(run: Run) -> float:
    if job := run.job:
        return job.pulse.last_output if job.pulse else job.started
    return max((source.modified or 0 for source in run.sources), default=0)


def _last_recorded_work(run: Run, job: Job, *, is_first_look: bool) -> float:
    """While ranks wait in a collective, only the work of the other processes counts."""
    if job.pulse is None:
        return job.started
    if job.pulse.elsewhere and job.activities:  # a compile in a process that the recorder cannot see
        return job.pulse.time
    spinning = spinning_pids(run)
    if not spinning or is_first_look:  # only each process's latest use of the CPU is kept, not its past
        return job.pulse.last_busy
    if any(job.cores_by_pid[pid] > BUSY_CORES for pid in job.last_pids if pid not in spinning):
        return job.pulse.time
    return job.pulse.time if _has_moved_in_silence(run, job.pulse.last_output, spinning) else job.started


def _has_moved_in_silence(run: Run, last_output: float, spinning: set[int]) -> bool:
    """A rank on another node shows its work only in its stacks, which are taken ever less often."""
    requests = [request for request in run.requests.about("stacks") if request.time > last_output]
    rounds = [request.by_process(ProcessStacks) for request in requests if not request.volunteered][-2:]
    return len(rounds) == 2 and any(
        process in rounds[0] and stacks.main_frames != rounds[0][process].main_frames
        for process, stacks in rounds[1].items()
        if stacks.groups and process.pid not in spinning
    )


def _is_final(crash: Incident, run: Run, activity: ProcessActivity | None) -> bool:
    """Whatever started a process that has exited may start it again. It cannot while that process lingers."""
    if crash.caught:
        return False
    if (job := run.job) and job.probe == "loaded":
        return _lingers(crash, run, _probed_programs(run, job), _last_output(run))
    if activity:
        return _lingers(crash, run, activity.programs, run.sources[crash.place.source].modified or 0)
    training = training_of(run)
    last_step = training.place(training.points[-1].sample) if training else None
    if job or (last_step and last_step.source == crash.place.source and last_step.line > _last_error_line(run, crash)):
        return False
    return not run.ranks or any(each.fate == "fatal" and each.kind == "launcher" for each in run.incidents)


def _probed_programs(run: Run, job: Job) -> dict[str, float]:
    """When each live program started. One is left out if a process of its name has crashed and exited."""
    processes = run.requests.processes.values()
    exited = {each.name for each in processes if each.death}
    living = (each for each in processes if each.id.pid in job.last_pids and each.name not in exited)
    return {program_name(each.name): each.started for each in reversed(list(living)) if each.started}


def program_name(argument: str) -> str:
    """Python's first argument, a script or a module, as a traceback names it but for folder and extension."""
    return "<string>" if argument == "-c" else PurePath(argument).name.removesuffix(".py").rpartition(".")[2]


def _lingers(crash: Incident, run: Run, programs: Mapping[str, float], written: float) -> bool:
    """The log ends with the traceback of a script, and a process from before then still runs that script."""
    if not crash.chain or _last_error_line(run, crash) < run.sources[crash.place.source].lines:
        return False
    scripts = [PurePath(frame.path) for frame in crash.chain[-1].frames if frame.function == "<module>"]
    names = [script.parent.name if script.stem == "__main__" else script.stem for script in scripts]
    return any(programs.get(name, math.inf) < written for name in names)


def _last_error_line(run: Run, crash: Incident) -> int:
    """The last line of an error in that crash's log. A message ends at the first line that could be other output."""
    ends = [crash.place.line]
    for incident in run.incidents:
        if incident.place.source == crash.place.source and incident.chain:
            raised = incident.chain[-1]
            further = takewhile(_continues_message, raised.message.split("\n")[1:])
            ends.append(raised.line + len(list(further)))
    return max(ends)


def _continues_message(line: str) -> bool:
    return not line[:1].strip() or bool(BOILERPLATE.search(line))

"""Is the job's host memory growing steadily, and when will it reach its limit?

A steady rise is found as it is for a GPU. But loading data can take minutes and looks the same, so a short rise counts
only while the job is taking steps.
"""

from ..model.job import HostMemory, Job
from ..model.run import Run
from .advice.growth import Growth, last_compiled, sample_at, steady_rises
from .steps.clocks import furthest_counted, time_of
from .steps.trainings import training_of

_PATIENCE_IN_STEPS_S = 30.0
_PATIENCE_IN_WORKERS_S = 60.0  # a DataLoader worker's heap grows for its first hundred batches or so
_PATIENCE_S = 60.0  # without steps, if the rise lasted to the job's end or the limit is near
_LONG_PATIENCE_S = 240.0
_NEAR_S, _VERY_NEAR_S = 600.0, 60.0
_SMALLEST_RISE = 64 << 20
_LEAST_SHARE = 0.1  # of the level. Any Python's memory creeps by less than that
_STEP_SEEN_WITHIN_S = 35.0  # the probe records its count at least every 30 s
_EXITING_S = (0, 2, 5)


def host_growth(run: Run) -> Growth | None:
    """The growth of a live job, or that which went on until the job's last step or its exit."""
    job = run.job
    if job is None or job.host_memory is None or not job.host_memory.samples or job.activities:
        return None
    host, steps = job.host_memory, _stepping(run, job)
    moments = [host.samples[-1].time]
    if job.ending:
        moments = [moments[0] - before for before in _EXITING_S] + ([steps[1]] if steps else [])
    return next(filter(None, (_growth_at(run, job, host, steps, at) for at in moments)), None)


def _stepping(run: Run, job: Job) -> tuple[float, float] | None:
    """The times of the first and the latest step."""
    if counted := furthest_counted(run):
        return counted.counts[0].time, counted.counts[-1].time
    training = training_of(run)
    if training is None or training.loss is None:  # a progress bar alone may be that of loading
        return None
    first, last = (time_of(job, training.points[index].sample) for index in (0, -1))
    return (first, last or job.clock[-1].time) if first else None


def _growth_at(run: Run, job: Job, host: HostMemory, steps: tuple[float, float] | None, at: float) -> Growth | None:
    samples, latest = host.samples, sample_at(host.samples, at)
    start = max(samples[0].time, last_compiled(job, at) or 0, steps[0] if steps else 0)
    for window, rate in steady_rises(samples, start, at):
        if rate * window < max(_SMALLEST_RISE, _LEAST_SHARE * latest.used):
            continue
        seconds_left = latest.free / rate
        in_workers = latest.in_workers - sample_at(samples, at - window).in_workers > rate * window / 2
        if steps and at < steps[1] + min(_STEP_SEEN_WITHIN_S, window / 2):
            is_urgent = seconds_left < _VERY_NEAR_S and latest.free < host.limit / 2
            counts = is_urgent or window >= (_PATIENCE_IN_WORKERS_S if in_workers else _PATIENCE_IN_STEPS_S)
        elif seconds_left < _NEAR_S:
            counts = window >= _PATIENCE_S
        else:  # a test suite's caches fill for as long as it runs
            counts = not run.suites and window >= (_PATIENCE_S if job.ending else _LONG_PATIENCE_S)
        if counts:
            label = "the host memory of its workers" if in_workers else "host memory"
            return Growth(label, rate, seconds_left, on_host=True, in_workers=in_workers)
    return None

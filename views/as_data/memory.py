"""OOMs, memory readings, the host's memory, and leaks."""

from ...analysis.advice.oom import diagnose
from ...analysis.leaks import leaks
from ...analysis.peak_memory import peak_allocated
from ...model.job import Job
from ...model.memory import Oom
from ...model.run import Run
from ..sheet.cells import ViewOptions
from .events import Json, event_data


def memory_data(run: Run, options: ViewOptions) -> Json:
    return {
        "ooms": [_oom(oom, run) for oom in run.ooms],
        "memory": {
            "peak_allocated": peak_allocated(run),
            "readings": [event_data(each) for each in run.readings],
            "host": _host(run.job) if run.job else None,
            "leaks": [growth._asdict() for growth in options.once(leaks, run)],
        },
    }


def _host(job: Job) -> Json | None:
    host = job.host_memory
    if host is None or not host.samples:
        return None
    latest = host.samples[-1]
    return {
        **{name: getattr(latest, name) for name in ("used", "in_workers", "free", "cores")},
        "peak": max(sample.used for sample in host.samples),
        "limit": host.limit,
        "by_cgroup": host.by_cgroup,
        "cores_allowed": job.cores_allowed,
    }


def _oom(oom: Oom, run: Run) -> Json:
    diagnosis = diagnose(oom, run)
    return {**event_data(oom), "fatal": oom.fatal, "likely": diagnosis._asdict() if diagnosis else None}

"""The job's use of its host, for the memory pane: memory against its limit, and cores."""

from collections.abc import Sequence
from functools import partial

from ..analysis.advice.growth import sample_at
from ..analysis.units import duration, joined, on_ranks, size
from ..model.job import HostMemory, HostSample, Job
from ..model.run import Run
from .memory_chart import axis, fullest_by_column, is_flat, label, moments, round_up
from .phrases import labelled
from .sheet.bars import Part, graph, legend
from .sheet.cells import Cell, Graph, Row, RowBuilders, Span, ViewOptions

_POINTS = 240
_RECENT_SAMPLES = 3  # over which the cores are averaged
_BUSIEST_LISTED = 8
_IDLE_CORES = 0.05
_SMALLEST_CHARTED = 128 << 20


def host_rows(run: Run, job: Job, options: ViewOptions, *, leaking: bool, beside_gpus: bool) -> RowBuilders:
    host = job.host_memory
    if host is None or not host.samples:
        return {}
    rows: RowBuilders = {"host": partial(_host_row, job, host, options, leaking=leaking, beside_gpus=beside_gpus)}
    if options.roomy and len(job.last_pids) > 1:
        rows["cores"] = partial(_cores_row, run, job)
    return rows


def _host_row(job: Job, host: HostMemory, options: ViewOptions, *, leaking: bool, beside_gpus: bool) -> Row:
    samples = host.samples
    points = [sample_at(samples, moment) for moment in moments(job.started, samples[-1].time, _POINTS)]
    peak = max(sample.used for sample in samples)
    is_telling = peak >= _SMALLEST_CHARTED and not beside_gpus and not is_flat([point.used for point in points])
    under: list[Cell | Graph] = []
    if leaking or is_telling or (options.roomy and len(samples) > 1):
        top = host.limit if peak > host.limit * 0.6 else round_up(peak * 1.05)
        under = [
            graph(partial(_columns, points), top, label(top), 4),
            axis([], duration(samples[-1].time - job.started), top),
        ]
        if any(point.in_workers > peak / 20 for point in points):
            under.append(legend(_parts(samples[-1]), amounts=job.ending is None))
    line = [Span("Host ", "strong"), Span(_use(job, host, peak)), Span(f"  {_about(job, host, points)}", "dim")]
    return Row("host", [lambda _: line], under)


def _use(job: Job, host: HostMemory, peak: int) -> str:
    used = f"at most {size(peak)}" if job.ending else size(host.samples[-1].used)
    return f"job: {used} of {size(host.limit)}" + (" allowed" if host.by_cgroup else "")


def _about(job: Job, host: HostMemory, points: Sequence[HostSample]) -> str:
    """A finished job's cores are its mean. The first sample has none."""
    samples = points if job.ending else host.samples[1:][-_RECENT_SAMPLES:]
    cores = sum(sample.cores for sample in samples) / len(samples) if len(host.samples) > 1 else None
    pulse = job.pulse
    processes = (pulse.processes or 0) if pulse else 0
    return joined(
        f"{cores:.1f} of {job.cores_allowed:g} cores" if cores is not None and job.cores_allowed else None,
        None if job.ending else f"{size(host.samples[-1].free)} free",
        f"{processes} processes" if processes > 1 and not job.ending else None,
        f"without the workers under {pulse.elsewhere}" if pulse and pulse.elsewhere else None,
    )


def _parts(sample: HostSample) -> dict[str, Part]:
    own, workers = sample.used - sample.in_workers, sample.in_workers
    return {"job": Part(own, "█", "series1"), "forked workers": Part(workers, "▓", "series2")}


def _columns(points: list[HostSample], width: int) -> list[list[Part]]:
    columns: list[list[Part]] = []
    for fullest in fullest_by_column(points, width, lambda point: point.used):
        own, workers = _parts(fullest).values()
        columns.append([own, workers._replace(amount=fullest.used)])
    return columns


def _cores_row(run: Run, job: Job) -> Row:
    pythons = {process.id.pid: process for process in run.requests.processes.values()}
    busiest = sorted(job.last_pids, key=lambda pid: -job.cores_by_pid[pid])[:_BUSIEST_LISTED]
    lines: list[Cell] = []
    for pid in busiest:
        if job.cores_by_pid[pid] >= _IDLE_CORES:
            python = pythons.get(pid)
            name = python and (f"forked from {python.name}" if python.forked else python.name)
            who = joined(name, on_ranks([python.rank]) if python else None, f"pid {pid}")
            lines.append([Span(f"  {job.cores_by_pid[pid]:5.2f}  "), Span(who, "dim")])
    return Row(None, [labelled("cores", "of the busiest processes" if lines else "every process is idle")], lines)

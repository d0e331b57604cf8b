"""The list of jobs: the home screen, and `inductop list`."""

import shlex
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import cast

from ..analysis.units import MISSING, counted, duration, joined, size
from ..model.listing import ListedJob, TorchProcess
from .phrases import labelled, nothing
from .sheet.cells import Cell, Column, LazyRows, Row, Sheet, Span, Tone

TITLE = "Jobs"

_COLUMNS = (
    Column("verdict"),
    Column("job", stretch=True),
    Column("progress", stretch=True, least=14),
    Column("loss", right=True, drop=1),
    Column("left", right=True, drop=1),
    Column("GPU", right=True, drop=2),
    Column("when", right=True, drop=3),
)
_WAYS_TO_BEGIN = (
    "  inductop run -- python train.py   launches a job and watches it",
    "  inductop run.log                  watches a log",
    "  inductop list logs/               lists the jobs of many logs",
    "  inductop demo                     replays a real GPU run",
)
_MOST_CAUSES = 3


def in_order(jobs: Sequence[ListedJob]) -> list[ListedJob]:
    """Live jobs first, and then those in trouble. Among equals, the newest."""
    return sorted(jobs, key=lambda job: (not job.live, not (job.summary and job.summary.in_trouble), -job.time))


def matching(jobs: Sequence[ListedJob], words: str) -> list[ListedJob]:
    def text(job: ListedJob) -> str:
        cause = job.summary and job.summary.cause
        return joined(_verdict(job).text, job.name, job.run_id, _note(job), _progress(job), cause).casefold()

    return [job for job in jobs if all(word in text(job) for word in words.casefold().split())]


def jobs_sheet(
    jobs: Sequence[ListedJob],
    now: float,
    paths: Sequence[str] = (),
    *,
    marked: str | None = None,
    with_ids: bool = False,
) -> Sheet:
    """In print a run's id is the only way to open it, so `with_ids` keeps that column at any width."""
    if not jobs and paths:
        return nothing(TITLE, f"no logs in {', '.join(paths)}")
    if not jobs:
        return nothing(TITLE, "No torch job of yours is running here, and no run is saved. To begin:", *_WAYS_TO_BEGIN)
    by_key = {job.key: job for job in jobs}
    columns = (*_COLUMNS, Column("id", drop=0 if with_ids else 4))
    rows = LazyRows(list(by_key), partial(_row, by_key, now, marked))
    saved = [job for job in jobs if job.run_id and not paths]
    footer = (
        f"{counted(len(saved), 'saved run')}, {size(sum(job.size for job in saved))}: inductop prune" if saved else ""
    )
    return Sheet(TITLE, [Span(tally(jobs))], columns, rows, footer=footer, noun="jobs")


def tally(jobs: Sequence[ListedJob]) -> str:
    """As in "12 of 40 failed, 9 of an OOM · 2 running"."""
    failed = [job.summary for job in jobs if job.summary and job.summary.status == "failed"]
    causes = Counter((summary.cause_key, summary.cause) for summary in failed).most_common(_MOST_CAUSES)
    shared = [f"{count:,} of {cause}" for (_, cause), count in causes if count > 1]
    live = sum(job.live for job in jobs)
    incomplete = sum(not job.live and job.summary is not None and job.summary.status == "incomplete" for job in jobs)
    unread = sum(_is_being_read(job) for job in jobs)
    return joined(
        ", ".join([f"{len(failed):,} of {len(jobs):,} failed", *shared]) if failed else counted(len(jobs), "job"),
        f"{live:,} running" if live else None,
        f"{incomplete:,} incomplete" if incomplete else None,
        f"{unread:,} to read" if unread else None,
    )


def _is_being_read(job: ListedJob) -> bool:
    return bool(job.paths) and not (job.summary or job.trouble)


def _row(jobs: dict[str, ListedJob], now: float, marked: str | None, key: str) -> Row:
    job = jobs[key]
    summary = job.summary
    gpu_bytes = job.process.gpu_bytes if job.process and job.live else summary and summary.gpu_bytes
    cells: list[Cell] = [
        _verdict(job),
        [Span("A " if key == marked else "", "accent"), Span(job.name, "strong" if job.live else "plain")],
        Span(_progress(job), "plain" if summary and summary.step else "dim"),
        (summary and summary.loss) or "",
        duration(summary.seconds_left) if summary and summary.seconds_left else "",
        size(gpu_bytes) if gpu_bytes else "",
        Span(f"{duration(max(0.0, now - job.time))} ago" if job.time else MISSING, "dim"),
        Span(job.run_id or (f"pid {job.pid}" if job.pid else ""), "dim"),
    ]
    note = _note(job)
    return Row(key, cells, [Span(f"  └ {note}", "dim")] if note else [], copy=job.target)


def _verdict(job: ListedJob) -> Span:
    if job.summary:
        return Span(job.summary.label, cast(Tone, job.summary.tone))
    if job.trouble:
        return Span("? NOT READ", "warn")
    return Span("◌ READING", "dim") if job.paths else Span("● RUNNING", "accent")


def _progress(job: ListedJob) -> str:
    if job.summary:
        return job.summary.step or ("" if job.summary.in_trouble else job.summary.headline)
    return f"prints to {job.process.output}" if job.process and not job.paths else ""


def _note(job: ListedJob) -> str | None:
    """Its cause, or else its first fix."""
    if job.summary is None:
        return job.trouble
    return job.summary.headline if job.summary.in_trouble else job.summary.best_fix


def process_sheet(process: TorchProcess, now: float) -> Sheet:
    """For a job whose output cannot be read."""
    command = shlex.join(process.command)
    age = max(1.0, now - process.started)
    above: list[Cell] = [
        Span(command, "strong"),
        labelled("folder     ", process.folder),
        labelled("running for", duration(age)),
        labelled("processes  ", f"{len(process.pids):,} with torch"),
        labelled("CPU        ", f"{process.cpu_seconds / age:.1f} cores on average"),
        labelled("host memory", f"{size(process.resident)} in its largest process"),
        labelled("GPU memory ", size(process.gpu_bytes)),
        "",
        f"Its output goes to {process.output}, which inductop does not read: that would take it from its reader.",
        "",
        "Launched as below, it would show its verdict, steps and loss, where its time goes and what to change, its "
        "compiles and its memory, and it could be asked for its stacks:",
        Span(f"  inductop run -- {command}", "accent"),
    ]
    return Sheet(f"{TITLE} › pid {process.pid}", above=above, copy=f"inductop run -- {command}")

"""GPU memory over time, from zero to what the job needed."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple, TypeVar

from ..analysis.units import duration, joined, on_ranks, size
from ..model.job import Allocator, AllocatorSample, Gpu, GpuSample, Job
from .cards import card_state
from .memory_chart import axis, fullest_by_column, is_flat, label, moments, round_up
from .phrases import labelled, unbroken
from .sheet.bars import Part, graph, legend
from .sheet.cells import Cell, Graph, Row, RowBuilders, Span, Spans, ViewOptions

_MOST_POINTS = 480  # of one graph, shared among the GPUs
_MOST_ALLOCATORS = 16
_HEADROOM = 1.05

Sample = TypeVar("Sample", GpuSample, AllocatorSample)


class _Levels(NamedTuple):
    """Each includes the one before."""

    allocated: int = 0
    reserved: int = 0
    own: int | None = None  # None where a container hides which processes are the job's
    used: int = 0

    @property
    def job(self) -> int:
        """As far as it is known."""
        return max(self.own or 0, self.reserved)


class _Card(NamedTuple):
    gpu: Gpu
    allocators: list[Allocator]
    points: list[_Levels]


def local_timeline(gpus: Sequence[Gpu]) -> RowBuilders:
    rule = Row(None, [lambda width: [Span("── this machine, now ".ljust(width, "─"), "dim")]])
    return {"local": lambda: rule, **{gpu.uuid: partial(_local_row, gpu, _height(gpus)) for gpu in gpus}}


def job_timeline(job: Job, options: ViewOptions, *, leaking: bool) -> RowBuilders:
    allocators = [a for a in job.allocators if a.samples and options.rank in (None, a.rank)]
    in_use = [gpu for gpu in job.gpus if gpu.samples and any(a.gpu_uuid == gpu.uuid for a in allocators)]
    gpus = in_use or [gpu for gpu in job.gpus if gpu.samples]
    count = max(_MOST_POINTS // max(1, len(gpus)), _MOST_POINTS // 4)
    cards: list[_Card] = []
    for gpu in gpus:
        own = [allocator for allocator in allocators if allocator.gpu_uuid == gpu.uuid]
        cards.append(_Card(gpu, own, _points(gpu, own, moments(job.started, gpu.samples[-1].time, count))))
    ran_out = any(mark.kind == "oom" for mark in job.marks)
    charted = (
        options.roomy or leaking or ran_out or not all(is_flat([p.job or p.used for p in c.points]) for c in cards)
    )
    rows: RowBuilders = {card.gpu.uuid: partial(_gpu_row, job, card, gpus, options, charted=charted) for card in cards}
    placed = {gpu.uuid for gpu in gpus}
    for allocator in [a for a in allocators if options.roomy or a.gpu_uuid not in placed][-_MOST_ALLOCATORS:]:
        rows[allocator.rank, allocator.pid, allocator.device] = partial(_allocator_row, allocator)
    if options.roomy and job.marks and cards:
        rows["marks"] = partial(Row, None, [Span("marks: c compile · t tuning · dot test · ✗ out of memory", "dim")])
    return rows


def _local_row(gpu: Gpu, height: int) -> Row:
    used = [sample.used for sample in gpu.samples]

    def columns(width: int) -> list[list[Part]]:
        recent = [[Part(amount, "█", "series1")] if amount else [] for amount in used[-width:]]
        return [list[Part]()] * (width - len(recent)) + recent

    title = _title(gpu, f"{size(used[-1] if used else None)} of {size(gpu.total)}", ended=False)
    return Row(None, [title], [graph(columns, gpu.total, label(gpu.total), height)] if gpu.total else [])


def _allocator_row(allocator: Allocator) -> Row:
    last = allocator.samples[-1]
    figures = f"{size(last.allocated)} allocated · {size(last.reserved)} reserved · peak {size(last.peak)}"
    who = joined(on_ranks([allocator.rank]), f"pid {allocator.pid}", f"cuda:{allocator.device}")
    return Row(None, [labelled(who, figures)])


def _gpu_row(job: Job, card: _Card, gpus: Sequence[Gpu], options: ViewOptions, *, charted: bool) -> Row:
    """A flat chart would tell no more than the figures do, so it leaves its room to other panes."""
    gpu, allocators, points = card
    ended = job.ending is not None
    peak = max((allocator.samples[-1].peak for allocator in allocators), default=0)
    most = max(points, key=lambda point: (point.job, point.used))
    under: list[Cell | Graph] = []
    with_others = True
    if gpu.total and charted:
        # Beside a card's size a small job is a flat line. Others' memory matters once the card is nearly full.
        needed = (most.job or most.used) * _HEADROOM
        whole_card = needed > gpu.total * 0.6 or any(mark.kind == "oom" for mark in job.marks)
        top = gpu.total if whole_card else round_up(needed)
        with_others = whole_card or not most.job
        under.append(graph(partial(_columns, points, with_others), top, label(top), _height(gpus)))
        if gpu is gpus[-1]:
            length = max(1.0, gpu.samples[-1].time - job.started)
            marks = [((mark.time - job.started) / length, mark.kind) for mark in job.marks]
            under.append(axis(marks, duration(length), top))
    if len(gpus) <= 2 or options.roomy:
        key = _legend(
            points[-1] if charted or not ended else most, bool(allocators), not (ended and charted), with_others
        )
        under.append([*key, Span(unbroken(f"peak tensors {size(peak)}") if peak else "", "dim")])
    use = _use(most._replace(reserved=max(most.reserved, peak)) if ended else points[-1], gpu.total, ended=ended)
    return Row(gpu.uuid, [_title(gpu, use, ended=ended)], under)


def _height(gpus: Sequence[Gpu]) -> int:
    return max(1, 5 // len(gpus))


def _use(levels: _Levels, total: int | None, *, ended: bool) -> str:
    if not levels.job:
        whose = "none of it the job's" if levels.own == 0 else "the job's share unknown"
        return f"{'at most ' if ended else ''}{size(levels.used)} of {size(total)} in use, {whose}"
    who = "job" if levels.own is not None else "PyTorch"
    return f"{who}: {'at most ' if ended else ''}{size(levels.job)} of {size(total)}"


def _title(gpu: Gpu, use: str, *, ended: bool) -> Cell:
    about = joined(gpu.name.removeprefix("NVIDIA "), None if ended else card_state([gpu]))
    line = [Span(f"GPU {gpu.index} ", "strong"), Span(use), Span(f"  {about}", "dim")]
    return lambda _: line  # a drawing is cut rather than wrapped, which leaves the room to the graph


def _at(samples: Sequence[Sample], moment: float) -> Sample | None:
    index = bisect_right(samples, moment, key=itemgetter(0))
    return samples[index - 1] if index else None


def _points(gpu: Gpu, allocators: Sequence[Allocator], times: list[float]) -> list[_Levels]:
    points: list[_Levels] = []
    last: GpuSample | None = None
    for moment in times:
        sample = _at(gpu.samples, moment)
        if sample is None or sample.used is None:
            points.append(_Levels())
        elif sample is last:
            points.append(points[-1])
        else:
            alive = (allocator for allocator in allocators if allocator.exited is None or moment < allocator.exited)
            held = [found for allocator in alive if (found := _at(allocator.samples, moment))]
            ceiling = sample.used if sample.own is None else min(sample.own, sample.used)
            allocated = min(ceiling, sum(each.allocated for each in held))
            reserved = min(ceiling, sum(each.reserved for each in held))
            points.append(_Levels(allocated, reserved, None if sample.own is None else ceiling, sample.used))
        last = sample
    return points


def _columns(points: list[_Levels], with_others: bool, width: int) -> list[list[Part]]:
    return [
        [
            Part(fullest.allocated, "█", "series1"),
            Part(fullest.reserved, "▓", "series2"),
            Part(fullest.own or 0, "▒", "series3"),
            Part(fullest.used if with_others else 0, "░", "dim"),
        ]
        for fullest in fullest_by_column(points, width, lambda point: (point.job, point.allocated, point.used))
    ]


def _legend(levels: _Levels, probed: bool, amounts: bool, with_others: bool) -> Spans:
    allocated, reserved, own, used = levels
    parts: dict[str, Part] = {}
    if probed:
        parts = {"tensors": Part(allocated, "█", "series1"), "cached": Part(reserved - allocated, "▓", "series2")}
    if own is not None:
        parts["rest of job" if probed else "job"] = Part(own - reserved, "▒", "series3")
    if with_others or amounts:
        rest = "rest, owner unknown" if own is None else "others"
        parts[rest] = Part(used - levels.job, "░" if with_others else "+", "dim")
    return legend(parts, amounts=amounts)

"""The memory pane. What the log printed, what the job's recorder sampled and this machine now stay apart."""

from collections.abc import Sequence
from functools import partial

from ..analysis.advice.growth import Growth
from ..analysis.advice.oom import Diagnosis, diagnose, held_by_others, non_pytorch, shortfall
from ..analysis.holders import census_at
from ..analysis.leaks import leaks
from ..analysis.units import counted, duration, joined, listed, on_ranks, size, times
from ..model.job import Gpu, Job
from ..model.memory import MemoryReading, Oom
from ..model.run import Run
from .holders import holders_pane, split_lines
from .host import host_rows
from .incident import incident_sheet
from .phrases import FATES, at_frame, glyph, labelled, nothing, of_rank, where, worst
from .sheet.bars import Part, legend, stacked
from .sheet.cells import Cell, LazyRows, Row, RowBuilders, Sheet, Span, Spans, ViewOptions
from .steps.memory import printed_memory_rows
from .timeline import job_timeline, local_timeline

TITLE = "GPU memory"

_MOST_ROWS = 100


def memory_pane(run: Run, options: ViewOptions) -> Sheet:
    ooms, readings = of_rank(run.ooms, options), of_rank(run.readings, options)
    sampled = _sampled_rows(run, run.job, options) if run.job else {}
    local: Sequence[Gpu] | str | None = None if run.job else options.local_gpus
    no_gpu = f"this machine: {local}" if isinstance(local, str) else ""
    # A graph must not be pushed out of a small pane, so beside one the first OOM takes a line and the others follow.
    on_gpus = run.job is not None and any(each.samples for each in (*run.job.gpus, *run.job.allocators))
    brief = on_gpus and not options.roomy
    errors = list(_oom_rows(run, ooms, brief=brief).items())
    first, others = (errors[:1], errors[1:]) if brief else (errors, [])
    rows = dict(first) | sampled | dict(others) | _reading_rows(run, readings)
    rows |= printed_memory_rows(run, options, charted=not on_gpus and not errors)
    if local and not isinstance(local, str):
        if not rows:
            rows["none"] = partial(Row, None, [Span(_why_nothing(run)[0], "dim")])
        rows |= local_timeline(local)
    if not rows:
        return nothing(TITLE, *_why_nothing(run), *([no_gpu] if no_gpu else []))
    fatal = any(oom.fatal for oom in ooms)
    summary = [Span(counted(len(ooms), "OOM"), "bad" if fatal else "plain")] if ooms else []
    only_host = bool(ooms) and len(rows) == len(errors) and all(oom.backend == "host" for oom in ooms)
    return Sheet(
        "Memory" if only_host or "host" in rows else TITLE, summary, rows=LazyRows.of(rows), footer=no_gpu, wraps=True
    )


def _sampled_rows(run: Run, job: Job, options: ViewOptions) -> RowBuilders:
    """What leaks comes first. Its warning follows its chart, since the verdict warns too."""
    found = options.once(leaks, run)
    on_gpu = next((growth for growth in found if not growth.on_host), None)
    on_host = next((growth for growth in found if growth.on_host), None)
    gpus = job_timeline(job, options, leaking=on_gpu is not None)
    host = host_rows(run, job, options, leaking=on_host is not None, beside_gpus=bool(gpus))
    for rows, growth in ((gpus, on_gpu), (host, on_host)):
        if growth:
            rows["growth", growth.on_host] = partial(_growth_row, growth, ended=job.ending is not None)
    return host | gpus if on_host and not on_gpu else gpus | host


def _growth_row(found: Growth, *, ended: bool) -> Row:
    rate = f"{size(found.bytes_per_s)} a second"
    if ended:
        text = f"? {found.label} grew by {rate} until the end"
    else:
        left = f": full in about {duration(found.seconds_left)}" if found.seconds_left is not None else ""
        text = f"? {found.label} grows by {rate}{left}"
    return Row(("growth", found.on_host), [lambda _: [Span(text, "warn")]], open=holders_pane)


def _why_nothing(run: Run) -> tuple[str, str]:
    if run.job:
        return "no GPU figures for this job", run.job.gpus_unavailable or "no NVIDIA GPU is visible to it"
    return "no figures in this log", "inductop run records a timeline"


def _oom_rows(run: Run, ooms: list[Oom], *, brief: bool) -> RowBuilders:
    groups: dict[tuple[object, ...], list[Oom]] = {}
    for oom in ooms:
        groups.setdefault((oom.backend, oom.requested, oom.fatal), []).append(oom)
    fatal_first = sorted(groups, key=lambda key: not groups[key][0].fatal)
    return {
        key: partial(_oom_row, run, groups[key], brief=brief, first=position == 0)
        for position, key in enumerate(fatal_first)
    }


def _oom_row(run: Run, group: list[Oom], *, brief: bool, first: bool) -> Row:
    oom = group[0]
    advice, heading = diagnose(oom, run), _heading(run, group)
    row = Row(None, [heading], (), oom.place, partial(oom_sheet, group), advice and advice.advice, problem=oom.fatal)
    if brief:
        line = [*heading[:-1], Span(f": likely {advice.cause}" if advice else ""), heading[-1]]
        row.cells = [lambda _: line]
    else:
        row.under = [*_diagnosis(advice), *breakdown(oom)] if first else _diagnosis(advice)[:1]
    return row


def _device(oom: Oom) -> str | None:
    if oom.backend == "host":
        return "host RAM"
    if oom.backend == "MPS":
        return "MPS"
    return None if oom.device is None else f"GPU {oom.device}"


def _heading(run: Run, group: Sequence[Oom]) -> Spans:
    oom, fate = group[0], worst(oom.fate for oom in group)
    gap = shortfall(oom)
    asked = f"asked for {size(oom.requested)}" if oom.requested is not None else "out of memory, size not printed"
    about = joined(
        times(len(group)),
        None if oom.fatal else FATES[fate][1],
        on_ranks(o.place.rank for o in group) or _device(oom),
        where(run, oom.place),
    )
    return [
        glyph(fate),
        Span(f" {asked}" + (f", {size(gap)} short" if gap else ""), "strong"),
        Span(f"  {about}", "dim"),
    ]


def _diagnosis(found: Diagnosis | None) -> list[Cell]:
    if found is None:
        return [Span("  too few figures to name a cause", "dim")]
    cause = [Span("  likely "), Span(found.cause, "strong"), Span(f": {found.evidence}")]
    lines: list[Cell] = [cause, labelled("  next", found.advice, "accent")]
    if found.note:
        lines.append(Span(f"  {found.note}", "dim"))
    return lines


def breakdown(oom: Oom) -> list[Cell]:
    parts = {
        "tensors": Part(oom.allocated or 0, "█", "series1"),
        "cached": Part(oom.cached or 0, "▓", "series2"),
        "non-PyTorch": Part(non_pytorch(oom) or 0, "▒", "series3"),
        "others": Part(held_by_others(oom) or 0, "░", "plain"),
    }
    if oom.total is None or oom.free is None:
        known = [f"{name} {size(part.amount)}" for name, part in parts.items() if part.amount]
        return [Span("  " + joined(*known), "dim")] if known else []
    unexplained = oom.total - oom.free - sum(part.amount for part in parts.values())
    if unexplained > oom.total / 200:
        parts["unexplained"] = Part(unexplained, "╌", "dim")
    parts["free"] = Part(oom.free, "·", "dim")
    key = legend({name: part for name, part in parts.items() if part.amount or name == "free"})
    bar = stacked(list(parts.values()))
    return [
        lambda width: [Span("  "), *bar(min(width - 2, 100))],
        [Span("  "), *key, Span(f"of\xa0{oom.total / 2**30:,.2f}\xa0GiB", "dim")],
    ]


def oom_sheet(group: Sequence[Oom], run: Run, _: ViewOptions) -> Sheet:
    rows = LazyRows(range(min(len(group), _MOST_ROWS)), lambda index: _oom_in_full(run, group[index]))
    footer = "the figures are those of the message" + (": enter opens its traceback" if group[0].incident else "")
    return Sheet(
        f"{TITLE} › out of memory", [Span(group[0].backend)], rows=rows, footer=footer, noun="errors", wraps=True
    )


def _oom_in_full(run: Run, oom: Oom) -> Row:
    frame = oom.incident.user_frame if oom.incident else None
    facts: list[Cell] = []
    if oom.others:
        largest_first = sorted(oom.others, key=lambda other: -other[1])
        facts.append(labelled("  processes", listed((f"{size(held)} (pid {pid})" for pid, held in largest_first), 6)))
    if oom.private_pools:
        facts.append(labelled("  private pools (cudagraphs), within tensors:", size(oom.private_pools)))
    if oom.allowed:
        facts.append(labelled("  allowed:", size(oom.allowed)))
    if frame:
        facts.append([*labelled("  asked by", at_frame(frame), "strong"), Span(f"  {frame.code}")])
    if census := census_at(oom, run):
        facts += ["", labelled("  its tensors", "m names their holders", "dim"), *split_lines(census)]
    found = diagnose(oom, run)
    return Row(
        None,
        [_heading(run, [oom])],
        ["", *breakdown(oom), "", *_diagnosis(found), *facts, ""],
        place=oom.place,
        open=partial(incident_sheet, [oom.incident]) if oom.incident else None,
        copy=found.advice if found else None,
        edit=frame[:2] if frame else None,
    )


def _reading_rows(run: Run, readings: list[MemoryReading]) -> RowBuilders:
    latest = {(r.origin, r.place.rank, r.device, r.name): r for r in readings}
    return {key: partial(_reading_row, run, reading) for key, reading in latest.items()}


def _reading_row(run: Run, reading: MemoryReading) -> Row:
    figures = joined(
        f"{size(reading.used)} of {size(reading.total)} used" if reading.used is not None else None,
        f"{size(reading.allocated)} allocated" if reading.allocated is not None else None,
        f"{size(reading.reserved)} reserved" if reading.reserved is not None else None,
        f"peak {size(reading.peak_allocated)}" if reading.peak_allocated is not None else None,
    )
    what = f"GPU {reading.device}" if reading.device is not None else reading.name or "GPU"
    about = joined(reading.origin, on_ranks([reading.place.rank]), where(run, reading.place))
    line = [Span(f"{what} ", "strong"), Span(figures), Span(f"  {about}", "dim")]
    return Row(None, [line], place=reading.place, copy=figures)

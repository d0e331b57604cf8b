"""The Kernels pane: where a GPU's time went during the last profile, like `top`."""

from collections.abc import Callable, Sequence
from functools import partial

from ..analysis.kernel_kinds import Kind, main_kind, short_name
from ..analysis.kernels import (
    all_matmul_work,
    findings,
    idle_share,
    lacks_a_whole_step,
    latest_profiles,
    seconds_by_kind,
    share,
)
from ..analysis.units import counted, duration, joined, on_ranks
from ..model.kernels import KernelTime, Profile
from ..model.run import Run
from .asking import age, no_answer, unanswered, whose
from .kernel_details import kernel_sheet, line_to_edit, lines_of, matmul_speed, op_and_shapes, time_a_step
from .sheet.bars import Part, bar, stacked
from .sheet.cells import Cell, Column, LazyRows, Row, RowBuilders, Sheet, Span, Spans, Tone, ViewOptions

TITLE = "Kernels"

_LOOKS: dict[Kind, tuple[str, Tone]] = {
    "matmul": ("█", "series1"),
    "convolution": ("▓", "series1"),
    "attention": ("▓", "series2"),
    "fused": ("▒", "series3"),
    "optimizer": ("▚", "series2"),
    "communication": ("▞", "accent"),
    "copy": ("▄", "series3"),
    "other": ("░", "plain"),
}
_ORDERS: dict[str, Callable[[KernelTime], float]] = {
    "share": lambda kernel: -kernel.seconds,
    "calls": lambda kernel: -kernel.calls,
    "time a call": lambda kernel: -kernel.seconds / kernel.calls,
}
_SMALLEST_ROW = 0.002
_SMALLEST_IN_LEGEND = 0.005


def kernels_pane(run: Run, options: ViewOptions) -> Sheet:
    notes = unanswered(run, options, Profile, "the job has not imported torch, or has not used its GPU yet")
    profiles = [each for each in latest_profiles(run) if options.rank in (None, each.rank)]
    if not profiles:
        return no_answer(TITLE, run, notes, "p lists the kernels")
    sheet = _profile_sheet(profiles[0], run, options, profiles[1:])
    sheet.above = [*notes, *sheet.above]
    return sheet


def _profile_sheet(profile: Profile, run: Run, options: ViewOptions, others: Sequence[Profile] = ()) -> Sheet:
    order = list(_ORDERS)[options.sort % len(_ORDERS)]
    least_s = 0 if options.everything else profile.kernel_s * _SMALLEST_ROW
    rows: RowBuilders = {}
    for kernel in sorted(profile.kernels, key=_ORDERS[order]):
        if kernel.seconds >= least_s:
            rows[kernel.name] = partial(_kernel_row, kernel, profile)
    if small := [kernel for kernel in profile.kernels if kernel.seconds < least_s]:
        rows["small"] = partial(_small_row, small, profile, "--all" if options.now is None else "a")
    rows |= {(each.process, each.device): partial(_other_row, each) for each in others}
    noun = "kernel" if profile.on_gpu else "operator"
    columns = [
        Column("a step" if profile.steps else "in all", right=True),
        Column("share", right=True, drop=3),
        Column("", drop=6),
        Column("calls", right=True, drop=4),
        Column("kind", drop=5),
        *([Column("kernel", stretch=True)] if profile.on_gpu else []),
        Column("op and shapes", stretch=True, drop=1 if profile.on_gpu else 0),
        Column("line", drop=2),
    ]
    length = counted(profile.steps, "step") if profile.steps else duration(profile.seconds)
    summary = joined(on_ranks([profile.rank]), profile.device, _idleness(profile), length, age(profile, run, options))
    return Sheet(
        TITLE,
        [Span(summary)],
        columns,
        LazyRows.of(rows),
        above=_overview(profile, run, options),
        footer=f"by {order}" if options.sort % len(_ORDERS) else "",
        noun=f"{noun}s",
        sorts=len(_ORDERS),
    )


def _overview(profile: Profile, run: Run, options: ViewOptions) -> list[Cell]:
    facts: list[Cell] = []
    if lacks_a_whole_step(profile, run):
        facts.append(Span("this profile holds no whole step, so it may not be like the rest of the job", "warn"))
    if not profile.kernels:
        unseen = "no kernel was seen" if profile.on_gpu else "no operator both began and ended on the main thread"
        return [*facts, f"{unseen} in that time"]
    if work := all_matmul_work(profile, run):
        facts.append([Span("matmuls ", "dim"), Span(matmul_speed(work), "strong")])
    if options.roomy or options.everything:
        facts += [f"{finding.fact}: {finding.advice}" for finding in findings(profile, run)]
    if options.roomy:
        return [_time_bar(profile), [*_legend(profile), Span(f"·\xa0{_idle_word(profile)}", "dim")], *facts, ""]
    return [_legend(profile), *facts]  # a low pane shows only its first lines


def _time_bar(profile: Profile) -> Cell:
    """The whole window: the busy part by kind, and then the idle part."""
    idle = idle_share(profile) or 0
    scale = share(1 - idle, profile.kernel_s)
    shown = [item for item in seconds_by_kind(profile).items() if item[1] >= profile.kernel_s * _SMALLEST_IN_LEGEND]
    parts = [Part(seconds * scale, *_LOOKS[kind]) for kind, seconds in shown]
    if idle >= _SMALLEST_IN_LEGEND:
        parts.append(Part(idle, "·", "dim"))
    return stacked(parts)


def _legend(profile: Profile) -> Spans:
    """No-break spaces keep each entry on one line."""
    line: Spans = []
    for kind, seconds in seconds_by_kind(profile).items():
        if (part := share(seconds, profile.kernel_s)) >= _SMALLEST_IN_LEGEND:
            line += [Span(*_LOOKS[kind]), Span(f"\xa0{kind}\xa0{max(part, 0.01):.0%}  ")]
    return line


def _idle_word(profile: Profile) -> str:
    return "idle" if profile.on_gpu else "outside operators"


def _idleness(profile: Profile) -> str | None:
    idle = idle_share(profile)
    return None if idle is None else f"{idle:.0%} {_idle_word(profile)}"


def _kernel_row(kernel: KernelTime, profile: Profile) -> Row:
    kind, use = main_kind(kernel), kernel.uses[0] if kernel.uses else None
    more = Span(f" +{len(kernel.uses) - 1}" if len(kernel.uses) > 1 else "", "dim")
    name, op = short_name(kernel.name), [Span(op_and_shapes(use)), more] if use else None
    cells: list[Cell] = [
        Span(time_a_step(kernel.seconds, profile), "strong"),
        f"{share(kernel.seconds, profile.kernel_s):.1%}",
        bar(share(kernel.seconds, profile.kernels[0].seconds), _LOOKS[kind][1]),
        f"{max(1, round(kernel.calls / (profile.steps or 1))):,}",
        Span(kind, "dim"),
        *([name, op or ""] if profile.on_gpu else [op or name]),
        lines_of(use, most=1) if use else "",
    ]
    edit = kernel.source[:2] if kernel.source else line_to_edit(use)
    return Row(kernel.name, cells, open=partial(kernel_sheet, kernel, profile), copy=kernel.name, edit=edit)


def _small_row(kernels: list[KernelTime], profile: Profile, key: str) -> Row:
    total = time_a_step(sum(kernel.seconds for kernel in kernels), profile)
    return Row("small", [Span(f"… {len(kernels):,} more, {total} together ({key} shows them)", "dim")])


def _other_row(profile: Profile) -> Row:
    kinds = [f"{kind} {share(seconds, profile.kernel_s):.0%}" for kind, seconds in seconds_by_kind(profile).items()]
    line = [Span(f"also {whose(profile)}  ", "dim"), Span(joined(_idleness(profile) or "nothing was seen", *kinds[:3]))]
    return Row((profile.process, profile.device), [line], open=partial(_profile_sheet, profile))

"""The Kernels pane: where a GPU's time went during the last profile, like `top`."""

from collections.abc import Callable, Sequence
from functools import partial

from ..analysis.kernels import Kind, findings, idle_share, kind_of, latest_profiles, seconds_by_kind, share, short_name
from ..analysis.units import counted, joined, on_ranks
from ..model.kernels import KernelTime, Profile
from ..model.run import Run
from .asking import age, no_answer, unanswered, whose
from .phrases import file_name, labelled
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
_SMALLEST_IN_LEGEND = 0.005
_MOST_RANKS_ON_TOP = 8


def kernels_pane(run: Run, options: ViewOptions) -> Sheet:
    notes = unanswered(run, options, Profile, "the job has not imported torch")
    profiles = [each for each in latest_profiles(run) if options.rank in (None, each.rank)]
    if not profiles:
        return no_answer(TITLE, run, notes, "p profiles the next second")
    sheet = _profile_sheet(profiles[0], run, options, profiles[1:])
    sheet.above = [*notes, *sheet.above]
    return sheet


def _profile_sheet(profile: Profile, run: Run, options: ViewOptions, others: Sequence[Profile] = ()) -> Sheet:
    order = list(_ORDERS)[options.sort % len(_ORDERS)]
    rows: RowBuilders = {}
    for kernel in sorted(profile.kernels, key=_ORDERS[order]):
        rows[kernel.name] = partial(_kernel_row, kernel, profile.kernel_s, profile.kernels[0].seconds)
    other_rows: RowBuilders = {(each.process, each.device): partial(_other_row, each) for each in others}
    rows = other_rows | rows if options.roomy and len(others) < _MOST_RANKS_ON_TOP else rows | other_rows
    noun = "kernel" if profile.on_gpu else "operator"
    columns = [
        Column("share", right=True),
        Column("", drop=2),
        Column("calls", right=True, drop=1),
        Column("a call", right=True),
        Column("kind", drop=3),
        Column(noun, stretch=True),
    ]
    rank, length = on_ranks([profile.rank]), f"{profile.seconds:.2f} s"
    return Sheet(
        TITLE,
        [Span(joined(rank, profile.device, _idleness(profile), length, age(profile, run, options)))],
        columns,
        LazyRows.of(rows),
        above=_overview(profile, run, options),
        footer=f"by {order}" if options.sort % len(_ORDERS) else "",
        noun=f"{noun}s",
        sorts=len(_ORDERS),
    )


def _overview(profile: Profile, run: Run, options: ViewOptions) -> list[Cell]:
    if not profile.kernels:
        if profile.on_gpu:
            return ["no kernel was seen in that time"]
        return ["no operator both began and ended on the main thread in that time"]
    advice: list[Cell] = []
    found = findings(profile, run)
    for finding in found if options.roomy or options.everything else found[:1]:
        advice += [Span(finding.fact, "strong"), labelled("next", finding.advice, "accent")]
    if options.roomy:
        return [_time_bar(profile), [*_legend(profile), Span(f"·\xa0{_idle_word(profile)}", "dim")], *advice, ""]
    return [_legend(profile), *advice]  # a low pane shows only its first lines


def _time_bar(profile: Profile) -> Cell:
    """The whole window: the busy part by kind, and then the idle part."""
    scale = share(profile.busy_s, profile.kernel_s)
    shown = [item for item in seconds_by_kind(profile).items() if item[1] >= profile.kernel_s * _SMALLEST_IN_LEGEND]
    parts = [Part(seconds * scale, *_LOOKS[kind]) for kind, seconds in shown]
    if (idle := idle_share(profile) or 0) >= _SMALLEST_IN_LEGEND:
        parts.append(Part(idle * profile.seconds, "·", "dim"))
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


def _kernel_row(kernel: KernelTime, total_s: float, longest_s: float) -> Row:
    kind, source = kind_of(kernel.name), kernel.source
    cells: list[Cell] = [
        Span(f"{share(kernel.seconds, total_s):.1%}", "strong"),
        bar(share(kernel.seconds, longest_s), _LOOKS[kind][1]),
        f"{kernel.calls:,}",
        _call_time(kernel.seconds / kernel.calls),
        Span(kind, "dim"),
        short_name(kernel.name),
    ]
    opened = partial(_kernel_sheet, kernel, total_s)
    return Row(kernel.name, cells, open=opened, copy=kernel.name, edit=source[:2] if source else None)


def _other_row(profile: Profile) -> Row:
    kinds = [f"{kind} {share(seconds, profile.kernel_s):.0%}" for kind, seconds in seconds_by_kind(profile).items()]
    line = [Span(f"also {whose(profile)}  ", "dim"), Span(joined(_idleness(profile) or "nothing was seen", *kinds[:3]))]
    return Row((profile.process, profile.device), [line], open=partial(_profile_sheet, profile))


def _call_time(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:,.2f} ms"


def _kernel_sheet(kernel: KernelTime, total_s: float, _: Run, __: ViewOptions) -> Sheet:
    figures = joined(
        f"{share(kernel.seconds, total_s):.1%} of the time",
        counted(kernel.calls, "call"),
        f"{_call_time(kernel.seconds / kernel.calls)} each",
        kind_of(kernel.name),
    )
    above: list[Cell] = [Span(kernel.name, "strong"), figures]
    sheet = Sheet(f"{TITLE} › {short_name(kernel.name)}", above=above, noun="lines", copy=kernel.name)
    if source := kernel.source:
        above += [labelled("generated in", f"{file_name(source.path, 2)}:{source.line}"), ""]
        sheet.rows = [
            Row(line, [[Span(f"{line:>5}  ", "dim"), Span(text)]], edit=(source.path, line))
            for line, text in enumerate(source.code, source.line)
        ]
        sheet.edit, sheet.copy = source[:2], "\n".join(source.code) or kernel.name
    return sheet

"""One kernel of a profile: the operators that launched it, with their shapes and lines, and its source."""

from functools import partial

from ..analysis.kernel_kinds import main_kind, short_name
from ..analysis.kernels import MatmulWork, matmul_work, share
from ..analysis.tuning.cards import Card, card_of
from ..analysis.units import counted, duration, joined, short_dtype
from ..model.kernels import KernelTime, KernelUse, Profile
from ..model.run import Run
from .frames import stack_rows
from .phrases import at_frame, file_name, labelled
from .sheet.cells import Cell, Row, Sheet, Span, ViewOptions


def kernel_sheet(kernel: KernelTime, profile: Profile, run: Run, _: ViewOptions) -> Sheet:
    figures = joined(
        f"{time_a_step(kernel.seconds, profile)} a step" if profile.steps else None,
        f"{share(kernel.seconds, profile.kernel_s):.1%} of the time",
        f"{counted(kernel.calls, 'call')} of {duration(kernel.seconds / kernel.calls, 3)}",
        main_kind(kernel),
    )
    above: list[Cell] = [Span(kernel.name, "strong"), figures]
    card = card_of(run) if profile.on_gpu else None
    rows = [_use_row(index, kernel, profile, card) for index in range(len(kernel.uses))]
    sheet = Sheet(f"Kernels › {short_name(kernel.name)}", above=above, noun="", copy=kernel.name)
    if source := kernel.source:
        above.append(labelled("generated in", f"{file_name(source.path, 2)}:{source.line}"))
        if source.namesakes > 1:
            above.append(
                Span(f"{source.namesakes} kernels have this name, and any may have run: this is the newest", "warn")
            )
        rows += [
            Row(line, [[Span(f"{line:>5}  ", "dim"), Span(text)]], edit=(source.path, line))
            for line, text in enumerate(source.code, source.line)
        ]
        sheet.edit, sheet.copy = source[:2], "\n".join(source.code) or kernel.name
    above.append("")
    sheet.rows = rows
    return sheet


def _use_row(index: int, kernel: KernelTime, profile: Profile, card: Card | None) -> Row:
    use = kernel.uses[index]
    work = matmul_work([(kernel, use)], card)
    within = f"in {use.within.removeprefix('aten::')}" if use.within != use.op else None
    line = [Span(f"{time_a_step(use.seconds, profile):>9}  ", "strong"), Span(op_and_shapes(use))]
    details = joined(lines_of(use), within, matmul_speed(work) if work else None)
    under = [Span(f"{'':11}{details}", "dim")] if details else []
    opened = partial(_calls_sheet, use) if use.stacks else None
    return Row(("use", index), [line], under, open=opened, copy=op_and_shapes(use), edit=line_to_edit(use))


def _calls_sheet(use: KernelUse, _: Run, options: ViewOptions) -> Sheet:
    return Sheet(f"Kernels › {op_and_shapes(use)}", rows=stack_rows(use.stacks[0], options), noun="calls")


def op_and_shapes(use: KernelUse) -> str:
    """As "mm bf16 4096×1024, 1024×1024". A dtype is given where it differs from the one before."""
    inputs: list[str] = []
    dtype_before = None
    for shape, dtype in use.tensors:
        sizes = "×".join(map(str, shape))
        inputs.append(sizes if dtype == dtype_before else f"{short_dtype(dtype)} {sizes}")
        dtype_before = dtype
    return f"{short_name(use.op).removeprefix('aten::')} {', '.join(inputs)}".strip()


def lines_of(use: KernelUse, most: int | None = None) -> str:
    return ", ".join(list(dict.fromkeys(at_frame(stack[-1]) for stack in use.stacks))[:most])


def line_to_edit(use: KernelUse | None) -> tuple[str, int] | None:
    return use.stacks[0][-1][:2] if use and use.stacks else None


def matmul_speed(work: MatmulWork) -> str:
    speed = f"{work.teraflops:,.0f}" if work.teraflops >= 10 else f"{work.teraflops:.2g}"
    of_peak = f", {work.share_of_peak:.0%} of the card's peak" if work.share_of_peak else ""
    return f"{speed} TFLOP/s{of_peak}"


def time_a_step(seconds: float, profile: Profile) -> str:
    """Or in all, for a profile without steps."""
    return duration(seconds / (profile.steps or 1), 3)

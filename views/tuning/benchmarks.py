"""The job's own `do_bench` calls, as a sheet of their own or as rows under the searches."""

from ...analysis.tuning.benchmarks import Timed, pooled
from ...analysis.units import counted, joined, micros, short_dtype, times
from ...model.run import Run
from ..phrases import file_name, of_rank
from ..sheet.bars import bar
from ..sheet.cells import Cell, Column, LazyRows, Row, Sheet, Span, ViewOptions

_COLUMNS = (
    Column("timed", stretch=True),
    Column("on", stretch=True),
    Column("by"),
    Column("", right=True, drop=1),
    Column("µs", right=True),
    Column("", stretch=True, drop=4),
    Column("spread", right=True, drop=3),
    Column("at", drop=2),
)


def benchmarks_sheet(title: str, run: Run, options: ViewOptions) -> Sheet:
    timings = pooled(of_rank(run.benchmarks, options))
    slowest = max((timed.ms for timed in timings), default=0)
    rows = LazyRows(range(len(timings)), lambda index: _row(timings[index], slowest))
    return Sheet(title, [Span(counted(len(timings), "benchmark"))], _COLUMNS, rows, noun="benchmarks")


def inputs_label(timed: Timed) -> str:
    """`512×64, 64×64 fp16`: a dtype that all share is said once."""
    latest = timed.latest
    if latest.point or not latest.shapes:
        return latest.problem
    tensors = [tensor.rpartition(" ") for tensor in latest.shapes.split(", ")]
    shapes = ", ".join(shape.replace("x", "×") or "scalar" for shape, _, _ in tensors)
    dtypes = "/".join(dict.fromkeys(short_dtype(dtype) for _, _, dtype in tensors))
    return joined(f"{shapes} {dtypes}", latest.values)


def benchmark_row(timed: Timed, cells: list[Cell]) -> Row:
    latest = timed.latest
    copy = f"{latest.name} {inputs_label(timed)}: {micros(timed.ms)} µs"
    return Row(
        None, cells, place=latest.place, copy=copy, edit=(latest.path, latest.line or 1) if latest.path else None
    )


def _row(timed: Timed, slowest: float) -> Row:
    latest = timed.latest
    cells: list[Cell] = [
        latest.name,
        inputs_label(timed),
        Span(latest.timer, "dim"),
        Span(times(len(timed.calls)), "dim"),
        Span(micros(timed.ms), "strong"),
        bar(timed.ms / slowest, "dim"),
        Span(f"{micros(timed.low)} to {micros(timed.high)}" if timed.low < timed.high else "", "dim"),
        Span(f"{file_name(latest.path)}:{latest.line}" if latest.path else "", "dim"),
    ]
    return benchmark_row(timed, cells)

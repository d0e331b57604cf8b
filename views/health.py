"""The compile health pane: cache misses, recompiles and graph breaks; then the start, compile time and caches."""

from collections.abc import Sequence
from functools import partial

from ..analysis.caches.misses import cache_misses
from ..analysis.compile_todo import (
    NOT_COMPILED,
    Todo,
    compile_seconds,
    compile_todo,
    distinct_notes,
    todo_list,
    totals_by_kind,
)
from ..analysis.start import start_of
from ..analysis.units import counted, duration, joined, listed, on_ranks, times
from ..model.compiles import CacheUse, Compilation, EagerRun
from ..model.job import Activity
from ..model.place import Place
from ..model.run import Run
from .compile_times import at_code, compile_times_sheet, in_function, to_edit
from .phrases import at_frame, labelled, nothing, of_rank, where
from .sheet.cells import Cell, Column, LazyRows, Row, RowBuilders, Sheet, Span, ViewOptions
from .start import miss_row, start_row

TITLE = "Compile health"

_COLUMNS = (
    Column("", right=True),
    Column(""),
    Column("", stretch=True),
    Column("", stretch=True),
    Column("", right=True, drop=1),
)
_MOST_MISSES = 5
_NO_GUARD = "TORCH_LOGS=recompiles, or inductop run, shows the guard that failed"


def health_pane(run: Run, options: ViewOptions) -> Sheet:
    health = run.health
    compilations = of_rank(health.compilations, options)
    if options.rank is None:
        items = options.once(compile_todo, health)
    else:
        items = todo_list(of_rank(distinct_notes(health), options))
    rows: RowBuilders = {}
    for activity in run.job.activities[-1:] if run.job else ():
        rows["now"] = partial(_activity_row, activity, options.now)
    for group in options.once(cache_misses, run)[:_MOST_MISSES]:
        rows["miss", group.why] = partial(miss_row, group)
    for item in items:
        rows[item.kind, at_code(item.notes[0]), item.notes[0].place, item.notes[0].reason] = partial(
            _todo_row, run, item
        )
    if not any(item.kind == "recompile" for item in items):
        at_limit = (note for item in items if item.kind == "recompile limit" for note in item.notes)
        explained = {(note.compile_id or "").partition("/")[0] for note in at_limit}
        for frame, seen in health.compiles_by_frame.items():
            if str(frame) not in explained:
                rows[frame] = partial(_frame_row, run, frame, *seen)
    for target, eager in health.eager_runs.items():
        rows[target] = partial(_eager_row, eager)
    if start := options.once(start_of, run):
        rows["start"] = partial(start_row, start)
    if compilations:
        rows["time"] = partial(_time_row, compilations)
    if health.caches:
        rows["caches"] = partial(_caches_row, run)
    if not rows:
        hint = "TORCH_LOGS=recompiles,graph_breaks prints more; a TORCH_TRACE folder has it all"
        return nothing(TITLE, "nothing compiled") if run.job else nothing(TITLE, "nothing seen", hint)
    summary = joined(
        *(_total_in_words(total) for total in totals_by_kind(items).values()),
        counted(len(compilations), "compile") if compilations else None,
        f"compiled in {duration(health.seconds)}" if health.seconds else None,
    )
    return Sheet(TITLE, [Span(summary)], _COLUMNS, LazyRows.of(rows), wraps=True)


def _total_in_words(total: Todo) -> str:
    cost = f" in {duration(total.seconds)}" if total.kind == "recompile" and total.seconds else ""
    return counted(total.count, total.kind) + cost


def _activity_row(activity: Activity, now: float | None) -> Row:
    so_far = duration(max(0.0, now - activity.since)) if now else ""
    state = Span(f"● {activity.kind}", "accent")
    return Row(None, [Span(so_far, "accent"), state, activity.label, Span(on_ranks([activity.rank]), "dim"), ""])


def _todo_row(run: Run, item: Todo) -> Row:
    first = item.notes[0]
    unknown = Span("no reason recorded" if first.origin == "probe" else "no reason printed", "dim")
    cells: list[Cell] = [
        Span(duration(item.seconds) if item.seconds else "", "strong"),
        [
            Span(item.kind, "warn" if item.kind in NOT_COMPILED else "plain"),
            Span(f" {times(item.count)}".rstrip(), "dim"),
        ],
        at_code(first),
        _what(item) or unknown,
        Span(where(run, first.place) if first.origin != "probe" else "", "dim"),
    ]
    copy = item.notes[-1].reason
    return Row(None, cells, (), first.place, partial(_todo_sheet, item), copy, to_edit(first))


def _what(item: Todo) -> str:
    """A tensor's guard is short and plain already, and has the sizes."""
    guard = item.notes[-1].reason
    return guard.partition(". Guard failed")[0] if guard.startswith("tensor '") else item.cause.what


def _eager_row(eager: EagerRun) -> Row:
    frame = eager.compiled_at
    text = f"{eager.name}, given to torch.compile at {at_frame(frame)}, has run only eagerly"
    return Row(None, [labelled("not compiled", text)], place=eager.place, copy=text, edit=(frame.path, frame.line))


def _frame_row(run: Run, frame: int, compiles: int, place: Place) -> Row:
    kind = [Span("recompile"), Span(f" {times(compiles - 1)}".rstrip(), "dim")]
    return Row(None, ["", kind, f"frame {frame}", Span(_NO_GUARD, "dim"), Span(where(run, place), "dim")], place=place)


def _caches_row(run: Run) -> Row:
    caches = run.health.caches
    text = joined(*(f"{name}: {_cache_use(use)}" for name, use in caches.items()))
    return Row(None, [labelled("caches", text)], place=next(iter(caches.values())).place, copy=text)


def _cache_use(use: CacheUse) -> str:
    plurals = {"hit": "hits", "miss": "misses", "bypass": "bypasses"}
    outcomes = ", ".join(counted(use.outcomes[one], one, many) for one, many in plurals.items() if use.outcomes[one])
    return f"{outcomes} ({listed(tuple(use.reasons), 3)})" if use.reasons else outcomes


def _time_row(compilations: Sequence[Compilation]) -> Row:
    slowest = max(compilations, key=lambda compilation: compilation.total_s or 0)
    pending = [compilation for compilation in compilations if not compilation.finished]
    text = joined(
        f"{duration(compile_seconds(compilations))} in all" if slowest.total_s else None,
        f"not finished: {pending[-1].function or pending[-1].compile_id}" if pending else None,
        f"longest {duration(slowest.total_s)}, {in_function(slowest)}" if slowest.total_s else None,
    )
    return Row(None, [labelled("compile time", text)], place=slowest.place, open=compile_times_sheet)


def _todo_sheet(item: Todo, run: Run, _: ViewOptions) -> Sheet:
    def row(index: int) -> Row:
        note = item.notes[index]
        about = joined(
            duration(note.seconds) if note.seconds else None,
            note.compile_id and f"compile {note.compile_id}",
            on_ranks([note.place.rank]),
            where(run, note.place),
        )
        line = [Span(note.reason or "no reason recorded"), Span(f"  {about}", "dim")]
        under = [Span(f"  {detail}", "dim") for detail in note.details]
        return Row(index, [line], under, note.place, copy=note.reason, edit=to_edit(note))

    above: list[Cell] = []
    if item.cause.fix:
        above += [labelled("why", item.cause.what, "strong"), ""]
    if item.kind == "recompile limit":
        above.insert(0, Span("Inputs that match none of its graphs are no longer compiled.", "warn"))
    rows = LazyRows(range(len(item.notes)), row)
    return Sheet(f"{TITLE} › {item.kind}", [Span(in_function(item.notes[0]))], rows=rows, above=above, wraps=True)

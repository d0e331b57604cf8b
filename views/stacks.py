"""The stacks pane: where each process of a launched job stands, with the odd one first."""

from functools import partial

from ..analysis.stacks import Round, Silent, StackGroup, frame_to_show, is_being_answered, latest_round, round_of
from ..analysis.stuck import describe_wait, explaining_round, process_name, went_on, who
from ..analysis.units import counted, duration, joined, listed
from ..model.incidents import Frame
from ..model.job import Job
from ..model.run import Run
from .frames import frame_lines, stack_lines, stack_rows
from .phrases import at_frame, file_name, nothing
from .sheet.cells import Cell, Graph, LazyRows, Row, RowBuilders, Sheet, Span, Spans, ViewOptions

TITLE = "Stacks"

_MOST_WAITS = 4
_REASONS = {"quiet": "when it fell quiet", "collective": "when a collective hung"}


def shown_round(run: Run, options: ViewOptions) -> Round | None:
    """Once the job has ended, the stacks that explain a hang matter more than the last ones."""
    if run.job and run.job.ending and (found := explaining_round(run)):
        return found
    if options.awaited in run.requests.by_id:
        return round_of(run.requests, run.requests.by_id[options.awaited])
    return latest_round(run, options.now)


def stacks_pane(run: Run, options: ViewOptions) -> Sheet:
    job, found = run.job, shown_round(run, options)
    if job is None or found is None:
        return nothing(TITLE, *_why_none(job))
    if _is_routine(run, job, found) and not (options.everything or options.roomy):
        return nothing(TITLE, "taken during a pause that has ended", "inductop inspect stacks shows them")
    groups = [group for group in found.groups if _has_rank(group, options.rank)]
    silent = [each for each in found.silent if options.rank in (None, each.process.rank)]
    if not groups and not silent:
        return nothing(TITLE, "no Python process was there to answer")
    is_early = not options.awaited and is_being_answered(run, found.request, options.now)
    busy = [group for group in groups if not group.background]
    listed_groups = groups if options.everything or not busy else busy
    rows: RowBuilders = {}
    if not is_early:
        rows |= {each.process.id: partial(_silent_row, each) for each in silent}
    rows |= {_key(group): partial(_group_row, group, options) for group in listed_groups}
    if folded := groups[len(listed_groups) :]:
        rows["background"] = partial(_background_row, folded)
    answered = len({member.process.id for group in groups for member in group.members})
    summary = joined(
        counted(answered, "process", "processes"),
        f"waiting for {len(silent):,}" if silent and is_early else None,
        _REASONS.get(found.request.reason),
        _when(job, found, options),
    )
    return Sheet(TITLE, [Span(summary)], rows=LazyRows.of(rows), above=_findings(found), noun="stacks")


def _why_none(job: Job | None) -> tuple[str, ...]:
    if job is None:
        return "they need inductop run", "a log alone does not say where a process is"
    if job.probe == "off":
        return "they need the probe", "this job was launched with --no-probe"
    if job.ending or job.trouble:
        return ("none were taken while the job ran",)
    return "none yet", "they are taken on request, and after 30 s without output"


def _is_routine(run: Run, job: Job, found: Round) -> bool:
    """Nobody asked for them, and the job went on, as after a long compile."""
    if found.request.reason == "asked":
        return False
    if job.ending and job.ending.code == 0 and not job.ending.stopped:
        return True
    return went_on(run, job, found) and explaining_round(run) is None


def _when(job: Job, found: Round, options: ViewOptions) -> str:
    if options.now and not job.ending:
        age = options.now - found.request.time
        return "just now" if age < 10 else f"{duration(age // 10 * 10)} ago"
    return f"{duration(found.request.time - job.started)} into the run"


def _findings(found: Round) -> list[Cell]:
    lines: list[Cell] = []
    for wait in found.waits[:_MOST_WAITS]:
        stuck = describe_wait(wait, found)
        line = [Span(stuck.text, "warn" if stuck.ranks else "plain")]
        if stuck.detail:
            line.append(Span(f" · {stuck.detail}", "dim"))
        lines.append(line)
    return lines


def _has_rank(group: StackGroup, rank: int | None) -> bool:
    return rank is None or any(member.stacks.rank == rank for member in group.members)


def _key(group: StackGroup) -> object:
    return group.members[0].process.id, group.members[0].thread


def _silent_row(silent: Silent) -> Row:
    name = process_name(silent.process)
    text = f" cannot answer: {silent.why}"
    command = f"py-spy dump --native --pid {silent.process.id.pid}"
    hint = Span(f"    on {silent.process.host_name}, try {command}", "dim")
    return Row(None, [[Span(f"? {name}", "warn"), Span(text)]], [hint], copy=command, problem=True)


def _group_row(group: StackGroup, options: ViewOptions) -> Row:
    frame = frame_to_show(group.frames)
    assert frame  # a thread without frames is not recorded
    line = [Span("◆ ", "warn") if group.odd else Span("· ", "dim"), Span(who(group.members), "strong")]
    if test := group.members[0].stacks.test:
        line.append(Span(f"  {test}", "accent"))
    under: list[Cell | Graph] = []
    if options.roomy or options.everything:
        under += [[Span("  "), *line] for line in stack_lines(group.frames, options)]
    else:
        line.append(Span(f"  {at_frame(frame)}"))
        line += _innermost(group.frames, frame)
        if frame.code:
            under.append(Span(f"    {frame.code}", "dim"))
    view = partial(group_sheet, group)
    return Row(None, [line], under, open=view, copy=as_text(group), edit=frame[:2], problem=group.odd)


def _innermost(frames: tuple[Frame, ...], shown: Frame) -> Spans:
    """The function, and what it waits in if that is a library's."""
    last = frames[-1]
    inside = "" if last is shown else f" › {last.function} ({file_name(last.path)})"
    return [Span(f" in {shown.function}{inside}", "dim")]


def _background_row(groups: list[StackGroup]) -> Row:
    threads = sum(len(group.members) for group in groups)
    text = f"· {counted(threads, 'other stack')}: launchers, idle workers and libraries' threads"
    return Row(None, [Span(text, "dim")], open=partial(_background_sheet, groups))


def _background_sheet(groups: list[StackGroup], _: Run, options: ViewOptions) -> Sheet:
    rows: RowBuilders = {_key(group): partial(_group_row, group, options) for group in groups}
    return Sheet(f"{TITLE} › in the background", rows=LazyRows.of(rows), noun="stacks")


def group_sheet(group: StackGroup, _: Run, options: ViewOptions) -> Sheet:
    pids = dict.fromkeys(f"{member.process.id.pid} on {member.process.host_name}" for member in group.members)
    frame = frame_to_show(group.frames)
    return Sheet(
        f"{TITLE} › {who(group.members)}",
        [Span(joined(group.members[0].stacks.test, f"pid {listed(pids)}"))],
        rows=stack_rows(group.frames, options),
        wraps=True,
        noun="lines",
        copy=as_text(group),
        edit=frame[:2] if frame else None,
    )


def as_text(group: StackGroup) -> str:
    return "\n".join([f"{who(group.members)} (most recent call last):", *frame_lines(group.frames)])

"""The tests pane: suites and their failures by cause, beside the errors outside any test."""

from collections import Counter
from functools import partial

from ..analysis.advice.failures import FailureGroup, group_failures, in_common, rerun_command
from ..analysis.causes import gist, name_of
from ..analysis.mismatch import mismatch_of, summarise
from ..analysis.retries import flaky_ids
from ..analysis.units import counted, duration, joined, listed, on_ranks
from ..model.run import Run
from ..model.suites import TEST_RESULTS, Failure, Suite, TestResult
from .cause_line import cause_line, left_and_right
from .errors import harmless_rows, message_lines, serious_rows
from .incident import failure_sheet
from .phrases import at_frame, glyph, nothing, of_rank, where
from .sheet.bars import Part, stacked
from .sheet.cells import Cell, LazyRows, Row, RowBuilders, Sheet, Span, Spans, Tone, ViewOptions

_LOOKS: dict[TestResult, tuple[str, Tone]] = {
    "passed": ("━", "good"),
    "failed": ("✗", "bad"),
    "errors": ("✗", "bad"),
    "skipped": ("·", "dim"),
    "xfailed": ("·", "dim"),
    "xpassed": ("·", "warn"),
}
_FEW_SUITES = 3
_FEW_MISMATCHES = 3
_MOST_MISMATCHES = 500


def tests_pane(run: Run, options: ViewOptions) -> Sheet:
    suites, serious, harmless = of_rank(run.suites, options), serious_rows(run, options), harmless_rows(run, options)
    if not (suites or serious or harmless):
        none = "no tests or errors yet" if options.live else "no tests or errors"
        return nothing("Tests", none, "unittest, pytest and tracebacks would show here")
    suite_rows: RowBuilders = {
        suite.place: partial(_suite_row, suite, number, len(suites), options) for number, suite in enumerate(suites, 1)
    }
    groups = options.once(group_failures, suites)
    flaky = options.once(flaky_ids, suites)
    failures: RowBuilders = {("test", group.key): partial(_failure_row, run, group, options) for group in groups}
    if flaky:
        failures["flaky"] = partial(_flaky_row, flaky, options)
    # With many suites, the latest ones and the causes come first.
    latest = dict(list(suite_rows.items())[-_FEW_SUITES:])
    rows = latest | serious | failures | dict(reversed(suite_rows.items())) | harmless
    total = sum(suite.tally.total() for suite in suites)
    final = all(suite.finished for suite in suites)
    summary = joined(f"{total:,} in {counted(len(suites), 'suite')}", "final" if final else "so far") if suites else ""
    return Sheet("Tests" if suites else "Errors", [Span(summary)], rows=LazyRows.of(rows))


def counts_line(counts: Counter[TestResult], provisional: bool) -> Spans:
    line: Spans = []
    about = "~" if provisional else ""
    for outcome in TEST_RESULTS:
        if amount := counts[outcome]:
            word = "error" if outcome == "errors" and amount == 1 else outcome
            tone = _LOOKS[outcome][1] if outcome != "passed" else "plain"
            line += [Span(f"{about}{amount:,} {word}", tone), Span(" · ", "dim")]
    return line[:-1]


def _suite_row(suite: Suite, number: int, of: int, options: ViewOptions) -> Row:
    tally = suite.tally
    if suite.failing:
        mark = Span("✗", "bad")
    elif suite.ok:
        mark = Span("✓", "good")
    elif options.live and not suite.finished:
        mark = Span("●", "accent")
    else:
        mark = Span("?", "warn")
    parts = [Part(tally[outcome], *_LOOKS[outcome]) for outcome in TEST_RESULTS]
    parts.append(Part(0 if suite.finished else (suite.expected or 0) - tally.total(), "╌", "dim"))
    name = [mark, Span(f" {suite.runner}" + (f" {number}" if of > 1 else "") + "  ")]
    state = joined(
        f"of {suite.expected:,}" if suite.expected and not suite.finished else None,
        suite.note or ("no summary" if not suite.finished and not options.live else None),
        "nothing ran" if suite.finished and not tally and not suite.fault else None,
        counted(suite.reruns, "rerun") if suite.reruns else None,
        on_ranks([suite.place.rank]),
        duration(suite.seconds) if suite.seconds is not None else None,
    )

    counts = counts_line(tally, not suite.finished)

    def draw(width: int) -> Spans:
        bar_width = min(40, width // 4)
        return left_and_right([*name, *stacked(parts)(bar_width), Span("  "), *counts], state, width)

    under: list[Cell] = []
    if suite.fault:
        under.append(Span(f"    {suite.fault.text}", "bad"))
    elif suite.current:
        under.append(Span(f"    {'running' if options.live else 'last started'} {suite.current}", "dim"))
    return Row(None, [draw], under, suite.fault.place if suite.fault else suite.place)


def short_id(test_id: str) -> str:
    """Without its file, or its module and class."""
    return test_id.partition("::")[2] if "::" in test_id else test_id.rpartition(".")[2]


def what_failed(group: FailureGroup) -> str:
    """The gist of its error; for tensors that differ, by how much."""
    if group.incident is None:
        return "no report printed"
    text = gist(group.incident)
    if mismatch_of(group.incident) is None:
        return text
    figures = summarise([found for failure in group.failures if (found := mismatch_of(failure.incident))])
    opening, has_opening, _ = text.partition("!")  # as in "Tensor-likes are not close!"
    return f"{opening}! {figures}" if has_opening else figures


def _flaky_row(flaky: list[str], options: ViewOptions) -> Row:
    names = listed(map(short_id, flaky), len(flaky) if options.everything else 4)
    line = [Span("~ flaky", "warn"), Span(f"  {names}"), Span("  failed, and passed later", "dim")]
    return Row(None, [line], copy=" ".join(flaky))


def _failure_row(run: Run, group: FailureGroup, options: ViewOptions) -> Row:
    failures, incident = group.failures, group.incident
    frame = incident.user_frame if incident else None
    name = name_of(incident) if incident else "failed"
    line = cause_line(
        glyph("test"), len(failures), Span(name, "bad"), what_failed(group), where(run, failures[0].place)
    )
    under: list[Cell] = [Span("    " + joined(_which_tests(group), at_frame(frame) if frame else None), "dim")]
    if len(failures) > 1 and mismatch_of(incident):
        under += _each_mismatch(failures, _MOST_MISMATCHES if options.everything else _FEW_MISMATCHES)
    elif incident and options.everything:
        under += message_lines(incident)
    return Row(
        None,
        [line],
        under,
        place=failures[0].place,
        open=partial(failure_sheet, group),
        copy=rerun_command(group),
        edit=frame[:2] if frame else None,
        problem=True,
    )


def _which_tests(group: FailureGroup) -> str:
    if group.first_faults:
        first = group.first_faults[0]
        return f"first {first.name}" + (f", after {short_id(first.previous)}" if first.previous else "")
    if shared := in_common(group.failures)[0]:
        return f"all have {', '.join(shared)}"
    return listed(dict.fromkeys(failure.name for failure in group.failures[:50]), 3)


def _each_mismatch(failures: list[Failure], most: int) -> list[Cell]:
    shown = failures[:most]
    width = min(40, max(len(failure.name) for failure in shown))
    lines: list[Cell] = [
        Span(f"    {failure.name:{width}}  {mismatch_of(failure.incident)}", "dim") for failure in shown
    ]
    if len(failures) > most:
        lines.append(Span(f"    and {len(failures) - most:,} more", "dim"))
    return lines

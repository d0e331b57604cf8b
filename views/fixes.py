"""The Fixes pane: what to change, at which line, and what that will gain."""

import re
from functools import partial

from ..analysis.fixes.fix import Fix
from ..analysis.fixes.ranking import best_first, find_fixes
from ..analysis.steps.progress import progress_of
from ..analysis.units import counted, duration, joined, on_ranks
from ..model.run import Run
from .frames import stack_rows
from .phrases import at_frame, labelled, nothing
from .sheet.bars import bar
from .sheet.cells import Cell, Row, Sheet, Span, Spans, ViewOptions

TITLE = "Fixes"

_GAIN_WIDTH = 6
_BAR_WIDTH = 6


def ranked_fixes(run: Run, options: ViewOptions) -> list[Fix]:
    fixes = best_first(options.once(find_fixes, run).fixes, options.once(progress_of, run).seconds_left)
    return [fix for fix in fixes if options.rank is None or fix.rank in (None, options.rank)]


def fault_warnings(run: Run, options: ViewOptions) -> list[str]:
    faults = options.once(find_fixes, run).faults
    return [f"some fixes may be missing, through a fault in inductop: {error!r}" for error in faults[:1]]


def in_one_line(fix: Fix) -> str:
    """As "26%: sft.py:68, torch.save stops the GPU for 2.3 s every 40 steps"."""
    gain = f"{_gain(fix).text}: " if fix.wrong_result or fix.share is not None else ""
    where = _where(fix)
    return f"{gain}{where}, {fix.what}" if where else f"{gain}{fix.what}"


def fixes_pane(run: Run, options: ViewOptions) -> Sheet:
    fixes = ranked_fixes(run, options)
    if not fixes:
        return nothing(TITLE, "none found")
    largest_share = max(fix.share or 0 for fix in fixes)
    summary = joined(
        counted(len(fixes), "fix", "fixes"), "share of the time that each saves" if largest_share else None
    )
    rows = [_row(fix, largest_share) for fix in fixes]
    return Sheet(TITLE, [Span(summary)], rows=rows, noun="fixes", wraps=True)


def _row(fix: Fix, largest_share: float) -> Row:
    gain = _gain(fix)
    margin: Spans = [Span(f"{gain.text:>{_GAIN_WIDTH}} ", gain.tone)]
    if largest_share:
        drawn = bar(fix.share / largest_share, "warn")(_BAR_WIDTH)[0].text if fix.share else ""
        margin.append(Span(f"{drawn:<{_BAR_WIDTH}} ", "warn"))
    indent = sum(len(span.text) for span in margin) + 1
    where = _where(fix)
    what = re.sub(rf" (?:for|in) {re.escape(gain.text)}\b", "", fix.what, count=1)  # the margin has those seconds
    fact = [*margin, Span(" "), Span(f"{where}  " if where else "", "strong"), Span(what)]
    return Row(
        (fix.kind, where),
        [fact],
        [[Span(" " * indent), Span(fix.fix, "accent")]],
        place=fix.place,
        open=partial(_fix_sheet, fix),
        copy=_to_copy(fix),
        edit=_to_edit(fix),
        rank=fix.rank,
        indent=indent,
    )


def _gain(fix: Fix) -> Span:
    if fix.wrong_result:
        return Span("risk", "warn")
    if fix.share is not None:
        return Span(_percent(fix.share), "strong")
    if fix.seconds is not None:
        return Span(duration(fix.seconds), "strong")
    return Span("?", "dim")


def _percent(share: float) -> str:
    """Never 0% or 100%, which no fix gains."""
    return f"{min(max(share, 0.01), 0.99):.0%}"


def _where(fix: Fix) -> str:
    frame = fix.user_frame
    return " ".join(filter(None, [on_ranks([fix.rank]), at_frame(frame) if frame else None]))


def _to_copy(fix: Fix) -> str:
    return f"{in_one_line(fix)}\n{fix.fix}"


def _to_edit(fix: Fix) -> tuple[str, int] | None:
    frame = fix.user_frame
    return (frame.path, frame.line) if frame else None


def _fix_sheet(opened: Fix, run: Run, options: ViewOptions) -> Sheet:
    """Its figures follow the live job, for as long as the fix is listed."""
    same = (each for each in ranked_fixes(run, options) if (each.kind, _where(each)) == (opened.kind, _where(opened)))
    fix = next(same, opened)
    gains = joined(
        f"about {_percent(fix.share)} of the running time" if fix.share is not None else None,
        f"{duration(fix.seconds)} lost so far" if fix.seconds is not None else None,
    )
    above: list[Cell] = [Span(fix.what, "strong"), labelled("fix: ", fix.fix, "accent")]
    if gains or not fix.wrong_result:
        above.append(labelled("gain:", gains or "not measured"))
    return Sheet(
        f"{TITLE} › {_where(fix) or fix.kind}",
        rows=stack_rows(fix.frames, options),
        above=[*above, ""],
        noun="calls",
        place=fix.place,
        copy=_to_copy(fix),
        edit=_to_edit(fix),
    )

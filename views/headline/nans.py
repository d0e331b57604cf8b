"""What `run --find-nan` adds to a verdict."""

from ...analysis.advice.nans import nan_advice
from ...analysis.nans import nan_events
from ...analysis.units import counted
from ...analysis.verdict import Verdict
from ...model.run import Run
from ..nans import origin_facts, origin_words
from ..sheet.cells import Span, ViewOptions
from .words import FAILED, Headline


def tell_of_nans(head: Headline, run: Run, options: ViewOptions, verdict: Verdict, *, running: bool) -> None:
    """A NaN that lasts takes the first line, even from a crash, which it came before."""
    if run.nan_search is None:
        return
    events = options.once(nan_events, run)
    if not events:
        if run.nan_search.has_checked:
            head.facts.append("--find-nan has seen none")
        elif not running:
            head.warnings.append("--find-nan saw no loss or output to check")
        return
    first = events[0]
    words, advice = origin_words(first), nan_advice(first.origin)
    head.alarms.add("nan")
    if first.is_fatal:
        ending = run.job.ending if run.job else None
        if "not finite" in head.alarms or verdict.root_cause or not (ending and ending.code == 0):
            head.facts.insert(0, head.text)
        head.facts += origin_facts(first.origin)
        if not verdict.crash:
            head.label = FAILED
        how_to_resume = None if verdict.root_cause else head.advice
        head.text, head.advice = words, "; ".join(filter(None, (advice, how_to_resume))) or head.advice
        return
    words += "" if first.lasts else "; the job got past it"
    words += f", and {counted(len(events) - 1, 'other')}" if events[1:] else ""
    if verdict.status == "passed" and not run.suites:
        head.facts[:0] = origin_facts(first.origin)
        head.text, head.label = words, Span(head.label.text, "warn")
    else:
        head.warnings.append(words)
    if verdict.status != "failed":
        head.advice = head.advice or advice

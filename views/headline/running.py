"""What a live run is doing, in words."""

from ...analysis.advice.liveness import Liveness, liveness
from ...analysis.steps.progress import progress_of
from ...analysis.units import duration, joined
from ...model.job import Prompt
from ...model.run import Run
from ..sheet.cells import Span, ViewOptions
from ..steps.words import live_progress
from .tests import test_counts
from .words import Headline


def still_running(run: Run, options: ViewOptions, quiet: float | None) -> Headline:
    state, detail, advice = _liveness(run, options, quiet)
    needs_user = state in ("STALLED", "ASKING")
    label = Span(f"? {state}", "warn") if needs_user else Span(f"● {state}", "accent")
    steps = live_progress(options.once(progress_of, run))
    text = detail if state in ("ASKING", "STOPPING") else joined(test_counts(run), steps, detail)
    head = Headline(label, text or "no failure so far", advice=_where_possible(advice, options))
    if needs_user:
        head.alarms.add(state)
    head.facts += [f"in {suite.current}" for suite in run.suites[-1:] if suite.current]
    return head


def add_prompt(head: Headline, prompt: Prompt, options: ViewOptions) -> None:
    """A debugger may ask after a crash."""
    head.facts.insert(0, f"it waits at {prompt.text}")
    head.advice = _where_possible("press A to answer", options)
    head.alarms.add("ASKING")


def _liveness(run: Run, options: ViewOptions, quiet: float | None) -> Liveness:
    if job := run.job:
        return liveness(job, options.now or (job.pulse.time if job.pulse else job.started))
    return Liveness("RUNNING", f"no output for {duration(quiet // 10 * 10)}" if quiet and quiet >= 10 else "")


def _where_possible(advice: str | None, options: ViewOptions) -> str | None:
    """A report has no keys."""
    if advice and not options.has_keys:
        return advice.replace("press ", "open the run with inductop, and press ")
    return advice

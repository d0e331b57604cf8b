"""What the steps add to a verdict."""

from ...analysis.steps.ending import closing_of, stops_short, unexplained_error
from ...analysis.steps.progress import StepProgress, progress_of
from ...analysis.verdict import Verdict
from ...model.run import Run
from ..phrases import where
from ..sheet.cells import Span, ViewOptions
from ..steps.alarms import Alarm, alarms, passing_nan
from ..steps.words import latest_loss, live_progress, pace, position, reached, result_words, stall_words
from .words import FAILED, Headline


def tell_of_steps(head: Headline, run: Run, options: ViewOptions, verdict: Verdict, *, running: bool) -> None:
    """An alarm takes the verdict's first line only where no crash or failing test explains the run better."""
    progress = options.once(progress_of, run)
    training, found = progress.training, alarms(run, options)
    head.alarms |= {alarm.kind for alarm in found}
    has_other_cause = verdict.root_cause is not None or any(suite.failing for suite in run.suites)
    stopped_short = verdict.status == "incomplete" and stops_short(run) and not verdict.interruption
    stopped_short = stopped_short and not (run.partial or any(each.fate == "unknown" for each in run.incidents))
    is_unexplained = (verdict.status == "no-failure-seen" or stopped_short) and not running
    leading = found[0] if found and not has_other_cause and (found[0].fatal or is_unexplained) else None
    head.warnings += [alarm.text for alarm in found if alarm is not leading]
    if leading:
        _lead_with(head, leading)
    elif found and not (head.advice or has_other_cause):
        head.advice = found[0].advice
    if training and not progress.divergence and (passing := passing_nan(run, training)):
        head.warnings.append(passing)
    if run.suites:
        return
    stall = None if progress.counted else stall_words(progress)  # the probe names it with its line, among the fixes
    if running:
        if leading and training:
            head.facts += ["the job is still running", live_progress(progress)]
        elif stall:
            head.facts.append(stall)
        return
    results = "" if leading or has_other_cause else result_words(progress)
    if is_unexplained and not leading and (ending := _how_the_log_ends(run, progress, stopped_short)):
        head.text = ending
    elif is_unexplained and results and not run.resource_errors:
        head.text, results = f"the log ends with {results}", "it does not say how the job ended"
    elif reached(progress):
        head.facts.append(f"reached {reached(progress)}")
    if not (leading or has_other_cause):
        facts = training and latest_loss(training), results, pace(progress), stall
        head.facts += [fact for fact in facts if fact]


def _lead_with(head: Headline, alarm: Alarm) -> None:
    head.text, head.advice = alarm.text, alarm.advice or head.advice
    head.label = FAILED if alarm.fatal else Span(head.label.text, "warn")


def _how_the_log_ends(run: Run, progress: StepProgress, stopped_short: bool) -> str | None:
    training, work = progress.training, progress.other_work
    if error := unexplained_error(run):
        return f"the log ends with an error, which may have ended the job: “{error[1]}”, {where(run, error[0])}"
    if closed := closing_of(run):
        place, closing = closed
        at = f" at {position(training)}" if training else ""
        return f"the job finished{at}: “{closing.words}”, {where(run, place)}"
    if stopped_short:
        at = position(training) if training else f"{work.done:,} of {work.total:,}" if work else "a step"
        return f"the log stops at {at}, and does not say how the job ended"
    if training is None:
        return None
    if training.is_at_last_step:
        return f"the log ends at its last {training.noun}: {position(training)}"
    return f"the log reaches {position(training)}, and does not say how the job ended"

"""What the steps add to a verdict."""

from ...analysis.steps.progress import progress_of
from ...analysis.steps.training import Training
from ...analysis.verdict import Verdict
from ...model.run import Run
from ..sheet.cells import Span, ViewOptions
from ..steps.alarms import Alarm, alarms, passing_nan
from ..steps.words import latest_loss, live_progress, pace, position, reached, stall_words
from .words import Headline


def tell_of_steps(head: Headline, run: Run, options: ViewOptions, verdict: Verdict, *, running: bool) -> None:
    """An alarm takes the verdict's first line only where no crash or failing test explains the run better."""
    progress = options.once(progress_of, run)
    training, found = progress.training, alarms(run, options)
    head.alarms |= {alarm.kind for alarm in found}
    has_other_cause = verdict.root_cause is not None or any(suite.failing for suite in run.suites)
    is_unexplained = verdict.status == "no-failure-seen" and not running
    leading = found[0] if found and not has_other_cause and (found[0].fatal or is_unexplained) else None
    head.warnings += [alarm.text for alarm in found if alarm is not leading]
    if leading:
        _lead_with(head, leading)
    elif found and not (head.advice or has_other_cause):
        head.advice = found[0].advice
    if training is None and (progress.counted is None or run.suites):
        return
    if running:
        if leading:
            head.facts += ["the job is still running", live_progress(progress)]
    elif training and is_unexplained and not leading:
        head.text = _how_the_log_ends(training)
    elif not run.suites:
        head.facts.append(f"reached {reached(progress)}")
    if not (running or leading or has_other_cause or run.suites):
        head.facts += [fact for fact in (training and latest_loss(training), pace(progress)) if fact]
    if not (leading or has_other_cause or run.suites) and (stall := stall_words(progress)):
        head.facts.append(stall)
    if training and not progress.divergence and (passing := passing_nan(run, training)):
        head.warnings.append(passing)


def _lead_with(head: Headline, alarm: Alarm) -> None:
    head.text, head.advice = alarm.text, alarm.advice or head.advice
    head.label = Span("✗ FAILED", "bad") if alarm.fatal else Span(head.label.text, "warn")


def _how_the_log_ends(training: Training) -> str:
    if training.is_at_last_step:
        return f"the log ends at its last {training.noun}: {position(training)}"
    return f"the log reaches {position(training)}, and does not say how the job ended"

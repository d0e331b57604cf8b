"""The verdict in words: the first thing on the screen and in every report."""

from ...analysis.advice.liveness import QUIET_S
from ...analysis.steps.ending import stops_short
from ...analysis.units import duration
from ...analysis.verdict import judge
from ...model.run import Run
from ..fixes import fault_warnings
from ..sheet.cells import ViewOptions
from .asides import best_fix, further_facts, hardware_and_versions, reading_warnings, warn_of_leaks_and_throttling
from .nans import tell_of_nans
from .outcome import crashed, failed, not_failed
from .running import add_prompt, still_running
from .steps import tell_of_steps
from .stuck import say_where_stuck
from .words import Headline

# A traceback that a handler printed this recently may yet be followed by progress.
_UNSETTLED_S = 10


def headline(run: Run, options: ViewOptions) -> Headline:
    verdict = options.once(judge, run)
    job = run.job
    written = max((source.modified or 0 for source in run.sources), default=0)
    quiet = max(0.0, options.now - written) if options.now and written else None
    unfinished = any(not suite.finished for suite in run.suites) or stops_short(run)
    if job:
        running = job.ending is None and job.trouble is None
    else:
        expects_more = unfinished or (options.grew and verdict.status in ("no-failure-seen", "incomplete"))
        running = options.has_writer or (options.live and expects_more and quiet is not None and quiet < QUIET_S)
    crash = verdict.crash
    if crash:
        unsettled = crash.caught and (running if job else options.grew and quiet is not None and quiet < _UNSETTLED_S)
        head = crashed(run, verdict, crash, unsettled)
    elif running:
        head = still_running(run, options, quiet)
    elif verdict.status == "failed":
        head = failed(run, options)
    else:
        head = not_failed(run, verdict)
    if crash and running and job and job.prompt:
        add_prompt(head, job.prompt, options)
    say_where_stuck(head, run, verdict, options, running=running)
    if not (job or running) and options.live and (quiet or 0) >= QUIET_S and (options.grew or unfinished):
        head.facts.append(f"no output for {duration(quiet)}")
    tell_of_steps(head, run, options, verdict, running=running)
    tell_of_nans(head, run, options, verdict, running=running)
    if verdict.status != "failed":  # the cause matters more, and the Fixes pane still lists them
        head.best_fix = best_fix(run, options)
    head.facts += further_facts(run, options, head, running=running)
    if job:
        warn_of_leaks_and_throttling(head, run, job, options)
    head.warnings += [warning for warning in reading_warnings(run) if warning != head.text]
    head.warnings += fault_warnings(run, options)
    head.running, head.setting = running, hardware_and_versions(run, running=running)
    return head

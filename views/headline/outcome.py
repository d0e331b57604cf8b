"""How a run ended, in words."""

from ...analysis.advice.fit import configs_that_did_not_fit
from ...analysis.causes import gist, name_of, short_gist, wrappers
from ...analysis.known_causes import next_step
from ...analysis.launches import launch_after
from ...analysis.unfinished import why_unproven
from ...analysis.units import on_ranks
from ...analysis.verdict import Verdict, open_suite
from ...model.incidents import Incident
from ...model.job import Ending, Job
from ...model.run import Run
from ..phrases import at_frame, where
from ..sheet.cells import Span, ViewOptions
from .tests import failed_tests, test_counts
from .words import FAILED, Headline


def crashed(run: Run, verdict: Verdict, crash: Incident, unsettled: bool) -> Headline:
    name = name_of(crash)
    if inside := wrappers(crash):
        is_exception = crash.kind == "traceback"
        name += f" (inside {inside[-1]})" if is_exception else f" (then {inside[-1]})"
    speaker = crash.place.rank if verdict.suspects or verdict.hang else verdict.culprit
    rank = f" on rank {speaker}" if speaker is not None else ""
    advice, frame = next_step(crash, run), crash.user_frame
    is_vague = any(oom.incident is crash and oom.origin == "warning" for oom in run.ooms)  # it names no OOM itself
    what = advice[0] if advice and is_vague else short_gist(crash)
    label = FAILED if crash.kind in ("benchmark", "launcher") else Span("✗ CRASHED", "bad")
    head = Headline(
        Span("? ERROR", "warn") if unsettled else label,
        f"{name}{rank}, {where(run, crash.cause_place)}: {what}".rstrip(": "),
    )
    if unsettled:
        head.facts.append("the job may yet carry on")
    if verdict.suspects:
        head.text = f"likely at fault: {on_ranks(verdict.suspects)}, with no error printed. Rank {speaker} waited: "
        head.text += f"{name}, {where(run, crash.cause_place)}: {what}"
    if advice:
        if advice[0] not in (what, gist(crash)):
            head.facts.append(advice[0])
        head.advice = advice[1]
    if frame:
        head.facts.append(f"{'it waited in' if verdict.suspects else 'your last frame:'} {at_frame(frame)}")
    if launch := launch_after(run, crash):
        head.facts.append(f"launched again at {where(run, launch)}, perhaps by the same script")
    return head


def failed(run: Run, options: ViewOptions) -> Headline:
    """For a run that failed with no crash."""
    if head := failed_tests(run, options):
        return head
    ending = run.job.ending if run.job else None
    if ending and ending.why_not_started:
        return Headline(FAILED, ending.why_not_started)
    text = f"{how_it_ended(ending)}, and the log shows no error" if ending else "the test runner reports a failure"
    return Headline(FAILED, text)


def not_failed(run: Run, verdict: Verdict) -> Headline:
    job = run.job
    ending = job.ending if job else None
    if verdict.status == "passed":
        return Headline(Span("✓ PASSED", "good"), test_counts(run) or (how_it_ended(ending) if ending else ""))
    if verdict.status == "incomplete":
        return Headline(Span("? INCOMPLETE", "warn"), _why_incomplete(run, job, verdict))
    if did_not_fit := configs_that_did_not_fit(run.resource_errors):
        text = f"{did_not_fit}: expected, and harmless"
    else:
        text = "the log does not say how the job ended"
    head = Headline(Span("○ NO FAILURE SEEN", "strong"), text)
    if run.oom_mention and not run.ooms:
        head.facts.append(f"{where(run, run.oom_mention)} speaks of a CUDA OOM, but the log has no such error")
        head.advice = "launch it with inductop run: a memory timeline, and the real error"
    return head


def _why_incomplete(run: Run, job: Job | None, verdict: Verdict) -> str:
    if job and job.trouble:
        return job.trouble
    if job and job.ending and job.ending.stopped:
        return "stopped on request"
    if job and job.ending and job.ending.cancelled_by and job.ending.code == 0:
        return f"cancelled by {job.ending.cancelled_by}; it exited with code 0"
    if stop := verdict.interruption:
        frame = stop.user_frame
        return f"interrupted by Ctrl-C, {where(run, stop.cause_place)}" + (f", in {at_frame(frame)}" if frame else "")
    if suite := open_suite(run):
        if suite.note:
            return f"the {suite.runner} run: {suite.note}"
        return f"the {suite.runner} run ends without a summary" + (f", in {suite.current}" if suite.current else "")
    if incident := next((incident for incident in run.incidents if incident.fate == "unknown"), None):
        error = f"{name_of(incident)}, {where(run, incident.place)}: {short_gist(incident)}"
        return f"{error}; the log ends before the outcome"
    if job and job.ending and job.ending.code != 0:
        return "interrupted by Ctrl-C"
    if reason := why_unproven(run):
        return reason
    return "not all of the log could be read" if run.lines or run.partial else "the log is empty"


def how_it_ended(ending: Ending) -> str:
    return f"killed by {ending.signal}" if ending.signal else f"exit code {ending.code}"

"""What stands beside any verdict: further facts, warnings, and the hardware."""

from ...analysis.advice.fit import capability_of, configs_that_did_not_fit
from ...analysis.launches import earlier_runs
from ...analysis.leaks import leaks
from ...analysis.unfinished import recording_losses
from ...analysis.units import counted, duration, joined, size
from ...model.job import Job
from ...model.run import Run
from ..cards import card_state, throttle_warnings
from ..fixes import in_one_line, ranked_fixes
from ..sheet.cells import ViewOptions
from .outcome import how_it_ended
from .tests import test_counts
from .words import Headline


def best_fix(run: Run, options: ViewOptions) -> str | None:
    fixes = ranked_fixes(run, options)
    if not fixes:
        return None
    return joined(in_one_line(fixes[0]), counted(len(fixes) - 1, "more fix", "more fixes") if fixes[1:] else None)


def further_facts(run: Run, options: ViewOptions, head: Headline, *, running: bool) -> list[str]:
    job = run.job
    ending = job.ending if job else None
    got_past = [incident for incident in run.incidents if incident.fate in ("harmless", "survived")]
    crashes = sum(incident.ended_process for incident in got_past)
    harmless = len(got_past) - crashes
    skipped = [] if "did not fit" in head.text else [error for error in run.resource_errors if error.incident is None]
    facts = [
        _earlier_runs(run),
        test_counts(run) if not running and sum(run.test_counts().values()) > 1 else "",
        how_it_ended(ending) if ending else "",
        f"ran {duration(ending.time - job.started)}" if job and ending else "",
        counted(len(run.ooms), "OOM") if run.ooms and "OutOfMemory" not in head.text else "",
        f"got past {counted(crashes, 'fatal error')} of a child or an earlier attempt" if crashes else "",
        counted(harmless, "harmless error") if harmless else "",
        configs_that_did_not_fit(skipped),
        _files_not_read(run, options),
    ]
    return [fact for fact in facts if fact and fact not in head.text]


def _earlier_runs(run: Run) -> str | None:
    runs, failed = earlier_runs(run)
    if not runs:
        return None
    if failed == runs:
        return f"{counted(runs, 'earlier run')} in this log failed"
    return f"after {counted(runs, 'earlier run')} in this log" + (f", {failed:,} of which failed" if failed else "")


def _files_not_read(run: Run, options: ViewOptions) -> str | None:
    names = run.skipped if options.everything else run.skipped[:5]
    more = f" and {run.skipped_total - len(names):,} more" if run.skipped_total > len(names) else ""
    return f"not read as logs: {', '.join(names)}{more}" if names else None


def reading_warnings(run: Run) -> list[str]:
    """What was cut, or could not be known."""
    warnings = [f"over a limit, and left out: {amount:,} {what}" for what, amount in run.left_out.items()]
    if run.faults:
        warnings.append(f"{counted(run.faults, 'line')} could not be read, through a fault in inductop")
    if job := run.job:
        if job.trouble:
            warnings.append(job.trouble)
        warnings += recording_losses(job)
        if job.probe == "waiting" and job.ending and not job.ending.why_not_started:
            warnings.append("the probe did not load, so only what the job printed is known")
        warnings += job.probe_gaps
    return warnings


def warn_of_leaks_and_throttling(head: Headline, run: Run, job: Job, options: ViewOptions) -> None:
    for found in options.once(leaks, run):
        if not found.on_host and any(oom.fatal for oom in run.ooms):
            continue  # the verdict is the OOM, which tells of the growth
        head.alarms.add("leak")
        if job.ending:
            head.warnings.append(f"{found.label} grew steadily until the end, by {size(found.bytes_per_s)} a second")
        else:
            left = f": out of memory in about {duration(found.seconds_left)}" if found.seconds_left is not None else ""
            head.warnings.append(f"{found.label} grows steadily{left}")
    if job.ending is None:
        head.warnings += throttle_warnings(job.gpus)


def hardware_and_versions(run: Run, *, running: bool) -> str:
    job, capability = run.job, capability_of(run)
    total = next((oom.total for oom in run.ooms if oom.total), None)
    if job:
        versions = (
            f"{name} {job.versions[name].partition('+')[0]}" for name in ("torch", "triton") if name in job.versions
        )
        card = job.gpus[0].name.removeprefix("NVIDIA ") if job.gpus else None
        state = card_state(job.gpus) if running else None
        return joined(card, state or joined(*versions))
    return joined(f"sm_{capability}" if capability else None, f"{size(total)} GPU" if total else None)

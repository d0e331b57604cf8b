"""A Run in the few words that its row in a list of jobs needs."""

from ..analysis.causes import name_of, signature
from ..analysis.steps.progress import StepProgress, progress_of
from ..analysis.steps.training import unmasked
from ..analysis.units import joined, number
from ..analysis.verdict import Verdict, judge
from ..model.job import Job
from ..model.listing import Summary
from ..model.run import Run
from .headline import headline
from .headline.outcome import how_it_ended
from .sheet.cells import ViewOptions
from .steps.words import reached, result_words, work_words


def summarise(run: Run, now: float | None) -> Summary:
    """`now` is given for a job that is still running."""
    live = now is not None
    options = ViewOptions(live=live, has_writer=live, now=now)
    verdict, head, progress = options.once(judge, run), headline(run, options), options.once(progress_of, run)
    training = progress.training
    cause, cause_key = _cause(run, verdict, options) if verdict.status == "failed" else (None, None)
    return Summary(
        verdict.status,
        head.label.text,
        head.label.tone,
        head.text,
        in_trouble=head.label.tone in ("bad", "warn"),
        best_fix=head.best_fix,
        cause=cause,
        cause_key=cause_key,
        step=reached(progress) or (None if verdict.status == "failed" else _other_progress(progress, live=live)),
        loss=number(unmasked(training.latest(training.loss)).value) if training and training.loss else None,
        seconds_left=progress.seconds_left if head.running else None,
        gpu_bytes=_gpu_bytes(run.job, live=live) if run.job else None,
    )


def _other_progress(progress: StepProgress, *, live: bool) -> str | None:
    """Of a job that does not train: how far it is, and its results."""
    return joined(work_words(progress.other_work) if live else None, result_words(progress)) or None


def _cause(run: Run, verdict: Verdict, options: ViewOptions) -> tuple[str, str]:
    """Its name, and a key. Two errors of one class have one cause only if their messages are alike too."""
    incident = verdict.root_cause
    divergence = options.once(progress_of, run).divergence
    if verdict.hang:
        name = "a hang"
    elif any(oom.fatal for oom in run.ooms):
        name = "an OOM"
    elif incident:
        return name_of(incident), ": ".join(signature(incident))
    elif divergence and divergence.fatal:
        name = "a NaN"
    elif run.job and run.job.ending and not run.suites:
        name = run.job.ending.signal or how_it_ended(run.job.ending)
    else:
        name = "failed tests"
    return name, name


def _gpu_bytes(job: Job, *, live: bool) -> int | None:
    held = [[sample.own for sample in gpu.samples if sample.own is not None] for gpu in job.gpus]
    return sum(figures[-1] if live else max(figures) for figures in held if figures) or None

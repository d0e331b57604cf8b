"""What a sheet says of a request to the job: its age, or why it has no answer."""

from ..analysis.units import duration, joined, on_ranks
from ..model.holders import Census
from ..model.kernels import Profile
from ..model.requests import Answer
from ..model.run import Run
from .phrases import nothing
from .sheet.cells import Sheet, Span, ViewOptions

PATIENCE_S = 12.0


def unanswered(run: Run, options: ViewOptions, kind: type[Answer], if_nobody_answers: str) -> list[Span]:
    """A line for each reason why a process did not answer the last request."""
    asked = [request for request in run.requests.about(kind.subject) if not request.volunteered]
    if not asked:
        return []
    request, processes = asked[-1], run.requests.processes
    answers = run.requests.answers(kind)
    answered = {each.process for each in answers if each.request == request.id or each.time >= request.time}
    silent = [process.id for process in run.requests.unanswered(request) if process.id not in answered]
    is_recent = options.now is not None and options.now < request.time + PATIENCE_S
    if silent and is_recent and _can_ask(run):
        return [] if answered else [Span("asking the job…", "accent")]
    reasons = {process: reply.refusal for process, reply in request.replies.items() if reply.refusal}
    reasons.update(dict.fromkeys(silent, "no answer came"))
    ranks_answered = {processes[process].rank for process in answered}
    ranks_by_reason: dict[str, list[int | None]] = {}
    for process, reason in reasons.items():
        rank = processes[process].rank
        is_launcher_or_child = rank is None or rank in ranks_answered
        if not (answered and is_launcher_or_child):
            ranks_by_reason.setdefault(reason, []).append(rank)
    if not answered and not ranks_by_reason:
        return [Span(if_nobody_answers, "warn")]
    return [Span(joined(on_ranks(ranks), reason), "warn") for reason, ranks in ranks_by_reason.items()]


def _can_ask(run: Run) -> bool:
    return run.job is not None and run.job.ending is None and run.job.probe != "off"


def age(answer: Answer, run: Run, options: ViewOptions) -> str | None:
    """Only while a newer one can be had."""
    return f"{duration(options.now - answer.time)} ago" if options.now and _can_ask(run) else None


def whose(answer: Census | Profile) -> str:
    return joined(on_ranks([answer.rank]) or f"pid {answer.process.pid}", answer.device)


def no_answer(title: str, run: Run, notes: list[Span], offer: str) -> Sheet:
    if notes:
        return Sheet(title, above=notes, empty=True, offers=True)
    if _can_ask(run):
        sheet = nothing(title, offer)
        sheet.offers = True
        return sheet
    if run.job is None:
        return nothing(title, "needs inductop run")
    return nothing(title, "needs the probe" if run.job.probe == "off" else "not asked while the job ran")

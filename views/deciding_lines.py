"""The few lines of the log that a verdict rests on."""

from collections.abc import Callable
from itertools import islice

from ..analysis.causes import gist, signature
from ..analysis.retries import failing_suites
from ..analysis.steps.progress import progress_of
from ..analysis.verdict import Verdict, judge, open_suite
from ..model.incidents import Incident
from ..model.place import Place
from ..model.run import Run
from .sheet.cells import ViewOptions
from .steps.alarms import alarms

LineText = Callable[[Place], str]

_LONGEST_MESSAGE = 200  # lines that are searched for its gist
_LONGEST_TRACEBACK = 400
_LAST_LINES = 3
_MOST_CAUSES = 3


def deciding_lines(run: Run, named: Incident | None, options: ViewOptions, text_at: LineText) -> list[Place]:
    """The most telling first. `named` is the error that the headline names."""
    verdict = options.once(judge, run)
    places = _of_incident(named, text_at) if named else []
    places += _of_verdict(run, verdict, text_at)
    if verdict.root_cause is None:
        places += [alarm.place for alarm in alarms(run, options)[:1]]
    if (diverged := options.once(progress_of, run).divergence) and diverged.fatal:
        last_good = diverged.streak.last_good
        places += [diverged.place, *([diverged.training.place(last_good)] if last_good else [])]
    suites = options.once(failing_suites, run) or run.suites
    places += [Place(suite.place.source, suite.last_line) for suite in suites[-1:] if suite.last_line]
    places += _of_other_causes(run, named or verdict.root_cause)
    if not places and (options.live or verdict.status in ("failed", "incomplete")):
        places = _last_lines(run, text_at)
    return list(dict.fromkeys(Place(place.source, place.line) for place in places))


def _of_verdict(run: Run, verdict: Verdict, text_at: LineText) -> list[Place]:
    incident = verdict.root_cause or verdict.interruption
    if incident is None and verdict.status == "incomplete" and not open_suite(run):
        incident = next((each for each in run.incidents if each.fate == "unknown"), None)
    if incident:
        return _of_incident(incident, text_at)
    if verdict.status != "failed":
        return []
    faults = [suite.fault.place for suite in run.suites if suite.fault]
    return faults + [failure.place for suite in run.suites for failure in suite.failures[:2]][:2]


def _of_incident(incident: Incident, text_at: LineText) -> list[Place]:
    cause = incident.cause_place

    def first_with(words: str, lines: range) -> list[Place]:
        places = (cause._replace(line=line) for line in lines)
        return list(islice((place for place in places if words and words in text_at(place)), 1))

    places = [cause]
    if incident.cause:
        message_lines = min(_LONGEST_MESSAGE, incident.cause.message.count("\n") + 1)
        places += first_with(gist(incident)[-30:], range(cause.line, cause.line + message_lines))
    if frame := incident.user_frame:
        above = range(cause.line, max(incident.place.line, cause.line - _LONGEST_TRACEBACK) - 1, -1)
        for place in first_with(f'{frame.path}", line {frame.line}', above):
            places += [place, *first_with(frame.code.strip(), range(place.line + 1, place.line + 2))]
    places += [cause._replace(line=line) for line, _ in incident.evidence[:2]]
    if incident.kind == "traceback" and incident.chain and incident.cause not in incident.chain[1:]:
        places.append(cause._replace(line=incident.chain[-1].line))  # what was raised at last
    return places


def _of_other_causes(run: Run, shown: Incident | None) -> list[Place]:
    """The OOM behind an error of another name, and one failure of each further cause among the tests."""
    if shown is None:
        return []
    is_shown = any(oom.incident is shown and oom.place.line == shown.cause_place.line for oom in run.ooms)
    places = [] if is_shown else [oom.place for oom in run.ooms if oom.fatal][:1]
    failures = (failure.incident for suite in failing_suites(run) for failure in suite.failures)
    firsts: dict[tuple[str, str], Incident] = {signature(shown): shown}
    for incident in filter(None, failures):
        if not (incident.is_consequence or incident.after_gpu_fault):
            firsts.setdefault(signature(incident), incident)
    return places + [incident.cause_place for incident in firsts.values()][:_MOST_CAUSES]


def _last_lines(run: Run, text_at: LineText) -> list[Place]:
    """Of the log that was written last."""
    written = [index for index, source in enumerate(run.sources) if source.lines]
    if not written:
        return []
    index = max(written, key=lambda index: run.sources[index].modified or 0)
    last = run.sources[index].lines
    places = (Place(index, line) for line in range(last, max(0, last - 10 * _LAST_LINES), -1))
    return [place for place in places if text_at(place).strip()][:_LAST_LINES]

"""How the tests went, in words."""

from ...analysis.advice.failures import FailureGroup, group_failures, in_common
from ...analysis.advice.oom_places import failed_test_before
from ...analysis.advice.settings import is_on
from ...analysis.causes import gist, name_of
from ...analysis.known_causes import next_step
from ...analysis.retries import failing_suites, flaky_ids, retries
from ...analysis.units import counted, joined, listed
from ...model.incidents import Incident
from ...model.run import Run
from ...model.suites import Failure, Fault, Suite
from ..phrases import where
from ..sheet.cells import ViewOptions
from ..sheet.layout import plain
from ..tests import counts_line, short_id, what_failed
from .words import FAILED, Headline


def failed_tests(run: Run, options: ViewOptions) -> Headline | None:
    suites = options.once(failing_suites, run)
    fault = next((suite.fault for suite in suites if suite.fault), None)
    head = _by_failures(run, suites, options)
    if head is None:
        text = _fault_text(run, fault) if fault else _why_cut_short(run)
        return Headline(FAILED, text) if text else None
    if fault:
        head.facts.append(fault.text)
    if later := _passed_later(run):
        head.text = joined(head.text, later)
    return head


def test_counts(run: Run) -> str:
    counts = run.test_counts()
    flaky = flaky_ids(run.suites)
    if flaky and not failing_suites(run):
        del counts["failed"], counts["errors"]
    reruns = sum(suite.reruns for suite in run.suites)
    return joined(
        plain(counts_line(counts, any(not suite.finished for suite in run.suites))),
        f"{len(flaky):,} flaky: {listed(map(short_id, flaky), 3)}" if flaky else None,
        counted(reruns, "rerun") if reruns and not flaky else None,
    )


def _fault_text(run: Run, fault: Fault) -> str:
    text = f"pytest did not run: {fault.text}" if fault.kind == "usage" else fault.text
    return joined(text, where(run, fault.place))


def _why_cut_short(run: Run) -> str | None:
    """For a job that exited with an error though no test failed."""
    if not run.suites:
        return None
    last = run.suites[-1]
    if last.note:
        return f"the {last.runner} run: {last.note}"
    return f"{last.runner} found no test to run" if last.finished and not last.counts else None


def _by_failures(run: Run, suites: list[Suite], options: ViewOptions) -> Headline | None:
    failed, errors = (sum(suite.tally[outcome] for suite in suites) for outcome in ("failed", "errors"))
    bad = joined(f"{failed:,} failed" if failed else None, counted(errors, "error") if errors else None)
    groups = [group for group in options.once(group_failures, suites) if group.incident]
    if not groups:
        return Headline(FAILED, bad) if bad else None
    top = next((group for group in groups if group.first_faults), groups[0])
    if not top.first_faults and (head := _ooms_after_failure(run, top)):
        return head
    incident = top.incident
    assert incident is not None
    if top.first_faults:
        head = _gpu_faulted(run, top, incident, groups)
    elif len(groups) == len(top.failures) == 1:
        head = Headline(FAILED, f"{_error_in_test(run, incident, top.failures[0])}: {what_failed(top)}".rstrip(": "))
    else:
        head = Headline(FAILED, f"{bad} from {counted(len(groups), 'cause')} · {_largest(groups, incident)}")
    head.incident = incident
    if (len(groups) == 1 or top.first_faults) and (advice := next_step(incident, run)):
        if advice[0] not in head.text and not (top.first_faults and len(top.failures) > 1):
            head.facts.append(advice[0])
        head.advice = advice[1]
    return head


def _error_in_test(run: Run, incident: Incident, failure: Failure) -> str:
    return f"{name_of(incident)} in {failure.name}, {where(run, incident.cause_place)}"


def _ooms_after_failure(run: Run, group: FailureGroup) -> Headline | None:
    """The failure that left the card full matters, however many tests then ran out of memory."""
    members = {id(failure.incident) for failure in group.failures}
    oom = next((oom for oom in reversed(run.ooms) if id(oom.incident) in members), None)
    first = failed_test_before(oom, run) if oom else None
    if oom is None or oom.incident is None or first is None or first.incident is None:
        return None
    cause = first.incident
    head = Headline(FAILED, f"{_error_in_test(run, cause, first)}: {gist(cause)}")
    later = sum(failure is not first for failure in group.failures)
    head.facts.append(f"{counted(later, 'later test')} then ran out of GPU memory, which it likely still held")
    advice = next_step(cause, run) or next_step(oom.incident, run)
    head.advice = advice[1] if advice else None
    return head


def _largest(groups: list[FailureGroup], incident: Incident) -> str:
    top = groups[0]
    if len(top.failures) == 1:
        return ", ".join(dict.fromkeys(name_of(group.incident) for group in groups[:4] if group.incident))
    text = f"{len(top.failures):,} are one {name_of(incident)}"
    if shared := in_common(top.failures)[0]:
        text += f", all with {', '.join(shared[-2:])}"
    return f"{text}: {what_failed(top)}".rstrip(": ") if len(groups) == 1 else text


def _gpu_faulted(run: Run, group: FailureGroup, incident: Incident, groups: list[FailureGroup]) -> Headline:
    """The first test to meet a dead CUDA context matters, however many follow."""
    first = group.first_faults[0]
    head = Headline(FAILED, f"{_error_in_test(run, incident, first)}: {gist(incident)}")
    if first.previous and not is_on("CUDA_LAUNCH_BLOCKING=1", run, incident):
        head.facts.append(f"the fault may be in {short_id(first.previous)}, which ran just before it")
    if later := len(group.failures) - len(group.first_faults):
        head.facts.append(f"{counted(later, 'later test')} then failed on the dead CUDA context")
    if others := sum(len(other.failures) for other in groups if other is not group):
        head.facts.append(f"{others:,} more failed from {counted(len(groups) - 1, 'other cause')}")
    return head


def _passed_later(run: Run) -> str | None:
    found = retries(run.suites)
    passed = {failure.test_id for failure in found.passed}
    failed = {failure.test_id for suite in run.suites for failure in suite.failures}
    if passed == failed and passed:
        return "it passed later, on a retry" if len(passed) == 1 else "all passed later, on a retry"
    if passed:
        return f"{len(passed):,} passed later, on a retry"
    if found.perhaps_passed:
        return "probably passed later, on a retry that names no test"
    return None

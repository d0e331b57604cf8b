"""How the two runs ended: status, crashes and tests."""

from collections.abc import Iterator

from ...model.run import Run
from ...model.suites import without_folder
from ..causes import gist, name_of, signature
from ..verdict import Status, judge
from .change import Change, Effect

_PYTEST_FOUND_NO_TEST = 5  # its exit code


def ran_none_of_the_tests(a: Run, b: Run) -> bool:
    """A ran tests, and B either none or only others, as far as both runs name them."""
    if not _tests_run(a):
        return False
    if not _tests_run(b):
        return True
    for names_of in (_tests_probed, _tests_logged, _test_files):
        if (before := names_of(a)) and (after := names_of(b)):
            return before.isdisjoint(after)
    return False


def _tests_run(run: Run) -> int:
    return sum(amount for result, amount in run.test_counts().items() if result != "skipped")


def _tests_probed(run: Run) -> set[str]:
    return {without_folder(mark.label) for mark in run.job.marks if mark.kind == "test"} if run.job else set()


def _tests_logged(run: Run) -> set[str]:
    """Empty unless the log names every test that passed, as a verbose runner does."""
    if any(len(suite.passed_ids) < suite.tally["passed"] for suite in run.suites):
        return set()
    named = (name for suite in run.suites for name in (*suite.passed_ids, *(each.test_id for each in suite.failures)))
    return set(map(without_folder, named))


def _test_files(run: Run) -> set[str]:
    if not all(suite.files for suite in run.suites if suite.tally):
        return set()
    return {without_folder(file) for suite in run.suites for file in suite.files}


def outcome_changes(a: Run, b: Run, *, same_tests: bool) -> Iterator[Change]:
    was, now = judge(a), judge(b)
    if was.status != now.status:
        effect = _status_effect(was.status, now.status, same_tests)
        if _selected_no_test(b) and not same_tests:
            effect = "changed"
        yield Change("status", effect, "status", was.status, now.status)
    if now.crash and not (was.crash and signature(was.crash) == signature(now.crash)):
        name, place = name_of(now.crash), now.crash.cause_place
        yield Change("cause", "worse", name, "not seen", "fatal", gist(now.crash), place=place)
    yield from _test_changes(a, b, same_tests)


def _selected_no_test(run: Run) -> bool:
    return bool(run.suites and run.job and run.job.ending and run.job.ending.code == _PYTEST_FOUND_NO_TEST)


def _status_effect(before: Status, after: Status, same_tests: bool) -> Effect:
    if after == "failed":
        return "worse"
    if not same_tests:
        return "changed"  # the diff as a whole is incomplete
    if after == "incomplete":
        return "worse"  # a run that stops short has not shown that it is better
    return "better" if before in ("failed", "incomplete") else "changed"


def _test_changes(a: Run, b: Run, same_tests: bool) -> Iterator[Change]:
    old, new = ({failure.test_id: failure for suite in run.suites for failure in suite.failures} for run in (a, b))
    for test_id, failure in new.items():
        incident, earlier = failure.incident, old.get(test_id)
        why = f"{name_of(incident)}: {gist(incident)}" if incident else ""
        if earlier is None:
            yield Change("test", "worse", failure.name, "not failing", "failing", why, place=failure.place)
        elif incident and earlier.incident and signature(incident) != signature(earlier.incident):
            before, after = name_of(earlier.incident), name_of(incident)
            yield Change("test", "changed", failure.name, before, after, why, place=failure.place)
    if same_tests and all(suite.finished and not suite.note for suite in b.suites):
        for test_id, failure in old.items():
            if test_id not in new:
                yield Change("test", "better", failure.name, "failing", "not failing", "fixed, skipped or removed")
    failing_before, failing_after = (
        counts["failed"] + counts["errors"] for counts in (a.test_counts(), b.test_counts())
    )
    if failing_after > failing_before and new.keys() <= old.keys():  # dots have no names
        yield Change("test", "worse", "failing tests", f"{failing_before:,}", f"{failing_after:,}")
    ran_before, ran_after = _tests_run(a), _tests_run(b)
    if ran_after < ran_before:
        yield Change("test", "changed", "tests run", f"{ran_before:,}", f"{ran_after:,}")

"""Every row of the table of endings, by its own example and lookalike."""

import pytest
from log_kit import read, step_lines, traceback

from inductop.analysis.steps.ending import unexplained_error
from inductop.analysis.verdict import judge
from inductop.parsers.errors.endings import ENDINGS, ending_in_exception, ending_in_line

STEPS = step_lines(0, 4)


@pytest.mark.parametrize("row", ENDINGS, ids=lambda row: row.example[:60])
def test_an_example_ends_the_run_and_its_lookalike_does_not(row):
    if row.pattern:
        assert ending_in_line(row.example)[0] is row  # no earlier row hides it
        for prefix in ("", "2027-01-01T04:44:45.2230000Z ") if "^" not in row.pattern else ("",):
            verdict = judge(read(f"{STEPS}{prefix}{row.example}\n"))
            assert verdict.status == ("incomplete" if row.role == "ctrl-c" else "failed")
            assert (verdict.crash or verdict.interruption).event == row.event
        assert any(marker in f"\n{row.lookalike}\n" for marker in row.markers)
        run = read(f"{STEPS}{row.lookalike}\n")
        assert judge(run).status == ("incomplete" if unexplained_error(run) else "no-failure-seen")
    if row.in_exceptions:
        raised = f"RuntimeError: {row.example}" if row.pattern else row.example
        assert ending_in_exception(raised) is row
        assert judge(read(traceback(raised) + traceback("KeyError: 3"))).crash.cause.name == "KeyError"
    if not row.pattern:
        assert judge(read(traceback(row.lookalike) + traceback("KeyError: 3"))).crash.cause.name != "KeyError"

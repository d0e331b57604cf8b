import json
from pathlib import Path

import pytest
from job_kit import reopen
from log_kit import read, step_lines

from inductop.analysis.fixes import ranking
from inductop.analysis.fixes.fix import Fix
from inductop.analysis.fixes.ranking import best_first
from inductop.cli.reports.as_json import report_data
from inductop.model.incidents import Frame
from inductop.runner.store.saved import SavedRun
from inductop.views.fixes import fixes_pane
from inductop.views.sheet.cells import ViewOptions

TESTS = Path(__file__).parents[1]
CALLS = (Frame("/job/sft.py", 68, "train"), Frame("/env/site-packages/torch/serialization.py", 9, "save"))
STALL = Fix("checkpoint", "torch.save stops the GPU", "save less often", CALLS, share=0.26, seconds=10)
COMPILE = Fix("cache-miss", "compiled again", "keep the cache", seconds=41)
UNMEASURED = Fix("optimizer", "AdamW is not fused", "pass fused=True")
RISK = Fix("tuning-reruns", "it adds to its output", "pass reset_to_zero", wrong_result=True)


def test_a_risk_comes_first_and_the_rest_go_by_their_cost_to_the_whole_run():
    fixes = [UNMEASURED, STALL, COMPILE, RISK]
    assert best_first(fixes, seconds_left=None) == [RISK, COMPILE, STALL, UNMEASURED]
    assert best_first(fixes, seconds_left=3600) == [RISK, STALL, COMPILE, UNMEASURED]


def test_a_fix_is_at_the_users_own_line(monkeypatch):
    monkeypatch.setattr(ranking, "FINDERS", [lambda _: [STALL]])
    run = read(step_lines(1, 20))
    (fix,) = report_data(run, ViewOptions())["fixes"]
    assert (fix["path"], fix["code_line"], fix["share"], fix["rank"]) == ("/job/sft.py", 68, 0.26, None)
    assert fixes_pane(run, ViewOptions()).rows[0].edit == ("/job/sft.py", 68)


def test_a_healthy_log_has_no_fixes():
    run = read(step_lines(1, 20))
    assert report_data(run, ViewOptions())["fixes"] == []
    assert fixes_pane(run, ViewOptions()).empty


def test_a_finder_that_fails_costs_only_its_fixes_and_is_named(monkeypatch):
    monkeypatch.setattr(ranking, "FINDERS", [lambda _: [1 / 0], lambda _: [STALL]])
    report = report_data(read(step_lines(1, 20)), ViewOptions())
    assert len(report["fixes"]) == 1
    assert "ZeroDivisionError" in report["warnings"][-1]


@pytest.mark.parametrize(
    "header", sorted(TESTS.rglob("inductop.json")), ids=lambda path: str(path.parent.relative_to(TESTS))
)
def test_every_kept_run_opens_whole(header):
    run = reopen(SavedRun(header.parent))
    assert (run.faults, run.partial, run.job.missing) == (0, False, [])
    assert "fault in inductop" not in json.dumps(report_data(run, ViewOptions(everything=True)), default=list)

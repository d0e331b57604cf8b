import io
from pathlib import Path

import pytest

from inductop.analysis.verdict import judge
from inductop.cli.reports.as_brief import write_brief
from inductop.model.text import printable
from inductop.runner.logs.monitor import Monitor
from inductop.views.headline import headline
from inductop.views.sheet.cells import ViewOptions

LOGS = sorted((Path(__file__).parents[1] / "logs").glob("*/*.log"))


def brief(path):
    stream = io.StringIO()
    with Monitor([str(path)], follow=False) as monitor:
        run = monitor.read_all()
        write_brief(monitor, ViewOptions(), stream)
        cause = headline(run, ViewOptions()).incident or judge(run).root_cause
        raw = printable(monitor.logs[0].line(cause.cause_place.line).text) if cause else ""
    return stream.getvalue(), cause, raw


@pytest.mark.parametrize("path", LOGS, ids=lambda path: path.stem)
def test_it_is_short_and_holds_the_raw_line_of_the_cause(path):
    text, cause, raw = brief(path)
    assert len(text) <= 1200
    if cause:
        shown = next(line for line in text.split("\n") if line.startswith(f"  {cause.cause_place.line}│"))
        assert shown.partition("│")[2].strip("… ").split()[0] in raw


def test_the_cause_is_kept_from_the_middle_of_a_long_line(tmp_path):
    prefix = "[" + "x" * 250 + "] "
    lines = [
        "Traceback (most recent call last):",
        '  File "/p/a.py", line 3, in f',
        "    g(\x1b[2Jy)",
        "ValueError: no such split" + "!" * 900,
    ]
    (tmp_path / "a.log").write_text("".join(f"{prefix}{line}\n" for line in lines))
    text, _, _ = brief(tmp_path / "a.log")
    assert "no such split" in next(line for line in text.split("\n") if line.startswith("  4│"))
    assert len(text) <= 1200
    assert "\x1b" not in text


def test_each_cause_among_the_tests_has_its_line():
    text, _, _ = brief(next(path for path in LOGS if path.name == "pytest.log"))
    assert "│ E       AssertionError: Tensor-likes" in text
    assert "│ E   torch.OutOfMemoryError" in text


def test_a_nan_is_shown_after_the_last_good_step(tmp_path):
    (tmp_path / "a.log").write_text("".join(f"step {n} loss {'nan' if n > 4 else 2.5}\n" for n in range(1, 20)))
    assert "  4│ step 4 loss 2.5\n  5│ step 5 loss nan\n" in brief(tmp_path / "a.log")[0]

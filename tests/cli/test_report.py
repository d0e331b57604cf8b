import csv
import io
import json
import subprocess
import sys

import pytest
from log_kit import config, sample, table, traceback
from markdown_it import MarkdownIt

INDUCTOP = [sys.executable, "-m", "inductop.cli"]
HOSTILE = "[bold]x[/nope] \x1b]0;title\x07\x1bc\x9b2J <img src=x> ``` | @someone"


def inductop(*arguments, **options):
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    return subprocess.run([*INDUCTOP, *map(str, arguments)], capture_output=True, text=True, **options)


@pytest.fixture
def hostile(tmp_path):
    path = tmp_path / "run.log"
    path.write_text(table(("mm", 0.01), ("triton_mm_1", 0.02, f"=cmd|{HOSTILE}")) + traceback(f"ValueError: {HOSTILE}"))
    return path


@pytest.mark.parametrize(
    ("log", "code", "label"),
    [("", 3, "? INCOMPLETE"), ("step 1\n", 0, "○ NO FAILURE SEEN"), ("= 2 passed in 0.1s =\n", 0, "✓ PASSED"), (traceback("ValueError: x"), 1, "✗ CRASHED"), ("..s.\n", 3, "? INCOMPLETE")],
)  # fmt: skip
def test_the_verdict_comes_first_and_sets_the_exit_code(log, code, label):
    done = inductop("report", input=log)
    assert (done.returncode, done.stdout.partition("  ")[0], done.stderr) == (code, label, "")


def test_a_report_gives_the_whole_answer_within_a_screen():
    text = inductop("report", sample("unittest-dots")).stdout
    assert len(text.splitlines()) <= 40
    for answer in (
        "1 failed · 1 error from 2 causes",
        "likely one huge request",
        "num_stages=3",
        "TestGemm.test_e_huge",
        "all harmless",
    ):
        assert answer in text


def test_attaching_without_a_terminal_prints_the_report():
    assert inductop(sample("ops")).stdout == inductop("report", sample("ops")).stdout


@pytest.mark.parametrize("name", ["missing.log", "model.pt"])
def test_bad_input_gets_one_line_and_exit_2(tmp_path, name):
    (tmp_path / "model.pt").write_bytes(b"PK\x03\x04" + bytes(range(256)) * 64)
    done = inductop("report", tmp_path / name)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert name in done.stderr


def test_log_text_stays_text_in_the_plain_report(hostile):
    text = inductop("report", hostile, "--all").stdout
    assert "[bold]x[/nope]" in text
    assert not {"\x1b", "\x07", "\x9b"} & set(text)


def test_log_text_stays_text_in_markdown(hostile):
    html = MarkdownIt("commonmark").enable("table").render(inductop("report", hostile, "--markdown").stdout)
    assert "&lt;img src=x&gt; ``` | @someone" in html
    assert "<table>" in html
    assert "<img" not in html


def test_csv_has_a_row_for_each_candidate_and_no_formula(hostile):
    rows = list(csv.DictReader(io.StringIO(inductop("report", hostile, "--csv").stdout)))
    assert [(row["kernel"], row["ms"], row["line"], row["position"]) for row in rows] == [
        ("mm", "0.01", "2", "1"),
        ("triton_mm_1", "0.02", "3", "2"),
    ]
    assert rows[1]["config"].startswith("'=cmd|")


def test_json_carries_the_advice_too():
    report = json.loads(inductop("report", sample("torchrun-tee"), "--json").stdout)
    assert (report["version"], report["root_cause"]["rank"], report["root_cause"]["user_frame"]["line"]) == (1, 1, 34)
    assert report["ooms"][0]["likely"]["cause"] == "one huge request"
    assert report["resource_errors"][0]["would_fit"] == {"change": {"num_stages": 4}, "required": 196608}


def test_a_closed_pipe_ends_the_report_quietly(tmp_path):
    (tmp_path / "run.log").write_text("".join(table(("mm", 0.01), op=f"mm({n}x8, 8x8)") for n in range(3000)))
    for form in ("--all", "--csv", "--json"):
        with subprocess.Popen(
            [*INDUCTOP, "report", tmp_path / "run.log", form], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as report:
            report.stdout.read(10)
            report.stdout.close()
            assert report.stderr.read() == b""


def test_a_terminal_without_unicode_still_gets_a_report(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = inductop("report", sample("ops"))
    assert (done.returncode, done.stderr, "NO FAILURE SEEN" in done.stdout) == (0, "", True)


def test_diff_exits_1_only_when_b_is_worse(tmp_path):
    fast, slow = tmp_path / "fast.log", tmp_path / "slow.log"
    fast.write_text(table(("triton_mm_1", 0.10, config(32, 32, 32, 3))))
    slow.write_text(table(("triton_mm_1", 0.20, config(32, 32, 32, 3))))
    assert [inductop("diff", *pair).returncode for pair in ((fast, slow), (slow, fast), (fast, fast))] == [1, 0, 0]
    assert "100.0 µs  200.0 µs  +100%" in inductop("diff", fast, slow).stdout
    assert "| `100.0 µs` | `200.0 µs` |" in inductop("diff", fast, slow, "--markdown").stdout
    assert json.loads(inductop("diff", fast, slow, "--json").stdout)["changes"][0]["ratio"] == pytest.approx(2)


def test_version_and_help():
    assert inductop("--version").stdout.startswith("inductop 0.")
    assert "inductop report last --markdown" in inductop("--help").stdout


def test_a_kernels_name_stays_text_in_a_markdown_heading():
    log = "Triton autotuning for function __matmul__ finished after 1.0s; best config selected: BLOCK: 16, num_warps: 4;\n"
    html = MarkdownIt("commonmark").render(inductop("report", "--markdown", "--all", input=log).stdout)
    assert "<h3>Shortlist › <code>__matmul__</code></h3>" in html

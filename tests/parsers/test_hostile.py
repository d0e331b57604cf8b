"""Damaged and endless input: no fault, bounded memory, and whatever is cut is said to be cut."""

import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from json_kit import report_object
from log_kit import FOOTER, GLOG, SAMPLES, failed_precompile, prefixed, read, started, table, traceback

from inductop.analysis.verdict import judge
from inductop.cli.reports.as_json import report_data, write_json
from inductop.cli.reports.as_markdown import report_markdown
from inductop.cli.reports.as_text import write_report
from inductop.model import run as run_module
from inductop.parsers.autotune import tables
from inductop.parsers.engine.intake import PIECE
from inductop.views.sheet.cells import ViewOptions

LOGS = [path.read_bytes().split(b"\n") for path in SAMPLES]
ONE_TABLE = table(("mm", 0.01))


@st.composite
def damaged_logs(draw):
    """Stretches of real logs, with lines cut, glued and overwritten."""
    lines = []
    for _ in range(draw(st.integers(1, 6))):
        log = draw(st.sampled_from(LOGS))
        start = draw(st.integers(0, len(log)))
        lines += log[start : start + draw(st.integers(1, 40))]
    log = bytearray(b"\n".join(lines))
    for _ in range(draw(st.integers(0, 8))):
        at = draw(st.integers(0, len(log)))
        junk = st.one_of(
            st.binary(max_size=4), st.sampled_from([b"\n", b"\r", b"9" * 400, b" ", b"[", b'"', b"\x1b[2J"])
        )
        log[at : at + draw(st.integers(0, 60))] = draw(junk)
    return bytes(log)


@given(damaged_logs(), st.lists(st.floats(0, 1), max_size=8))
def test_a_damaged_log_is_read_and_reported_without_a_fault(log, cuts):
    run = read(log)
    assert read(log, [int(cut * len(log)) for cut in cuts]) == run
    printed = io.StringIO()
    write_report(run, "run.log", ViewOptions(everything=True), printed)
    printed.write(report_markdown(run, "run.log", ViewOptions()))
    write_json(report_data(run, ViewOptions()), printed)
    assert all(line.replace("\xa0", " ").isprintable() or not line.isascii() for line in printed.getvalue().split("\n"))
    assert "\x1b" not in printed.getvalue()


@pytest.mark.parametrize(
    "log",
    [
        "AUTOTUNE mm(8x8, 8x8)\n  t  mm 0.0100 ms 100.0%\n  triton_mm_1 0.0200 ms 50.0%\n",
        "[default0]:step 1\n[default1]:50%|slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2027-01-01T10:00:00 ***\n",
        '[default0]:step 1\n[default1]:Traceback (most recent call last):\n[default1]:  File "a.py", line 8, in <module>\n'
        "[default1]:E0101 10:00:00.000000 9 api.py:1] failed (exitcode: 1) local_rank: 1\n",
    ],
)
def test_lines_that_are_glued_together_read_the_same_wherever_the_log_is_cut(log):
    whole = read(log)
    assert [cut for cut in range(len(log)) if read(log, [cut]) != whole] == []


def test_a_traceback_that_is_cut_after_its_header_is_ended_by_the_next():
    lead = "[default0]:[rank0]:E0101 10:00:00.000000 9 torch/a.py:1] "
    announced = f"{lead}Exception x for benchmark choice y\n{lead}Traceback (most recent call last):\n"
    rest = f'{lead}  File "a.py", line 1, in f\n{lead}ValueError: x\n[default0]:step 1\n'
    assert judge(read(announced * 2 + rest)).status == "no-failure-seen"


@pytest.mark.parametrize(("part", "is_loss"), [(b"0.25, ", True), (b"\r 50%|#####     | 5/10 [00:01<00:01]", False)])
def test_a_huge_line_keeps_its_ends_and_the_rest_is_read(part, is_loss):
    run = read(part * (4 * PIECE // len(part)) + (ONE_TABLE * 2).encode())
    assert [found.place.line for found in run.tables] == [1, 4]
    assert run.left_out == ({"middles of lines over 256 KiB": 1} if is_loss else {})


def test_an_endless_traceback_keeps_both_ends_of_its_stack():
    frames = "".join(f'  File "a.py", line {n}, in f\n    f()\n' for n in range(1, 30_001))
    [incident] = read(f"Traceback (most recent call last):\n{frames}RecursionError: deep\n").incidents
    assert incident.cause.name == "RecursionError"
    assert len(incident.frames) <= 400
    assert (incident.frames[0].line, incident.frames[-1].line) == (1, 30_000)


def test_an_endless_table_is_cut_and_says_so():
    run = read("AUTOTUNE mm(8x8, 8x8)\n" + "  mm 0.0100 ms 100.0%\n" * 2500 + "\n" * 300 + ONE_TABLE)
    assert [len(found.printed) for found in run.tables] == [2000, 1]
    assert run.left_out == {"table rows": 500}


def test_past_the_limit_on_errors_the_last_one_still_decides(monkeypatch):
    monkeypatch.setattr(run_module, "MAX_EVENTS", 10)
    survived = "".join(traceback(f"KeyError: {n}", "load") + f"step {n} loss 1.0\n" for n in range(30))
    run = read(survived + traceback("ValueError: the end"))
    assert (len(run.incidents), run.left_out) == (10, {"errors": 21})
    assert judge(run).root_cause.cause.message == "the end"


@pytest.mark.parametrize(
    "log",
    [
        '{"num_choices": 2, "best_kernel": "mm", "best_triton_kernel": ' + "[" * 100_000 + "\n" + ONE_TABLE,
        'V0101 00:00:00.000000 1 a.py:1] {"dynamo_start": ' + "[" * 100_000 + "\n",
        traceback("torch._inductor.exc.InductorError: " * 5000),
    ],
    ids=["stats", "trace", "wrappers"],
)
def test_deep_nesting_is_no_fault(log):
    assert read(log).lines == log.count("\n")


def test_a_parser_fault_costs_one_event_and_is_counted(monkeypatch):
    real = tables.Table

    def faulty(place, op, shapes):
        return real(place, op, shapes) if op != "bmm" else 1 / 0

    monkeypatch.setattr(tables, "Table", faulty)
    run, scanner = started()
    scanner.feed((table(("bmm", 0.01), op="bmm(1x8x8, 1x8x8)") + ONE_TABLE).encode())
    assert [found.op for found in run.tables] == ["mm"]
    assert report_object(run)["warnings"] == ["1 line could not be read, through a fault in inductop"]


ROWS = "AUTOTUNE mm(8x8, 8x8)\n  mm 0.0100 ms 100.0%\n  triton_mm_1 0.0200 ms 50.0% A=1"
STACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n'
PASSED = "test_a (m.C.test_a) ... ok\n"
BAR = " 10%|#  | {}/10 [00:01<00:09]"


def read_every_way(log):
    run = read(log)
    assert read(log, [at + 1 for at, byte in enumerate(log.encode()) if byte == 10]) == run
    assert read(log, range(len(log))) == run
    return run


def test_a_footer_or_header_glued_to_a_row_is_read():
    assert read_every_way(f"{ROWS}{FOOTER} for 2 choices\n").tables[0].tried == 2
    assert len(read_every_way(ROWS + ONE_TABLE).tables) == 2


def test_another_ranks_error_glued_to_a_stack_is_read():
    run = read_every_way(f"{STACK}    f()[rank1]: RuntimeError: CUDA error: x\nValueError: x\n")
    assert [(each.place.rank, each.cause.name) for each in run.incidents] == [(None, "ValueError"), (1, "RuntimeError")]


@pytest.mark.parametrize("indent", ["", "    "])
def test_a_bar_that_moves_inside_a_stack_does_not_excuse_its_error(indent):
    bars = f"{indent}{BAR.format(1)}\n{indent}{BAR.format(2)}\n"
    assert judge(read_every_way(f"{STACK}    f()\n{bars}ValueError: x\n")).status == "failed"


@pytest.mark.parametrize("after", ["x" * 1100, "[rank1]: x"], ids=["long", "tagged"])
def test_a_bar_counts_whatever_follows_it_on_its_line(after):
    log = f"{traceback('ValueError: x', 'load')}\n\r{BAR.format(1)}\r{BAR.format(2)}{after}\n"
    assert read_every_way(log).incidents[0].fate == "survived"


@pytest.mark.parametrize(
    ("verdict", "counts"),
    [
        ("frames [('total', 1)]\nstats [('a', 1)] hook\nok", {"passed": 3}),
        ("skipped 'not ok", {"passed": 2, "skipped": 1}),
        ("skipped 'as (a.B) ... skipped 'x''", {"passed": 2, "skipped": 1}),
    ],
)
def test_only_verdicts_are_counted(verdict, counts):
    assert read_every_way(f"{PASSED}test_b (m.C.test_b) ... {verdict}\n{PASSED}").suites[0].counts == counts


def test_an_unfinished_line_leaves_no_rank_behind():
    assert read_every_way("step\n7: test_a (m.C) ...x\nfoo\n").ranks == {}


@pytest.mark.parametrize(
    "log",
    [
        f"{STACK}    \n    f()\nValueError: x\n",
        f'{STACK}    f()\n  File "b.p\n    g()\n    1: "a",\nValueError: x\n',
        f"{STACK}    f()\nValueError: x\n".replace("\n", "\r\n"),
        'Traceback (most recent call last):\nFile "a.py", line 1, in f\nf()\nFile "a.py", line 2, in g\n**KeyError: 1\n',
        prefixed(GLOG, "Triton compilation failed: a\nmeta = {'cc': 90}\nx = 1Triton compilation failed: b\n"),
    ],
    ids=["blank source", "cut frame", "CRLF", "flat", "dump"],
)
def test_odd_lines_in_a_run_read_as_they_do_alone(log):
    read_every_way(log)


HUGE = "9" * 400


@pytest.mark.parametrize(
    "log",
    [
        ONE_TABLE.replace("0.5000", f"{HUGE}.5"),
        ONE_TABLE.replace("1.5000", f"{HUGE}.5"),
        ONE_TABLE.replace("choices", f"choices and {HUGE}.5 seconds prescreening"),
        '{"num_choices": 2, "best_kernel": "mm", "best_triton_kernel": "t", "best_triton_time": 1e308}\n' + ONE_TABLE,
        f"Triton autotuning for function f finished after {HUGE}.0s; best config selected: BLOCK: 1;\n",
        f"Best config for k: XBLOCK: 1: {HUGE}.000001, nreg 1\n",
        f"k: Improve from XBLOCK: 1 0.000002 -> XBLOCK: 2 {HUGE}.000001, 2.0x\n",
        f">>time: {HUGE}.1ms for <class 'a.B'>, to_beat\nbest_cls=<class 'a.B'>\n",
        f"[COLLECTIVE AUTOTUNING] All timings\n- a: {HUGE}.000001 ms\n",
    ],
    ids=["benchmark", "precompile", "prescreen", "stats", "triton", "pointwise", "descent", "autoquant", "collective"],
)
def test_a_number_out_of_range_is_not_read(log):
    run, printed = read(log), io.StringIO()
    write_report(run, "run.log", ViewOptions(everything=True), io.StringIO())
    write_json(report_data(run, ViewOptions()), printed)
    json.loads(printed.getvalue(), parse_constant=pytest.fail)


@pytest.mark.parametrize(("length", "kept"), [(2000, 2000), (3000, 3000), (9000, 4000)])
def test_only_a_very_long_config_is_cut_and_it_shows(length, kept):
    config = "A=" + "x" * (length - 2)
    log = failed_precompile(131072, config) + table(("a", 0.01, config), ("b", 0.02, config))
    run = read(f"{log}Autotune Best Config: {config}\n")
    found = [each.config for each in (*run.tables[0].printed, *run.resource_errors, *run.tunings)]
    assert [(len(each), each.endswith("…")) for each in found] == [(kept, kept < length)] * 4


@pytest.mark.parametrize(
    ("opening", "repeated"),
    [
        (STACK, "    {}\n"),
        ("AUTOTUNE mm(8x8, 8x8)\n", "  mm 0.0100 ms 100.0% {}\n"),
        ("", STACK + "    {}\nKeyError\n"),
    ],
    ids=["stack", "table", "tracebacks"],
)
def test_memory_does_not_follow_the_length_of_lines(opening, repeated):
    _, scanner = started()
    scanner.feed(opening.encode())
    tracemalloc.start()
    for n in range(100):
        scanner.feed(repeated.format(f"{n}{'x' * 200_000}").encode())
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 4_000_000

"""Real runners on a suite whose tests print as a compiler does."""

import re

import pytest
from job_kit import isolate, launch, reopen, script
from log_kit import GLOG, lines, read, sample, started, table, traceback
from runner_kit import output_of, so_far

from inductop.analysis.verdict import judge

SUITE = f"""
import sys, unittest

class Kernels(unittest.TestCase):
    def test_a_tuned(self):
        sys.stderr.write({table(("mm", 0.01))!r})
    def test_b_logged(self):
        '''Has a docstring.'''
        sys.stderr.write({GLOG + "Error in a candidate"!r} + "\\n")
    @unittest.skip("needs two GPUs")
    def test_c_skipped(self): ...
    def test_d_wrong(self):
        print("stats [('calls_captured', 1)]")
        self.assertEqual(1, 2)
    def test_e_broken(self):
        raise KeyError("CUDA out of memory")
    @unittest.expectedFailure
    def test_f_known(self):
        self.fail()
    def test_g_survives(self):
        sys.stderr.write({traceback("ValueError: handled", "helper")!r})
    def test_h_quiet(self): ...
"""
UNITTEST = {"passed": 4, "failed": 1, "errors": 1, "skipped": 1, "xfailed": 1}
PYTEST = {"passed": 4, "failed": 2, "skipped": 1, "xfailed": 1}


@pytest.mark.parametrize(
    "arguments",
    ["unittest", "unittest -v", "pytest", "pytest -q", "pytest -v", "pytest -s", "pytest -v -s", "pytest -n 2", "pytest -v -n 2",
     "pytest --tb=short -rA", "pytest --tb=native", "pytest --tb=no", "pytest -o console_output_style=count", "pytest -v -o console_output_style=times"],
)  # fmt: skip
def test_counts_are_exact_before_the_summary_and_after(tmp_path, arguments):
    text, wanted = output_of(tmp_path, arguments, SUITE), UNITTEST if arguments.startswith("unittest") else PYTEST
    running = so_far(re.split(r"\n+(?:={70}\n|=+ (?:FAILURES|short test))", text)[0])
    assert (running.test_counts(), [suite.finished for suite in running.suites]) == (wanted, [False])
    run = read(text)
    [suite] = run.suites
    assert (suite.counts, suite.finished, suite.ok) == (wanted, True, False)
    causes = {failure.name: failure.incident.cause.short_name for failure in suite.failures}
    assert causes == {"test_d_wrong": "AssertionError", "test_e_broken": "KeyError"}
    assert judge(run).crash is None


def test_subtests_and_fixtures_are_failures_but_not_tests(tmp_path):
    source = lines("""
        import unittest
        class A(unittest.TestCase):
            def test_fine(self): ...
            def test_sizes(self):
                for size in range(3):
                    with self.subTest(size=size):
                        self.fail()
        class B(unittest.TestCase):
            @classmethod
            def setUpClass(cls): raise OSError
            def test_never(self): ...
        """)
    assert read(output_of(tmp_path, "unittest", source)).test_counts() == {"passed": 1, "failed": 3, "errors": 1}


def test_a_crashed_xdist_worker_fails_its_test(tmp_path):
    run = read(output_of(tmp_path, "pytest -n 1", "import os\ndef test_dies(): os.abort()\ndef test_fine(): ...\n"))
    [failure] = run.suites[0].failures
    assert (failure.test_id, failure.incident.cause.name) == ("test_kernels.py::test_dies", "WorkerCrash")
    assert run.test_counts() == {"failed": 1, "passed": 1}


def test_a_collection_error_names_its_file(tmp_path):
    [failure] = read(output_of(tmp_path, "pytest", "import no_such_module\n")).suites[0].failures
    assert (failure.name, failure.incident.cause.name) == ("test_kernels.py", "ModuleNotFoundError")


@pytest.mark.parametrize(
    ("log", "counts"),
    [
        (".s" + table(("mm", 0.01)), {"passed": 1, "skipped": 1}),
        (f".{GLOG}text\n", {"passed": 1}),
        (f".E{GLOG}text\n", {"passed": 1, "errors": 1}),
        (".frames [('total', 1)]\nstats [('a', 1)]\nsstats [('a', 1)]\nunimplemented []\nEinductor [('b', 1)]\n", {"passed": 1, "skipped": 1, "errors": 1}),
        (".frames []\nError bound 1e-3\nFEFusing kernels\nstep 3\n..Compiled module path: /a.py\n", {"passed": 3, "failed": 1, "errors": 1}),
        ("..F.", {"passed": 3, "failed": 1}),
    ],
)  # fmt: skip
def test_marks_are_told_from_the_output_glued_to_them(log, counts):
    assert so_far(log).test_counts() == counts


@pytest.mark.parametrize(
    "log",
    ["...\n", "Loading....\nready\n", "......\ndownloaded\n", "Compiling ..." + table(("mm", 0.01)), "checking gcc ... ok\n",
     "[ 40%] Building CXX object a.o\n", "Job 3 failed in 2.10s\n", "ERROR: could not open (config.yaml)\n", "OK\n"],
)  # fmt: skip
def test_text_that_looks_like_a_test_run_is_none(log):
    assert read(log).suites == []


@pytest.mark.parametrize("words", ["line {:08} ", "Epoch {}: ", "[rank0]: shard {} ", "2026-05-04 10:00:0{} Saving "])
@pytest.mark.parametrize("ending", ["", "\n"])
def test_dots_that_follow_a_lines_words_are_no_tests(words, ending):
    log = "\n".join(words.format(number) + "." * 40 for number in range(3)) + ending
    assert so_far(log).suites == read(log).suites == []


@pytest.mark.parametrize("prefix", ["", "[rank0]: ", " 3: ", "2026-05-04T10:00:00.1Z ", "tests-1  | "])
def test_a_log_that_ends_on_dots_alone_is_a_suite_cut_short(prefix):
    log = f"{prefix}starting\n{prefix}......"
    assert so_far(log).test_counts() == read(log).test_counts() == {"passed": 6}
    assert judge(read(log)).status == "incomplete"


DOTS_THEN_EXIT = """
import os, unittest
class A(unittest.TestCase):
    test_a = test_b = test_c = test_d = lambda self: None
    def test_e(self): os._exit(0)
unittest.main()
"""


@pytest.mark.parametrize(
    ("source", "status"),
    [("print('.' * 40)", "passed"), ("print('.' * 40, end='')", "passed"), (DOTS_THEN_EXIT, "incomplete")],
)
def test_the_last_dots_of_a_job_that_exits_with_0_are_tests_only_if_it_began_one(monkeypatch, tmp_path, source, status):
    isolate(monkeypatch, tmp_path)
    launch(script(source))
    assert judge(reopen()).status == status


def test_a_suite_without_a_summary_is_never_passed():
    text = sample("unittest-verbose").read_text().partition("test_d_wrong")[0]
    assert judge(read(text)).status == "incomplete"


def test_an_unfinished_line_names_the_test_under_way_and_then_lets_it_go():
    run, scanner = started()
    scanner.feed(b"test_a (m.C.test_a) ... ok\ntest_b (m.C.test_b) ... ")
    assert (run.suites[0].current, run.test_counts()) == ("m.C.test_b", {"passed": 1})
    scanner.feed(b"ok\n")
    assert (run.suites[0].current, run.test_counts()) == (None, {"passed": 2})


def test_the_worst_of_several_suites_decides():
    run = read(sample("unittest-dots").read_text() + "...\n---\nRan 3 tests in 0.100s\n\nOK\n")
    assert ([suite.ok for suite in run.suites], judge(run).status, run.test_counts()["passed"]) == (
        [False, True],
        "failed",
        14,
    )


def test_a_run_with_no_tests_is_not_green():
    assert judge(read("\nRan 0 tests in 0.000s\n\nOK\n")).status == "no-failure-seen"


def test_benchmark_verdicts_come_long_after_their_headers():
    evidence = f"{GLOG}RMSE (res-fp64): nan, (ref-fp64): 0.00240 and shape=torch.Size([768])\n"
    log = (
        "cuda train resnet50  \n"
        + table(("mm", 0.01))
        + "pass\ncpu  eval  bert  \n"
        + evidence
        + "fail_accuracy\npass\n"
    )
    run = read(log)
    [failure] = run.suites[0].failures
    assert (run.test_counts(), failure.name, len(failure.incident.evidence)) == ({"passed": 1, "failed": 1}, "bert", 1)


def test_a_failed_warmup_fails_the_run_even_with_its_traceback_cut():
    verdict = judge(read("ERROR:common:Backend dynamo failed in warmup()\n" + traceback("")))
    assert (verdict.status, verdict.root_cause.chain) == ("failed", [])


def test_a_chained_report_may_follow_a_location_with_no_source():
    log = "=== FAILURES ===\n___ test_a ___\nt.py:5: in test_a\nThe above exception was the cause\n\nE  KeyError: 1\n"
    assert read(log).suites[0].failures[0].incident.cause.name == "KeyError"


def test_an_endless_chain_of_wrappers_is_cut_and_says_so():
    run = read("=== FAILURES ===\n___ test_a ___\n" + "E  torch._dynamo.exc.BackendCompilerFailed: x\n" * 80)
    assert (len(run.incidents[0].chain), run.left_out) == (50, {"chained exceptions": 30})


def test_failures_of_one_title_take_their_ids_in_order():
    reports = "".join(f"___ test_a ___\nE  assert {n}\n" for n in range(3))
    summary = "".join(f"FAILED t{n}.py::test_a - assert {n}\n" for n in range(3))
    [suite] = read(f"=== FAILURES ===\n{reports}=== short test summary info ===\n{summary}").suites
    assert [(each.test_id, each.incident.cause.message) for each in suite.failures] == [
        (f"t{n}.py::test_a", f"assert {n}") for n in range(3)
    ]


def test_each_crashed_worker_is_one_failure():
    reports = "".join(f"___ t.py ___\nworker 'gw{n}' crashed while running 't.py::test_{n}'\n" for n in range(3))
    [suite] = read(f"=== FAILURES ===\n{reports}").suites
    assert ([each.name for each in suite.failures], suite.counts["failed"]) == (["test_0", "test_1", "test_2"], 3)

import json
import subprocess
import sys

import pytest
from log_kit import GLOG, lines, oom, prefixed, read, started, status_and_cause, step_lines, table, traceback

from inductop.analysis.verdict import judge

STEPS = step_lines(8, 10)


def outcome(log):
    return status_and_cause(read(log))


def printed_by(tmp_path, source):
    (tmp_path / "job.py").write_text(lines(source))
    return subprocess.run(
        [sys.executable, "-u", "job.py"], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ).stdout


def test_a_chain_is_one_incident_whose_last_exception_is_the_cause(tmp_path):
    source = """
        try:
            {}["key"]
        except KeyError as error:
            raise ValueError("no such layer") from error
        """
    [incident] = read(printed_by(tmp_path, source)).incidents
    assert [raised.name for raised in incident.chain] == ["KeyError", "ValueError"]
    assert (incident.cause.message, incident.user_frame.line, incident.fate) == ("no such layer", 4, "fatal")


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("def f(:\n", ("failed", "SyntaxError")),
        ("import queue\nqueue.Queue().get_nowait()\n", ("failed", "Empty")),
        ("import faulthandler, ctypes\nfaulthandler.enable()\nctypes.string_at(0)\n", ("failed", "SIGSEGV")),
        ("import logging\ntry: 1 / 0\nexcept Exception: logging.exception('oops')\nprint('step 1 loss 2.0')\n", ("no-failure-seen", None)),
        ("import atexit\natexit.register(lambda: 1 / 0)\n", ("no-failure-seen", None)),
        ("import concurrent.futures as f\nif __name__ == '__main__': f.ProcessPoolExecutor(1).submit(int, 'x').result()\n", ("failed", "ValueError")),
    ],
    ids=["syntax", "bare-name", "segfault", "logged", "ignored", "remote"],
)  # fmt: skip
def test_what_python_really_prints(tmp_path, source, wanted):
    assert outcome(printed_by(tmp_path, source)) == wanted


@pytest.mark.parametrize(
    "last",
    [
        "torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:\nTypeError: bad",
        "torch._inductor.exc.InductorError: LoweringException: TypeError: bad\n  target: aten.mm.default",
        "torch._inductor.exc.InductorError: SubprocException: An exception occurred in a subprocess:\n\nName=k\n" + traceback("TypeError: bad"),
        "torch.multiprocessing.spawn.ProcessRaisedException: \n\n-- Process 1 terminated with the following error:\n" + traceback("TypeError: bad"),
        "TypeError: Caught TypeError in replica 0 on device 0.\nOriginal " + traceback("TypeError: bad"),
    ],
)  # fmt: skip
def test_wrappers_are_unwrapped(last):
    [incident] = read(traceback(last)).incidents
    assert (incident.cause.name, incident.cause.message.split("\n")[0]) == ("TypeError", "bad")
    assert len(incident.chain) > 1


@pytest.mark.parametrize(
    ("after", "status"),
    [
        ("", "failed"),
        (STEPS, "no-failure-seen"),
        (table(("mm", 0.01)), "no-failure-seen"),
        ("\r 10%|#  | 1/10 [00:01<00:09]\r 20%|## | 2/10 [00:02<00:08]\n", "incomplete"),
        ("\r 10%|#  | 1/10 [00:01<00:09, loss=0.5]\n", "failed"),
        ("wandb: epoch 3\nwandb: loss 0.25\n", "failed"),
        ("step 7 loss 0.52\n", "no-failure-seen"),
    ],
    ids=["nothing", "steps", "table", "moving-bar", "last-redraw", "tracker-summary", "one-step"],
)
def test_a_handlers_traceback_is_fatal_unless_the_job_makes_progress(after, status):
    assert outcome(traceback("ValueError: bad", "load") + after)[0] == status


def test_a_bar_that_moves_is_progress_before_its_line_ends():
    run, scanner = started()
    scanner.feed((traceback("ValueError: bad", "load") + "\r 10%|#  | 1/10 [00:01<00:09]").encode())
    assert judge(run).status == "failed"
    scanner.feed(b"\r 20%|## | 2/10 [00:02<00:08]")
    assert judge(run).status == "incomplete"


def test_another_ranks_progress_saves_nobody():
    assert outcome(prefixed("[rank1]: ", traceback("ValueError: bad")) + prefixed("[rank0]:", STEPS) + STEPS) == (
        "failed",
        "ValueError",
    )


def test_an_error_that_was_caught_is_not_the_cause_of_a_later_crash():
    assert outcome("ERROR:root:no plugin\n" + traceback("ImportError: x", "load") + traceback("ValueError: bad")) == (
        "failed",
        "ValueError",
    )


def test_a_traceback_that_has_not_ended_is_incomplete_and_invents_no_exception():
    assert outcome(traceback("user")[:-1] + "\nimport os\n") == ("incomplete", None)


def test_a_log_may_start_in_the_middle_of_a_traceback():
    assert outcome(traceback("ValueError: bad").partition("\n")[2]) == ("failed", "ValueError")


def test_a_failed_kernel_compile_is_unknown_until_the_job_goes_on():
    dump = "Triton compilation failed: triton_poi_0\ndef triton_():\n    print(\"AUTOTUNE mm(1x1, 1x1)\")\nmetadata: {'cc': 120}\n"
    failure = prefixed(GLOG, dump + traceback("FileNotFoundError: k.ttir", "compile"))
    assert outcome(failure) == ("incomplete", None)
    run = read(failure + table(("mm", 0.01)))
    assert ([(i.kind, i.fate) for i in run.incidents], len(run.tables), run.capability) == (
        [("compile", "survived")],
        1,
        120,
    )


def test_a_dropped_choice_is_harmless_even_for_an_oom():
    run = read(prefixed(GLOG, f"Runtime error during autotuning: \n{oom()}. \nIgnoring this choice.\n"))
    assert (judge(run).status, [found.fatal for found in run.ooms]) == ("no-failure-seen", [False])


def test_the_first_poisoning_error_is_the_cause_although_the_autotuner_ignored_it():
    fault = "CUDA error: an illegal memory access was encountered"
    ignored = prefixed(GLOG, f"Runtime error during autotuning: \n{fault}. \nIgnoring this choice.\n")
    run = read(ignored + table(("mm", 0.01)) + traceback(f"torch.AcceleratorError: {fault}"))
    assert judge(run).root_cause.place.line == 1
    assert run.incidents[-1].is_consequence


def test_a_rich_traceback():
    [incident] = read(
        lines("""
        ╭─────────── Traceback (most recent call last) ───────────╮
        │ /job/train.py:12 in <module>                            │
        │                                                         │
        │   11 │   model = build()                                │
        │ ❱ 12 │   fit(model)                                     │
        ╰─────────────────────────────────────────────────────────╯
        ValueError: bad
        """)
    ).incidents
    assert (incident.cause.name, incident.frames) == ("ValueError", (("/job/train.py", 12, "<module>", "fit(model)"),))


@pytest.mark.parametrize(
    ("after", "status"),
    [
        ("INFO:     Application startup complete.\n", "no-failure-seen"),
        ("".join(f"Processed {n} of 500 images\n" for n in range(6)), "no-failure-seen"),
        ('INFO: 10.0.0.1:5 - "POST /v1/completions HTTP/1.1" 200 OK\n', "no-failure-seen"),
        ("".join(f'INFO: 10.0.0.1:{n} - "GET /metrics HTTP/1.1" 200 OK\n' for n in range(1200)), "failed"),
        ("".join(f'INFO: 10.0.0.1:{n} - "POST /v1/completions HTTP/1.1" 500\n' for n in range(9)), "failed"),
        ("Epoch: 10%|#  | 1/10 [00:31<16:50]\nIteration: 3%|  | 15/500 [00:32<16:50]\n", "failed"),
        ("".join(f"Killing subprocess {pid}\n" for pid in range(8)), "failed"),
    ],
    ids=["server-up", "any-loop", "served", "monitored", "refused", "nested-bars", "clean-up"],
)
def test_progress_is_told_from_a_dying_jobs_last_words(after, status):
    assert outcome(traceback("ValueError: bad", "load") + after)[0] == status


def test_steps_that_were_flushed_after_a_crash_do_not_excuse_it():
    assert outcome(traceback("ValueError: bad", "_run_module_as_main") + STEPS) == ("failed", "ValueError")
    srun = "srun: error: node1: task 0: Exited with exit code 1\n"
    assert outcome(traceback("ValueError: bad") + STEPS + srun) == ("failed", "ValueError")


def test_an_early_error_that_the_job_outlived_is_not_the_cause_but_a_dead_threads_is():
    between = "Loading model\nModel loaded\nStart training\n"
    assert outcome(traceback("OSError: no plugin") + between + traceback("ValueError: bad"))[1] == "ValueError"
    assert outcome(traceback("OSError: disk", "_bootstrap_inner") + between + traceback("_queue.Empty"))[1] == "OSError"


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("RuntimeError: CUDA error: an illegal memory access was encountered\n", "RuntimeError"),
        ("torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:\nOSError: no ptxas\n", "OSError"),
        (traceback("**ValueError: bad**"), "ValueError"),
        (json.dumps({"level": "ERROR", "exc_info": traceback("ValueError: bad")}) + "\n", "ValueError"),
        (traceback("ValueError: bad").replace("\n", " "), "ValueError"),
        (
            "KeyError     Traceback (most recent call last)\n/lib/a.py in f(x)\n----> 3     x[1]\n\nKeyError: 1\n",
            "KeyError",
        ),
        ("FAILED test_a.py::test_b - KeyError: 1\n", "KeyError"),
    ],
    ids=["last-line", "wrapper", "markdown", "json", "one-line", "colab", "pytest-summary"],
)
def test_a_failure_as_people_paste_it(log, name):
    assert outcome(log) == ("failed", name)


def test_an_exception_group_is_explained_by_its_member():
    member = prefixed("    | ", traceback("ValueError: bad"))
    group = prefixed("  | ", traceback("ExceptionGroup: errors in a TaskGroup (1 sub-exception)"))
    assert outcome(f"{group}  +-+---------------- 1 ----------------\n{member}") == ("failed", "ValueError")

"""The lines of an error that matter reach the headline and the errors pane."""

import pytest
from following_kit import finished
from json_kit import report_object
from log_kit import prefixed, read, sample, traceback

from inductop.analysis.causes import further_lines
from inductop.analysis.fixes.no_gpu import no_gpu_fixes
from inductop.analysis.verdict import judge

DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"
USER_CODE = '\n\nfrom user code:\n   File "/job/model.py", line 3, in forward\n    x = block(x)\n  File "/job/block.py", line 9, in mix\n    return x @ w\n\nSet TORCHDYNAMO_VERBOSE=1'
MODULE = "".join(f"  %{n} = arith.addi %arg1, %arg1 : i32\n" for n in range(20))
PASS_FAILED = "k.py:2:0: note: Pipeline failed while executing [`Hoist` on 'builtin.module' operation]\n"
UNREACHABLE = "No store to hoist\nUNREACHABLE executed at Hoist.cpp:4!\n"
ACTOR = "RuntimeError: The actor with name Worker failed to import on the worker. This may be why:\n\n"

HEADLINES = {
    "assert n % 2 == 0": traceback("AssertionError").replace("step(batch)", "assert n % 2 == 0"),
    "binascii.Error, log line 4": traceback("binascii.Error: Incorrect padding"),
    "expected 2 but got 3": traceback("AssertionError: Scalars are not equal!\n\nExpected 2 but got 3.\nAbsolute difference: 1"),
    "9 of 90 elements": traceback("AssertionError: Tensor-likes are not close!\n\nMismatched elements: 9 / 90 (10.0%)"),
    "torch.ops.a.b.default: wrong stride": traceback("AssertionError: wrong stride\nError in op: torch.ops.a.b.default"),
    "RuntimeError('dims differ')": traceback("torch._dynamo.exc.TorchRuntimeError: in a fake call\n  Explanation: f(x): got RuntimeError('dims differ')"),
    "No store to hoist": UNREACHABLE + MODULE + PASS_FAILED + traceback("RuntimeError: PassManager::run failed"),
    "(then SIGABRT), log line 2: No store to hoist": UNREACHABLE + "Aborted (core dumped)\n",
    "not permitted": traceback("RuntimeError: not permitted") + DURING + traceback("RuntimeError: failed due to a previous error"),
    "No module named 'ops'": traceback(ACTOR + traceback("ModuleNotFoundError: No module named 'ops'", "load"), "execute") + "a\nb\nc\nd\n" + traceback("AssertionError: no actor"),
}  # fmt: skip


@pytest.mark.parametrize(("words", "log"), HEADLINES.items(), ids=HEADLINES)
def test_the_headline_has_the_line_that_matters(words, log):
    report = report_object(read(log))
    assert words in report["headline"]
    assert {error["fate"] for error in report["errors"]} == {"fatal"}


@pytest.mark.parametrize("prefix", ["", "[rank1]: "])
@pytest.mark.parametrize("raised", ["Unsupported: no", "InternalTorchDynamoError: KeyError: 3"])
def test_the_users_line_is_the_one_that_dynamo_was_tracing(raised, prefix):
    crash = judge(read(prefixed(prefix, traceback(f"torch._dynamo.exc.{raised}{USER_CODE}")))).crash
    assert [frame.line for frame in crash.frames] == [7, 3, 9]
    assert crash.user_frame.code == "return x @ w"


def test_further_lines_leave_out_boilerplate_and_buffered_output():
    message = "Unused parameters.\nUnused on rank 0: 14 15\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1.\nloading the model"
    assert further_lines(judge(read(traceback(f"RuntimeError: {message}"))).crash) == ["Unused on rank 0: 14 15"]


@pytest.mark.parametrize("kernel_file", ["kernels.py", "beside_it.py", None])
def test_a_triton_error_opens_at_the_kernels_own_line(tmp_path, kernel_file):
    text = sample("triton-compile-error").read_text().replace("/home/user/job", str(tmp_path))
    (tmp_path / "job.log").write_text(text)
    definition, line = text.split("\n")[-5:-3]
    if kernel_file:
        lookalike = definition.replace("def matmul", "def other")
        (tmp_path / kernel_file).write_text(f"{lookalike}\n{line}\n\n@triton.jit\n{definition}\n{line}\n")
    with finished(tmp_path / "job.log") as monitor:
        crash = judge(monitor.run).crash
    if kernel_file:
        assert crash.user_frame == (str(tmp_path / kernel_file), 6, "matmul", line.strip())
    else:
        assert further_lines(crash) == [f"line 2 of the kernel: {line.strip()}"]


def test_a_driver_that_is_too_old_is_a_fix_though_the_job_goes_on():
    warning = "cuda/__init__.py:1: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 11060). Please"
    run = read(f"{warning}\nrunning on cpu\n")
    [fix] = no_gpu_fixes(run)
    assert (judge(run).status, fix.fix.startswith("update the driver")) == ("no-failure-seen", True)
    assert not list(no_gpu_fixes(read("running on cpu\n")))

"""The real reason reaches the headline, wherever it was printed."""

import pytest
from json_kit import report_object
from log_kit import GLOG, prefixed, read, torchrun_failed, traceback

from inductop.analysis.advice.quoted import quoted_advice

FROM = "\nThe above exception was the direct cause of the following exception:\n\n"
NCCL_TIMEOUT = (
    "[rank0]:[E1 ProcessGroupNCCL.cpp:6] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
)
MLIR_FAILED = (
    "/job/k.py:3:0: error: Failures have been detected while processing an MLIR pass pipeline\n"
    "/job/k.py:3:0: note: Pipeline failed while executing [`TritonGPUCoalesce` on 'builtin.module' operation]\n"
) + traceback("RuntimeError: PassManager::run failed")
HYDRA = "\nSet the environment variable HYDRA_FULL_ERROR=1 for a complete stack trace.\n"

CASES = {
    "a name that ends in a number": (traceback("HTTPError404: no such shard"), "no such shard"),
    "tenacity": (traceback("OSError: disk full", "save") + FROM + traceback("tenacity.RetryError: RetryError[<Future>]"), "disk full"),
    "retry helper": (traceback("OSError: disk full", "save") + FROM + traceback("RuntimeError: failed after 3 attempts"), "disk full"),
    "a wrapper that says more": (traceback("KeyError: 3", "get") + FROM + traceback("ValueError: no layer 3"), "no layer 3"),
    "AOTI": ("Error: input 0 has the wrong dtype\n" + traceback("RuntimeError: run_func_(handle) API call failed at runner.cpp, line 145"), "wrong dtype"),
    "AOTI under a clock": (prefixed("2027-01-01T10:00:00.1Z ", "Error: input 0 has the wrong dtype\n" + traceback("RuntimeError: f() API call failed at r.cpp")), "wrong dtype"),
    "AOTI from C++": ("Exception in aoti_torch: expected bool\nterminate called after throwing an instance of 'std::runtime_error'\n  what():  f() API call failed at r.cpp\n", "expected bool"),
    "MLIR": ("/job/k.py:9:4: error: 'tt.dot' op has mismatched encodings\n" + "  %1 = tt.load\n" * 900 + MLIR_FAILED, "mismatched encodings"),
    "MLIR with a location": ('loc("/job/k.py":9:4): error: failed to legalize operation\n' + MLIR_FAILED, "failed to legalize"),
    "MLIR with no location": ("error: failed to legalize operation\n" + traceback("RuntimeError: PassManager::run failed"), "failed to legalize"),
    "Dynamo's context": (traceback("torch._dynamo.exc.Unsupported: Observed exception\n  Explanation: No handler.\n\n  Developer debug context: raised exception KeyError('lr')"), "KeyError('lr')"),
    "a long message of a known cause": (traceback("RuntimeError: The server socket has failed to listen on any address. " + "It tried again. " * 8 + "Its port is 29500."), "29500"),
    "a long path": (traceback("ImportError: " + "/some/folder" * 30 + "/fused.so: undefined symbol: _ZN3c104cuda"), ": …/fused.so: undefined symbol"),
    "MLIR with only its pass": (MLIR_FAILED, "TritonGPUCoalesce"),
    "ptxas above its exception": ("ptxas fatal   : Value 'sm_120' is not defined\n" + traceback("RuntimeError: `ptxas` failed with error code 255"), "sm_120"),
    "a wrapper that says nothing": (traceback("OSError: disk full", "save") + FROM + traceback("RuntimeError: Training failed"), "disk full"),
    "Ray Tune": (traceback("OSError: disk full", "resolve_future") + "Trial errored\nTrial status\nCurrent time\n" + traceback("ray.tune.error.TuneError: ('Trials did not complete', [t0])"), "disk full"),
    "after a long command": (traceback("subprocess.CalledProcessError: Command '[" + "'--flag', " * 90 + "]' died with <Signals.SIGBUS: 7>."), "died with SIGBUS"),
    "after fake tensors": (traceback("TorchRuntimeError: Dynamo failed to run FX node with fake tensors: call_function mm(*(" + "FakeTensor(), " * 40 + "), **{}): got RuntimeError('dims differ')"), ": RuntimeError('dims differ')"),
    "pydantic": (traceback("ValidationError: 1 validation error for Config\nmodel\n  Field required [type=missing]"), "model: Field required"),
    "Hydra's call": ("loading\nError executing job with overrides: []\nError in call to target 'data.Set':\nValueError('no such split')\nfull_key: data\n" + HYDRA, "no such split"),
    "Hydra's config": ("loading\nCould not override 'lr'.\nTo append to your config use +lr=1\nKey 'lr' is not in struct\n" + HYDRA, "Could not override 'lr'"),
    "Hydra's traceback": ("Error executing job with overrides: []\n" + traceback("OSError: disk full", "main") + HYDRA, "disk full"),
    "a handler around main": (traceback("OSError: disk full", "main") + "step 1 loss 2.0\nstep 2 loss 1.0\n" + torchrun_failed(1, 0), "disk full"),
    "cuBLAS after a device assert": ("a.cu:9: pick: block: [1,0,0], thread: [2,0,0] Assertion `index < size` failed.\n" + traceback("RuntimeError: CUDA error: CUBLAS_STATUS_EXECUTION_FAILED"), "index < size"),
    "cut off from its name": (traceback("    OSErrorOSErrorstep(batch): \n: disk full"), "disk full"),
    "NumPy's NaN": (traceback("AssertionError: \nNot equal to tolerance rtol=1e-07, atol=0\n\nnan location mismatch:\n ACTUAL: array([nan])"), "nan location mismatch"),
    "linker": ("/usr/bin/ld: cannot find -lcuda: No such file\n" + traceback("subprocess.CalledProcessError: Command '['gcc']' returned 1."), "cannot find -lcuda"),
    "C++ compile": (traceback("torch._inductor.exc.CppCompileError: C++ compile error\n\nCommand:\ng++ a.cpp\n\nOutput:\na.cpp:2:10: fatal error: omp.h: No such file"), "omp.h"),
    "abort after a timeout": (NCCL_TIMEOUT + "Fatal Python error: Aborted\n", "collective operation timeout"),
    "abort after a loader's complaint": ("Could not load library libcudnn_ops.so.9\nAborted (core dumped)\n", "libcudnn_ops"),
    "logged before exit": ("ERROR:root:dataset not found\n" + torchrun_failed(1, 0), "dataset not found"),
    "an old error is no reason": ("ERROR:root:dataset not found\nstep 1 loss 2.0\n" + torchrun_failed(1, 0), "exit code 1"),
    "Slurm explains a kill": ("job.sh: line 4:  81 Killed  python a.py\nslurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.\n", "host RAM"),
    "noise after a time limit": ("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2027-01-01T00:00:00 DUE TO TIME LIMIT ***\n" + traceback("OSError: closed"), "time limit"),
    "an error after a bare cancel": ("slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2027-01-01T00:00:00 ***\n" + traceback("OSError: disk full"), "disk full"),
    "a kill after a bare cancel": ("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2027-01-01T00:00:00 ***\nsrun: error: n1: task 0: Killed\n", "Slurm cancelled"),
    "next line": (traceback("ImportError: \nthis model needs sentencepiece"), "needs sentencepiece"),
    "ptxas for Blackwell": ("ptxas-blackwell fatal   : Value 'sm_121a' is not defined for option 'gpu-name'\n", "sm_121a"),
    "no frames": ("Traceback (most recent call last):\n  ...\nValueError: bad shape\n", "bad shape"),
    "no header, under a prefix": ("one\n" * 9 + prefixed("[rank1]: ", traceback("KeyError: 'lr'").partition("\n")[2]), "KeyError on rank 1"),
    "a spawned worker, without its wrapper": ("-- Process 2 terminated with the following error:\n" + traceback("KeyError: 3", "_wrap"), "on rank 2"),
    "last line alone": ("loading\nValueError: bad shape\n", "bad shape"),
}  # fmt: skip


@pytest.mark.parametrize(("log", "reason"), CASES.values(), ids=CASES)
def test_the_headline_gives_the_reason(log, reason):
    assert reason in report_object(read(log))["headline"]


def test_advice_that_refers_back_keeps_the_sentence_before_it():
    run = read(traceback("KeyError: 3\nIt broke. Please check it in eager. You can do this by removing `compile`."))
    assert quoted_advice(run.incidents[0]).endswith("says, check it in eager. You can do this by removing `compile`")


def test_a_plain_message_goes_on_below_a_blank_line_only_with_prose():
    advice = "You can update it with the command `pip install -U models`. That may take a while."
    assert read(traceback(f"ValueError: too old\n\n{advice}")).incidents[0].cause.message == f"too old\n{advice}"
    assert read(traceback("ValueError: too old\n\nLoading the model.")).incidents[0].cause.message == "too old"


@pytest.mark.parametrize(
    "log",
    [
        traceback("AssertionError") + "Cleaning up\n",
        traceback("AssertionError: ") + "wandb: Cleaning up\n",
        traceback("AssertionError: ") + "2027-01-01 10:00:00 Cleaning up\n",
        prefixed(GLOG, traceback("AssertionError: ")) + GLOG.replace("12.345", "13.345") + "Cleaning up\n",
    ],
    ids=["no-message", "tracker", "logger", "next-record"],
)
def test_an_exception_borrows_no_unrelated_line(log):
    assert read(log).incidents[0].cause.message == ""

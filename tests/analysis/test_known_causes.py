"""Each known cause, from a message in the words of the program that prints it."""

import pytest
from log_kit import GLOG, oom, prefixed, read, traceback

from inductop.analysis.known_causes import KNOWN_CAUSES, next_step
from inductop.analysis.verdict import judge

ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered\n"
NOT_BLOCKING = "For debugging consider passing CUDA_LAUNCH_BLOCKING=1\n"
DSA = "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."
NO_CHOICES = (
    "NoValidChoicesError: No choices to select, please consider adding ATEN into max_autotune_gemm_backends config"
)
PTXAS = "PTXASError: Internal Triton PTX codegen error\n`ptxas` stderr:\nptxas{} fatal   : Value 'sm_{}' is not defined for option 'gpu-name'"
TOO_BIG = "RuntimeError: No valid triton configs. OutOfMemoryError: out of resource: {} Required: 131072 Hardware limit:101376"
CAPTURING = "torch.AcceleratorError: CUDA error: operation not permitted when stream is capturing"
TWO_DEVICES = "RuntimeError: Expected all tensors to be on the same device, but found at least two devices"
CONSTRAINT = "ConstraintViolationError: Constraints violated (L['x'].size()[1])!\n  - Not all values of s0 satisfy the generated guard 320 <= s0"

RAISED = {
    "CppCompileError: C++ compile error\n\nOutput:\na.cpp:2:10: fatal error: Python.h: No such file or directory": "python3.X-dev with apt",
    "AssertionError: libcuda.so cannot found!": "TRITON_LIBCUDA_PATH",
    "RuntimeError: Failed to find C compiler. Please specify via CC environment variable.": "CC and CXX",
    "subprocess.CalledProcessError: Command '['/usr/bin/gcc', '/tmp/t/cuda_utils.c', '-O3']' returned non-zero exit status 1.": "headers",
    PTXAS.format("", "70"): "an older ptxas",
    PTXAS.format("-blackwell", "110a"): "TRITON_PTXAS_BLACKWELL_PATH",
    PTXAS.format("", "121a"): "both TRITON_PTXAS_PATH",
    f"RuntimeError: CUDA error: no kernel image is available for execution on the device\n{NOT_BLOCKING}{DSA}": "get_arch_list",
    "RuntimeError: Triton Error [CUDA]: device kernel image is invalid": "update the driver",
    "RuntimeError: The NVIDIA driver on your system is too old (found version 11040).": "nvidia-smi",
    "RuntimeError: Found Tesla P100 which is too old to be supported by the triton GPU compiler": "without torch.compile",
    "ImportError: cannot import name 'triton_key' from 'triton.compiler.compiler'": "pip check",
    "ImportError: /lib/attn.so: undefined symbol: _ZN3c104cuda9SetDeviceEi": "rebuild",
    "ImportError: /lib/flash_attn_2_cuda.so: undefined symbol: _ZN3c104cuda9SetDeviceEi": "FORCE_BUILD",
    "RuntimeError: HIP error: invalid device function": "PYTORCH_ROCM_ARCH",
    "RuntimeError: HIP error: an illegal memory access was encountered": "AMD_SERIALIZE_KERNEL=3",
    "ImportError: /home/u/.triton/cache/AB/__triton_launcher.so: cannot open shared object file": "own disk",
    "OSError: [Errno 39] Directory not empty: '/home/u/.triton/cache/AB/tmp.pid_1'": "own disk",
    "subprocess.CalledProcessError: Command '['python', 'a.py']' died with <Signals.SIGKILL: 9>.": "dmesg",
    "OSError: [Errno 122] Disk quota exceeded: '/home/u/.triton/cache/AB'": "clear it",
    "ImportError: /home/u/.triton/cache/AB/__triton_launcher.so: cannot stat shared object: Stale file handle": "own disk",
    "FileNotFoundError: [Errno 2] No such file or directory: '/nfs/u/.triton/cache/AB/k.ttir.tmp.pid_1'": "own disk",
    "RuntimeError: A compilation subprocess exited unexpectedly.": "TORCHINDUCTOR_COMPILE_THREADS=1",
    "torch._dynamo.exc.FailOnRecompileLimitHit: Hard failure due to fullgraph=True": "TORCH_LOGS=recompiles",
    f"{NO_CHOICES}\n  target: flex_attention_backward": '{"BLOCK_M1"',
    TOO_BIG.format("triton_tem_fused_flex_attention_0"): '{"BLOCK_M"',
    TOO_BIG.format("triton_mm"): "num_stages",
    f"{NO_CHOICES}\n  target: aten.convolution.default": "CONV_BACKENDS",
    NO_CHOICES: "GEMM_BACKENDS",
    "ValueError: type fp8e4nv not supported in this architecture.": "bfloat16",
    "RuntimeError: Error: accessing tensor output of CUDAGraphs that has been overwritten by a subsequent run.": "clone",
    "ValueError: Pointer argument (at 0) cannot be accessed from Triton (cpu tensor?)": "move it there",
    ILLEGAL + NOT_BLOCKING + DSA: "compute-sanitizer",
    f"RuntimeError: CUDA error: device-side assert triggered\n{NOT_BLOCKING}{DSA}": "unrelated call",
    "RuntimeError: Memory access fault by GPU node-2 on address 0x7f00.": "AMD_SERIALIZE_KERNEL",
    "RuntimeError: CUDA error: uncorrectable ECC error encountered": "another node",
    "RuntimeError: Watchdog caught collective operation timeout: WorkNCCL(SeqNum=4)": "did not report",
    "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer": "prints nothing",
    "DistBackendError: NCCL error\nLast error:\nDuplicate GPU detected : rank 1 and rank 0 both on CUDA device 1000": "set_device",
    "RuntimeError: CUDA error: invalid device ordinal": "CUDA_VISIBLE_DEVICES",
    "DistNetworkError: The server socket has failed to listen on any local network address.": "--master-port",
    "DistBackendError: NCCL error\nLast error:\nError while creating shared memory segment /dev/shm/nccl-Ab (size 9)": "--shm-size",
    'RuntimeError: NVML_SUCCESS == r INTERNAL ASSERT FAILED at "CUDACachingAllocator.cpp":830': "smaller batch",
    "numpy.core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB for an array": "memory limit",
    "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`": "no other process",
    "PTXASError: PTXAS error\nptxas fatal   : (C7600) Register allocation failed with register count of '255'.": "maxnreg=250",
    "PTXASError: PTXAS error\nptxas fatal   : (C7602) Insufficient registers (32) to compile instruction": "raise maxnreg",
    CAPTURING: "keep .item()",
    "torch._dynamo.exc.UserError: Could not guard on data-dependent expression Eq(u0, 1)": "torch.cond",
    CONSTRAINT: "maybe_mark_dynamic",
    "AssertionError: expected size 8==8, stride 48==64 at dim=0\nError in op: torch.ops.mixer.route.default": "register_fake",
    "RuntimeError: XLA:TPU compile permanent error. Ran out of memory in memory space hbm.": "shard the model",
    "ray.exceptions.ActorUnavailableError: The actor d5a1 is unavailable: Socket closed": "session_latest",
    TWO_DEVICES: "other.device",
    "KeyboardInterrupt: terminated": "who sent it",
    "SignalException: Process 41 got signal: 1": "setsid",
    "torch._inductor.exc.InductorError: LoweringException: KeyError: 'op3'": "TORCH_BISECT_BACKEND=aot_eager",
    "RuntimeError: PassManager::run failed": "another Triton version",
    "torch.OutOfMemoryError: Allocation on device": "unless another process",
}  # fmt: skip
PRINTED = {
    f"{GLOG}RMSE (res-fp64): nan, (ref-fp64): 0.002 and shape=[7]\nfail_accuracy\n": "NaN comes from",
    "fail_accuracy\n": "Inductor's part",
    "E0304 10:11:12.3 7 api.py:8] failed (exitcode: 1) local_rank: 0 (pid: 9) of binary: python\n": "--log-dir",
    "slurmstepd: error: Detected 1 oom_kill event in StepId=4.0.\n": "--mem",
    "slurmstepd: error: *** JOB 4 ON a CANCELLED AT 2027-01-01T10:00:00 DUE TO TIME LIMIT ***\n": "more time",
    "slurmstepd: error: *** JOB 4 ON a CANCELLED AT 2027-01-01T10:00:00 DUE TO PREEMPTION ***\n": "--requeue",
    "[2027-01-01 10:00:00 TP0] Watchdog timeout (self.watchdog_timeout=300)\n": "--watchdog-timeout",
    "TERM_PREEMPT: job killed after preemption.\n": "last checkpoint",
    "python: Casting.h:9: auto llvm::cast(From): Assertion `isa<To>(v)' failed.\n": "another Triton version",
    "slurmstepd: error: *** JOB 4 ON a CANCELLED AT 2027-01-01T10:00:00 DUE TO JOB REQUEUE ***\n": "resume",
    "[rank0]:[E ProcessGroupNCCL.cpp:9] [PG 0 Rank 0] Heartbeat monitor timed out!\n": "did not report",
    traceback("JSONDecodeError: Expecting value", "get_group", "/v/triton/runtime/cache.py"): "delete the cache",
    traceback(CAPTURING, "_bench", "/v/site-packages/triton/runtime/autotuner.py"): "tuned already",
    traceback(CONSTRAINT, "export", "/v/site-packages/torch/export/_trace.py"): "Dim.AUTO",
    traceback("KeyError: 'buf3'", "codegen", "/v/site-packages/torch/_inductor/scheduler.py"): "TORCH_BISECT_BACKEND",
    "W0304 10:11:12.3 7 api.py:8] Received 1 death signal, shutting down workers\n": "tmux",
    "Exited with exit code 1.\n": "another file",
    traceback(TWO_DEVICES, "_worker", "/v/site-packages/torch/nn/parallel/parallel_apply.py"): "one process a GPU",
    "Killed\n": "dmesg",
    "Segmentation fault (core dumped)\n": "PYTHONFAULTHANDLER",
}
CASES = {
    "step 9 loss 2.5\nLoss is nan, stopping training\n": "--find-nan",
    **{traceback(message): words for message, words in RAISED.items()},
    **PRINTED,
}


def advice_for(log):
    run = read(log)
    return next_step(judge(run).root_cause, run)


@pytest.mark.parametrize(("log", "words"), CASES.items(), ids=list(CASES.values()))
def test_a_known_cause_has_its_fix(log, words):
    assert words in advice_for(log)[1]


def test_every_row_has_a_case():
    assert {row.meaning for row in KNOWN_CAUSES} == {advice_for(log)[0] for log in CASES}


@pytest.mark.parametrize(
    "message",
    [
        "FileNotFoundError: [Errno 2] No such file or directory: 'data/train.bin'",
        "OSError: [Errno 116] Stale file handle: '/nfs/data/shard-3'",
        "BrokenProcessPool: A process in the process pool was terminated abruptly",
        f"RuntimeError: CUDA error: invalid argument\n{NOT_BLOCKING}{DSA}",
        'KeyError: 3\nSet TORCHDYNAMO_VERBOSE=1 for the internal stack trace. Use TORCH_LOGS="+dynamo"',
    ],
)
def test_a_lookalike_gets_no_advice(message):
    assert advice_for(traceback(message)) is None


def test_a_guard_on_a_parameter_is_not_for_mark_dynamic():
    reason = "tensor 'params[0]' size mismatch at index 0. expected 7, actual 30. Guard failed on a parameter"
    limit = f"torch._dynamo hit config.recompile_limit (8)\n   function: 'step' (/job/a.py:5)\n   last reason: 0/7: {reason}\n"
    _, step = advice_for(prefixed(GLOG, limit) + traceback("FailOnRecompileLimitHit: recompile_limit reached"))
    assert step.startswith("set torch._dynamo.config.force_parameter_static_shapes = False")


def test_a_messages_own_advice_is_kept():
    own = "ValueError: No room for the KV cache. Try increasing `gpu_memory_utilization` or decreasing `max_model_len`."
    assert advice_for(traceback(own))[1].endswith(
        "try increasing `gpu_memory_utilization` or decreasing `max_model_len`"
    )
    listed = "Exception: Capture failed\nPossible solutions:\n1. set --mem-fraction-static to a smaller value"
    assert "set --mem-fraction-static" in advice_for(traceback(listed))[1]
    chained = "\nThe above exception was the direct cause of the following exception:\n\n"
    wrapper = "RuntimeError: CUDA out of memory occurred when warming up. Please try lowering `max_num_seqs`."
    assert "try lowering `max_num_seqs`; or " in advice_for(traceback(oom()) + chained + traceback(wrapper))[1]


FRAGMENTED = traceback(oom(allocated="70.00 GiB", cached="7.00 GiB"))


@pytest.mark.parametrize(
    ("shown", "error", "setting"),
    [
        ("+ export PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:64,expandable_segments:True\n", FRAGMENTED, "expandable_segments:True"),
        ("[W304 10:11:12.1 CUDACachingAllocator.cpp:5] expandable_segments: memory mapping failed with OOM on device 0 while trying to map 20 bytes (free: 9, total: 99).\n", FRAGMENTED, "expandable_segments:True"),
        ("env:\n  CUDA_LAUNCH_BLOCKING: 1\n", traceback(ILLEGAL), "CUDA_LAUNCH_BLOCKING"),
        ("{'PYTHONFAULTHANDLER': '1'}\n", "Segmentation fault (core dumped)\n", "PYTHONFAULTHANDLER"),
    ],
)  # fmt: skip
def test_a_setting_that_the_log_shows_is_not_advised(shown, error, setting):
    assert setting in advice_for(error)[1]
    assert setting not in advice_for(shown + error)[1]


@pytest.mark.parametrize(
    ("message", "quoted"),
    [
        ("Unused weights. You can pass `find_unused=True`, and by \nchecking the loss.", "you can pass `find_unused=True`, and by checking the loss"),
        ("Profiling failed. To fix this, ensure that nothing else runs.", "to fix this, ensure that nothing else runs"),
        ("`size` is gone, please use `shape`.", "use `shape`"),
        ("No way.\n  Hint: This is fundamental.\n  Hint: Avoid calling it here.", "avoid calling it here"),
        ("Unused weights. You can pass `find_unused=True`, and by", None),
        ("Bad length. Try setting `max_len` to a...", None),
        ("Gone. To get the factors see `torch.lu`, which is older.", None),
        ("Use of `old_api` is not allowed.", None),
        ("Check failed: num_heads > 0", None),
    ],
)  # fmt: skip
def test_only_whole_sentences_of_advice_are_quoted(message, quoted):
    advice = advice_for(traceback(f"RuntimeError: {message}"))
    assert (advice and advice[1].removeprefix("as its message says, ")) == quoted


def mismatch(rtol, code):
    message = f"Mismatched elements: 90 / 900 (10.0%)\nGreatest absolute difference: 0.03 at index (2,) (up to 1e-05 allowed)\nGreatest relative difference: 9.0 at index (8,) (up to {rtol} allowed)"
    return traceback(f"AssertionError: Tensor-likes are not close!\n\n{message}").replace("step(batch)", code)


def test_a_mismatch_is_put_down_to_the_compiler_only_where_it_ran():
    compiled = "assert_close(torch.compile(f)(x), f(x))"
    assert "EMULATE_PRECISION_CASTS=1" in advice_for(mismatch(0.016, compiled))[1]
    assert "TORCH_BISECT_BACKEND" in advice_for(mismatch(1.3e-06, compiled))[1]
    assert advice_for(mismatch(0.016, "assert_close(kernel(x), f(x))")) is None


def test_torchs_own_wording_shows_whether_launches_are_blocking():
    assert "CUDA_LAUNCH_BLOCKING" not in advice_for(traceback(ILLEGAL + DSA))[1]
    search = "Search for `cudaErrorIllegalAddress' in https://docs.nvidia.com/cuda for more information.\n"
    assert "CUDA_LAUNCH_BLOCKING" not in advice_for(traceback(ILLEGAL + search))[1]
    assert "CUDA_LAUNCH_BLOCKING" in advice_for(traceback(ILLEGAL + search + NOT_BLOCKING))[1]
    assert "CUDA_LAUNCH_BLOCKING" in advice_for(NOT_BLOCKING + "CUDA_LAUNCH_BLOCKING=0\n" + traceback(ILLEGAL))[1]


@pytest.mark.parametrize(
    ("free", "held", "cause"), [("2.50 GiB", "76.00 GiB", "simply full"), ("60.00 GiB", "18.50 GiB", "a limit outside")]
)
def test_an_oom_whose_free_memory_covers_the_request_gets_advice(free, held, cause):
    assert cause in advice_for(traceback(oom("1.00 GiB", free, held, held)))[0]

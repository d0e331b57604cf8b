"""The table of the messages with which a process or a job ends.

Each row has an example, and a lookalike that must not be taken for it. tests/parsers/errors/test_endings.py runs both.
torchrun and Slurm, whose messages depend on each other, have files of their own.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from ...model.incidents import Event, Kind, Role
from ..engine.context import Context, spellings
from ..engine.line import Line
from ..engine.margin import is_prefix, is_quoted
from .progress import Evidence
from .signals import SHELL_WORDS
from .vllm import was_orderly


class EndingRow(NamedTuple):
    name: str  # what to call the failure. A row with an exit code names who reports it instead
    markers: Sequence[str]  # literals: the pattern is tried only on a line that holds one
    # Groups named `code` or `signal` say how the process ended, and `rank` which one it was.
    # With no pattern, the row is only for exceptions.
    pattern: str
    example: str
    lookalike: str
    message: str = r"\1"  # a template for the pattern's groups
    role: Role = "cause"
    kind: Kind = "crash"
    needs: Evidence = Evidence.OUTLIVED  # to show that the job got past it
    event: Event | None = None
    starts_line: bool = False  # only a prefix may stand before it
    reason_above: bool = False  # it says only that a process ended, so the lines above may say why
    from_outside: bool = False  # it stops the whole job, so later errors come of the shutdown
    in_exceptions: bool = False  # an exception that holds one of the markers is a consequence too
    unless: Callable[[Line, Context], bool] | None = None


def _signal(markers: Sequence[str], pattern: str, example: str, lookalike: str) -> EndingRow:
    """A signal killed a process."""
    return EndingRow("", markers, pattern, example, lookalike, reason_above=True)


def _exit(launcher: str, markers: Sequence[str], pattern: str, example: str, lookalike: str) -> EndingRow:
    """A launcher says with which code or signal a process ended."""
    return EndingRow(launcher, markers, pattern, example, lookalike, kind="launcher")


def _failed(launcher: str, markers: Sequence[str], pattern: str, example: str, lookalike: str) -> EndingRow:
    """A launcher says only that the job failed."""
    return EndingRow(
        launcher, markers, pattern, example, lookalike, role="consequence", kind="launcher", reason_above=True
    )


def _stop(name: str, markers: Sequence[str], pattern: str, example: str, lookalike: str) -> EndingRow:
    """Something outside the job ends it."""
    return EndingRow(name, markers, pattern, example, lookalike, kind="launcher", from_outside=True)


def _raised(markers: Sequence[str], example: str, lookalike: str, event: Event | None = None) -> EndingRow:
    """An exception that says only that something else has failed. Its lookalike is an exception that is a cause."""
    return EndingRow("", markers, "", example, lookalike, role="consequence", event=event, in_exceptions=True)


def _timed_out(name: str, markers: Sequence[str], pattern: str, example: str, lookalike: str) -> EndingRow:
    """A rank gave up waiting for the others, so it is seldom the one at fault."""
    row = EndingRow(name, markers, pattern, example, lookalike)
    return row._replace(role="consequence", event="collective timeout", in_exceptions=True)


_PROGRAM = r"(?<![\w.-])"
_JOB_PROGRAMS = r"(?:python[\d.]*|torchrun|accelerate|deepspeed|pytest|srun|mpirun|vllm|\S+\.py)"
_PROGRAM_ENDINGS = (".py", ".sh", "python", "python3", "run", "accelerate", "deepspeed", "pytest")
_NOT_RUN_MARKERS = (
    ": command not found",
    ": not found",
    *spellings(_PROGRAM_ENDINGS, [": No such file", ": Permission denied"]),
)
_NOT_RUN = r": (?:command not found|not found|No such file or directory|Permission denied)$"
_SHELL = r"(?:line \d+|\b(?:ba|da|z)?sh(?:: \d+)?): "
_SHELL_SIGNAL = "|".join(SHELL_WORDS)
_CRASH_SIGNALS = ("SIGABRT", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL")
_SLURM_REFUSALS = (
    "Unable to allocate resources",
    "Unable to create step",
    "Batch job submission failed",
    "Task launch for ",
)
_GIVING_UP = [each for word in ("stopping", "aborting", "terminating", "exiting") for each in (word, word.title())]
_GPU_LIBRARIES = ("CUDA", "Cuda", "HIP", "NCCL", "ROCm", "CUTLASS")
_BAD_STATES = ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL")  # as Slurm's seff prints them
_MESSAGE_START = r"(?:^|(?:[-:\]=*]|[^\x00-\x7f]) )"  # after a logger's prefix, a rule or an emoji
_CODE = r"(?P<code>-?\d{1,3})"
_RANK = r"(?P<rank>\d{1,6})"

# The first row that matches is taken.
# fmt: off
ENDINGS = (
    # Signals.
    _signal(
        [*SHELL_WORDS, " segmentation fault ", " killed  "],
        rf"(?:(?:line|行) \d+: +\d+|zsh:|\[\d+\] *[+-]? +\d+|\[\d+\][+-] ) (?i:(?P<signal>{_SHELL_SIGNAL}))\b",
        "run.sh: line 4:   812 Killed                  python train.py", "line 4: Killed 812 idle workers"),
    _signal(
        [*SHELL_WORDS], rf":\d+\] Signal: (?P<signal>{_SHELL_SIGNAL})\b",
        "[n1:41] Signal: Segmentation fault (11)", "Handling Signal: Segmentation fault"),
    _signal(
        [*SHELL_WORDS], rf"(?P<signal>{_SHELL_SIGNAL}) +\((?:core dumped|核心已转储)\)",
        "Segmentation fault (core dumped)", 'print("Segmentation fault (core dumped)")'),
    _signal(
        [*SHELL_WORDS],
        r"(?P<signal>Segmentation fault|Killed|Aborted|Bus error|Illegal instruction|已杀死)(?:: \d+)?$",
        "Killed", "the old server was Killed")._replace(starts_line=True),
    _signal(
        ["' terminated by signal SIG"],
        rf"fish: .*' terminated by signal (?P<signal>{'|'.join(_CRASH_SIGNALS)}|SIGKILL) \((.*)\)$",
        "fish: Job 1, 'python a.py' terminated by signal SIGBUS (Misaligned address error)",
        "fish: Job 1, 'tail -f a.log' terminated by signal SIGPIPE (Broken pipe)")._replace(message=r"\2"),
    # Ray's workers print this. SIGTERM is left out, since that is how Ray ends idle ones.
    _signal(
        [" received at time"], rf"\*\*\* (?P<signal>{'|'.join(_CRASH_SIGNALS)}) received at time",
        "*** SIGSEGV received at time=1700000000 on cpu 2 ***",
        "*** SIGTERM received at time=1700000000 on cpu 2 ***")._replace(message="a worker crashed"),
    # Scripts end their own servers and monitors with SIGTERM.
    EndingRow(
        "SIGTERM", ["Terminated\n", "Terminated\r", " Terminated  "],
        r"^Terminated$|line \d+: +\d+ Terminated +(?!.*serve).*(?:python|torchrun|pytest)",
        "run.sh: line 3:    41 Terminated              python train.py",
        "run.sh: line 9:    41 Terminated              python -m sglang.launch_server",
        message="Terminated", role="consequence", kind="launcher", needs=Evidence.OUTPUT),
    EndingRow(
        "signal", ["] Caught signal "], r"\] Caught (signal \d+ \(.*)",
        "[n1:41   :0:41] Caught signal 11 (Segmentation fault: address not mapped)", "[main] Caught signal 10, saving"),
    EndingRow(
        "signal", ["Command terminated by signal "], r"Command (terminated by signal \d+)$",
        "Command terminated by signal 9", "Command terminated by signal handler, as planned"),

    # Native code.
    EndingRow(
        "LLVM ERROR", ["LLVM ERROR: "], r"LLVM ERROR: (.*)",
        "LLVM ERROR: out of registers", 'assert "LLVM ERROR: " not in output'),
    EndingRow(
        "assertion", [": Assertion "], r"\b(?:llvm|mlir)::.*: (Assertion [`'].*' failed)\.?$",
        "python: Casting.h:9: auto llvm::cast(From): Assertion `isa<To>(v)' failed.", "llvm::x: Assertion checks off",
        event="compiler assertion"),
    EndingRow(
        "assertion", [": Assertion "], r": (Assertion [`'].*' failed)\.?$",
        "python: Allocation.cpp:43: getOrder(): Assertion `!(a && b)' failed.", "note: Assertion checks are off"),
    EndingRow(
        "assertion", ["] Check failed: ", "]  Check failed: "], r"\] +(Check failed: .*)",
        "F0304 10:11:12.345 42 driver.cc:9] Check failed: result == 0", 'pattern = "] Check failed: "'),
    EndingRow(
        "C++ exception", ["libc++abi: "], r"libc\+\+abi: terminating (?:due to|with) (.*)",
        "libc++abi: terminating due to uncaught exception of type c10::Error", "libc++abi: found, version 17"),
    EndingRow(
        "heap corruption",
        ["free(): ", "malloc(): ", "double free or ", "corrupted size vs", "corrupted double-", "munmap_chunk(): "],
        r"((?:free|malloc|munmap_chunk)\(\): [a-z][a-z ().\d]+"
        r"|(?:double free or |corrupted (?:size|double))[\w ()!.-]+)$",
        "free(): invalid pointer", "malloc(): 4096 calls"),
    EndingRow(
        "overrun", [" detected ***: "], r"\*\*\* ((?:stack smashing|buffer overflow) detected) \*\*\*: ",
        "*** stack smashing detected ***: terminated", "*** new checkpoint detected ***: loading"),
    EndingRow(
        "OpenMP error", ["OMP: Error #"], r"OMP: (Error #\d+: .*)",
        "OMP: Error #15: Initializing libiomp5.so, but found libomp.so", "This setting avoids OMP: Error #15"),
    EndingRow(
        "OpenMP error", ["libgomp: Thread creation"], r"libgomp: (Thread creation failed.*)",
        "libgomp: Thread creation failed: Resource temporarily unavailable", "libgomp: Thread creation took 2 ms"),
    EndingRow(
        "MKL error", ["MKL FATAL ERROR:"], r"Intel (?:one)?MKL FATAL ERROR: ?(.*)",
        "Intel MKL FATAL ERROR: Cannot load libmkl_def.so.2.", "If you see MKL FATAL ERROR: reinstall numpy"),
    EndingRow(
        "loader error", [": symbol lookup error: "], r": (symbol lookup error: .*)",
        "python: symbol lookup error: libops.so: undefined symbol: f", 'grep ": symbol lookup error: " build.log',
        needs=Evidence.PROGRESS),
    EndingRow(
        "loader error", ["local data: ABORT"], r"(cannot allocate memory for thread-local data): ABORT$",
        "cannot allocate memory for thread-local data: ABORT", "upload of local data: ABORT"),
    EndingRow(
        "allocation failed", [" bytes failed"], r"(memory allocation of \d+ bytes failed)$",  # Rust's
        "memory allocation of 4096000000 bytes failed", "a read of 4096 bytes failed"),
    EndingRow(
        "AddressSanitizer", ["=ERROR: AddressSanitizer: "], r"==ERROR: AddressSanitizer: (.*)",
        "==41==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x60", "MATCH=ERROR: AddressSanitizer: "),
    EndingRow(
        "compute-sanitizer", ["= Invalid __", "= ERROR SUMMARY: "],
        r"={9} (?:ERROR SUMMARY: )?(Invalid __\w+__ .*|[1-9]\d* errors?)$",
        "========= Invalid __global__ read of size 4 bytes", "========= ERROR SUMMARY: 0 errors"),
    EndingRow(
        "oom-kill", ["of memory: Killed process "],
        r"((?:Memory cgroup o|O)ut of memory: Killed process \d+ \((?:python|pt_|ray::|VLLM::|sglang)[^)]{0,20}\))",
        "kernel: Out of memory: Killed process 812 (python3)", "kernel: Out of memory: Killed process 812 (firefox)",
        needs=Evidence.PROGRESS, event="oom kill"),

    # GPU runtimes, and the checks in extensions that print an error and exit.
    EndingRow(
        "GPU memory fault", ["access fault by GPU"], r"(Memory access fault by GPU.*)",
        "Memory access fault by GPU node-2 on address 0x7f00.", "no access fault by GPU 0 was seen"),
    EndingRow(
        "GPU hardware exception", ["HW Exception by GPU"], r"HW Exception by GPU .* reason ?: ?(.*)",
        "HW Exception by GPU node-2 (Agent handle: 0x55) reason :GPU Hang", "Watching for HW Exception by GPU"),
    EndingRow(
        "ROCm error", [" aborting with error"], r" aborting with error ?: (HSA_STATUS_.*)",
        "Queue 0x7f aborting with error : HSA_STATUS_ERROR_EXCEPTION: x", "upload aborting with error: offline"),
    EndingRow(
        "ROCm error", ["rocBLAS error: ", "Cannot find Symbol with name"],
        r"(rocBLAS error: C.*|Cannot find Symbol .*)",
        "rocBLAS error: Cannot read TensileLibrary.dat", "rocBLAS error: 0.0001", needs=Evidence.PROGRESS),
    EndingRow(
        "GPU error",
        [*spellings(_GPU_LIBRARIES, [" error", " Error", " failure"]), "GPUassert: ", "[CUDA ERROR] ",
         "CUDA kernel failed", *spellings(" in file ", [*"/.", "csrc"])],
        r"(?:(?<![^\s\]:])[A-Za-z][A-Za-z_ ]{0,60}: |Failed, )?"
        rf"((?:{'|'.join(_GPU_LIBRARIES)}) (?:[Ee]rror|failure):? ?"
        r"(?:\(?\S+:\d+\)?|at \S+:\d+|\d+ at \S+:\d+|in (?:file )?\S+:\d+|.{0,200}\.cuh?\b).*"
        r"|GPUassert: .*|\[CUDA ERROR\] .*|CUDA kernel failed ?: .*"
        r"|Error .{1,200} at line \d+ in file \S+\.(?:cu|hip)$)",
        "Failed: Cuda error /src/all_reduce.cuh:455 'invalid argument'",
        "we fixed the CUDA error at ops.cu:79", needs=Evidence.PROGRESS, starts_line=True),
    EndingRow(
        "ROCm error", ['"hipErrorNoBinaryForGpu: '], r'"(hipErrorNoBinaryForGpu: [^"]*)"$',
        '"hipErrorNoBinaryForGpu: Unable to find code object for all current devices!"',
        'if "hipErrorNoBinaryForGpu: " in output:'),
    EndingRow(
        "cuDNN error", ["Could not load library libcudnn", "Unable to load any of {libcudnn"],
        r"((?:Could not load library |Unable to load any of \{)libcudnn.*)",
        "Unable to load any of {libcudnn_ops.so.9.1, libcudnn_ops.so.9}",
        'hint = "Could not load library libcudnn"', needs=Evidence.STEP),
    EndingRow(
        "NVSHMEM error", [": nvshmem initialization failed", ": NVSHMEM API called before"],
        r":\d+: (nvshmem initialization failed|NVSHMEM API called before NVSHMEM initialization has completed)",
        "init.cu:check_state:1117: nvshmem initialization failed, exiting",
        "note: nvshmem initialization failed, so NCCL is used"),

    # Collectives.
    _timed_out(
        "DistBackendError", ["collective operation timeout"], r"(Watchdog caught collective operation timeout.*)",
        "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=4)", "collective operation timeout is 600 s"),
    _timed_out(
        "DistBackendError", ["watchdog got stuck"], r"((?:ProcessGroupNCCL's )?watchdog got stuck for \d.*)",
        "ProcessGroupNCCL's watchdog got stuck for 480 seconds", "Checking whether the watchdog got stuck"),
    _timed_out(
        "watchdog", ["Heartbeat monitor timed out"], r"(Heartbeat monitor timed out.*)",
        "Heartbeat monitor timed out! Process will be terminated", 'grep "Heartbeat monitor timed out" job.log'),
    _timed_out(
        "watchdog", ["NCCL operations have failed"], r"(Some NCCL operations have failed or timed out)\.",
        "Some NCCL operations have failed or timed out. Due to the", "No NCCL operations have failed"),
    # nccl2, the default from torch 2.15, and xccl2.
    _timed_out(
        "DistBackendError", ["] Operation timed out after "], r"\[TC\].*\] (Operation timed out after \d+ ms)",
        "[TC][rank=0][name=0] Operation timed out after 600012 ms", "[curl] Operation timed out after 5000 ms"),
    _timed_out(
        "DistBackendError", [" due to timeout"],
        r"\[TC\].*\] (Aborting process (?:on rank \d+ )?due to timeout.*)",
        "[TC][rank=0][name=0] Aborting process on rank 0 due to timeout - timeout watchdog detected operation timeout",
        "Aborting process 41 due to timeout")._replace(in_exceptions=False),
    EndingRow(
        "DistBackendError", ["ccl hit async error"], r"\[TC\].*([nx]ccl hit async error.*)",
        "[TC][rank=0][name=0] Aborting process on rank 0 due to error - nccl hit async error: unhandled system error",
        "Checking whether nccl hit async errors"),
    EndingRow(
        "DistBackendError", ["] Aborting process "], r"\[TC\].*\] (Aborting process (?:on rank \d+ )?due to .*)",
        "[TC][rank=0][name=0] Aborting process on rank 0 due to error - timeout watchdog detected operation error",
        "[pool] Aborting process 41 due to a restart", role="consequence"),
    EndingRow(
        "DistBackendError", ["raised the following async exception"],
        r"Collective Work\w+\(.*\) raised the following async exception: (.*)",
        "Collective WorkNCCL(SeqNum=62) raised the following async exception: NCCL error: unhandled system error",
        "The upload raised the following async exception: offline"),
    _raised(
        ["CCL operation timed out", "ms for send ", "ms for recv "],
        "RuntimeError: Timed out waiting 1800000ms for recv operation to complete",
        "TimeoutError: Timed out waiting 5000ms for the dataset", "collective timeout"),
    EndingRow(
        "DistBackendError", ["thread terminated with exception"], r"watchdog thread terminated with exception: (.+)",
        "Process group watchdog thread terminated with exception: CUDA error: invalid argument",
        "the upload thread terminated with exception: offline"),
    _raised(
        ["watchdog thread terminated"], "DistBackendError: Process group watchdog thread terminated with exception",
        "RuntimeError: loader thread terminated"),
    _raised(
        [" by peer", "Broken pipe"], "RuntimeError: Connection closed by peer [10.0.0.2]:1234",
        "ConnectionRefusedError: [Errno 111] Connection refused"),
    _raised(
        ["Socket Timeout", "failed to recv, got 0 bytes"], "DistNetworkError: failed to recv, got 0 bytes",
        "OSError: failed to read, got 0 bytes"),
    _raised(
        ["NCCL communicator was aborted"], "RuntimeError: NCCL communicator was aborted on rank 0",
        "RuntimeError: NCCL communicator was not created"),
    _raised(
        ["remote process exited", "ncclRemoteError"], "DistBackendError: NCCL error: remote process exited",
        "DistBackendError: NCCL error: invalid usage", "lost peer"),
    _raised(
        ["RendezvousConnectionError", "RendezvousClosedError"], "RendezvousConnectionError: The store has failed",
        "RendezvousStateError: The state object is corrupt"),

    # Watchdogs.
    EndingRow(
        "timeout", ["+ Timeout +"], r"\+{5} (Timeout) \+{5}",
        "++++++++++ Timeout ++++++++++", "Retry + Timeout + Backoff"),
    EndingRow(
        "timeout", ["Timeout (0:", "Timeout (1:", "Timeout (2:"], r"(Timeout \(\d+:\d\d:[\d.]+\))!$",
        "Timeout (0:05:00)!", "Timeout (0:05:00) is set", needs=Evidence.PROGRESS),
    EndingRow(
        "watchdog", ["atchdog timeout ("], r"((?:\w+ )?[Ww]atchdog timeout \((?!.*soft=True).*)",
        "Scheduler watchdog timeout (self.watchdog_timeout=300, self.soft=False)",
        "Scheduler watchdog timeout (self.watchdog_timeout=300, self.soft=True)",
        needs=Evidence.PROGRESS, event="server watchdog"),
    EndingRow(
        "watchdog", ["Engine iteration timed out"], r"(Engine iteration timed out)\.",
        "Engine iteration timed out. This should never happen!", "Engine iteration timed out 0 times"),

    # A parent says that its worker has died.
    EndingRow(
        "worker died", [" died unexpectedly"], rf"(Worker proc \w+-{_RANK} died unexpectedly)",
        "Worker proc VllmWorker-1 died unexpectedly, shutting down executor.", "No worker died unexpectedly",
        kind="launcher"),
    EndingRow(
        "worker died", [" died unexpectedly"], r"(Engine core proc \S+ died unexpectedly)",
        "Engine core proc EngineCore_DP0 died unexpectedly, shutting down client.",
        "Processed prompts: 100%|####| 4/4\nEngine core proc EngineCore_DP0 died unexpectedly, shutting down client.",
        kind="launcher", unless=was_orderly),
    EndingRow(
        "worker died", ["engine core exited unexpectedly"], r"MPClient: (engine core exited unexpectedly)",
        "[shutdown] MPClient: engine core exited unexpectedly; starting cleanup",
        "[shutdown] API server: shutdown triggered\n[shutdown] MPClient: engine core exited unexpectedly; starting",
        kind="launcher", unless=was_orderly),
    EndingRow(
        "worker died", [" died unexpectedly"], rf"(RayWorkerProc rank=\[{_RANK}[\d, ]*\] died unexpectedly)",
        "RayWorkerProc rank=[1] died unexpectedly, shutting down executor.", "RayWorkerProc rank=%s died unexpectedly",
        kind="launcher"),
    EndingRow(
        "worker died", [" scheduler is dead"], rf"(Rank {_RANK} scheduler is dead)",
        "Rank 1 scheduler is dead. Please check if there are relevant logs.", "Checking if the scheduler is dead",
        kind="launcher"),
    EndingRow(
        "worker died", ["A worker died or was killed"], r"(A worker died or was killed while executing a task)",
        "(raylet) A worker died or was killed while executing a task by an unexpected system error.",
        'if "A worker died or was killed" in message:',
        role="consequence", kind="launcher", needs=Evidence.PROGRESS, event="lost ray worker", in_exceptions=True),
    EndingRow(
        "worker died", [" encountered in worker"], r"ERROR: (Unexpected [\w -]+ encountered in worker.*)",
        "ERROR: Unexpected segmentation fault encountered in worker.", "3 bad samples encountered in worker 2"),
    EndingRow(
        "kernel died", ["The Kernel crashed while"], r"^(The Kernel crashed while executing code) in ",
        "The Kernel crashed while executing code in the current cell.", "Q: The Kernel crashed while executing code"),
    EndingRow(
        "sweep run", ["wandb: ERROR Run "], r"wandb: ERROR Run \w+ errored: (\w+\(.*)",
        "wandb: ERROR Run a1b2 errored: KeyError('lr')", "wandb: ERROR Run initialization has been slow"),
    EndingRow(
        "gave up", spellings([", ", ". ", "! ", "; ", " - "], _GIVING_UP),
        r"(?i)(?<!if )(?<!no )(\b(?:(?:nan|inf|non-finite) (?:in )?loss|loss(?: is| became| =|:) (?:nan|inf|not finite)"
        r"|training diverged)\b[^,.!;]{0,40}(?:[,.!;]| -) (?:stopping|aborting|terminating|exiting)(?: training)?)\W*$",
        "Loss is nan, stopping training", "Loss is nan, stopping this batch", needs=Evidence.PROGRESS, event="nan"),
    EndingRow(
        "command failed", ["' returned non-zero exit status "],
        r"^Command '.*' (returned non-zero exit status \d+)\.$",
        "Command '['python', 'eval.py']' returned non-zero exit status 1.",
        "No git: Command 'git describe' returned non-zero exit status 128.", kind="launcher", needs=Evidence.OUTPUT),
    EndingRow(
        "SystemExit", ["SystemExit: "], r"^SystemExit: (?!(?:0|None|False)$)(.+)",
        "SystemExit: 1", "SystemExit: 0", needs=Evidence.OUTPUT),
    _raised(
        ["ChildFailedError", "CalledProcessError", " terminated with exit code", "Trials did not complete"],
        "subprocess.CalledProcessError: Command 'make' returned non-zero exit status 2.",
        "subprocess.TimeoutExpired: Command 'make' timed out after 5 seconds"),
    _raised(
        ["SignalException", "by signal: Terminated", "with signal SIGTERM", "KeyboardInterrupt: terminated"],
        "RuntimeError: DataLoader worker (pid 41) is killed by signal: Terminated.",
        "RuntimeError: DataLoader worker (pid 41) is killed by signal: Bus error.", "terminated"),
    _raised(
        ["DataLoader worker (pid(s)"], "RuntimeError: DataLoader worker (pid(s) 41) exited unexpectedly",
        "RuntimeError: DataLoader timed out after 5 seconds"),
    _raised(
        ["ActorUnavailableError", "WorkerCrashedError", "The actor died unexpectedly"],
        "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.",
        "ray.exceptions.GetTimeoutError: Get timed out: some object(s) not ready.", "lost ray worker"),
    _raised(
        ["EngineDeadError", "WorkerProc initialization failed", "Executor failed"],
        "RuntimeError: Executor failed.", "RuntimeError: Executor is not set."),
    _raised(
        spellings([" previous", " earlier", " prior"], [" error", " failure", " exception"]),
        "RuntimeError: CUDA error: operation failed due to a previous error during capture",
        "RuntimeError: Expected to have finished reduction in the prior iteration"),
    _raised(
        ["ee root cause above", "stack trace for the root cause", "look up to see its traceback"],
        "RuntimeError: Engine core initialization failed. See root cause above.",
        "ValueError: The root folder is missing."),

    # A script may carry on without what it could not build or install.
    EndingRow(
        "build failed", ["ninja: build stopped: "], r"(ninja: build stopped: subcommand failed)\.$",
        "ninja: build stopped: subcommand failed.", "ninja: build stopped: nothing left to do.",
        kind="launcher", needs=Evidence.OUTPUT),
    EndingRow(
        "pip",
        ["ERROR: Could not build wheels", "Failed to build installable wheels", "ERROR: No matching distribution"],
        r"(?:ERROR: |\u00d7 )(Could not build wheels for [^,]+|Failed to build installable wheels.*"
        r"|No matching distribution found for .*)",
        "ERROR: No matching distribution found for ops==9", "Failed to build installable wheels? See the FAQ",
        kind="launcher", needs=Evidence.OUTPUT),

    # A job that never started.
    EndingRow(
        "usage error",
        [": error: unrecognized arguments: ", ": error: the following arguments are", ": error: argument "],
        rf"{_PROGRAM}[\w.-]+: error: "
        r"((?:unrecognized arguments|the following arguments are required|argument \S+): .*)",
        "train.py: error: unrecognized arguments: --lr 3", 'expected = "prog: error: unrecognized arguments: -x"'),
    EndingRow(
        "not started",
        [": can't open file ", ": No module named ", ": Error while finding module spec", ": can't find '__main__'"],
        rf"{_PROGRAM}[Pp]ython[\d.]*(?:\.exe)?: "
        r"((?:can't open file |No module named |Error while finding module|can't find '__main__').*)",
        "/usr/bin/python: No module named trian", "Skipping the plugin: No module named apex"),
    EndingRow(
        "not started", ["error: execve(): "], r"error: execve\(\): (.*)",
        "slurmstepd: error: execve(): pyhton: No such file or directory", 'grep "error: execve(): " job.log'),
    EndingRow(
        "not started", [": failed to run command "], r"(?:nohup|timeout|stdbuf): (failed to run command .*)",
        "nohup: failed to run command 'python': No such file or directory", "monitor: failed to run command 'gpustat'"),
    EndingRow(
        "not started", ["error: Failed to spawn: "], r"error: (Failed to spawn: `.*)",
        "error: Failed to spawn: `pytest`", "simulator error: Failed to spawn: vehicle 3"),
    EndingRow(
        "not started", ["container creation failed: "], r"FATAL: +(container creation .*)",
        "FATAL:   container creation failed: mount error", "INFO: container creation failed: trying a sandbox",
        needs=Evidence.STEP),
    EndingRow(
        "not started", ["docker: Error response "], r"docker: Error response from daemon: (.*)",
        "docker: Error response from daemon: no such image.", "docker: Error response rate is 0", needs=Evidence.STEP),
    EndingRow(
        "not started", [": bad interpreter", ": syntax error near unexpected", ": syntax error: unexpected end"],
        rf"{_SHELL}((?:\S+: ){{1,2}}bad interpreter.*|syntax error(?: near|:) unexpected .*)",
        "run.sh: line 4: syntax error near unexpected token `fi'", "sample 4: syntax error near unexpected token",
        needs=Evidence.STEP),
    EndingRow(
        "not started", [": error while loading shared libraries: "],
        r"(\S{1,300}: error while loading shared libraries: .*)",
        "python: error while loading shared libraries: libpython3.11.so.1.0: cannot open shared object file",
        "lscpu: error while loading shared libraries: libsmartcols.so.1\nstep 1 loss 0.5\nstep 2 loss 0.4",
        needs=Evidence.PROGRESS),
    EndingRow(
        "not started", _NOT_RUN_MARKERS, rf"{_SHELL}((?:\S*/)?{_JOB_PROGRAMS}{_NOT_RUN})",
        "job.sh: line 9: torchrun: command not found", "cat: notes.py: No such file or directory",
        needs=Evidence.PROGRESS),
    EndingRow(
        "not started", _NOT_RUN_MARKERS, rf"{_SHELL}(\S+: (?:command )?not found)$",
        "job.sh: line 2: module: command not found", "flash-attn: not found", needs=Evidence.OUTPUT),
    # With a line number, a script has only failed to source another, and carries on.
    EndingRow(
        "not started", _NOT_RUN_MARKERS, rf"^-?(?:/\S*/)?(?:ba|z)?sh: (\S+\.sh{_NOT_RUN})",
        "bash: run.sh: No such file or directory", "run.sh: line 2: env.sh: No such file or directory",
        needs=Evidence.OUTPUT),
    EndingRow(
        "not started", spellings("error: ", _SLURM_REFUSALS),
        rf"s(?:run|batch|alloc): error: ((?:{'|'.join(_SLURM_REFUSALS)}).*)",
        "srun: error: Unable to allocate resources: Invalid partition name specified",
        "planner error: Unable to create step 3", kind="launcher"),

    # A launcher's exit code.
    _exit(
        "CI", [" exit code ", " with code "],
        r"(?:(?:##\[error\]|Error: )Process completed with|ERROR: Job failed:(?: command terminated with)?"
        rf"|ERROR: script returned|##\[error\]\w+ exited with) (?:exit )?code '?{_CODE}",
        "##[error]Process completed with exit code 2.", "Process completed with exit code 2, as the test expects"),
    _exit(
        "DeepSpeed", [" with return code = "], rf" exits with return code = {_CODE}",
        "[ERROR] ['python', 'train.py'] exits with return code = -9",
        "['python'] exits with return code = 0")._replace(event="stderr elsewhere"),
    _exit(
        "Lightning", [" with code "], rf"\[rank: {_RANK}\] Child process with PID \d+ terminated with code {_CODE}",
        "[rank: 1] Child process with PID 41 terminated with code -11.", "the monitor terminated with code 1"),
    _exit(
        "the container", [" with code "], rf"[-_]\d+ exited with code {_CODE}$",
        "trainer-1 exited with code 137", "trainer-1 exited with code 0"),
    _exit(
        "kubectl", [" exit code "], rf"^command terminated with exit code {_CODE}$",
        "command terminated with exit code 137", "the probe's command terminated with exit code 1"),
    _exit(
        "docker build", [": exit code: "], rf"ERROR: failed to (?:build|solve): .* exit code: {_CODE}$",
        "ERROR: failed to solve: process did not complete successfully: exit code: 2", "sample 4: exit code: 2"),
    _exit(
        "SageMaker", ["Encountered exit_code "], rf"sagemaker-training-toolkit ERROR +Encountered exit_code {_CODE}$",
        "sagemaker-training-toolkit ERROR    Encountered exit_code 1", "grader INFO Encountered exit_code 1"),
    _exit(
        "SkyPilot", [" return code list: "], rf"ERROR: Job \d+ failed with return code list: \[(?:0, )*{_CODE}",
        "ERROR: Job 3 failed with return code list: [0, 2]", "Job 3 finished with return code list: [0, 0]"),
    _exit(
        "MPICH", ["EXIT CODE: "], rf"= +EXIT CODE: {_CODE}$",
        "=   EXIT CODE: 139", "EXPECTED EXIT CODE: 1"),
    _exit(
        "mpirun", ["exited on signal "],
        rf"process rank {_RANK} with PID \d+ on node \S+ exited on\s+signal (?P<signal>\d{{1,2}})",
        "mpirun noticed that process rank 1 with PID 41 on node n1 exited on signal 9 (Killed).",
        "the monitor exited on signal 15"),
    _exit(
        "the IDE", [" exit code "], r"Process finished with exit code (?P<code>-?\d{1,10})",
        "Process finished with exit code -1073741819", "Process finished with exit code 0"),
    _exit(
        "Buildkite", ["exited with status "], rf"Error: The command exited with status {_CODE}$",
        "Error: The command exited with status 1", "The hook exited with status 1, which is allowed"),
    _exit(
        "CircleCI", [" with code "], rf"^Exited with code exit status {_CODE}$",
        "Exited with code exit status 1", "Exited with code exit status 0"),
    _exit(
        "LSF", [" exit code "], rf"^Exited with exit code {_CODE}\.$",
        "Exited with exit code 139.", "Sample 3: Exited with exit code 1.")._replace(event="stderr elsewhere"),
    _exit(
        "wandb", [" to finish... (failed "], rf"wandb: Waiting for W&B process to finish\.\.\. \(failed {_CODE}\)",
        "wandb: Waiting for W&B process to finish... (failed 1).",
        "Waiting for the upload to finish... (failed 1)"),
    _exit(
        "the job's script", spellings([" with exit ", " with "], ["code", "status"]),
        rf"{_MESSAGE_START}(?:Training|Job(?: \d+)?|Script) (?:failed|finished|exited|ended|completed) with (?:exit )?"
        rf"(?:code|status):? {_CODE}\W*(?:at .*)?$",
        "Training failed with exit code 1", "Training of sample 3 failed with exit code 1",
    )._replace(needs=Evidence.PROGRESS),
    _exit(
        "the job's script", ["Exit code", "Exit Code", "Exit status", "Process exited with "],
        rf"^(?:Exit (?:[Cc]ode|status):?|Process exited with (?:exit )?code) {_CODE}$",
        "Exit code: 1", "Exit code: 0")._replace(needs=Evidence.OUTPUT),
    EndingRow(
        "job ended", spellings("State: ", _BAD_STATES), rf"^(State: (?:{'|'.join(_BAD_STATES)})) \(exit code \d+\)$",
        "State: TIMEOUT (exit code 0)", "State: FAILED (retrying)", role="consequence", kind="launcher"),
    EndingRow(
        "gave up", ["Training failed", "rror during training", "Invalid loss, "],
        rf"{_MESSAGE_START}((?:Training failed(?: with error)?|Error during training)(?:[:!].*|\.?)"
        r"|Invalid loss, terminating training)$",
        "ERROR: Training failed: no such column", "Training failed to improve the score",
        role="consequence", kind="launcher", needs=Evidence.PROGRESS),
    _exit(
        "tox", [": FAIL code "], rf"\w: FAIL code {_CODE} \(",
        "  lint: FAIL code 1 (4.00=setup[0.90]+cmd[3.10] seconds)", "sample 3: FAIL code 1 of 5"),
    _exit(
        "Ray", [" exit code "], rf"Job entrypoint command failed with exit code {_CODE}",
        "Job entrypoint command failed with exit code 2, last logs:", "Job entrypoint command gave exit code 0"),
    # vLLM ends its own workers with SIGTERM.
    _exit(
        "vLLM", ["died, exit code: "], rf"Worker \w+ pid \d+ died, exit code: (?!-15){_CODE}",
        "Worker VllmWorkerProcess pid 41 died, exit code: -9", "Worker VllmWorkerProcess pid 41 died, exit code: -15"),
    _exit(
        "SGLang", [" crashed with exit code "], rf"Subprocess \S+ \(pid=\d+\) crashed with exit code {_CODE}",
        "Subprocess scheduler_0 (pid=41) crashed with exit code -9. Triggering SIGQUIT for cleanup...",
        "Sample 3 crashed with exit code 1"),
    # Older SGLang prints the status of waitpid. The child may be a mere helper.
    _exit(
        "SGLang", ["Child process unexpectedly failed with "],
        r"Child process unexpectedly failed with (?:exitcode=|an exit code )(?P<wait_status>\d{1,5})",
        "Child process unexpectedly failed with exitcode=256. pid=41",
        "Child process unexpectedly failed with exitcode=0. pid=41")._replace(needs=Evidence.PROGRESS),
    _exit(
        "make", ["] Error "], rf"make(?:\[\d+\])?: \*\*\* \[.*\] Error {_CODE}$",
        "make: *** [Makefile:2: train] Error 2", "make: [Makefile:2: clean] Error 1 (ignored)"),
    # systemd stops a service with SIGTERM, and may start one again.
    _exit(
        "systemd", [": Main process exited, code="],
        rf"\.service: Main process exited, code=exited, status=(?!143){_CODE}",
        "train.service: Main process exited, code=exited, status=2/INVALIDARGUMENT",
        "train.service: Main process exited, code=exited, status=143/n/a")._replace(needs=Evidence.PROGRESS),
    _exit(
        "systemd", [": Main process exited, code="],
        r"\.service: Main process exited, code=(?:killed|dumped), status=(?!15\b)(?P<signal>\d{1,2})",
        "train.service: Main process exited, code=killed, status=11/SEGV",
        "train.service: Main process exited, code=killed, status=15/TERM")._replace(needs=Evidence.PROGRESS),

    # A launcher that says only that the job failed.
    _failed(
        "CI", ["Finished: FAILURE", "Job failed (system failure)", "Final attempt failed. "],
        r"(^Finished: FAILURE$|ERROR: Job failed \(system failure\).*|Final attempt failed\. .*)",
        "Finished: FAILURE", "Episode Finished: FAILURE"),
    _failed(
        "SGLang", ["SIGQUIT received. ", "Received sigquit from a child"],
        r"(SIGQUIT received|Received sigquit from a child process)\..* It usually means (?:one|the) child failed",
        "SIGQUIT received. signum=None, frame=None. It usually means one child failed.",
        "SIGQUIT received. Dumping the stacks"),
    _failed(
        "conda", ["ERROR conda.cli"], r"(?<=\): )(`conda run .*` failed)",
        "ERROR conda.cli.main_run:execute(125): `conda run python a.py` failed. (See above for error)",
        "ERROR conda.cli.notices: could not fetch the notices"),
    _failed(
        "nox", ["nox > Session "], r"(?<=nox > )(Session \S+ failed)",
        "nox > Session tests failed.", "nox > Session tests was successful."),
    _failed(
        "run_test", [" failed!"], r"(?<!\S)(\S*test_\S+ \d+/\d+ failed!(?= Received signal|$).*)",
        "inductor/test_padding 1/2 failed!", "download 1/2 failed!"),
    _failed(
        "CTest", ["while running CTest"], r"^(Errors while running CTest)$",
        "Errors while running CTest", "No errors while running CTest"),
    _failed(
        "submitit", ["job triggered an exception"], r"(Submitted job triggered an exception)$",
        "submitit ERROR - Submitted job triggered an exception", "No job triggered an exception"),
    _failed(
        "MPI", ["MPI_ABORT was invoked"], r"(MPI_ABORT was invoked on rank \d+)",
        "MPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD", "Checking if MPI_ABORT was invoked"),
    EndingRow(
        "mpirun", ["Process name: ["], rf"Process name: \[(?:\[\d+,\d+\]|[\w@.-]+),{_RANK}\]",
        "  Process name: [[41,1],2]", "Process name: [trainer]",
        message="a process exited with an error", role="consequence", kind="launcher"),

    # The job is stopped from outside.
    _stop(
        "KeyboardInterrupt",
        ["Detected KeyboardInterrupt", "srun: sending Ctrl-C to ", "process received SIGINT", "received signal=SIGINT"],
        r"Detected KeyboardInterrupt|sending Ctrl-C to |Main process received SIGINT|trigger received signal=SIGINT",
        "Detected KeyboardInterrupt, attempting graceful shutdown ...",
        "The helper process received SIGINT")._replace(message="", role="ctrl-c"),
    _stop(
        "KeyboardInterrupt", ["Keyboard interrupt", "nterrupted by user"],
        rf"{_MESSAGE_START}(?:Keyboard interrupt(?:ion)?(?: received| detected)?"
        r"|(?:Training i|I)nterrupted by user)(?:[.!,]|$)",
        "Keyboard interruption. Exiting early", "Keyboard interrupts are ignored",
    )._replace(message="", role="ctrl-c", needs=Evidence.PROGRESS),
    # A terminal echoes the key, and a program that catches it may print nothing more.
    _stop(
        "KeyboardInterrupt", ["\n^C", "]^C"], r"(?:^|\])\^C(?!.*Traceback)",
        "^C", "^C\nstep 1 loss 0.5\nstep 2 loss 0.4")._replace(message="", role="ctrl-c", needs=Evidence.PROGRESS),
    _stop(
        "timeout", [" has timed out", "exceeded the maximum execution time", "ran longer than the maximum time"],
        r"(The action (?:'.*' )?has timed out.*|The job (?:running on .* )?has exceeded the maximum execution time.*"
        r"|The job running on .* ran longer than the maximum time of \d+ minutes|The task has timed out)",
        "##[error]The action 'Test' has timed out after 60 minutes.", "The request has timed out, retrying"),
    _stop(
        "timeout", ["execution took longer than "], r"(?<=Job failed: )(execution took longer than .*)",
        "ERROR: Job failed: execution took longer than 1h0m0s seconds", "This execution took longer than usual"),
    _stop(
        "timeout", ["Build timed out (", "Timeout has been exceeded", "nested steps due to timeout"],
        r"(Build timed out \(after .*\)|Timeout has been exceeded$|Cancelling nested steps due to timeout$)",
        "Build timed out (after 30 minutes). Marking the build as aborted.", "Timeout has been exceeded 0 times"),
    _stop(
        "timeout", ["Too long with no output", "No output has been received"],
        r"(Too long with no output \(exceeded .*\)|No output has been received in the last \w+)",
        "Too long with no output (exceeded 10m0s): context deadline exceeded", "No output has been received yet"),
    _stop(
        "timeout", ["timeout: sending signal "], r"(?<=timeout: )(sending signal \w+ to command .*)",
        "timeout: sending signal TERM to command 'pytest'", "idle timeout: sending signal to the pool"),
    _stop(
        "timeout", ["TERM_RUNLIMIT", "has exceeded its time limit"],
        r"(TERM_RUNLIMIT: .*|Job \d+ has exceeded its time limit)",
        "TERM_RUNLIMIT: job killed after reaching LSF run time limit.",
        "Episode 4 has exceeded its time limit")._replace(event="time limit"),
    _stop(
        "stopped", ["PBS: job killed: "], r"(?<=PBS: )(job killed: walltime.*)",
        "=>> PBS: job killed: walltime 3620 exceeded limit 3600",
        "grep 'PBS: job killed: ' job.log")._replace(event="time limit"),
    _stop(
        "stopped", ["TERM_PREEMPT", "Node failure on "],
        r"(TERM_PREEMPT: .*|(?<=srun: error: )Node failure on \S+)",
        "srun: error: Node failure on n1", "Simulating Node failure on n1")._replace(event="lost node"),
    _stop(
        "stopped", [*spellings("TERM_", ["MEMLIMIT", "OWNER", "ADMIN"]), "PBS: job killed: ", "a shutdown signal"],
        r"((?<=PBS: )job killed: \w.*|TERM_(?:MEMLIMIT|OWNER|ADMIN): .*|The runner has received a shutdown signal)",
        "TERM_OWNER: job killed by owner.", "The logger has received a shutdown signal"),
    _stop(
        "cancelled", ["The operation was canceled"], r"(?:(?<=##\[error\])|(?<=^Error: ))(The operation was canceled)",
        "##[error]The operation was canceled.", "Upload: The operation was canceled.")._replace(role="consequence"),
)
# fmt: on

LINE_MARKERS = tuple(dict.fromkeys(marker for row in ENDINGS if row.pattern for marker in row.markers))

_LINE_ROWS = [(row, [marker.strip("\r\n") for marker in row.markers]) for row in ENDINGS if row.pattern]
_EXCEPTION_MARKERS = [(marker, row) for row in ENDINGS if row.in_exceptions for marker in row.markers]
_BOTH_ENDS = 2000  # characters of a long line: a bar may stand before the message, and a whole command after it

_compiled = cache(re.compile)  # on first use, since most logs need none of the patterns


def ending_in_line(text: str) -> tuple[EndingRow, re.Match[str]] | None:
    if len(text) > 2 * _BOTH_ENDS:
        text = f"{text[:_BOTH_ENDS]} {text[-_BOTH_ENDS:]}"
    for row, markers in _LINE_ROWS:
        found = any(marker in text for marker in markers) and _compiled(row.pattern).search(text)
        if not found or is_quoted(text, found.start()):
            continue
        lead = text[: found.start()]
        if not row.starts_line or is_prefix(lead) or lead.endswith("]"):  # the bracket may be the end of a bar
            return row, found
    return None


@lru_cache(maxsize=256)
def ending_in_exception(text: str) -> EndingRow | None:
    """The row that shows `Name: message` to be a consequence."""
    for marker, row in _EXCEPTION_MARKERS:
        if marker in text:
            return row
    return None

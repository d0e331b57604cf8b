"""The well-known causes: how to recognise each, what it means, and what to do. A new one is a row and a test case."""

import math
import re
from typing import NamedTuple

from ..model.incidents import DEVICE_ASSERT, KERNEL_FAULTS, Event, Incident
from ..model.run import Run
from .advice.oom import HOST_ADVICE, diagnose
from .advice.quoted import after_quoted, quoted_advice
from .advice.settings import is_on
from .advice.tensors import BISECT, advice_for_mismatch
from .causes import gist, name_of
from .guards import explain_guard
from .units import on_ranks


class KnownCause(NamedTuple):
    sign: str | tuple[Event, ...]  # a pattern for "Name: gist", the message and the evidence; or the events
    meaning: str
    step: str
    within: str = ""  # must be found too, there or in the frames and the chain's other messages
    setting: str = ""  # the one that `step` asks for
    step_if_set: str = ""


_RECOMPILE_LIMIT = r"^(?:FailOnRecompileLimitHit|RecompileLimitExceeded)|(?:recompile|cache_size)_limit reached"
_TOO_BIG = r"out of resource: "
_NO_CHOICES = r"^NoValidChoicesError|No choices to select"
_TOO_BIG_FOR_FLEX = rf"{_TOO_BIG}|{_NO_CHOICES}"
_CACHE = r"\.triton/|triton[_-]cache|torchinductor_|triton/runtime/cache\.py"
_UNKNOWN_GPU = r"Value 'sm_\d+\w?' is not defined for option 'gpu-name'"
_OTHER_TORCH = r"undefined symbol: _ZN\w{0,3}(?:3c10|2at|5torch)"
_PTXAS_PATHS = "both TRITON_PTXAS_PATH and TRITON_PTXAS_BLACKWELL_PATH"  # which one counts depends on Triton's version
# An exception that Inductor wraps, or whose innermost frame is in Inductor or in the code that it wrote.
_IN_INDUCTOR = (
    r"\b(?:InductorError|LoweringException|CppCompileError): |backend='inductor' raised"
    r"|\n\S*(?:torch/_inductor/|/c[a-z0-9]{51}\.py ).*\Z"
)
_TWO_DEVICES = r"Expected all tensors to be on the same device"
_IN_CAPTURE = r"not permitted when stream is capturing|previous error during capture"
_BROKEN_CONSTRAINT = r"Constraints violated \("
_HANGUP = "the terminal or the SSH session closed; nohup does not shield torchrun, which handles SIGHUP itself"
_DETACH = "start the job under tmux or setsid"
_SIGTERM = "SIGTERM stopped it from outside: a scheduler, kill, or a launcher whose other rank failed"
_FIND_SENDER = "look in the scheduler's or the launcher's log for who sent it"
_LOST_NODE = "the job lost its node; it is not at fault"
_RESUME = "resume it from its last checkpoint"
_OTHER_CONFIG = "try another Triton version, or other blocks, num_warps or num_stages"
_SILENT_RANKS = "look at the ranks that did not report it"

# The first that matches is taken.
KNOWN_CAUSES = (
    KnownCause(
        ("nan",),
        "the job stopped itself, since its loss was no longer a number",
        "to find where it began, rerun it under inductop run --find-nan",
    ),
    # The machine's tools.
    KnownCause(
        r"Python\.h'?(?:: No such file| (?:file )?not found|': No such file)",
        "Python's headers (Python.h) are missing, and Triton and Inductor compile C as they run",
        "install the headers of this Python version: python3.X-dev with apt, python3.X-devel with dnf",
    ),
    KnownCause(
        r"cannot find -lcuda\b|libcuda\.so cannot found",
        "the linker cannot find the driver's libcuda.so",
        "run ldconfig, or name its folder in TRITON_LIBCUDA_PATH; if it has only libcuda.so.1, link libcuda.so to that",
    ),
    KnownCause(
        r"Failed to find C compiler|^InvalidCxxCompiler|Compiler: cl is not found",
        "no C or C++ compiler was found",
        "install one, or name it in CC and CXX",
    ),
    KnownCause(
        r"^CalledProcessError: Command '\[.{0,400}(?:cuda_utils|hip_utils|__triton_launcher|main)\.c'",
        "Triton could not build its launcher; the C compiler's reason is printed above, or on stderr",
        "most often Python's headers (python3.X-dev) or libcuda.so are missing",
    ),
    KnownCause(
        r"Value 'sm_(?:[3-6]\d|7[02])' is not defined for option 'gpu-name'",
        "this ptxas no longer supports the GPU",
        "install a torch built for an older CUDA, or name an older ptxas in TRITON_PTXAS_PATH",
    ),
    KnownCause(
        _UNKNOWN_GPU,
        "Triton's own ptxas is too old for this GPU",
        "upgrade torch, or name a newer toolkit's ptxas: TRITON_PTXAS_BLACKWELL_PATH=/usr/local/cuda/bin/ptxas",
        within="ptxas-blackwell",
    ),
    KnownCause(
        rf"{_UNKNOWN_GPU}|Unsupported \.version \d",
        "this ptxas is too old for the GPU, or for Triton",
        f"upgrade torch, or name a newer toolkit's ptxas in {_PTXAS_PATHS}",
    ),
    KnownCause(
        r"no kernel image is available|hipErrorNoBinaryForGpu|HIP error: invalid device function",
        "no kernel image: torch, or the extension that raised this, was not built for this GPU",
        "if torch.cuda.get_arch_list() lacks the GPU, install a torch for another CUDA version; "
        "else rebuild the extension with TORCH_CUDA_ARCH_LIST (on ROCm, PYTORCH_ROCM_ARCH)",
    ),
    KnownCause(
        r"Triton Error \[CUDA\]: device kernel image is invalid",
        "the driver is likely older than the ptxas that built the kernel",
        f"update the driver, or name a ptxas of the driver's CUDA version in {_PTXAS_PATHS}",
    ),
    KnownCause(
        r"NVIDIA driver on your system is too old|driver version is insufficient|an unsupported toolchain",
        "the NVIDIA driver is too old for the CUDA of this build",
        "update the driver, or install a build for the CUDA version that nvidia-smi shows",
    ),
    KnownCause(
        r"too old to be supported by the triton GPU compiler",
        "Triton does not support this GPU",
        'run without torch.compile, or with backend="cudagraphs"',
    ),
    KnownCause(
        r"Cannot find a working triton installation|cannot import name '\w+' from 'triton\.(?:compiler|backends)",
        "Triton is missing, or is not the version that this torch needs",
        "install the version that torch requires: pip check names it",
    ),
    KnownCause(
        _OTHER_TORCH,
        "flash-attn was built against another version of torch",
        "uninstall it, and build it here: "
        "FLASH_ATTENTION_FORCE_BUILD=TRUE pip install flash-attn --no-build-isolation --no-cache-dir",
        within=r"flash_attn\w*_cuda",
    ),
    KnownCause(
        _OTHER_TORCH,
        "an extension was built against another version of torch",
        "install the torch that it requires, or rebuild it with pip install --no-build-isolation --no-cache-dir",
    ),
    # The compile caches.
    KnownCause(
        r"No space left on device|Disk quota exceeded",
        "the disk of the compile cache is full",
        "clear it, or move it with TRITON_CACHE_DIR and TORCHINDUCTOR_CACHE_DIR",
        within=_CACHE,
    ),
    KnownCause(
        r"Stale file handle|Device or resource busy|Text file busy"
        rf"|(?:No such file or directory|File exists|Directory not empty): .*(?:{_CACHE})"
        rf"|(?:{_CACHE})\S*\.so: (?:cannot open shared object file|file too short)",
        "likely several processes race on a compile cache that is on a shared disk",
        "put TRITON_CACHE_DIR and TORCHINDUCTOR_CACHE_DIR on each node's own disk, such as /tmp",
        within=_CACHE,
    ),
    KnownCause(
        r"^JSONDecodeError",
        "a file in Triton's cache is empty or half written, as after a race on a shared disk or a full one",
        "delete the cache, and put TRITON_CACHE_DIR on each node's own disk, such as /tmp",
        within=r"triton/runtime/cache\.py|triton/compiler/compiler\.py",
    ),
    # Compiling.
    KnownCause(
        r"^BrokenProcessPool: |compilation subprocess exited unexpectedly",
        "a compile worker died, and the log does not say why",
        "rerun with TORCHINDUCTOR_COMPILE_THREADS=1 to see its own error",
        within=r"_inductor|compilation subprocess",
        setting="TORCHINDUCTOR_COMPILE_THREADS=1",
        step_if_set="check dmesg for a kill for lack of host RAM",
    ),
    KnownCause(
        _RECOMPILE_LIMIT,
        "a function was compiled again too often",
        "rerun with TORCH_LOGS=recompiles to see the guard that fails",
    ),
    KnownCause(
        _TOO_BIG_FOR_FLEX,
        "flex attention's backward blocks likely exceed this GPU's shared memory; this is not GPU memory",
        'pass flex_attention kernel_options={"BLOCK_M1": 32, "BLOCK_N1": 32, "BLOCK_M2": 32, "BLOCK_N2": 32}',
        within=r"flex_attention_backward",
    ),
    KnownCause(
        _TOO_BIG_FOR_FLEX,
        "flex attention's blocks likely exceed this GPU's shared memory; this is not GPU memory",
        'pass flex_attention smaller blocks, as kernel_options={"BLOCK_M": 32, "BLOCK_N": 32}; '
        "for its backward pass, BLOCK_M1, BLOCK_N1, BLOCK_M2 and BLOCK_N2",
        within=r"flex_attention|flex_decoding",
    ),
    KnownCause(
        _TOO_BIG,
        "the kernel exceeds an on-chip limit; this is not GPU memory",
        "cut num_stages or a block size (for threads, num_warps)",
    ),
    KnownCause(
        _NO_CHOICES,
        "no candidate kernel could run this convolution",
        "let ATen compete: TORCHINDUCTOR_MAX_AUTOTUNE_CONV_BACKENDS=ATEN,TRITON",
        within=r"max_autotune_conv_backends|target: aten\.convolution|kernel/conv\.py",
    ),
    KnownCause(
        _NO_CHOICES,
        "no candidate kernel could run",
        "let ATen compete: TORCHINDUCTOR_MAX_AUTOTUNE_GEMM_BACKENDS=ATEN,TRITON",
    ),
    KnownCause(
        r"fp8e4nv (?:data type is )?not supported",
        "Triton has float8_e4m3fn only from compute capability 8.9",
        "use a newer GPU, or another dtype or quantization, such as bfloat16",
    ),
    KnownCause(
        r"output of CUDAGraphs that has been overwritten",
        "cudagraphs reuses its outputs' memory",
        "clone the output, or call torch.compiler.cudagraph_mark_step_begin() before each step",
    ),
    KnownCause(
        _TWO_DEVICES,
        "nn.DataParallel copies the model to each GPU, but a tensor or a layer stays on one",
        "show the job one GPU with CUDA_VISIBLE_DEVICES, or start one process a GPU with torchrun",
        within=r"torch/nn/parallel/(?:data_parallel|parallel_apply)\.py",
    ),
    KnownCause(
        _TWO_DEVICES,
        "one operation was given tensors on two devices",
        "in your last frame, move one to the other's with .to(other.device); a new tensor needs device= too",
    ),
    KnownCause(
        r"cannot be accessed from Triton",
        "a Triton kernel was given a tensor that is not on the current GPU",
        "move it there, or launch the kernel under torch.cuda.device(tensor.device)",
    ),
    KnownCause(
        r"Register allocation failed with register count of '255'",
        "ptxas could not fit the kernel into the most registers that a thread can have",
        "use smaller blocks, or try maxnreg=250, which has got kernels past this in Triton 3.5",
    ),
    KnownCause(
        r"Register allocation failed|Insufficient registers",
        "the kernel needs more registers than its threads are allowed",
        "raise maxnreg or lower num_warps, since a block's threads share 65,536 registers; or use smaller blocks",
    ),
    KnownCause(
        _IN_CAPTURE,
        "autotuning ran inside a CUDA graph capture, where it cannot time kernels",
        "call the kernel once with the same shapes before the capture, so that it is tuned already",
        within=r"triton/runtime/autotuner\.py|do_bench|autotune_to_one_config|benchmark_all_configs",
    ),
    KnownCause(
        _IN_CAPTURE,
        "a call waited for the GPU inside a CUDA graph capture",
        "warm up before the capture, and keep .item(), .cpu(), print and synchronize outside it",
    ),
    KnownCause(
        r"Could not (?:guard on|extract specialized integer from) data-dependent|Data-dependent branching",
        "the code branches on a tensor's value, which is not known while it is traced",
        "move that line outside the compiled function, allow a graph break (no fullgraph=True), or use torch.cond",
    ),
    KnownCause(
        _BROKEN_CONSTRAINT,
        "the exported code holds for fewer sizes than its dynamic_shapes promise",
        "give that dimension torch.export.Dim.AUTO, or the range that the message names",
        within=r"torch/export/",
    ),
    KnownCause(
        _BROKEN_CONSTRAINT,
        "the compiled code holds for fewer sizes than mark_dynamic promised",
        "use torch._dynamo.maybe_mark_dynamic, which compiles again in place of raising, or pad to one size",
    ),
    KnownCause(
        r"Error in op: (?!torch\.ops\.(?:aten|prims)\.)",
        "a custom op's fake kernel gives other sizes or strides than its real one",
        "make its register_fake function return what the real kernel does",
    ),
    # Kernels.
    KnownCause(
        r"Memory access fault by GPU|GPU Hang|HSA_STATUS_ERROR_(?:MEMORY_|EXCEPTION|ILLEGAL)"
        r"|(?:HIP error|Error \[HIP\]): .{0,40}(?:an illegal|unspecified launch failure)",
        "a kernel faulted or hung on the GPU",
        "rerun with AMD_SERIALIZE_KERNEL=3, to find the kernel",
        setting="AMD_SERIALIZE_KERNEL=3",
        step_if_set="launches are serialized, so the last Python frame shows the kernel",
    ),
    KnownCause(
        "|".join(KERNEL_FAULTS),
        "a kernel faulted; later CUDA errors only follow from it",
        "rerun with CUDA_LAUNCH_BLOCKING=1 or under compute-sanitizer, to find the kernel",
        setting="CUDA_LAUNCH_BLOCKING=1",
        step_if_set="launches are blocking, so the traceback shows the kernel; compute-sanitizer finds the access",
    ),
    KnownCause(
        rf"{DEVICE_ASSERT}\b",
        "a kernel's check failed, often for an index out of range; later CUDA errors only follow from it",
        "rerun with CUDA_LAUNCH_BLOCKING=1: this traceback may point at a later, unrelated call",
        setting="CUDA_LAUNCH_BLOCKING=1",
        step_if_set="launches are blocking, so check the indices or labels of the call in this traceback",
    ),
    KnownCause(
        r"uncorrectable (?:ECC|NVLink) error",
        "likely the GPU's hardware failed",
        "run on another node, and report this one with its Xid lines from dmesg",
    ),
    KnownCause(
        r"^fail_accuracy: RMSE is nan",
        "the compiled model gives NaN where eager does not",
        "rerun with --backend=aot_eager: if that passes, the NaN comes from Inductor's kernels",
    ),
    KnownCause(
        r"^fail_accuracy",
        "compiled and eager results differ",
        "rerun with --backend=aot_eager, to tell Inductor's part from tracing's",
    ),
    # Ranks.
    KnownCause(
        ("collective timeout",),
        "the ranks that report it are those that waited: the one at fault is often silent or still compiling",
        _SILENT_RANKS,
    ),
    KnownCause(
        r"(?:closed|reset) by peer.*(?:remote worker|gloo)|gloo.*(?:closed|reset) by peer|ncclRemoteError"
        r"|remote process exited",
        "this rank only lost a peer: another one stopped first",
        f"{_SILENT_RANKS}; one that is killed for lack of host RAM prints nothing",
    ),
    KnownCause(
        ("torchrun report",),
        "the rank's own error, if it printed one, is not in this log",
        "with --redirects it is in torchrun's --log-dir: open that folder, or use --tee 3",
        within=r"^exit code ",  # a signal has advice of its own, and an error above it is the cause
    ),
    KnownCause(
        ("stderr elsewhere",),
        "the job's own error, if it printed one, is not in this log",
        "if its stderr went to another file, such as the scheduler's .err, open that too",
        within=r"^exit code ",
    ),
    KnownCause(
        r"Duplicate GPU detected",
        "two ranks use one GPU",
        "call torch.cuda.set_device(local_rank) first, and start no more ranks on a node than it has GPUs",
    ),
    KnownCause(
        r"invalid device ordinal",
        "the process asked for a GPU that it cannot see",
        "start no more ranks than CUDA_VISIBLE_DEVICES shows GPUs, and pick one by the local rank",
    ),
    KnownCause(
        r"EADDRINUSE|server socket has failed to listen",
        "another job holds the rendezvous port",
        "choose another with --master-port, or on one node use torchrun --standalone",
    ),
    # Memory, where the message has no figures.
    KnownCause(
        r"/dev/shm/nccl|insufficient shared memory \(shm\)|dataloader's workers are out of shared memory"
        r"|unable to (?:write to file|allocate shared memory\S*(?: for file)?) </torch_",
        "/dev/shm is full, which is host memory; a Docker container gets only 64 MiB by default",
        "start the container with --shm-size=8g or --ipc=host, or cut DataLoader workers",
    ),
    KnownCause(
        r"NVML_SUCCESS == r INTERNAL ASSERT FAILED",
        "likely out of GPU memory: on MIG and Jetson, torch fails like this as it writes that error",
        "use a smaller batch or precision, or a larger slice",
    ),
    KnownCause(
        ("slurm oom kill",),
        "host RAM ran out, not GPU memory",
        "ask for more with --mem, or cut DataLoader workers and TORCHINDUCTOR_COMPILE_THREADS",
    ),
    KnownCause(
        r"^(?:_Array)?MemoryError|bad_alloc|Cannot allocate memory|OOMKilled|TERM_MEMLIMIT|job killed: v?mem"
        r"|(?i:out of memory): Kill(?:ed)? process",
        "host RAM ran out, not GPU memory",
        HOST_ADVICE,
    ),
    KnownCause(
        r"(?:CUDA|HIP)(?: driver)? error: out of memory|Error \[(?:CUDA|HIP)\]: out of memory|_STATUS_ALLOC_FAILED",
        "GPU memory ran out outside PyTorch's allocator, as for a context, a library's handle or a kernel's code",
        "check with nvidia-smi that no other process fills the GPU; else leave room with a smaller batch",
    ),
    KnownCause(
        r"(?:CUDA|HIP|XPU) out of memory|Allocation on device",
        "GPU memory ran out; the message has too few figures to say why",
        "use a smaller batch or precision, unless another process holds the GPU",
    ),
    KnownCause(
        r"Ran out of memory in memory space hbm"  # vmem is on the chip, and a smaller batch does not free it
        r"|RESOURCE_EXHAUSTED: (?!.*\bvmem).{0,100}(?:[Oo]ut of memory|[Aa]llocat|Hbm usage)",
        "XLA ran out of device memory",
        "use a smaller batch or precision, or shard the model over more devices",
    ),
    # Deaths.
    KnownCause(("hangup",), _HANGUP, _DETACH),
    KnownCause(r"^SIGHUP|^SignalException: .*got signal: 1\b", "the terminal or the SSH session closed", _DETACH),
    KnownCause(
        ("time limit",),
        "the scheduler's time limit ended the job",
        "ask for more time, or save a checkpoint before the limit and resume from it",
    ),
    KnownCause(
        ("requeue",),
        "the job was put back in the queue, and Slurm will run its script from the beginning",
        "have the script resume from its last checkpoint",
    ),
    KnownCause(("lost node",), _LOST_NODE, _RESUME, within="TERM_PREEMPT"),  # LSF's
    KnownCause(("lost node",), _LOST_NODE, f"{_RESUME}; sbatch --requeue lets Slurm start it again"),
    KnownCause(
        ("server watchdog",),
        "a step ran past the server's watchdog: a hang, or a long first compile",
        "if it was compiling, raise --watchdog-timeout; else look for the rank that stopped first",
    ),
    KnownCause(
        r"^SIGKILL|(?:signal|died with) SIGKILL|by signal: Killed|^exit code 137|^srun: Killed",
        "killed from outside, perhaps for lack of host RAM",
        "check dmesg or the scheduler's log",
    ),
    KnownCause(
        r"^SIGSEGV|(?:signal|died with) SIGSEGV|segmentation fault encountered in worker",
        "native code crashed",
        "rerun with PYTHONFAULTHANDLER=1 if no Python stack is shown",
        setting="PYTHONFAULTHANDLER=1",
        step_if_set="run it under gdb, for the native stack",
    ),
    KnownCause(
        ("lost ray worker",),
        "a Ray worker died with no Python error: most often it is killed for lack of host RAM, or native code crashes",
        "check dmesg on its node, and its own log in /tmp/ray/session_latest/logs",
    ),
    KnownCause(("terminated",), _SIGTERM, _FIND_SENDER),
    KnownCause(r"^SIGTERM", _SIGTERM, _FIND_SENDER),
    # Any other failure inside a compiler.
    KnownCause(
        "",
        "it failed inside Inductor, which is seldom the fault of your code",
        f"rerun with {BISECT}: if that passes, the bug is Inductor's or Triton's, so try a newer torch or report it",
        within=_IN_INDUCTOR,
        setting=BISECT,
        step_if_set='pass torch.compile backend="aot_eager", since this torch ignores TORCH_BISECT_BACKEND',
    ),
    KnownCause(
        "",
        "a pass of Triton's compiler failed, which is seldom the fault of your kernel",
        f"{_OTHER_CONFIG}; report the reproducer that it printed",
        within=r"PassManager::run failed|UNREACHABLE executed|Internal Triton PTX codegen error",
    ),
    KnownCause(
        ("compiler assertion",),
        "a check inside MLIR or LLVM failed, which is seldom the fault of your kernel",
        _OTHER_CONFIG,
    ),
)

_REACH = 6000  # into a message


def next_step(incident: Incident, run: Run) -> tuple[str, str] | None:
    """What the incident means, and what to try."""
    oom = next((oom for oom in run.ooms if oom.incident is incident), None)
    if oom and (diagnosis := diagnose(oom, run)):
        return f"likely {diagnosis.cause}: {diagnosis.evidence}", diagnosis.advice
    if advice := advice_for_mismatch(incident, run):
        return advice
    if incident.event == "lost peer" and (exited := _ranks_that_exited(incident, run)):
        return (
            f"{on_ranks(exited)} had exited, but this one called another collective",
            "have every rank call the same collectives before it exits",
        )
    known = _recognise(incident)
    if known is None:
        quoted = quoted_advice(incident)
        return (gist(incident), quoted) if quoted else None
    if known.sign == _RECOMPILE_LIMIT and (advice := _for_last_guard(incident, run)):
        return advice
    already_set = known.setting and is_on(known.setting, run, incident)
    return known.meaning, after_quoted(incident, known.step_if_set if already_set else known.step)


def _recognise(incident: Incident) -> KnownCause | None:
    message = incident.cause.message[:_REACH] if incident.cause else ""
    text = "\n".join([f"{name_of(incident)}: {gist(incident)}", message, *(line for _, line in incident.evidence)])
    frames = [*(frame for raised in incident.chain for frame in raised.frames), *incident.frames]
    surroundings = "\n".join(
        [
            text,
            *(f"{raised.name}: {raised.message[:_REACH]}" for raised in incident.chain),
            *(f"{frame.path} {frame.function} {frame.code}" for frame in frames),
        ]
    )
    for row in KNOWN_CAUSES:
        has_sign = re.search(row.sign, text) if isinstance(row.sign, str) else incident.event in row.sign
        if has_sign and re.search(row.within, surroundings):
            return row
    return None


def _ranks_that_exited(incident: Incident, run: Run) -> list[int | None]:
    """Those that the probe saw reach their exit, with no error, before the rank that lost them."""
    ranks = [process for process in run.requests.processes.values() if process.joined]
    own_exit = max((process.left or math.inf for process in ranks if process.rank == incident.place.rank), default=0)
    return [process.rank for process in ranks if process.left and process.left < own_exit and not process.death]


def _for_last_guard(incident: Incident, run: Run) -> tuple[str, str] | None:
    """Dynamo logs the guard that failed last just before it raises."""
    place = incident.place
    for note in reversed(run.health.notes):
        is_before = note.place.source != place.source or note.place.line <= incident.cause_place.line
        is_its_own = note.kind == "recompile limit" and is_before and note.place.rank in (place.rank, None)
        if is_its_own and (cause := explain_guard(note.reason)) and cause.fix:
            return f"a function was compiled again too often, since {cause.what}", cause.fix
    return None

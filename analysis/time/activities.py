"""What a process was doing, by one sampled stack alone."""

import re
from functools import lru_cache
from typing import Literal

from ...model.incidents import Frame
from ...model.time_samples import SampledStack

Activity = Literal[
    "forward",
    "backward",
    "optimizer",
    "communication",
    "validation",
    "compiling",
    "imports",
    "loader",
    "checkpoint",
    "logging",
    "gc",
    "empty_cache",
    "sync",  # a call that waits for the GPU
    "copy",  # to the GPU
    "wait",  # for anything else
    "code",
]
MODEL_WORK: tuple[Activity, ...] = ("forward", "backward", "optimizer")

_BY_CALLEE: dict[str, Activity] = {"<compile>": "compiling", "<import>": "imports", "<gc>": "gc", "gc.collect": "gc"}

# Each pattern is searched for in "path:function". The outermost frame that matches one of these decides.
_ENCLOSING: dict[Activity, re.Pattern[str]] = {
    "compiling": re.compile(r"/torch/_dynamo/convert_frame\.py:"),
    "checkpoint": re.compile(
        r"/torch/serialization\.py:save$|/torch/distributed/checkpoint/|/safetensors/.*:save"
        r"|:_?(?:save|write|dump|store)_\w*(?:checkpoint|ckpt|model|pretrained|weights|params|snapshot|state)s?$"
    ),
    "loader": re.compile(
        r"/torch/utils/data/|/accelerate/data_loader\.py:|lightning.*/loops/fetchers\.py:"
        r"|-packages/(?:datasets|webdataset|torchdata|litdata|streaming|ffcv|nvidia/dali|ray/data)/"
    ),
    "logging": re.compile(
        r"/torch/utils/tensorboard/|-packages/(?:tensorboardX?|wandb|mlflow|comet_ml|neptune|clearml|trackio|loguru)/"
        r"|/lib/python[\d.]+/logging/|/tqdm/\w+\.py:(?:update|refresh|write|set_\w+)$|/transformers/trainer\.py:log$"
        r"|lightning.*/(?:loggers|callbacks/progress)/"
    ),
    "empty_cache": re.compile(r"/torch/.*:empty_cache$"),
}
# Of these the innermost decides, since Lightning runs a whole step inside the optimizer's closure.
_NESTING: dict[Activity, re.Pattern[str]] = {
    "code": re.compile(r":(?:_wrap_)?closure$"),
    "communication": re.compile(r"/torch/distributed/(?:distributed_c10d|c10d_logger|_functional_collectives)\.py:"),
    "backward": re.compile(r"/torch/(?:_tensor|autograd/\w+)\.py:(?:backward|grad)$"),
    "optimizer": re.compile(r"/torch/(?:optim/|nn/utils/clip_grad|amp/grad_scaler)|/torch/.*:zero_grad$"),
    "forward": re.compile(
        r":forward$|/torch/nn/(?:modules/module\.py:_(?:wrapped_)?call_impl|functional\.py:)"
        r"|/torch/_inductor/|/torch/cuda/graphs\.py:replay$|/triton/runtime/|/transformers/generation/"
    ),
}

SYNC_CALL = re.compile(r"\.(item|cpu|tolist|numpy|nonzero|synchronize)\(|\.to\((?:device=)?['\"]cpu")
_SYNC_CALLEE = re.compile(r"\.(?:item|cpu|tolist|numpy|nonzero|unique|masked_select)$|^(?:float|int|bool)$")
_SYNC_FRAME = re.compile(r"/torch/.*:(?:synchronize|__format__|__array__)$|/torch/_tensor_str\.py:")
_CONDITION = re.compile(r"(?:if|elif|while|assert|and|or) ")
_TESTS_TENSOR = re.compile(r"\.(?:is(?:nan|inf|finite)|any|all|equal|allclose)$")
_TO_GPU = re.compile(r"\.cuda\(|\.to\(.*(?:dev|cuda|rank|gpu|\*\*)|tensor\(.*device=", re.IGNORECASE)
_WAIT_CALLEE = re.compile(r"(?:^|\.)(?:sleep|fsync|open|read\w*|write|flush|acquire|recv\w*|system)$")
_WAIT_FRAME = re.compile(
    r"/lib/python[\d.]+/(?:(?:threading|queue|selectors|socket|ssl|subprocess)\.py|(?:multiprocessing|concurrent)/)"
)
_NO_TENSOR_CALLEE = re.compile(r"(?:np|numpy|json|pickle|re|zlib|gzip|hashlib|cv2|os|shutil)\.")
_NO_TENSOR_FRAME = re.compile(
    r"/lib/python[\d.]+/(?!site-|dist-|contextlib)|-packages/(?:numpy|scipy|sklearn|pandas|PIL|matplotlib|cv2)/"
)


@lru_cache(maxsize=1 << 16)
def activity_of(stack: SampledStack, *, on_gpu: bool) -> Activity:
    if stack.callee in _BY_CALLEE:
        return _BY_CALLEE[stack.callee]
    activity: Activity = "code"
    for frame in stack.frames:
        enclosing, nesting = _marks(frame.path, frame.function)
        if enclosing:
            return enclosing
        if nesting and not (nesting == "forward" and activity in ("backward", "optimizer")):
            activity = nesting
    if not stack.frames or activity == "communication":
        return activity
    return _innermost_call(stack, activity, on_gpu) or activity


@lru_cache(maxsize=1 << 12)
def _marks(path: str, function: str) -> tuple[Activity | None, Activity | None]:
    def first_match(patterns: dict[Activity, re.Pattern[str]]) -> Activity | None:
        return next((activity for activity, pattern in patterns.items() if pattern.search(f"{path}:{function}")), None)

    return first_match(_ENCLOSING), first_match(_NESTING)


def _innermost_call(stack: SampledStack, around: Activity, on_gpu: bool) -> Activity | None:
    frame, callee = stack.frames[-1], stack.callee
    # A model may wait for its own threads, as DataParallel does.
    if is_waiting(stack) and (around not in MODEL_WORK or callee.endswith("sleep")):
        return "wait"
    if on_gpu and waits_for_gpu(stack):
        return "sync"
    if callee == "print":
        return "logging"
    is_copy = callee.endswith((".to", ".cuda", "tensor")) and _TO_GPU.search(frame.code)
    return "copy" if on_gpu and is_copy and not (frame.in_library and around in MODEL_WORK) else None


def is_waiting(stack: SampledStack) -> bool:
    """For time to pass, a file, the network, or another thread or process."""
    return bool(_WAIT_CALLEE.search(stack.callee) or _WAIT_FRAME.search(stack.frames[-1].path))


def receives_batch(stack: SampledStack) -> bool:
    """A DataLoader's worker had a batch ready, and it is being handed over."""
    functions = {frame.function for frame in stack.frames}
    return "_next_data" in functions and not functions & {"fetch", "_poll", "wait", "_shutdown_workers"}


def begins_profiler_range(stack: SampledStack) -> bool:
    """A DataLoader does so first. That releases the GIL, so samples that were due in earlier Python work land here."""
    return any(
        each.function == "__enter__" and each.path.endswith("/autograd/profiler.py") for each in stack.frames[-2:]
    )


def waits_for_gpu(stack: SampledStack) -> bool:
    """Whether the innermost call would, if its tensor is on a GPU."""
    if not stack.frames or "/torch/optim/" in stack.frames[-1].path:  # an optimizer keeps its counters on the CPU
        return False
    frame = stack.frames[-1]
    if _SYNC_CALLEE.search(stack.callee) or _SYNC_FRAME.search(f"{frame.path}:{frame.function}"):
        return True
    if stack.callee.endswith(".to"):
        return bool(SYNC_CALL.search(frame.code))
    return (not stack.callee or bool(_TESTS_TENSOR.search(stack.callee))) and bool(_CONDITION.match(frame.code))


def reads_values(stack: SampledStack) -> bool:
    """It takes numbers out of a tensor, for Python to work on."""
    return stack.callee.endswith(".item") or any(".tolist(" in frame.code for frame in stack.frames[-1:])


def is_no_tensor_work(stack: SampledStack) -> bool:
    """It stands in a library that has nothing to do with torch."""
    in_library = bool(stack.frames) and bool(_NO_TENSOR_FRAME.search(stack.frames[-1].path))
    return in_library or bool(_NO_TENSOR_CALLEE.match(stack.callee))


def function_of(frame: Frame) -> tuple[str, str]:
    return frame.path, frame.function

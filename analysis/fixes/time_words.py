"""What to say of each cause of lost time, and what to do about it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ...model.incidents import Frame, last_user_frame
from ...model.run import Run
from ...model.time_samples import SampledStack, WorkersLook
from ..time.activities import SYNC_CALL, is_waiting, receives_batch
from ..time.breakdown import seconds_each
from ..time.causes import Kind, TimeCause
from ..time.processes import RankTime, rank_times
from ..units import counted, duration

Framework = Literal["Trainer", "Lightning"]

_FIXES: dict[Kind, str] = {
    "batches": "make batches ahead of time, in a DataLoader's workers or another process",
    "checkpoint": "save less often, or with torch.distributed.checkpoint.async_save",
    "logging": "log less often",
    "gc": "call gc.freeze() once the model and the data are built, or raise gc.set_threshold",
    "empty-cache": "remove the call: torch reuses the memory that it has cached",
    "sync": "work on the values on the GPU, and read them all at once, only when they are printed",
    "copy": "keep it on the GPU, or pin it (pin_memory=True) and copy with non_blocking=True",
    "wait": "wait less often, or in another thread",
    "python": "do it less often, in a few tensor operations, or in another process",
    "launches": 'use torch.compile(mode="reduce-overhead") or a CUDA graph, or a larger batch',
    "shapes": "pad every batch to one size, or to a few",
}
_TRAINER_FILES: dict[str, Framework] = {
    "/transformers/trainer.py": "Trainer",
    "/lightning/pytorch/trainer/trainer.py": "Lightning",
    "/pytorch_lightning/trainer/trainer.py": "Lightning",
}
# Where the line is the framework's own.
_SETTINGS: dict[tuple[Framework, Kind], str] = {
    ("Trainer", "checkpoint"): "raise save_steps in TrainingArguments, or set save_only_model=True",
    ("Trainer", "logging"): "raise logging_steps in TrainingArguments",
    ("Trainer", "empty-cache"): "leave torch_empty_cache_steps unset in TrainingArguments",
    ("Trainer", "sync"): "set logging_nan_inf_filter=False in TrainingArguments, and raise logging_steps",
    ("Trainer", "copy"): 'set accelerator_config={"non_blocking": True} and dataloader_pin_memory=True',
    ("Trainer", "launches"): 'set torch_compile_mode="reduce-overhead", or raise per_device_train_batch_size',
    ("Lightning", "checkpoint"): "raise every_n_train_steps or every_n_epochs of ModelCheckpoint",
    ("Lightning", "logging"): "raise the Trainer's log_every_n_steps, and the progress bar's refresh_rate",
    ("Lightning", "sync"): "raise the Trainer's log_every_n_steps, and the progress bar's refresh_rate",
    ("Lightning", "copy"): "pass pin_memory=True to the DataLoader",
}
_IN_MODEL: tuple[Kind, ...] = ("launches", "shapes")
_LEAST_WAIT_ON_CPU = 0.25  # for a loader that does no real work
_MOST_IDLE = 0.6  # of a look at a worker that is busy


class Advice(NamedTuple):
    what: str
    fix: str
    frames: tuple[Frame, ...]


class _Entry(NamedTuple):
    """Where a stack enters a framework's training loop."""

    framework: Framework
    depth: int
    calls_back: bool  # it goes on into the user's own code


def describe(run: Run, rank: RankTime, cause: TimeCause) -> Advice | None:
    """None where the user could do nothing, as at a framework's line that no argument governs."""
    frames = cause.stack.frames
    if cause.kind == "loader":
        return _loader(run, rank, cause)
    what, fix = _fact(cause, rank), _FIXES[cause.kind]
    if cause.kind == "gc":
        if frames and "collect(" in frames[-1].code:
            return Advice(what, "collect less often, or call gc.freeze() first", frames)
        return Advice(what, fix, ())  # the collector runs at any line
    if cause.kind == "sync" and any(frame.path.endswith("/amp/grad_scaler.py") for frame in frames):
        return Advice(what, "pass fused=True to the optimizer, which GradScaler then need not wait for", frames)
    if cause.kind == "checkpoint" and any(frame.function == "async_save" for frame in frames):
        fix = "save less often"
    if cause.kind == "batches" and (busy := _busiest(_workers_looks(run, rank, in_threads=True))):
        return Advice(f"{what}: a thread is in {_function(busy.frames)}", fix, frames + busy.frames)
    entry = _framework_entry(frames)
    if entry and (setting := _SETTINGS.get((entry.framework, cause.kind))) and not entry.calls_back:
        return Advice(what, setting, frames[: entry.depth])
    return None if entry and not entry.calls_back and cause.kind not in _IN_MODEL else Advice(what, fix, frames)


def _framework_entry(frames: Sequence[Frame]) -> _Entry | None:
    """What lies in the folder that holds the framework is not the user's, even outside site-packages."""
    for depth, frame in enumerate(frames):
        for ending, framework in _TRAINER_FILES.items():
            if frame.path.endswith(ending):
                folder = frame.path.removesuffix(ending) + "/"
                calls_back = any(not (each.in_library or each.path.startswith(folder)) for each in frames[depth:])
                return _Entry(framework, depth, calls_back)
    return None


def _fact(cause: TimeCause, rank: RankTime) -> str:
    breakdown, own = rank.breakdown, cause.function and f"{cause.function}()"
    stops = "stops the GPU for" if breakdown.gpu_idle is not None else "takes"
    if cause.kind == "launches":
        return "the GPU runs the model's kernels faster than Python launches them"
    if cause.kind == "shapes":
        operator = "attention" if cause.stack.callee.endswith("attention") else "convolution"
        return f"{operator} {stops} {_how_long(cause, rank)}, likely as cuDNN plans for each new shape"
    if cause.kind == "sync":
        call = _sync_call(cause)
        if call == ".tolist()":
            return f"Python work on .tolist() values{f' in {own}' if own else ''} {stops} {_how_long(cause, rank)}"
        if call in (".cpu()", ".numpy()"):
            return f"the GPU waits {_how_long(cause, rank)} while {own or 'this line'} works on a .cpu() copy"
        return f"{call} waits for the GPU, which then idles {_how_long(cause, rank)}"
    is_torch_save = any(frame.path.endswith("/torch/serialization.py") for frame in cause.stack.frames)
    subjects: dict[Kind, str] = {
        "batches": f"getting batches from {own}" if own else "getting batches",
        "checkpoint": "torch.save" if is_torch_save and not _framework_entry(cause.stack.frames) else "a checkpoint",
        "logging": f"logging in {own}" if own else "logging",
        "gc": "garbage collection",
        "empty-cache": "empty_cache()",
        "copy": "a copy from pageable memory",
        "wait": f"waiting in {own or (cause.stack.callee or cause.stack.frames[-1].function) + '()'}",
        "python": f"Python work in {own}" if own else "Python work",
    }
    return f"{subjects[cause.kind]} {stops} {_how_long(cause, rank)}"


def _waiter(rank: RankTime) -> str:
    return "the GPU" if rank.breakdown.gpu_idle is not None else "the loop"


def _how_long(cause: TimeCause, rank: RankTime) -> str:
    breakdown, period = rank.breakdown, cause.period
    if not breakdown.steps:
        share = min(0.99, cause.lost_s / breakdown.seconds)
        return f"{duration(share * rank.step_s)} a step" if rank.step_s else f"{share:.0%} of the time"
    if len(cause.time.ticks) == 1:
        return f"{duration(cause.lost_s)} after step {cause.time.ticks[0]:,}"
    if period and period > 1:
        each_s = seconds_each(cause.time, period) * cause.lost_s / cause.time.seconds
        return f"{duration(each_s)} every {period:,} steps"
    return f"{duration(cause.lost_s / breakdown.steps)} a step"


def _sync_call(cause: TimeCause) -> str:
    by_time = sorted(cause.samples, key=lambda sample: -sample.time.seconds)
    lines = (stack.frames[-1].code for stack in (cause.stack, *(sample.stack for sample in by_time)) if stack.frames)
    call = next(filter(None, map(SYNC_CALL.search, lines)), None)
    return f".{call[1] or 'cpu'}()" if call else "reading a tensor"


def _loader(run: Run, rank: RankTime, cause: TimeCause) -> Advice | None:
    frames = cause.stack.frames
    entry = _framework_entry(frames)
    prefix = "dataloader_" if entry and entry.framework == "Trainer" else ""
    waits = f"{_waiter(rank)} waits {_how_long(cause, rank)} for the DataLoader"
    in_loader = [frame for frame in frames if frame.path.endswith("/torch/utils/data/dataloader.py")]
    if not in_loader:
        return Advice(f"{_waiter(rank)} waits {_how_long(cause, rank)} for its batches", _FIXES["batches"], frames)
    if _restarts_workers(cause):
        return Advice(f"{waits} to restart its workers", f"set {prefix}persistent_workers=True", frames)
    if _indexes_tensors(cause):
        if not rank.breakdown.on_gpu and cause.lost_s < _LEAST_WAIT_ON_CPU * rank.breakdown.seconds:
            return None  # any small model on a CPU spends this much
        fix = "index the tensors a batch at a time, as in x[indices], in place of the DataLoader"
        return Advice(f"{waits}, which takes a TensorDataset's rows one by one", fix, frames)
    has_workers = any(frame.function == "_get_data" for sample in cause.samples for frame in sample.stack.frames)
    if _fetches(cause.stack) or not has_workers:
        function = _function(frames[frames.index(in_loader[0]) :])
        how = "to load in other processes"
        if any("dataset_iter" in frame.code for frame in frames):  # each worker would repeat an IterableDataset
            how = "and give each worker its own part of the data by get_worker_info()"
        fix = f"set {prefix}num_workers {how}, or do less in {function}"
        return Advice(f"{waits}, which has no workers", fix, frames)
    looks = _workers_looks(run, rank, in_threads=False)
    busy = _busiest(looks)
    if busy is None:
        waiting_s = sum(sample.lost_s for sample in cause.samples if not receives_batch(sample.stack))
        if not rank.breakdown.on_gpu and waiting_s < _LEAST_WAIT_ON_CPU * rank.breakdown.seconds:
            return None  # they only share the model's cores
        if waiting_s < cause.lost_s / 2:
            fix = f"set {prefix}pin_memory=True, so that another thread takes them"
            return Advice(f"{waits} to hand batches over", fix, frames)
        return Advice(f"{waits}'s workers", f"raise {prefix}num_workers, or do less for each sample", frames)
    workers, function = looks[-1].workers or 1, _function(busy.frames)
    cores = run.job.cores_allowed if run.job else None
    if is_waiting(busy):
        doing, fix = "waiting", f"raise {prefix}num_workers, or wait less in {function}"
    elif cores and workers * len(rank_times(run)) >= cores:
        doing, fix = "busy", f"do less in {function}, or do it beforehand: the workers already use every core"
    else:
        doing, fix = "busy", f"raise {prefix}num_workers, or do less in {function}"
    what = f"{waits}: its {counted(workers, 'worker')} {'is' if workers == 1 else 'are'} {doing} in {function}"
    return Advice(what, fix, frames + busy.frames)


def _indexes_tensors(cause: TimeCause) -> bool:
    """The data is a TensorDataset, and little of the time goes to code of the user's, such as a collate_fn."""
    frames = (frame for sample in cause.samples for frame in sample.stack.frames)
    if not any(
        frame.path.endswith("/torch/utils/data/dataset.py") and "self.tensors" in frame.code for frame in frames
    ):
        return False
    in_torch = [sample for sample in cause.samples if "/torch/utils/data/" in sample.stack.frames[-1].path]
    return sum(sample.lost_s for sample in in_torch) > 0.75 * cause.lost_s


def _restarts_workers(cause: TimeCause) -> bool:
    """Most of that cost can be the wait for the first batch, which then comes once an epoch."""
    restarting_s = sum(
        sample.lost_s
        for sample in cause.samples
        if any(frame.function in ("_get_iterator", "_shutdown_workers") for frame in sample.stack.frames)
    )
    return restarting_s > cause.lost_s * (0.1 if (cause.period or 1) > 1 else 0.4)


def _workers_looks(run: Run, rank: RankTime, *, in_threads: bool) -> list[WorkersLook]:
    """A worker has its parent's rank."""
    looks = run.requests.answers(WorkersLook)
    if in_threads:
        return [look for look in looks if look.process == rank.process]
    return [look for look in looks if look.workers and look.rank == rank.rank]


def _busiest(looks: Sequence[WorkersLook]) -> SampledStack | None:
    """The commonest stack of the commonest line, of those that make a batch."""
    by_line: dict[Frame, list[tuple[float, SampledStack]]] = {}
    for look in looks[-16:]:
        idle = {stack for stack in look.shares if look.workers and not _fetches(stack)}
        if sum(look.shares[stack] for stack in idle) < _MOST_IDLE:
            for stack in (each for each in look.shares if each not in idle):
                line = last_user_frame(stack.frames) or stack.frames[-1]
                by_line.setdefault(line, []).append((look.shares[stack], stack))
    commonest = max(by_line.values(), key=lambda found: sum(share for share, _ in found), default=None)
    return max(commonest, key=lambda found: found[0])[1] if commonest else None


def _fetches(stack: SampledStack) -> bool:
    return any(frame.function == "fetch" for frame in stack.frames)


def _function(frames: Sequence[Frame]) -> str:
    """The innermost that has a name: the user's own if there is one."""
    named = [frame for frame in frames if not frame.function.startswith("<")]
    return f"{(last_user_frame(named) or (named or frames)[-1]).function}()"

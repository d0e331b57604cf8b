"""One process's lost time, gathered into causes that one change each would remove."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ...model.incidents import Frame, last_user_frame
from ...model.time_samples import SampledStack, StackTime
from .activities import MODEL_WORK, SYNC_CALL, Activity, function_of
from .breakdown import Breakdown, StackSamples, functions_in, grouped, last_frame_within, period_of, total_time

Kind = Literal[
    "loader",
    "batches",  # from any other source
    "checkpoint",
    "logging",
    "gc",
    "empty-cache",
    "sync",
    "copy",
    "wait",
    "python",
    "launches",
    "shapes",  # cuDNN plans a kernel for each new one
]

_BY_ACTIVITY: dict[Activity, Kind] = {
    "loader": "loader",
    "checkpoint": "checkpoint",
    "logging": "logging",
    "gc": "gc",
    "empty_cache": "empty-cache",
}
_MAKES_BATCHES = re.compile(
    r"_?(?:(?:get|next|make|sample|prepare|build|gen|generate)_\w*(?:batch|data|shard|sample|example|input)\w*"
    r"|(?:load|read|fetch|collate|tokeni[sz]e|augment|preprocess|batches|stream)(?:_\w+)?|_(?:next|iter|getitem)__)$"
)
_TAKES_A_BATCH = re.compile(r"for .+ in |.*\bnext\(")
_LOGS = re.compile(r"_?(?:log|report|plot)(?:_\w+)?$")
# Each with the share of the forward pass's idle time above which launching alone cannot explain it.
_PLANNED_BY_CUDNN = {re.compile(r"scaled_dot_product_attention$"): 0.45, re.compile(r"conv\w*[123]d$"): 0.7}
_NEIGHBOURING_LINES = 2
_SWITCH_INTERVAL_S = 0.005


@dataclass(frozen=True, slots=True, eq=False)
class TimeCause:
    kind: Kind
    lost_s: float
    stack: SampledStack  # of the line that loses most, the stack that loses most
    samples: list[StackSamples]
    time: StackTime
    function: str | None = None  # the user's own, which the training loop calls and which holds all of it

    @property
    def period(self) -> int | None:
        return period_of(self.time)

    @property
    def line(self) -> Frame | None:
        return last_user_frame(self.stack.frames)


@lru_cache(maxsize=512)
def causes_of(breakdown: Breakdown) -> list[TimeCause]:
    """Those that recur, the largest first."""
    samples = breakdown.samples
    causes = [
        _cause(kind, found)
        for activity, kind in _BY_ACTIVITY.items()
        if (found := [sample for sample in samples if sample.activity == activity])
    ]
    model = [sample for sample in samples if sample.activity in MODEL_WORK]
    loop = functions_in(model) | _shared_functions(samples)
    others = [sample for sample in samples if sample.activity in ("sync", "copy", "wait", "code")]
    causes += [_between_steps(group, loop, breakdown) for group in _by_call_from(loop, others)]
    causes = _with_launches(causes, model, breakdown)
    return sorted((cause for cause in causes if _recurs(cause, breakdown)), key=lambda cause: -cause.lost_s)


def _cause(kind: Kind, samples: list[StackSamples], more_lost_s: float = 0, function: str | None = None) -> TimeCause:
    def weight(sample: StackSamples) -> float:
        return sample.lost_s + sample.time.seconds / 1000

    by_line = grouped(samples, lambda sample: last_user_frame(sample.stack.frames))
    heaviest_line = max(by_line.values(), key=lambda group: sum(map(weight, group)))
    stack = max(heaviest_line, key=weight).stack
    return TimeCause(kind, _lost_s(samples) + more_lost_s, stack, samples, total_time(samples), function)


def _lost_s(samples: Iterable[StackSamples]) -> float:
    return sum(sample.lost_s for sample in samples)


def _shared_functions(samples: list[StackSamples]) -> set[tuple[str, str]]:
    """The callers that every stack begins with. They hold the loop even if the model is too quick to be sampled."""
    shared: set[tuple[str, str]] = set()
    callers = (frames[:-1] or frames for sample in samples if (frames := sample.stack.frames))
    for frames in zip(*callers, strict=False):
        if len(functions := set(map(function_of, frames))) > 1:
            break
        shared |= functions
    return shared


def _by_call_from(loop: set[tuple[str, str]], samples: list[StackSamples]) -> Iterator[list[StackSamples]]:
    """A group for each line of the loop. Neighbouring lines of plain code that call nothing of the user's are one."""
    groups = grouped(samples, lambda sample: last_frame_within(sample.stack.frames, loop))
    block: list[StackSamples] = []
    previous: Frame | None = None
    for line in sorted(filter(None, groups)):
        group = groups[line]
        if not all(each.activity == "code" and last_user_frame(each.stack.frames) == line for each in group):
            yield group
            continue
        if previous and (previous.path != line.path or line.line - previous.line > _NEIGHBOURING_LINES):
            yield block
            block = []
        block, previous = block + group, line
    if block:
        yield block


def _between_steps(samples: list[StackSamples], loop: set[tuple[str, str]], breakdown: Breakdown) -> TimeCause:
    stack = _cause("python", samples).stack
    call = last_frame_within(stack.frames, loop)
    inside = stack.frames[stack.frames.index(call) + 1 :] if call else stack.frames
    own = [frame.function for frame in inside if not frame.in_library and not frame.function.startswith("<")]
    lost_s = _lost_s(samples) or 1

    def share_of(activity: Activity) -> float:
        return _lost_s(sample for sample in samples if sample.activity == activity) / lost_s

    time, function = total_time(samples), own[0] if own else None
    is_python = sum(sample.python_s for sample in samples) > 0.5 * lost_s and time.in_python_s > 0.5 * lost_s
    has_sync = any(sample.activity == "sync" and sample.stack.callee for sample in samples)
    has_sync |= share_of("sync") > 0.25 or bool(stack.frames and SYNC_CALL.search(stack.frames[-1].code))
    from_queue = any(frame.function == "get" and frame.path.endswith(("/queue.py", "/queues.py")) for frame in inside)
    from_iterator = call is not None and function is not None and _TAKES_A_BATCH.match(call.code)
    kind: Kind = "python"
    if share_of("copy") > 0.5 or (not _lost_s(samples) and all(sample.activity == "copy" for sample in samples)):
        kind = "copy"
    elif (from_queue and breakdown.steps) or from_iterator or any(map(_MAKES_BATCHES.match, own)):
        kind = "batches"
    elif breakdown.has_queue and has_sync and not is_python and share_of("wait") < 0.5:
        kind = "sync"
    elif function and _LOGS.match(function):
        kind = "logging"
    elif share_of("wait") > 0.5:
        kind = "wait"
    more_s = _unseen_python_s(samples, breakdown) if is_python else 0
    if kind == "copy" and lost_s > time.seconds / 2:  # then the rest is the copy itself, and no wait for other work
        more_s = time.seconds - lost_s
    return _cause(kind, samples, more_s, function)


def _unseen_python_s(samples: list[StackSamples], breakdown: Breakdown) -> float:
    """A sample waits 5 ms for the GIL, so one that is due in the last 5 ms of Python work lands on the next call."""
    time = total_time(samples)
    in_own_calls_s = sum(sample.time.seconds for sample in samples if not sample.time.in_python_s)
    unseen_s = _SWITCH_INTERVAL_S * breakdown.steps / (period_of(time) or 1) - in_own_calls_s
    return min(max(0, unseen_s), time.in_python_s) * _lost_s(samples) / time.seconds


def _with_launches(causes: list[TimeCause], model: list[StackSamples], breakdown: Breakdown) -> list[TimeCause]:
    """Assigns the time for which the GPU idles in the model's own lines.

    If a line waits for the GPU at each step, the idling is that line's: without the wait, Python would have used that
    time to queue kernels ahead. The rest is due to cuDNN's planning, or to launches that are too slow.
    """
    idle_s, forward = _lost_s(model), [sample for sample in model if sample.activity == "forward"]
    idle_s -= sum(cause.lost_s - _lost_s(cause.samples) for cause in causes if cause.kind != "copy")  # unseen Python
    if idle_s <= 0:
        return causes
    for callee, least in _PLANNED_BY_CUDNN.items():
        planning = [sample for sample in forward if callee.search(sample.stack.callee)]
        if _lost_s(planning) > max(least * _lost_s(forward), idle_s / 4):
            return [*causes, _cause("shapes", planning, idle_s - _lost_s(planning))]  # the backward pass plans too
    blocking = [cause for cause in causes if cause.kind in ("sync", "copy", "empty-cache") and breakdown.has_queue]
    longest = max(blocking, key=_blocked_s, default=None)
    if longest and _blocked_s(longest) > idle_s / 2:
        covered_s = min(idle_s, _blocked_s(longest))
        with_cover = _cause(longest.kind, longest.samples, covered_s, longest.function)
        causes = [with_cover if cause is longest else cause for cause in causes]
        idle_s -= covered_s
    # An optimizer that launches too much is found by the kernel profile.
    if not forward or _lost_s(sample for sample in model if sample.activity == "optimizer") > _lost_s(model) / 2:
        return causes
    if idle_s > breakdown.seconds / 2:  # then the loop's small tensor operations are launches too
        small = [cause for cause in causes if cause.kind == "python" and cause.time.in_python_s < cause.lost_s / 2]
        small = [cause for cause in small if cause.lost_s < breakdown.seconds / 10]
        causes, idle_s = [cause for cause in causes if cause not in small], idle_s + sum(each.lost_s for each in small)
    loop = functions_in(sample for sample in model if sample.activity != "forward")
    by_call = grouped(forward, lambda sample: last_frame_within(sample.stack.frames, loop))
    stack = model_call(max(by_call.values(), key=_lost_s))
    return [*causes, TimeCause("launches", idle_s, stack, model, total_time(model))]


def _blocked_s(cause: TimeCause) -> float:
    return cause.time.seconds - cause.lost_s


def model_call(forward: list[StackSamples]) -> SampledStack:
    """The stack down to where it enters the model."""
    frames = max(forward, key=lambda sample: sample.time.seconds).stack.frames
    is_module_call = [frame.path.endswith("/torch/nn/modules/module.py") for frame in frames]
    return SampledStack(frames[: is_module_call.index(True)] if any(is_module_call) else frames, "")


def _recurs(cause: TimeCause, breakdown: Breakdown) -> bool:
    ticks = cause.time.ticks
    if breakdown.steps:
        last_step = max(sample.time.ticks[-1] for sample in breakdown.samples)
        is_first_of_many = cause.kind == "checkpoint" and last_step < 2 * ticks[0]  # the second is not yet due
        return len(ticks) >= 2 or is_first_of_many
    return cause.kind == "loader" or (len(ticks) >= 3 and ticks[-1] - ticks[0] >= breakdown.seconds / 2)  # in seconds

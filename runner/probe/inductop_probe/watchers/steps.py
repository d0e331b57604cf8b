"""Counts this process's training steps, at the optimizer, and lets other watchers act as a step ends.

torch's own step hooks are not used: Dynamo traces them into a compiled step, where they then never run.
"""

from __future__ import annotations

import os
import sys
from _weakref import ref

from ..hooks import drop_our_frame, safely
from ..records import ThisProcess, emit
from ..system import get_ident, monotonic, time
from ..threads import pause, start

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Listener = Callable[[Any], None]

_SUBJECT = "steps"
_STEPS_TO_SETTLE = 3  # in a row, with nothing compiled or tuned
_DURATIONS_KEPT = 255

_before_optimizer: dict[Listener, str] = {}  # each with its subject
_at_step_end: dict[Listener, str] = {}


class _Steps:
    """For other watchers to read."""

    count: int
    is_steady: bool  # compiling has settled
    ended: float  # when the latest step did, on the monotonic clock
    thread: int | None  # the one that took it


class _Counter:
    inside: set[int]  # the threads that are in an optimizer's step, which may call another's
    counted: Any  # a weak reference to the optimizer that is counted
    others: set[int]  # the ids of the others that have stepped since it did
    durations: list[float]
    activities: int  # how many compiles and tunings had begun by then
    settled_at: tuple[int, float]  # the count and Unix time after the last step that compiled
    latest: tuple[int, float]  # the count and Unix time, set together because another thread reads them


# Instances, since Python drops its caches for a class each time that one of its attributes is set.
Steps, _counter = _Steps(), _Counter()


def before_optimizer(subject: str, listener: Listener) -> None:
    """Have it called with each optimizer that is about to step, also if a GradScaler then skips it."""
    _before_optimizer[listener] = subject


def at_step_end(subject: str, listener: Listener) -> None:
    """Have it called with the counted optimizer after each step, on the thread that took it, unseen by Dynamo."""
    _at_step_end[listener] = subject


def is_stepping() -> bool:
    """Whether this thread is inside an optimizer's step, as a closure is."""
    return get_ident() in _counter.inside


def stop_calling(listener: Listener) -> None:
    _before_optimizer.pop(listener, None)
    _at_step_end.pop(listener, None)


def typical_step_s() -> float | None:
    """The median of the latest steps."""
    recent = sorted(_counter.durations[-_DURATIONS_KEPT:])
    return round(recent[len(recent) // 2], 7) if recent else None


def watch(_: str, torch: Any) -> None:
    is_traced = torch.compiler.is_dynamo_compiling
    optimizer, scaler = torch.optim.Optimizer, torch.amp.GradScaler
    add_hooks = optimizer.profile_hook_step  # torch passes each optimizer class's `step` through this

    def add_hooks_and_count(step: Any) -> Any:
        if is_traced():  # as in `counted`; a class that is first used in a compiled function goes uncounted
            return add_hooks(step)
        return _counted(add_hooks(step), 0, is_traced)

    _reset()
    os.register_at_fork(after_in_child=_reset)
    optimizer.profile_hook_step = staticmethod(add_hooks_and_count)
    scaler.step = _counted(scaler.step, 1, is_traced)  # a step that it skips has taken its time too


def _reset() -> None:
    Steps.count, Steps.is_steady, Steps.ended, Steps.thread = 0, False, 0.0, None
    _counter.inside, _counter.others, _counter.durations = set(), set(), []
    _counter.counted = None


def _counted(step: Any, optimizer_position: int, is_traced: Callable[[], bool]) -> Any:
    from functools import wraps

    @wraps(step)
    def counted(*arguments: Any, **keywords: Any) -> Any:
        # Dynamo may trace these two lines. They use no global, since it would try to import this module for one.
        if is_traced():
            return step(*arguments, **keywords)
        thread = get_ident()
        is_outermost = thread not in _counter.inside
        optimizer = arguments[optimizer_position] if len(arguments) > optimizer_position else keywords.get("optimizer")
        try:
            if is_outermost:
                _counter.inside.add(thread)
                if _before_optimizer:
                    _call(_before_optimizer, optimizer)
            result = step(*arguments, **keywords)
        except BaseException as error:
            drop_our_frame(error)
            raise
        finally:
            if is_outermost:
                _counter.inside.discard(thread)
        if is_outermost:
            safely(_SUBJECT, _stepped, optimizer)
        return result

    return counted


def _stepped(optimizer: Any) -> None:
    """Of several optimizers, the one that steps most often is counted, and of equals the first."""
    counted = _counter.counted and _counter.counted()
    if counted is not optimizer:
        if counted is not None and id(optimizer) not in _counter.others:
            _counter.others.add(id(optimizer))
            return
        _counter.counted = ref(optimizer)
    _counter.others.clear()
    _count_step()
    if _at_step_end:
        _call(_at_step_end, optimizer)


def _count_step() -> None:
    now = monotonic()
    Steps.count += 1
    _counter.latest = Steps.count, time()
    if Steps.count == 1:
        emit("steps", count=1, ended=round(_counter.latest[1], 4), typical_s=None)
        start(_SUBJECT, _keep_reporting)
    else:
        _counter.durations.append(now - Steps.ended)
        if len(_counter.durations) > 2 * _DURATIONS_KEPT:
            del _counter.durations[:-_DURATIONS_KEPT]
    Steps.ended, Steps.thread = now, get_ident()
    if not Steps.is_steady:
        _see_if_settled()


def _see_if_settled() -> None:
    if Steps.count == 1 or ThisProcess.activities != _counter.activities:
        _counter.activities, _counter.settled_at = ThisProcess.activities, _counter.latest
        _counter.durations.clear()
    elif len(_counter.durations) >= _STEPS_TO_SETTLE:
        Steps.is_steady = True
        emit("steady", count=_counter.settled_at[0], ended=round(_counter.settled_at[1], 4))


def _call(listeners: dict[Listener, str], optimizer: Any) -> None:
    # In a compiled function, Dynamo would compile whatever Python of torch's a listener called.
    set_eval_frame = sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame
    dynamo = set_eval_frame(None)
    try:
        for listener, subject in list(listeners.items()):
            safely(subject, listener, optimizer)
    finally:
        set_eval_frame(dynamo)


def _report_interval(age_s: float) -> float:
    """Often at first, and then seldom enough to keep a day's records small."""
    return min(max(1.0, age_s / 60), 30.0)


def _keep_reporting() -> None:
    started, reported, going_on = monotonic(), 1, True
    while going_on:
        going_on = pause(_report_interval(monotonic() - started))
        count, ended = _counter.latest
        if count > reported:
            emit("steps", count=count, ended=round(ended, 4), typical_s=typical_step_s())
            reported = count

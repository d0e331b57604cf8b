"""Notices a NaN while the step that made it can still be replayed, and reports where it began."""

from __future__ import annotations

import sys
from _weakref import ref
from math import isnan

from ..records import ThisProcess, emit, emit_beside_log
from ..system import monotonic, reraise_if_the_jobs
from .nan_gradients import GradientCheck
from .nan_origin import OriginFinder
from .nan_replay import Symptom
from .nan_tape import Modes, calling_line
from .nan_tensors import has_nan, is_finite, is_ordinary, local_part, torch, weights_of
from .nan_wait import DEVICES_WITH_A_QUEUE, read_inside_step, restore_kernels
from .steps import Steps, is_stepping

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .nan_tape import Line, RecordedCall, RecordedOutput, Tape

# A job may survive many NaNs. Replays get this long, and beyond that this share of its time.
_REPLAY_S = 20.0
_REPLAY_SHARE = 0.05
# If a loss scale that has worked falls this far without one good step, the scale is unlikely to be the cause.
_SUSPICIOUS_FALL = 8


class Instances:
    """A weak set. `weakref.WeakSet` is not used, since Dynamo would compile its methods."""

    def __init__(self) -> None:
        self._references: list[Any] = []

    def add(self, instance: Any) -> None:
        self._references = [ref(each) for each in (*self.alive(), instance)]

    def alive(self) -> list[Any]:
        return [instance for reference in self._references if (instance := reference()) is not None]


class _Backward:
    """A backward pass whose result has yet to be read."""

    def __init__(self, symptom: Symptom, losses: list[Any], check: GradientCheck, step: int | None) -> None:
        self.symptom, self.losses, self.check, self.step = symptom, losses, check, step


class Checks:
    def __init__(self) -> None:
        self.optimizers, self.scalers = Instances(), Instances()
        self.has_seen_backward = False
        self.unread: _Backward | None = None
        self._step_line: Line | None = None
        self._counts_at_step: dict[int, int] = {}  # by optimizer: the count of steps when it last stepped
        self._findings = 0
        self._is_bad = False  # the latest finding still holds, so what is bad now only follows from it
        self._bad_callee: int | None = None  # the id of the module or function, if that finding was in its outputs
        self._has_had_good_step = False
        self._is_overflowing = False  # under a loss scaler, with no good step since
        self._first_overflow_step: int | None = None
        self._next_scale_to_try = 1.0
        self._is_announced = False
        self._started = monotonic()
        self._replayed_s = 0.0

    def before_optimizer(self, optimizer: Any, read_backward: Callable[[], None]) -> None:
        if self.unread and not read_inside_step(optimizer, self.unread.check.flag, read_backward):
            self.read_backward()
        self._step_line = calling_line()
        self._counts_at_step[id(optimizer)] = Steps.count

    def after_backward(self, tape: Tape, losses: list[Any], inside: RecordedCall | None) -> None:
        """`inside` is the outermost call, if the backward pass was made from within one."""
        self.has_seen_backward = True
        optimizers = self.optimizers.alive()
        calls = [*tape.calls, inside] if inside else list(tape.calls)
        symptom = Symptom(calls, [], is_loss=True)
        symptom.backward_modes, symptom.tape_has_gap = Modes(), tape.has_gap
        values: list[Any] = []
        for loss in losses:
            if result := tape.result_for(loss):
                symptom.results.append(result)
            if is_ordinary(part := local_part(loss)):
                values.append(part.detach())
        check = GradientCheck(weights_of(optimizers), values)
        if check.is_empty:  # the job has no optimizer of torch's, or it steps copies of the weights
            modules = {id(call.function): call.function for call in calls if hasattr(call.function, "parameters")}
            check = GradientCheck([weight for module in modules.values() for weight in module.parameters()], values)
        self.unread = _Backward(symptom, values, check, self._step())
        # The read is put off only if an optimizer's step is sure to be seen before a weight changes.
        is_queued = values and values[0].device.type in DEVICES_WITH_A_QUEUE
        if not is_queued or Steps.count == 0 or inside or is_stepping():
            self.read_backward()

    def read_backward(self) -> None:
        backward, self.unread = self.unread, None
        if backward is None:
            return
        restore_kernels()
        self._announce()
        if backward.check.passed():
            self._has_had_good_step, self._is_overflowing = True, False
            self._recovered()
        elif not self._is_bad:
            symptom = backward.symptom
            symptom.has_nan = any(map(has_nan, backward.losses))
            symptom.bad_parameters = backward.check.bad_parameters()
            if symptom.has_nan:
                self._report(symptom, backward.step)
            elif symptom.bad_parameters or all(map(is_finite, backward.losses)):  # an infinite loss alone is no NaN
                self._look_at_gradients(symptom, backward.step)

    def _look_at_gradients(self, symptom: Symptom, step: int | None) -> None:
        """A loss scaler overflows on purpose. Where a lower scale does not help, a replay without any decides."""
        scales = [
            scaler.get_scale() for scaler in self.scalers.alive() if scaler._enabled and scaler._scale is not None
        ]
        if not scales:
            self._report(symptom, step)
            return
        symptom.loss_scale = scale = max(scales)
        if not self._is_overflowing:
            self._is_overflowing, self._first_overflow_step = True, step
            self._next_scale_to_try = max(1.0, scale / _SUSPICIOUS_FALL) if self._has_had_good_step else 1.0
        if 0 < scale <= self._next_scale_to_try:
            self._next_scale_to_try = 1.0 if scale > 1 else 0.0
            self._report(symptom, self._first_overflow_step, only_if_found=scale > 1)

    def look_at_outputs(self, call: RecordedCall) -> None:
        """Waits for the call to finish."""
        self._announce()
        if call.returned_nan():
            step = self._step() if call.modes.grad else Steps.count or None  # an evaluation follows a step
            self._report(Symptom([call], call.results, is_loss=False), step, callee=id(call.function))
        elif self._bad_callee == id(call.function):
            self._recovered()

    def look_at_loss(self, tape: Tape, loss: Any, result: RecordedOutput) -> None:
        """The job is reading it, and if it is NaN may never call backward."""
        if not self._is_bad and isnan(loss.item()):
            self._report(Symptom(list(tape.calls), [result], is_loss=True), self._step())

    def at_exit(self, tape: Tape, failed_call: RecordedCall | None) -> None:
        error = getattr(sys, "last_value", None)
        if error is not None and torch.cuda.is_initialized() and not _is_gpu_idle():
            return  # it may be stuck, or lost
        self.read_backward()
        symptom = Symptom(list(tape.calls), [], is_loss=False)
        if failed_call and "nan" in str(error).lower():  # as when a distribution refuses its parameters
            symptom.calls.append(failed_call)
            self._report(symptom, self._step())
        elif error is not None and any(call.leads_to_loss and call.returned_nan() for call in tape.calls):
            self._report(symptom, self._step())
        elif self._step_line and not self._is_bad:  # no loss follows the last step
            symptom.calls.clear()
            if found := OriginFinder(symptom, self.optimizers.alive(), self._step_line).nan_in_weights():
                self._emit(found, None)  # the NaN may be from any step, if no loss depends on that weight

    def _step(self) -> int | None:
        """The number of the step that is under way."""
        optimizers = self.optimizers.alive()
        if not optimizers or (Steps.count == 0 and all(optimizer.state for optimizer in optimizers)):
            return None  # an optimizer with state has stepped unseen, or was loaded from a checkpoint
        # The count rises with the first of several optimizers. The others are then still in the step before.
        is_between_optimizers = list(self._counts_at_step.values()).count(Steps.count - 1) > 1
        return Steps.count if is_between_optimizers else Steps.count + 1

    def _report(
        self, symptom: Symptom, step: int | None, *, callee: int | None = None, only_if_found: bool = False
    ) -> None:
        if self._is_bad:
            return
        began = monotonic()
        symptom.calls = list(filter(_may_hold_origin, symptom.calls))
        finder = OriginFinder(symptom, self.optimizers.alive(), self._step_line)
        found = finder.nan_in_weights()
        if found is None:
            found = finder.without_replay()
            if symptom.calls and self._replayed_s <= _REPLAY_S + _REPLAY_SHARE * (began - self._started):
                if not only_if_found:
                    self._emit({**found, "replay": "under way"}, step)  # the job may be killed meanwhile
                replayed = finder.by_replay()
                found = replayed if "phase" in replayed else {**found, **replayed}
            elif symptom.calls:
                found |= {"replay": "stopped", "why": "earlier replays have used up their share of the job's time"}
        self._replayed_s += monotonic() - began
        if not only_if_found or found.get("only_compiled") or found.get("replay") in ("found", "other seed"):
            self._emit(found, Steps.count if found["phase"] == "optimizer" else step)
            self._bad_callee = callee

    def _emit(self, found: dict[str, Any], step: int | None) -> None:
        """A record replaces an earlier one of the same number."""
        self._findings += not self._is_bad
        self._is_bad = True
        emit_beside_log("nan", number=self._findings, step=step, test=ThisProcess.test, **found)

    def _recovered(self) -> None:
        if self._is_bad:
            self._is_bad, self._bad_callee = False, None
            emit_beside_log("nan over", number=self._findings)

    def _announce(self) -> None:
        if not self._is_announced:
            self._is_announced = True
            emit("nan search", has_checked=True)


def _may_hold_origin(call: RecordedCall) -> bool:
    """A call with no results is still running, or has raised."""
    return call.function is not None and (call.leads_to_loss or not call.results or call.returned_nan())


def _is_gpu_idle() -> bool:
    try:
        return torch.cuda.current_stream().query()
    except RuntimeError:
        reraise_if_the_jobs()
        return False

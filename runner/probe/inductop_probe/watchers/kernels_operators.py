"""The operators of a window: which called which, and from which of the job's lines.

torch's profiler finds lines by tracing every Python call, which is slow and upsets Dynamo and debuggers. Here they come
from samples of the main thread's stack. That thread releases the GIL in an operator, so that is when a sample is taken.
"""

from __future__ import annotations

from ..system import time
from ..threads import calls_by_thread, main_thread_id, paced, stack_outside_torch
from .steps import at_step_end, before_optimizer, stop_calling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from ..threads import Stack

    Sample = tuple[float, list[tuple[CodeType, int]]]  # its time, and the calls, innermost first
    Signature = tuple[str, tuple[tuple[int, ...], ...], tuple[str, ...]]  # the name, and each input's shape and dtype

_BACKWARD = "autograd::engine::evaluate_function: "
_LATEST_SAMPLE_NS = 150_000  # after an operator's end; a later one may find the thread waiting for something else
_MOST_INPUTS = 6
_MOST_STACKS = 3


class Notes:
    """What the probe sees for itself during a window. Times are Unix times in nanoseconds, as the events' are."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self.optimizer_steps: list[tuple[float, float]] = []  # the start and end of each
        self._optimizer_started = float("inf")
        before_optimizer("kernel profiles", self._optimizer_starting)
        at_step_end("kernel profiles", self._step_ended)

    def take_sample(self) -> None:
        calls = calls_by_thread().get(main_thread_id(), [])
        self.samples.append((time() * 1e9, calls))

    def close(self) -> None:
        self._step_ended(None)  # the main thread may not yet have told us of the last one
        stop_calling(self._optimizer_starting)
        stop_calling(self._step_ended)

    def _optimizer_starting(self, _: Any) -> None:
        self._optimizer_started = time() * 1e9

    def _step_ended(self, _: Any) -> None:
        self.optimizer_steps.append((self._optimizer_started, time() * 1e9))
        self._optimizer_started = float("inf")


class Call:
    """One call of an operator."""

    def __init__(self, event: Any) -> None:
        self._event = event
        self._signature: Signature | None = None
        self.name: str = event.name()
        self.thread: int = event.start_thread_id()
        self.start: int = event.start_ns()
        self.own_ns: int = event.duration_ns()
        self.end = self.start + self.own_ns
        self.top: Call | None = None  # its outermost caller
        self.maker: Call | None = None  # for a node of a backward pass, the forward call that made it
        self.in_optimizer = False
        self.stacks: list[Stack] = []  # where calls with its signature were seen, most often first

    def outermost(self) -> Call:
        """The call that Python or autograd made."""
        return self.top or self

    def origin(self) -> Call:
        """The call that the job's own code made."""
        return self.outermost().maker or self.outermost()

    def signature(self) -> Signature:
        if self._signature is None:
            sizes: list[list[int]] = self._event.shapes()[:_MOST_INPUTS]
            shapes = tuple(tuple(each) for each in sizes)
            self._signature = self.name, shapes, tuple(self._event.dtypes()[:_MOST_INPUTS])
        return self._signature


class Operators:
    def __init__(self, events: list[Any], notes: Notes) -> None:
        self.by_id: dict[int, Call] = {}
        self.calls: list[Call] = []  # in the order of their starts, a caller before its callees
        numbers: dict[Call, int] = {}  # autograd's, which a node shares with the call that made it
        for event in paced(events):
            call = Call(event)
            if call.own_ns > 0:
                self.calls.append(call)
                numbers[call] = event.sequence_nr()
                if _is_operator(call.name):  # CUDA's calls are numbered apart from operators
                    self.by_id[event.correlation_id()] = call
        self.calls.sort(key=lambda call: (call.start, -call.end))
        self._nest(numbers)
        outermost = [call for call in self.calls if call.top is None and _is_operator(call.name)]
        _find_lines([call for call in outermost if not call.name.startswith(_BACKWARD)], notes.samples)
        _find_optimizer(outermost, notes.optimizer_steps)

    def _nest(self, numbers: dict[Call, int]) -> None:
        open_calls: dict[int, list[Call]] = {}  # by thread
        makers: dict[int, Call] = {}  # of each node
        for call in paced(self.calls):
            callers = open_calls.setdefault(call.thread, [])
            while callers and callers[-1].end <= call.start:
                callers.pop()
            if callers:
                callers[-1].own_ns -= call.end - call.start
                call.top = callers[0]
            elif call.name.startswith(_BACKWARD):
                call.maker = makers.get(numbers[call])
            if numbers[call] >= 0 and not call.outermost().name.startswith(_BACKWARD):
                makers[numbers[call]] = call.outermost()
            if _is_operator(call.name):
                callers.append(call)


def _is_operator(name: str) -> bool:
    """Not a call of CUDA's, such as cudaMalloc, nor one of CUPTI's notes, such as "Lazy Function Loading"."""
    return "::" in name or name.startswith("Torch") or not (name.startswith("cu") or " " in name)


def _find_optimizer(calls: list[Call], steps: list[tuple[float, float]]) -> None:
    """A step may begin by calling a closure, as under Lightning. Its own work follows the last backward pass."""
    remaining = calls[:]
    for start, end in reversed(steps):
        while remaining and remaining[-1].start > end:
            remaining.pop()
        while remaining and remaining[-1].start >= start and not remaining[-1].name.startswith(_BACKWARD):
            remaining.pop().in_optimizer = True


def _find_lines(calls: list[Call], samples: list[Sample]) -> None:
    """A sample belongs to the latest call that had begun. Calls with one signature share what was seen of any."""
    seen: dict[Signature, dict[Stack, int]] = {}
    position = 0
    for sampled, frames in paced(samples):
        while position < len(calls) and calls[position].start <= sampled:
            position += 1
        if position and frames and sampled < calls[position - 1].end + _LATEST_SAMPLE_NS:
            counts, stack = seen.setdefault(calls[position - 1].signature(), {}), stack_outside_torch(frames)
            counts[stack] = counts.get(stack, 0) + 1
    stacks = {signature: _usual(counts) for signature, counts in seen.items()}
    for call in paced(calls):
        call.stacks = stacks.get(call.signature(), [])


def _usual(counts: dict[Stack, int]) -> list[Stack]:
    """One that was seen far less often than another may have been a sample's mistake."""
    ranked = sorted(counts, key=counts.__getitem__, reverse=True)
    return [stack for stack in ranked[:_MOST_STACKS] if counts[stack] * 4 >= counts[ranked[0]]]

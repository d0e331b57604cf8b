"""Where the time goes: samples the stack of the thread that steps, and at times whether the GPU's queue is empty.

The job stands still while a sample holds the GIL. So a sample is only noted down, and many are worked on at once.
"""

from __future__ import annotations

import os
import sys

from ..records import ThisProcess
from ..requests import Refused, ask_everyone
from ..system import gc, getpid, held_lock, is_released, monotonic
from ..threads import current_frames, main_thread_id, pause, start
from .kernels import Watch as KernelsWatch
from .steps import Steps, at_step_end, stop_calling
from .time_queue import GpuQueue, card_idles
from .time_stacks import COLLECTING, COMPILING, IMPORTING, calls_at, stack_of
from .time_windows import Total, Windows
from .time_workers import answer as answer_as_worker
from .time_workers import loader_worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..requests import Request
    from .time_stacks import Calls, Stack

_SUBJECT = "time by line"
_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 0.05, 0.25
_ASKED_INTERVAL_S, _ASKED_FOR_S = 0.005, 3.0
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 1.0, 600.0
_SAMPLES_AT_ONCE = 20
_BURST_S = 10.0
_SUSPENDED_S = 30.0  # a sample that is this late found the process stopped, as by Ctrl-Z
_LOADER_FILES = ("/utils/data/dataloader.py", "/queue.py")
_LOADER_SHARE = 0.05

_get_switch_interval = sys.getswitchinterval


class _Sample:
    __slots__ = ("calls", "collections", "is_compiling", "is_empty", "late_s", "seconds", "step", "time")

    time: float
    late_s: float
    seconds: float  # its weight: the time until the next one is due
    calls: Calls | None  # None during a profile
    step: int | None  # None until steps are steady
    is_compiling: bool
    collections: int  # the garbage collector's full ones so far
    is_empty: bool | None


class _Backoff:
    """Allows something at once, and then after ever longer gaps."""

    def __init__(self, gap_s: float, longest_gap_s: float) -> None:
        self.due = 0.0
        self._gap_s, self._longest_gap_s = gap_s, longest_gap_s

    def put_off(self, start: float) -> None:
        self.due = start + self._gap_s
        self._gap_s = min(2 * self._gap_s, self._longest_gap_s)


class _Sampler:
    by_pid: dict[int, _Sampler] = {}  # noqa: RUF012 (a forked child has none until it steps)

    def __init__(self, torch: Any) -> None:
        self.asked: list[tuple[Request, Any]] = []  # each with a lock to release once it is answered
        self._answering: list[tuple[Request, Any]] = []
        self._torch = torch
        self._queue = GpuQueue(torch)
        self._windows = Windows()
        self._pid = self._random = getpid()
        self._thread = main_thread_id()
        self._interval_s = _SHORTEST_INTERVAL_S
        self._collections = _full_collections()
        self._queries_until = 0.0
        self._empties_cache = False  # NVML counts that as load
        self._bursts = _Backoff(5, 600)
        self._worker_looks = _Backoff(4, 3600)

    def run(self) -> None:
        samples: list[_Sample] = []
        due = monotonic() + self._interval_s
        while pause(due - monotonic()):
            samples.append(sample := self._take(due))
            # A call that holds the GIL delays the sample, which then stands for those that were missed too.
            now, was_due = monotonic(), due
            while due <= now:
                due += self._random_interval()
            sample.seconds = due - was_due
            if len(samples) >= _SAMPLES_AT_ONCE or (self.asked and not self._answering):
                if loader_worker() is not None:
                    return
                if ThisProcess.test is not None:
                    break
                self._add_up(samples)
                self._start_what_is_due(now)
        self._add_up(samples)
        if self._windows.step is not None or self._windows.window_began > self._windows.began:
            self._end_window(monotonic())

    def _random_interval(self) -> float:
        """A fixed one could hit the same part of each step. `random` is not used, since its state is the job's."""
        self._random = (self._random * 48271 + 1) % 2147483647
        return self._interval_s * (0.5 + self._random / 2147483647)

    def _take(self, due: float) -> _Sample:
        sample = _Sample()
        sample.time = monotonic()
        sample.late_s = sample.time - due
        sample.step = Steps.count if Steps.is_steady else None
        sample.is_compiling, sample.collections = bool(ThisProcess.under_way), _full_collections()
        sample.calls = sample.is_empty = None
        if self._pid not in KernelsWatch.profiling:  # a profile slows the job, and a query could disturb it
            frames = current_frames()
            sample.calls = calls_at(frames[self._thread]) if self._thread in frames else None
            frames.clear()
            if sample.time < self._queries_until:
                sample.is_empty = self._queue.is_empty()
        return sample

    def _add_up(self, samples: list[_Sample]) -> None:
        windows, switch_s = self._windows, _get_switch_interval()
        for sample in samples:
            if sample.step is not None:
                windows.reach_step(sample.step, sample.time, is_sampled=sample.calls is not None)
            stack = sample.calls and (((), COMPILING) if sample.is_compiling else stack_of(sample.calls))
            has_collected, self._collections = sample.collections != self._collections, sample.collections
            if stack and sample.late_s < _SUSPENDED_S:
                if has_collected and sample.late_s > 2 * switch_s and stack[1] not in (COMPILING, IMPORTING):
                    stack = stack[0], COLLECTING
                tick = int(sample.time - windows.began) if sample.step is None else sample.step
                in_python = sample.late_s > 0.8 * switch_s
                windows.add(stack, Total(sample.seconds, tick, in_python=in_python, is_empty=sample.is_empty))
        samples.clear()

    def _start_what_is_due(self, now: float) -> None:
        """Ends the window, and begins the faster sampling for a request, or a burst of queries."""
        age_s, window_s = now - self._windows.began, now - self._windows.window_began
        if self._answering:
            if window_s >= _ASKED_FOR_S:
                self._end_window(now)
        elif self.asked:
            self._end_window(now)
            self._answering = [self.asked.pop(0) for _ in range(len(self.asked))]
            self._queries_until = max(self._queries_until, now + _ASKED_FOR_S)
        elif window_s >= 0.8 * min(max(_SHORTEST_WINDOW_S, age_s / 10), _LONGEST_WINDOW_S):
            self._end_window(now)
        # A longer run needs fewer samples a second to be as exact.
        unasked_s = min(max(_SHORTEST_INTERVAL_S, age_s / 300), _LONGEST_INTERVAL_S)
        self._interval_s = _ASKED_INTERVAL_S if self._answering else unasked_s
        self._thread = _working_thread()
        is_burst_due = self._windows.step is not None and age_s > 0.5 and now >= self._bursts.due
        if is_burst_due and self._torch.cuda.is_initialized() and (self._empties_cache or card_idles()):
            self._queries_until = now + _BURST_S
            self._bursts.put_off(self._queries_until)

    def _end_window(self, now: float) -> None:
        totals = self._windows.end_window(
            now,
            on_gpu=self._torch.cuda.is_initialized() or self._torch.xpu.is_initialized(),
            not_queried=self._queue.refusal,
            requests=[request.id for request, _ in self._answering],
        )
        while self._answering:
            self._answering.pop()[1].release()
        self._empties_cache = any(frames[-1][2] == "empty_cache" for frames, _ in totals if frames)
        waited_s = sum(total.seconds for stack, total in totals.items() if _waits_for_batch(stack))
        if waited_s > _LOADER_SHARE * sum(total.seconds for total in totals.values()) and now >= self._worker_looks.due:
            self._worker_looks.put_off(now)
            ask_everyone("workers", "loader", once_in_s=4)


def watch(_: str, torch: Any) -> None:
    def start_sampling(_: Any = None) -> None:
        stop_calling(start_sampling)
        sampler = _Sampler.by_pid[getpid()] = _Sampler(torch)
        start(_SUBJECT, _sample, sampler)

    start_sampling()
    os.register_at_fork(after_in_child=lambda: at_step_end(_SUBJECT, start_sampling))


def _sample(sampler: _Sampler) -> None:
    try:
        sampler.run()
    finally:
        del _Sampler.by_pid[getpid()]


def answer(request: Request) -> None:
    if ThisProcess.test is not None:
        raise Refused("tests are not sampled")
    if sampler := _Sampler.by_pid.get(getpid()):
        answered = held_lock()
        sampler.asked.append((request, answered))
        while not is_released(answered, 0.1) and getpid() in _Sampler.by_pid:
            pass
    else:
        answer_as_worker(request)


def _working_thread() -> int:
    """The main one, unless another thread of Python's takes the steps."""
    python_threads = getattr(sys.modules.get("threading"), "_active", ())
    return Steps.thread if Steps.thread and Steps.thread in python_threads else main_thread_id()


def _waits_for_batch(stack: Stack) -> bool:
    return any(path.endswith(_LOADER_FILES) for path, _, _ in stack[0])


def _full_collections() -> int:
    """A callback of the collector's would run on the job's threads, and swallow a KeyboardInterrupt."""
    return gc.get_stats()[-1]["collections"]

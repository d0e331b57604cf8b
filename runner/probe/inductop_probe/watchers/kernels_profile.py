"""Takes one profile: whether it is safe to, and over how many steps or seconds."""

from __future__ import annotations

import os
import sys

from ..main_thread import MainThreadCall, is_in_backward, torch_at_work
from ..processes import data_loader_worker
from ..requests import Refused
from ..system import getpid, held_lock, is_released, monotonic, reraise_if_the_jobs, stat
from ..threads import paced, pause
from .kernels import Watch, obstacle
from .kernels_events import Window, cpu_report, gpu_reports
from .kernels_kineto import GpuProfiler, Profiler, other_profiler
from .kernels_operators import Notes
from .steps import Steps, typical_step_s

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..requests import Request

# Stopping the profiler pauses the job for a time that grows with the number of events. So a short window comes first,
# and shows how long a window the job can afford.
_FIRST_WINDOW_S = 0.1
_SHORT_STEP_S = 0.25  # such a step is the first window
_WINDOW_S = 0.5
_MOST_EVENTS = 25_000
_MOST_EVENTS_OF_ONE_STEP = 150_000
_LONGEST_STEP_S = 3.0

_SAFE_POINT_WAIT_S = 3.0
_STEP_WAIT_S = 6.0  # for steps to go on after a stall, such as a checkpoint
_TRIES_FOR_WHOLE_STEPS = 2
_SAMPLE_S = 0.0005
_NEVER = float("inf")


def answer(request: Request) -> None:
    torch: Any = sys.modules["torch"]
    on_gpu = torch.cuda.is_initialized()
    # The profiler would start the GPU's driver, and a later fork could not use it.
    if data_loader_worker() is not None or (not on_gpu and _could_start_gpu(torch)):
        return
    _check_profiler(torch, on_gpu=on_gpu)
    profile = _Profile(torch, GpuProfiler(torch) if on_gpu else Profiler(torch))
    if Watch.profiling.setdefault(getpid(), profile) is not profile:
        raise Refused("a profile is already being taken")
    try:
        step_s = typical_step_s()
        window = profile.take()
        for report in gpu_reports(torch, window) if on_gpu else [cpu_report(window)]:
            request.emit("kernels", **report, typical_step_s=step_s)
    finally:
        del Watch.profiling[getpid()]


class _Profile:
    def __init__(self, torch: Any, profiler: Profiler) -> None:
        self._torch = torch
        self._profiler = profiler
        self._refusal: str | None = None  # why it was cut short
        self._must_end_by = _NEVER
        self._running = held_lock()

    def cut_short(self, refusal: str) -> None:
        self._refusal = self._refusal or refusal

    def wait(self, seconds: float) -> bool:
        """Whether it is over."""
        return is_released(self._running, seconds)

    def take(self) -> Window:
        try:
            if reason := obstacle():
                raise Refused(reason)
            window = self._best_window()
        finally:
            try:
                if self._profiler.was_started:
                    self._must_end_by = min(self._must_end_by, monotonic() + _SAFE_POINT_WAIT_S)
                    MainThreadCall(self._profiler.close, self._obstacle_to_ending).result(_NEVER)
            finally:
                self._running.release()
        if window is None:
            raise Refused(self._refusal)
        return window

    def _best_window(self) -> Window | None:
        step_s = _step_s()
        first = self._window(1 if step_s and step_s <= _SHORT_STEP_S else 0, step_s or 0, _FIRST_WINDOW_S)
        if first is None:
            return None
        step_s = _step_s()
        covered_s = step_s * first.steps if step_s and first.steps else first.seconds
        events_a_second = max(1, len(first.events)) / covered_s
        seconds = min(_WINDOW_S, _MOST_EVENTS / events_a_second)
        if step_s and step_s * events_a_second <= _MOST_EVENTS_OF_ONE_STEP:
            steps = max(1, int(seconds / step_s))
            for _ in range(_TRIES_FOR_WHOLE_STEPS if steps > first.steps else 0):
                window = self._window(steps, step_s, _FIRST_WINDOW_S)
                if window and window.steps:
                    return window
        elif not first.steps and seconds > first.seconds * 1.5:
            return self._window(0, 0, seconds) or first
        return first

    def _window(self, steps: int, step_s: float, seconds: float) -> Window | None:
        """That many whole steps, or else those seconds. None if it was cut short."""
        if steps and not self._wait_for_steps(step_s):
            steps = 0
        notes, count_before = Notes(), Steps.count
        try:
            first_step = self._start(after_step=bool(steps))
            if first_step is None:
                return None
            return self._let_it_run(first_step, steps if first_step > count_before else 0, step_s, seconds, notes)
        finally:
            notes.close()

    def _let_it_run(self, first_step: int, steps: int, step_s: float, seconds: float, notes: Notes) -> Window | None:
        started = monotonic()

        def is_whole() -> bool:
            return bool(steps) and Steps.count >= first_step + steps

        def is_over() -> bool:
            if self._refusal or is_whole():
                return True
            return _is_stalled(step_s, since=started) if steps else monotonic() > started + seconds

        def stop() -> tuple[Any, float, int]:
            return *self._profiler.stop(), Steps.count - first_step if is_whole() else 0

        self._must_end_by = _NEVER
        stopping = MainThreadCall(stop, self._obstacle_to_ending, is_over)
        try:
            while not is_over() and not stopping.wait(_SAMPLE_S):
                notes.take_sample()
                if reason := obstacle():
                    self.cut_short(reason)
        finally:
            self._must_end_by = monotonic() + _SAFE_POINT_WAIT_S
            result, covered_s, whole_steps = stopping.result(_NEVER)
        window = Window(result, covered_s, whole_steps, notes)
        if any("GraphLaunch" in event.name() for event in paced(window.events)):  # torch may not have captured it
            Watch.has_graphs = True
        return None if self._refusal else window

    def _wait_for_steps(self, step_s: float) -> bool:
        """Whether the job is taking steps, or soon does so again."""
        while _is_stalled(step_s, since=0):
            if self._refusal or monotonic() > Steps.ended + step_s + _STEP_WAIT_S or not pause(0.02):
                return False
        return True

    def _start(self, *, after_step: bool) -> int | None:
        """Returns the count of steps by then."""
        count, due_by = Steps.count, monotonic() + (_STEP_WAIT_S if after_step else 0)

        def start() -> int | None:
            if self._refusal:
                return None
            self._profiler.start()
            return Steps.count

        def is_due() -> bool:
            return bool(self._refusal) or Steps.count > count or monotonic() > due_by

        def obstacle_to_starting() -> str | None:
            return None if self._refusal else obstacle() or torch_at_work() or self._capturing()

        return MainThreadCall(start, obstacle_to_starting, is_due).result(due_by - monotonic() + _SAFE_POINT_WAIT_S)

    def _obstacle_to_ending(self) -> str | None:
        """If no safe point comes, it is better to end than to collect events for ever.

        An operator may then outlive its window, which does no harm unless the next window begins inside it too.
        Autograd restores the thread's profiler after each node, though, which would undo a stop.
        """
        if not self._refusal and monotonic() < self._must_end_by and (reason := torch_at_work()):
            return reason
        return "the job stays inside a backward pass" if is_in_backward() else self._capturing()

    def _capturing(self) -> str | None:
        """Waiting for the GPU would break a capture, on whichever thread."""
        on_gpu = isinstance(self._profiler, GpuProfiler)
        if Watch.captures or (on_gpu and self._torch._C._cuda_isCurrentStreamCapturing()):
            return "the job is capturing a CUDA graph"
        return None


def _step_s() -> float | None:
    """How long a step takes, if the job has steps that a window could hold."""
    step_s = typical_step_s()
    return step_s if step_s and step_s <= _LONGEST_STEP_S and monotonic() < Steps.ended + _STEP_WAIT_S else None


def _is_stalled(step_s: float, since: float) -> bool:
    """The step under way is far longer than usual, even for a profiled one, as when a checkpoint is saved."""
    return monotonic() - max(since, Steps.ended) > 3 * step_s + 0.3


def _check_profiler(torch: Any, *, on_gpu: bool) -> None:
    """Raises if the profiler cannot be started, or cannot be taken out of the job again afterwards."""
    if not torch._C._autograd.kineto_available():
        raise Refused("this torch was built without its profiler")
    if sign := other_profiler():
        raise Refused(f"another profiler may be attached ({sign})")
    if not on_gpu:
        return
    if torch.version.hip:
        raise Refused("only NVIDIA GPUs can be profiled")
    # Left attached, CUPTI slows each launch for good. torch itself gives up detaching it before CUDA 12.6, where
    # that crashes jobs with CUDA graphs, and says so with these variables.
    if [int(part) for part in torch.version.cuda.split(".")[:2]] < [12, 6]:
        raise Refused(f"CUDA {torch.version.cuda} cannot detach its profiler safely; that needs 12.6")
    if os.environ.get("TEARDOWN_CUPTI", "1") != "1" or "DISABLE_CUPTI_LAZY_REINIT" in os.environ:
        raise Refused("torch or the job has ruled out detaching the profiler (TEARDOWN_CUPTI), so it would stay slower")


def _could_start_gpu(torch: Any) -> bool:
    if not (torch.version.cuda or torch.version.hip) or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    for driver in ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd"):  # NVIDIA's, WSL's and AMD's
        try:
            stat(driver)
        except OSError:
            reraise_if_the_jobs()
            continue
        return True
    return False

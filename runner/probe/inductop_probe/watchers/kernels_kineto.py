"""Drives Kineto, the library under torch.profiler, so that it prints nothing and leaves nothing behind.

torch.profiler itself is not used. It warns, waits for the GPU, and sends compiled code down slower paths.
"""

from __future__ import annotations

import os
import sys

from ..hooks import report_gap
from ..requests import Refused
from ..system import get_ident, held_lock, is_released, listdir, monotonic, reraise_if_the_jobs, sleep
from ..threads import start
from .kernels import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_GPU_WAIT_S = 3.0  # waiting this long costs the job little, since its GPU is working meanwhile
_SILENT = 100  # above each of Kineto's log levels
_DETACH_WAIT_S = 1.0
_DETACH_POLL_S = 0.002
_TEARDOWN = "TEARDOWN_CUPTI"
_THREADS = "/proc/self/task"
# CUPTI serves one user at a time, and to detach it takes it from all.
_VARIABLES_OF_PROFILERS = ("CUDA_INJECTION64_PATH", "NSYS_PROFILING_SESSION_ID", "KINETO_USE_DAEMON")
_MODULES_OF_PROFILERS = ("triton.profiler", "torch.profiler._cuspy", "cupti")

_putenv, _unsetenv = os.putenv, os.unsetenv  # unlike os.environ, they change nothing that the job's Python sees


def other_profiler() -> str | None:
    """What shows that another one may be at work in this process."""
    signs = [f"{name} is set" for name in _VARIABLES_OF_PROFILERS if name in os.environ]
    signs += [f"{name} is imported" for name in _MODULES_OF_PROFILERS if name in sys.modules]
    return signs[0] if signs else None


class Profiler:
    """It records operators. It is started, stopped and closed on the main thread.

    From another thread Kineto prints an error, and CUPTI can lose the main thread's kernels.
    """

    activities: tuple[str, ...] = ("CPU",)

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._calls = torch._C._autograd
        self._types = types = torch._C._profiler
        extras = (True, False, False, False, False)  # shapes, memory, stacks, FLOPs, modules
        self._config = types.ProfilerConfig(types.ProfilerState.KINETO, *extras, types._ExperimentalConfig())
        self._ctypes: Any = sys.modules["ctypes"]
        self._library = self._ctypes.CDLL(torch._C.__file__)  # a symbol is also looked for in what it links to
        try:
            self._log_level = self._ctypes.c_int.in_dll(self._library, "_ZN9libkineto6Logger14severityLevel_E")
        except ValueError:
            reraise_if_the_jobs()
            raise Refused("this torch's profiler cannot be kept from printing") from None
        self._usual_log_level: int | None = None
        self._started: float | None = None
        self._is_ours = False  # whether the thread's profiler, if it has one, is this one

    @property
    def was_started(self) -> bool:
        return self._usual_log_level is not None

    def start(self) -> None:
        if get_ident() != Watch.torch_thread:  # Kineto would print an error
            raise Refused("torch was not imported by the main thread")
        if not self._calls._profiler_enabled():
            self._enable()
        elif not self._is_ours:
            raise Refused("the job is running its own profiler")
        self._started = monotonic()

    def stop(self) -> tuple[Any, float]:
        """Kineto's result, and the seconds that it covers."""
        if not self._is_ours:
            raise Refused("a signal handler of the job's interrupted the profile")
        seconds = monotonic() - (self._started or 0)
        self._is_ours = False
        return self._calls._disable_profiler(), seconds

    def close(self) -> None:
        try:
            if self._is_ours and self._calls._profiler_enabled():  # a signal handler of the job's interrupted the start
                self.stop()
            self._let_go()
        finally:
            self._log_level.value = self._usual_log_level

    def _let_go(self) -> None:
        """Undoes what stays between windows."""

    def _enable(self) -> None:
        activities = {getattr(self._types.ProfilerActivity, name) for name in self.activities}
        # Not the job's own ranges, which may last for many steps. One that ends in a later window than it began in
        # writes into freed memory.
        scopes = {self._types.RecordScope.FUNCTION, self._types.RecordScope.BACKWARD_FUNCTION}
        self._silence()
        self._calls._prepare_profiler(self._config, activities)
        self._silence()  # the first such call sets the level
        self._is_ours = True  # set first: if a signal handler of the job's raises, the start is tried again
        self._calls._enable_profiler(self._config, activities, scopes)

    def _silence(self) -> None:
        if self._log_level.value != _SILENT:
            self._usual_log_level, self._log_level.value = self._log_level.value, _SILENT


class GpuProfiler(Profiler):
    """It also records kernels. It starts and stops while the GPU is idle, so that a window holds whole kernels."""

    activities = ("CPU", "CUDA")

    def __init__(self, torch: Any) -> None:
        super().__init__(torch)
        self._usual_teardown = os.environ.get(_TEARDOWN)
        self._stays_busy = False

    def start(self) -> None:
        if not self._wait_for_gpus():
            raise Refused(f"the GPU did not finish its queue within {_GPU_WAIT_S:.0f} s")
        super().start()

    def stop(self) -> tuple[Any, float]:
        self._wait_for_gpus()
        _putenv(_TEARDOWN, "0")  # CUPTI stays attached between windows, whatever this release's default
        return super().stop()

    def _let_go(self) -> None:
        try:
            if reason := self._why_not_detach():
                report_gap("the profiler", f"left attached, since {reason}; launches may stay slower")
            else:
                self._detach()
        finally:
            if self._usual_teardown is None:
                _unsetenv(_TEARDOWN)
            else:
                _putenv(_TEARDOWN, self._usual_teardown)

    def _why_not_detach(self) -> str | None:
        if Watch.has_graphs:  # one that has run under CUPTI can fail once CUPTI is finalised, even on CUDA 13
            return "the job uses CUDA graphs"
        if other_profiler() or self._calls._profiler_enabled():
            return "another profiler may be using it"
        return None if self._wait_for_gpus() else "the GPU did not finish its queue"

    def _wait_for_gpus(self) -> bool:
        """Whether they fell idle. Once they have not, the job is not held again.

        Another thread makes the calls, so that this one can give up: a queued kernel may need it to go on.
        """
        idle = held_lock()

        def synchronize() -> None:
            for device in range(self._torch._C._cuda_getDeviceCount()):
                if self._torch._C._cuda_hasPrimaryContext(device):
                    self._library.cudaSetDevice(device)
                    self._library.cudaDeviceSynchronize()
            idle.release()

        if not self._stays_busy:
            start("kernel profiles", synchronize)
            self._stays_busy = not is_released(idle, _GPU_WAIT_S)
        return not self._stays_busy

    def _detach(self) -> None:
        """Stopped with TEARDOWN_CUPTI=1, Kineto starts a thread that has the next CUDA call finalise CUPTI.

        We make that call, since an idle job would not, and then could not exit.
        """
        super().start()
        _putenv(_TEARDOWN, "1")
        threads = set(listdir(_THREADS))
        super().stop()
        waiting = set(listdir(_THREADS)) - threads
        deadline = monotonic() + _DETACH_WAIT_S
        while waiting.intersection(listdir(_THREADS)) and monotonic() < deadline:
            sleep(_DETACH_POLL_S)
            self._library.cudaGetDevice(self._ctypes.byref(self._ctypes.c_int()))

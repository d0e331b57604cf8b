"""Runs a function on the job's main thread, at a safe point: a moment when that thread is outside torch's machinery.

The thread gets here as a step ends, or through one of Python's pending calls, which run between two bytecodes like a
signal handler. Such a function may call C and the probe's own code, and nothing else: Dynamo may be watching.
"""

from __future__ import annotations

import sys
from _weakref import ref

from .records import ThisProcess
from .requests import Refused
from .system import (
    allocate_lock,
    get_ident,
    getpid,
    held_lock,
    is_released,
    monotonic,
    reraise_if_the_jobs,
    torch_folder,
)
from .threads import main_thread_id, pause
from .watchers.steps import at_step_end

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    Obstacle = Callable[[], "str | None"]  # why this moment will not do

_RETRY_S = 0.02
_BLOCKED_S = 0.5
# The parts of torch that only call operators, or the job's own code. The rest may be called from inside an operator.
_PLAIN_PARTS = (
    "amp/",
    "distributed/elastic/",
    "distributed/launch",
    "distributed/run.py",
    "multiprocessing/",
    "nn/",
    "optim/",
    "testing/",
    "utils/_contextlib.py",
    "utils/data/",
)


def is_in_backward() -> bool:
    return sys.modules["torch"]._C._current_graph_task_id() != -1


def torch_at_work() -> str | None:
    """On the main thread: why this is no safe point, or None if it is one."""
    torch: Any = sys.modules["torch"]
    if under_way := list(ThisProcess.under_way.values()):
        return f"the job is {under_way[0]}"
    if frame := _outermost_torch_call(torch_folder()):
        _try_again_after(frame)
    if torch._C._get_tracing_state() is not None:
        return "the job stays inside torch.jit.trace"
    if torch._C._len_torch_dispatch_stack():
        return "the job stays inside a dispatch mode, such as FlopCounterMode"
    if is_in_backward():
        return "the job stays inside a backward pass"
    if frame:
        return f"the job stays inside torch, in {frame.f_code.co_name}()"
    saved_tensor_hooks = getattr(torch._C._autograd, "_top_saved_tensors_default_hooks", None)  # not in torch 2.5
    if saved_tensor_hooks and saved_tensor_hooks(True):
        return "the job stays under hooks on saved tensors"
    return None


def _outermost_torch_call(folder: str) -> FrameType | None:
    found, frame = None, sys._getframe().f_back  # pyright: ignore[reportPrivateUsage]
    while frame:
        path = frame.f_code.co_filename
        is_torchs = path.startswith(folder) and not path.startswith(_PLAIN_PARTS, len(folder))
        if is_torchs or frame.f_code.co_name == "__torch_dispatch__":
            found = frame
        frame = frame.f_back
    return found


class NoSafePoint(Refused):
    def __init__(self, reason: str | None) -> None:
        super().__init__(reason or "the main thread is busy in one long call")
        self.is_blocked = reason is None


class MainThreadCall:
    """Work that the main thread does once, at the first moment when it is due and nothing is in the way.

    If a signal handler of the job's raises meanwhile, the work is begun again at the next such moment.
    """

    def __init__(
        self, work: Callable[[], Any], obstacle: Obstacle = torch_at_work, is_due: Callable[[], bool] = lambda: True
    ) -> None:
        self._work, self._obstacle, self._is_due = work, obstacle, is_due
        self._pid = getpid()
        self._result: Any = None
        self._error: Exception | None = None
        self._last_try: tuple[float, str | None] = 0.0, None  # when, and what was in the way
        self._is_open = True
        self._turn = allocate_lock()  # held by the main thread to run it, or by the sender to call it off
        self._done = held_lock()
        _calls.append(self)
        at_step_end("safe points", _RUNNER.try_calls)

    def wait(self, seconds: float) -> bool:
        """Whether it has been run. The sender calls this again and again, since each call has the main thread try."""
        if self._is_open and self._is_due():
            _wake_main_thread()
        return is_released(self._done, seconds)

    def result(self, within_s: float) -> Any:
        """What it returned. If it has not begun in that time, it is called off."""
        deadline = monotonic() + within_s
        while not self.wait(_RETRY_S) and monotonic() < deadline and pause(0):
            pass
        with self._turn:
            self._is_open = False
        _calls.remove(self)
        if self._error:
            raise self._error
        if not is_released(self._done, 0):
            tried, reason = self._last_try
            raise NoSafePoint(reason if monotonic() - tried < _BLOCKED_S else None)
        return self._result

    def try_here(self) -> None:
        if self._pid != getpid() or not self._is_due():
            return
        with self._turn:
            if not self._is_open:
                return
            try:
                reason = self._obstacle()
                self._last_try = monotonic(), reason
                if reason:
                    return
                self._result = self._work()
            except Exception as error:
                reraise_if_the_jobs()
                # Its frames would keep the job's objects alive, as would an exception that the job is handling.
                error.__context__ = None
                self._error = error.with_traceback(None)
            self._is_open = False
            self._done.release()


class _Runner:
    """Python's pending calls must be C functions, so ours is `PyObject_IsTrue`, which calls this `__bool__`.

    A ctypes callback in its place would swallow a KeyboardInterrupt.
    """

    due_in: int | None = None  # the process in which a call is pending; Python has room for only a few
    running_in: int | None = None
    marked_frame: Any = None  # a weak reference whose callback makes a pending call

    def __bool__(self) -> bool:
        self.due_in = None
        self.try_calls()
        return False

    def try_calls(self, *_: Any) -> None:
        if not _calls or self.running_in == getpid() or get_ident() != main_thread_id():
            return
        try:
            self.running_in = getpid()
            for call in list(_calls):
                call.try_here()
        finally:
            self.running_in = None


def _wake_main_thread() -> None:
    if _RUNNER.due_in != getpid():
        _RUNNER.due_in = getpid()
        if _pending_call_maker()(None) != 0:
            _RUNNER.due_in = None


def _try_again_after(frame: FrameType) -> None:
    """A loop round a compiled model is outside torch for microseconds at a time, which retries would seldom hit.

    So the frame is given an object that is freed with it when the call returns, and that makes the next pending call.
    """

    def mark(*_: Any) -> None:
        """As a frame's trace function, it is called only under a debugger."""

    if frame.f_trace is None:
        frame.f_trace = mark
        _RUNNER.marked_frame = ref(mark, _pending_call_maker())


def _pending_call_maker() -> Any:
    """A function of one argument, which it ignores. It is all C, so that it can be a weak reference's callback.

    The pending call would run inside a callback that was written in Python, and that would swallow an exception.
    """
    ctypes: Any = sys.modules["ctypes"]  # torch has imported both modules
    api = ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.py_object, ctypes.py_object)
    return sys.modules["functools"].partial(signature(("Py_AddPendingCall", api)), api["PyObject_IsTrue"], _RUNNER)


_calls: list[MainThreadCall] = []
_RUNNER = _Runner()

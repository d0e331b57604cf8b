"""Whether the GPU's queue is empty, asked of the driver without disturbing a CUDA graph capture.

A query from a thread in relaxed capture mode is harmless to torch's captures, as long as it is of the default stream.
It does break another library's capture on a blocking stream. `cuStreamIsCapturing` sees such a capture harmlessly,
but one can begin between the two calls. So a process that may make one is never queried.
"""

from __future__ import annotations

import sys

from ..records import RUN, decode
from ..system import monotonic, read, reraise_if_the_jobs, stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CAPTURING_LIBRARIES = ("cupy", "warp", "jax", "numba", "tensorrt", "pycuda")
_LOOKS_BEFORE_FIRST_QUERY = 25
_LONGEST_LOOK_S = 0.002  # after a longer one, what it saw may no longer hold

_SUCCESS, _NOT_READY = 0, 600
_RELAXED_CAPTURE_MODE = 2

_BUSY_PERCENT = 93
_RECORDER_TAIL_BYTES = 4096


def card_idles() -> bool:
    """By the recorder's latest look at the GPUs that hold memory of the job's."""
    path = f"{RUN}/records/recorder.jsonl"
    try:
        tail = read(path, max(0, stat(path).st_size - _RECORDER_TAIL_BYTES))
    except OSError:
        reraise_if_the_jobs()
        return False
    latest = tail[tail.rfind(b'{"kind":"sample"') :].partition(b"\n")[0]
    gpus = [gpu for sample in decode(latest) for gpu in sample["gpus"]]
    return any(own != 0 and busy is not None and busy < _BUSY_PERCENT for _, own, busy, *_ in gpus)


class GpuQueue:
    """Only one thread may use it, since the capture mode and the current context belong to the thread."""

    def __init__(self, torch: Any) -> None:
        self.refusal = "that is not supported on ROCm" if torch.version.hip else None  # why it is never queried
        self._torch = torch
        self._ctypes: Any = sys.modules["ctypes"]  # torch has imported it
        self._driver: Any = None
        self._contexts: list[Any] = []
        self._current: Any = None
        self._looks = 0

    def is_empty(self) -> bool | None:
        """On every device that the process uses. None if that cannot be known now."""
        if not self.refusal and not sys.modules.keys().isdisjoint(_CAPTURING_LIBRARIES):
            library = next(name for name in _CAPTURING_LIBRARIES if name in sys.modules)
            self.refusal = f"that could break a graph capture by {library}"
        if not self.refusal and not self._contexts and self._torch.cuda.is_initialized():
            self._attach()
        if self.refusal or not self._contexts:
            return None
        self._looks += 1
        answers = [self._ask(context) for context in self._contexts]
        return None if None in answers else all(answers)

    def _attach(self) -> None:
        """Shares the contexts that the job has made, and makes none."""
        ctypes = self._ctypes
        driver = self._driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(ctypes.c_int(_RELAXED_CAPTURE_MODE))) != _SUCCESS:
            self.refusal = "the driver refused a relaxed capture mode"
            return
        count, device, flags, is_active = (ctypes.c_int() for _ in range(4))
        driver.cuDeviceGetCount(ctypes.byref(count))
        for index in range(count.value):
            context = ctypes.c_void_p()
            driver.cuDeviceGet(ctypes.byref(device), index)
            has_state = driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(is_active))
            if has_state == _SUCCESS and is_active:
                driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
                self._contexts.append(context)

    def _ask(self, context: Any) -> bool | None:
        driver, capture_status = self._driver, self._ctypes.c_int()
        if context is not self._current:
            driver.cuCtxSetCurrent(context)
            self._current = context
        began = monotonic()
        if driver.cuStreamIsCapturing(None, self._ctypes.byref(capture_status)) != _SUCCESS or capture_status:
            self.refusal = "that could break a graph capture of the job's"
        if self.refusal or self._looks <= _LOOKS_BEFORE_FIRST_QUERY or monotonic() - began > _LONGEST_LOOK_S:
            return None
        status = driver.cuStreamQuery(None)
        if status not in (_SUCCESS, _NOT_READY):
            self.refusal = f"the driver answered with error {status}"
            return None
        return status == _SUCCESS

"""Reads the GPUs through NVML. A figure that the driver withholds is None, never zero."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from importlib import import_module
from itertools import takewhile
from typing import Any

from ...model.job import Gpu, GpuSample

# Below this, memory in use with no process listed is the driver's own, not that of processes hidden from us.
_IDLE_BYTES = 128 << 20
# The bits of nvmlClocksEventReasons that slow a working card. The others mean idleness or a chosen clock.
_THROTTLES = {0x04: "power cap", 0x20 | 0x40: "thermal", 0x80: "power brake"}
_HARDWARE_SLOWDOWN = 0x08  # also set with the hardware's thermal and power brake bits, which say why
# Older drivers have only the second of each pair, and CUDA 14 has only the first.
_TEMPERATURE = ("nvmlDeviceGetTemperatureV", "nvmlDeviceGetTemperature")
_CLOCK_REASONS = ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")


class GpuSampler:
    """Samples this machine's GPUs, or those that `visible`, a value of CUDA_VISIBLE_DEVICES, selects."""

    def __init__(self, visible: str | None = None) -> None:
        self.gpus: list[Gpu] = []
        self.unavailable: str | None = None
        self._handles: list[tuple[Any, Any]] = []  # of each GPU, and of its card: they differ under MIG
        self._nvml: Any = import_module("pynvml")  # untyped, and slow enough to import that it waits until here
        try:
            self._nvml.nvmlInit()
        except self._nvml.NVMLError as error:
            missing = (self._nvml.NVML_ERROR_LIBRARY_NOT_FOUND, self._nvml.NVML_ERROR_DRIVER_NOT_LOADED)
            self.unavailable = "no NVIDIA driver" if error.value in missing else f"NVML: {error}"
            return
        devices = list(self._devices())
        handles = {gpu.uuid: pair for gpu, pair in devices}
        self.gpus = visible_gpus([gpu for gpu, _ in devices], visible)
        self._handles = [handles[gpu.uuid] for gpu in self.gpus]
        if not self.gpus:
            self.unavailable = "CUDA_VISIBLE_DEVICES selects no GPU" if devices else "no NVIDIA GPU"

    def sample(self, pids: Collection[int] | None = None) -> None:
        """Append a sample to each GPU; with `pids`, also of what those processes hold."""
        now = time.time()
        for gpu, (handle, card) in zip(self.gpus, self._handles, strict=True):
            used, _ = self._memory(handle)
            own = None if pids is None else self._own(handle, pids, used)
            rates = self._ask(self._nvml.nvmlDeviceGetUtilizationRates, handle)
            gpu.samples.append(GpuSample(now, used, own, rates.gpu if rates else None, *self._condition(card)))

    def memory_by_process(self) -> dict[int, int]:
        """Bytes by pid, over all of the GPUs."""
        held: Counter[int] = Counter()
        for handle, _ in self._handles:
            for process in self._ask(self._nvml.nvmlDeviceGetComputeRunningProcesses, handle) or ():
                held[process.pid] += process.usedGpuMemory or 0
        return dict(held)

    def close(self) -> None:
        self._ask(self._nvml.nvmlShutdown)

    def _ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (self._nvml.NVMLError, UnicodeDecodeError):
            return None

    def _ask_by_any_name(self, names: tuple[str, ...], *arguments: Any) -> Any:
        answers = (self._ask(getattr(self._nvml, name), *arguments) for name in names if hasattr(self._nvml, name))
        return next((answer for answer in answers if answer is not None), None)

    def _devices(self) -> Iterator[tuple[Gpu, tuple[Any, Any]]]:
        nvml = self._nvml
        for index in range(self._ask(nvml.nvmlDeviceGetCount) or 0):
            if (card := self._ask(nvml.nvmlDeviceGetHandleByIndex, index)) is None:
                continue
            major_minor = self._ask(nvml.nvmlDeviceGetCudaComputeCapability, card)
            capability = major_minor[0] * 10 + major_minor[1] if major_minor else None
            for handle in self._mig_slices(card) or [card]:
                uuid = self._ask(nvml.nvmlDeviceGetUUID, handle) or f"GPU-{index}"
                name = self._ask(nvml.nvmlDeviceGetName, handle) or "NVIDIA GPU"
                card_uuid = None if handle is card else self._ask(nvml.nvmlDeviceGetUUID, card)
                yield Gpu(uuid, index, name, self._memory(handle)[1], capability, card_uuid=card_uuid), (handle, card)

    def _condition(self, card: Any) -> tuple[int | None, int | None, int | None, tuple[str, ...]]:
        """Watts drawn, the limit on them, degrees Celsius, and what holds the clocks down."""
        nvml = self._nvml
        power = self._ask(nvml.nvmlDeviceGetPowerUsage, card)
        limit = self._ask(nvml.nvmlDeviceGetEnforcedPowerLimit, card)
        celsius = self._ask_by_any_name(_TEMPERATURE, card, nvml.NVML_TEMPERATURE_GPU)
        reasons = self._ask_by_any_name(_CLOCK_REASONS, card) or 0
        throttles = tuple(name for bits, name in _THROTTLES.items() if reasons & bits)
        if reasons & _HARDWARE_SLOWDOWN and not throttles:
            throttles = ("hardware",)
        return _watts(power), _watts(limit), celsius, throttles

    def _mig_slices(self, card: Any) -> list[Any]:
        """Under MIG the card itself tells an ordinary user nothing."""
        nvml = self._nvml
        mode = self._ask(nvml.nvmlDeviceGetMigMode, card)
        if not mode or mode[0] != nvml.NVML_DEVICE_MIG_ENABLE:
            return []
        slots = range(self._ask(nvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0)
        handles = (self._ask(nvml.nvmlDeviceGetMigDeviceHandleByIndex, card, slot) for slot in slots)
        return [handle for handle in handles if handle is not None]

    def _memory(self, handle: Any) -> tuple[int | None, int | None]:
        """Bytes used, and bytes that programs can use in all: the capacity that torch's OOM message gives."""
        nvml = self._nvml
        memory = self._ask(nvml.nvmlDeviceGetMemoryInfo, handle, nvml.nvmlMemory_v2)
        memory = memory or self._ask(nvml.nvmlDeviceGetMemoryInfo, handle)
        if memory is None or not memory.total:  # unified memory: the GPU has none of its own
            return None, None
        return memory.used, memory.total - getattr(memory, "reserved", 0)

    def _own(self, handle: Any, pids: Collection[int], used: int | None) -> int | None:
        from psutil import pid_exists

        processes = self._ask(self._nvml.nvmlDeviceGetComputeRunningProcesses, handle)
        if processes is None:
            return None
        if ours := [process.usedGpuMemory for process in processes if process.pid in pids]:
            return None if None in ours else sum(ours)
        # In a container NVML lists the host's PIDs, or none. Then any of the memory may be the job's.
        strangers = processes and all(process.pid > 1 and pid_exists(process.pid) for process in processes)
        return 0 if strangers or (used is not None and used < _IDLE_BYTES) else None


def _watts(milliwatts: int | None) -> int | None:
    return None if milliwatts is None else round(milliwatts / 1000)


def visible_gpus(gpus: list[Gpu], visible: str | None) -> list[Gpu]:
    """As CUDA reads its variable: indices or the starts of UUIDs, up to the first that names no GPU."""
    if visible is None:
        return gpus
    words = [word.strip() for word in visible.split(",")]
    # CUDA numbers the fastest card first, so among unlike cards an index does not tell which one is meant.
    if words[0].isdecimal() and len({gpu.name for gpu in gpus}) > 1:
        return gpus

    def named(word: str) -> list[Gpu]:
        if word.isdecimal():
            return [gpu for gpu in gpus if gpu.index == int(word)]
        return [gpu for gpu in gpus if word and gpu.uuid.startswith(word)]

    return list({gpu.uuid: gpu for found in takewhile(bool, map(named, words)) for gpu in found}.values())

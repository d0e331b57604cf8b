"""What ran on a device during a profile that the user asked for."""

from dataclasses import dataclass
from typing import NamedTuple

from .requests import Answer


class KernelSource(NamedTuple):
    """Where Inductor wrote a kernel. Its text is kept too, since the cache may be emptied or on another node."""

    path: str
    line: int
    code: list[str]  # from that line on; only for the longest kernels


class KernelTime(NamedTuple):
    name: str  # as torch.profiler gives it
    calls: int
    seconds: float  # of all its calls; for a CPU operator, without the operators that it called
    source: KernelSource | None = None


@dataclass(slots=True)
class Profile(Answer):
    """One process, on one device."""

    subject = "kernels"

    device: str  # "cuda:0", or "cpu"
    seconds: float  # how long the device was watched
    busy_s: float  # how much of that at least one kernel was running
    kernels: list[KernelTime]  # the longest first
    graph_launches: int = 0  # of CUDA graphs

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def kernel_s(self) -> float:
        """More than `busy_s` where streams overlap."""
        return sum(kernel.seconds for kernel in self.kernels)

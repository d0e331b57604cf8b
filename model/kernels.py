"""What ran on a device during a profile that the user asked for, and what the probe sees of the job's setup."""

from dataclasses import dataclass
from typing import NamedTuple

from .incidents import Frame
from .requests import Answer


class KernelSource(NamedTuple):
    """Where Inductor wrote a kernel. Its text is kept too, since the cache may be emptied or on another node."""

    path: str
    line: int
    code: list[str]  # from that line on; only for the longest kernels
    namesakes: int = 1  # how many different kernels have this name; the source is the newest one's


class KernelUse(NamedTuple):
    """A kernel's calls for one operator, on inputs of one shape."""

    calls: int
    seconds: float
    op_calls: int = 0  # the operator's calls in which this was the longest kernel, so that each counts once
    op: str = ""  # "aten::mm"; empty where it is not known, as in a CUDA graph
    tensors: tuple[tuple[tuple[int, ...], str], ...] = ()  # the shape and dtype of each input
    within: str = ""  # the operator that Python called, or the node of the backward pass
    in_optimizer: bool = False
    stacks: tuple[tuple[Frame, ...], ...] = ()  # where such calls were seen; for a backward pass, the forward ones


class KernelTime(NamedTuple):
    name: str  # as torch.profiler gives it
    calls: int
    seconds: float  # of all its calls; for a CPU operator, without the operators that it called
    source: KernelSource | None = None
    uses: tuple[KernelUse, ...] = ()  # the longest first; they may add up to less


@dataclass(slots=True)
class Profile(Answer):
    """One process, on one device."""

    subject = "kernels"

    device: str  # "cuda:0", or "cpu"
    seconds: float  # how long the device was watched
    busy_s: float  # how much of that at least one kernel was running
    kernels: list[KernelTime]  # the longest first
    graph_launches: int = 0  # of CUDA graphs
    steps: int = 0  # how many whole steps it holds, or 0
    typical_step_s: float | None = None  # before the profile, since the profiler slows a step's launches

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def kernel_s(self) -> float:
        """More than `busy_s` where streams overlap."""
        return sum(kernel.seconds for kernel in self.kernels)


@dataclass(slots=True)
class Setup:
    """How one process trains."""

    optimizer: str = ""  # its class
    can_fuse: bool = False  # it is torch's, and takes fused=True
    fused: bool = False
    one_at_a_time: bool = False  # it was given foreach=False
    optimizer_frames: tuple[Frame, ...] = ()
    float32_layers: int = 0  # how often a wide linear layer was seen to run in float32
    lower_precision_layers: int = 0
    float32_frames: tuple[Frame, ...] = ()
    eager_attention_frames: tuple[Frame, ...] = ()

"""A matmul's TFLOP/s, and its share of what the card can attain at that shape and dtype."""

from typing import Literal, NamedTuple

from ...model.autotune import Choice, Table, Tuning
from .cards import Card, Precision
from .matmuls import Matmul, matmul_of

_PRECISIONS: dict[str, Precision] = {
    "torch.float32": "fp32",
    "torch.float16": "fp16",
    "torch.bfloat16": "bf16",
    "torch.float8": "fp8",
    "torch.int8": "int8",
    "torch.float4": "fp4",
}
# A card can boost somewhat past its published peak. Far past it, the kernel did other work than we take it to.
MOST_CREDIBLE_SHARE = 1.25


class Peak(NamedTuple):
    teraflops: float
    bound: Literal["compute", "memory"]
    precision: Precision


class Throughput(NamedTuple):
    teraflops: float
    assumed: bool
    peak: Peak | None = None

    @property
    def share(self) -> float | None:
        return self.teraflops / self.peak.teraflops if self.peak else None


def throughput(result: Table | Tuning, choice: Choice | None, card: Card | None = None) -> Throughput | None:
    matmul = matmul_of(result)
    if not (matmul and matmul.flops and choice and choice.ms):
        return None
    teraflops = _teraflops(matmul, choice.ms)
    peak = _peak(result, matmul, card) if card else None
    if peak and teraflops > MOST_CREDIBLE_SHARE * peak.teraflops:
        return None if matmul.assumed else Throughput(teraflops, assumed=False)
    return Throughput(teraflops, matmul.assumed, peak)


def _teraflops(matmul: Matmul, ms: float) -> float:
    return matmul.flops / (ms * 1e9)


def precision_of(matmul: Matmul) -> Precision | None:
    return _PRECISIONS.get(matmul.dtype.partition("_")[0])


def _peak(result: Table | Tuning, matmul: Matmul, card: Card) -> Peak | None:
    precision = precision_of(matmul)
    if precision == "fp32" and "tf32" in card.teraflops and _uses_tf32(result, matmul, card):
        precision = "tf32"
    return None if _ran_on_cpu(result) else peak_at(precision, matmul, card)


def peak_at(precision: Precision | None, matmul: Matmul, card: Card) -> Peak | None:
    if precision is None or precision not in card.teraflops or not matmul.traffic:
        return None
    by_memory = matmul.flops / matmul.traffic * card.gigabytes_a_second / 1000
    if by_memory < card.teraflops[precision]:
        return Peak(by_memory, "memory", precision)
    return Peak(card.teraflops[precision], "compute", precision)


def _uses_tf32(result: Table | Tuning, matmul: Matmul, card: Card) -> bool:
    if isinstance(result, Tuning):
        return True  # the default of tl.dot
    if any("ALLOW_TF32=True" in choice.config for choice in result.choices):
        return True
    fastest = result.choices[0].ms if result.choices else None
    return bool(fastest and _teraflops(matmul, fastest) > card.teraflops["fp32"])


def _ran_on_cpu(result: Table | Tuning) -> bool:
    return isinstance(result, Table) and any(choice.backend == "C++" for choice in result.choices)

"""The work of a matmul: its sizes, its operations, and the bytes that it has to move."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from ...model.autotune import Table, Tuning
from ...model.config import matmul_blocks

# Where the pairs of matrices are among each op's inputs. A bias comes before them, and scales after.
_PAIRS = {
    "mm": (0,),
    "int_mm": (0,),
    "scaled_mm": (0,),
    "bmm": (0,),
    "mm_plus_mm": (0, 2),
    "addmm": (1,),
    "baddbmm": (1,),
}
_BITS = re.compile(r"\d+")
_STRIDES = re.compile(r"\[([^\[\]]*)\]")
_DTYPE_IN_KEY = re.compile(r"(?:, )?'(torch\.\w+)'")


class Matmul(NamedTuple):
    batch: int | None
    m: int
    n: int
    k: int
    flops: int
    dtype: str  # the one that it multiplies in, or "" if unknown
    traffic: int | None  # bytes, if each input is read once and the result is written once
    assumed: bool = False  # it is only taken for a matmul, from its key


def is_matmul_op(op: str) -> bool:
    return op in _PAIRS


def matmul_of(result: Table | Tuning) -> Matmul | None:
    if isinstance(result, Table):
        return matmul_of_shapes(result.op, result.shapes, result.dtypes, result.strides)
    if result.tuner != "triton":
        return None
    return _of_key(result.key, result.key_names, bool(matmul_blocks(result.config)))


def layout_of(table: Table) -> str:
    """`NT`: a letter for each matrix, N if it is stored by rows and T if by columns. Empty if unknown."""
    if table.op not in _PAIRS:
        return ""
    first = _PAIRS[table.op][0]
    strides = _strides(table.strides)[first : first + 2]
    return "".join("N" if each[-1] == "1" else "T" for each in strides)


def split_key(key: str) -> tuple[str, list[str]]:
    """A Triton key's own values, and the dtypes of the tensor arguments, which Triton appends."""
    return _DTYPE_IN_KEY.sub("", key).strip("(, )"), _DTYPE_IN_KEY.findall(key)


def element_bytes(dtype: str) -> int | None:
    """A packed pair of FP4 values counts as one element, as it does in torch's shapes."""
    bits = _BITS.search(dtype[:40])
    return max(1, int(bits[0]) // 8) if bits else None


@lru_cache(maxsize=4096)
def matmul_of_shapes(op: str, shapes: str, dtypes: str, strides: str = "") -> Matmul | None:
    if op not in _PAIRS:
        return None
    inputs, types = [_sizes(shape) for shape in shapes.split(", ")], dtypes.split(", ")
    pairs = [inputs[first : first + 2] for first in _PAIRS[op]]
    if not all(map(_can_multiply, pairs)):
        return None
    left, right = pairs[0]
    first = _PAIRS[op][0]
    dtype = max(types[first : first + 2], key=lambda name: element_bytes(name) or 0, default="")
    packing = 2 if "float4" in dtype else 1  # FP4 holds two values in each element along K
    flops = sum(2 * math.prod(a) * b[-1] * packing for a, b in pairs)
    read = _bytes_read(inputs, types, _strides(strides))
    traffic = read + math.prod(left[:-1]) * right[-1] * _result_bytes(dtype) if read else None
    batch = left[0] if len(left) == 3 else None
    return Matmul(batch, left[-2], right[-1], left[-1] * packing, flops, dtype, traffic)


def _sizes(shape: str) -> list[int]:
    """Empty for a scalar, and where a size is symbolic."""
    sizes = shape.split("x")
    return [int(size) for size in sizes] if all(size.isdecimal() and len(size) < 16 for size in sizes) else []


def _strides(strides: str) -> list[list[str]]:
    return [each.split(", ") for each in _STRIDES.findall(strides)]


def _can_multiply(pair: list[list[int]]) -> bool:
    if len(pair) != 2:
        return False
    left, right = pair
    return len(left) == len(right) and len(left) in (2, 3) and left[-1] == right[-2]


def _bytes_read(inputs: list[list[int]], dtypes: list[str], strides: list[list[str]]) -> int | None:
    if len(dtypes) != len(inputs):
        return None
    total = 0
    for position, (sizes, dtype) in enumerate(zip(inputs, dtypes, strict=True)):
        steps = strides[position] if position < len(strides) else []
        broadcast = {axis for axis, step in enumerate(steps) if step == "0"}
        elements = math.prod(size for axis, size in enumerate(sizes[:8]) if axis not in broadcast)
        total += elements * (element_bytes(dtype) or 0)
    return total


def _result_bytes(dtype: str) -> int:
    """A table does not print its result's dtype: int8 gives int32, and FP8 or FP4 nearly always 16 bits."""
    if "int8" in dtype:
        return 4
    return max(2, element_bytes(dtype) or 0)


@lru_cache(maxsize=4096)
def _of_key(key: str, names: tuple[str, ...], has_matmul_blocks: bool) -> Matmul | None:
    text, dtypes = split_key(key)
    values = text.split(", ")
    if not names and has_matmul_blocks and len(values) == 3:
        names = ("M", "N", "K")  # a log prints no names
    if len(names) != len(values):
        return None
    sizes = [(name.upper(), value) for name, value in zip(names, values, strict=True) if value.isdecimal()]
    # Any other number in the key, such as a batch, may multiply the work.
    if sorted(name for name, _ in sizes) != ["K", "M", "N"] or any(len(value) > 15 for _, value in sizes):
        return None
    k, m, n = (int(value) for _, value in sorted(sizes))
    widths = [element_bytes(dtype) or 0 for dtype in dtypes[:3]]
    traffic = m * k * widths[0] + k * n * widths[1] + m * n * widths[2] if len(widths) == 3 else None
    return Matmul(None, m, n, k, 2 * m * n * k, dtypes[0] if dtypes else "", traffic, assumed=True)

"""An autotuned Triton matmul. Its last config needs more shared memory than any GPU has."""

# A kernel is Triton's language rather than Python, and no type checker understands it.
# pyright: standard, reportInvalidTypeForm=false, reportIndexIssue=false, reportCallIssue=false

import torch
import triton
import triton.language as tl

CONFIGS = [
    triton.Config({"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k}, num_stages=stages, num_warps=warps)
    for m, n, k, stages, warps in [
        (32, 32, 32, 2, 2),
        (64, 64, 32, 3, 4),
        (64, 128, 64, 4, 4),
        (128, 128, 64, 3, 8),
        (128, 256, 64, 3, 8),
        (128, 256, 128, 4, 8),
    ]
]


@triton.autotune(CONFIGS, key=["size"])
@triton.jit
def matmul_kernel(a, b, c, size, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    columns = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, size, BLOCK_K):
        inner = start + tl.arange(0, BLOCK_K)
        total += tl.dot(tl.load(a + rows * size + inner[None, :]), tl.load(b + inner[:, None] * size + columns))
    tl.store(c + rows * size + columns, total.to(tl.float16))


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """For square float16 matrices whose size is a multiple of 256."""
    c, size = torch.empty_like(a), len(a)
    matmul_kernel[lambda config: (size // config["BLOCK_M"], size // config["BLOCK_N"])](a, b, c, size)
    return c

"""Tunes a kernel, compiles and trains a small model, then tests them. One test runs out of memory on purpose."""

# pyright: standard
# ruff: noqa: E402

print("Loading PyTorch", flush=True)

import time
import unittest
from importlib.util import find_spec

import torch
from torch import nn

ON_GPU = torch.cuda.is_available() and find_spec("triton") is not None
DEVICE, DTYPE = ("cuda", torch.float16) if ON_GPU else ("cpu", torch.float32)
BATCH, TOKENS, WIDTH = (16, 512, 1024) if ON_GPU else (4, 64, 64)


class Block(nn.Module):
    """Attention, and on a GPU a feed-forward layer."""

    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(WIDTH))
        feed_forward = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        self.feed_forward = feed_forward if ON_GPU else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        weights = torch.softmax(x @ x.transpose(1, 2) / WIDTH, dim=-1)
        return self.feed_forward(weights @ x) * self.scale


def tokens() -> torch.Tensor:
    return torch.randn(BATCH, TOKENS, WIDTH, device=DEVICE, dtype=DTYPE)


def triton_error(size: int) -> float:
    from kernels import matmul  # pyright: ignore[reportMissingImports]

    a, b = torch.randn(2, size, size, device=DEVICE, dtype=DTYPE) / size**0.5
    return (matmul(a, b) - a @ b).abs().max().item()


def train() -> None:
    optimizer = torch.optim.SGD(block.parameters(), lr=0.5)
    for step in range(1, 41):
        x = tokens()
        loss = (compiled(x) - x).float().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 5 == 0:
            print(f"step {step} loss {loss.item():.4f}")
        time.sleep(0.05)


class BlockTest(unittest.TestCase):
    def tearDown(self) -> None:
        time.sleep(0.4)  # slow enough to watch

    def test_compiled_matches_eager(self) -> None:
        x = tokens()
        torch.testing.assert_close(compiled(x), block(x), atol=0.02, rtol=0.02)

    def test_gradients_are_finite(self) -> None:
        compiled(tokens()).float().mean().backward()
        self.assertTrue(all(each.grad is not None and each.grad.isfinite().all() for each in block.parameters()))

    @unittest.skipUnless(ON_GPU, "needs a GPU")
    def test_kernel_matches_torch(self) -> None:
        self.assertLess(triton_error(1024), 0.01)

    def test_long_evaluation(self) -> None:
        """Keeps every step's output, then has no room to join them."""
        if ON_GPU:
            # It holds three fifths of what is free and then asks for as much again, so the card is never full.
            steps, outputs = 140, []
            step_bytes = torch.cuda.mem_get_info()[0] * 3 // 5 // steps
            for _ in range(steps):
                outputs.append(torch.zeros(step_bytes, dtype=torch.uint8, device=DEVICE))
                compiled(tokens())
                time.sleep(0.1)
            torch.cat(outputs)
        else:
            torch.empty(1 << 60, dtype=torch.uint8)

    def test_output_shape(self) -> None:
        self.assertEqual(compiled(tokens()).shape, (BATCH, TOKENS, WIDTH))

    @unittest.skipUnless(torch.cuda.device_count() > 1, "needs two GPUs")
    def test_second_gpu(self) -> None:
        self.assertEqual(torch.ones(2, device="cuda:1").sum().item(), 2)


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name() if ON_GPU else 'the CPU'}")
    if ON_GPU:
        for size in (1024, 4096):
            print(f"Triton matmul at {size}: largest error {triton_error(size):.1e}")
    print("Compiling the model with max-autotune")
    block = Block().to(DEVICE, DTYPE)
    if ON_GPU:
        compiled = torch.compile(block, mode="max-autotune-no-cudagraphs")
    else:  # where its C++ template wins, torch 2.13 fails to fuse this model's next op into it
        compiled = torch.compile(block, options={"max_autotune": True, "epilogue_fusion": False})
    train()
    unittest.main(verbosity=2)

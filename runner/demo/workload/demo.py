"""Tunes a kernel, compiles and trains a small model, then tests them. It stalls, leaks and fails on purpose."""

# pyright: standard
# ruff: noqa: E402

print("Loading PyTorch", flush=True)

import tempfile
import time
import unittest
from importlib.util import find_spec

import torch
from torch import nn
from torch.nn import functional

ON_GPU = torch.cuda.is_available() and find_spec("triton") is not None
DEVICE, DTYPE = ("cuda", torch.bfloat16) if ON_GPU else ("cpu", torch.float32)
BATCH, TOKENS, WIDTH, LAYERS, WORDS = (32, 512, 1024, 6, 1024) if ON_GPU else (4, 32, 64, 2, 64)
STEPS, WARM_UP_STEPS, STEPS_A_CHECKPOINT = 1500, 60, 150


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: torch.Tensor, dropout: float) -> torch.Tensor:
        normed = self.norm(x)
        if ON_GPU:
            heads = normed.unflatten(-1, (-1, 64)).transpose(1, 2)
            mixed = functional.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).flatten(2)
        else:  # batched matmuls are what Inductor tunes on a CPU
            mixed = torch.softmax(normed @ normed.mT / WIDTH, dim=-1) @ normed
        return x + functional.dropout(self.down(functional.gelu(self.up(mixed))), dropout)


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens: torch.Tensor, dropout: float = 0.0) -> torch.Tensor:
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, dropout)
        return self.head(x)


def batch() -> tuple[torch.Tensor, torch.Tensor]:
    """Each word has one right answer, and a tenth of the labels are noise."""
    tokens, noise = torch.randint(WORDS, (2, BATCH, TOKENS), device=DEVICE)
    return tokens, torch.where(torch.rand(tokens.shape, device=DEVICE) < 0.1, noise, (tokens * 7 + 1) % WORDS)


def kernel_and_torch(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    from kernels import matmul  # pyright: ignore[reportMissingImports]

    a, b = torch.randn(2, size, size, device=DEVICE, dtype=torch.float16) / size**0.25
    return matmul(a, b), a.float() @ b.float()


def train() -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5 if ON_GPU else 2e-4, fused=ON_GPU)
    for step in range(1, STEPS + 1):
        tokens, labels = batch()
        with torch.autocast(DEVICE, DTYPE, enabled=ON_GPU):
            logits = model(tokens, dropout=0.0 if step <= WARM_UP_STEPS else 0.1)  # a new number, so a recompile
            loss = functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
        optimizer.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        predictions.append(logits.detach())  # the leak
        if step % STEPS_A_CHECKPOINT == 0:
            with tempfile.TemporaryFile() as checkpoint:
                torch.save([model.state_dict(), optimizer.state_dict()], checkpoint)  # the stall
        if step % 10 == 0:
            print(f"step {step}/{STEPS} loss {loss.item():.4f} grad_norm {norm.item():.3f}")


class ModelTest(unittest.TestCase):
    def tearDown(self) -> None:
        time.sleep(0.4)  # slow enough to watch

    def test_gradients_are_finite(self) -> None:
        self.assertTrue(all(each.grad is not None and each.grad.isfinite().all() for each in model.parameters()))

    @unittest.skipUnless(ON_GPU, "needs a GPU")
    def test_kernel_is_near_torch(self) -> None:
        ours, exact = kernel_and_torch(1024)
        torch.testing.assert_close(ours.float(), exact, atol=0.01, rtol=0.01)

    def test_last_predictions_are_right(self) -> None:
        self.assertGreater(predictions[-1].softmax(-1).amax(-1).mean().item(), 0.5)

    def test_predictions_survive_float16(self) -> None:
        logits = predictions[-1].float() * 1.001
        torch.testing.assert_close(logits.half().float(), logits, atol=1e-3, rtol=0)

    def test_predictions_have_every_word(self) -> None:
        self.assertEqual(predictions[-1].shape[-1], WORDS)

    @unittest.skipUnless(torch.cuda.device_count() > 1, "needs two GPUs")
    def test_second_gpu(self) -> None:
        self.assertEqual(torch.ones(2, device="cuda:1").sum().item(), 2)


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"torch {torch.__version__} on {torch.cuda.get_device_name() if ON_GPU else 'the CPU'}")
    if ON_GPU:
        for size in (1024, 4096):
            ours, exact = kernel_and_torch(size)
            print(f"Triton matmul at {size}: largest error {(ours - exact).abs().max().item():.1e}")
    print("Compiling the model with max-autotune")
    model = Model().to(DEVICE)
    for block in model.blocks:
        # On a CPU, torch 2.13 fails to fuse the next op into a C++ template that wins.
        block.compile(options={"max_autotune": True, "epilogue_fusion": ON_GPU})
    predictions: list[torch.Tensor] = []
    train()
    unittest.main(verbosity=2)

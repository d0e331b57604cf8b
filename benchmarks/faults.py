"""A small training with one planted fault, on which to compare tools: `python faults.py FAULT [STEPS]`.

FAULT is none, loader, recompile, nan, or straggler (under `torchrun --nproc-per-node 2`).
"""

# pyright: standard

import os
import sys
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

FAULT = sys.argv[1]
STEPS = int(sys.argv[2]) if sys.argv[2:] else 150
BATCH, WIDTH, FIRST_NAN_STEP = 32, 128, 60
IS_SLOW = FAULT == "loader" or (FAULT == "straggler" and os.environ["RANK"] == "1")


class Samples(Dataset):
    def __init__(self) -> None:
        self.values = torch.randn(BATCH, WIDTH)

    def __len__(self) -> int:
        return STEPS * BATCH

    def __getitem__(self, index: int) -> torch.Tensor:
        if IS_SLOW:
            time.sleep(0.0015)
        return self.values[index % BATCH]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)
        self.offset = 1.0
        self.stage = "stage 0"

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.stage == "frozen":
            return x
        return x + torch.log(self.linear(x).square() + self.offset)


def train() -> None:
    blocks = [Block() for _ in range(4)]
    model: nn.Module = nn.Sequential(*blocks)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    if FAULT == "straggler":
        torch.distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    if FAULT == "recompile":
        model.compile(backend="aot_eager")
    for step, batch in enumerate(DataLoader(Samples(), BATCH), 1):
        if FAULT == "recompile":
            blocks[0].stage = f"stage {step // 25}"
        if FAULT == "nan" and step == FIRST_NAN_STEP:
            blocks[3].offset = -1.0
        loss = model(batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step}/{STEPS} loss {loss.item():.4f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    train()

"""Kinds of torch work, each a function that gives the same result every time. As a script, it prints the results."""

import json
import threading
import warnings

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor import Replicate, distribute_tensor, init_device_mesh
from torch.fx.experimental.proxy_tensor import make_fx
from torch.jit._trace import trace  # torch.jit.trace, which 2.16 no longer exports
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

warnings.simplefilter("ignore")  # of deprecations, which differ by release
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def model_and_batch():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 32))
    return model.to(DEVICE), torch.randn(8, 32).to(DEVICE)


def gradient(loss, model):
    loss.backward()
    return model[0].weight.grad.sum().item()


def training():
    model, batch = model_and_batch()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(5):
        with torch.autocast(DEVICE, torch.bfloat16):
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss.item()


def jit_trace():
    return trace(lambda x: (x @ x.T).relu() + 1, model_and_batch()[1], check_trace=False).code


def flop_counter():
    model, batch = model_and_batch()
    with FlopCounterMode(display=False) as counter:
        model(batch).sum().backward()
    return counter.get_total_flops()


def dtensor():
    if not dist.is_initialized():
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    weight = distribute_tensor(torch.ones(8, 8, requires_grad=True), init_device_mesh("cpu", (1,)), [Replicate()])
    for _ in range(20):
        (weight * weight).relu().sum().backward()
    return weight.grad.to_local().sum().item()


def symbolic_tracing():
    return make_fx(lambda x: (x @ x.T).sin(), tracing_mode="symbolic")(model_and_batch()[1]).code


def recompiling():
    torch.compiler.reset()
    function = torch.compile(lambda x: (x @ x.T).cos(), backend="aot_eager", dynamic=True)
    batch = model_and_batch()[1]
    return [function(batch).sum().item() for _ in range(300)][-1]


def transforms():
    model, batch = model_and_batch()
    return torch.func.vmap(torch.func.grad(lambda row: model(row).square().sum()))(batch).sum().item()


def checkpointing():
    model, batch = model_and_batch()
    hidden = checkpoint(model, batch.requires_grad_(), use_reentrant=True)
    return gradient(checkpoint(model, hidden, use_reentrant=False).square().sum(), model)


def hooks():
    model, batch = model_and_batch()
    calls = []
    model[0].weight.register_hook(lambda _: calls.append("gradient"))
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: calls.append("pack") or tensor * 1, lambda kept: kept):
        loss = model(batch).square().sum()
    return gradient(loss, model), len(calls)


def jagged():
    model, batch = model_and_batch()
    nested = torch.nested.nested_tensor([batch[:3], batch[3:]], layout=torch.jagged)
    return model[0](nested).values().sum().item()


def own_profilers():
    model, batch = model_and_batch()
    counts = []
    for profiler in (torch.autograd.profiler_legacy.profile, torch.autograd.profiler.profile):
        for _ in range(200):
            model(batch)
        with profiler() as profile:
            model(batch)
        counts.append(sum(event.name == "aten::addmm" for event in profile.function_events))
    return counts


def lazy_clone():
    model, batch = model_and_batch()
    clone = torch._lazy_clone(torch.ones(100))
    for _ in range(100):
        model(batch)
    return torch._C._is_cow_tensor(clone)


def saved_locals(rate=0.1):
    config = locals()
    model, batch = model_and_batch()
    for _ in range(100):
        model(batch)
    return json.dumps(config)


def threads():
    model, batch = model_and_batch()
    results = []
    worker = threading.Thread(target=lambda: results.append(gradient(model(batch).square().sum(), model)))
    worker.start()
    total = (batch @ batch.T).sum().item()
    worker.join()
    return results, total


KINDS = [
    training,
    jit_trace,
    flop_counter,
    symbolic_tracing,
    recompiling,
    transforms,
    checkpointing,
    hooks,
    jagged,
    own_profilers,
    lazy_clone,
    saved_locals,
    threads,
    dtensor,
]

if __name__ == "__main__":
    print(json.dumps({kind.__name__: repr(kind()) for kind in KINDS}))

"""Small jobs that meet a NaN, or seem to. usage: nan_scenes.py [SCENE...]

Each runs in a forked child, so torch is imported once, and prints its name, its pid and a digest of where it ended.
A comment "at SCENE" marks the line that the scene's NaN should be traced to.
"""

import atexit
import hashlib
import inspect
import os
import random
import sys
import tempfile
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import torch
import torch._dynamo
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed._composable.fsdp import fully_shard
from torch.utils.checkpoint import checkpoint

DEVICE = os.environ.get("NAN_DEVICE", "cpu")
BAD_STEP = 4
DDP = partial(nn.parallel.DistributedDataParallel, broadcast_buffers=False)
SCENES = {}


def scene(function):
    SCENES[function.__name__] = function
    return function


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(8, 8), nn.BatchNorm1d(4)
        for name, value in {"floor": 1.0, "epsilon": 1e-3, "gain": 1.0, "seen": 0.0, "hidden": 3.0}.items():
            self.register_buffer(name, torch.tensor(value))

    def forward(self, x):
        self.seen += 1
        future = torch.ones(4, 4, device=x.device).triu(1) > 0
        scores = (x @ x.mT / 8).masked_fill(future | (self.hidden < 0), -torch.inf)
        mixed = scores.softmax(-1) @ x  # at masked_row
        masked_out = torch.log(x.detach()).nan_to_num(0, 0, 0)
        active = self.norm(self.linear(x)).relu()  # at inside_batch_norm
        spread = torch.sqrt(active * 0 + self.epsilon)  # at backward
        bounded = torch.log(active + self.floor)  # at forward
        grown = torch.exp(active.float() * self.gain / 8)  # at overflow's start
        shares = grown / grown.sum(-1, keepdim=True)  # at overflow
        return F.dropout(mixed, 0.1, self.training) + 0.1 * (spread + bounded + shares + 0.01 * masked_out)


class Net(nn.Module):
    def __init__(self, reentrant=None):
        super().__init__()
        self.stem, self.blocks, self.head = nn.Linear(8, 8), nn.ModuleList(Block() for _ in range(3)), nn.Linear(8, 3)
        self.reentrant = reentrant

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = block(x) if self.reentrant is None else checkpoint(block, x, use_reentrant=self.reentrant)
        return self.head(x.mean(1))


def spoil(name, value):
    return lambda net, x, labels: getattr(net.blocks[1], name).fill_(value)


FORWARD, BACKWARD = spoil("floor", -0.5), spoil("epsilon", 0)


def batch():
    return torch.randn(6, 4, 8, device=DEVICE), torch.randint(3, (6,), device=DEVICE)


def classify(model, x, labels):
    return F.cross_entropy(model(x), labels)  # at ignored_labels, at bad_batch


def train(fault=None, *, net=None, wrap=None, loss_of=classify, parts=1, dtype=None, scaler=None, steps=7, **settings):
    """The fault is made in the second part of a step, if it has several."""
    net = (net or Net()).to(DEVICE)
    model = wrap(net) if wrap else net
    optimizer = torch.optim.Adam(net.parameters(), **{"lr": 1e-3, **settings})
    scaler = scaler or torch.amp.GradScaler(DEVICE, enabled=False)
    for step in range(1, steps + 1):
        for part in range(parts):
            x, labels = batch()
            if fault and (step, part) == (BAD_STEP, min(1, parts - 1)):
                fault(net, x, labels)
            with torch.autocast(DEVICE, dtype, enabled=dtype is not None):
                loss = loss_of(model, x, labels) / parts
            scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    return net


def compiled(target):
    return torch.compile(target, backend="aot_eager")


@scene
def healthy():
    return train(parts=2, dtype=torch.bfloat16)


@scene
def healthy_with_hooks_compiled():
    net = Net()
    net.blocks[0].register_forward_hook(lambda module, inputs, output: output * 2)
    return train(net=net, wrap=compiled)


@scene
def scaler_finding_its_scale():
    return train(dtype=torch.float16, scaler=torch.amp.GradScaler(DEVICE, 2.0**26, growth_interval=2), steps=24)


@scene
def forward():
    return train(FORWARD)


@scene
def backward():
    return train(BACKWARD)


@scene
def bad_batch():
    return train(lambda net, x, labels: x[2, 1, 3].fill_(torch.nan))


@scene
def infinite_batch():
    return train(lambda net, x, labels: x[2, 1, 3].fill_(torch.inf))


@scene
def ignored_labels():
    return train(lambda net, x, labels: labels.fill_(-100))


@scene
def overflow():
    return train(spoil("gain", 1e4))


@scene
def masked_row():
    return train(spoil("hidden", -1))


@scene
def forward_compiled():
    return train(FORWARD, wrap=compiled)


@scene
def backward_accumulated_with_autocast():
    return train(BACKWARD, parts=3, dtype=torch.bfloat16)


@scene
def backward_checkpointed():
    return train(BACKWARD, net=Net(reentrant=False))


@scene
def backward_checkpointed_reentrant():
    return train(BACKWARD, net=Net(reentrant=True))


@scene
def backward_under_a_scaler():
    return train(BACKWARD, dtype=torch.float16, scaler=torch.amp.GradScaler(DEVICE, 256.0), steps=10)


@scene
def gradient_of_the_loss():
    def root_of_error(model, x, labels):
        outputs = model(x)
        error = (outputs - outputs.detach() * (labels[0] < 0)).square().mean()
        return error.sqrt()  # at gradient_of_the_loss

    return train(lambda net, x, labels: labels.fill_(-1), loss_of=root_of_error)


@scene
def masked_in_the_loss():
    def masked(model, x, labels):
        shifted = model(x).sigmoid() + labels[:, None]
        return torch.where(shifted > 0, shifted.sqrt(), 0).mean()  # at masked_in_the_loss

    return train(lambda net, x, labels: labels[0].fill_(-2), loss_of=masked)


@scene
def parts_called_alone():
    def through_parts(net, x, labels):
        return net.head(net.blocks[1](net.stem(x) * 2)).square().mean()

    return train(FORWARD, loss_of=through_parts)


@scene
def optimizer():
    net = Net()
    optimizer = torch.optim.SGD(net.to(DEVICE).parameters(), 0.01)
    for step in range(1, 8):
        optimizer.param_groups[0]["lr"] = torch.nan if step == BAD_STEP else 0.01
        loss = classify(net, *batch())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()  # at optimizer
    return net


@scene
def in_a_closure():
    net = Net().to(DEVICE)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    for step in range(1, 8):
        if step == BAD_STEP:
            BACKWARD(net, None, None)
        optimizer.zero_grad()
        optimizer.step(lambda: classify(net, *batch()).backward())
    return net


@scene
def whole_step_compiled():
    net = Net().to(DEVICE)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)

    @torch.compile(backend="eager")
    def take_step(x, labels):
        optimizer.zero_grad()
        classify(net, x, labels).backward()
        optimizer.step()

    for step in range(1, 8):
        if step == BAD_STEP:
            BACKWARD(net, None, None)
        take_step(*batch())
    return net


@scene
def skipped_then_fatal():
    net = Net().to(DEVICE)
    optimizer = torch.optim.SGD(net.parameters(), 0.01)
    for step in range(1, 8):
        x, labels = batch()
        x[0] *= torch.nan if step == 2 else 1
        if step == BAD_STEP:
            BACKWARD(net, x, labels)
        loss = classify(net, x + random.random(), labels)
        if torch.isfinite(loss):
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return net


@scene
def survived_in_the_model():
    """The replay comes between the forward and the backward pass, and everything after it depends on the state."""

    class Noisy(Net):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return super().forward(x.mul_(0.9) + random.random() + self.calls / 100)

    def read_first(model, x, labels):
        loss = classify(model, x, labels)
        loss.item()
        return loss

    return train(lambda net, x, labels: labels.fill_(-100), net=Noisy(), loss_of=read_first, parts=2)


@scene
def replay_runs_out_of_memory():
    class Greedy(Net):
        def forward(self, x):
            if torch._C._len_torch_dispatch_stack():
                torch.empty(1 << 50, device=x.device)
            return super().forward(x)

    return train(FORWARD, net=Greedy())


@scene
def inference():
    @dataclass
    class Cache:
        entries: list

    class Cached(Net):
        def forward(self, x, cache):
            cache.entries.append(x)
            return {"logits": super().forward(x)}

    net, cache = Cached().to(DEVICE).eval(), Cache([])
    with torch.inference_mode():
        for call in range(1, 8):
            if call == BAD_STEP:
                FORWARD(net, None, None)
            net(batch()[0], cache=cache)
    return len(cache.entries)


@scene
def evaluation():
    net = train().eval()
    FORWARD(net, None, None)
    with torch.no_grad():
        net(batch()[0])
    return net


@scene
def refused_by_a_distribution():
    def likelihood(model, x, labels):
        return -torch.distributions.Categorical(logits=model(x), validate_args=True).log_prob(labels).mean()

    return train(FORWARD, loss_of=likelihood)


def wrong_backend(graph, inputs):
    return lambda *arguments: [output * torch.nan for output in graph(*arguments)]


@scene
def only_compiled():
    @torch.compile(backend=wrong_backend)  # at only_compiled
    def penalty(x):
        return F.dropout(x).square().mean()

    return [penalty(batch()[0]).item() for _ in range(3)]


@scene
def compiled_and_unlike_its_replay():
    """The NaN is the model's own, but what caused it has changed by the time of the replay."""

    class Forgetful(Net):
        def forward(self, x):
            outputs = super().forward(x)
            self.blocks[1].floor.fill_(1)
            return outputs

    return train(FORWARD, net=Forgetful(), wrap=lambda net: torch.compile(net, backend="eager"))


@scene
def inside_batch_norm():
    """The original call leaves NaN in the running statistics, which the replay then reads."""
    return train(lambda net, x, labels: net.blocks[1].linear.weight.data.mul_(1e5), dtype=torch.float16)


@scene
def frozen_teacher():
    teacher = Net().to(DEVICE).eval()

    def distil(model, x, labels):
        with torch.no_grad():
            targets = teacher(x).softmax(-1)
        return F.cross_entropy(model(x), targets)

    return train(lambda net, x, labels: FORWARD(teacher, x, labels), loss_of=distil)


@scene
def under_modes_of_its_own():
    def on_device(model, x, labels):
        with torch.device(DEVICE):
            outputs = model(x)
        return F.cross_entropy(outputs, labels)

    train(loss_of=on_device)
    return torch._C._len_torch_function_stack()


@scene
def custom_function_in_the_loss():
    class Root(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.root = x.sqrt()  # at custom_function_in_the_loss
            return context.root.clone()

        @staticmethod
        def backward(context, gradient):
            return gradient / (2 * context.root)

    def root_of_error(model, x, labels):
        return Root.apply(model(x).square() * (labels[0] >= 0)).mean()

    return train(lambda net, x, labels: labels.fill_(-1), loss_of=root_of_error)


@scene
def healthy_custom_function_compiled():
    class Opaque(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            torch._dynamo.graph_break()
            return x * 2

        @staticmethod
        def backward(context, gradient):
            return gradient * 2

    loss_of = torch.compile(lambda x: Opaque.apply(x.sin()).mean(), backend="eager")
    return train(loss_of=lambda model, x, labels: loss_of(Opaque.apply(model(x))), steps=3)


@scene
def objects_in_and_out():
    class Boxed(Net):
        def forward(self, batch):
            return SimpleNamespace(logits=super().forward(batch.pop("x")))

    return train(FORWARD, net=Boxed(), loss_of=lambda model, x, labels: model(OrderedDict(x=x)).logits.mean())


def train_reading_late(*arguments, **keywords):
    """As on a GPU, the checks are read inside the optimizer's step."""
    if "INDUCTOP_FIND_NAN" in os.environ:
        nn.Module.__call__.__globals__["_checks"].read_backward.__globals__["DEVICES_WITH_A_QUEUE"].add("cpu")
    return train(*arguments, **keywords)


@scene
def read_late_fused():
    return train_reading_late(BACKWARD, fused=True, steps=BAD_STEP)


@scene
def read_late_foreach():
    return train_reading_late(BACKWARD, foreach=True, parts=2)


@scene
def read_late_bfloat16_weights():
    return train_reading_late(BACKWARD, net=Net().bfloat16(), dtype=torch.bfloat16, fused=True)


@scene
def read_late_with_an_infinite_loss():
    """The fused update is skipped and then made again, and the weights stay finite."""

    def shifted(model, x, labels):
        return model(x).mean() + (labels[0] >= 0).log()

    return train_reading_late(lambda net, x, labels: labels.fill_(-1), loss_of=shifted, fused=True)


def on_two_ranks(fault, wrap, net=None):
    """The fault is rank 1's."""
    folder = tempfile.TemporaryDirectory()
    child = os.fork()
    rank = 0 if child else 1
    dist.init_process_group("gloo", store=dist.FileStore(f"{folder.name}/store", 2), rank=rank, world_size=2)
    net = train(fault if rank else None, net=net, wrap=wrap, parts=2)
    dist.barrier()
    if not child:
        os._exit(0)
    os.waitpid(child, 0)
    return net


@scene
def ddp():
    return on_two_ranks(BACKWARD, DDP)


@scene
def collective_before_the_origin():
    class Gathering(Net):
        def forward(self, x):
            dist.all_reduce(torch.ones(1))
            return super().forward(x)

    return on_two_ranks(FORWARD, DDP, Gathering())


@scene
def sharded():
    def shard(net):
        mesh = dist.device_mesh.init_device_mesh(DEVICE, (2,))
        for module in (*net.blocks, net):
            fully_shard(module, mesh=mesh)
        return net

    on_two_ranks(FORWARD, shard)


def why_skipped(name):
    if name == "sharded" and torch.__version__ < "2.6" and DEVICE == "cpu":
        return "FSDP2 cannot run on a CPU in this torch"
    if name == "custom_function_in_the_loss" and not inspect.ismethod(torch.autograd.Function.apply):
        return "a custom function's apply is all C++ in this torch"
    return None


def digest(result):
    state = (
        [each.tolist() for each in result.state_dict().values()] if isinstance(result, nn.Module) else result,
        torch.rand(1, device=DEVICE).item(),
        random.random(),
        torch._dynamo.utils.counters["stats"]["unique_graphs"],
        torch._dynamo.utils.counters["frames"]["total"],
    )
    return hashlib.sha256(repr(state).encode()).hexdigest()[:12]


def play(name):
    torch.manual_seed(0)
    random.seed(0)
    print("scene", name, os.getpid(), flush=True)
    try:
        print("ended", name, digest(SCENES[name]()), flush=True)
    except ValueError as error:
        sys.last_value = error  # as Python leaves one that nothing caught
    atexit._run_exitfuncs()


if __name__ == "__main__":
    if DEVICE == "cpu":  # so that no child imports the compiler; on a GPU it would start CUDA before the fork
        torch.compile(torch.sin, backend="aot_eager")(torch.ones(1))
    for name in sys.argv[1:] or SCENES:
        if why := why_skipped(name):
            print("skipped", name, why, flush=True)
            continue
        if os.fork() == 0:
            play(name)
            os._exit(0)  # taking torch apart is slower than a scene
        os.wait()

import json

from job_kit import isolate, launch, reopen, script

# Each training runs in a forked child, which has a count of its own.
TRAININGS = """
import json, os, sys, traceback, torch, torch._dynamo
from torch._dynamo.utils import counters

def model():
    return torch.nn.Linear(2, 2)

def backward(net, scale=lambda loss: loss):
    scale(net(torch.ones(2)).sum()).backward()

def two_optimizers():
    net = model()
    first, second = torch.optim.SGD([net.weight]), torch.optim.Adam([net.bias])
    for _ in range(5):
        backward(net); first.step(); second.step()

def one_after_another():
    net = model()
    for _ in range(2):
        optimizer = torch.optim.SGD(net.parameters())
        for _ in range(3):
            backward(net); optimizer.step()

def subclass():
    class Own(torch.optim.SGD):
        def step(self):
            super().step()
    net = model()
    torch.optim.SGD(net.parameters())
    optimizer = Own(net.parameters())
    for _ in range(7):
        backward(net); optimizer.step()

def scaler_skips():
    net, scaler = model(), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.SGD(net.parameters())
    for step in range(8):
        optimizer.zero_grad()
        backward(net, lambda loss: scaler.scale(loss * (float("inf") if step < 3 else 1)))
        scaler.step(optimizer); scaler.update()

def compiled(steps, wrap):
    torch.manual_seed(0)
    net, graphs = model(), []
    optimizer = torch.optim.Adam(net.parameters(), torch.tensor(0.1))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer)
    step = torch.compile(wrap(optimizer), backend=lambda graph, _: graphs.append(graph.code) or graph)
    for _ in range(steps):
        backward(net); step(); schedule.step()
    print(json.dumps([graphs, counters["frames"], counters["stats"], len(counters["graph_break"]), net.bias.tolist()]))

def compiled_method():
    compiled(9, lambda optimizer: optimizer.step)

def compiled_function():
    compiled(10, lambda optimizer: lambda: optimizer.step())

def whole_graph():
    class Plain(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for parameter in self.param_groups[0]["params"]:
                parameter.sub_(parameter.grad)
    net = model()
    optimizer = Plain(net.parameters(), {})
    backward(net)
    torch.compile(lambda: optimizer.step(), backend="eager", fullgraph=True)()
    print(json.dumps([counters["frames"], counters["stats"]]))

def made_while_compiling():
    net = model()
    backward(net)
    torch.compile(lambda: torch.optim.AdamW(net.parameters()).step(), backend="eager")()
    print(json.dumps([counters["frames"], counters["stats"]]))

def failing():
    try:
        torch.optim.SGD(model().parameters()).step(lambda: 1 / 0)
    except ZeroDivisionError as error:
        print(json.dumps([frame.name for frame in traceback.extract_tb(error.__traceback__)]))

for training in (
    two_optimizers, one_after_another, subclass, scaler_skips, compiled_method, compiled_function, whole_graph, failing,
    made_while_compiling,
):
    if not os.fork():
        sys.exit(training())
    assert os.wait()[1] == 0
"""


def test_steps_are_counted_once_and_the_job_is_as_bare(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    bare, probed = (launch(script(TRAININGS), how, check=True).stdout for how in ("bare", ""))
    assert probed == bare
    assert json.loads(bare.splitlines()[0])[0], "nothing was compiled"
    run = reopen()
    counted = list(run.counted_steps.values())[:6]
    assert [process.counts[-1].steps for process in counted] == [5, 6, 7, 8, 9, 10]
    assert all(process.steady_from.steps <= 3 and process.counts[-1].typical_s > 0 for process in counted)
    assert (run.job.probe_gaps, run.faults) == ([], 0)

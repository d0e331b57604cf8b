"""What a launched job pays for `run`, for the screen beside it, and for a question."""

import sys
import time
from collections.abc import Iterator
from statistics import median

import psutil

from . import chatty_job
from .bench import Bench
from .logs import LogMaker
from .results import Result
from .terminal import cpu_seconds

# It trains on a GPU where there is one, with a bar that is redrawn ten times a second and a line each second.
_TRAINING = """
import sys, time, torch
device, width = ("cuda", 2048) if torch.cuda.is_available() else ("cpu", 64)
torch.set_num_threads(1)
model = torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(8))).to(device)
optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(width, width, device=device)
kept = [torch.zeros(4, device=device) for _ in range(int(sys.argv[1]))]
step, began = 0, time.monotonic()
for redraw in range(1, 10**6):
    while time.monotonic() < began + redraw / 10:
        loss = (model(batch) - batch).square().mean()
        optimizer.zero_grad(), loss.backward(), optimizer.step()
        step += 1
    bar = f"{step / 1e6:4.0%}|#    | {step}/1000000 [00:{redraw // 10 % 60:02}<59:00, {step * 10 / redraw:.2f}it/s"
    print(f"\\r{bar}, loss={loss.item():.4f}]", end="" if redraw % 10 else "\\n", flush=True)
"""


def launch(bench: Bench) -> Iterator[Result]:
    """A trivial Python job, bare and under `run`, closing report included."""
    job = [sys.executable, "-c", "print('done')"]
    pairs = [(bench.cost(*job), bench.cost(bench.inductop, "run", "--", *job)) for _ in range(5 * bench.runs + 5)]
    bare, monitored = (median(cost.seconds for cost in costs) for costs in zip(*pairs, strict=True))
    yield Result(f"Added to a trivial job of {bare:.2f} s by `run`", monitored - bare, "s")


def beside(bench: Bench) -> Iterator[Result]:
    """The screen's CPU, and that of `run`, while a job trains."""
    compiled = bench.folder / "compiled.log"
    compiled.write_text(LogMaker(bench.seed).compile(tables=35))
    jobs = {
        "a live job": [sys.executable, "-c", _TRAINING, "0"],
        "100 steps a second, with every pane filled": [sys.executable, chatty_job.__file__, str(compiled)],
    }
    for name, command in jobs.items():
        with bench.job(*command) as launcher, bench.screen(bench.inductop, "last") as terminal:
            terminal.wait(r"step [\d,]+ of")
            terminal.rest(4)
            started, screen, recorder = time.monotonic(), terminal.cpu_seconds(children=False), _own_cpu(launcher)
            terminal.rest(bench.scaled(10, least=5))
            screen, recorder = terminal.cpu_seconds(children=False) - screen, _own_cpu(launcher) - recorder
            seconds = time.monotonic() - started
        yield Result(f"The screen beside {name}", 100 * screen / seconds, "% CPU")
        yield Result("… and `run`, which records it", 100 * recorder / seconds, "% CPU")


def _own_cpu(launcher: psutil.Process) -> float:
    """Of `run` and its helpers, which unlike the job are forks of it."""
    return sum(cpu_seconds(each) for each in (launcher, *launcher.children()) if "INDUCTOP_RUN" not in each.environ())


def inspect(bench: Bench) -> Iterator[Result]:
    """Each question, from the command to its answer, for a job of 10,000 tensors and one of ten times that."""
    for tensors in (bench.scaled(10_000), bench.scaled(100_000)):
        with bench.job(sys.executable, "-c", _TRAINING, str(tensors)):
            with bench.screen(bench.inductop, "last") as terminal:
                terminal.wait(r"step [\d,]+ of")
            for subject in ("stacks", "memory", "kernels"):
                seconds = bench.cost(bench.inductop, "inspect", subject, exits=[0]).seconds
                yield Result(f"`inspect {subject}`, {tensors:,} tensors", seconds, "s")

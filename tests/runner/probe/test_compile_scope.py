"""What was given to torch.compile and ran eagerly, and graphs that repeat a block."""

from pathlib import Path

import pytest
from job_kit import isolate, launch, reopen, script

from inductop.analysis.fixes.compile_scope import compile_scope_fixes

LIBRARY = """
import torch
def speed_up(function):
    return torch.compile(function, backend="eager")
"""

# Each forward that runs eagerly goes on until the probe has told of it, or of the one that runs with it.
JOB = """\
import glob, os, sys, time, torch
sys.path.insert(0, "site-packages")
import library
def until_seen(name):
    pattern = os.environ["INDUCTOP_RUN"] + "/records/probe-*"
    while not torch.compiler.is_compiling() and not any(f'"name":"{name}"' in open(each).read() for each in glob.glob(pattern)):
        time.sleep(0.02)
class Decoder(torch.nn.Module):
    def forward(self, x):
        return until_seen("Decoder") or x + 1
    def generate(self, x):
        return self(x)
x = torch.ones(2, 4)
model = torch.compile(Decoder(), backend="eager")
library.speed_up(lambda: None)
wrapped_by_library = lambda: model.generate(x)  # 16
library.speed_up(wrapped_by_library)
wrapped_by_library()
def discarded(x):
    return until_seen("discarded") or x + 1
torch.compile(discarded, backend="eager")  # 21
discarded(x)
def compared(x):
    return until_seen("compared") or x + 1
fast = torch.compile(compared, backend="eager")
assert torch.equal(compared(x), fast(x))
@torch.compile(backend="eager")
def unused(x):
    return x
class Block(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).relu()
blocks = [Block(4, 4) for _ in range(4)]
def forward(x, blocks, rounds):
    for _ in range(rounds):
        for block in blocks:
            x = block(x)
    return x
torch.compile(forward, backend="eager", dynamic=False)(x, blocks, 60)  # 39
torch.compile(lambda x: forward(x, blocks, 1), backend="eager")(x)
forward(x, [torch.compile(block, backend="eager") for block in blocks], 60)
class Fixed(Decoder):
    def forward(self, x):
        return x + 2
model = Fixed()
model.forward = torch.compile(model.forward, backend="eager")
model.generate(x)
class InPlace(torch.nn.Module):
    def forward(self, x):
        return until_seen("InPlace") or x + 1
model = InPlace()
model.compile(backend="eager")  # 52
model.forward(x)
class Encoder(torch.nn.Module):
    def forward(self, x):
        return until_seen("Whole") or x + 1
class Whole(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = Encoder()
    def forward(self, x):
        return self.encoder(x)
def inlined(x):
    return until_seen("inlined") or x + 1
whole, fast_inlined = (torch.compile(each, backend="eager") for each in (Whole(), inlined))  # 65
whole.encoder(x)
inlined(x)
torch.compile(lambda x: fast_inlined(x) * 2, backend="eager")(x)
class Sampler:
    def __call__(self, x):
        return until_seen("Sampler") or x + 1
torch.compile(Sampler(), backend="eager")  # 72
Sampler()(x)
def stream(x):
    yield until_seen("stream") or x + 1
list(torch.compile(stream, backend="eager")(x))  # 76
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        isolate(patch, tmp_path_factory.mktemp("job"))
        Path("site-packages").mkdir()
        Path("site-packages/library.py").write_text(LIBRARY)
        ended = launch(script(JOB))
        assert ended.returncode == 0, ended.stderr
        run = reopen()
        assert (run.job.probe_gaps, run.faults) == ([], 0)
        return run


def test_only_the_jobs_own_calls_that_never_compiled_are_named(run):
    fixes = [fix for fix in compile_scope_fixes(run) if fix.kind == "never-compiled"]
    assert [(fix.user_frame.line, fix.what) for fix in fixes] == [
        (16, "Decoder was never compiled and ran eagerly: generate() bypasses the wrapper"),
        (21, "discarded was never compiled and ran eagerly: job.py:22 calls the original"),
        (52, "InPlace was never compiled and ran eagerly: job.py:53 bypasses .compile()"),
        (65, "Whole was never compiled and ran eagerly: job.py:66 calls only its submodule `encoder`"),
        (72, "Sampler was never compiled and ran eagerly: job.py:73 calls the original"),
        (76, "stream was never compiled and ran eagerly: Dynamo does not compile a generator"),
    ]
    assert "model.forward = torch.compile(model.forward)" in fixes[0].fix
    assert any(each.line == 43 for each in run.health.compilations)  # that advice, applied


def test_a_long_unrolled_loop_is_named_and_one_block_is_traced_once(run):
    run.job.started = run.job.ending.time  # so that the saving is a large share of the run, however slow the imports
    (fix,) = [fix for fix in compile_scope_fixes(run) if fix.kind == "repeated-blocks"]
    assert (fix.user_frame.line, fix.what.partition(",")[0]) == (39, "Dynamo traces 240 like Block blocks")
    assert 0 < fix.seconds < max(each.total_s for each in run.health.compilations)
    assert sum(each.line == 31 for each in run.health.compilations) <= 2  # the first input needs no gradient


def test_a_saving_that_is_small_beside_the_run_is_not_advised(run):
    run.job.started = run.job.ending.time - 86_400
    assert not any(fix.kind == "repeated-blocks" for fix in compile_scope_fixes(run))

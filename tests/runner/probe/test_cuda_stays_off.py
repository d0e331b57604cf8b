"""Importing what the probe watches must not start CUDA: that breaks a later fork, or CUDA_VISIBLE_DEVICES."""

import pytest
from job_kit import isolate, launch, script

from inductop.runner.probe.inductop_probe.subjects import WATCHERS

IMPORTS = f"""
import importlib
@torch.compile
def double(x):
    return 2 * x
for name in {[name for name in WATCHERS if name.startswith(("torch", "triton")) and "sanitizer" not in name]}:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError:  # not in this release
        pass
"""

COUNTS_STARTS = f"""
import torch
starts, start = [], torch.cuda._lazy_init
torch.cuda._lazy_init = lambda: (starts.append(1), start())
{IMPORTS}
print(len(starts))
"""

FORKS = f"""
import os, torch
{IMPORTS}
print(torch.cuda.is_initialized(), flush=True)
if os.fork() == 0:
    print(torch.ones(2, device="cuda").sum().item(), flush=True)
    os._exit(0)
os.wait()
"""


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


def test_no_watcher_asks_for_a_device():
    assert launch(script(COUNTS_STARTS)).stdout == "0\n"


@pytest.mark.gpu
def test_a_child_that_is_forked_after_a_bare_decorator_fares_as_it_does_bare(monkeypatch):
    monkeypatch.setenv("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # else torch's own is_available() spoils a fork
    watched, bare = launch(script(FORKS)), launch(script(FORKS), "bare")
    assert watched.stdout == bare.stdout, watched.stderr
    assert watched.stdout.startswith("False\n")

import subprocess
import sys
from functools import cache

import pytest
from hypothesis import settings

# For a long hunt: pytest --hypothesis-profile=long
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.register_profile("long", max_examples=5000, deadline=None, database=None)
settings.load_profile("quick")


@cache
def has_gpu():
    """Asked in a child, since CUDA that is started here could not be used after a fork."""
    check = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", check], capture_output=True).returncode == 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def private_folders(tmp_path_factory, monkeypatch):
    """No test sees the user's theme, saved runs, clipboard or colour settings."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("INDUCTOP_RUNS", str(home / "runs"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # OpenMP spins on a busy machine
    for name in ("NO_COLOR", "FORCE_COLOR", "TEXTUAL_THEME", "TMUX", "VISUAL"):
        monkeypatch.delenv(name, raising=False)

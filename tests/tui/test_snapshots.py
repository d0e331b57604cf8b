"""How the screens look. After a deliberate change: pytest tests/tui/test_snapshots.py --snapshot-update"""

import pytest
from log_kit import sample
from screen_kit import Driver

from inductop.runner.demo import RECORDING
from inductop.runner.logs.monitor import Monitor
from inductop.tui.app import Inductop
from inductop.tui.local_gpus import LocalGpus

SCENES = {
    "tests-small": (sample("unittest-dots"), (80, 24), "inductop-dark", []),
    "ranks-large": (sample("torchrun-tee"), (160, 48), "inductop-dark", []),
    "job-light": (RECORDING, (120, 36), "inductop-light", []),
    "table": (sample("ops"), (120, 24), "inductop-dark", ["1", "enter"]),
    "resource": (sample("ops"), (80, 24), "inductop-light", ["2", "enter"]),
    "failure": (sample("graphs"), (80, 24), "inductop-dark", ["enter"]),
}


@pytest.mark.parametrize("scene", SCENES)
def test_a_screen_looks_as_it_did(snap_compare, monkeypatch, scene):
    target, size, theme, keys = SCENES[scene]
    monkeypatch.setenv("TEXTUAL_THEME", theme)
    monkeypatch.setattr(LocalGpus, "sample", lambda _: False)  # they differ from one machine to the next

    async def act(pilot):
        screen = Driver(pilot)
        await screen.sees("ended" if target == RECORDING else " lines")
        await screen.sees("READING", gone=True)
        await screen.press(*keys)

    with Monitor([str(target)], follow=True) as monitor:
        assert snap_compare(Inductop(monitor), terminal_size=size, run_before=act)

import json
import os
import select
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pyte
import pytest
from job_kit import (
    INDUCTOP,
    WAIT_FOR_GO,
    detach,
    inductop,
    isolate,
    last,
    launch,
    reopen,
    script,
    until,
    until_over,
    until_printed,
)

from inductop.analysis.verdict import judge
from inductop.cli import jobs
from inductop.runner.errors import InputError
from inductop.runner.store.saved import list_saved

# Gives the command its terminal as a login does, so that hanging up and Ctrl+C reach it.
_LOGIN = "import os, sys; os.close(os.open(os.ttyname(0), os.O_RDWR)); os.execv(sys.argv[1], sys.argv[1:])"


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for name, value in {"TERM": "xterm-256color", "COLUMNS": "120", "LINES": "36"}.items():
        monkeypatch.setenv(name, value)


class Terminal:
    def __init__(self, arguments):
        self.ours, theirs = os.openpty()
        command = [sys.executable, "-c", _LOGIN, *INDUCTOP, *arguments]
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True)
        os.close(theirs)
        self._screen = pyte.Screen(120, 36)
        self._stream = pyte.ByteStream(self._screen)

    def text(self):
        with suppress(OSError):
            while select.select([self.ours], [], [], 0)[0] and (data := os.read(self.ours, 1 << 16)):
                self._stream.feed(data)
        return "\n".join(self._screen.display)

    def press(self, keys, once_shown):
        until(lambda: once_shown in self.text())
        os.write(self.ours, keys)

    def status(self):
        until(lambda: self.text() and self.process.poll() is not None)
        return self.process.returncode


@contextmanager
def on_terminal(*arguments):
    terminal = Terminal(arguments)
    try:
        yield terminal
    finally:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.ours)


def test_without_a_terminal_output_passes_through_and_the_report_follows():
    done = inductop("run", "--", "sh", "-c", "echo working; exit 5")
    assert (done.returncode, done.stdout) == (5, "working\n")
    assert "exit code 5" in done.stderr


@pytest.mark.parametrize(
    ("command", "status", "why"),
    [("nonesuch", 127, "command not found"), ("./", 126, "Permission denied"), ("./job", 127, "its interpreter")],
)
def test_a_command_that_cannot_start_says_why_and_is_the_last_run(command, status, why):
    Path("job").write_text("#!/no/such/interpreter\n")
    Path("job").chmod(0o700)
    done = inductop("run", "--", command)
    assert (done.returncode, done.stdout, why in done.stderr) == (status, "", True)
    run = reopen()
    assert (judge(run).status, why in run.job.ending.why_not_started) == ("failed", True)


def test_a_batch_job_runs_cold_even_when_nothing_can_be_saved():
    Path("runs").touch()
    done = inductop("run", "--cold", "--", "sh", "-c", 'mkdir "$TRITON_CACHE_DIR"; echo "$TRITON_CACHE_DIR"; exit 5')
    assert (done.returncode, "inductop-cold-" in done.stdout, "unmonitored" in done.stderr) == (5, True, True)
    until(lambda: not Path(done.stdout.strip()).parent.exists())


def test_a_secret_on_the_command_line_is_neither_saved_nor_reported():
    done = inductop("run", "--", "echo", "--token", "correct-horse", "--max-tokens", "5")
    assert done.stdout == "--token correct-horse --max-tokens 5\n"
    assert not any(b"correct-horse" in path.read_bytes() for path in last().folder.rglob("*") if path.is_file())
    header = json.loads(last().header_path.read_text())
    last().header_path.write_text(json.dumps({**header, "command": ["train", "--token", "saved-by-0.1"]}))
    assert json.loads(inductop("report", "last", "--json").stdout)["job"]["command"] == ["train", "--token", "***"]


def test_a_killed_screen_and_a_closed_terminal_lose_nothing():
    with on_terminal("run", "--", "sh", "-c", f"echo before; {WAIT_FOR_GO}; seq 200000; exit 9") as terminal:
        until(lambda: "RUNNING" in terminal.text())
        until_printed(last(), "before")
    Path("go").touch()
    assert until_over(last()).job.ending.code == 9
    assert last().log_path.read_text().split() == ["before", *map(str, range(1, 200_001))]
    with on_terminal("last") as terminal:
        terminal.press(b"q", once_shown="exit code 9")
        assert terminal.status() == 1


def test_a_plain_job_has_the_keyboard_and_hears_ctrl_c_once():
    job = script("""
        import os, signal
        heard = []
        signal.signal(signal.SIGINT, lambda *_: heard.append(os.write(1, b"interrupted\\n")))
        print("ready")
        print(input(), len(heard))
    """)
    with on_terminal("run", "--plain", "--", *job) as terminal:
        until(lambda: last().summary().pid)
        terminal.press(b"\x03", once_shown="ready")
        terminal.press(b"typed\n", once_shown="interrupted")
        assert terminal.status() == 0
    assert last().log_path.read_text().endswith("typed 1\n")


def test_the_demo_replays_on_a_terminal_and_leaves_nothing_behind(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temporary").absolute()))
    with on_terminal("demo") as terminal:
        terminal.press(b"q", once_shown="matmul_kernel")
        assert terminal.status() == 0
    assert (list_saved(), list(Path("temporary").iterdir())) == ([], [])


def test_the_demo_without_a_terminal_is_its_report():
    done = inductop("demo")
    assert (done.returncode, "recording" in done.stderr, "`predictions` in demo.py" in done.stdout) == (0, True, True)


def test_the_live_demo_does_real_work():
    assert inductop("demo", "--live").returncode == 1  # one of its tests fails on purpose
    run = reopen()
    assert run.tables and all(table.probed for table in run.tables)
    assert (run.test_counts().total(), len(run.suites[0].failures)) == (6, 1)
    assert any(note.kind == "recompile" and "dropout" in note.reason for note in run.health.notes)


def test_the_live_demo_without_torch_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match="pip install torch"):
        jobs.demo(live=True)


def test_pruning_deletes_only_what_is_asked_and_never_a_live_run():
    for _ in range(3):
        launch(["true"])
    kept, named, old = list_saved()
    header = json.loads(old.header_path.read_text())
    old.header_path.write_text(json.dumps({**header, "started": header["started"] - 8 * 86_400}))
    live = detach(["sh", "-c", WAIT_FOR_GO])
    assert "Deleted 1 saved run, which freed" in inductop("prune", "--older-than", "7").stdout
    assert inductop("prune", named.id, "nonesuch").returncode == 2
    assert inductop("prune", "--older-than", "-1").returncode == 2
    assert list_saved() == [live, kept, named]
    inductop("prune", named.id)
    assert list_saved() == [live, kept]
    assert "still running" in inductop("prune", "--all").stderr
    assert list_saved() == [live]
    Path("go").touch()
    until_over(live)


def test_a_mistyped_command_and_a_missing_last_run_are_named():
    assert "did you mean report?" in inductop("reprot", "run.log").stderr
    assert "no saved run yet" in inductop("report", "last").stderr

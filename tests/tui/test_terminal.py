"""End to end, in a real pty."""

import os
import signal
import subprocess
import sys

import pytest
from log_kit import lines, sample, table, traceback
from screen_kit import Terminal

from inductop.runner.store.saved import find_saved

LEAVE_FULL_SCREEN = b"\x1b[?1049l"
SUITE = """
    def test_first(): ...
    def test_second(): ...
    def test_waits(): open("gate").read()
    def test_wrong(): assert 1 + 1 == 3
    """
WAITING_JOB = [sys.executable, "-c", "print('step 1'); open('gate').read(); raise SystemExit(7)"]


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """A FIFO that a job waits on."""
    monkeypatch.chdir(tmp_path)
    os.mkfifo("gate")
    return tmp_path / "gate"


def test_a_real_pytest_run_is_followed_from_its_first_dots_to_its_cause(gate, tmp_path):
    (tmp_path / "test_job.py").write_text(lines(SUITE))
    with Terminal("run.log") as terminal:
        terminal.sees("WAITING")
        with (tmp_path / "run.log").open("w") as log, subprocess.Popen([sys.executable, "-m", "pytest"], stdout=log):
            terminal.sees("● RUNNING  ~2 passed")
            gate.write_text("")
        terminal.sees("✗ FAILED  AssertionError in test_wrong")
        terminal.type("l")
        terminal.sees("Log › run.log")
        terminal.type("q")
        assert terminal.exit_code() == 1
        assert "\x1b]0;✗ FAILED · run.log".encode() in terminal.raw
        assert terminal.raw.count(b"\x07") > terminal.raw.count(b"\x1b]")  # the bell, beyond those that end titles


def test_the_keyboard_works_while_the_log_comes_through_a_pipe():
    with Terminal(stdin=subprocess.PIPE) as terminal:
        terminal.process.stdin.write(table(("mm", 0.01)).encode())
        terminal.process.stdin.flush()
        terminal.sees("1 table")
        terminal.type("\r")
        terminal.sees("Autotune › mm(512x256, 256x128)")


def test_no_escape_from_a_log_reaches_the_terminal(tmp_path):
    escapes = "\x1bc\x1b]52;c;ZXZpbA==\x07\x1b]0;evil\x07\x1bPq\x1b\\\x9b2J"
    path = tmp_path / "a\x1bc.log"
    path.write_text(traceback(f"ValueError: before {escapes} after", path=escapes))
    with Terminal(path) as terminal:
        for keys, text in (("", "CRASHED"), ("\r", "Errors › ValueError"), ("l", "Log › ")):
            terminal.type(keys)
            terminal.sees(text)
        assert not [
            part for part in (b"\x1bc", b"\x1b]52", b"\x1b]0;evil", b"\x1bP", "\x9b".encode()) if part in terminal.raw
        ]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_restores_the_terminal(number):
    with Terminal(sample("ops")) as terminal:
        terminal.sees("5 tables")
        terminal.process.send_signal(number)
        assert terminal.exit_code() == 128 + number
        assert LEAVE_FULL_SCREEN in terminal.raw


def test_e_opens_the_users_frame_in_their_editor(tmp_path, monkeypatch):
    source, opened = tmp_path / "train.py", tmp_path / "opened"
    source.touch()
    (tmp_path / "run.log").write_text(traceback("ValueError: bad", path=source))
    monkeypatch.setenv("EDITOR", f"sh -c 'echo \"$@\" > {opened}' editor")
    with Terminal(tmp_path / "run.log") as terminal:
        terminal.sees("CRASHED")
        terminal.type("e")
        terminal.until(lambda: opened.exists() and opened.read_text())
        assert opened.read_text() == f"+7 {source}\n"


def test_q_asks_and_a_detached_job_is_picked_up_again(gate):
    with Terminal("run", "--", *WAITING_JOB) as terminal:
        terminal.sees("1 line")
        terminal.type("q")
        terminal.sees("The job is still running")
        terminal.type("d")
        terminal.exit_code()
        assert f"inductop {find_saved('last').id}" in terminal.text
    with Terminal() as terminal:
        terminal.sees("─ Jobs ─")
        terminal.type(f"/{find_saved('last').id}\r")  # other torch jobs may be running on this machine
        terminal.sees("1 job · 1 running")
        terminal.type("\r")
        terminal.sees("esc jobs")
        gate.write_text("")
        terminal.sees("✗ FAILED  exit code 7")


def test_ctrl_k_stops_the_job_and_that_is_no_pass(gate):
    with Terminal("run", "--", *WAITING_JOB) as terminal:
        terminal.sees("1 line")
        terminal.type("\x0b")
        terminal.sees("The job is still running")
        terminal.type("s")
        terminal.sees("? INCOMPLETE  stopped on request")


def test_diff_opens_on_screen_and_keeps_its_exit_code():
    with Terminal("diff", sample("ops"), sample("graphs")) as terminal:
        terminal.sees("B is worse")
        terminal.type("q")
        assert terminal.exit_code() == 1


@pytest.mark.parametrize("signalled", [True, False])
def test_closing_the_terminal_ends_the_screen(monkeypatch, signalled):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    with Terminal(sample("ops"), controlling=signalled) as terminal:
        terminal.sees("5 tables")
        os.dup2(os.open(os.devnull, os.O_RDONLY), terminal.master)
        assert terminal.process.wait(30) == 128 + signal.SIGHUP


def test_keys_typed_ahead_answer_a_dialog_once():
    with Terminal(sample("ops")) as terminal:
        terminal.sees("5 tables")
        terminal.type("d")
        terminal.sees("Compare this run with")
        terminal.type("\r\r")
        terminal.until(lambda: "Compare this run with" not in terminal.text)
        terminal.type("q")
        assert (terminal.exit_code(), b"ScreenStackError" in terminal.raw) == (0, False)

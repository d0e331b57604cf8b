"""A saved run stays within its room, and one that is not whole is never a pass."""

import math
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from job_kit import FROZEN, INDUCTOP, inductop, isolate, last, launch, reopen, script, until
from runner_kit import outcome

from inductop.runner.logs.monitor import Monitor
from inductop.runner.store.room import LIMIT_VARIABLE, parse_limit
from inductop.runner.store.saved import SavedRun

CHATTY = """
    import sys
    for line in range(int(sys.argv[1])):
        print(f"line {line:08} " + "x" * 85)
    if "crash" in sys.argv:
        raise KeyError("the end")
"""


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


def test_a_limit_is_a_size_or_none():
    assert [parse_limit(text) for text in ("500M", "1.5 GiB", "2gb", "none")] == [500 << 20, 3 << 29, 2 << 30, math.inf]
    for text in ("", "lots", "0", "5", "-1G"):
        with pytest.raises(ValueError, match=LIMIT_VARIABLE):
            parse_limit(text)


@pytest.mark.parametrize(
    ("ending", "status", "words"), [("", "incomplete", "was not saved"), ("crash", "failed", "the end")]
)
def test_past_its_limit_a_run_keeps_its_start_and_its_end(monkeypatch, ending, status, words):
    monkeypatch.setenv(LIMIT_VARIABLE, "1M")
    done = inductop("run", "--", "sh", "-c", f"exec {shlex.join(script(CHATTY))} 50000 {ending} 2>&1")
    assert done.stdout.count("xxx\n") == 50_000
    start, notice, end = last().log_path.read_text().partition("\n[inductop left out ")
    assert last().size < 1 << 20 and notice
    assert done.stdout.startswith(start) and len(start) > 100_000
    newest = end.partition("\n")[2]
    assert done.stdout.endswith(newest) and newest.startswith("line ") and len(newest) > 100_000
    run = reopen()
    assert run.job.gap.size == len(done.stdout) - len(start) - len(newest)
    assert outcome(run)[0] == status and words in outcome(run)[1] and LIMIT_VARIABLE in done.stderr
    assert (run.faults, run.job.missing) == (0, [])


def test_a_screen_follows_a_run_across_its_gap(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "1M")
    job = f"seq 20000; until [ -e go ]; do sleep 0.05; done; {shlex.join(script(CHATTY))} 30000 crash"
    with (
        subprocess.Popen([*INDUCTOP, "run", "--", "sh", "-c", job], stdout=subprocess.DEVNULL),
        Monitor([str(last().folder)], follow=True) as monitor,
    ):
        monitor.start(lambda: None)
        until(lambda: monitor.run.lines == 20_000)
        Path("go").touch()
        until(lambda: monitor.ended)
        assert (monitor.run.lines, outcome(monitor.run)) == (reopen().lines, outcome(reopen()))


def test_the_probes_records_stop_at_the_limit_too(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "1M")
    source = """
        import os, time, unittest
        def start_tests(count):
            for _ in range(count):
                unittest.TestResult().startTest(unittest.FunctionTestCase(print))
        start_tests(7000)
        while not os.path.exists(os.environ["INDUCTOP_RUN"] + "/records-full"):
            time.sleep(0.05)
        start_tests(20000)
    """
    assert inductop("run", "--", *script(source)).returncode == 0
    assert last().size < 1 << 20
    assert outcome(reopen()) == ("incomplete", "some samples and records were not saved, for lack of room")


def on_small_disk(commands):
    """The folder `disk` holds 40 MiB, and the saved runs."""
    Path("disk").mkdir()
    prelude = f'mount -t tmpfs -o size=40m none disk || exit; inductop() {{ {shlex.join(INDUCTOP)} "$@"; }}'
    environment = {**os.environ, "INDUCTOP_RUNS": str(Path("disk/runs").absolute())}
    if not shutil.which("unshare") or subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    command = ["unshare", "-Urm", "sh", "-c", f"{prelude}; {commands}"]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)


def test_a_run_leaves_a_small_disk_to_the_jobs_checkpoint():
    job = f"{shlex.join(script(CHATTY))} 560000 && head -c 35000000 /dev/zero >disk/checkpoint"
    done = on_small_disk(f"inductop run -- sh -c {shlex.quote(job)} | wc -c; wc -c <disk/checkpoint")
    assert done.stdout.split() == ["56000000", "35000000"]
    assert "INCOMPLETE" in done.stderr and "its disk is short of room" in done.stderr


def test_after_a_full_disk_last_is_refused():
    done = on_small_disk(
        "inductop run -- true; cat /dev/zero >disk/filler; inductop run -- false; inductop report last; echo $?; "
        "rm disk/filler; inductop run -- true; inductop report last >/dev/null; echo $?"
    )
    assert done.stdout.split() == ["2", "0"] and "could not be saved" in done.stderr


def shorten(path):
    os.truncate(path, path.stat().st_size // 2)


def zero_fill(path):
    size = path.stat().st_size
    shorten(path)
    os.truncate(path, size)


def damaged_copy(original, name, damage):
    copy = Path(shutil.copytree(original, Path.cwd() / "copy"))
    damage(next(copy.glob(name)))
    return reopen(SavedRun(copy))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("output.log", shorten),
        ("output.log", zero_fill),
        ("output.log", lambda path: path.write_text("")),
        ("records/processes-*", shorten),
        ("records", shutil.rmtree),
    ],
)
def test_a_partial_copy_is_never_a_pass(name, damage):
    launch([*script(CHATTY), "100"])
    assert outcome(reopen())[0] == "passed"
    status, text = outcome(damaged_copy(last().folder, name, damage))
    assert status == "incomplete" and "partly copied" in text


@pytest.mark.parametrize(
    ("name", "damage"), [("output.log", shorten), ("output.log", zero_fill), ("records/probe-*", shorten)]
)
def test_a_partial_copy_of_an_earlier_releases_run_is_known_too(name, damage):
    assert reopen(SavedRun(FROZEN / "demo-by-0.2")).job.missing == []
    assert damaged_copy(FROZEN / "demo-by-0.2", name, damage).job.missing


def test_zeros_that_the_job_printed_are_no_hole():
    launch([sys.executable, "-c", "print('text'); print('\\0' * 5000)"])
    assert outcome(reopen())[0] == "passed"

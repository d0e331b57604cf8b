"""Folders and globs of per-rank logs."""

import bz2
import gzip
import lzma
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from following_kit import append, eventually, finished, following, names_of, table
from log_kit import traceback

from inductop.analysis.advice.ranks import rank_states
from inductop.analysis.verdict import judge
from inductop.runner.errors import InputError
from inductop.runner.logs import discovery, inputs, poll_schedule, watcher
from inductop.runner.logs.path_ranks import rank_in_path


def populate(folder, *names, text="hello\n"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def test_a_folder_yields_its_logs_in_natural_order_and_nothing_else(tmp_path):
    logs = ["job.o12", "nested/deep/stdout", "rank2.log", "rank10.log", "slurm-7.out", "train.log.1"]
    populate(tmp_path, *logs)
    populate(tmp_path, "train.py", "config.yaml", "error.json", "requirements.txt", "Makefile", "log.py", ".git/x.log")
    populate(tmp_path, "launch", text="#!/bin/sh\necho AUTOTUNE\n")
    populate(tmp_path, "model.pt", "core", text=bytes(range(256)) * 9)
    populate(tmp_path, "z.log.gz", text=gzip.compress(b"hello\n"))
    (tmp_path / "zz-latest.log").symlink_to("rank2.log")
    with finished(tmp_path) as monitor:
        assert names_of(monitor) == [*logs, "z.log.gz"]
        assert not monitor.partial


def test_logs_with_unusual_names_are_read_and_the_rest_is_named(tmp_path):
    logs = ["a.log.bz2", "b.xz", "out.node1", "run.2027-01-05", "train_0.5b", "x.out.old"]
    populate(tmp_path, *logs[2:], "train.gpu", "train.py", ".hidden.log", text=table(1))
    populate(tmp_path, logs[0], text=bz2.compress(table(1).encode()))
    populate(tmp_path, logs[1], text=lzma.compress(table(1).encode()))
    populate(tmp_path, "c.log.lz4", "model.pt", text=bytes(range(256)) * 9)
    populate(tmp_path, "a.out", text=b"\x7fELF" + bytes(range(256)))
    with finished(tmp_path) as monitor:
        assert (names_of(monitor), len(monitor.run.tables), monitor.partial) == (logs, 6, False)
        assert monitor.run.skipped == ["a.out", "c.log.lz4", ".hidden.log", "train.gpu", "model.pt", "train.py"]
        assert (monitor.run.skipped_total, monitor.notices) == (6, [])


def test_a_log_in_a_folder_that_is_no_text_makes_the_run_partial(tmp_path):
    populate(tmp_path, "a.log")
    populate(tmp_path, "b.log", text=bytes(range(256)) * 9)
    with finished(tmp_path) as monitor:
        assert (monitor.notices, monitor.partial) == (["b.log is not a text log"], True)


def test_a_folder_of_empty_logs_reads_as_empty_logs(tmp_path):
    populate(tmp_path, "a.log", "b.log", text="")
    with finished(tmp_path) as monitor:
        assert (names_of(monitor), monitor.run.lines) == (["a.log", "b.log"], 0)


@pytest.mark.parametrize("again", ["slurm-1.out", "slurm-2.out"])
def test_emptying_the_folder_and_starting_again_is_a_new_run(tmp_path, monkeypatch, again):
    monkeypatch.setattr(poll_schedule, "POLL_S", 0.01)
    monkeypatch.setattr(poll_schedule, "IDLE_POLL_S", 0.01)
    populate(tmp_path, "slurm-1.out", "slurm-1.err", text=table(1))
    with following(tmp_path) as monitor:
        eventually(lambda: len(monitor.run.tables) == 2)
        for log in tmp_path.iterdir():
            log.unlink()
        populate(tmp_path, again, text=table(2))
        eventually(lambda: [found.shapes for found in monitor.run.tables] == ["2x64, 64x64"])
        assert (len(monitor.previous.tables), len(monitor.notices)) == (2, 1)


def test_deleting_one_log_of_a_live_job_is_no_new_run(tmp_path, monkeypatch):
    monkeypatch.setattr(poll_schedule, "POLL_S", 0.01)
    monkeypatch.setattr(poll_schedule, "IDLE_POLL_S", 0.01)
    populate(tmp_path, "a.log", "b.log", text=table(1))
    with following(tmp_path) as monitor:
        eventually(lambda: len(monitor.run.tables) == 2)
        time.sleep(0.02)  # file times are coarser than the clock
        (tmp_path / "a.log").unlink()
        populate(tmp_path, "c.log", text=table(2))
        eventually(lambda: len(monitor.run.tables) == 3)
        assert monitor.previous is None


def test_a_folder_of_binaries_is_bad_input(tmp_path):
    populate(tmp_path, "core", text=bytes(range(256)) * 9)
    with pytest.raises(InputError, match="holds no text"), finished(tmp_path):
        pass


def test_rays_own_logs_are_left_out(tmp_path):
    job = ["job-driver-raysubmit_1.log", "worker-ab12-01000000-77.err"]
    populate(tmp_path, *job, "raylet.out", "gcs_server.out", "python-core-worker-ab12_77.log", "events/event_GCS.log")
    with finished(tmp_path) as monitor:
        assert names_of(monitor) == job


def test_a_glob_takes_any_name_that_it_spells_out(tmp_path):
    populate(tmp_path, "a/out.left", "b/out.right", "a/run.log", "a/train.py")
    with finished(tmp_path / "*" / "out.*") as spelled, finished(tmp_path / "**") as everything:
        assert names_of(spelled) == ["a/out.left", "b/out.right"]
        assert names_of(everything) == ["a/run.log"]


def test_a_file_with_brackets_in_its_name_is_no_glob(tmp_path):
    populate(tmp_path, "test[a].log", "testa.log")
    with finished(tmp_path / "test[a].log") as monitor:
        assert names_of(monitor) == ["test[a].log"]


def test_files_of_one_name_are_told_apart_by_their_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    populate(tmp_path, "a/out.log", "b/out.log", "b/err.log")
    with finished("a/out.log", "b/out.log", "b/err.log") as monitor:
        assert (names_of(monitor), monitor.title) == (["a/out.log", "b/out.log", "err.log"], "3 logs")


def test_logs_beyond_the_limit_are_said_to_be_left_out(tmp_path, monkeypatch):
    for module in (discovery, inputs):
        monkeypatch.setattr(module, "MAX_LOGS", 3)
    populate(tmp_path, *(f"{number}.log" for number in range(5)))
    with finished(tmp_path) as monitor:
        assert len(monitor.logs) == 3
        assert monitor.partial


@pytest.mark.parametrize(
    ("path", "rank"),
    [
        ("none_x1/attempt_0/3/stderr.log", 3),
        ("dedicated_log_torch_trace_rank_12_k3j2.log", 12),
        ("dedicated_log_torch_trace_k3j2.log", None),
        ("rank0.log", 0),
        ("train.rank-007.out", 7),
        ("1/rank.5/stdout", 5),
        ("slurm-4211-17.out", 17),
        ("train-4211-2.err", 2),
        ("4211-02.log", 2),
        ("slurm-4211.out", None),
        ("slurm-4211_3.out", None),
        ("run-2027-01-05.log", None),
        ("run-20270105-1.log", None),
        ("exp-12-3.log", None),
        ("lora_rank_16.log", None),
        ("lora_rank_16/train.log", None),
        ("frank1.log", None),
        ("worker-ab12-01000000-77.out", None),
        ("2/stdout.log", None),
    ],
)
def test_a_rank_is_read_only_from_a_path_that_names_one(tmp_path, path, rank):
    populate(tmp_path, "train-4211-0.err", "4211-00.log", "run-20270105-0.log")
    assert rank_in_path(str(tmp_path / path)) == rank


@pytest.mark.parametrize("pattern", ["", "*/rank*.log"])
def test_new_ranks_join_without_any_event(tmp_path, monkeypatch, pattern):
    monkeypatch.setattr(watcher, "MAX_FOLDERS", 0)
    monkeypatch.setattr(poll_schedule, "POLL_S", 0.01)
    monkeypatch.setattr(poll_schedule, "IDLE_POLL_S", 0.01)
    with following(tmp_path / pattern) as monitor:
        eventually(lambda: monitor.waiting)
        populate(tmp_path, "node1/rank8.log", text=table(1))
        eventually(lambda: monitor.run.tables)
        populate(tmp_path, "node0/rank0.log", text="")
        append(tmp_path / "node0/rank0.log", table(2))
        eventually(lambda: len(monitor.run.tables) == 2)
        assert [source.rank for source in monitor.run.sources] == [8, 0]
        assert not monitor.waiting


THOUSAND_RANKS = """
import sys
import time
from pathlib import Path
from following_kit import append, eventually, following, lines_of, table

logs = [Path(sys.argv[1], f"rank{rank}.log") for rank in range(1024)]
for log in logs:
    log.write_text(table(1))
with following(sys.argv[1]) as monitor:
    eventually(lambda: len(monitor.run.tables) == 1024)
    for rank, log in enumerate(logs):
        append(log, table(2) + f"done {rank}\\n")
    eventually(lambda: monitor.run.lines == 9 * 1024)
    assert [lines_of(monitor, rank)[-1] for rank in range(1024)] == [f"done {rank}" for rank in range(1024)]
    print(len(monitor.run.tables), monitor.notices)
"""


def test_a_thousand_growing_ranks_under_a_limit_of_256_open_files(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", THOUSAND_RANKS, tmp_path],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
    )
    assert (done.stdout, done.stderr) == ("2048 []\n", "")


def test_the_log_folder_of_a_real_torchrun(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "job.py").write_text(f"print({table(1)!r})")
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    with following(tmp_path / "logs") as monitor:
        command = [sys.executable, *launch, "--redirects=3", "--log-dir=logs", "job.py"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        eventually(lambda: len(monitor.run.tables) == 2)
        assert {table.place.rank for table in monitor.run.tables} == {0, 1}


def test_a_real_torch_trace_folder(tmp_path):
    pytest.importorskip("torch")
    job = "import torch\ndef double(x): return 2 * x\ntorch.compile(double, backend='eager')(torch.ones(2))"
    with following(tmp_path / "trace") as monitor:
        environment = {**os.environ, "TORCH_TRACE": str(tmp_path / "trace")}
        subprocess.run([sys.executable, "-c", job], env=environment, check=True, capture_output=True)
        eventually(lambda: any(compilation.finished for compilation in monitor.run.health.compilations))
        assert [compilation.function for compilation in monitor.run.health.compilations] == ["double"]


FORBIDDEN = """
import os
from inductop.runner.errors import InputError
from inductop.runner.logs.monitor import Monitor

Monitor(["open.log"], follow=False).read_all()  # imports what it needs while it may
if os.getuid() == 0:
    os.setuid(65534)
monitor = Monitor(["."], follow=False)
print(monitor.read_all().lines, monitor.partial, *monitor.notices, sep="\\n")
try:
    Monitor(["secret.log"], follow=True)
except InputError as error:
    print(error)
"""


def test_what_may_not_be_read_is_named(tmp_path):
    populate(tmp_path, "open.log", "secret.log", "private/rank0.log")
    tmp_path.chmod(0o755)
    for name in ("secret.log", "private"):
        (tmp_path / name).chmod(0)
    done = subprocess.run([sys.executable, "-c", FORBIDDEN], cwd=tmp_path, capture_output=True, text=True)
    (tmp_path / "private").chmod(0o700)
    denied = [f"{name} cannot be read: permission denied" for name in ("secret.log", "./private", "secret.log")]
    assert (done.stdout.splitlines(), done.stderr) == (["1", "True", *denied], "")


def test_what_rays_driver_repeats_of_a_worker_beside_it_counts_once(tmp_path):
    def relayed(tag, text):
        return "".join(f"\x1b[36m({tag})\x1b[0m {line}\n" for line in text.splitlines())

    (tmp_path / "worker-ab12-01000000-77.err").write_text(table(1))
    (tmp_path / "job-driver-1.log").write_text(
        relayed("Trainer pid=77", table(1)) + relayed("Trainer pid=9, ip=192.0.2.2", table(2))
    )
    with finished(tmp_path) as monitor:
        assert sorted(found.shapes for found in monitor.run.tables) == ["1x64, 64x64", "2x64, 64x64"]


def launched(log_dir, name, text, age_s=0):
    populate(log_dir, f"{name}/attempt_0/0/stderr.log", text=text)
    for path in (log_dir / name, log_dir / name / "attempt_0/0/stderr.log"):
        os.utime(path, (time.time() - age_s,) * 2)


def test_a_reused_log_dir_yields_every_node_of_its_latest_launch(tmp_path):
    launched(tmp_path, "none_old", table(1), age_s=60)
    launched(tmp_path, "none_node0", table(2), age_s=1)
    launched(tmp_path, "none_node1", table(3))
    with finished(tmp_path) as monitor:
        assert [name.partition("/")[0] for name in names_of(monitor)] == ["none_node0", "none_node1"]
        assert (len(monitor.notices), monitor.partial) == (1, False)


def test_a_new_launch_into_a_followed_log_dir_is_a_new_run(tmp_path):
    launched(tmp_path, "none_old", table(1), age_s=60)
    with following(tmp_path) as monitor:
        eventually(lambda: monitor.run.tables)
        launched(tmp_path, "none_new", table(2))
        eventually(lambda: [found.shapes for found in monitor.run.tables] == ["2x64, 64x64"])
        assert [found.shapes for found in monitor.previous.tables] == ["1x64, 64x64"]
        assert monitor.notices == ["torchrun was launched again: this is a new run"]
        assert not [file for file in psutil.Process().open_files() if "none_old" in file.path]


def test_a_rank_that_only_lost_a_peer_is_not_the_culprit(tmp_path):
    populate(
        tmp_path,
        "rank0.log",
        text=traceback("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer"),
    )
    populate(tmp_path, "rank1.log", text="step 1\n")
    with finished(tmp_path) as monitor:
        verdict = judge(monitor.run)
        assert (verdict.status, verdict.culprit, verdict.suspects) == ("failed", None, (1,))
        assert [(s.rank, s.state) for s in rank_states(monitor.run, verdict)] == [(1, "silent"), (0, "lost its peers")]

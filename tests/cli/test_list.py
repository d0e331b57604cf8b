import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from job_kit import FROZEN, WAIT_FOR_GO, detach, inductop, isolate, script, until, until_over, until_printed
from log_kit import read

from inductop.cli.job_list import list_jobs
from inductop.model.requests import ProcessId
from inductop.model.step_counts import CountedSteps, StepCount
from inductop.runner.listing.job_list import JobList
from inductop.runner.logs.job_files import count_of_like_jobs, expand_braces, group_by_job, target_for
from inductop.views.summary import summarise

STEPS = "".join(f"step {n}/20 loss {2 - n / 20:.2f}\n" for n in range(1, 21))
TRACEBACK = 'Traceback (most recent call last):\n  File "/p/train.py", line 3, in <module>\n    step()\n'
OOM = f"{TRACEBACK}torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {{}}.00 GiB\n"
TORCH_JOB = """
    import os, time, torch
    print("step 7/100 loss 0.5\\nstep 8/100 loss 0.4\\nstep 9/100 loss 0.3", flush=True)
    open(f"ready-{os.getpid()}", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.05)
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path)


def listed(*paths):
    done = inductop("list", *paths, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize(
    "one_job",
    [
        ["slurm-7.out", "slurm-7.err"],
        ["sft_7_2.out", "sft_7_2.err"],
        ["train.o4711", "train.e4711"],
        ["a/stdout.txt", "a/stderr.txt"],
        ["out/7.log", "err/7.log"],
        ["job7_out.txt", "job7_err.txt"],
        ["x/train-rank0.log", "x/train-rank11.log"],
        ["x/rank.0/stdout", "x/rank.1/stderr"],
        ["slurm-7-0.out", "slurm-7-1.out", "slurm-7.out"],
        ["run/id_x/attempt_0/0/stdout.log", "run/id_x/attempt_1/1/stderr.log"],
        ["sft.attempt1.log", "sft.attempt2.log"],
        ["train.log", "train.log.1", "train.log.2.gz"],
    ],
)
def test_one_jobs_files_go_together(one_job):
    assert group_by_job(one_job) == [one_job]


@pytest.mark.parametrize(
    "two_jobs",
    [
        ["slurm-7.out", "slurm-8.out"],
        ["slurm-7_0.out", "slurm-7_1.out"],
        ["train.o4711", "train.o4712"],
        ["a/train.log", "b/train.log"],
        ["lora_rank_8.log", "lora_rank_16.log"],
        ["run-20270101-1.log", "run-20270101-2.log"],
        ["run/id_x/attempt_0/0/stdout.log", "run/id_y/attempt_0/0/stdout.log"],
        ["dropout.log", "drop.log"],
    ],
)
def test_two_jobs_stay_apart(two_jobs):
    assert len(group_by_job(two_jobs)) == 2


def test_a_target_names_a_jobs_files_and_no_others():
    ranks = [f"logs/a-rank{rank}.log" for rank in range(6)]
    write(dict.fromkeys(ranks, ""))
    assert target_for(ranks) == "logs/a-rank*.log"
    write({"logs/a-ranking.log": ""})
    assert expand_braces(target_for(ranks)) == ranks
    write({"{a,b}": ""})
    assert expand_braces("{a,b}") == ["{a,b}"]


def test_failures_of_one_cause_are_counted_together_and_each_target_opens_its_job():
    write({f"logs/slurm-5_{task}.out": STEPS for task in range(6)})
    write({f"logs/slurm-5_{task}.err": OOM.format(task + 1) for task in range(3)})
    write({"logs/slurm-5_3.err": f"{TRACEBACK}KeyError: 'a'\n", "logs/slurm-5_4.err": ""})
    found = listed("logs")
    assert found["summary"] == "4 of 6 failed, 3 of an OOM"
    assert [job["status"] for job in found["jobs"]] == ["failed"] * 4 + ["no-failure-seen"] * 2
    for job in found["jobs"][3:5]:
        report = json.loads(inductop("report", "--json", job["target"]).stdout)
        assert (report["status"], report["headline"]) == (job["status"], job["headline"])
    assert "4 of 6 failed, 3 of an OOM" in inductop("list", "logs").stdout
    assert "inductop list logs" in inductop("report", "logs").stderr


def test_the_files_of_one_job_are_not_taken_for_many():
    assert count_of_like_jobs([f"rank{rank}.log" for rank in range(8)]) is None
    assert count_of_like_jobs(["setup.log", "train.log", "eval.log"]) is None


def test_a_damaged_or_huge_log_costs_only_its_row():
    write({"logs/good.log": STEPS, "logs/huge.log": OOM.format(1) * 200_000})
    Path("logs/damaged.log.gz").write_bytes(b"\x1f\x8b" + bytes(100))
    Path("logs/core").write_bytes(bytes(range(256)) * 8)
    Path("logs/DONE").touch()
    os.mkfifo("logs/pipe.log")
    with JobList(["logs"], summarise, most_seconds_a_job=0.01) as job_list:
        job_list.look()
        job_list.read(600)
    jobs = {job.name: job for job in job_list.jobs}
    assert set(jobs) == {"good.log", "huge.log", "damaged.log.gz"}
    assert jobs["good.log"].summary.step == "step 20 of 20"
    assert "too large" in jobs["huge.log"].trouble
    assert "damaged.log.gz" in jobs["damaged.log.gz"].trouble


def test_a_path_that_is_not_there_is_an_error():
    assert inductop("list", "nowhere").returncode == 2


def saved_status(name):
    return next(job["status"] for job in listed()["jobs"] if job["target"] == name)


def test_a_summary_is_never_trusted_over_its_run():
    saved = detach(["sh", "-c", "echo step 1 loss 1.5"])
    until_over(saved)
    assert saved_status(saved.id) == "passed"
    stored = saved.folder / "summary.json"
    written = stored.stat().st_mtime_ns
    assert saved_status(saved.id) == "passed"
    assert stored.stat().st_mtime_ns == written
    stored.write_text(stored.read_text().replace('"passed"', '"failed"'))
    assert saved_status(saved.id) == "passed"
    with saved.log_path.open("a") as log:
        log.writelines(f"step {n} loss nan\n" for n in range(2, 30))
    assert saved_status(saved.id) == "failed"
    stored.unlink()
    stored.mkdir()  # so it cannot be written
    assert saved_status(saved.id) == "failed"


def test_a_copied_run_is_one_row_and_is_left_as_it_is():
    shutil.copytree(next(FROZEN.glob("*/inductop.json")).parent, "kept/run")
    before = sorted(Path("kept").rglob("*"))
    assert [job["target"] for job in listed("kept")["jobs"]] == ["kept/run"]
    assert sorted(Path("kept").rglob("*")) == before


def test_torch_jobs_that_were_launched_otherwise_are_found():
    pytest.importorskip("torch")  # so the jobs' parent has loaded it too, as a sweep's driver has
    python, _ = script(TORCH_JOB)
    launched = detach([python, "job.py"])
    commands = {
        "file": f"exec {python} job.py --api-key hf_abcdefghijklmnopqrstuvwxyz012345 >plain.log 2>&1",
        "tee": f"{python} job.py 2>&1 | tee teed.log >/dev/null",
        "torchrun": f"exec {python} -m torch.distributed.run --standalone --nproc-per-node 2 job.py >ranks.log 2>&1",
        "pipe": f"exec {python} job.py",
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    jobs = {name: subprocess.Popen(["sh", "-c", command], **pipes) for name, command in commands.items()}
    try:
        until(lambda: len(list(Path().glob("ready-*"))) == 6)
        ready = {int(path.name.partition("-")[2]) for path in Path().glob("ready-*")}
        ours = ready | {job.pid for job in jobs.values()}
        rows = [row for row in listed()["jobs"] if row["pid"] in ours]
    finally:
        Path("go").touch()
    assert jobs["pipe"].communicate()[0].count("loss") == 3  # none of its output was taken
    by_target = {row["target"] and Path(row["target"]).name: row for row in rows}
    assert len(rows) == 5
    assert set(by_target) == {launched.id, "plain.log", "teed.log", "ranks.log", None}
    assert by_target["ranks.log"]["pid"] == jobs["torchrun"].pid
    assert by_target[None]["pid"] == jobs["pipe"].pid
    assert "step 9 of 100" in by_target["teed.log"]["headline"]
    assert "hf_abc" not in json.dumps(rows)
    assert [job.wait() for job in jobs.values()] == [0] * 4


def test_a_log_that_is_being_written_is_live():
    with subprocess.Popen(["sh", "-c", f"exec >a.log; {WAIT_FOR_GO}"]) as writer:
        try:
            until(lambda: Path("a.log").exists())
            (job,) = listed(".")["jobs"]
        finally:
            Path("go").touch()
    assert (job["live"], job["pid"], job["headline"]) == (True, writer.pid, "no failure so far")
    assert not listed("a.log")["jobs"][0]["live"]


def test_a_live_run_comes_first():
    until_over(detach([sys.executable, "-c", "1/0"]))
    live = detach(["sh", "-c", f"echo begun; {WAIT_FOR_GO}"])
    until_printed(live, "begun")
    until_over(detach(["true"]))
    statuses = [
        job["status"] for job in listed()["jobs"] if job["target"] and Path("runs", job["target"]).name == job["target"]
    ]
    Path("go").touch()
    assert statuses == ["incomplete", "failed", "passed"]


def test_a_job_without_step_lines_shows_the_probes_count_or_its_results():
    run = read("loading\naccuracy: 0.91\n")
    assert summarise(run, None).step == "accuracy 0.91"
    run.counted_steps[ProcessId("1", 1)] = CountedSteps(None, [StepCount(1, 1), StepCount(9, 40)])
    assert summarise(run, None).step == "step 40"


def test_the_tasks_of_one_srun_are_one_row_whatever_their_parents():
    python, _ = script(TORCH_JOB)
    slurm = {**os.environ, "SLURM_JOB_ID": str(os.getpid()), "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2"}
    tasks = [subprocess.Popen(["sh", "-c", f"{python} job.py >task{n}.log 2>&1; true"], env=slurm) for n in (0, 1)]
    try:
        until(lambda: len(list(Path().glob("ready-*"))) == 2)
        targets = [row["target"] for row in listed()["jobs"] if str(Path.cwd()) in (row["target"] or "")]
    finally:
        Path("go").touch()
    assert [task.wait() for task in tasks] == [0, 0]
    assert targets == [f"{Path.cwd()}/task{{0,1}}.log"]


def test_with_no_jobs_it_says_how_to_start(monkeypatch, capsys):
    monkeypatch.setattr("inductop.runner.listing.torch_processes.own_pids", list)  # other torch jobs may be running
    assert list_jobs([], "text") == 0
    assert "inductop run -- python train.py" in capsys.readouterr().out

"""A log to which several launches were appended."""

import pytest
from json_kit import report_object
from log_kit import oom, read, read_files, status_and_cause, step_lines, table, traceback

from inductop.analysis.launches import earlier_runs
from inductop.model.job import Job
from inductop.model.place import Source
from inductop.model.run import Run
from inductop.parsers.clocks import clock_in, seconds_between
from inductop.parsers.scanner import Scanner
from inductop.views.headline import headline
from inductop.views.sheet.cells import ViewOptions

CRASH, OTHER_CRASH, CTRL_C = traceback("KeyError: 'lr'"), traceback("OSError: no data"), traceback("KeyboardInterrupt")
NO_MODULE = traceback("ImportError: no kelp").replace("line 7", "line 1")
STEPS = step_lines(0, 8)
NOHUP = "nohup: ignoring input\n"
BANNER = "kelp trainer, seed 7\n"
SMI = "+------------------+\n| NVIDIA-SMI 570.1 |\n+------------------+\n"
RULE = "W0504 {0}:00:00.1 7 torch/run.py:7]\nW0504 {0}:00:00.1 7 torch/run.py:7] *****\n"
CANCELLED = "slurmstepd: error: *** JOB 4410 ON n1 CANCELLED AT 2026-05-04T09:00:30 {}***\n"
HEALTHY = "no-failure-seen", None


def banner(time, day="05-04"):
    return f"2026-{day} {time},120 INFO {BANNER}"


def lsf(ending, side="is above this job summary."):
    return f"\n-----\nSender: LSF System <lsf@n1>\n\n{ending}\n\nThe output (if any) {side}\n\nPS:\n\n"


EXITED, DONE = "Exited with exit code 1.", "Successfully completed."
FIRST = banner("09:00:00")
# The log; its status and cause; how many runs came earlier, and how many of those failed.
CASES = {
    "the same launch an hour later": (FIRST + CRASH + banner("10:00:00") + STEPS, HEALTHY, (1, 1)),
    "with other settings": (
        f"{FIRST[:-1]}, model=vit, from /data/a\n{CRASH}{banner('10:00:00')[:-1]}, model=swin, from ./b\n", HEALTHY, (1, 1)),
    "in the next year": (banner("23:00:00", "12-31") + CRASH + banner("08:00:00", "01-02") + STEPS, HEALTHY, (1, 1)),
    "a loop, seconds later": (FIRST + CRASH + banner("09:00:09") + STEPS, ("failed", "KeyError"), (0, 0)),
    "a loop with no clock": (BANNER + CRASH + BANNER + STEPS, ("failed", "KeyError"), (0, 0)),
    "a loop whose command ran for hours without a clock": (
        FIRST + STEPS + CRASH + banner("14:00:00") + STEPS, ("failed", "KeyError"), (0, 0)),
    "a loop's next seed, after a silent command": (
        FIRST + CRASH + banner("09:40:00").replace("seed 7", "seed 8") + STEPS, ("failed", "KeyError"), (0, 0)),
    "another seed, days later": (FIRST + CRASH + banner("09:40:00", "05-09").replace("seed 7", "seed 8"), HEALTHY, (1, 1)),
    "a loop under one nohup": (NOHUP + FIRST + CRASH + banner("10:00:00"), ("failed", "KeyError"), (0, 0)),
    "nohup again": (NOHUP + FIRST + CRASH + NOHUP + banner("09:12:00"), HEALTHY, (1, 1)),
    "a loop in one job": (f"Job 4410 on oak\n{FIRST}{CRASH}Job 4410 on oak\n{banner('11:00:00')}", ("failed", "KeyError"), (0, 0)),
    "a loop whose command waited for a timeout": (
        FIRST + traceback("TimeoutError: no peer") + banner("09:31:00"), ("failed", "TimeoutError"), (0, 0)),
    "a loop whose command crashed in a long evaluation": (
        f"{FIRST}2026-05-04 09:00:05 {step_lines(0, 1)}2026-05-04 09:00:09 Evaluating\n{CRASH}{banner('09:25:00')}",
        ("failed", "KeyError"), (0, 0)),
    "a loop whose date is of another time zone": (
        f"Mon May  4 16:00:00 UTC 2026\nrunning the trainer\n{FIRST}"
        + "".join(f"2026-05-04 09:{minute:02}:00 saved\n" for minute in range(15))
        + f"{CRASH}Mon May  4 16:14:09 UTC 2026\nrunning the trainer\n{banner('09:14:10')}", ("failed", "KeyError"), (0, 0)),
    "a loop at the end of February": (
        banner("23:59:50", "02-28") + CRASH + banner("00:00:05", "03-01"), ("failed", "KeyError"), (0, 0)),
    "a loop at midnight, with the day first": (
        f"04/05/2026 23:59:50 {BANNER}{CRASH}05/05/2026 00:00:05 {BANNER}", ("failed", "KeyError"), (0, 0)),
    "a loop whose crash interrupted a child": (
        f"{BANNER}{CRASH}Process Process-1:\n{CTRL_C}{BANNER}{STEPS}", ("failed", "KeyError"), (0, 0)),
    "a server's jobs": (f"Processing job 1001\n{CRASH}Processing job 1002\n", ("failed", "KeyError"), (0, 0)),
    "the last launch was killed": (f"{BANNER}{CRASH}{BANNER}{STEPS}Killed\n", ("failed", "SIGKILL"), (1, 1)),
    "both were killed": (f"{BANNER}{STEPS}Killed\n" * 2, ("failed", "SIGKILL"), (1, 1)),
    "the same, days later": (FIRST + STEPS + CRASH + banner("14:00:00", "05-09") + STEPS, HEALTHY, (1, 1)),
    "a loop whose command logs once an hour": (
        FIRST + "2026-05-04 10:00:00 saved\n" + CRASH + banner("10:50:00") + STEPS, ("failed", "KeyError"), (0, 0)),
    "another command, much later": (
        FIRST + CRASH + "2026-05-04 15:00:00 INFO scoring\n" + STEPS, ("failed", "KeyError"), (0, 0)),
    "the last launch crashed too": (BANNER + CRASH + BANNER + OTHER_CRASH, ("failed", "OSError"), (1, 1)),
    "the first launch died at import": (
        NO_MODULE + BANNER + CRASH + BANNER + OTHER_CRASH, ("failed", "OSError"), (2, 2)),
    "the crash comes before the new launch's clock": (
        f"nohup: ignoring input\n{FIRST}{CRASH}nohup: ignoring input\n{OTHER_CRASH}2026-05-05 09:00:00 gave up\n",
        ("failed", "OSError"), (1, 1)),
    "each rank prints the opening": (BANNER * 4 + CRASH * 4, ("failed", "KeyError"), (0, 0)),
    "launches that print only their errors": (NO_MODULE + OTHER_CRASH, ("failed", "OSError"), (1, 1)),
    "a script's next command crashes too": (
        NO_MODULE + traceback("OSError: no data", path="/job/score.py"), ("failed", "ImportError"), (0, 0)),
    "the ranks of one launch": (CRASH + OTHER_CRASH, ("failed", "KeyError"), (0, 0)),
    "date and nvidia-smi come first": (
        f"Mon May  4 09:00:00 2026\n{SMI}{BANNER}{CRASH}Mon May  4 01:30:00 PM UTC 2026\n{SMI}{BANNER}{STEPS}",
        HEALTHY, (1, 1)),
    "torchrun's rule comes first": (
        f"{RULE.format('09')}{FIRST}{CRASH}{RULE.format('11')}{banner('11:00:00')}", HEALTHY, (1, 1)),
    "nvidia-smi again at the end": (
        f"Mon May  4 09:00:00 2026\n{SMI}{BANNER}{CRASH}Sat May  9 09:00:00 2026\n{SMI}", ("failed", "KeyError"), (0, 0)),
    "another job id": (f"SLURM_JOB_ID=4410\n{CRASH}SLURM_JOB_ID=4477\n{STEPS}", HEALTHY, (1, 1)),
    "another job on another node": (f"Job 4410 on oak\n{CRASH}Job 4477 on elm\n{STEPS}", HEALTHY, (1, 1)),
    "a script that submits jobs": (
        f"Submitted batch job 4410\n{CRASH}Submitted batch job 4411\n", ("failed", "KeyError"), (0, 0)),
    "the same job id": (f"SLURM_JOB_ID=4410\n{CRASH}SLURM_JOB_ID=4410\n{STEPS}", ("failed", "KeyError"), (0, 0)),
    "after Ctrl-C": (BANNER + STEPS + CTRL_C + BANNER + STEPS, HEALTHY, (1, 0)),
    "after a time limit": (BANNER + CANCELLED.format("DUE TO TIME LIMIT ") + BANNER + STEPS, HEALTHY, (1, 1)),
    "requeued": (BANNER + CANCELLED.format("DUE TO PREEMPTION ") + BANNER + STEPS, ("failed", "cancelled"), (0, 0)),
    "LSF": (CRASH + lsf(EXITED) + STEPS + lsf(DONE) + STEPS + lsf(DONE), HEALTHY, (2, 1)),
    "LSF, the last job crashed": (STEPS + lsf(DONE) + CRASH + lsf(EXITED), ("failed", "KeyError"), (1, 0)),
    "LSF, the last job runs": (BANNER + CRASH + lsf(EXITED) + BANNER + STEPS, HEALTHY, (1, 1)),
    "LSF, summaries first": (lsf(EXITED, "follows:") + CRASH + lsf(DONE, "follows:") + STEPS, HEALTHY, (1, 1)),
    "LSF, with stderr below": (CRASH + lsf(EXITED) + "a warning\n", ("failed", "KeyError"), (0, 0)),
}  # fmt: skip


@pytest.mark.parametrize(("log", "verdict", "earlier"), CASES.values(), ids=CASES)
def test_only_a_new_job_clears_a_crash(log, verdict, earlier):
    run = read(log)
    assert (status_and_cause(run), earlier_runs(run)) == (verdict, earlier)
    assert read(log, range(0, len(log), 7)) == run
    assert status_and_cause(read(log.replace("\n", "\r\n"))) == verdict


def test_nothing_of_an_earlier_run_is_left():
    tests = "test_a (m.C.test_a) ... ok\n"
    tests += "UserWarning: CUDA initialization: The NVIDIA driver on your system is too old (found version 11040).\n"
    first = f"{FIRST}{table(('mm', 0.5))}{tests}[rank5]: up\n{step_lines(0, 900)}{traceback(oom())}"
    last = f"{banner('09:00:00', '05-09')}{table(('bmm', 0.1))}[rank0]: up\n{STEPS}"
    run = read(first + last)
    report, alone = report_object(run), report_object(read("\n" * first.count("\n") + last))
    assert report.pop("earlier_runs") == {"runs": 1, "failed": 1}
    assert alone.pop("earlier_runs") == {"runs": 0, "failed": 0}
    assert report == alone
    assert "1 earlier run in this log failed" in headline(run, ViewOptions()).facts


def test_a_crash_that_stands_tells_of_the_next_launch():
    facts = headline(read(BANNER + CRASH + BANNER + STEPS), ViewOptions()).facts
    assert "launched again at log line 6, perhaps by the same script" in facts


def test_a_new_run_in_one_log_leaves_the_others_alone():
    run = read_files({"a.log": OTHER_CRASH, "b.log": FIRST + CRASH + banner("10:00:00") + STEPS})
    assert [incident.cause.name for incident in run.incidents] == ["OSError"]


def test_a_launched_run_is_never_split():
    run = Run(sources=[Source("output.log")], job=Job(["sh"], "/job", 0))
    scanner = Scanner(run, 0)
    scanner.feed((FIRST + CRASH + banner("10:00:00") + OTHER_CRASH).encode())
    scanner.finish()
    assert (len(run.incidents), earlier_runs(run)) == (2, (0, 0))


@pytest.mark.parametrize(
    "stamp",
    [
        "[2026-05-04 13:00:07,742] x",
        "2026-05-04T13:00:07.1Z x",
        "05/04/2026 13:00:07 - INFO",
        "26/05/04 13:00:07 INFO",
        "INFO 05-04 13:00:07 [core.py:9]",
        "[rank0]:W0504 13:00:07.1 4 run.py:7]",
        "Mon May  4 01:00:07 PM CEST 2026",
    ],
)
def test_each_kind_of_clock_is_read(stamp):
    assert seconds_between(clock_in("2026-05-04 13:00:00"), clock_in(stamp)) == 7

"""Logs whose last line alone says how the job ended, and lines that only look like that."""

import pytest
from log_kit import read, step_lines, traceback

from inductop.analysis.causes import name_of
from inductop.analysis.verdict import judge

STEPS = step_lines(0, 4)
GREEN = "=== test session starts ===\ncollected 1 item\n\ntest_a.py . [100%]\n\n=== 1 passed in 0.10s ===\n"

FATAL = {
    "Error invalid argument at line 40 in file /src/ops.cu": "GPU error",
    "CUDA kernel failed : invalid device function": "GPU error",
    "CUDA Error: invalid argument (1) /src/scan.cu 40": "GPU error",
    "[E ProcessGroupNCCL.cpp:4] Some NCCL operations have failed or timed out. Due to": "watchdog",
    "s watchdog got stuck for 480 seconds without making progress": "DistBackendError",
    "ERROR 01-02 03:04:05 engine.py:4] Engine iteration timed out. This should never happen!": "watchdog",
    "(Trainer pid=41) *** SIGSEGV received at time=1700000000 on cpu 2 ***": "SIGSEGV",
    "ERROR 01-02 03:04:05 utils.py:1] Worker VllmWorkerProcess pid 41 died, exit code: -9": "SIGKILL",
    "[2027-01-02 03:04:05] Child process unexpectedly failed with exitcode=256. pid=41": "exit code 1",
    "[2027-01-02 03:04:05] Child process unexpectedly failed with exitcode=139. pid=41": "SIGSEGV",
    "[2027-01-02 03:04:05] Rank 1 scheduler is dead. Please check if there are relevant logs.": "worker died",
    "  exitcode  : -11 (pid: 41)": "SIGSEGV",
    "[1]+  Killed                  python train.py": "SIGKILL",
    "run.sh: 行 3: 41 已杀死               python train.py": "SIGKILL",
    "段错误 (核心已转储)": "SIGSEGV",
    "run.sh: line 3:    41 Terminated              python train.py": "SIGTERM",
    "Terminated": "SIGTERM",
    "Exited with exit code 139.": "SIGSEGV",
    "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.": "cancelled",
    "salloc: Job 4 has exceeded its time limit and its allocation has been revoked.": "timeout",
    "slurmstepd: error: Job 4 exceeded memory limit (9 > 8), being killed": "oom-kill",
    "srun: error: Task launch for 4.0 failed on node n1: Job credential expired": "not started",
    "bash: ./run.sh: /bin/bash^M: bad interpreter: No such file or directory": "not started",
    "train.py: error: argument mode: invalid choice: 'c'": "usage error",
    "submitit ERROR (2027-01-02 03:04:05,678) - Submitted job triggered an exception": "submitit",
    "Status message: Job entrypoint command failed with exit code 2, last available logs:": "exit code 2",
}


@pytest.mark.parametrize(("last", "name"), FATAL.items())
def test_a_last_line_fails_the_job(last, name):
    verdict = judge(read(f"{STEPS}{last}\n"))
    assert (verdict.status, name_of(verdict.root_cause)) == ("failed", name)


@pytest.mark.parametrize(
    "last",
    [
        "Cancelling nested steps due to timeout",
        "No output has been received in the last 10m0s, this potentially indicates a stalled build",
        "Error: Final attempt failed. Timeout of 600000ms hit",
        "ERROR: Job failed (system failure): pod was deleted",
    ],
)
def test_ci_fails_after_green_tests(last):
    assert judge(read(f"{GREEN}{last}\n")).status == "failed"


ENGINE_DIED = "ERROR 01-02 03:04:05 [client.py:5] Engine core proc EngineCore_DP0 died unexpectedly, shutting down\n"
ENGINE_DEAD = traceback("vllm.v1.engine.exceptions.EngineDeadError: See above", "output_handler")
SHUTDOWN = "INFO 01-02 03:04:05 [launcher.py:1] [shutdown] API server: shutdown triggered\n"
WANDB_THREAD = traceback("BrokenPipeError: [Errno 32] Broken pipe", "_bootstrap_inner", "/lib/python3.11/threading.py")


@pytest.mark.parametrize(
    "ending",
    [
        traceback("OSError: [Errno 16] Device or resource busy: '.nfs01'", "_run_finalizers"),
        traceback("KeyError: '/psm_1'", "main", "/lib/python3.11/multiprocessing/resource_tracker.py"),
        "Error in atexit._run_exitfuncs:\n" + traceback("OSError: closed", "save_table"),
        WANDB_THREAD.replace("BrokenP", '  File "/v/site-packages/wandb/sdk/run.py", line 1, in check\n    send()\nBrokenP'),
        "(pid=41) *** SIGTERM received at time=1700000000 on cpu 2 ***\n",
        "ERROR 01-02 03:04:05 utils.py:1] Worker VllmWorkerProcess pid 41 died, exit code: -15\n",
        "run.sh: line 9:    41 Terminated              python -m sglang.launch_server\n",
        "run.sh: line 2: env.sh: No such file or directory\n",
        'echo "srun: Job step aborted"\n',
        "Processed prompts: 100%|####| 4/4 [00:01<00:00, 4it/s]\nanswers\n" + ENGINE_DIED,
        SHUTDOWN + ENGINE_DEAD,
        "Terminated\n" + STEPS,
        "Command '['git', 'describe']' returned non-zero exit status 128.\n" + STEPS,
        "^C\n" + STEPS,
        "SystemExit: 0\n",
    ],
)  # fmt: skip
def test_a_healthy_ending_is_no_failure(ending):
    assert judge(read(STEPS + ending)).status == "no-failure-seen"


@pytest.mark.parametrize(
    "ending",
    [
        WANDB_THREAD,
        ENGINE_DIED,
        ENGINE_DEAD + SHUTDOWN + ENGINE_DEAD,
        "Processed prompts: 100%|####| 4/4\nProcessed prompts:  25%|#   | 1/4\n" + ENGINE_DIED,
        traceback("KeyError: 3", "main") + "Job finished successfully\n",
        "ERROR Training failed\n" + traceback("KeyError: 3", "main") + STEPS,
    ],
)
def test_an_ending_that_only_looks_healthy_fails(ending):
    assert judge(read(STEPS + ending)).status == "failed"


@pytest.mark.parametrize(
    "ending",
    [
        "^C\n",
        "^CINFO:     Shutting down\n" + traceback("asyncio.exceptions.CancelledError", "lifespan"),
        "[2027-01-02 03:04:05,678] [INFO] [launch.py:9:sigkill_handler] Main process received SIGINT, exiting\n",
    ],
)
def test_a_ctrl_c_that_was_caught_is_an_interruption(ending):
    verdict = judge(read(STEPS + ending))
    assert verdict.status == "incomplete"
    assert verdict.interruption


def test_ctrl_c_does_not_hide_an_earlier_crash_or_its_own_stack():
    assert judge(read(traceback("KeyError: 3") + "^C\n")).status == "failed"
    assert judge(read(STEPS + "^C\n" + traceback("KeyboardInterrupt"))).interruption.user_frame.line == 7

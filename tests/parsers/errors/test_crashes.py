"""Failures with no Python traceback, and who is to blame among ranks."""

import pytest
from log_kit import prefixed, read, torchrun_failed, traceback

from inductop.analysis.verdict import judge
from inductop.model.job import Ending, Job

RANK_9_FAILED = "Root Cause (first observed failure):\n[0]:\n  rank      : 9 (local_rank: 1)\n"
LOST_PEER = traceback("RuntimeError: Connection closed by peer [127.0.0.1]:1234")
SYSTEMD = "Mar 04 10:11:12 node systemd[1]: train.service: Main process exited, code="
KERNEL_KILLED = "Mar 04 10:11:12 node kernel: Out of memory: Killed process 812 (python3) total-vm:770504kB\n"
PIP_FAILED = """\u00d7 Failed to build installable wheels for some pyproject.toml based projects
╰─> ops

[notice] A new release of pip is available: 25.3 -> 26.3.1
[notice] To update, run: pip install --upgrade pip"""


def cause(log):
    verdict = judge(read(log))
    return verdict.root_cause and (verdict.root_cause.cause.short_name, verdict.culprit)


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("Segmentation fault (core dumped)", "SIGSEGV"),
        ("run.sh: line 4:   812 Killed                  python train.py", "SIGKILL"),
        ("Killed", "SIGKILL"),
        ("Failed: Cuda error /src/custom_all_reduce.cuh:455 'invalid argument'", "GPU error"),
        ("GPUassert: invalid configuration argument kernel.cu 88", "GPU error"),
        ("CUDA error at csrc/ops.cu:79 code=209", "GPU error"),
        (
            ":0:rocdevice.cpp :3020: 58 us: Callback: Queue 0x7f aborting with error : HSA_STATUS_ERROR_EXCEPTION: x",
            "ROCm error",
        ),
        (
            "[2027-01-01T10:21:47.120] error: *** JOB 4 ON n1 CANCELLED AT 2027-01-01T10:21:47 DUE to SIGNAL Terminated ***",
            "cancelled",
        ),
        ("slurmstepd: error: *** STEP 4.0 ON n1 UNCORRECTABLE MEMORY ERROR AT 2027-01-01T10:21:47 ***", "cancelled"),
        ("/venv/bin/python3: can't open file '/job/trian.py': [Errno 2] No such file or directory", "not started"),
        ("usage: train.py [-h]\ntrain.py: error: unrecognized arguments: --lr 3", "usage error"),
        ("terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc", "bad_alloc"),
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.0", "oom-kill"),
        ("slurmstepd: error: *** JOB 12 ON node1 CANCELLED AT 2027-01-01T00:00:00 DUE TO TIME LIMIT ***", "cancelled"),
        ("##[error]Process completed with exit code 2.", "exit code 2"),
        ("[ERROR] [launch.py:434:sigkill_handler] ['python', '--local_rank=3'] exits with return code = -9", "SIGKILL"),
        ("trainer-1 exited with code 137", "SIGKILL"),
        ("command terminated with exit code 137", "SIGKILL"),
        (
            'ERROR: failed to solve: process "/bin/sh -c pytest" did not complete successfully: exit code: 2',
            "exit code 2",
        ),
        ("2027-01-01 10:21:47,120 sagemaker-training-toolkit ERROR    Encountered exit_code 1", "exit code 1"),
        ("ERROR: Job 3 failed with return code list: [0, 2]", "exit code 2"),
        ("[n1:41] *** Process received signal ***\n[n1:41] Signal: Segmentation fault (11)", "SIGSEGV"),
        ("fish: Job 1, 'python train.py' terminated by signal SIGBUS (Misaligned address error)", "SIGBUS"),
        ("python: symbol lookup error: /venv/lib/libops.so: undefined symbol: f", "loader error"),
        ("========= Invalid __global__ read of size 4 bytes\n========= ERROR SUMMARY: 1 error", "compute-sanitizer"),
        ("The Kernel crashed while executing code in the current cell or a previous cell.", "kernel died"),
        ("src/host/init/init.cu:check_state:1117: nvshmem initialization failed, exiting ", "NVSHMEM error"),
        ("a.c:1:20: error: no x\nninja: build stopped: subcommand failed.", "build failed"),
        ("ERROR: Could not build wheels for ops, which is required to install pyproject.toml-based projects", "pip"),
        (PIP_FAILED, "pip"),
        (SYSTEMD + "killed, status=11/SEGV", "SIGSEGV"),
        (SYSTEMD + "exited, status=2/INVALIDARGUMENT", "exit code 2"),
        (KERNEL_KILLED + SYSTEMD + "killed, status=9/KILL", "oom-kill"),
        ("zsh: segmentation fault  python train.py", "SIGSEGV"),
        ("free(): invalid pointer\nAborted", "heap corruption"),
        ("python: lib/Allocation.cpp:43: getOrder(): Assertion `!(a && b)' failed.", "assertion"),
        ("Memory access fault by GPU node-2 (Agent handle: 0x55) on address 0x7f00.", "GPU memory fault"),
        (
            "W0304 10:11:12.345000 400 api.py:719] Received Signals.SIGHUP death signal, shutting down workers",
            "stopped",
        ),
    ],
)
def test_a_death_without_a_traceback_fails_the_run(log, name):
    assert cause(f"step 1 loss 0.5\n{log}\n") == (name, None)


@pytest.mark.parametrize(
    "log",
    [
        "Killed 3 idle workers",
        "job.sh: line 2: module: command not found\nLoading model\nModel loaded\nEvaluating",
        "cat: notes.txt: No such file or directory",
        "INFO retrying after ConnectionError: reset",
        "    ValueError: If the shapes differ.",
        "RelativeError: 0.003",
        "host:12:12 [0] transport/p2p.cc:275 NCCL WARN Cuda failure 'invalid argument'",
        '    expected = "prog: error: unrecognized arguments: -x"',
        SYSTEMD + "killed, status=15/TERM",
        SYSTEMD + "exited, status=143/n/a",
        SYSTEMD + "killed, status=9/KILL\nstep 1 loss 0.5\nstep 2 loss 0.4",
        KERNEL_KILLED.replace("python3", "firefox"),
        PIP_FAILED + "\nLoading model\nModel loaded\nEvaluating",
        "ninja: build stopped: subcommand failed.\nUsing the Python fallback\nModel loaded\nEvaluating",
        "NCCL INFO watchdog thread terminated normally",
        '    print("Segmentation fault (core dumped)")',
        "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",
    ],
)
def test_alarming_words_fail_nothing(log):
    assert cause(log + "\n") is None


@pytest.mark.parametrize("build", ["ninja: build stopped: subcommand failed.", PIP_FAILED])
def test_an_exception_says_more_than_the_build_that_failed_with_it(build):
    error = traceback("RuntimeError: Error building extension 'ops'")
    assert cause(f"{build}\n{error}") == cause(f"{error}{build}\n") == ("RuntimeError", None)


def test_a_device_assert_from_a_thousand_threads_is_one_incident():
    line = "/cache/ab/cab.py:30: unknown: block: [3,0,0], thread: [%d,0,0] Assertion `index out of bounds: 0 <= tmp4 < 512` failed.\n"
    [incident] = read("".join(line % thread for thread in range(1000))).incidents
    assert (incident.repeats, incident.title) == (1000, "/cache/ab/cab.py:30")


def test_the_cause_is_not_the_echo_that_was_printed_before_it():
    log = prefixed("[rank0]: ", LOST_PEER) + prefixed("[rank3]: ", traceback("ValueError: bad")) + torchrun_failed(1, 0)
    assert cause(log) == ("ValueError", 3)


def test_a_rank_that_was_killed_is_the_cause_although_it_printed_nothing():
    assert cause(prefixed("[rank0]: ", LOST_PEER) + torchrun_failed(-9, 1)) == ("SIGKILL", 1)


def test_an_untagged_traceback_gets_the_rank_that_torchrun_names():
    assert cause(traceback("ValueError: bad") + torchrun_failed(1, 1) + RANK_9_FAILED) == ("ValueError", 9)


def test_a_failure_that_torchrun_restarts_from_is_survived():
    restart = "I0304 10:11:14.000000 400 api.py:1] [default] Worker group FAILED. 2/3 attempts left; will restart worker group\n"
    assert cause(prefixed("[rank1]: ", traceback("ValueError: bad")) + torchrun_failed(1, 1) + restart) is None


def test_a_node_that_starts_late_does_not_hide_another_nodes_restart():
    start = "Setting OMP_NUM_THREADS environment variable for each process to be 1\n"
    first_attempt = prefixed("0: ", start + traceback("OSError: not there yet"))
    second_attempt = prefixed("0: ", torchrun_failed(1, 1) + "step 0 loss 2.0\nstep 1 loss 1.0\n")
    assert cause(first_attempt + prefixed("1: ", start) + second_attempt) is None


def test_a_rank_that_just_exits_is_the_cause_of_its_peers_errors():
    assert cause(prefixed("[rank0]: ", LOST_PEER) + torchrun_failed(3, 1)) == ("exit code 3", 1)


def test_a_traceback_that_is_printed_again_with_its_rank_has_that_rank():
    assert cause(traceback("ValueError: bad") + prefixed("[rank2]: ", traceback("ValueError: bad"))) == (
        "ValueError",
        2,
    )


def test_sruns_label_around_torchrun_is_no_rank():
    assert cause(prefixed("1: ", traceback("ValueError: bad") + torchrun_failed(1, 1) + RANK_9_FAILED)) == (
        "ValueError",
        9,
    )


def test_ranks_that_only_waited_leave_the_blame_to_the_silent_ones():
    steps = "".join(f"[rank{rank}]:step 1\n" for rank in range(3))
    verdict = judge(read(steps + prefixed("[rank0]: ", LOST_PEER) + torchrun_failed(1, 0)))
    assert (verdict.culprit, verdict.suspects) == (None, (1, 2))


def test_torchs_own_tag_wins_over_a_role_that_is_named_rank():
    assert cause(prefixed("[rank1]:[rank9]: ", traceback("ValueError: bad"))) == ("ValueError", 9)


@pytest.mark.parametrize("first", [0, 8])
def test_the_local_ranks_of_a_role_that_is_named_rank_are_no_further_ranks(first):
    run = read(
        "[rank0]:step 1\n[rank1]:step 1\n" + prefixed(f"[rank1]:[rank{first + 1}]: ", LOST_PEER) + "[rank1]:bye\n"
    )
    assert (sorted(run.ranks), judge(run).suspects) == ([first, first + 1], (first,))
    assert run.ranks[first + 1].text == "[rank1]:bye"


def nccl2_timeout(rank):
    prefix = f"[E304 10:11:12.345 WorkNCCL.cpp:9] [TC][rank={rank}][name=0] "
    return f"{prefix}Operation timed out after 600012 ms\n{prefix}Aborting process on rank {rank} due to timeout - x\n"


def test_the_rank_that_waited_for_a_collective_is_not_blamed():
    assert cause(nccl2_timeout(0)) == cause(nccl2_timeout(0) + torchrun_failed(-6, 0)) == ("DistBackendError", None)
    others = "Failures:\n[1]:\n  rank      : 1 (local_rank: 1)\n"
    assert cause(nccl2_timeout(0) + torchrun_failed(-6, 0) + others) == ("DistBackendError", 1)


def test_a_lost_peer_before_a_stop_still_fails_the_run():
    lost = "[rank0]:[Rank 0] Collective WorkNCCL(SeqNum=6) raised the following async exception: NCCL error: remote process exited\n"
    stop = "W0304 10:11:12.3 7 api.py:8] Received 15 death signal, shutting down workers\n"
    for log, status in ((lost + stop, "failed"), (stop + lost, "incomplete")):
        run = read(log)
        run.job = Job(["torchrun"], "/job", 0, ending=Ending(1, 1, stopped=True))
        assert judge(run).status == status


def test_a_server_that_kills_itself_is_told_by_the_worker_that_it_lost():
    lost = "Subprocess scheduler_0 (pid=41) crashed with exit code -11. Triggering SIGQUIT for cleanup...\n"
    assert cause(lost + "SIGQUIT received. signum=3. It usually means one child failed.\nKilled\n") == ("SIGSEGV", None)

"""How each rank stands."""

from log_kit import read, torchrun_failed, traceback

from inductop.analysis.advice.ranks import rank_states
from inductop.analysis.verdict import judge
from inductop.model.incidents import Frame
from inductop.model.job import Job
from inductop.model.requests import Process, ProcessId, Reply, Request
from inductop.model.run import Run
from inductop.model.stacks import Collective, GroupProgress, ProcessStacks, Thread


def test_ranks_that_print_nothing_are_listed_as_waiting():
    run = Run(job=Job([], "", 0))
    request = run.requests.by_id["1"] = Request("1", "stacks", 100, "quiet")
    for rank, entered in enumerate([6, 5, 6]):
        key = ProcessId("0", rank)
        run.requests.processes[key] = Process(key, rank, started=1, joined=True)
        request.replies[key] = Reply(100)
        frames, pending = (Frame("/job/train.py", 5, "step"),), ()
        if entered == 6:
            frames += (Frame("/env/site-packages/torch/distributed/distributed_c10d.py", 1, "all_reduce"),)
            pending = (Collective(6, "all_reduce", "4", 40),)
        group = GroupProgress("0", "gloo", None, (range(3),), entered, 40, pending)
        stacks = ProcessStacks("1", key, rank, 100, 1, (Thread("MainThread", True, frames),), (group,))
        request.answers.append(stacks)
    states = [(state.rank, state.state) for state in rank_states(run, judge(run))]
    assert states == [(1, "never arrived"), (0, "waited"), (2, "waited")]


def test_a_rank_that_only_the_launcher_names_is_listed():
    summary = "Failures:\n  rank      : 1 (local_rank: 1)\nRoot Cause (first observed failure):\n  rank      : 0 (local_rank: 0)\n"
    run = read(traceback("IndexError: out of range") + torchrun_failed(1, 0) + summary)
    assert [state[:2] for state in rank_states(run, judge(run))] == [(0, "failed first"), (1, "ended too")]

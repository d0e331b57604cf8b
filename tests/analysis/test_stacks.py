import pytest

from inductop.analysis.stacks import latest_round
from inductop.analysis.stuck import describe_round, hang_behind, where_it_is, who
from inductop.model.incidents import Frame, Incident, Raised
from inductop.model.job import Job, Pulse, Tick
from inductop.model.place import Place
from inductop.model.requests import Process, ProcessId, Reply, Request
from inductop.model.run import Run
from inductop.model.stacks import Collective, GroupProgress, ProcessStacks, Thread
from inductop.model.step_counts import CountedSteps, StepCount

C10D = "/env/site-packages/torch/distributed/distributed_c10d.py"


def progress(entered, *pending, name="0", size=4, backend="gloo", known=True, **more):
    waits = tuple(Collective(entered, call, shape, 40) for call, shape in pending)
    return GroupProgress(
        name, backend, None, (range(size),), entered, 40, waits if known else None, backend == "gloo"
    )._replace(**more)


def asked(*ranks, time=100):
    """Each rank, on a node of its own, is its line, its function of torch.distributed and its groups; or None."""
    run = Run(job=Job([], "", 0))
    request = run.requests.by_id["1"] = Request("1", "stacks", time, "quiet")
    for rank, standing in enumerate(ranks):
        key = ProcessId(str(rank), 7)
        run.requests.processes[key] = Process(key, rank, started=1, joined=bool(standing is None or standing[2:]))
        if standing:
            line, inside, *groups = standing
            frames = (Frame("/job/train.py", line, "step"), *([Frame(C10D, 1, inside)] if inside else []))
            request.replies[key] = Reply(time)
            stacks = ProcessStacks("1", key, rank, time, 1, (Thread("MainThread", True, frames),), tuple(groups))
            request.answers.append(stacks)
    return run


WAITING = (5, "all_reduce", progress(6, ("all_reduce", "4")))
ABSENT = (12, None, progress(5))
AHEAD = (9, None, progress(8, backend="nccl", known=False))


@pytest.mark.parametrize(
    ("ranks", "text", "blamed"),
    [
        ([WAITING, WAITING, ABSENT, WAITING], "rank 2 never reached all_reduce 6: it is in train.py:12", (2,)),
        (
            [WAITING, ABSENT, ABSENT, ABSENT],
            "ranks 1, 2, 3 never reached all_reduce 6: rank 1 is in train.py:12",
            (1, 2, 3),
        ),
        (
            [AHEAD, (12, None, progress(5, backend="nccl", known=False)), AHEAD, AHEAD],
            "rank 1 never reached collective 6: it is in train.py:12",
            (1,),
        ),
        (
            [WAITING, WAITING, WAITING, (7, "barrier", progress(6, ("barrier", "")))],
            "the ranks disagree on collective 6: rank 3 called barrier; ranks 0, 1, 2 called all_reduce of shape 4",
            (3,),
        ),
        ([WAITING, None, WAITING, WAITING], "all_reduce 6 likely waits for rank 1, which cannot answer", (1,)),
        (  # rank 0 waits for rank 1, but only because that waits for rank 2
            [
                (5, "all_reduce", progress(6, ("all_reduce", "4"), size=2)),
                (7, "barrier", progress(5, size=2), progress(1, ("barrier", ""), name="1", size=3)),
                (12, None, progress(0, name="1", size=3)),
            ],
            "rank 2 never reached barrier 1 of group 1: it is in train.py:12",
            (2,),
        ),
        ([(3, "init_process_group"), (2, None)], "rank 1 never reached init_process_group: it is in train.py:2", (1,)),
    ],
)
def test_who_is_waited_for(ranks, text, blamed):
    hang = hang_behind(asked(*ranks), None)
    assert (hang.text[: len(text)], hang.ranks) == (text, blamed)


@pytest.mark.parametrize(
    "ranks",
    [
        [ABSENT] * 4,
        [WAITING] * 4,
        [(5, "recv", progress(9, known=False, size=2)), (6, None, progress(3, known=False, size=2))],
        # Stages of a pipeline, where batches of sends count as collectives.
        [(5, None, progress(count, backend="nccl", known=False, size=2, counts_sends=True)) for count in (100, 200)],
        [(5, None, progress(count, backend="nccl", known=False, size=1, world=str(count))) for count in (100, 250)],
    ],
)
def test_nobody_is_blamed_without_evidence(ranks):
    assert hang_behind(asked(*ranks), None) is None


@pytest.mark.parametrize("unfinished", [True, False])
def test_a_rank_that_has_exited_is_named_only_if_another_has_work_unfinished(unfinished):
    run = asked((5, None, progress(65, backend="nccl", known=False, size=2, unfinished=unfinished)), None)
    run.requests.processes[ProcessId("1", 7)].left = 50
    hang = hang_behind(run, None)
    assert (hang and hang.text) == ("rank 1 has exited, and collective 65 is left unfinished" if unfinished else None)


def test_a_wait_is_over_once_the_absent_rank_moves_on_or_the_ranks_start_again():
    for rank, change, holds in [(0, "resumed", True), (1, "resumed", False), (0, "started", False)]:
        run = asked(WAITING, ABSENT, WAITING, WAITING)
        setattr(run.requests.processes[ProcessId(str(rank), 7)], change, 101)
        assert bool(hang_behind(run, None)) == holds


@pytest.mark.parametrize(
    ("rank", "message", "explained"),
    [(0, "Timed out waiting 9ms for recv", True), (0, "division by zero", False), (1, "DataLoader timed out", False)],
)
def test_a_hang_explains_only_a_crash_that_came_of_it(rank, message, explained):
    crash = Incident(Place(0, 1, rank), "traceback", "fatal", chain=[Raised("RuntimeError", message, 1)])
    assert bool(hang_behind(asked(WAITING, ABSENT, WAITING, WAITING), crash)) == explained


def test_like_stacks_are_grouped_and_the_odd_one_is_first():
    found = latest_round(asked((5, None), (5, None), (12, None), (5, None)))
    assert [(who(group.members), group.odd) for group in found.groups] == [("rank 2", True), ("ranks 0, 1, 3", False)]
    assert describe_round(found).text == "rank 2 is in train.py:12"


@pytest.mark.parametrize(("pulse", "shown"), [(109.5, "1"), (111, "1"), (113, "2")])
def test_a_report_shows_the_last_whole_answer_while_the_next_is_on_its_way(pulse, shown):
    run = asked(WAITING, ABSENT)
    run.requests.by_id["2"] = Request("2", "stacks", 110, "collective")
    run.job.pulse = Pulse(pulse, 0, 0)
    assert latest_round(run).request.id == shown


def test_stacks_say_where_a_job_is_only_while_it_stays_quiet():
    run = asked((5, None))
    run.job.clock.append(Tick(60, 1, 1))
    assert where_it_is(run, 200).text == "rank 0 is in train.py:5"
    run.job.clock.append(Tick(110, 2, 2))
    assert where_it_is(run, 200) is None


def test_a_silent_job_that_takes_steps_is_not_where_its_stacks_were():
    run = asked((5, None))
    run.counted_steps[ProcessId("0", 7)] = counted = CountedSteps(0, [StepCount(90, 1)])
    assert where_it_is(run, 200).text == "rank 0 is in train.py:5"
    counted.counts.append(StepCount(150, 83))
    assert where_it_is(run, 200) is None

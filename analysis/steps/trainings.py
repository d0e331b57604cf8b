"""The trainings of a run, kept up to date as its logs grow."""

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

from ...model.run import Run
from ...model.steps import Sample, StepLog
from .choosing import choose_trainings
from .joining import are_streams_of_one_job, with_bar_of_other_stream, with_last_state_of_bar
from .tracks import Tracks
from .training import Training


class SortedSteps(NamedTuple):
    tracks: Tracks
    trainings: list[Training]


@dataclass(slots=True)
class _Memo:
    """Settled samples are sorted once; only the newest are sorted again when the log grows."""

    settled: Tracks
    count: int = 0
    last: Sample | None = None
    newest: Sequence[Sample] = ()
    answer: SortedSteps | None = None
    joined: tuple[Training, Training | None] | None = None  # another log's training, and that with this log's bar


_memos: dict[int, _Memo] = {}  # by the id of each StepLog that is still alive


def sorted_steps(source: int, log: StepLog) -> SortedSteps:
    memo = _memos.get(id(log))
    if memo is None:
        weakref.finalize(log, _memos.pop, id(log), None)
    was_rewritten = memo is not None and memo.count > 0 and log.settled[memo.count - 1 : memo.count] != [memo.last]
    if memo is None or was_rewritten:
        memo = _memos[id(log)] = _Memo(Tracks())
    if memo.answer is None or memo.count != len(log.settled) or memo.newest != log.newest:
        _add(memo.settled, log.settled[memo.count :])
        memo.count, memo.newest = len(log.settled), log.newest
        memo.last = log.settled[-1] if log.settled else None
        tracks = memo.settled.copied()
        _add(tracks, log.newest)
        trainings = [with_last_state_of_bar(each) or each for each in choose_trainings(source, tracks)]
        memo.answer, memo.joined = SortedSteps(tracks, trainings), None
    return memo.answer


def _add(tracks: Tracks, samples: Iterable[Sample]) -> None:
    for sample in samples:
        tracks.add(sample)


def all_trainings(run: Run) -> list[Training]:
    if joined := _joined(run):
        return [joined]
    return [each for source, log in run.steps.items() for each in sorted_steps(source, log).trainings]


def training_of(run: Run) -> Training | None:
    """The one to show. Among ranks' logs it is the furthest, and among other logs the one written last."""
    if joined := _joined(run):
        return joined
    firsts = [each for source, log in sorted(run.steps.items()) for each in sorted_steps(source, log).trainings[:1]]

    def preference(training: Training) -> tuple[bool, float, float]:
        source = run.sources[training.source]
        written = (source.modified or 0) if source.rank is None else 0
        return training.loss is not None, written, training.points[-1].x

    return max(firsts, key=preference, default=None)


def _joined(run: Run) -> Training | None:
    """Where one stream of a job has a bar, and the other its losses."""
    if len(run.steps) != 2 or not are_streams_of_one_job(*(run.sources[source] for source in run.steps)):
        return None
    for (source, log), (other, other_log) in permutations(run.steps.items()):
        bars, memo = sorted_steps(source, log), _memos[id(log)]
        for losses in sorted_steps(other, other_log).trainings[:1]:
            if memo.joined is None or memo.joined[0] is not losses:
                memo.joined = losses, with_bar_of_other_stream(losses, source, bars.tracks)
            if memo.joined[1]:
                return memo.joined[1]
    return None

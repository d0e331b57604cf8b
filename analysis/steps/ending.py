"""How far a job got, by its own account: a line that closes it, or a count that stops short of its total."""

from typing import NamedTuple

from ...model.place import Place
from ...model.run import Run
from ...model.steps import Closing, Sample
from .results import results_of
from .training import Training
from .trainings import sorted_steps, training_of

_WELL_SHORT = 0.9  # of the total
_LINES_AFTER = 3  # with more than these after a count, the job has gone on to something else
_RECENT_LINES = 200
_LONG_EPOCH_LINES = 100


class OtherWork(NamedTuple):
    """A count that is not a training's, such as that of an inference or an evaluation."""

    place: Place
    done: int
    total: int
    stride: int  # between its last two lines
    seconds: float | None  # for each

    @property
    def is_well_short(self) -> bool:
        return _is_well_short(self.done, self.total, self.stride)


def other_work(run: Run) -> OtherWork | None:
    """The count that a log ends with."""
    for source, log in run.steps.items():
        groups = [group for group in sorted_steps(source, log).tracks.groups.values() if _is_count(group.samples[-1])]
        samples = max((group.samples for group in groups), key=lambda samples: samples[-1].offset, default=None)
        if samples and run.sources[source].lines - samples[-1].line <= _LINES_AFTER:
            last, before = samples[-1], samples[max(0, len(samples) - 2)]
            if last.form.counter.endswith("bar") or len(samples) > 2:
                done, stride = last.step or 0, (last.step or 0) - (before.step or 0)
                return OtherWork(
                    Place(source, last.line, last.rank), done, last.total or 0, stride, _pace(samples[-_RECENT_LINES:])
                )
    return None


def _is_count(sample: Sample) -> bool:
    return sample.step is not None and sample.total is not None


def _pace(samples: list[Sample]) -> float | None:
    """Since the count last started again."""
    start = len(samples) - 1
    while start and (samples[start - 1].step or 0) <= (samples[start].step or 0):
        start -= 1
    first, last = samples[start], samples[-1]
    done, seconds = (last.step or 0) - (first.step or 0), (last.clock or 0) - (first.clock or 0)
    return seconds / done if done > 0 and seconds > 1 else None


def closing_of(run: Run) -> tuple[Place, Closing] | None:
    """A line that says that the job is over, with no unfinished work after it."""
    if not any(log.closing for log in run.steps.values()):
        return None
    training, work = training_of(run), other_work(run)
    for source, log in run.steps.items():
        if (closing := log.closing) is None or (training and not closing.ends_training):
            continue
        if training and closing.could_recur and _may_end_each_epoch(training, source, closing):
            continue
        # A bar may be drawn for the last time just below the summary.
        last_step = training.place(training.points[-1].sample) if training else None
        if training and last_step and training.is_at_last_step and last_step.line <= closing.line + 1:
            last_step = None
        went_on = [last_step, work.place if work and work.is_well_short else None]
        if not any(place and place.source == source and place.line > closing.line for place in went_on):
            return Place(source, closing.line, run.sources[source].rank), closing
    return None


def _may_end_each_epoch(training: Training, source: int, closing: Closing) -> bool:
    """The parser sees too few lines to know that of long epochs. It may, if the last epoch left room for that line."""
    points = training.points
    if training.source != source or not training.epochs_left or points[-1].epoch == points[0].epoch:
        return False
    first = next(index for index in reversed(range(1, len(points))) if points[index - 1].epoch != points[-1].epoch)
    end_before, start, end = (points[index].sample.line for index in (first - 1, first, -1))
    return end - start > _LONG_EPOCH_LINES and 0 < closing.line - end < start - end_before


def unexplained_error(run: Run) -> tuple[Place, str] | None:
    """A plain log's last line, if it tells of an error that is no incident, and so has no known outcome."""
    if run.job or run.suites:
        return None
    for source, log in run.steps.items():
        if log.last_error:
            line, text = log.last_error
            own = (incident for incident in run.incidents if incident.place.source == source)
            if not any(line - max(each.place.line, each.cause_place.line) <= _LINES_AFTER for each in own):
                return Place(source, line, run.sources[source].rank), text
    return None


def stops_short(run: Run) -> bool:
    """Whether a plain log ends at an error, or well before its printed total with no word that the job finished."""
    if unexplained_error(run):
        return True
    if run.job or run.suites or closing_of(run):
        return False
    training = training_of(run)
    if training is None:
        return (work := other_work(run)) is not None and work.is_well_short
    return _training_is_well_short(training) and not _has_final_result(run, training)


def _training_is_well_short(training: Training) -> bool:
    if training.total is None:
        return False
    points = training.points
    stride = points[-1].x - points[-2].x if len(points) > 1 else 0
    track, total = training.track, training.total
    if not training.is_per_epoch or track.epoch is None or not track.epochs:
        return _is_well_short(training.step, total, stride)
    # Where it is not known whether epochs are numbered from 0, the later of the two is assumed.
    left = max(0, track.epochs - track.epoch - 1) if training.epochs_left is None else training.epochs_left
    if track.first_epoch not in (0, 1):
        left = max(0, left - 1)
    return _is_well_short((track.epochs - left - 1) * total + training.step, track.epochs * total, stride)


def _is_well_short(done: float, total: int, stride: float) -> bool:
    """The last line of a loop that prints every so many steps may lie that many before its end."""
    return done < _WELL_SHORT * total and done + max(1, stride) < total


def _has_final_result(run: Run, training: Training) -> bool:
    """A test that was run only once, after the last step, shows that the training stopped on purpose."""
    printed_before = {figure.name.lower() for figure in training.figures if training.count(figure) > 1}
    names = (result.name.lower() for _, result in results_of(run))
    return any(name.startswith(("final", "test")) and name not in printed_before for name in names)

"""Sorts a log's samples by the counter that they show, and follows each counter through epochs and restarts."""

import math
import re
from copy import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from ...model.series import Series
from ...model.steps import LOSSES, TOTALS, Figure, Form, Sample

UNCOUNTED = "reading"  # the counter of losses that are printed with none, which are then numbered
_DAY_S = 86_400
_NEARBY_LINES = 8  # between a counter and a loss that is printed apart from it
_NEARBY_LINES_OF_RANKS = 64  # where the lines of other processes come between
_LINES_AFTER_HEADING = 32
_RESUMED_AFTER_S = 6 * 3600
_RESUMED_AFTER_INTERVALS = 50
_LAGGING_STEPS = 3
_LAGGING_LINES = 1000
_MOST_TRACKS = 256
_TRAINING_NAME = re.compile(r"train|learning|(?<![a-z])lr(?![a-z])", re.IGNORECASE)


class Point(NamedTuple):
    """The first sample at which a counter had some value."""

    x: float  # steps from the start, through every epoch
    step: float  # as printed
    epoch: float | None
    restarts: int  # how often the counter has started again, other than for a new epoch
    time: float | None  # seconds, on a clock that never goes back
    sample: Sample


class TrackKey(NamedTuple):
    counter: str
    total: int | None
    content: str  # keeps apart the counters that have no total to tell them by
    process: str  # ranks share a track; processes without a rank may be the trials of a sweep


Position = tuple[float, float]  # an epoch and a step
GroupKey = tuple[Form, int | None, str]


@dataclass(slots=True)
class Group:
    """The samples of one print statement."""

    form: Form
    track: TrackKey | None
    has_loss: bool
    samples: list[Sample] = field(default_factory=list[Sample])
    settled: int = 0  # this many of the samples are the same in every copy of the group
    # Of those samples, by a figure's index and the most that are wanted. Copies share it, so each is added once.
    _extremes: dict[tuple[int, int], Series[Sample]] = field(default_factory=dict[tuple[int, int], Series[Sample]])

    def extremes(self, figure: Figure, most: int) -> list[Sample]:
        """At most this many samples, spread evenly, among them those where the figure is lowest and highest."""
        if len(self.samples) <= most:
            return self.samples
        index = self.form.figures.index(figure)
        shared = self._extremes.setdefault((index, most), Series(lambda sample: sample.value(index), most))
        if shared.added > self.settled:  # a later copy has gone further
            shared = Series(shared.value, most)
        for sample in self.samples[shared.added : self.settled]:
            shared.add(sample)
        series = shared.copied()
        for sample in self.samples[self.settled :]:
            series.add(sample)
        return series.items


@dataclass(slots=True)
class Track:
    """One counter."""

    key: TrackKey
    latest: Sample
    points: list[Point] = field(default_factory=list[Point])
    epoch: float | None = None
    first_epoch: float | None = None
    epochs: int | None = None
    per_epoch: bool | None = None  # whether it starts again with each epoch; None until an epoch has ended
    # The lines that print its loss without the counter, and how often each did.
    separate_losses: dict[GroupKey, int] = field(default_factory=dict[GroupKey, int])
    has_loss: bool = False  # on its own lines
    overflowed: bool = False  # a loss scaler reported an overflow on its line
    surely_trains: bool = False  # its own lines say so
    follows_validation_heading: bool = False
    follows_training_heading: bool = False
    timed_from: int = 0  # the index of the first point since the job was last resumed
    _epoch_is_stuck: bool = False  # its lines print one epoch for ever, while those of its loss count on
    _base: float = 0.0  # added to a printed step to give its x
    _part_second: float = 0.0  # kept out of the times, which stay whole seconds as a bar's are
    _first_step: float = 0.0  # since the counter last started again
    _reached: dict[str, Position] = field(default_factory=dict[str, Position])  # by process
    _behind: frozenset[str] = frozenset()  # the processes that have yet to go back, as the counter last did
    _went_back: int = 0  # the line at which it did

    @property
    def is_bar(self) -> bool:
        return self.key.counter.endswith("bar")

    @property
    def counts_epochs(self) -> bool:
        return self.key.counter.startswith("epoch")

    def copied(self) -> "Track":
        other = copy(self)
        other.points, other._reached = self.points.copy(), self._reached.copy()
        other.separate_losses = self.separate_losses.copy()
        return other

    def add_loss(self, key: GroupKey, sample: Sample) -> None:
        """One that is printed apart from the counter."""
        self.separate_losses[key] = self.separate_losses.get(key, 0) + 1
        if self.epoch is not None and self.epoch == self.first_epoch and (sample.epoch or 0) >= self.epoch + 2:
            self.epoch, self._epoch_is_stuck = None, True

    def add(self, sample: Sample, step: float, epoch: float | None, epochs: int | None) -> None:
        epoch = self.epoch if epoch is None or self._epoch_is_stuck else epoch
        if self.first_epoch is None:
            self.first_epoch = epoch
        position = epoch or 0, step
        lags = bool(self.points) and self._lags(sample, position)
        self._reached[sample.process] = position
        if lags:
            return
        if not self.points:
            self._first_step = step
            self.points.append(Point(step, step, epoch, 0, sample.clock, sample))
        else:
            if position < self._position:
                self._behind, self._went_back = frozenset(self._reached) - {sample.process}, sample.line
            self._move(sample, step, epoch)
        self.latest, self.epoch, self.epochs = sample, epoch, epochs or self.epochs
        if self.epochs and (step if self.counts_epochs else epoch or 0) > self.epochs:
            self.epochs, self.timed_from = None, len(self.points) - 1  # that was the plan of an earlier launch

    @property
    def _position(self) -> Position:
        return self.epoch or 0, self.points[-1].step

    def _lags(self, sample: Sample, position: Position) -> bool:
        """Whether a slower rank repeats a step that another has printed."""
        process = sample.process
        own = self._reached.get(process)
        if own and process in self._behind and sample.line - self._went_back < _LAGGING_LINES:
            if position >= own:
                return True
            self._behind -= {process}
            return position < self._position
        if position >= self._position:
            return False
        if process != self.latest.process and process and (own is None or own <= position):
            return True
        recent = self.points[-_LAGGING_STEPS:]
        return position[1] > self._first_step and any((point.epoch or 0, point.step) == position for point in recent)

    def _move(self, sample: Sample, step: float, epoch: float | None) -> None:
        """A step that goes back begins a new epoch if the epoch rose, and is a restart if it is near the start."""
        last = self.points[-1]
        restarts, restarted = last.restarts, False
        epochs_on = int(epoch) - int(self.epoch) if epoch is not None and self.epoch is not None else 0
        if epochs_on > 0:
            is_at_start = last.step == self._first_step and (self.is_bar or last.step <= 1)
            is_once_an_epoch = step == last.step and (step == self.key.total or len(self.points) == 1)
            if is_at_start and step <= last.step + 1 and last.step != self.key.total:
                self.per_epoch = True  # it had started again before its label changed
            elif step < last.step or is_once_an_epoch or self.per_epoch:
                self._base += epochs_on * max(self.key.total or step, last.step)
                self.per_epoch = restarted = True
            elif step > last.step:
                self.per_epoch = False
        elif step < last.step and (epochs_on < 0 or step <= max(self._first_step, last.step / 4)):
            counts_from_zero = step == 0 and not self.is_bar
            self._base += last.step + 1 if counts_from_zero else last.step
            restarts, restarted = restarts + 1, True
        if restarted:
            self._first_step = step
        if restarted or step != last.step:
            self.points.append(Point(self._base + step, step, epoch, restarts, self._time(sample, restarted), sample))
            if self._was_resumed():
                self.timed_from = len(self.points) - 1

    def _was_resumed(self) -> bool:
        """Whether the last point came after so long that it is of another launch, perhaps on other hardware."""
        times = [point.time or 0 for point in self.points[-3:]]
        pause = times[-1] - times[-2]
        return pause > _RESUMED_AFTER_S and pause > _RESUMED_AFTER_INTERVALS * (times[-2] - times[0]) > 0

    def _time(self, sample: Sample, restarted: bool) -> float | None:
        last = self.points[-1]
        if sample.clock is None or last.time is None or last.sample.clock is None:
            return sample.clock
        passed = sample.clock - last.sample.clock
        if self.is_bar and restarted:
            whole, self._part_second = divmod(self._part_second + _unseen_seconds(last, self._base - last.x), 1)
            passed = sample.clock + whole
        elif not self.is_bar and passed < -_DAY_S / 2:
            passed += _DAY_S
        return last.time + max(0.0, passed)


@dataclass(slots=True)
class Tracks:
    """All that has been sorted of one log."""

    tracks: dict[TrackKey, Track] = field(default_factory=dict[TrackKey, Track])
    groups: dict[GroupKey, Group] = field(default_factory=dict[GroupKey, Group])
    not_finite: list[Sample] = field(default_factory=list[Sample])
    notices: list[Sample] = field(default_factory=list[Sample])  # of an overflow, or of waiting
    heading: Sample | None = None  # the last line that gave an epoch and nothing else
    _own_headings: dict[str, Sample] = field(default_factory=dict[str, Sample])  # the same, by process
    # By process: the last line that spoke of validation, until the training's counter is seen again.
    _validating: dict[str, int] = field(default_factory=dict[str, int])
    _validation_loops: frozenset[Form] = frozenset()  # known only by the heading above their first line
    _announced_until: int = 0  # up to this line, a bare bar follows a line that says that training starts
    _last_counter: TrackKey | None = None  # of the last loss that was printed apart from its counter

    def copied(self) -> "Tracks":
        other = copy(self)
        other.tracks = {key: track.copied() for key, track in self.tracks.items()}
        other.groups = {
            key: replace(group, samples=group.samples.copy(), settled=len(group.samples))
            for key, group in self.groups.items()
        }
        other.not_finite, other.notices = self.not_finite.copy(), self.notices.copy()
        other._validating, other._own_headings = self._validating.copy(), self._own_headings.copy()
        return other

    def add(self, sample: Sample, beside: TrackKey | None = None) -> None:
        """`beside` is the counter of its loss, where that is known from elsewhere."""
        form = sample.form
        if form.overflow or form.waiting:
            self.notices.append(sample)
            for track in self.tracks.values():
                track.overflowed |= form.overflow and track.latest.offset == sample.offset
            return
        only_totals = all(figure.kind in TOTALS for figure in form.figures)
        if form.phase == "training" and only_totals and not form.counter and sample.epoch is None:
            self._announced_until = sample.line + _LINES_AFTER_HEADING
            if not form.figures:
                return
        is_under_heading = self._is_under_heading(sample)
        sample = self._with_outrun_total(self._with_phase(sample, is_under_heading))
        form = sample.form
        process = sample.process if sample.rank is None else ""
        key = form, sample.total if form.counter else sample.epochs, process
        group = self.groups.get(key)
        if group is None:
            has_loss = any(is_training_loss(figure) for figure in form.figures)
            group = self.groups[key] = Group(form, _track_key(sample, has_loss, process), has_loss)
        group.samples.append(sample)
        is_placeholder = sample.step == 0 and form.counter.endswith("bar")  # no step has been taken yet
        if not is_placeholder and (None in sample.values or math.inf in sample.values or -math.inf in sample.values):
            self.not_finite.append(sample)
        if group.has_loss and not form.counter.endswith("bar"):
            counter = self.tracks[beside] if beside else self._counter_of(sample)
            if counter:
                counter.add_loss(key, sample)
        if group.track:
            self._count(group.track, sample)
            track = self.tracks[group.track]
            if len(group.samples) == 1 or len(track.points) == 1:
                track.has_loss |= group.has_loss
                track.surely_trains |= _says_training(form)
                track.follows_validation_heading |= is_under_heading and len(track.points) == 1
                if track.is_bar and form.phase is None and sample.line <= self._announced_until:
                    # Only this bar is announced. Its later redraws may lack its line's prefix, and so be another track.
                    track.follows_training_heading, self._announced_until = True, sample.line

    def _with_outrun_total(self, sample: Sample) -> Sample:
        """tqdm stops showing a total that its count has passed, but it is still the same bar."""
        if sample.total is None and sample.form.counter == "bar":
            for key, track in self.tracks.items():
                latest = track.latest
                goes_on = latest.line == sample.line and (latest.clock or 0) <= (sample.clock or 0)
                if key.counter == "bar" and key.total and goes_on and (sample.step or 0) > key.total:
                    return sample._replace(total=key.total)
        return sample

    def _is_under_heading(self, sample: Sample) -> bool:
        line = self._validating.get(sample.process)
        reach = _NEARBY_LINES_OF_RANKS if sample.process else _NEARBY_LINES
        return line is not None and sample.line - line <= reach

    def _with_phase(self, sample: Sample, is_under_heading: bool) -> Sample:
        """The sample, marked as validation if a heading such as `Evaluating...` shows it to be."""
        form = sample.form
        is_counted = bool(form.counter) or sample.epoch is not None
        if is_under_heading and self._begins_validation_loop(form):
            self._validation_loops |= {form}
        is_result = is_under_heading and not is_counted and _may_be_validation(form)
        if is_result or (self._validation_loops and form in self._validation_loops):
            return sample._replace(form=_as_validation(form))
        if form.phase == "validation" and not any(figure.kind in LOSSES for figure in form.figures):
            self._validating[sample.process] = sample.line
            self._announced_until = 0
        elif is_counted:
            self._validating.pop(sample.process, None)
        return sample

    def _begins_validation_loop(self, form: Form) -> bool:
        """A new kind of line, which lacks what marks the training's own."""
        if not form.counter or not _may_be_validation(form) or any(key[0] == form for key in self.groups):
            return False
        return any(track.has_loss and track.surely_trains for track in self.tracks.values())

    def _count(self, key: TrackKey, sample: Sample) -> None:
        if key not in self.tracks:
            if len(self.tracks) >= _MOST_TRACKS:
                del self.tracks[min(self.tracks, key=lambda each: len(self.tracks[each].points))]
            self.tracks[key] = Track(key, sample)
        heading = self._own_headings.get(sample.process, self.heading)
        if key.counter == UNCOUNTED:
            self.tracks[key].add(sample, sample.nth or self.tracks[key].latest.nth + 1, None, None)
        elif sample.step is None:
            if not sample.values:
                self.heading = self._own_headings[sample.process] = sample
            self.tracks[key].add(sample, sample.epoch or 0, None, sample.epochs or (heading and heading.epochs))
        elif sample.epoch is None and heading and key.counter != "epoch bar":
            self.tracks[key].add(sample, sample.step, heading.epoch, heading.epochs)
        else:
            self.tracks[key].add(sample, sample.step, sample.epoch, sample.epochs)

    def _counter_of(self, sample: Sample) -> Track | None:
        """The counter that a loss belongs to, if that is not on its own line."""
        nearby = [
            track
            for track in self.tracks.values()
            if sample.line - track.latest.line <= _NEARBY_LINES and track.key.counter != UNCOUNTED
        ]
        # A count of other work, as in `sampling round 3`, is the counter only if nothing nearer is.
        last = max(nearby, key=lambda track: track.latest.offset, default=None)
        nearby = [
            track for track in nearby if track.latest.form.phase != "other" or (track is last and not track.is_bar)
        ]
        if sample.step is not None:  # a line that repeats the count of a bar
            return next((track for track in nearby if track.is_bar and _is_near(sample.step, track)), None)
        if sample.epoch is not None:
            nearby = [track for track in nearby if not track.counts_epochs]
        bars = [track for track in nearby if track.is_bar]
        if bars:  # of a training bar and a validation bar, the first has run for longer
            counter = max(bars, key=lambda track: (not track.counts_epochs, track.latest.clock or 0))
        elif self._last_counter and self._last_counter in self.tracks and not nearby:
            counter = self.tracks[self._last_counter]
        else:
            counter = max(nearby or self._headings(sample), key=lambda track: track.latest.offset, default=None)
        self._last_counter = counter.key if counter else None
        return counter

    def _headings(self, sample: Sample) -> list[Track]:
        """Counters on a line of their own, above a long list of figures."""
        return [track for key, track in self.tracks.items() if key.content == "bare" and sample.epoch is None]


def _unseen_seconds(last: Point, steps_after: float) -> float:
    """For how long a bar ran past its last redraw. That drops a part of a second, which its rate may give back."""
    shown, figures = last.sample.clock or 0, last.sample.form.figures
    if last.step <= 0:
        return 0
    rate = last.sample.values[-1] if figures and figures[-1].kind == "step rate" else None
    seconds = last.step / rate if rate and shown <= last.step / rate < shown + 1 else shown + 0.5
    return seconds - shown + max(0, steps_after) * seconds / last.step


def is_training_loss(figure: Figure) -> bool:
    return figure.kind in LOSSES and not figure.validation


def _says_training(form: Form) -> bool:
    return form.phase == "training" or any(
        figure.kind == "gradient norm" or _TRAINING_NAME.search(figure.name) for figure in form.figures
    )


@lru_cache(maxsize=256)
def _may_be_validation(form: Form) -> bool:
    """A loss with nothing to say whose it is."""
    has_loss = any(map(is_training_loss, form.figures))
    return has_loss and not _says_training(form) and not any(figure.validation for figure in form.figures)


@lru_cache(maxsize=256)
def _as_validation(form: Form) -> Form:
    figures = (figure._replace(name=f"validation {figure.name}", validation=True) for figure in form.figures)
    return form._replace(phase="validation", figures=tuple(figures))


def _track_key(sample: Sample, has_loss: bool, process: str) -> TrackKey | None:
    form = sample.form
    if form.phase == "validation" or (form.counter == "at step" and not has_loss):
        return None
    if not form.counter and sample.epoch is None:
        names = " ".join(figure.name for figure in form.figures)
        return TrackKey(UNCOUNTED, None, names, process) if has_loss and form.phase != "other" else None
    total = sample.total if form.counter else sample.epochs
    if form.counter.endswith("bar"):
        return TrackKey(form.counter, total, "", process)
    if not form.figures:
        content = "bare"
    elif form.phase == "other" and has_loss:
        content = "aside"
    elif total or has_loss:
        content = ""
    else:
        content = "no loss"
    return TrackKey(form.counter or "epoch", total, content, process)


def _is_near(step: int, bar: Track) -> bool:
    """A bar is redrawn only a few times a second, so it may be behind."""
    points = bar.points
    stride = points[-1].x - points[-2].x if len(points) > 1 else 0
    return abs(step - points[-1].step) <= 2 * stride + 1

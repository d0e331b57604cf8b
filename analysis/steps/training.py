"""One training: its steps, which figure is its loss, and at which step each figure was printed."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from heapq import merge
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from ...model.place import Place
from ...model.steps import TOTALS, Figure, Sample
from .totals import total_from_other_lines
from .tracks import UNCOUNTED, Group, Point, Track, Tracks, is_training_loss

CHART_POINTS = 1024

_AVERAGE = re.compile(r"avg|average|mean|running|smooth|ema|epoch", re.IGNORECASE)
_MOST_FIGURES = 200
_LEAST_BURST = 3
_STEPS_OF_LAG = 2048
_BY_OFFSET = attrgetter("offset")


class Value(NamedTuple):
    """A figure at one step."""

    x: float
    step: float
    value: float  # may be NaN
    sample: Sample


class Appended(NamedTuple):
    """Where the samples of a second log were put after those of the first."""

    source: int
    offset: int  # added to each sample's
    lines: int


class Training:
    """One counter of one log, with the figures that belong to it. It does not change as the log grows."""

    def __init__(self, source: int, tracks: Tracks, track: Track, appended: Appended | None = None) -> None:
        self._appended = appended
        self.source = source
        self.tracks = tracks
        self.track = track
        self.points = track.points
        self.step = track.points[-1].step
        self.total = track.key.total or (track.epochs if track.key.counter == "epoch" else None)
        self.total = self.total or total_from_other_lines(tracks, track)
        if self.total and track.is_bar and self.step > self.total:
            self.total = None
        self.noun = "epoch" if track.counts_epochs else UNCOUNTED if track.key.counter == UNCOUNTED else "step"
        self._own = [group for group in tracks.groups.values() if group.track == track.key]
        self._charted: dict[tuple[Figure, int], list[Value]] = {}
        self._separate_losses = [tracks.groups[key] for key in track.separate_losses]

    def place(self, sample: Sample) -> Place:
        if self._appended and self._is_appended(sample):
            return Place(self._appended.source, sample.line - self._appended.lines, sample.rank)
        return Place(self.source, sample.line, sample.rank)

    def _is_appended(self, sample: Sample) -> bool:
        return self._appended is not None and sample.offset >= self._appended.offset

    @cached_property
    def groups(self) -> list[Group]:
        """The lines with the training's loss and gradient norm."""
        return self._own if self.track.has_loss else self._own + self._separate_losses

    @cached_property
    def loss(self) -> Figure | None:
        """None also where several terms are printed, but not their sum."""
        counts: Counter[Figure] = Counter()
        for group in self.groups:
            counts.update({figure: len(group.samples) for figure in group.form.figures if is_training_loss(figure)})
        usual = [figure for figure, count in counts.items() if 2 * count > max(counts.values())]
        whole = [figure for figure in usual if figure.kind == "loss"]
        if whole:
            return min(whole, key=lambda figure: (bool(_AVERAGE.search(figure.name)), not _is_sum(figure)))
        return usual[0] if len(usual) == 1 else None

    @cached_property
    def figures(self) -> dict[Figure, list[Group]]:
        """Every figure and the lines that it is taken from; the training's own come first."""
        found: dict[Figure, list[Group]] = {}
        own = {id(group) for group in self.groups}
        others = [group for group in self.tracks.groups.values() if id(group) not in own and self._is_beside(group)]
        for groups in (self.groups, others):
            more: dict[Figure, list[Group]] = {}
            for group in groups:
                for figure in group.form.figures:
                    if groups is self.groups or _is_worth_showing(figure, group):
                        more.setdefault(figure, []).append(group)
            for figure, lines in more.items():
                if figure not in found or figure.validation:
                    found.setdefault(figure, []).extend(lines)
        kept = dict(islice(found.items(), _MOST_FIGURES))
        return kept | {self.loss: found[self.loss]} if self.loss else kept

    @cached_property
    def not_finite(self) -> list[Sample]:
        """Those of an earlier stage, with another counter, are not this training's."""
        samples = self.tracks.not_finite
        return samples[bisect_left(samples, self.points[0].sample.offset, key=_BY_OFFSET) :]

    def _is_beside(self, group: Group) -> bool:
        """Whether the lines of another print statement belong to this training."""
        if group.samples[-1].offset < self.points[0].sample.offset or group.form.phase == "other":
            return False
        return not (group.track and group.track.process and group.track.process != self.track.key.process)

    def count(self, figure: Figure) -> int:
        return sum(len(group.samples) for group in self.figures[figure])

    def is_constant(self, figure: Figure) -> bool:
        """As far as a few of its values show."""
        lists = ((group.form.figures.index(figure), group.samples) for group in self.figures[figure])
        few = ((index, (*samples[:: stride_for(len(samples), 8)], samples[-1])) for index, samples in lists)
        return len({sample.values[index] for index, samples in few for sample in samples}) == 1

    def latest(self, figure: Figure) -> Value:
        return self.value(figure, max((group.samples[-1] for group in self.figures[figure]), key=_BY_OFFSET))

    def series(self, figure: Figure, most: int | None = None) -> list[Value]:
        """With `most`, about that many values: the lows, highs and lasts of equal stretches."""
        return list(self.values(figure, most))

    def charted(self, figure: Figure, most: int) -> list[Value]:
        """The same list each time, which must not be changed."""
        if (figure, most) not in self._charted:
            values = self.series(figure, most)
            self._charted[figure, most] = list(map(unmasked, values)) if figure == self.loss else values
        return self._charted[figure, most]

    def values(self, figure: Figure, most: int | None = None) -> Iterator[Value]:
        """One value a step: the last printed, unless one was not finite."""
        lists = (group.extremes(figure, most) if most else group.samples for group in self.figures[figure])
        recent: dict[tuple[float, float | None], Value] = {}  # a slower rank may yet print these steps again
        for sample in merge(*lists, key=_BY_OFFSET):
            value = self.value(figure, sample)
            earlier = recent.get(key := (value.x, sample.epoch))
            if earlier is None or math.isfinite(earlier.value):
                recent[key] = value
            if len(recent) == 2 * _STEPS_OF_LAG:
                yield from (recent.pop(key) for key in list(recent)[:_STEPS_OF_LAG])
        yield from recent.values()

    def value(self, figure: Figure, sample: Sample) -> Value:
        return Value(*self.position(sample), sample.value(sample.form.figures.index(figure)), sample)

    def position(self, sample: Sample) -> tuple[float, float]:
        """A sample's x, and its step as printed."""
        point = self.point_of(sample)
        is_own = (sample.form.counter, sample.total) == self.track.key[:2] and sample.form.phase != "validation"
        if is_own and sample.step is not None and sample.step < point.step and sample.epoch == point.epoch:
            return point.x - (point.step - sample.step), sample.step  # a rank that lags
        late = self.steps_late(sample)
        return point.x - late, point.step - late

    def steps_late(self, sample: Sample) -> float:
        """By about how many steps a line was delayed.

        Buffered lines arrive together, long after their bar. The share of an epoch that each prints says when it was
        written.
        """
        if self._is_appended(sample) and sample.step is not None:
            return max(0, self.step - sample.step) if sample.form.phase != "validation" else 0
        if not self.track.is_bar or sample.form.counter or not self._share(sample):
            return 0
        group = next((group for group in self._separate_losses if group.form == sample.form), None)
        index = bisect_right(self._offsets, sample.offset)
        if group is None or index == 0:
            return 0
        point = self.points[index - 1]
        until = self._offsets[index] if index < len(self.points) else math.inf
        first, end = (bisect_right(group.samples, at, key=_BY_OFFSET) for at in (point.sample.offset, until))
        last_share = self._share(group.samples[end - 1])
        if end - first < _LEAST_BURST or last_share <= self._share(sample):
            return 0
        return point.x - round(point.x * self._share(sample) / last_share)

    def _share(self, sample: Sample) -> float:
        """A measure of how far the training had got when a line without a step was written; 0 if it has none."""
        if self._is_appended(sample):
            return sample.nth
        return (sample.epoch or 0) if self.track.epoch is None else 0

    def point_of(self, sample: Sample) -> Point:
        """The point before the sample; or the next, if `tqdm.write` redrew a stale bar just after the line."""
        index = bisect_right(self._offsets, sample.offset)
        if self.track.is_bar and not sample.form.counter and 1 < index < len(self.points):
            earlier, before, after = self.points[index - 2 : index + 1]
            if (
                before.x - earlier.x > 1
                and after.sample.line == sample.line + 1
                and self._next_after(sample) == after.sample
            ):
                return after
        return self.points[max(0, index - 1)]

    def _next_after(self, sample: Sample) -> Sample | None:
        firsts: list[Sample] = []
        for group in self._own:
            index = bisect_right(group.samples, sample.offset, key=_BY_OFFSET)
            firsts += group.samples[index : index + 1]
        return min(firsts, key=_BY_OFFSET, default=None)

    def validates_between(self, start: float, end: float) -> bool:
        """Whether one of the latest validation lines was printed from one x up to another."""
        groups = self.tracks.groups.values()
        lines = (group.samples for group in groups if group.form.phase == "validation" or _all_validation(group))
        return any(start <= self.point_at(each.offset).x <= end for samples in lines for each in samples[-2:])

    def point_at(self, offset: int) -> Point:
        return self.points[max(0, bisect_right(self._offsets, offset) - 1)]

    @cached_property
    def _offsets(self) -> list[int]:
        return [point.sample.offset for point in self.points]

    @property
    def is_per_epoch(self) -> bool:
        """Whether the total may be only that of one epoch."""
        track = self.track
        if track.per_epoch is None:
            return track.epoch is not None and track.epoch == int(track.epoch) and not track.latest.form.epoch_last
        return track.per_epoch

    @property
    def epoch_begun(self) -> float | None:
        """An epoch whose heading has been printed, but none of its steps yet."""
        track, heading = self.track, self.tracks.heading
        if heading is None or track.epoch is None or track.latest.epoch is not None:
            return None
        return heading.epoch if heading.offset > track.latest.offset and heading.epoch == track.epoch + 1 else None

    @property
    def epochs_left(self) -> int | None:
        """After this one, where the counter is known to start again with each."""
        track = self.track
        if not self.is_per_epoch or track.epoch is None or track.epochs is None:
            return None
        if track.epochs > 1 and not (track.per_epoch or track.is_bar):
            return None
        ends_one_short = track.first_epoch == 0 and not track.latest.form.shows_last_epoch
        return max(0, track.epochs - int(track.epoch) - (1 if ends_one_short else 0))

    @property
    def is_at_last_step(self) -> bool:
        from_zero = self.points[0].step == 0 and not self.track.is_bar
        if self.total is None or self.step < self.total - (1 if from_zero else 0):
            return False
        return self.epochs_left == 0 if self.is_per_epoch else self.track.counts_epochs or self.points[-1].restarts == 0


def unmasked(loss: Value) -> Value:
    """Hugging Face's Trainer prints a loss of 0 in place of NaN, which shows only in the gradient norm beside it."""
    if loss.value != 0:
        return loss
    norms = (index for index, figure in enumerate(loss.sample.form.figures) if figure.kind == "gradient norm")
    return loss if all(math.isfinite(loss.sample.value(index)) for index in norms) else loss._replace(value=math.nan)


def _all_validation(group: Group) -> bool:
    return bool(group.form.figures) and all(figure.validation for figure in group.form.figures)


def _is_sum(figure: Figure) -> bool:
    return figure.name.lower() == "loss" or "total" in figure.name.lower()


def _is_worth_showing(figure: Figure, group: Group) -> bool:
    """For a figure on a line that is not the training's own. A time there would be that of another loop."""
    if figure.kind in ("step time", "step rate", "elapsed", "time", *TOTALS):
        return False
    return len(group.samples) > 1 or (figure.validation and figure.kind in ("loss", "learning"))


def stride_for(count: int, most: int) -> int:
    """A power of two, so that the same items stay chosen as a list grows."""
    return 1 << (count // most).bit_length()

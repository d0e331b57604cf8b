"""What other lines say of a counter: its total, its epoch and how many epochs there are."""

from bisect import bisect_left

from ...model.steps import TOTALS, FigureKind
from .tracks import Point, Track, Tracks

_LEAST_TWINS = 3
_STALE_AFTER_ROUNDS = 3


def complete_epochs(tracks: Tracks, track: Track) -> None:
    """Change the track, which must be a copy that takes no more samples."""
    if track.key.counter == "epoch bar":
        return
    if _has_stale_heading(track) or _has_setting_as_heading(tracks, track):
        track.epoch = None
    elif track.epochs is None and not track.counts_epochs and (summary := _epoch_summaries(tracks, track)):
        track.epochs = summary.key.total
        if track.epoch is None:
            has_begun_next = track.latest.offset > summary.latest.offset
            track.epoch, track.first_epoch = summary.points[-1].step + has_begun_next, summary.points[0].step
            track.per_epoch = True
    reached = track.points[-1].step if track.counts_epochs else track.epoch
    if track.epochs is None and reached is not None:
        track.epochs = _only_limit(tracks, track, "total epochs", reached)


def total_from_other_lines(tracks: Tracks, track: Track) -> int | None:
    if total := _total_of_a_twin(tracks, track):
        return total
    last = track.points[-1]
    if track.key.counter in ("step", "iter") and last.x == last.step:
        return _only_limit(tracks, track, "total steps", last.step)
    return None


def _has_stale_heading(track: Track) -> bool:
    """Whether the counter has started again several times since the heading that gave its epoch."""
    last = track.points[-1]
    if track.epoch is None or track.latest.epoch is not None or last.restarts < _STALE_AFTER_ROUNDS:
        return False
    earlier = bisect_left(track.points, last.restarts - _STALE_AFTER_ROUNDS, key=lambda point: point.restarts)
    return track.points[earlier].epoch == last.epoch


def _has_setting_as_heading(tracks: Tracks, track: Track) -> bool:
    """`epoch: 15` above the steps was their total, if a line among them is of an earlier epoch."""
    if track.epoch is None or track.latest.epoch is not None or track.epoch != track.first_epoch:
        return False
    later = (other for other in tracks.tracks.values() if other.latest.offset > track.points[0].sample.offset)
    return any(other.key.counter == "epoch" and other.points[-1].step < track.epoch - 1 for other in later)


def _epoch_summaries(tracks: Tracks, track: Track) -> Track | None:
    """The lines such as `Epoch 3/30, loss 0.2` that follow each round of the counter."""
    for other in tracks.tracks.values():
        if other.key.counter != "epoch" or other.key.total is None or other.key.process != track.key.process:
            continue
        if track.epoch is not None:
            if abs(other.points[-1].step - track.epoch) <= 1 and other.points[0].step == track.first_epoch:
                return other
        elif len(other.points) > 1 and other.points[0].sample.offset > track.points[0].sample.offset:
            rounds = track.points[-1].restarts + 1
            if rounds == len(other.points) + (track.latest.offset > other.latest.offset):
                return other
    return None


def _only_limit(tracks: Tracks, track: Track, kind: FigureKind, reached: float) -> int | None:
    """A setting above the first step. Where several limits are set, it is not known which will end the training."""
    limits = {
        (figure.kind, value)
        for group in tracks.groups.values()
        for index, figure in enumerate(group.form.figures)
        if figure.kind in TOTALS and not figure.validation
        for sample in (group.samples[0], group.samples[-1])
        if group.samples[0].offset < track.points[0].sample.offset and (value := sample.values[index] or 0) > 0
    }
    if _has_worked_out_total(tracks):
        limits = {limit for limit in limits if limit[0] == kind}
    if len(limits) != 1:
        return None
    [(its_kind, value)] = limits
    return int(value) if its_kind == kind and reached <= value < 1e15 else None


def _has_worked_out_total(tracks: Tracks) -> bool:
    """`Total optimization steps` follows from the other limits, and so agrees with them."""
    figures = (figure for group in tracks.groups.values() for figure in group.form.figures)
    return any(figure.kind == "total steps" and "total" in figure.name.lower() for figure in figures)


def _total_of_a_twin(tracks: Tracks, track: Track) -> int | None:
    """Two libraries may each print the same count, and only one its total."""
    points = track.points
    if len(points) < _LEAST_TWINS or track.counts_epochs:
        return None
    stride = max(points[-1].x - points[-2].x, 1)

    def agrees(its: Point) -> bool:
        own = points[bisect_left(points, its.sample.offset, key=_offset) - 1]
        return abs(its.step - own.step) <= stride

    others = (
        other for other in tracks.tracks.values() if len(other.points) >= _LEAST_TWINS and not other.counts_epochs
    )
    twins = (other for other in others if all(map(agrees, other.points[-_LEAST_TWINS:])))
    return next((twin.key.total for twin in twins if points[-1].step <= (twin.key.total or -1)), None)


def _offset(point: Point) -> int:
    return point.sample.offset

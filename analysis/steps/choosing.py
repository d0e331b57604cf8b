"""Which of a log's counters is the training. When in doubt, none is."""

from bisect import bisect_right

from .totals import complete_epochs
from .tracks import UNCOUNTED, Group, Track, Tracks
from .training import Training

_LEAST_POINTS = 3
_LEAST_UNCOUNTED = 5
_NEARLY_ALL = 0.9


def choose_trainings(source: int, tracks: Tracks) -> list[Training]:
    """The training; then the same counter in the other processes that have no rank."""
    candidates = [track for track in tracks.tracks.values() if _may_be_training(tracks, track)]
    counted = [track for track in candidates if track.key.counter != UNCOUNTED]
    with_loss = [track for track in counted if _has_loss(tracks, track)]
    candidates = (
        [track for track in with_loss if len(track.points) > 1]
        or [track for track in candidates if track.key.counter == UNCOUNTED and not with_loss]
        or with_loss
        or [track for track in counted if len(track.points) > 1]
        or counted
    )
    if not candidates:
        return []
    candidates = [track for track in candidates if not any(_is_side_loop(track, main) for main in candidates)]
    best: Track = candidates[0]
    later: list[Track] = candidates
    while later:
        best = max(later, key=lambda track: (not track.counts_epochs, len(track.points)))
        later = [track for track in later if track is not best and _follows(track, best)]
    complete_epochs(tracks, best)
    alike = [track for track in candidates if track.key[:3] == best.key[:3] and track.key.process]
    if best.key.process and len(alike) > 1:
        going_on = [track for track in alike if track.latest.offset >= best.points[0].sample.offset]
        best = max(going_on, key=lambda track: track.points[-1].x)
        return [Training(source, tracks, track) for track in (best, *(each for each in alike if each is not best))]
    return [Training(source, tracks, best)]


def _has_loss(tracks: Tracks, track: Track) -> bool:
    # A loss that is printed once after a loop may be an evaluation's result, or a tracker's summary.
    separate_losses = track.separate_losses.items()
    return track.has_loss or any(count > 1 or _speaks_of_learning(tracks.groups[key]) for key, count in separate_losses)


def _speaks_of_learning(group: Group) -> bool:
    return group.samples[0].epoch is not None or any(figure.kind == "gradient norm" for figure in group.form.figures)


def _may_be_training(tracks: Tracks, track: Track) -> bool:
    if track.key.counter == UNCOUNTED:
        return len(track.points) >= _LEAST_UNCOUNTED or (len(track.points) >= _LEAST_POINTS and track.surely_trains)
    if len(track.points) == 1:
        return _may_be_only_step(tracks, track)
    if _has_loss(tracks, track):
        return len(track.points) > 2 or track.key.counter != "at step"
    form = track.latest.form
    if form.phase == "other" or track.points[-1].x <= track.points[0].x:
        return False
    if track.is_bar:
        return (
            form.phase == "training"
            or track.epoch is not None
            or track.counts_epochs
            or track.overflowed
            or track.follows_training_heading
        )
    if len(track.points) < 3 or not (form.figures or (track.counts_epochs and track.key.total)):
        return False
    if form.phase == "training" or track.latest.epoch is not None:
        return True
    kinds = {figure.kind for figure in form.figures if figure.name != "time"}
    return bool(kinds) and (track.key.counter == "step" or (track.key.counter == "iter" and "learning" in kinds))


def _may_be_only_step(tracks: Tracks, track: Track) -> bool:
    """A tracker keeps only a bar's last state, and a job may end in its first step."""
    form = track.latest.form
    if form.phase == "other" or track.key.counter == "at step":
        return False
    if track.is_bar:
        is_labelled = form.phase == "training" or track.epoch is not None or track.follows_training_heading
        return is_labelled or _has_loss(tracks, track)
    return track.has_loss and (track.key.counter in ("step", "iter") or track.key.total is not None)


def _follows(later: Track, earlier: Track) -> bool:
    """Whether a counter that began after another's end is a new stage of the training, and no final evaluation."""
    if later.points[0].sample.offset <= earlier.points[-1].sample.offset or later.counts_epochs > earlier.counts_epochs:
        return False
    if later.epoch is not None and earlier.epoch is not None and later.epoch != earlier.epoch:
        return True
    if later.key.counter in ("step", "iter") or later.latest.form.phase == "training":
        return True
    return any(count > 1 for count in later.separate_losses.values())


def _is_side_loop(track: Track, main: Track) -> bool:
    """Whether a counter that began after another is an evaluation that does not name itself."""
    if track.points[0].sample.offset <= main.points[0].sample.offset or main.counts_epochs or not main.has_loss:
        return False
    if track.key.content == "aside":
        return True
    if track.surely_trains or track.separate_losses or track.key.process != main.key.process:
        return False
    begun = bisect_right(main.points, track.points[0].sample.offset, key=lambda point: point.sample.offset)
    paused = main.points[begun - 1]
    if track.epoch is not None and (track.first_epoch != paused.epoch or track.epoch > (main.epoch or 0)):
        return False
    if track.follows_validation_heading:
        return True
    if track.key.counter not in ("bar", "count", "batch"):
        return False
    has_ended = main.key.total is not None and paused.step >= _NEARLY_ALL * main.key.total
    return has_ended or _LEAST_POINTS <= begun < len(main.points)

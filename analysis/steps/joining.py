"""A training whose losses do not stand beside its bar.

Slurm puts the bar in `.err` and the losses in `.out`, and a tracker such as wandb keeps only the bar's last state.
"""

import re
from collections.abc import Iterable

from ...model.place import Source
from ...model.steps import Sample
from .tracks import UNCOUNTED, Track, Tracks
from .training import Appended, Training

_STREAM = re.compile(r"(?:std)?(?:err(?:or)?|out(?:put)?)|(?<=\.)(?:[eo](?=\d*$)|log$|txt$)", re.IGNORECASE)


def are_streams_of_one_job(first: Source, second: Source) -> bool:
    return first.rank == second.rank and _STREAM.sub("", first.name) == _STREAM.sub("", second.name)


def with_bar_of_other_stream(losses: Training, source: int, tracks: Tracks) -> Training | None:
    bar = _longest_bar(tracks)
    if bar is None or bar.has_loss or bar.separate_losses or losses.loss is None or losses.total:
        return None
    return _spread_along(bar, source, tracks.copied(), losses, _samples(losses.tracks))


def with_last_state_of_bar(losses: Training) -> Training | None:
    """For losses that have no step, but at most a share of an epoch."""
    bar = _longest_bar(losses.tracks)
    has_no_step = losses.noun == UNCOUNTED or (
        losses.noun == "epoch" and any(each.step % 1 for each in losses.points[:2])
    )
    if bar is None or len(bar.points) > 1 or bar.has_loss or losses.loss is None or not has_no_step:
        return None
    if bar.points[0].step < losses.count(losses.loss):
        return None  # it counts something else
    tracks = Tracks()
    tracks.add(bar.latest)
    others = (sample for sample in _samples(losses.tracks) if not sample.form.counter.endswith("bar"))
    return _spread_along(bar, losses.source, tracks, losses, others)


def _longest_bar(tracks: Tracks) -> Track | None:
    """Of those that do not say that they count something else."""
    bars = [track for track in tracks.tracks.values() if track.is_bar and track.latest.form.phase != "other"]
    return max(bars, key=lambda track: (not track.counts_epochs, track.latest.clock or 0), default=None)


def _samples(tracks: Tracks) -> list[Sample]:
    return sorted(
        (sample for group in tracks.groups.values() for sample in group.samples), key=lambda each: each.offset
    )


def _spread_along(bar: Track, source: int, tracks: Tracks, losses: Training, samples: Iterable[Sample]) -> Training:
    """The samples are put after the bar, like buffered lines, which `Training.steps_late` spreads along it."""
    end = max(group.samples[-1].offset for group in tracks.groups.values()) + 1
    appended = Appended(losses.source, end, bar.latest.line)
    for sample in samples:
        tracks.add(sample._replace(offset=sample.offset + end, line=sample.line + appended.lines), beside=bar.key)
    return Training(source, tracks, tracks.tracks[bar.key], appended)

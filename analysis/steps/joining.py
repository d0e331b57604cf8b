"""One training that is split over two logs: Slurm puts a bar in `.err`, and the losses printed beside it in `.out`."""

import re
from typing import NamedTuple

from ...model.place import Source
from ...model.steps import StepLog
from .tracks import Track, Tracks
from .training import Appended, Training

_STREAM = re.compile(r"(?:std)?(?:err(?:or)?|out(?:put)?)|(?<=\.)(?:[eo](?=\d*$)|log$|txt$)", re.IGNORECASE)


class Log(NamedTuple):
    number: int
    steps: StepLog
    tracks: Tracks


def are_streams_of_one_job(first: Source, second: Source) -> bool:
    return first.rank == second.rank and _STREAM.sub("", first.name) == _STREAM.sub("", second.name)


def bar_without_loss(tracks: Tracks) -> Track | None:
    """The one that ran longest, of those that do not say that they count something else."""
    bars = [track for track in tracks.tracks.values() if track.is_bar and track.latest.form.phase != "other"]
    if any(track.has_loss or track.separate_losses for track in bars):
        return None
    return max(bars, key=lambda track: (not track.counts_epochs, track.latest.clock or 0), default=None)


def joined_training(bars: Log, bar: Track, losses: Log) -> Training:
    """The losses are taken as if they had been buffered and printed after the bar, which spreads them along it."""
    appended = Appended(losses.number, _end_of(bars.steps) + 1, bar.latest.line)
    tracks = bars.tracks.copied()
    for sample in (*losses.steps.settled, *losses.steps.newest):
        moved = sample._replace(offset=sample.offset + appended.offset, line=sample.line + appended.lines)
        tracks.add(moved, beside=bar.key)
    return Training(bars.number, tracks, tracks.tracks[bar.key], appended)


def _end_of(log: StepLog) -> int:
    return (log.newest or log.settled)[-1].offset

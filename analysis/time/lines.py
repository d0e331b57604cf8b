"""A process's time by the innermost line of the user's own code."""

from functools import lru_cache
from typing import NamedTuple

from ...model.incidents import Frame
from .activities import Activity
from .breakdown import Breakdown, grouped, line_and_activity


class LineTime(NamedTuple):
    line: Frame | None
    activity: Activity
    share: float
    idle_share: float | None  # of all the time: the GPU idled at this line. Only where its queue was queried
    frames: tuple[Frame, ...]  # its commonest stack


@lru_cache(maxsize=512)
def line_times(breakdown: Breakdown) -> list[LineTime]:
    """The largest first."""
    groups = grouped(breakdown.samples, line_and_activity)
    lines = [
        LineTime(
            line,
            activity,
            sum(sample.time.seconds for sample in samples) / breakdown.seconds,
            sum(sample.lost_s for sample in samples) / breakdown.seconds if breakdown.has_queue else None,
            max(samples, key=lambda sample: sample.time.seconds).stack.frames,
        )
        for (line, activity), samples in groups.items()
    ]
    return sorted(lines, key=lambda each: -each.share)

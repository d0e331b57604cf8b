"""A process's time by the innermost line of the user's own code."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from ...model.incidents import Frame, last_user_frame
from .activities import Activity
from .breakdown import Breakdown, Sample


class LineTime(NamedTuple):
    line: Frame | None
    activity: Activity
    share: float
    idle_share: float | None  # of all the time: the GPU idled at this line. Only where its queue was queried
    frames: tuple[Frame, ...]  # its commonest stack


@lru_cache(maxsize=512)
def line_times(breakdown: Breakdown) -> list[LineTime]:
    """The largest first. The collector runs at any line, so its time stands alone."""
    groups: defaultdict[tuple[Frame | None, Activity], list[Sample]] = defaultdict(list)
    for sample in breakdown.samples:
        line = None if sample.activity == "gc" else last_user_frame(sample.stack.frames)
        groups[line, sample.activity].append(sample)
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

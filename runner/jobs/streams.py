"""The pipes and terminals that stand between a job and the places where its output goes."""

import os
import termios
from contextlib import suppress
from typing import NamedTuple

from .terminal import OUTPUT_FLAGS, copy_size


class OutputStream(NamedTuple):
    source: int  # our end
    jobs_end: int
    numbers: tuple[int, ...]  # the job's descriptors that lead into it
    sink: int | None  # where it goes besides the log


def reserve_closed_streams() -> None:
    """Keeps our own files off descriptors 0 to 2. The placeholders close on exec, so the job finds them closed."""
    while (placeholder := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(placeholder)


def passing_streams() -> list[OutputStream]:
    """One for each place that our stdout and stderr go to. Where that is one place, sharing keeps their order."""
    places: dict[tuple[int, int], list[int]] = {}
    for number in (1, 2):
        if os.get_inheritable(number):
            status = os.fstat(number)
            places.setdefault((status.st_dev, status.st_ino), []).append(number)
    return [OutputStream(*_ends_like(numbers[0]), tuple(numbers), numbers[0]) for numbers in places.values()]


def screen_stream() -> OutputStream:
    """Under a screen, the job has a terminal of its own for all three streams."""
    ours, jobs = _ends_like(1)
    return OutputStream(ours, jobs, (0, 1, 2) if os.isatty(jobs) else (1, 2), None)


def ends_of(streams: list[OutputStream]) -> list[int]:
    return [end for stream in streams for end in (stream.source, stream.jobs_end)]


def _ends_like(place: int) -> tuple[int, int]:
    if os.isatty(place):
        with suppress(OSError, termios.error):  # a container may have no terminals to give
            ours, jobs = os.openpty()
            modes = termios.tcgetattr(place)
            modes[OUTPUT_FLAGS] &= ~termios.OPOST  # the real terminal adds the carriage returns, and the log has none
            termios.tcsetattr(jobs, termios.TCSANOW, modes)
            copy_size(place, jobs)
            return ours, jobs
    return os.pipe()

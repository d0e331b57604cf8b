"""Finds the line of a Triton kernel that did not compile.

Triton's error quotes the kernel's source, but names no file and counts lines from the `def`. So the quotation is sought
in the files of the traceback, and in those beside them.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from ...analysis.causes import kernel_source
from ...model.incidents import Frame
from ...model.run import Run

_DEF = re.compile(r"def (\w+)")
_NEWEST_ERRORS = 200
_MOST_FILES_A_FOLDER = 100
_LARGEST_FILE = 1 << 20


def add_kernel_frames(run: Run) -> None:
    for incident in run.incidents[-_NEWEST_ERRORS:]:
        source = kernel_source(incident)
        if source and incident.user_frame and incident.frames[-1].code != source.lines[-1]:
            folder = Path(run.job.folder if run.job else "")
            paths = tuple(dict.fromkeys(folder / f.path for f in reversed(incident.frames) if not f.in_library))
            if frame := _find(paths, source.lines, source.number):
                incident.frames += (frame,)


@lru_cache(maxsize=_NEWEST_ERRORS)
def _find(paths: tuple[Path, ...], quoted: tuple[str, ...], number: int) -> Frame | None:
    """`number` is that of the last quoted line, where the `def` is line 1."""
    for path in _with_neighbours(paths):
        lines = _stripped_lines(path)
        for index, text in enumerate(lines):
            if index + 1 >= number and text == quoted[-1] and (defined := _DEF.match(lines[index + 1 - number])):
                own = [line for line in lines[index + 1 - number : index + 1] if line]
                if tuple(own[-len(quoted) :]) == quoted:
                    return Frame(str(path), index + 1, defined[1], text)
    return None


def _with_neighbours(paths: tuple[Path, ...]) -> Iterator[Path]:
    yield from paths
    for folder in dict.fromkeys(path.parent for path in paths):
        try:
            yield from islice(folder.glob("*.py"), _MOST_FILES_A_FOLDER)
        except (OSError, ValueError):
            continue


def _stripped_lines(path: Path) -> list[str]:
    """The path comes from a log, so it may name anything, or nothing on this machine."""
    try:
        if path.suffix != ".py" or not path.is_file() or path.stat().st_size > _LARGEST_FILE:
            return []
        return [line.strip() for line in path.read_text(errors="replace").split("\n")]
    except (OSError, ValueError):
        return []

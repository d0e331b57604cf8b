"""Finds what is missing from a run that was only partly copied. A failure may have been in the part that is missing."""

from contextlib import suppress
from pathlib import Path

from ...analysis.units import size
from ...model.job import Job
from .saved import SavedRun, file_size, records_size

_CHUNK = 1 << 20
_HOLE = bytes(512)  # some tools set a file's size first, so an unfinished copy has zeros


def missing_parts(saved: SavedRun, job: Job, log_bytes_seen: int) -> list[str]:
    """For a run that has ended. Before 0.3 no sizes were saved, and `log_bytes_seen` in its records must serve."""
    sizes = job.sizes
    missing: list[str] = []
    log_size = file_size(saved.log_path)
    expected = sizes.log if sizes else log_bytes_seen
    if job.gap:  # a background process's later output may have widened the gap, and so shortened the log
        expected = min(expected, job.gap.start)
    if log_size < expected:
        missing.append(f"output.log lacks its last {size(expected - log_size)}")
    elif not (sizes and sizes.log_is_binary) and _has_hole(saved.log_path):
        missing.append("output.log has zeros in place of some text")
    files = list(saved.records_folder.glob("*.jsonl"))
    is_short = records_size(saved) < sizes.records if sizes else not all(map(_ends_a_line, files))
    if is_short or saved.recorder_path not in files or any(map(_has_hole, files)):
        missing.append("some of records/ is missing")
    return [f"{what}: was the run only partly copied?" for what in missing]


def _has_hole(path: Path) -> bool:
    with suppress(OSError), path.open("rb", buffering=0) as file:
        while data := file.read(_CHUNK):
            if b"\0" in data and (_HOLE in data or not data.strip(b"\0")):
                return True
    return False


def _ends_a_line(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(0, file_size(path) - 1))
        return file.read() in (b"", b"\n")
    return False

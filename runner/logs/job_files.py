"""Which log files belong to one job, going by their names, and one target that names them all."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from .launches import launch_folder
from .names import is_surely_log, whole_log_of
from .path_ranks import rank_in_path

_STREAM = r"(?:std)?(?:out|err)|outputs?|errors?"
_EXTENSION = re.compile(rf"(?i)\.(?:logs?|txt|{_STREAM})(?=$|[-._])|(?<=\.)[oe](?=\d{{3}})")  # PBS has job.o4711
_STREAM_WORD = re.compile(rf"(?i)(?:^|(?<=[-_./]))(?:{_STREAM})(?:$|[-_./])")
_PART = re.compile(r"(?i)(?:^|(?<=[-_./]))(?:attempt|retry|restart|node)[-_.=]?\d+")
_RANK = re.compile(r"(?i)(?:^|(?<=[-_./]))(?:(?:global|local)[-_]?)?rank[-_.=]?\d+")
_SLURM_TASK = re.compile(r"(?<=\d)-\d+$")
_SEPARATORS = re.compile(r"[-_./]+")
_WANDB_INTERNALS = re.compile(r"(?:^|/)wandb/(?:.*/)?debug[^/]*\.log$")
_RAY_SESSION = re.compile(r"(?:.*/)?session_[^/]+/logs(?=/)")
_BRACES = re.compile(r"([^{}]*)\{([^{}]*,[^{}]*)\}([^{}]*)")
_MOST_IN_BRACES = 4
_MANY_JOBS = 3


def group_by_job(paths: Iterable[str]) -> list[list[str]]:
    """A job's streams, ranks, attempts and rotated parts go together. The tasks of an array do not."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        if not _WANDB_INTERNALS.search(path):
            groups.setdefault(_job_of(path), []).append(path)
    return list(groups.values())


def _job_of(path: str) -> str:
    if folder := launch_folder(path):
        return folder
    if session := _RAY_SESSION.match(path):
        return session[0]
    name = _PART.sub("", _EXTENSION.sub("", whole_log_of(path)))
    if rank_in_path(path) is not None:  # not a LoRA rank, nor a date
        name = _RANK.sub("", name) if _RANK.search(name) else _SLURM_TASK.sub("", name)
    return _SEPARATORS.sub("/", _STREAM_WORD.sub("", name)).rstrip("/")


def count_of_like_jobs(paths: Iterable[str]) -> int | None:
    """How many jobs the logs are of, if that is plain: several whose names differ only in their numbers."""
    logs = [path for path in paths if is_surely_log(Path(path).name) and not launch_folder(path)]
    jobs = [_job_of(group[0]) for group in group_by_job(logs)]
    shapes = Counter(re.sub(r"\d+", "#", job) for job in jobs)
    return len(jobs) if max(shapes.values(), default=0) >= _MANY_JOBS else None


def target_for(paths: Sequence[str]) -> str:
    """The file itself, a glob that matches just these, or else `slurm-4711.{err,out}`."""
    if len(paths) == 1:
        return paths[0]
    start = os.path.commonprefix(paths)  # noqa: RUF071
    end = os.path.commonprefix([path.removeprefix(start)[::-1] for path in paths])[::-1]  # noqa: RUF071
    middles = [path.removeprefix(start).removesuffix(end) for path in paths]
    in_braces = f"{start}{{{','.join(middles)}}}{end}"
    if len(paths) <= _MOST_IN_BRACES and expand_braces(in_braces) == list(paths):
        return in_braces
    pattern = glob.escape(start) + "/".join("*" * (middles[0].count("/") + 1)) + glob.escape(end)
    return pattern if set(glob.iglob(pattern)) == set(paths) else in_braces  # noqa: PTH207


def expand_braces(target: str) -> list[str]:
    """As a shell does, for a target that was quoted. A file that has the braces in its name wins."""
    found = _BRACES.fullmatch(target)
    if found is None or os.path.lexists(target):
        return [target]
    return [found[1] + middle + found[3] for middle in found[2].split(",")]

"""Which of a log's launches the verdict is about, and what came before it."""

from bisect import bisect_right
from itertools import pairwise
from typing import NamedTuple

from ..model.incidents import Incident
from ..model.place import Place
from ..model.run import Run

_ERRORS_AT_START = ("ModuleNotFoundError", "ImportError", "SyntaxError", "IndentationError")


class EarlierRuns(NamedTuple):
    runs: int
    failed: int


def of_last_crashed_launch(run: Run, fatal: list[Incident]) -> list[Incident]:
    """Without the errors of a log's earlier launches, where a later launch crashed too."""
    first_lines = _last_crashed_launches(_launches(run, fatal), fatal)
    return [error for error in fatal if _last_line(error) >= first_lines.get(error.place.source, 0)]


def earlier_runs(run: Run) -> EarlierRuns:
    """Of the log that holds most. The launches of the last run count apart only where an error ended one."""
    fatal = [error for error in run.incidents if error.fate == "fatal"]
    launches = _launches(run, fatal)
    first_lines = _last_crashed_launches(launches, fatal)
    most = EarlierRuns(0, 0)
    for index, source in enumerate(run.sources):
        if source.run_starts or index in first_lines:
            lines = (_last_line(error) for error in fatal if error.place.source == index)
            failures = source.earlier_failures + [line for line in lines if line < first_lines.get(index, 0)]
            starts = sorted(source.run_starts + launches.get(index, []))
            after_failures = {starts[bisect_right(starts, line)] for line in failures}
            most = max(most, EarlierRuns(len(after_failures.union(source.run_starts)), len(after_failures)))
    return most


def launch_after(run: Run, crash: Incident) -> Place | None:
    """The next launch, if one follows. Nothing showed it to be another job, so the crash stands."""
    launches = run.sources[crash.place.source].launches
    index = bisect_right(launches, _last_line(crash))
    return Place(crash.place.source, launches[index]) if crash.ended_process and index < len(launches) else None


def _launches(run: Run, fatal: list[Incident]) -> dict[int, list[int]]:
    """The lines at which a job was launched again, by log."""
    launches = {index: source.launches for index, source in enumerate(run.sources) if source.launches}
    for earlier, later in pairwise(() if run.job or run.ranks else fatal):
        if earlier.place.source == later.place.source and _got_further(later, than=earlier):
            launches[later.place.source] = sorted([*launches.get(later.place.source, []), later.place.line])
    return launches


def _got_further(later: Incident, *, than: Incident) -> bool:
    """A launch that dies at import prints no opening lines. If the script then dies elsewhere, it was launched anew."""
    if not (than.chain and later.chain and than.chain[-1].name in _ERRORS_AT_START):
        return False
    old, new = than.chain[-1].frames, later.chain[-1].frames
    return bool(old and new) and old[0].path == new[0].path and old != new


def _last_crashed_launches(launches: dict[int, list[int]], fatal: list[Incident]) -> dict[int, int]:
    """The first line of each, by log."""
    first_lines: dict[int, int] = {}
    for error in fatal:
        lines = launches.get(error.place.source, [])
        index = bisect_right(lines, error.place.line)
        if index and error.ended_process and _is_its_own_failure(error):
            first_lines[error.place.source] = lines[index - 1]
    return first_lines


def _is_its_own_failure(error: Incident) -> bool:
    """A signal below an error is taken for part of that shutdown, but a new launch has come between them."""
    is_signal = error.cause is not None and error.cause.name in ("SIGKILL", "SIGSEGV", "SIGBUS")
    return is_signal or not (error.is_consequence or error.role == "ctrl-c")


def _last_line(error: Incident) -> int:
    """Another process may print its opening line in the middle of a traceback."""
    return max([error.place.line, *(raised.line for raised in error.chain)])

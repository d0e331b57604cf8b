"""Other runs than the one being watched: those saved, and the last one of its command that tuned."""

from collections.abc import Iterable, Iterator
from itertools import islice

from ..model.run import Run
from .errors import InputError
from .logs.monitor import Monitor
from .store.saved import SavedRun

_MOST_TRIED = 20
_LARGEST_TRIED = 256 << 20


def read_run(target: str) -> Run:
    with Monitor([target], follow=False) as monitor:
        return monitor.read_all()


def tuned_runs(candidates: Iterable[SavedRun]) -> Iterator[tuple[str, Run]]:
    """The id and Run of those that tuned something. Each is read only when it is asked for."""
    for saved in islice(candidates, _MOST_TRIED):
        try:
            run = read_run(str(saved.folder)) if saved.size <= _LARGEST_TRIED else None
        except InputError:
            continue
        if run and (run.tables or run.tunings):
            yield saved.id, run


def last_tuned(saved: SavedRun) -> tuple[str, Run] | None:
    """A warm cache prints no tables, so they can only come from an earlier run."""
    return next(((name, run) for name, run in tuned_runs(saved.previous_runs()) if run.tables), None)

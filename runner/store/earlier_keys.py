"""Explains a run's cache misses by the keys of the runs that were saved beside it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ...analysis.caches.comparing import EarlierKeys, explain
from ...model.job import Job
from ...model.requests import ProcessId
from ...model.run import Run
from ...parsers.records.cache_keys import CacheKeysReader
from ...parsers.records.parser import RecordParser
from ..errors import InputError
from .saved import HEADER, SavedRun

_KEY_FILES = "keys-*.jsonl"
_MOST_RUNS = 20
_MOST_BYTES = 32 << 20


class MissExplainer:
    def __init__(self, saved: SavedRun, run: Run) -> None:
        self._saved, self._compiles = saved, run.health.cached_compiles
        self._earlier: EarlierKeys | None = None

    def explain_new_misses(self, job: Job) -> None:
        """Other runs are read only once there is a miss."""
        used: dict[ProcessId, set[str | None]] = {}
        for lookup in (each for compiled in self._compiles for each in compiled.lookups):
            keys = used.setdefault(lookup.process, set())
            if lookup.miss is None and lookup.outcome != "hit":
                self._earlier = self._earlier or EarlierKeys(islice(_earlier_runs(self._saved, job), _MOST_RUNS))
                lookup.miss = explain(lookup, self._earlier, keys)
            keys.add(lookup.key)


def _earlier_runs(saved: SavedRun, job: Job) -> Iterator[tuple[str, Run]]:
    """Newest first: those of the same folder or command. A cold run had caches of its own."""
    related: list[tuple[Job, SavedRun]] = []
    for header in saved.folder.parent.glob(f"*/{HEADER}"):
        with suppress(InputError):
            other = SavedRun(header.parent).read_header()
            if (
                other.started < job.started
                and not other.cold
                and (other.folder == job.folder or other.command == job.command)
            ):
                related.append((other, SavedRun(header.parent)))
    bytes_left = _MOST_BYTES
    for other, earlier in sorted(related, key=lambda pair: -pair[0].started):
        run = Run()
        parser = RecordParser(run, other, lambda _: 1, [CacheKeysReader])
        for path in earlier.records_folder.glob(_KEY_FILES):
            with suppress(OSError), path.open("rb") as file:
                data = file.read(bytes_left)
                bytes_left -= len(data)
                parser.feed(path.name, data)
        if run.health.cached_compiles:
            yield earlier.id, run

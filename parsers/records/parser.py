"""The records of a saved run, one JSON object a line, folded into the Run. See docs/reference/probe.md."""

import json
from collections.abc import Callable, Sequence

from ...model.job import Job
from ...model.run import Run
from .activities import ActivitiesReader
from .allocator import AllocatorReader
from .benchmarks import BenchmarksReader
from .cache_keys import CacheKeysReader
from .compiles import CompilesReader
from .eager_runs import EagerRunsReader
from .holders import HoldersReader
from .kernels import KernelsReader
from .nans import NansReader
from .reader import Reader, Recording
from .requests import RequestsReader
from .scripts import ScriptsReader
from .searches import SearchesReader
from .stacks import StacksReader
from .step_counts import StepCountsReader
from .tables import TablesReader
from .tests import TestsReader
from .time_samples import TimeSamplesReader
from .versions import VersionsReader
from .vitals import VitalsReader

READERS: list[type[Reader]] = [
    ActivitiesReader,
    AllocatorReader,
    BenchmarksReader,
    CacheKeysReader,
    CompilesReader,
    EagerRunsReader,
    HoldersReader,
    KernelsReader,
    NansReader,
    RequestsReader,
    ScriptsReader,
    SearchesReader,
    StacksReader,
    StepCountsReader,
    TablesReader,
    TestsReader,
    TimeSamplesReader,
    VersionsReader,
    VitalsReader,
]

MAX_RECORD_BYTES = 16 << 20
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class RecordParser:
    """Takes the bytes of any number of record files, however they are cut."""

    def __init__(
        self, run: Run, job: Job, line_at: Callable[[int], int], readers: Sequence[type[Reader]] = READERS
    ) -> None:
        self._run = run
        self._unfinished: dict[str, bytes] = {}
        recording = Recording(run, job, line_at)
        self._readers = [reader(recording) for reader in readers]
        self._handlers = {kind: handler for reader in self._readers for kind, handler in reader.handlers().items()}

    def feed(self, file: str, data: bytes) -> None:
        *lines, rest = (self._unfinished.get(file, b"") + data).split(b"\n")
        self._unfinished[file] = rest[:MAX_RECORD_BYTES]
        host = file.removesuffix(".jsonl").partition("-")[2]  # as in probe-N.jsonl
        for line in lines:
            try:
                record = json.loads(line.decode())
                if handler := self._handlers.get(record["kind"]):  # a later release may add kinds
                    handler(record, host)
            except MALFORMED:
                self._run.faults += 1

    def reconcile(self, *, over: bool) -> bool:
        """Work out what depends on several files, or on the log. Says whether the log changed the result."""
        changes = [reader.reconcile(over=over) for reader in self._readers]
        return any(changes)

"""Plays a finished run into a temporary saved run, as its recorder wrote it, so that it is followed like a live one."""

import json
import tempfile
import threading
import time
from collections.abc import Generator
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path

from ...model.job import Ending
from ...parsers.records.reader import Record
from ..store.journal import Journal
from ..store.saved import SavedRun

_LONGEST_RECORDING_S = 86_400
COMPILING_S = 20.0  # the wait for the compiler is sped up to this; what follows plays as it happened


@contextmanager
def replaying(recording: SavedRun, speed: float = 1.0) -> Generator[SavedRun]:
    with tempfile.TemporaryDirectory(prefix="inductop-") as parent:
        saved = SavedRun(Path(parent) / "demo")
        saved.folder.mkdir()
        replay = _Replay(recording, saved, speed)
        player = threading.Thread(target=replay.play, daemon=True)
        player.start()
        try:
            yield saved
        finally:
            replay.closed.set()
            player.join()


class _Replay:
    def __init__(self, recording: SavedRun, saved: SavedRun, speed: float) -> None:
        job = recording.summary()
        assert job and job.ending, "only a finished run can be replayed"
        self.closed = threading.Event()
        self._recorded_start, self._ending, self._start = job.started, job.ending, time.time()
        self._speed = speed
        self._output = recording.log_path.read_bytes()
        self._records: list[tuple[str, Record]] = [  # each with the name of its file, which tells its host
            (path.name, json.loads(line))
            for path in recording.records_folder.glob("*.jsonl")
            for line in path.read_bytes().splitlines()
        ]
        self._records.sort(key=lambda each: each[1]["time"])
        compiled = max((record["time"] for _, record in self._records if record["kind"] == "end"), default=job.started)
        self._compiling_s: float = max(COMPILING_S, compiled - job.started)
        self._journal = Journal(saved, {**json.loads(recording.header_path.read_bytes()), "started": self._start})

    def play(self) -> None:
        try:
            if all(starmap(self._play_record, self._records)) and self._wait_until(self._ending.time):
                self._print_up_to(len(self._output))
                self._journal.ended(self._ending._replace(time=time.time()))
            else:
                self._journal.ended(Ending(time.time(), None, "SIGTERM", stopped=True))
        finally:
            self._journal.close()

    def _play_record(self, name: str, record: Record) -> bool:
        if not self._wait_until(record["time"]):
            return False
        self._print_up_to(record.get("log_bytes", 0))
        record |= {field: self._moment(value) for field, value in record.items() if self._is_moment(value)}
        with (self._journal.saved.records_folder / name).open("a") as file:
            print(json.dumps(record), file=file)
        return True

    def _is_moment(self, value: object) -> bool:
        return isinstance(value, float) and abs(value - self._recorded_start) < _LONGEST_RECORDING_S

    def _print_up_to(self, size: int) -> None:
        if size > self._journal.log_bytes:
            self._journal.write_output(self._output[self._journal.log_bytes : size])

    def _wait_until(self, recorded: float) -> bool:
        """False when the replay is to stop."""
        return not (self.closed.wait(self._moment(recorded) - time.time()) or self._journal.saved.stop_path.exists())

    def _moment(self, recorded: float) -> float:
        elapsed = recorded - self._recorded_start
        skipped = min(elapsed, self._compiling_s) * (1 - COMPILING_S / self._compiling_s)
        return self._start + (elapsed - skipped) / self._speed

"""Lookups in torch's compile caches."""

from collections import ChainMap
from collections.abc import Mapping
from typing import get_args

from ...model.cache_keys import CachedCompile, Lookup, Outcome, TensorInput
from ...model.compiles import without_resume_line
from ...model.incidents import Frame
from ...model.requests import ProcessId
from ...model.text import printable
from .reader import Handler, Reader, Record, Recording, frames_of, is_torchs, real, text

_OUTCOMES: dict[str, Outcome] = {outcome: outcome for outcome in get_args(Outcome)}


class CacheKeysReader(Reader):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._compiles: dict[tuple[str, int, str], CachedCompile] = {}  # the latest, by host, pid and compile id
        self._first_settings: dict[tuple[ProcessId, str], dict[str, str | None]] = {}  # by cache
        self._latest: dict[tuple[ProcessId, str], Lookup] = {}  # by key

    def handlers(self) -> Mapping[str, Handler]:
        return {"cache lookup": self._lookup, "cache entry": self._entry, "cache cost": self._cost}

    def _lookup(self, record: Record, host: str) -> None:
        frames, outcome = tuple(frames_of(record["stack"])), _OUTCOMES[record["outcome"]]
        cache, time, process = printable(record["cache"]), float(record["time"]), ProcessId(host, int(record["pid"]))
        lookup = Lookup(cache, outcome, time, process, _function(frames), text(record["reason"]))
        if "key" in record:
            self._read_key(lookup, record)
        key = host, record["pid"], record["compile_id"]
        if key not in self._compiles or self._compiles[key].seconds is not None:  # ids start again after a reset
            self._compiles[key] = CachedCompile(self.recording.place(record), frames)
            self.run.keep(self.run.health.cached_compiles, self._compiles[key], "cache lookups")
        self._compiles[key].lookups.append(lookup)

    def _read_key(self, lookup: Lookup, record: Record) -> None:
        lookup.key, lookup.folder = printable(record["key"]), printable(record["folder"])
        lookup.operators, lookup.graph = str(record["operators"]), str(record["graph"])
        lookup.inputs = {printable(name): TensorInput(*map(printable, each)) for name, each in record["inputs"].items()}
        lookup.cached_since = lookup.time if lookup.outcome == "hit" else None
        changed = {printable(name): text(value) for name, value in record["settings"].items()}
        first = self._first_settings.setdefault((lookup.process, lookup.cache), changed)
        lookup.settings = ChainMap(changed, first) if changed and changed is not first else first
        self._latest[lookup.process, lookup.key] = lookup

    def _entry(self, record: Record, host: str) -> None:
        if lookup := self._latest.get((ProcessId(host, record["pid"]), record["key"])):
            lookup.cached_since = float(record["time"])

    def _cost(self, record: Record, host: str) -> None:
        compiled = self._compiles.get((host, record["pid"], record["compile_id"]))
        if compiled and (compiled.seconds is None or record["backward"]):
            compiled.seconds = (compiled.seconds or 0) + (real(record["seconds"]) or 0)
            compiled.inductor_s += real(record["inductor_s"]) or 0


def _function(frames: tuple[Frame, ...]) -> tuple[str, str]:
    """torch's wrapper round a module is the same for all, so its caller stands for it."""
    *callers, frame = frames
    if callers and is_torchs(frame.path):
        frame = callers[-1]
    return frame.path.rpartition("/")[2], without_resume_line(frame.function)

"""The probe's tables, searches and resource errors, merged with the log's: what both saw is one entry.

The result depends only on what has been seen, never on the order of arrival, because a group of comparable entries is
paired afresh whenever one of them changes.
"""

import heapq
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ...model.autotune import Choice, Table, Tuning
from ...model.resources import ResourceError

Entry = TypeVar("Entry", Table, Tuning, ResourceError)


@dataclass
class _Group(Generic[Entry]):
    logged: list[Entry] = field(default_factory=lambda: [])
    probed: list[Entry] = field(default_factory=lambda: [])
    hidden: set[int] = field(default_factory=set[int])  # ids of the entries that another stands for


class _Merge(ABC, Generic[Entry]):
    """Keeps one of a run's lists, to which the log's parsers go on appending."""

    def __init__(self, shown: list[Entry]) -> None:
        self._shown: list[Entry] = shown
        self._known = 0
        self._logged: list[Entry] = []
        self._probed: list[Entry] = []
        self._growing: list[tuple[Entry, Hashable]] = []
        self._groups: defaultdict[Hashable, _Group[Entry]] = defaultdict(_Group[Entry])
        self._stale: set[Hashable] = set()
        self._ranks: dict[int, int | None] = {}  # as logged, by entry id

    def add(self, probed: Entry) -> None:
        self._probed.append(probed)
        self._groups[self._subject(probed)].probed.append(probed)
        self._stale.add(self._subject(probed))

    def update(self) -> bool:
        """Bring the list up to date, and say whether there was anything to do."""
        if not self._probed:
            return False
        self._notice_logged()
        if not self._stale:
            return False
        while self._stale:
            self._pair(self._groups[self._stale.pop()])
        hidden = {entry for group in self._groups.values() for entry in group.hidden}
        merged = heapq.merge(self._logged, sorted(self._probed, key=_position), key=_position)
        self._shown[:] = [entry for entry in merged if id(entry) not in hidden]
        self._known = len(self._shown)
        return True

    def _notice_logged(self) -> None:
        for entry in self._shown[self._known :]:
            self._logged.append(entry)
            self._groups[self._subject(entry)].logged.append(entry)
            self._ranks[id(entry)] = entry.place.rank
            self._growing.append((entry, None))
        self._stale.update(self._subject(entry) for entry, seen in self._growing if self._progress(entry) != seen)
        self._growing = [(entry, self._progress(entry)) for entry, _ in self._growing if not self._is_whole(entry)]

    def _pair(self, group: _Group[Entry]) -> None:
        group.hidden.clear()
        alike: defaultdict[Hashable, list[Entry]] = defaultdict(list)
        for probed in group.probed:
            for signature in self._signatures(probed):
                alike[signature].append(probed)
        unpaired: list[Entry] = []
        for logged in group.logged:
            logged.place = logged.place._replace(rank=self._ranks[id(logged)])
            self._enrich(logged, None)
            twins = next((alike.get(signature) for signature in self._signatures(logged)), None)
            if twins is None:
                unpaired.append(logged)
            elif not self._join(group, logged, twins):
                group.hidden.add(id(logged))  # printed twice, as when pytest replays what it also passed through
        spare = [probed for probed in group.probed if id(probed) not in group.hidden]
        for logged in unpaired:
            self._join(group, logged, [probed for probed in spare if self._could_be(logged, probed)])

    def _join(self, group: _Group[Entry], logged: Entry, candidates: list[Entry]) -> bool:
        free = [probed for probed in candidates if id(probed) not in group.hidden]
        if not free:
            return False
        probed = next((each for each in free if each.place.rank == logged.place.rank), free[0])
        group.hidden.add(id(probed))
        if logged.place.rank is None:
            logged.place = logged.place._replace(rank=probed.place.rank)
        self._enrich(logged, probed)
        return True

    @abstractmethod
    def _subject(self, entry: Entry) -> Hashable:
        """What was tuned."""

    @abstractmethod
    def _signatures(self, entry: Entry) -> list[Hashable]:
        """What its twin has in common with it, fullest first. None at all if it is unfinished or was never printed."""

    @abstractmethod
    def _could_be(self, logged: Entry, probed: Entry) -> bool:
        """Whether they may be twins, when the log's is unfinished or damaged."""

    @abstractmethod
    def _progress(self, logged: Entry) -> Hashable:
        """Changes as the parser fills the entry in."""

    @abstractmethod
    def _is_whole(self, logged: Entry) -> bool: ...

    @abstractmethod
    def _enrich(self, logged: Entry, probed: Entry | None) -> None:
        """Add what only the probe knows, or with None take it away."""


def _position(entry: Table | Tuning | ResourceError) -> tuple[int, int]:
    return entry.place.source, entry.place.line


def _first_row(choices: list[Choice]) -> tuple[str, float | None] | None:
    """The winner, as precisely as the log prints it."""
    return (choices[0].name, choices[0].ms and round(choices[0].ms, 4)) if choices else None


class TableMerge(_Merge[Table]):
    def __init__(self, shown: list[Table]) -> None:
        super().__init__(shown)
        self._ambiguous: set[int] = set()  # ids of the tables that the probe has cleared up

    def _subject(self, entry: Table) -> Hashable:
        return entry.op, entry.shapes

    def _signatures(self, entry: Table) -> list[Hashable]:
        if entry.benchmark_s is None:
            return []
        return [(round(entry.benchmark_s, 4), _first_row(entry.choices))]

    def _could_be(self, logged: Table, probed: Table) -> bool:
        if probed.benchmark_s is None:
            return False  # from the timing cache, which prints nothing
        # Later rows prove nothing: ranks that share a stream interleave them.
        return logged.ambiguous or _first_row(logged.printed) in (None, _first_row(probed.choices))

    def _progress(self, logged: Table) -> Hashable:
        return logged.printed_count, logged.benchmark_s, logged.ambiguous

    def _is_whole(self, logged: Table) -> bool:
        return logged.benchmark_s is not None

    def _enrich(self, logged: Table, probed: Table | None) -> None:
        if logged.ambiguous:
            self._ambiguous.add(id(logged))
        logged.ambiguous = probed is None and id(logged) in self._ambiguous
        logged.probed = None
        if probed is not None:
            lines = {choice.name: choice.below for choice in logged.printed}
            logged.probed = [choice._replace(below=lines.get(choice.name, 0)) for choice in probed.choices]


class TuningMerge(_Merge[Tuning]):
    def _subject(self, entry: Tuning) -> Hashable:
        return entry.tuner, entry.kernel

    def _signatures(self, entry: Tuning) -> list[Hashable]:
        if entry.seconds is None:
            return []
        return [(entry.config, key) for key in dict.fromkeys([entry.key, ""])]  # Triton prints the key from 3.4

    def _could_be(self, logged: Tuning, probed: Tuning) -> bool:
        # Ranks that share a stream can mix up the lines of two results.
        return probed.seconds is not None and logged.config == probed.config

    def _progress(self, logged: Tuning) -> Hashable:
        return logged.key, logged.config

    def _is_whole(self, logged: Tuning) -> bool:
        return bool(logged.config)

    def _enrich(self, logged: Tuning, probed: Tuning | None) -> None:
        if logged.tuner == "triton":
            logged.candidates = probed.candidates if probed else []
            logged.ms = probed.ms if probed else None
            logged.key_names = probed.key_names if probed else ()
            logged.defined_at = probed.defined_at if probed else None
            logged.ended = probed.ended if probed else None
            logged.updates = probed.updates if probed else ()


class ResourceErrorMerge(_Merge[ResourceError]):
    """The log has a search's errors too if the user set TRITON_PRINT_AUTOTUNING, and nothing captured the output."""

    def __init__(self, shown: list[ResourceError]) -> None:
        super().__init__(shown)
        self.unprinted: set[int] = set()  # ids of the probe's errors that Triton kept quiet about

    def _subject(self, entry: ResourceError) -> Hashable:
        return entry.resource, entry.required, entry.limit

    def _signatures(self, entry: ResourceError) -> list[Hashable]:
        return [(entry.kernel, entry.config)] if entry.config and id(entry) not in self.unprinted else []

    def _could_be(self, logged: ResourceError, probed: ResourceError) -> bool:
        # Ranks that share a stream can part an error from the line that names its config.
        return id(probed) not in self.unprinted and not (logged.incident or logged.table or logged.path)

    def _progress(self, logged: ResourceError) -> Hashable:
        return ()

    def _is_whole(self, logged: ResourceError) -> bool:
        return True

    def _enrich(self, logged: ResourceError, probed: ResourceError | None) -> None:
        """The log's line has all the figures."""

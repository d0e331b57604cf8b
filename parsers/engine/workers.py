"""Gives torchrun's workers their ranks. `[default1]:` and the folders of --log-dir count only within one node."""

import re
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, Protocol

from ...model.place import Place, Source, Worker
from ...model.run import Run

_LOG_DIR_FILE = re.compile(r"(?:^|(.*)/)attempt_\d+/\d+/[^/]+$")
# What the files of one node differ in: the stream, and suffixes from rotating and packing.
_FILE_ENDING = re.compile(r"(?:[-_./]?(?:std)?(?:out|err|log|txt)(?:\.\w+)*)+$")


class _Node(NamedTuple):
    kind: str  # what tells it from other nodes. One node may show as several kinds, so each is numbered apart
    number: int | None = None
    name: str = ""


class _Event(Protocol):
    place: Place


def is_in_log_dir(source: Source) -> bool:
    """Whether it is one worker's file, as torchrun's --log-dir holds them."""
    return source.rank is not None and bool(_LOG_DIR_FILE.search(source.name))


def number_workers(run: Run) -> bool:
    """Work out every worker's rank from all that is known, and correct its events. Says whether any changed."""
    workers: dict[_Node, list[Worker]] = {}
    first_ranks: dict[_Node, set[int]] = {}
    with_tests = {suite.place.source for suite in run.suites}  # a test may mock any rank
    for index, source in enumerate(run.sources):
        for worker in source.workers.values():
            node = _node_of(source, worker.label)
            workers.setdefault(node, []).append(worker)
            shown = first_ranks.setdefault(node, set())
            if index not in with_tests:
                shown.update(source.first_ranks.get(worker.label, ()))
    width = 1 + max((worker.local_rank for own in workers.values() for worker in own), default=0)
    for kind in {node.kind for node in workers}:
        _fill_in({node: shown for node, shown in first_ranks.items() if node.kind == kind}, width)
    changed = False
    for node, own in workers.items():
        for worker in own:
            ranks = tuple(first + worker.local_rank for first in sorted(first_ranks[node]))
            changed |= ranks != worker.ranks
            worker.ranks = ranks
    if changed:
        for event in _events(run):
            if worker := run.sources[event.place.source].worker_by_line.get(event.place.line):
                event.place = event.place._replace(rank=worker.rank)
    return changed


def _node_of(source: Source, label: int | None) -> _Node:
    if found := _LOG_DIR_FILE.search(source.name):
        return _Node("folder", name=found[1] or "")
    task = source.rank if label is None else label
    return _Node("file", name=_FILE_ENDING.sub("", source.name)) if task is None else _Node("task", task)


def _fill_in(first_ranks: dict[_Node, set[int]], width: int) -> None:
    """A node that has shown no rank takes its task's place, or else the first that is free, in order of name."""
    taken = {first for shown in first_ranks.values() for first in shown}
    free = (first for first in count(0, width) if first not in taken)
    for node in sorted(first_ranks, key=lambda node: (node.number or 0, len(node.name), node.name)):
        if not first_ranks[node]:
            is_free = node.number is not None and node.number * width not in taken
            first = (node.number or 0) * width if is_free else next(free)
            first_ranks[node].add(first)
            taken.add(first)


def _events(run: Run) -> Iterator[_Event]:
    for events in (run.tables, run.tunings, run.resource_errors, run.ooms, run.readings, run.incidents):
        yield from events
    yield from run.health.notes
    for suite in run.suites:
        yield suite
        yield from suite.failures

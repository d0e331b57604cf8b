"""The stacks of a live job's processes, and their progress through collectives."""

from collections.abc import Mapping
from typing import Any

from ...model.incidents import Frame
from ...model.stacks import Collective, GroupProgress, ProcessStacks, Thread
from ...model.text import printable
from .reader import Handler, Reader, Record, Recording, frame_of, text, whole

_MOST_RANKS = 1 << 20


class StacksReader(Reader):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self._frames: dict[tuple[Any, ...], Frame] = {}  # shared, since ranks and workers repeat one another's

    def handlers(self) -> Mapping[str, Handler]:
        return {"stacks": self._stacks, "resumed": self._resumed}

    def _stacks(self, record: Record, host: str) -> None:
        process = self.recording.process(record, host)
        if "same_as" in record:
            threads = self.run.requests.by_id[record["same_as"]].by_process(ProcessStacks)[process.id].threads
        else:
            threads = tuple(map(self._thread, record["threads"]))
        place = self.recording.place(record)
        stacks = ProcessStacks(
            str(record["request"]),
            process.id,
            place.rank,
            float(record["time"]),
            place.line,
            threads,
            tuple(_group(group, str(record["request"])) for group in record["groups"]),
            text(record["test"]),
            whole(record["worker"]),
        )
        self.recording.add_answer(stacks)

    def _resumed(self, record: Record, host: str) -> None:
        self.recording.process(record, host).resumed = float(record["time"])

    def _thread(self, thread: Record) -> Thread:
        return Thread(printable(thread["name"]), bool(thread["main"]), tuple(map(self._frame, thread["frames"])))

    def _frame(self, fields: list[Any]) -> Frame:
        key = tuple(fields)
        if key not in self._frames:
            self._frames[key] = frame_of(*fields)
        return self._frames[key]


def _group(group: Record, request: str) -> GroupProgress:
    ranks = tuple(range(int(first), int(last) + 1) for first, last in group["ranks"])
    if sum(map(len, ranks)) > _MOST_RANKS:
        raise ValueError("a damaged list of ranks")
    pending = None if group["pending"] is None else tuple(_collective(*fields) for fields in group["pending"])
    name, backend, world = printable(group["name"]), printable(group["backend"]), text(group["world"])
    # Older runs lack these two. A rank made a request with such an id only when it had work unfinished.
    counts_sends = bool(group.get("counts_sends", backend == "gloo"))
    unfinished = bool(group.get("unfinished", request.startswith("stacks-")))
    entered, still_s = int(group["entered"]), float(group["still_s"])
    return GroupProgress(name, backend, world, ranks, entered, still_s, pending, counts_sends, unfinished)


def _collective(number: int, name: str, sizes: list[list[int]], seconds: float) -> Collective:
    shape = "x".join(str(int(size)) for size in sizes[0]) if sizes else ""
    return Collective(int(number), printable(name), shape, float(seconds))

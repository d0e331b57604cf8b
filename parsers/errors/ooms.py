"""Out-of-memory errors and warnings. One that is printed several times is one event."""

import re
from collections import deque
from dataclasses import dataclass, fields
from itertools import pairwise

from ...model.memory import Oom, Origin
from ..engine.context import Context, Family, at, spellings
from ..engine.line import Line
from ..engine.margin import EVERY_LINE, Margin, margin_of
from ..engine.sizes import parse_size
from ..engine.streams import Stream
from .fate import Fates
from .oom_messages import FIGURES, OOM_MESSAGE, backend_of, is_torchs_own, read_clauses

_ALLOCATOR_WARNING = re.compile(
    r"memory (?P<how>allocation|mapping) failed with OOM on device (?P<device>\d{1,4}) while trying to \w+ "
    r"(?P<requested>\d{1,20}) bytes \(free: (?P<free>\d{1,20}), total: (?P<total>\d{1,20})\)"
)
_NCCL = re.compile(r"Cuda failure (?:2 )?'out of memory'|Failed to CUDA (?:c|m)alloc(?: async)? (\d{1,20}) bytes")
_RAY_KILL = ("killed due to the node running low on memory", "RayOutOfMemoryError: More than")
_RAY_USE = re.compile(r"(?:was |\()(\d{1,9}\.\d{1,9}) ?(?:GB)? / (\d{1,9}\.\d{1,9}) ?GB")
# Errors that a lack of memory causes, but which do not say so.
_VAGUE_ERRORS = (
    " API call failed at ",
    "unhandled cuda error",
    "NVML_SUCCESS == r",
    "_STATUS_NOT_INITIALIZED",
    "_STATUS_INTERNAL_ERROR",
    "unable to find an engine",
)
_WARNED_WITHIN = 300  # lines
_LONGEST = 6000
_MOST_IN_A_LINE = 65


@dataclass(slots=True)
class _Unfinished:
    """A message that may go on in its stream's next lines."""

    oom: Oom
    text: str
    margin: Margin
    lines_left: int = 16


class Ooms(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._fates = context.shared(Fates)
        self._progress_count = self._fates.progress_count
        self._processes_begun = self._fates.processes_begun
        self._of_process: deque[Oom] = deque(maxlen=100)  # since the last test suite ended
        self._recent: deque[tuple[Oom, Stream]] = deque(maxlen=2048)  # since the last progress
        self._unfinished: dict[Stream, _Unfinished] = {}
        self._last_number = 0  # of the newest unfinished message's line
        self._warned: dict[Stream, tuple[Oom, int]] = {}  # a warning that no error has followed, and its last line
        self._latest_host: Oom | None = None  # until Ray's figures follow

    @at("failed with OOM on device ")
    def allocator_warning(self, line: Line) -> None:
        """The allocator then tries again, and a full GPU may print thousands. They are one event until an error."""
        found = _ALLOCATOR_WARNING.search(line.text)
        if not found or self._fates.is_replay(line.stream):
            return
        oom = self._warn(line, "warning")
        oom.device, oom.requested = int(found["device"]), int(found["requested"])
        oom.free, oom.total, oom.expandable = int(found["free"]), int(found["total"]), found["how"] == "mapping"
        oom.backend = "HIP" if "HIPCaching" in line.text else "CUDA"

    @at(
        "Cuda failure 'out of memory'",
        "Cuda failure 2 'out of memory'",
        "Failed to CUDA calloc ",
        "Failed to CUDA malloc ",
    )
    def nccl(self, line: Line) -> bool:
        """NCCL prints it as a warning, and torch's error may quote it."""
        found = _NCCL.search(line.text)
        if not found or not (line.incident or "NCCL WARN" in line.text):
            return False
        latest = self._of_process[-1] if self._of_process else None
        if line.incident is None:
            oom = self._warn(line, "NCCL")
        elif latest and latest.incident is line.incident:
            oom = latest
        elif not (oom := self._explained_by_warning(line)):
            oom = self._keep(Oom(self.context.place(line), "CUDA", origin="NCCL", incident=line.incident))
        if found[1]:
            oom.requested = int(found[1])
        return True

    @at(*_VAGUE_ERRORS)
    def vague_error(self, line: Line) -> None:
        if line.incident:
            self._explained_by_warning(line)

    @at(*_RAY_KILL, "Memory on the node (")
    def ray_kill(self, line: Line) -> bool:
        """Ray calls it an OutOfMemoryError, but it is host memory."""
        is_kill = any(words in line.text for words in _RAY_KILL)
        if is_kill and line.incident:
            self._latest_host = self._add(
                line, Oom(self.context.place(line), "host", origin="Ray", incident=line.incident)
            )
        if self._latest_host and (used := _RAY_USE.search(line.text[:_LONGEST])):
            self._latest_host.host_used = parse_size(f"{used[1]} GB")
            self._latest_host.host_total = parse_size(f"{used[2]} GB")
            self._latest_host = None
        return is_kill

    @at(
        "out of memory",
        "OutOfMemoryError",
        "Allocation on device",
        "_STATUS_ALLOC_FAILED",
        "_OUT_OF_DEVICE_MEMORY",
        "Invalid buffer size: ",
        "DefaultCPUAllocator: ",
    )
    def message(self, line: Line) -> None:
        text = line.text[-_LONGEST:]
        found = OOM_MESSAGE.search(text)
        if not found or "out of resource: " in text:
            return
        # Ranks that fail together may write to one line.
        starts = [found.start()]
        if found["detailed"]:
            starts += [later.start() for later in OOM_MESSAGE.finditer(text, found.end()) if later["detailed"]]
        for start, end in pairwise([*starts[:_MOST_IN_A_LINE], len(text)]):
            oom = Oom(self.context.place(line), backend_of(found), incident=line.incident)
            read_clauses(oom, text[start:end])
            if oom.incident or is_torchs_own(found, text, oom):
                self._await_more(line, self._add(line, oom), text[start:end], text[: found.start()])

    @at(*spellings("CUDA OOM", [*" ,."]))
    def mention(self, line: Line) -> None:
        self.run.oom_mention = self.run.oom_mention or self.context.place(line)

    def _add(self, line: Line, oom: Oom) -> Oom:
        """Returns the event that stands for it in the Run."""
        self._forget_old_events(line)
        first = self._printed_before(line, oom)
        if first:
            _merge(first, oom)
        elif oom.backend != "host" and (warned := self._take_warning(line)):
            first = _replace_warning(warned, oom)
            self._recent.append((first, line.stream))
        else:
            self._recent.append((self._keep(oom), line.stream))
        self._fates.watch(line)
        return first or oom

    def _forget_old_events(self, line: Line) -> None:
        if self._fates.progress_count != self._progress_count:
            self._progress_count = self._fates.progress_count
            self._recent.clear()
            if not self._fates.is_in_suite(line.stream):
                self._of_process.clear()
        if self._fates.processes_begun != self._processes_begun:
            self._processes_begun = self._fates.processes_begun
            self._of_process.clear()

    def _printed_before(self, line: Line, oom: Oom) -> Oom | None:
        # Another process may quote the error, but one that raises it has an event of its own.
        cause = oom.incident and oom.incident.cause
        is_raised = bool(cause and OOM_MESSAGE.match(cause.message))
        # A retry loop prints thousands that differ in these two figures, which are quick to compare.
        requested, free = oom.requested, oom.free
        earlier = [
            old
            for old, stream in self._recent
            if (requested is None or old.requested in (requested, None))
            and (free is None or old.free in (free, None))
            and (not is_raised or stream.related(line.stream))
        ]
        if self._fates.is_replay(line.stream):  # the test may have printed it while it ran
            earlier = [old for old in self._of_process if old.fate != "test" and old.total] + earlier
        return next((old for old in reversed(earlier) if _same_event(old, oom)), None)

    def _keep(self, oom: Oom) -> Oom:
        self.run.keep(self.run.ooms, oom, "out-of-memory errors")
        self._of_process.append(oom)
        return oom

    def _warn(self, line: Line, origin: Origin) -> Oom:
        oom, _ = self._warned.get(line.stream, (None, 0))
        if oom and oom.origin == origin:
            oom.repeats += 1
        else:
            oom = self._keep(Oom(self.context.place(line), "CUDA", origin=origin))
        self._warned[line.stream] = oom, line.number
        return oom

    def _take_warning(self, line: Line) -> Oom | None:
        """The one that this line's process printed a moment ago."""
        for stream in (line.stream, *self._warned):
            oom, number = self._warned.get(stream, (None, 0))
            if oom and stream.related(line.stream) and line.number - number <= _WARNED_WITHIN:
                del self._warned[stream]
                return oom
        return None

    def _explained_by_warning(self, line: Line) -> Oom | None:
        if oom := self._take_warning(line):
            oom.incident = line.incident
        return oom

    def _await_more(self, line: Line, oom: Oom, text: str, lead: str) -> None:
        self._unfinished.pop(line.stream, None)
        if oom.cached is None:
            margin = margin_of(re.sub(r"[\w.]*(?:Error: .*|$)", "", lead[:400]))
            self._unfinished[line.stream], self._last_number = _Unfinished(oom, text, margin), line.number
            self.context.watches[self._read_more] = EVERY_LINE

    def _read_more(self, line: Line) -> None:
        if unfinished := self._unfinished.get(line.stream):
            unfinished.lines_left -= 1
            if not line.text or unfinished.lines_left < 0 or re.search("out of memory|Traceback|Error", line.text):
                del self._unfinished[line.stream]
            else:
                unfinished.text += unfinished.margin.body(line.text)[:400]
                read_clauses(unfinished.oom, unfinished.text)
        if not self._unfinished or line.number > self._last_number + 20 * (self.context.streams.count + 1):
            self._unfinished.clear()
            del self.context.watches[self._read_more]


def _replace_warning(warned: Oom, raised: Oom) -> Oom:
    """The allocator warns before it raises, and the error has the fuller figures."""
    if raised.requested is None:
        warned.incident = raised.incident
        return warned
    for field in fields(Oom):
        if field.name != "expandable":
            setattr(warned, field.name, getattr(raised, field.name))
    warned.expandable |= raised.expandable
    return warned


def _merge(first: Oom, again: Oom) -> None:
    for field in fields(Oom):
        if getattr(first, field.name) in (None, ()):
            setattr(first, field.name, getattr(again, field.name))
    if first.place.rank is None:
        first.place = first.place._replace(rank=again.place.rank)
    if again.incident and (again.fate == "test" or (again.fatal and not first.fatal)):
        first.incident = again.incident


def _same_event(old: Oom, new: Oom) -> bool:
    """A launcher or a summary may print the message again without its rank, or cut short."""
    if None not in (old.place.rank, new.place.rank) and old.place.rank != new.place.rank:
        return False
    pairs = ((getattr(old, name), getattr(new, name)) for name in FIGURES)
    return all(first == second or first is None or second is None for first, second in pairs)

"""Out-of-memory errors, in every wording. Each clause is optional and read on its own."""

import re
from dataclasses import fields

from ..model.memory import Oom
from .context import Context, Family, at, spellings
from .line import Line
from .margin import is_quoted
from .sizes import SIZE, parse_size
from .suites import Suites
from .tracebacks import Tracebacks

_MESSAGE = re.compile(
    r"(?P<CUDA>CUDA|HIP|XPU|MPS)(?: backend)? out of memory(?P<detailed>\. (?:Tried|Allocation)| \(MPS)?"
    r"|(?:CUDA|HIP)(?: driver| runtime)? (?:[Ee]rror|failure):? \(?'?out of memory"
    r"|Error \[(?:CUDA|HIP)\]: out of memory"
    r"|Allocation on device(?P<device> \d+ would exceed)?|(?:CUBLAS|CUDNN|CUSOLVER|CUSPARSE)_STATUS_ALLOC_FAILED"
    r"|_OUT_OF_DEVICE_MEMORY|Invalid buffer size: |(?P<host>DefaultCPUAllocator: (?:can't allocate|not enough) memory)"
    r"|OutOfMemoryError(?:$|: (?!out of resource))(?!.*(?:out of memory|Allocation on))"
)
_CLAUSES = {
    name: re.compile(pattern.replace("SIZE", SIZE))
    for name, pattern in {
        "requested": r"(?:[Tt]ried to allocate|Requested size:|Requested +:|Invalid buffer size:) SIZE",
        "total": r"total capaci?ty of SIZE|SIZE total capacity|Device limit +: SIZE|[Dd]evice total: SIZE",
        "free": r"SIZE (?:is )?free|Free \(according to CUDA\): SIZE",
        "allocated": r"SIZE (?:already allocated|is allocated by PyTorch)|(?:MPS|Currently) allocated *: SIZE",
        "cached": r"SIZE (?:is reserved by PyTorch but unallocated|cached\))",
        "private_pools": r"SIZE allocated in private pools",
        "process": r"this process has SIZE",
        "allowed": r"SIZE allowed;|max allowed: SIZE|[Aa]llowed (?:limit|memory): SIZE",
    }.items()
}
_RESERVED = re.compile(rf"{SIZE} reserved in total")
_OTHER_PROCESS = re.compile(rf"Process (\d{{1,10}}) has {SIZE}")
_DEVICE = re.compile(r"(?:GPU|on device) (\d{1,4})\b")
_VARIABLE = re.compile(r"PYTORCH_\w{0,8}ALLOC_CONF")
_FIGURES = ("backend", "device", *_CLAUSES)
_LONGEST = 6000


class Ooms(Family):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._epoch = -1
        self._recent: list[Oom] = []  # those of the epoch
        self._latest: Oom | None = None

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
        found = _MESSAGE.search(text)
        if not found or "out of resource: " in text:
            return
        oom = Oom(self.context.place(line), "host" if found["host"] else "CUDA")
        for backend in ("HIP", "XPU", "MPS"):
            if backend in found[0]:
                oom.backend = backend
        if found[0].startswith(("_OUT", "Invalid")):
            oom.backend = "XPU" if found[0].startswith("_OUT") else "MPS"
        _read_clauses(oom, text[found.start() :])
        oom.incident = line.incident or self.context.shared(Tracebacks).bare_exception(line)
        if oom.incident is None:
            # Without a raise, only torch's own sentence counts: people and programs also talk about OOMs.
            is_torchs = found["detailed"] or found["device"] or found["host"] or "rror: out of memory" in found[0]
            if (
                not is_torchs
                or (is_quoted(text, found.start()) and oom.total is None)
                or "Warning: " in text[: found.start()]
            ):
                return
        self._add(line, oom)

    @at("Currently allocated ", "Requested    ", "Requested : ", "Device limit ", "Free (according to CUDA)")
    def async_allocator_figure(self, line: Line) -> None:
        oom = self._latest
        if oom and oom.place.rank == line.stream.rank and line.number - oom.place.line <= 8 * (len(self.run.ranks) + 1):
            _read_clauses(oom, line.text[-_LONGEST:])

    @at(*spellings("CUDA OOM", [*" ,."]))
    def mention(self, line: Line) -> None:
        self.run.oom_mention = self.run.oom_mention or self.context.place(line)

    def _add(self, line: Line, oom: Oom) -> None:
        outcomes = self.context.outcomes
        # A test's report repeats what the test may have printed while it ran, many epochs ago.
        replayed = self.context.shared(Suites).is_reporting(line.stream)
        if outcomes.epoch != self._epoch:
            self._epoch, self._recent = outcomes.epoch, []
        earlier = [old for old in self.run.ooms[-100:] if old.fate != "test" and old.total] if replayed else []
        first = next((old for old in reversed(earlier + self._recent[-2048:]) if _same_event(old, oom)), None)
        if first is None:
            self.run.keep(self.run.ooms, oom, "out-of-memory errors")
        else:
            for field in fields(Oom):
                if getattr(first, field.name) in (None, ()):
                    setattr(first, field.name, getattr(oom, field.name))
            if oom.incident and (oom.fate == "test" or (oom.fatal and not first.fatal)):
                first.incident = oom.incident
        self._latest = first or oom
        self._recent.append(self._latest)
        outcomes.watch(line)


def _read_clauses(oom: Oom, text: str) -> None:
    for name, clause in _CLAUSES.items():
        if found := clause.search(text):
            setattr(oom, name, parse_size(found[found.lastindex or 0]))
    if (reserved := _RESERVED.search(text)) and oom.allocated is not None:
        oom.cached = max(0, parse_size(reserved[1]) - oom.allocated)
    if device := _DEVICE.search(text):
        oom.device = int(device[1])
    if variable := _VARIABLE.search(text):
        oom.variable = variable[0]
    oom.others += tuple((int(pid), parse_size(size)) for pid, size in _OTHER_PROCESS.findall(text))


def _same_event(old: Oom, new: Oom) -> bool:
    """A launcher or a summary may print the message again without its rank, or cut short."""
    if None not in (old.place.rank, new.place.rank) and old.place.rank != new.place.rank:
        return False
    pairs = [(getattr(old, name), getattr(new, name)) for name in _FIGURES]
    return all(first == second or first is None or second is None for first, second in pairs)

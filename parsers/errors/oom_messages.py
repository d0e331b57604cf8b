"""The wordings of an out-of-memory error. Each clause is optional and read on its own."""

import re

from ...model.memory import Backend, Oom
from ..engine.margin import is_quoted
from ..engine.sizes import SIZE, parse_size

OOM_MESSAGE = re.compile(
    r"(?:CUDA|HIP|XPU|MPS|NPU)(?: backend)? out of memory(?P<detailed>\. (?:Tried|Allocation)| \(MPS)?"
    r"|(?i:CUDA|HIP)(?: driver| runtime)? (?:[Ee]rror|failure)(?: \(?2\)? ?)?:? ?\(?'?out of memory"
    r"|Error \[(?:CUDA|HIP)\]: out of memory"
    r"|Allocation on device(?P<device> \d+ would exceed)?|(?:CUBLAS|CUDNN|CUSOLVER|CUSPARSE)_STATUS_ALLOC_FAILED"
    r"|_OUT_OF_DEVICE_MEMORY|Invalid buffer size: |(?P<host>DefaultCPUAllocator: (?:can't allocate|not enough) memory)"
    r"|OutOfMemoryError(?:$|: (?!out of resource))(?!.*(?:out of memory|Allocation on))"
)


def _clause(pattern: str) -> re.Pattern[str]:
    """Clauses are matched with all white space removed, since a terminal may have wrapped the message anywhere."""
    return re.compile(pattern.replace(" ", "").replace("SIZE", SIZE))


_CLAUSES = {
    name: _clause(pattern)
    for name, pattern in {
        "requested": r"(?:[Tt]ried to allocate|Requested size:|Requested:|Invalid buffer size:) SIZE",
        "total": r"total capaci?ty of SIZE|SIZE total capacity|Device limit: SIZE|[Dd]evice total: SIZE",
        "free": r"SIZE (?:is )?free|Free \(according to CUDA\): SIZE",
        "allocated": r"SIZE (?:already allocated|is allocated by PyTorch)|(?:MPS|Currently) allocated: SIZE",
        "cached": r"SIZE (?:is reserved by PyTorch but unallocated|cached\))",
        "private_pools": r"SIZE allocated in private pools",
        "process": r"this process has SIZE",
        "allowed": r"SIZE allowed;|max allowed: SIZE|[Aa]llowed (?:limit|memory): SIZE",
    }.items()
}
_RESERVED = _clause(r"SIZE reserved in total")
_OTHER_PROCESS = _clause(r"Process (\d{1,10}) has SIZE")
_DEVICE = _clause(r"(?:GPU|on device) (\d{1,4})(?!\d)")
_VARIABLE = re.compile(r"PYTORCH_\w{0,8}ALLOC_CONF")
FIGURES = ("backend", "device", *_CLAUSES)  # the fields of an Oom that a message fills in
# By a word of the message. With none of them, it is CUDA.
_BACKENDS: dict[str, Backend] = {
    "CPUAlloc": "host",
    "HIP": "HIP",
    "XPU": "XPU",
    "_OUT_OF": "XPU",
    "MPS": "MPS",
    "Invalid": "MPS",
    "NPU": "NPU",
}


def backend_of(found: re.Match[str]) -> Backend:
    for sign, backend in _BACKENDS.items():
        if sign in found[0]:
            return backend
    return "CUDA"


def is_torchs_own(found: re.Match[str], text: str, oom: Oom) -> bool:
    """Without a raise, only torch's own sentence counts: people and programs also talk about OOMs."""
    if not (found["detailed"] or found["device"] or found["host"] or "rror: out of memory" in found[0]):
        return False
    return "Warning: " not in text[: found.start()] and (oom.total is not None or not is_quoted(text, found.start()))


def read_clauses(oom: Oom, text: str) -> None:
    text = "".join(text.split())
    for name, clause in _CLAUSES.items():
        if found := clause.search(text):
            setattr(oom, name, parse_size(found[found.lastindex or 0]))
    if (reserved := _RESERVED.search(text)) and oom.allocated is not None:
        oom.cached = max(0, parse_size(reserved[1]) - oom.allocated)
    if device := _DEVICE.search(text):
        oom.device = int(device[1])
    if variable := _VARIABLE.search(text):
        oom.variable = variable[0]
    oom.expandable |= "expandable_segmentsisenabled" in text
    oom.others = tuple((int(pid), parse_size(size)) for pid, size in _OTHER_PROCESS.findall(text))

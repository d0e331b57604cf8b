"""A job as the home screen and `inductop list` know it. Times are Unix times, sizes are bytes."""

from typing import NamedTuple


class Summary(NamedTuple):
    """What a Run comes to, in a few words. It can always be made again from the run."""

    status: str  # as `report --json` gives it
    label: str  # "✗ CRASHED"
    tone: str  # of the label
    headline: str
    in_trouble: bool  # it failed, is incomplete, or needs a person
    best_fix: str | None = None
    cause: str | None = None  # of a failure: "an OOM"
    cause_key: str | None = None  # equal for failures with one cause
    step: str | None = None  # "step 185 of 10,000", or what a job without steps came to
    loss: str | None = None
    seconds_left: float | None = None
    gpu_bytes: int | None = None  # held now by a live job, and at most by one that has ended


class TorchProcess(NamedTuple):
    """A job of this user's that inductop did not launch, with all of its ranks and workers."""

    pid: int  # of its topmost process
    command: list[str]  # with its secrets masked
    folder: str
    started: float
    pids: tuple[int, ...]
    logs: tuple[str, ...]  # the regular files that its output goes to
    output: str  # where it goes, if not to files: "a terminal"
    resident: int  # of its largest process
    cpu_seconds: float
    gpu_bytes: int | None


class ListedJob(NamedTuple):
    key: str
    name: str  # its command, or its logs
    time: float  # when it started, or else when its log was last written
    live: bool = False
    target: str | None = None  # opens it, as the one argument of `inductop`
    paths: tuple[str, ...] = ()  # what a monitor reads to open it
    run_id: str | None = None  # of a saved run
    size: int = 0
    pid: int | None = None
    process: TorchProcess | None = None
    summary: Summary | None = None  # None until it has been read
    trouble: str | None = None  # why it could not be read

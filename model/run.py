"""Everything that has been read of one run."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeVar

from .autotune import Table, Tuning
from .benchmarks import Benchmark
from .compiles import CompileHealth
from .incidents import Incident
from .job import Job
from .kernels import Setup
from .memory import MemoryReading, Oom
from .nans import NanSearch
from .place import Place, Source
from .requests import ProcessId, Requests
from .resources import ResourceError
from .step_counts import CountedSteps
from .steps import StepLog, StepsFor
from .suites import Suite, TestResult
from .time_samples import SampledProcess

# Events kept of each kind. A gigabyte of dense compiler output stays below it.
MAX_EVENTS = 250_000

Event = TypeVar("Event")


@dataclass(slots=True)
class RankOutput:
    """A rank's latest line."""

    place: Place
    text: str
    written: float | None = field(default=None, compare=False)  # Unix time, where known


@dataclass(slots=True)
class Run:
    """Parsers only append to its lists and fill in their members, so a view may keep hold of either."""

    sources: list[Source] = field(default_factory=list[Source])
    tables: list[Table] = field(default_factory=list[Table])
    tunings: list[Tuning] = field(default_factory=list[Tuning])
    benchmarks: list[Benchmark] = field(default_factory=list[Benchmark])
    resource_errors: list[ResourceError] = field(default_factory=list[ResourceError])
    ooms: list[Oom] = field(default_factory=list[Oom])
    readings: list[MemoryReading] = field(default_factory=list[MemoryReading])
    incidents: list[Incident] = field(default_factory=list[Incident])
    suites: list[Suite] = field(default_factory=list[Suite])
    health: CompileHealth = field(default_factory=CompileHealth)
    ranks: dict[int, RankOutput] = field(default_factory=dict[int, RankOutput])
    ranks_by_source: dict[int, set[int]] = field(default_factory=dict[int, set[int]])  # those that each log shows
    steps: dict[int, StepLog] = field(default_factory=dict[int, StepLog])  # by source
    nan_search: NanSearch | None = None  # with `run --find-nan`
    counted_steps: dict[ProcessId, CountedSteps] = field(default_factory=dict[ProcessId, CountedSteps])
    setups: dict[ProcessId, Setup] = field(default_factory=dict[ProcessId, Setup])
    steps_for: StepsFor = "charts"
    sampled: dict[ProcessId, SampledProcess] = field(default_factory=dict[ProcessId, SampledProcess])
    job: Job | None = None
    requests: Requests = field(default_factory=Requests)  # what the job was asked, and what it answered

    settings: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])  # variables that the log shows set
    capability: int | None = None  # a logged compute capability: 120 for sm_120
    max_autotune: bool | None = None  # whether Inductor compiled in that mode; only the probe knows
    elapsed_s: float | None = None  # the job's length, where `time` printed it
    cuda_failure: tuple[Place, str] | None = None  # torch's warning that CUDA did not start, and its reason
    oom_mention: Place | None = None  # prose that speaks of an OOM, which is no event
    left_out: Counter[str] = field(default_factory=Counter[str])  # what a limit cut, by a plural noun
    skipped: list[str] = field(default_factory=list[str])  # some files beside the logs that were not read
    skipped_total: int = 0
    partial: bool = False  # some of the input could not be read
    faults: int = 0  # lines on which a parser of ours failed

    def keep(self, events: list[Event], event: Event, what: str) -> None:
        """Append to one of this run's lists, or count the event as left out."""
        if len(events) < MAX_EVENTS:
            events.append(event)
        else:
            self.left_out[what] += 1

    def keep_incident(self, incident: Incident) -> None:
        """Past the limit the newest takes the last place, since it may be the one that ends the run."""
        if len(self.incidents) >= MAX_EVENTS:
            self.incidents.pop()
            self.left_out["errors"] += 1
        self.incidents.append(incident)

    def test_counts(self) -> Counter[TestResult]:
        total: Counter[TestResult] = Counter()
        for suite in self.suites:
            total.update(suite.tally)
        return total

    @property
    def lines(self) -> int:
        return sum(source.lines for source in self.sources)

"""Where the time went from a job's launch to its first steady step."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.compiles import CompileSpan
from ..model.run import Run

# In their order: the name in JSON, the words, and whether a warm cache saves it.
_PHASES = (
    ("imports", "imports and loading", False),
    ("tracing", "Dynamo's tracing", False),
    ("cache", "reading the cache", False),
    ("aot_autograd", "AOTAutograd", True),
    ("inductor", "Inductor", True),
    ("kernels", "building kernels", True),
    ("tuning", "tuning", True),
    ("triton_tuning", "@triton.autotune", False),
    ("cuda_graphs", "CUDA graphs", False),
    ("running", "running the first steps", False),
)
_LEAST_TRITON_S = 2.0  # without torch.compile, less than this is only Triton loading its cached kernels


class Phase(NamedTuple):
    name: str
    label: str
    seconds: float
    cached: bool  # a warm cache saves most of it


class StartupTime(NamedTuple):
    seconds: float
    phases: list[Phase]
    to_steady_step: bool  # else to the end of the first compiles
    is_warm: bool  # every lookup hit, so what a cache saves is gone already


def start_of(run: Run) -> StartupTime | None:
    """The start of the process that compiled longest, since the others wait for it."""
    if not (run.job and run.health.spans):
        return None
    process, spans = max(run.health.spans.items(), key=lambda item: _compile_work(item[1]))
    counted = run.counted_steps.get(process)
    steady = counted.steady_from if counted else None
    end = steady.time if steady else _end_of_first_compiles(spans, run.job.started)
    spans = [span for span in spans if span.ended <= end]
    if not spans or (not run.health.compilations and _compile_work(spans)[1] < _LEAST_TRITON_S):
        return None
    totals: dict[str, float] = {"imports": spans[0].began - run.job.started}
    for span in spans:
        for name, seconds in span.seconds.items():
            totals[name] = totals.get(name, 0) + seconds
    totals["running"] = end - run.job.started - sum(totals.values())
    caches = run.health.caches.values()
    can_be_cached = any(use.outcomes["hit"] or use.outcomes["miss"] for use in caches) or not run.health.compilations
    phases = [
        Phase(name, label, totals[name], cached and can_be_cached)
        for name, label, cached in _PHASES
        if totals.get(name, 0) >= 0.001
    ]
    return StartupTime(end - run.job.started, phases, steady is not None, always_hit(run))


def always_hit(run: Run) -> bool:
    caches = run.health.caches.values()
    return bool(caches) and all(use.outcomes["hit"] == use.outcomes.total() for use in caches)


def _compile_work(spans: Sequence[CompileSpan]) -> tuple[bool, float]:
    """Whether the process does more than build kernels, which is all that Inductor's workers do; and its seconds."""
    does_more_than_build = any(span.seconds.keys() != {"kernels"} for span in spans)
    return does_more_than_build, sum(span.ended - span.began for span in spans)


def _end_of_first_compiles(spans: Sequence[CompileSpan], started: float) -> float:
    """Without steps, the start is over at the first pause between compiles that is longer than all before it."""
    end = spans[0].ended
    for span in spans[1:]:
        if span.began - end > end - started:
            break
        end = span.ended
    return end

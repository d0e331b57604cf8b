"""Whether a job ran out of memory in a step that needed far more than those before it."""

from itertools import groupby

from ..model.holders import Census
from ..model.memory import Oom
from ..model.run import Run
from .findings import Finding
from .holders import census_at
from .units import size

_FAR_MORE = 1.5
_LEAST_SAMPLES = 3  # with one peak, to show that steps came and went below it
_LEAST_STEPS = 3


def outsized_step(oom: Oom, run: Run) -> Finding | None:
    census = census_at(oom, run)
    if census is None or not _has_stepped(census, run):
        return None
    state = census.found.get("parameters", 0) + census.found.get("optimizer", 0)
    usual_peak = _usual_peak(census, state, run)
    if usual_peak is None or usual_peak <= state:
        return None
    usual, needed = usual_peak - state, census.total + (census.requested or 0) - state
    batch = next((group for group in census.groups if group.role == "activations" and group.shape), None)
    if needed < _FAR_MORE * usual or batch is None or batch.shape is None:
        return None
    fact = f"this step, with activations of {list(batch.shape)}, needed over {size(needed)}"
    advice = "cap the input's length, or batch by length so that each batch holds as many tokens or pixels"
    return Finding(f"{fact}; the earlier ones at most {size(usual)}", advice)


def _has_stepped(census: Census, run: Run) -> bool:
    counted = run.counted_steps.get(census.process)
    if counted and counted.counts:
        return counted.counts[-1].steps >= _LEAST_STEPS
    return "optimizer" in census.found


def _usual_peak(census: Census, state: int, run: Run) -> int | None:
    """The allocator's peak when it last held steady, once the model and the optimizer's state were all there."""
    allocators = run.job.allocators if run.job else []
    own = (each for each in allocators if (each.pid, f"cuda:{each.device}") == (census.process.pid, census.device))
    samples = [sample for allocator in own for sample in allocator.samples if sample.time < census.time]
    usual, highest = None, 0
    for peak, same_peak in groupby(samples, key=lambda sample: sample.peak):
        highest = max(highest, peak)  # the job may reset the peak
        if sum(sample.allocated >= state for sample in same_peak) >= _LEAST_SAMPLES:
            usual = highest
    return usual

"""The most GPU memory that a run's tensors took."""

from ..model.run import Run


def peak_allocated(run: Run) -> int | None:
    """In any one process."""
    sampled = [allocator.samples[-1].peak for allocator in (run.job.allocators if run.job else ()) if allocator.samples]
    printed = [reading.peak_allocated for reading in run.readings if reading.peak_allocated and reading.name != "eager"]
    return max(sampled or printed, default=None)

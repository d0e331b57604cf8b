"""All of a launched job's memory that grows steadily."""

from ..model.run import Run
from .advice.growth import Growth, lasting_growth
from .host_growth import host_growth


def leaks(run: Run) -> list[Growth]:
    """At most one on the GPUs, and one on the host."""
    return [found for found in (lasting_growth(run.job), host_growth(run)) if found] if run.job else []

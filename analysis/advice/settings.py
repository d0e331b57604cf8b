"""Which settings a run is known to have, so that advice does not ask for them."""

import re

from ...model.incidents import Incident
from ...model.run import Run

# torch suggests CUDA_LAUNCH_BLOCKING unless it is on. One of these lines shows that the message is whole.
_WHOLE_CUDA_ERROR = re.compile(r"CUDA error: .*\n\s*(?:Search for `cudaError|Compile with `TORCH_USE_CUDA_DSA`)")


def is_on(setting: str, run: Run, incident: Incident | None = None) -> bool:
    """`setting` is NAME=value. A variable of the allocator has several names, and holds several values."""
    name, _, value = setting.partition("=")
    message = incident.cause.message if incident and incident.cause else ""
    is_suggested = name in message or "asynchronously reported" in message
    if name == "CUDA_LAUNCH_BLOCKING" and not is_suggested and _WHOLE_CUDA_ERROR.search(message):
        return True
    shown = list(run.settings)
    if run.job:
        shown += run.job.settings.items()
        shown += re.findall(r"\b([A-Z_]+)=['\"]?([\w:,.]+)", " ".join(run.job.command))
    if name.endswith("ALLOC_CONF"):
        return any(other.endswith("ALLOC_CONF") and value in values.split(",") for other, values in shown)
    return (name, value) in shown

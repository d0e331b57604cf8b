"""vLLM says that its engine has died even as it shuts down in good order. The lines above tell which it is."""

from ...model.incidents import Incident
from ..engine.context import Context
from ..engine.line import Line


def was_orderly(line: Line, context: Context) -> bool:
    """Whether the engine ended after its last prompt, or with its server.

    Had the job sent more prompts after that, it would have raised an error of its own.
    """
    bar = next((text for _, text in context.lines_before(line, b"Processed prompts:")), "")
    return bar.rpartition("Processed prompts:")[2].startswith(" 100%") or _is_shutting_down(line, context)


def is_servers_exit(incident: Incident, line: Line, context: Context) -> bool:
    is_dead_engine = incident.cause is not None and incident.cause.short_name == "EngineDeadError"
    return is_dead_engine and _is_shutting_down(line, context)


def _is_shutting_down(line: Line, context: Context) -> bool:
    """A real death is reported before the server begins to shut down."""
    return any(context.lines_before(line, b"API server: shutdown triggered"))

"""vLLM says that its engine has died even as it shuts down in good order. The lines above tell which it is."""

from ...model.incidents import Incident
from ..engine.context import Context
from ..engine.line import Line


def is_scripts_exit(line: Line, context: Context) -> bool:
    """Whether the engine ended after its last prompt. If the script had more to ask, that call would raise."""
    bar = next((text for _, text in context.lines_before(line) if "Processed prompts:" in text), "")
    return bar.rpartition("Processed prompts:")[2].startswith(" 100%")


def is_servers_exit(incident: Incident, line: Line, context: Context) -> bool:
    """Whether the server had begun to shut down before this error. A real death is reported before that."""
    if incident.cause is None or incident.cause.short_name != "EngineDeadError":
        return False
    return any("API server: shutdown triggered" in text for _, text in context.lines_before(line))

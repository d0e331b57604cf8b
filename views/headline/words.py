"""What a verdict in words is made of."""

from dataclasses import dataclass, field

from ...analysis.units import joined
from ...model.incidents import Incident
from ..phrases import unbroken
from ..sheet.cells import Span

FAILED = Span("✗ FAILED", "bad")


@dataclass(slots=True)
class Headline:
    label: Span
    text: str
    facts: list[str] = field(default_factory=list[str])
    advice: str | None = None
    warnings: list[str] = field(default_factory=list[str])
    alarms: set[str] = field(default_factory=set[str])  # a name for each warning that rings the bell as it appears
    incident: Incident | None = None  # the error that it names, where that is not the first to fail a test
    best_fix: str | None = None  # the second line
    running: bool = False
    setting: str = ""  # the GPU and versions, where known

    @property
    def facts_line(self) -> str:
        """It wraps between the short facts, not within one."""
        return joined(*(unbroken(fact) if len(fact) < 36 else fact for fact in self.facts))

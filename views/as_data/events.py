"""The fields that all events share."""

from dataclasses import fields
from typing import Any

from ...analysis.causes import gist, name_of
from ...model.incidents import Incident
from ...model.place import Place

Json = dict[str, Any]


def place_data(place: Place) -> Json:
    return {"log": place.source, "line": place.line, "rank": place.rank}


def event_data(event: Any) -> Json:
    """A dataclass whose other fields are plain values. Its own `line`, if any, is in the user's code."""
    names = (field.name for field in fields(event) if field.name not in ("place", "incident"))
    values = {("code_line" if name == "line" else name): getattr(event, name) for name in names}
    return values | place_data(event.place)


def incident_data(incident: Incident) -> Json:
    frame = incident.user_frame
    return {
        "name": name_of(incident),
        "message": gist(incident),
        "chain": [raised.short_name for raised in incident.chain],
        "fate": incident.fate,
        "ended_process": incident.ended_process,
        "echo": incident.is_consequence,
        "user_frame": frame._asdict() if frame else None,
        **place_data(incident.cause_place),
    }

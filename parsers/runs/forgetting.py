"""Takes a log's earlier run out of the Run."""

from dataclasses import fields
from typing import Any, cast

from ...model.place import Place
from ...model.run import Run


def note_earlier_run(run: Run, source: int, next_run: int) -> None:
    """Keep what the headline says of the run that ends above this line."""
    failures = [error.place for error in run.incidents if error.fate == "fatal" and error.role != "ctrl-c"]
    failures += [suite.place for suite in run.suites if suite.ok is False or suite.failures]
    log = run.sources[source]
    log.run_starts.append(next_run)
    log.earlier_failures += [place.line for place in failures if place.source == source and place.line < next_run]


def forget_events(run: Run, source: int, before: int) -> None:
    """Drop whatever was printed above this line of the log, from every field that holds events or places."""

    def is_old(value: object) -> bool:
        place = _place_of(value)
        return place is not None and place.source == source and place.line < before

    # A view may still hold the old lists, so they are replaced and not changed.
    for owner in (run, run.health):
        for field in fields(owner):
            value = getattr(owner, field.name)
            if isinstance(value, list) and any(map(is_old, items := cast(list[Any], value))):
                setattr(owner, field.name, [item for item in items if not is_old(item)])
            elif isinstance(value, dict) and any(map(is_old, (entries := cast(dict[Any, Any], value)).values())):
                setattr(owner, field.name, {key: item for key, item in entries.items() if not is_old(item)})
            elif is_old(cast(object, value)):
                setattr(owner, field.name, None)


def forget_unplaced(run: Run) -> None:
    """These do not say which log they came from, so among several logs they stay."""
    if len(run.sources) == 1:
        run.settings, run.capability, run.elapsed_s, run.health.seconds = [], None, None, None


def _place_of(value: object) -> Place | None:
    """Of a place, an event, or a pair that holds a place."""
    members = cast(tuple[object, ...], value) if type(value) is tuple else (value, getattr(value, "place", None))
    return next((member for member in members if isinstance(member, Place)), None)

"""Compile health."""

from ...analysis.caches.misses import MissGroup, cache_misses
from ...analysis.compile_todo import Todo, compile_todo, distinct_notes
from ...analysis.start import StartupTime, start_of
from ...model.run import Run
from ..sheet.cells import ViewOptions
from .events import Json, event_data


def health_data(run: Run, options: ViewOptions) -> Json:
    return {
        "compile": {
            "todo": [_todo(item) for item in options.once(compile_todo, run.health)],
            "notes": [event_data(note) for note in distinct_notes(run.health)],
            "compilations": [event_data(compilation) for compilation in run.health.compilations],
            "caches": {name: dict(use.outcomes) for name, use in run.health.caches.items()},
            "cache_misses": [_miss(group) for group in options.once(cache_misses, run)],
            "start": _start(options.once(start_of, run)),
        }
    }


def _miss(group: MissGroup) -> Json:
    return {
        "kind": group.miss.kind,
        "why": group.why,
        "changes": [part._asdict() for part in group.miss.changes],
        "earlier_run": group.miss.earlier_run,
        "compiles": len(group.compiles),
        "seconds": group.seconds,
    }


def _start(start: StartupTime | None) -> Json | None:
    return start and {**start._asdict(), "phases": [phase._asdict() for phase in start.phases]}


def _todo(item: Todo) -> Json:
    first = item.notes[0]
    return {
        "kind": item.kind,
        "count": item.count,
        "seconds": item.seconds,
        "path": first.path,
        "code_line": first.line,
        "what": item.cause.what or None,
        "fix": item.cause.fix,
    }

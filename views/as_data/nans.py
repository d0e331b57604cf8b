"""Where a NaN began, for `report --json`."""

from ...analysis.nans import NanEvent, nan_events
from ...model.nans import BadValue
from ...model.run import Run
from ..sheet.cells import ViewOptions
from .events import Json


def nan_data(run: Run, options: ViewOptions) -> Json:
    events = list(map(_event, options.once(nan_events, run)))
    return {"nan_origin": events[0] if events else None, "other_nan_origins": events[1:]}


def _event(event: NanEvent) -> Json:
    origin = event.origin
    return {
        "step": origin.step,
        "rank": event.ranks[0] if event.ranks else None,
        "phase": origin.phase,
        **_bad_value(origin.start),
        "only_compiled": origin.only_compiled,
        "overflow": _bad_value(origin.overflow) if origin.overflow else None,
        "recovered": not event.lasts,
    }


def _bad_value(bad: BadValue) -> Json:
    frame = bad.frame
    return {
        "module": bad.module,
        "op": bad.op,
        "path": frame.path if frame else None,
        "code_line": frame.line if frame else None,
        "inputs": [{**tensor._asdict(), "shape": list(tensor.shape)} for tensor in bad.inputs],
    }

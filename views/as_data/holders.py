"""Who last held the memory of each process."""

from ...analysis.holders import explain, latest_censuses, reason_for, rises
from ...model.holders import Census, TensorGroup
from ...model.run import Run
from ..sheet.cells import ViewOptions
from .events import Json
from .kernels import refusals


def holders_data(run: Run, options: ViewOptions) -> Json:
    censuses = [_census(each, run) for each in latest_censuses(run) if options.rank in (None, each.rank)]
    return {"holders": {"censuses": censuses, "refusals": refusals(run, "memory")}}


def _census(census: Census, run: Run) -> Json:
    finding = explain(census, run)
    rates = {rise.holder: rise.size / rise.seconds for rise in rises(census, run)}
    return {
        "pid": census.process.pid,
        "rank": census.rank,
        "time": census.time,
        "device": census.device,
        "reason": reason_for(census, run),
        "complete": census.complete,
        "allocated": census.allocated,
        "peak": census.peak,
        "requested": census.requested,
        "during": census.during or None,
        "split": census.split,
        "finding": {"fact": finding.fact, "advice": finding.advice or None} if finding else None,
        "holders": [{**holder._asdict(), "bytes_per_s": rates.get(holder)} for holder in census.holders],
        "groups": [_group(group) for group in census.groups],
    }


def _group(group: TensorGroup) -> Json:
    return {**group._asdict(), "allocated_at": group.allocated_at._asdict() if group.allocated_at else None}

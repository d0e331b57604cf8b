"""Where each rank's time goes."""

from ...analysis.time.breakdown import Breakdown
from ...analysis.time.lines import line_times
from ...analysis.time.processes import RankTime, latest_close_look, rank_times
from ...model.run import Run
from ...model.time_samples import CloseLook
from ..sheet.cells import ViewOptions
from .events import Json
from .fixes import fixes_data
from .kernels import kernels_data, refusals

_MOST_LINES = 30


def time_data(run: Run, options: ViewOptions) -> Json:
    return {"time": _time(run, options), **kernels_data(run, options)}


def close_look_data(run: Run, options: ViewOptions) -> Json:
    return {"time": _time(run, options), **fixes_data(run, options)}


def _time(run: Run, options: ViewOptions) -> Json:
    ranks = [each for each in options.once(rank_times, run) if options.rank in (None, each.rank)]
    return {"ranks": [_rank(each, run) for each in ranks], "refusals": refusals(run, CloseLook.subject)}


def _rank(rank: RankTime, run: Run) -> Json:
    close_look = latest_close_look(run, rank.process)
    return {
        "pid": rank.process.pid,
        "rank": rank.rank,
        **_breakdown(rank.breakdown),
        "step_seconds": rank.step_s,
        "not_queried": rank.not_queried,
        "when_asked": _breakdown(close_look[1]) if close_look else None,
    }


def _breakdown(breakdown: Breakdown) -> Json:
    return {
        "seconds": breakdown.seconds,
        "steps": breakdown.steps or None,
        "step_seconds": breakdown.step_s,
        "gpu_idle_share": breakdown.gpu_idle,
        "activities": {name: seconds / breakdown.seconds for name, seconds in breakdown.seconds_by_activity().items()},
        "lines": [
            {
                "path": each.line.path if each.line else None,
                "code_line": each.line.line if each.line else None,
                "activity": each.activity,
                "share": each.share,
                "gpu_idle_share": each.idle_share,
            }
            for each in line_times(breakdown)[:_MOST_LINES]
        ],
    }

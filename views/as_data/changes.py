"""A diff."""

from ...analysis.diff import Diff
from ...analysis.diff.change import Change
from .events import Json, place_data


def diff_data(diff: Diff) -> Json:
    kernels = diff.kernels
    return {
        "worse": diff.worse,
        "incomplete": diff.incomplete,
        "speed": diff.answer.speed,
        "answer": diff.answer.text,
        "changes": [_change(change) for change in diff.changes],
        "unchanged": [_change(change) for change in diff.unchanged],
        "compared": kernels.compared,
        "only_before": kernels.only_before,
        "only_after": kernels.only_after,
        "median_ratio": kernels.median,
        "noise": {"limit": kernels.noise.limit, "runs": kernels.noise.runs},
    }


def _change(change: Change) -> Json:
    fields = {name: value for name, value in change._asdict().items() if name != "curves"}
    parted = change.curves.parted if change.curves else None
    return {**fields, "parted_at": parted, "place": change.place and place_data(change.place)}

"""Tuning that spoils a result, that never ends, or that could be shorter."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ...model.autotune import Tuning
from ...model.incidents import Frame
from ...model.run import Run
from ..steps.trainings import training_of
from ..tuning.matmuls import split_key
from ..tuning.payoff import needless_tuning
from ..tuning.shortlist import kernel_identity, shortlists
from ..units import counted, duration
from .fix import Fix

_WORTH_SAVING_S = 2.0
_MANY_KEYS = 8
_TOO_MANY_KEYS = 32  # even if no more come
_QUIET_GAPS = 5  # after so many of the usual gaps between searches with none, the keys have settled


class _ChangingKey(NamedTuple):
    name: str
    values: set[str]


def tuning_fixes(run: Run) -> Iterator[Fix]:
    kernels: dict[Hashable, list[Tuning]] = {}
    for search in run.tunings:
        if search.tuner == "triton":
            kernels.setdefault(kernel_identity(search), []).append(search)
    for identity, shortlist in shortlists(run).items():
        searches = kernels[identity]
        if rerun := next((search for search in searches if search.updates), None):
            yield _rerun_fix(rerun)
        if retuning := _retuning_fix(run, [each for each in searches if each.place.rank == searches[0].place.rank]):
            yield retuning
        elif (shortlist.seconds_saved or 0) >= _WORTH_SAVING_S and shortlist.timed:
            what = (
                f"{shortlist.kernel} is tuned with {shortlist.tried:,} configs, and {len(shortlist.configs):,} would do"
            )
            fix = "use the list that inductop shortlist prints, if these shapes are the ones that you run"
            yield _fix("shortlist", what, fix, searches[-1], shortlist.seconds_saved)
    for needless in needless_tuning(run.tables):
        if needless.seconds >= _WORTH_SAVING_S:
            fix = f"set {needless.setting}, and time the job both ways: a fused Triton kernel can still win"
            yield Fix("needless-tuning", needless.what, fix, seconds=needless.seconds)


def _rerun_fix(search: Tuning) -> Fix:
    names = [name for name, _ in search.updates]
    changes = " and ".join(f"{how} `{name}`" for name, how in search.updates)
    what = f"{search.kernel} {changes}, and tuning reruns it: each key's first call may be wrong"
    fix = f"give triton.autotune restore_value={names}"
    if all(how == "adds to" for _, how in search.updates):
        fix += f", or reset_to_zero={names} if it starts at zero"
    return _fix("tuning-reruns", what, fix, search, None)._replace(wrong_result=True)


def _retuning_fix(run: Run, searches: Sequence[Tuning]) -> Fix | None:
    key = _most_changing_key(searches)
    if key is None or len(key.values) < _MANY_KEYS or _is_sweep(run, searches):
        return None
    sizes = [int(value) for value in key.values if value.isdecimal()]
    if sizes and all(size.bit_count() <= 1 for size in sizes):
        return None  # already rounded
    has_settled = _has_settled(run, searches, sizes)
    if has_settled and len(key.values) < _TOO_MANY_KEYS:
        return None
    seconds = sum(search.seconds or 0 for search in searches) or None
    cost = f" in {duration(seconds)}" if seconds else ""
    what = f"{searches[0].kernel} is tuned again as {key.name} keeps changing: {counted(len(searches), 'time')}{cost}"
    fix = "drop it from triton.autotune's key, or key on a rounded value, such as triton.next_power_of_2 of it"
    span = _span_s(searches)
    share = min(1.0, seconds / span) if seconds and span and not has_settled else None
    return _fix("retuning", what, fix, searches[-1], seconds)._replace(share=share)


def _most_changing_key(searches: Sequence[Tuning]) -> _ChangingKey | None:
    values: dict[int, set[str]] = {}
    for search in searches:
        for position, value in enumerate(split_key(search.key)[0].split(", ")):
            values.setdefault(position, set()).add(value)
    if not values:
        return None
    position, names = max(values, key=lambda position: len(values[position])), searches[-1].key_names
    name = f"its key `{names[position]}`" if len(names) == len(values) else f"value {position + 1} of its key"
    return _ChangingKey(name, values[position])


def _is_sweep(run: Run, searches: Sequence[Tuning]) -> bool:
    """Tests and benchmarks try many sizes on purpose. A plain log must show steps, since it hides the benchmarks."""
    if run.suites or 2 * len(run.benchmarks) >= len(searches):
        return True
    return run.job is None and training_of(run) is None


def _has_settled(run: Run, searches: Sequence[Tuning], sizes: list[int]) -> bool:
    first, last = searches[0], searches[-1]
    lines_between = (last.place.line - first.place.line) / len(searches)
    if not lines_between and sizes and all(size % 16 == 0 for size in sizes):
        return True  # round sizes, all at once: the layers of a model
    lines_since = run.sources[last.place.source].lines - last.place.line
    if lines_since <= _QUIET_GAPS * lines_between:
        return False
    span, job = _span_s(searches), run.job
    if span and job and last.ended and (latest := job.ending or job.pulse):
        return latest.time - last.ended > span / 10  # a job that prints only as it ends
    return True


def _span_s(searches: Sequence[Tuning]) -> float | None:
    first, last = searches[0], searches[-1]
    return last.ended - first.ended + (first.seconds or 0) if first.ended and last.ended else None


def _fix(kind: str, what: str, fix: str, search: Tuning, seconds: float | None) -> Fix:
    frames = (Frame(*search.defined_at, search.kernel or ""),) if search.defined_at else ()
    return Fix(kind, what, fix, frames, seconds=seconds, place=search.place)

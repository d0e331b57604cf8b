"""What a profile of kernels says: time by kind, idle time, and how near the matmuls come to the card's peak."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..model.kernels import KernelTime, KernelUse, Profile
from ..model.run import Run
from .findings import Finding
from .kernel_kinds import Kind, kind_of, kind_of_use
from .tuning.cards import Card, Precision, card_of
from .tuning.matmuls import Matmul, matmul_of_shapes
from .tuning.throughput import MOST_CREDIBLE_SHARE, peak_at, precision_of

_TF32_KERNEL = re.compile(r"tf32|tensorop|s1688|nvjet", re.IGNORECASE)
_LONG_STEP_S = 0.5
_SOME_DENSE_WORK = 0.1
_NEAR_PEAK = 0.6  # large matmuls of NVIDIA's own reach 0.6 to 0.8 of the published figure


class MatmulWork(NamedTuple):
    """Of the matmuls whose shapes are known."""

    seconds: float
    flops: float
    seconds_at_peak: float | None  # None for a card whose peaks are not known

    @property
    def teraflops(self) -> float:
        return self.flops / self.seconds / 1e12

    @property
    def share_of_peak(self) -> float | None:
        part = self.seconds_at_peak / self.seconds if self.seconds_at_peak else None
        return part if part and part <= MOST_CREDIBLE_SHARE else None


def latest_profiles(run: Run) -> list[Profile]:
    """Those of the last request that brought any, by rank. A launcher's, in which nothing ran, is left out.

    One that fell between steps, as in a checkpoint, does not replace one of whole steps.
    """
    profiles = run.requests.answers(Profile)
    best = [profile for profile in profiles if profile.steps] or profiles
    latest = [profile for profile in profiles if profile.request == best[-1].request]
    if any(process.joined for process in run.requests.processes.values()):
        latest = [each for each in latest if each.kernels or each.rank is not None]
    useful = [each for each in latest if each.on_gpu] or [each for each in latest if each.kernels] or latest[:1]
    return sorted(
        useful, key=lambda each: (not each.steps, each.rank or 0, not each.kernels, each.process, each.device)
    )


def lacks_a_whole_step(profile: Profile, run: Run) -> bool:
    """The process had been taking steps, and this profile holds no whole one."""
    if profile.steps or profile.graph_launches:  # steps that a CUDA graph replays are not counted
        return False
    counted = run.counted_steps.get(profile.process)
    return counted is not None and any(count.time < profile.time for count in counted.counts)


def is_between_steps(profile: Profile, run: Run) -> bool:
    """It shows something other than the job's usual work. A part of a long step does show that, if it has matmuls."""
    if not lacks_a_whole_step(profile, run):
        return False
    return (profile.typical_step_s or 0) < _LONG_STEP_S or _dense_share(profile) < _SOME_DENSE_WORK


def _dense_share(profile: Profile) -> float:
    by_kind = seconds_by_kind(profile)
    return share(by_kind.get("matmul", 0) + by_kind.get("convolution", 0), profile.kernel_s)


def uses(profile: Profile) -> Iterator[tuple[KernelTime, KernelUse]]:
    """All of its time, by kernel and operator."""
    for kernel in profile.kernels:
        for use in kernel.uses:
            yield kernel, use
        calls = kernel.calls - sum(use.calls for use in kernel.uses)
        if calls > 0:
            yield kernel, KernelUse(calls, max(0, kernel.seconds - sum(use.seconds for use in kernel.uses)))


def seconds_by_kind(profile: Profile) -> dict[Kind, float]:
    """The longest first."""
    totals: dict[Kind, float] = {}
    for kernel, use in uses(profile):
        kind = kind_of_use(kernel, use)
        totals[kind] = totals.get(kind, 0) + use.seconds
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def share(seconds: float, profile_seconds: float) -> float:
    return seconds / profile_seconds if profile_seconds else 0


def idle_share(profile: Profile) -> float | None:
    """None where no kernel was seen, which may also mean that CUPTI could not trace them."""
    if not profile.kernels or profile.seconds <= 0:
        return None
    seconds = profile.seconds
    if profile.on_gpu and profile.steps and profile.typical_step_s:
        seconds = profile.steps * profile.typical_step_s  # the profiler makes the GPU wait, but no kernel slower
    return max(0.0, 1 - profile.busy_s / seconds)


def matmul_in(use: KernelUse) -> Matmul | None:
    tensors = use.tensors
    shapes = ", ".join("x".join(map(str, shape)) for shape, _ in tensors)
    dtypes = ", ".join(f"torch.{dtype}" for _, dtype in tensors)
    return matmul_of_shapes(use.op.removeprefix("aten::").removeprefix("_"), shapes, dtypes)


def precision_in(kernel: KernelTime, matmul: Matmul) -> Precision | None:
    precision = precision_of(matmul)
    return "tf32" if precision == "fp32" and _TF32_KERNEL.search(kernel.name) else precision


def matmul_work(timed: list[tuple[KernelTime, KernelUse]], card: Card | None) -> MatmulWork | None:
    seconds = flops = 0.0
    at_peak: list[float | None] = []
    for kernel, use in timed:
        if matmul := matmul_in(use):
            seconds += use.seconds
            flops += matmul.flops * use.op_calls
            peak = peak_at(precision_in(kernel, matmul), matmul, card) if card else None
            at_peak.append(matmul.flops * use.op_calls / (peak.teraflops * 1e12) if peak else None)
    if not (seconds and flops):
        return None
    return MatmulWork(seconds, flops, None if None in at_peak else sum(filter(None, at_peak)))


def all_matmul_work(profile: Profile, run: Run) -> MatmulWork | None:
    return matmul_work(list(uses(profile)), card_of(run) if profile.on_gpu else None)


def findings(profile: Profile, run: Run) -> list[Finding]:
    """What a GPU's profile says of where gains are not to be had. Those that are to be had are fixes."""
    if not (profile.kernels and profile.on_gpu) or is_between_steps(profile, run):
        return []
    found: list[Finding] = []
    total, by_kind = profile.kernel_s, seconds_by_kind(profile)
    dense = _dense_share(profile)
    work = all_matmul_work(profile, run)
    of_peak = work.share_of_peak if work else None
    matmul_s = sum(kernel.seconds for kernel in profile.kernels if kind_of(kernel.name) == "matmul")
    if work and of_peak and of_peak >= _NEAR_PEAK and work.seconds >= 0.9 * matmul_s:
        fact = f"the matmuls, {share(matmul_s, total):.0%} of GPU time, are near the card's peak for their precision"
        found.append(Finding(fact, "other kernels for them can gain little"))
    elif run.tables and dense < 0.25:
        fact = f"the matmuls and convolutions that Inductor tunes are only {dense:.0%} of GPU time"
        found.append(Finding(fact, "more autotuning can gain little here"))
    if (communication := share(by_kind.get("communication", 0), total)) >= 0.25:
        fact = f"communication is {communication:.0%} of GPU time, with any wait for a slower rank"
        found.append(Finding(fact, "if one rank holds the others up, Fixes names it"))
    return found

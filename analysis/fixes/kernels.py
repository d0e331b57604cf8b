"""Fixes for a busy GPU: with their gains from a profile, and without from what the probe saw of the job's setup."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...model.incidents import Frame
from ...model.kernels import KernelTime, KernelUse, Profile, Setup
from ...model.run import Run
from ..kernel_kinds import kind_of, kind_of_use
from ..kernels import is_between_steps, latest_profiles, matmul_in, precision_in, uses
from ..tuning.cards import Card, Precision, card_of
from .fix import Fix

Timed = list[tuple[KernelTime, KernelUse]]

_LEAST_GAIN = 0.05
_LAUNCH_S = 10e-6  # what eager torch needs for each kernel, which no faster kernel saves
# The part of its time that a kernel keeps after the fix. docs/reference/kernels.md says where each figure is from.
_KEPT_IN_BF16_BY_TF32 = 0.5
_KEPT_IN_BF16_ON_UNKNOWN_CARD = 0.5
_KEPT_IN_BF16_BY_ATTENTION = 0.2
_KEPT_BY_FUSED_OPTIMIZER = {"Adam": 7 / 20, "AdamW": 7 / 20, "SGD": 5 / 8}  # passes over the parameters
_KEPT_BY_COMPILING = 0.55
_FUSED_ATTENTION_TO_BMM: dict[Precision | None, float] = {"bf16": 0.55, "fp16": 0.55, "fp32": 1.7, "tf32": 3}
_LARGEST_HEAD = 256
_MUCH_ELEMENTWISE = 0.4  # of all kernels' time

_SOFTMAX = re.compile(r"(?<!log_)softmax", re.IGNORECASE)
_TORCHS_OWN = re.compile(r"at::native|at_cuda_detail|softmax_warp|cudnn::bn_")
_CHANGES_NUMBERS = "this changes the numbers"


class _Saving(NamedTuple):
    kind: str
    timed: Timed  # the kernels that it concerns
    seconds: float  # of theirs
    launches: float = 0


def kernel_fixes(run: Run) -> Iterable[Fix]:
    profile = next((each for each in latest_profiles(run) if each.on_gpu and each.kernels), None)
    if profile is None or is_between_steps(profile, run):
        return _unmeasured_fixes(run)
    unmeasured = [] if profile.steps else [fix for fix in _unmeasured_fixes(run) if fix.kind == "optimizer"]
    return [*profile_fixes(profile, run), *unmeasured]


def profile_fixes(profile: Profile, run: Run) -> list[Fix]:
    if not profile.on_gpu or is_between_steps(profile, run):
        return []
    setup, card = run.setups.get(profile.process, Setup()), card_of(run)
    covered_s, steady_s = _running_time(profile, run)
    floor_s = 0 if profile.graph_launches else _LAUNCH_S
    launches = sum(kernel.calls for kernel in profile.kernels)
    fixes: list[Fix] = []
    for saving in _savings(profile, setup, card):
        saved_s = min(saving.seconds, covered_s - (launches - saving.launches) * floor_s)
        if (share := min(saved_s / covered_s, 0.99)) >= _LEAST_GAIN:
            part = sum(use.seconds for _, use in saving.timed) / profile.kernel_s
            what, fix = _wording(saving, f"{part:.0%} of GPU time", setup, card)
            frames = setup.optimizer_frames if saving.kind == "optimizer" else _frames(saving)
            fixes.append(Fix(saving.kind, what, fix, frames, share=share, seconds=steady_s and share * steady_s))
    return fixes


def _running_time(profile: Profile, run: Run) -> tuple[float, float | None]:
    """What the profile's steps take on average, stalls included; and the steady time so far."""
    counted, request = run.counted_steps.get(profile.process), run.requests.by_id[profile.request]
    if not (profile.steps and counted and counted.steady_from):
        return profile.seconds, None
    first = counted.steady_from
    later = [count for count in counted.counts if count.steps > first.steps]
    if not later:
        return profile.seconds, None
    # The profile's own pause would count in a short run.
    last = next((count for count in reversed(later) if count.time < request.time), later[-1])
    step_s = (last.time - first.time) / (last.steps - first.steps)
    return max(profile.busy_s, profile.steps * step_s), later[-1].time - first.time


def _savings(profile: Profile, setup: Setup, card: Card | None) -> Iterator[_Saving]:
    timed = list(uses(profile))
    attention = _attention(timed)
    yield _float32(timed, card)
    yield attention
    if profile.steps and setup.can_fuse and not setup.fused:
        yield _optimizer(timed, setup)
    in_attention = {id(use) for _, use in attention.timed}
    elementwise = [each for each in timed if _is_elementwise(*each) and id(each[1]) not in in_attention]
    is_compiled = any(kind_of(kernel.name) == "fused" for kernel in profile.kernels)
    if _seconds(elementwise) >= _MUCH_ELEMENTWISE * profile.kernel_s:
        launches = sum(use.calls for _, use in elementwise)
        saved = 1 - _KEPT_BY_COMPILING
        yield _Saving(
            "partly-compiled" if is_compiled else "not-compiled",
            elementwise,
            _seconds(elementwise) * saved,
            launches * saved,
        )


def _seconds(timed: Timed) -> float:
    return sum(use.seconds for _, use in timed)


def _float32(timed: Timed, card: Card | None) -> _Saving:
    """A matmul is taken to reach the same share of the card's peak in either precision."""
    found: Timed = []
    saved_s = 0.0
    for kernel, use in timed:
        kind, matmul = kind_of(kernel.name), matmul_in(use)
        if use.in_optimizer or not use.tensors or use.tensors[0][1] != "float32":
            continue
        if matmul and precision_in(kernel, matmul) == "fp32":
            kept = _kept_in_16_bits(matmul.flops, matmul.traffic or 0, card)
        elif matmul or kind == "convolution":
            kept = _KEPT_IN_BF16_BY_TF32
        elif kind == "attention":
            kept = _KEPT_IN_BF16_BY_ATTENTION
        else:
            continue
        found.append((kernel, use))
        saved_s += use.seconds * (1 - kept)
    dtypes = {use.tensors[0][1] for _, use in timed if matmul_in(use) and not use.in_optimizer}
    return _Saving("partly-float32" if dtypes & {"bfloat16", "float16"} else "float32", found, saved_s)


def _kept_in_16_bits(flops: int, traffic: int, card: Card | None) -> float:
    if card is None or not flops:
        return _KEPT_IN_BF16_ON_UNKNOWN_CARD
    moving_s = traffic / (card.gigabytes_a_second * 1e9)
    before_s, after_s = (flops / (card.teraflops[precision] * 1e12) for precision in ("fp32", "fp16"))
    return max(after_s, moving_s / 2) / max(before_s, moving_s)


def _attention(timed: Timed) -> _Saving:
    """All that makes, reads or changes a matrix of scores."""
    products = {use.tensors[0][0] + use.tensors[1][0][-1:] for _, use in timed if _is_bmm(use)}  # batch, M, K and N
    scores = {(batch, m, n) for batch, m, _, n in products if any(other[:3] == (batch, m, n) for other in products)}
    softmaxes = [(kernel, use) for kernel, use in timed if _SOFTMAX.search(use.op + kernel.name[:200])]
    seen = {_as_batch(use.tensors[0][0]) for _, use in softmaxes if use.tensors} & scores
    # A compiled softmax has no shapes. Scores are then known by theirs, which a mixture of experts' bmms do not have.
    compiled = [(kernel, use) for kernel, use in softmaxes if kernel.name.startswith("triton_")]
    square = {(batch, m, n) for batch, m, k, n in products if m == n and k < n and k <= _LARGEST_HEAD}
    scores = seen | (scores & square) if compiled else seen

    def is_part(use: KernelUse) -> bool:
        shapes = [_as_batch(shape) for shape, _ in use.tensors]
        if _is_bmm(use):
            shapes.append((*shapes[0][:2], shapes[1][2]))
        return any(shape in scores or (shape[0], shape[2], shape[1]) in scores for shape in shapes)

    found = [(kernel, use) for kernel, use in timed if kind_of(kernel.name) != "fused" and is_part(use)]
    found += compiled if scores else []
    rest = [(kernel, use) for kernel, use in found if not _is_bmm(use)]
    fused_s = sum(
        use.seconds * _FUSED_ATTENTION_TO_BMM.get(precision_in(kernel, matmul), 1)
        for kernel, use in found
        if (matmul := matmul_in(use))
    )
    return _Saving("attention", found, _seconds(found) - fused_s, sum(use.calls for _, use in rest))


def _is_bmm(use: KernelUse) -> bool:
    return use.op == "aten::bmm" and [len(shape) for shape, _ in use.tensors[:2]] == [3, 3]


def _as_batch(shape: tuple[int, ...]) -> tuple[int, ...]:
    """As bmm sees it."""
    return (math.prod(shape[:-2]), *shape[-2:]) if len(shape) >= 3 else (0, 0, 0)


def _optimizer(timed: Timed, setup: Setup) -> _Saving:
    """Kernels of a compiled optimizer are fused already."""
    found = [each for each in timed if each[1].in_optimizer and _TORCHS_OWN.search(each[0].name)]
    saved_s = _seconds(found) * (1 - _KEPT_BY_FUSED_OPTIMIZER.get(setup.optimizer, 1))
    return _Saving("optimizer", found, saved_s, sum(use.calls for _, use in found))


def _is_elementwise(kernel: KernelTime, use: KernelUse) -> bool:
    """One of torch's own kernels, in the model's forward or backward pass. Other libraries' are fused by hand."""
    return bool(use.op and kind_of_use(kernel, use) in ("other", "copy") and _TORCHS_OWN.search(kernel.name))


def _frames(saving: _Saving) -> tuple[Frame, ...]:
    """Some fixes are made round the whole model's call, and the others where the kernels are launched."""
    seconds: dict[tuple[Frame, ...], float] = {}
    for _, use in saving.timed:
        for stack in use.stacks[:1]:
            seconds[stack] = seconds.get(stack, 0) + use.seconds
    longest = max(seconds, key=seconds.__getitem__, default=())
    return _call_of_model(longest) if saving.kind in ("float32", "not-compiled") else longest


def _call_of_model(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    inside = next((index for index, frame in enumerate(frames) if frame.function == "forward"), len(frames))
    return frames[:inside]


def _wording(saving: _Saving, part: str, setup: Setup, card: Card | None) -> tuple[str, str]:
    frames = _frames(saving)
    if saving.kind == "float32":
        return f"matmuls and their like run in float32, and take {part}", _lower_precision(frames, card)
    if saving.kind == "partly-float32":
        what = f"some matmuls or their like still run in float32, and take {part}"
        return what, f"give them 16-bit inputs, as the others have; {_CHANGES_NUMBERS}"
    if saving.kind == "attention":
        if any("scaled_dot_product" in use.within for _, use in saving.timed):
            what = f"scaled_dot_product_attention falls back on bmm and softmax: {part}"
            return what, "see why: call it under torch.nn.attention.sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION)"
        return f"attention is built from bmm and softmax, and takes {part}", _fused_attention(frames)
    if saving.kind == "optimizer":
        return f"{setup.optimizer} is not fused, and takes {part}", _fused_optimizer(setup)
    if saving.kind == "partly-compiled":
        return f"elementwise kernels outside compiled code take {part}", "compile that code too, such as the loss"
    what = f"elementwise kernels that are not compiled take {part}"
    how = "set torch_compile=True" if _is_under_trainer(frames) else "wrap the model in torch.compile"
    return what, f"{how}; compiling takes a while at the start, and rounding changes a little"


def _unmeasured_fixes(run: Run) -> Iterator[Fix]:
    if not (run.job and run.job.allocators):  # on a CPU these gain little or nothing
        return
    setup = next(iter(run.setups.values()), Setup())
    measure = "" if run.job.ending or run.requests.answers(Profile) else ". p measures the gain"
    if setup.float32_layers >= 2 and not setup.lower_precision_layers:
        frames = _call_of_model(setup.float32_frames)
        yield Fix(
            "float32", "the linear layers run in float32", _lower_precision(frames, card_of(run)) + measure, frames
        )
    if frames := setup.eager_attention_frames:
        yield Fix("attention", "attention is built from bmm and softmax", _fused_attention(frames) + measure, frames)
    if setup.one_at_a_time and setup.can_fuse:
        what = f"{setup.optimizer} updates one tensor at a time"
        yield Fix("optimizer", what, _fused_optimizer(setup) + measure, setup.optimizer_frames)


def _lower_precision(frames: tuple[Frame, ...], card: Card | None) -> str:
    has_bf16 = card is None or "bf16" in card.teraflops
    if _is_under_trainer(frames):
        how = f"set {'bf16' if has_bf16 else 'fp16'}=True in TrainingArguments"
    elif any(re.search(r"/(pytorch_)?lightning/", frame.path) for frame in frames):
        how = f'give the Trainer precision="{"bf16" if has_bf16 else "16"}-mixed"'
    elif has_bf16:
        how = 'run the model under torch.autocast("cuda", torch.bfloat16)'
    else:
        how = 'run the model under torch.autocast("cuda", torch.float16), with a GradScaler'
    return f"{how}; {_CHANGES_NUMBERS}"


def _fused_attention(frames: tuple[Frame, ...]) -> str:
    if any("/transformers/models/" in frame.path for frame in frames):
        return 'load the model with attn_implementation="sdpa"; rounding changes a little'
    return "use F.scaled_dot_product_attention; rounding changes a little"


def _fused_optimizer(setup: Setup) -> str:
    if setup.optimizer == "AdamW" and _is_under_trainer(setup.optimizer_frames):
        return 'set optim="adamw_torch_fused" in TrainingArguments'
    return f"pass fused=True to {setup.optimizer}" + (", in place of foreach=False" if setup.one_at_a_time else "")


def _is_under_trainer(frames: tuple[Frame, ...]) -> bool:
    return any(frame.path.endswith("/transformers/trainer.py") for frame in frames)

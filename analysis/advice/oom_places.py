"""Out-of-memory errors that a smaller batch would not cure, known by where they happened."""

import re
from typing import Literal, NamedTuple

from ...model.incidents import Incident
from ...model.memory import Oom
from ...model.run import Run
from ...model.suites import Failure

PlaceCause = Literal["loading a checkpoint", "gathered predictions", "unfused attention", "the model's size"]


class OomPlace(NamedTuple):
    frames: str  # a pattern for the stack, which has a line `path function: code` for each frame
    cause: PlaceCause
    evidence: str
    advice: str


# The first that matches is taken.
OOM_PLACES = (
    OomPlace(
        r"torch/serialization\.py |\btorch\.load\(.*\Z",
        "loading a checkpoint",
        "torch.load puts tensors on the GPU that they were saved from, beside the model's own",
        'pass torch.load map_location="cpu"; load_state_dict then copies them in place',
    ),
    OomPlace(
        r"safetensors/torch\.py load_file:.*\Z",
        "loading a checkpoint",
        "load_file put the whole checkpoint on the GPU, beside the model's own weights",
        'pass load_file device="cpu"; load_state_dict then copies them in place',
    ),
    OomPlace(
        r"flex_attention\.py (?:sdpa_dense|_?math_attention)",
        "unfused attention",
        "uncompiled flex_attention builds the whole matrix of scores",
        "call torch.compile(flex_attention), which never builds it",
    ),
    OomPlace(
        r"(?s) (?:evaluation|prediction)_loop:.* (?:nested_concat|\w*gather\w*|\w*pad_across_processes):",
        "gathered predictions",
        "the evaluation keeps every batch's logits on the GPU",
        "reduce the logits with preprocess_logits_for_metrics, or move them off the GPU with eval_accumulation_steps=1",
    ),
    OomPlace(
        r"\b(?:cat|concat|v?stack)\(\W*\w*(?:all_(?:logits|preds|predictions|outputs)|(?:logits|preds)_list).*\Z",
        "gathered predictions",
        "every batch's predictions are kept on the GPU",
        "move each batch's predictions to the CPU, or reduce them to the metric as they come",
    ),
    OomPlace(
        r"torch/nn/modules/module\.py _apply:| (?:from_pretrained|create_weights):",
        "the model's size",
        "the weights themselves did not fit, before any batch",
        "load them in bfloat16 or quantized, or spread them over several GPUs",
    ),
    OomPlace(
        r"torch/optim/\w+\.py _init_group:",
        "the model's size",
        "the optimizer's state did not fit beside the weights and their gradients",
        "train fewer parameters, use an 8-bit optimizer, or shard its state over several GPUs",
    ),
)


def place_of(oom: Oom) -> OomPlace | None:
    cause = oom.incident.cause if oom.incident else None
    if cause is None:
        return None
    stack = "\n".join(f"{frame.path} {frame.function}: {frame.code}" for frame in cause.frames).replace("\\", "/")
    return next((place for place in OOM_PLACES if re.search(place.frames, stack)), None)


def failed_test_before(oom: Oom, run: Run) -> Failure | None:
    """The test whose traceback may keep the tensors that fill the card: the one that began a row of failures."""
    if oom.fate != "test" or not (oom.total and oom.allocated and oom.requested):
        return None
    if oom.requested > oom.total or oom.allocated * 2 < oom.total:
        return None
    for suite in run.suites:
        index = next((i for i, failure in enumerate(suite.failures) if failure.incident is oom.incident), None)
        if index is not None:
            earlier = [failure for failure in suite.failures[:index] if failure.worker == suite.failures[index].worker]
            others = (failure for failure in reversed(earlier) if not _is_oom(failure.incident))
            return next(others, earlier[0] if earlier else None)
    return None


def _is_oom(incident: Incident | None) -> bool:
    return incident is not None and incident.cause is not None and "out of memory" in incident.cause.message

"""What the name before a number means. Names are judged by their words, so that no framework need be known."""

import re
from functools import lru_cache

from ...model.steps import Figure, FigureKind, Phase, ResultKind


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"(?i:(?:train|valid|val|eval|test|dev)(?=loss))|[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+")
# Not part of a path, a file's name or an identifier.
_LONE_WORD = re.compile(r"(?<![\w./@-])(?<![Ss]td )[A-Za-z]+(?![\w/-]|\.\w)")

_TRAINING = _words("train training trn tr finetune finetuning pretrain pretraining")
_VALIDATION = _words(
    "val valid validation validate validating eval evaluation evaluate evaluating test testing sanity dev cv holdout "
    "heldout vloss evaluated validated"
)
_OTHER_WORK = _words(
    "loading downloading download fetching map filter tokenizing saving writing processed processing generating "
    "generation generate sampling decode decoding prefill denoising warmup benchmark "
    "capturing calibrating calibration rollout scanning caching extracting packing preparing converting reading "
    "loaded resumed resuming restored latency"
)
_INFERENCE = _words("infer inferring inference predict predicting")
# A name starts after the last of these: they join a sentence, or end a logger's prefix.
_BREAKS = _words("info debug warning notice at with and is was the from to after for until of on by than")

_COUNTERS = {
    **dict.fromkeys(("step", "steps", "update", "updates"), "step"),
    **dict.fromkeys(("iter", "iters", "iteration", "iterations", "itr", "it", "episode", "round"), "iter"),
    **dict.fromkeys(("batch", "minibatch"), "batch"),
    **dict.fromkeys(("epoch", "ep"), "epoch"),
}
_COUNTER_QUALIFIERS = _TRAINING | _VALIDATION | _words("global cur current opt optim optimizer trainer idx id")
_NOT_COUNTING = _words(
    "per each max total warmup every skipped nan accumulation accum best last micro num number start save decay logging"
)

_TOTALS: dict[str, FigureKind] = {
    "steps": "total steps",
    "iters": "total steps",
    "iterations": "total steps",
    "epochs": "total epochs",
}
_TOTAL_QUALIFIERS = _TRAINING | _words("max total num n nb number of optimization")

_NOT_FIGURES = _words("pid rank local_rank line v_num seed port eta ip device gpu cuda node worker")
_LOSS_QUALIFIERS = _TRAINING | _words(
    "loss losses step batch iter epoch reduced lm total avg average mean running smooth smoothed ema cur current value "
    "metrics global whole overall full sum"
)
_NOT_A_LOSS = _words(
    "scale scaler scaling weight weights coef coeff lambda best min max lowest ppl std var ratio diff delta change "
    "type fn every time threshold tokens count final initial previous prev"
)
_LEARNING = _words("lr learning acc acc1 acc5 accuracy reward rewards ppl perplexity mfu psnr")
_STEP_WORDS = _words("step steps iter iters iteration iterations it batch batches update updates")
_TIME_WORDS = _words("time timing took dt duration elapsed runtime wall")
_NOT_A_STEP_TIME = _words("data load loading forward backward fwd bwd optimizer optim eta remaining left")
_OF_A_WHOLE_STEP = (
    _STEP_WORDS
    | _TIME_WORDS
    | _TRAINING
    | _words("per avg average mean last total global perf current cur median cost this each one timer times e2e")
)
_PER_SECOND = _words("s sec second")
_MEMORY = _words("mem memory vram allocated reserved")
_NOT_GPU_MEMORY = _words("cpu host ram rss shared free avail available total capacity inactive retries")

_SCORES = _words(
    "acc accuracy f1 auc auroc auprc iou miou dice dsc psnr ssim lpips fid bleu rouge rougel meteor cider wer cer "
    "map ap recall precision ndcg mrr ppl perplexity bpb loss mse rmse mae r2 reward return score success "
    "correct correctness passed compiled speedup top em match pass error err diff pearson spearman win"
)
_SPEEDS = _words("throughput latency fps qps tps tflops gflops bandwidth ttft tpot itl speed")
_SETTING_UP = _words("loading downloading download fetching saving init clock data device")
_SETTINGS = _NOT_FIGURES | _words(
    "lr learning decay dropout momentum eps epsilon beta betas alpha gamma lambda temperature ratio version python "
    "torch pytorch transformers driver epoch epochs step steps iter iteration size clip scale weight coef threshold "
    "warmup factor prob flos stderr progress timeout utilization id p smoothing params "
    "parameters norm"
)

_SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "min": 60.0}
_MULTIPLES = {"k": 1e3, "m": 1e6, "g": 1e9}
_BYTES = {f"{letter}{rest}": 1024.0**power for power, letter in enumerate("kmgt", 1) for rest in ("", "b", "ib")}


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """`train/CrossEntropyLoss` is train, cross, entropy, loss."""
    return tuple(word.lower() for word in _WORD.findall(name))


def phase_in(text: str) -> Phase | None:
    """What the job is doing, by the last word of this text that names a phase."""
    words = [word.lower() for word in _LONE_WORD.findall(text)]
    if "fold" in words:  # cross-validation trains
        words = [word for word in words if word != "cv"]
    phase_words = [word for word in words if word in _TRAINING or word in _VALIDATION or word in _INFERENCE]
    if phase_words and phase_words[-1] not in _TRAINING:
        return "validation"
    if not _OTHER_WORK.isdisjoint(words):  # even in `Loading train data`
        return "other"
    return "training" if phase_words else None


def is_validation(name: str) -> bool:
    return not _VALIDATION.isdisjoint(words_of(name))


def is_training(name: str) -> bool:
    return not _TRAINING.isdisjoint(words_of(name))


def own_name(phrase: str) -> str:
    """The end of a phrase that names its number: `loss` in `finished with loss`. Empty for `improved from`."""
    words = phrase.split(" ")
    if words[0].lower() == "number":
        return phrase
    breaks = [at for at, word in enumerate(words) if word.lower() in _BREAKS]
    if words[-1].lower() == "loss":  # what is numbered before it is a label, unlike in `top5 accuracy`
        breaks += [at for at, word in enumerate(words) if word[-2:].isdigit()]
    return " ".join(words[max(breaks) + 1 :]) if breaks else phrase


def counter_named(phrase: str) -> str | None:
    """What the number after this phrase counts, if anything: "step", "iter", "batch" or "epoch"."""
    *before, last = phrase.split(" ")
    if before and (before[-1].lower() in _NOT_COUNTING or (before[0].lower(), last) == ("total", "steps")):
        return None
    if last.endswith("num_updates"):
        return "step"
    words = [word for word in words_of(last) if word not in _COUNTER_QUALIFIERS]
    return _COUNTERS.get(words[0]) if len(words) == 1 else None


def is_in_sentence(phrase: str) -> bool:
    """Whether a counter is only mentioned, as in `saved at step`."""
    words = phrase.lower().split(" ")
    return len(words) > 1 and words[-2] in _BREAKS - {"info", "debug", "warning", "notice"}


@lru_cache(maxsize=4096)
def figure_named(name: str, unit: str, *, validation: bool) -> tuple[Figure, float] | None:
    """The figure, and the factor that converts its values. `unit` is what was printed beside the name or the number."""
    if name.lower() in _NOT_FIGURES or re.search(r"\.py\b|\b(?:rank|pid)$", name, re.IGNORECASE):
        return None
    words, unit = words_of(name), unit.lower()
    kind = _kind(words, unit, is_ratio="/" in name or "per" in words)
    if kind in ("step time", "elapsed", "time"):
        unit = unit.partition("/")[0] or next((word for word in words if word in _SECONDS), "")
        return Figure(name, kind, "s" if unit in _SECONDS else "", validation), _SECONDS.get(unit, 1.0)
    if kind == "memory":
        unit = unit or next((word for word in words if word in _BYTES), "")
        if unit in _BYTES:
            return Figure(name, kind, "B", validation), _BYTES[unit]
        kind = "other"
    if unit == "%":
        return Figure(name, kind, "%", validation), 1.0
    if unit in _MULTIPLES:
        return Figure(name, kind, "", validation), _MULTIPLES[unit]
    if unit in _SECONDS or unit in _BYTES:
        name = f"{name} ({unit})"
    return Figure(name, kind, "", validation), 1.0


def is_measure(name: str) -> bool:
    """Whether the name is that of something that a job would measure."""
    return result_kind(name, "") != "other"


def is_setting_up(text: str) -> bool:
    return not _SETTING_UP.isdisjoint(words_of(text))


def is_setting(name: str) -> bool:
    """Or the time that setting up took. Neither is a result."""
    words = words_of(name)
    if not words or is_setting_up(name) or (words[-1] in _SETTINGS and words[-1] not in _STEP_WORDS):
        return True
    return not is_measure(name) and not _SETTINGS.isdisjoint(words)


@lru_cache(maxsize=4096)
def result_kind(name: str, value: str) -> ResultKind:
    """`value` is as printed, with its unit."""
    whole_words = re.findall(r"[a-z]+\d?", name.lower())
    spelt = {*words_of(name), *whole_words}
    has = spelt | {word.rstrip("0123456789") for word in spelt}
    if has & _SPEEDS or "/s" in value or ("per" in has and has & _PER_SECOND) or name.endswith(("/s", "/s)")):
        return "speed"
    if has & _MEMORY or re.search("[KMGT]i?B$", value):
        return "memory"
    if value.endswith(("ms", "us", "µs")) or "ms" in has or "us" in whole_words:  # unlike `GPUs`
        return "speed"
    if has & _TIME_WORDS:
        return "duration"
    return "score" if has & _SCORES else "other"


def _kind(words: tuple[str, ...], unit: str, *, is_ratio: bool) -> FigureKind:
    has = frozenset(words)
    if words in (("xent",), ("nll",)) or words[-2:] == ("value", "loss"):  # unlike `loss value`
        return "loss term"
    if any(word.rstrip("0123456789").endswith(("loss", "losses")) for word in words):
        return _loss_kind(has, unit)
    if len(words) > 1 and words[0] == "l" and not unit:  # `l_pix`, `L_adv`
        return "loss term"
    if words in (("norm",), ("gnorm",), ("gn",)) or (has & {"grad", "gradient"} and "norm" in has) or "gradnorm" in has:
        return "other" if has & {"max", "clip", "threshold"} else "gradient norm"
    if words and words[-1] in _TOTALS and _TOTAL_QUALIFIERS.issuperset(words[:-1]) and not (is_ratio or unit):
        return _TOTALS[words[-1]]
    if "skipped" in has:
        return "skipped"
    if has & _MEMORY:
        return "other" if has & _NOT_GPU_MEMORY else "memory"
    if has & _LEARNING:
        return "learning"
    return _time_kind(words, unit, is_ratio=is_ratio)


def _loss_kind(has: frozenset[str], unit: str) -> FigureKind:
    if "scale" in has:
        return "loss scale"
    if has & _NOT_A_LOSS or unit:
        return "other"
    return "loss" if has <= _LOSS_QUALIFIERS | _VALIDATION else "loss term"


def _time_kind(words: tuple[str, ...], unit: str, *, is_ratio: bool) -> FigureKind:
    has = frozenset(words)
    words = tuple(word for word in words if word not in _TRAINING and word not in ("per", "throughput"))
    if len(words) == 2 and words[0] in _STEP_WORDS and words[1] in _PER_SECOND:
        return "step rate" if is_ratio else "other"  # `update_s` is in seconds, and may be those of a part
    if len(words) == 2 and words[0] in _SECONDS and words[1] in _STEP_WORDS:
        return "step time"
    if words[:1] == ("min",):  # a minimum, not minutes
        return "other"
    if has & _NOT_A_STEP_TIME or not (has & _TIME_WORDS or (has & _STEP_WORDS and unit in _SECONDS)):
        return "other"
    if has & _STEP_WORDS and not has <= _OF_A_WHOLE_STEP | _SECONDS.keys():  # `timing_s/update_actor`
        return "other"
    if has & {"update", "updates"} and "per" not in has:  # the optimizer's part of a step
        return "other"
    if has & _STEP_WORDS or "dt" in has or unit.partition("/")[2] in _STEP_WORDS:
        return "step time"
    if has & {"elapsed", "wall", "total", "runtime"} or has & _TRAINING:
        return "elapsed"
    return "time" if has <= _TIME_WORDS | _SECONDS.keys() else "other"

"""The searches of `@triton.autotune` kernels, with every config's time, and the configs that did not fit."""

from __future__ import annotations

import os
import sys

from .. import load
from ..hooks import caller_variable, observe, safely
from ..records import begin, emit_beside_log, finite
from ..system import get_ident, time
from .compile_phases import timing_as

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..hooks import After

    Trial = tuple[Any, Any, dict[str, Any]]  # a config, its timing, and what its first launch showed

_DETAILS = "details of Triton's configs"


def watch(subject: str, autotuner: Any) -> None:
    searches: dict[int, tuple[float, list[Trial]]] = {}  # under way, by autotuner
    shortages: dict[int, dict[str, Any]] = {}  # by thread, the latest resource error: Triton swallows them

    def benchmarking(tuner: Any, /, *_: Any, config: Any, **__: Any) -> After:
        key, configs = caller_variable("run", "key"), list(caller_variable("run", "pruned_configs"))
        if config is configs[0]:
            searches[id(tuner)] = time(), []
        started, trials = searches[id(tuner)]
        end = begin("tuning", f"{tuner.base_fn.__name__}, config {len(trials) + 1} of {len(configs)}")
        shortages.pop(get_ident(), None)
        details: dict[str, Any] = {}
        stop_observing = safely(_DETAILS, _observe_first_launch, tuner.fn, details)

        def benchmarked(timing: Any) -> None:
            if stop_observing:
                stop_observing()
            end(None)
            shortage = shortages.pop(get_ident(), None)
            if shortage and timing is not None and _median(timing) is None:
                printed = _is_printing(autotuner)
                kernel = tuner.base_fn.__name__
                emit_beside_log("unfit", kernel=kernel, config=str(config), printed=printed, **shortage)
                if shortage["resource"] == "shared memory":
                    details["shared"] = shortage["required"]
            trials.append((config, timing, details))
            if timing is not None and len(trials) == len(configs):
                _report(tuner, key, trials, time() - started)

        return benchmarked

    def running_short(_: Any, required: int, limit: int, name: str) -> None:
        shortages[get_ident()] = {"resource": name, "required": required, "limit": limit}

    def checking_disk(tuner: Any, key: Any, configs: Any, *_: Any) -> After:
        def checked(hit: Any) -> None:
            if hit:  # the cached configs come in the same order, but JSON has made lists of their tuples
                timings = list(tuner.configs_timings.values())
                own = configs if len(configs) == len(timings) else tuner.configs_timings
                _report(tuner, key, [(config, timings[index], {}) for index, config in enumerate(own)], None)

        return checked

    observe(subject, autotuner.Autotuner, "_bench", benchmarking)
    observe(subject, autotuner.Autotuner, "_bench", timing_as("triton_tuning"))
    observe(subject, autotuner.OutOfResources, "__init__", running_short)
    if hasattr(autotuner.Autotuner, "check_disk_cache"):
        observe(subject, autotuner.Autotuner, "check_disk_cache", checking_disk)


def _observe_first_launch(function: Any, details: dict[str, Any]) -> Callable[[], None] | None:
    """A benchmark's first launch compiles the kernel, and is not timed. The hook is gone before the second."""
    attributes: dict[str, Any] = function.__dict__
    if "run" in attributes:
        return None  # somebody else's hook, which is left alone

    def stop() -> None:
        attributes.pop("run", None)

    def launching(*_: Any, **__: Any) -> After:
        stop()
        return launched

    def launched(kernel: Any) -> None:
        if kernel is None:
            details["failure"] = failure_in_flight()
        else:
            details["registers"], details["spills"] = getattr(kernel, "n_regs", None), getattr(kernel, "n_spills", None)
            details["shared"] = getattr(kernel.metadata, "shared", None)

    observe(_DETAILS, function, "run", launching)
    return stop


def failure_in_flight() -> str | None:
    """The exception that is leaving the observed call, on one line."""
    error = sys.exc_info()[1]
    if error is None:
        return None
    message = getattr(error, "error_message", None) or str(error)  # str() of a compile error starts with source
    return " ".join(f"{type(error).__name__}: {message}"[:2000].split())[:400]


def _report(tuner: Any, key: Any, trials: list[Trial], seconds: float | None) -> None:
    ranked = sorted(trials, key=lambda trial: trial[1])  # Triton breaks a tie of medians by the quantiles
    kernel, code = tuner.base_fn.__name__, tuner.base_fn.__code__
    emit_beside_log(
        "search",
        kernel=kernel,
        key=str(key),
        seconds=seconds,
        choices=[(kernel, _median(timing), str(config)) for config, timing, _ in ranked],
        details=[{**details, **(safely(_DETAILS, _describe, config) or {})} for config, _, details in ranked],
        key_names=safely(_DETAILS, _key_names, tuner),
        defined_at=(code.co_filename, code.co_firstlineno),
        updates=seconds and safely("kernels that tuning reruns", _updates, tuner),
    )


def _updates(tuner: Any) -> dict[str, str]:
    arguments = {**tuner.nargs, **caller_variable("run", "kwargs")}
    return load("watchers.kernel_updates").unrestored_updates(tuner, arguments)


def _key_names(tuner: Any) -> list[str]:
    """Triton leaves out of the key any argument that the call did not give."""
    if not hasattr(tuner, "keys"):  # Triton 3.0
        return [tuner.arg_names[index] for index in tuner.key_idx]
    given = {*tuner.nargs, *caller_variable("run", "kwargs")}
    return [name for name in tuner.keys if name in given]


def _describe(config: Any) -> dict[str, Any]:
    # all_kwargs() leaves out an option that is None, which for these two is not the default.
    values: dict[str, Any] = {**config.all_kwargs(), "num_warps": config.num_warps, "num_stages": config.num_stages}
    literals = {name: literal(value) for name, value in values.items()}
    hook = config.pre_hook
    return {"literals": literals, "pre_hook": None if hook is None else getattr(hook, "__name__", type(hook).__name__)}


def literal(value: Any) -> str | None:
    """Python source for the value, or None if there is none."""
    kind = value.__class__
    package = kind.__module__.partition(".")[0]
    if kind in (tuple, list):
        items = [literal(item) or "..." for item in value]
        return f"[{', '.join(items)}]" if kind is list else f"({''.join(item + ', ' for item in items)})"
    if kind is float:
        return repr(value).replace("inf", "1e999")
    if value is None or kind in (bool, int, str) or (kind.__name__ == "dtype" and package in ("torch", "triton")):
        return repr(value)
    if kind.__name__ == "constexpr" and package == "triton":
        return f"tl.constexpr({literal(value.value) or '...'})"
    return literal(value.item()) if package == "numpy" and getattr(value, "shape", None) == () else None


def _median(timing: Any) -> float | None:
    """A timing is a median and two quantiles, or a number."""
    return finite(timing[0] if hasattr(timing, "__len__") else timing)


def _is_printing(autotuner: Any) -> bool:
    if hasattr(autotuner, "knobs"):
        return bool(autotuner.knobs.autotuning.print)
    return os.environ.get("TRITON_PRINT_AUTOTUNING") == "1"

"""Inductor's autotune tables, with every candidate's time and registers, or why it did not run."""

from __future__ import annotations

import sys

from ..hooks import observe, safely
from ..records import begin, emit, emit_beside_log, finite
from .searches import failure_in_flight

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..hooks import After

_usage: dict[str, dict[str, Any]] = {}  # of each template kernel that has been loaded, by its file's name
_failures: dict[str, str | None] = {}  # of each candidate's latest benchmark, by its name


def watch(subject: str, select_algorithm: Any) -> None:
    reported: set[str] = set()

    def report(op: str, inputs: Any, timings: Any, hint: Any = None, **seconds: float) -> None:
        table = {
            "op": op,
            "shapes": _shapes(select_algorithm, inputs, hint),
            "strides": ", ".join(str(node.get_stride()) for node in inputs),
            "dtypes": ", ".join(str(node.get_dtype()) for node in inputs),
        }
        # Each layer of a model asks again for a problem that has been solved, and gets the same times from the cache.
        identity = repr((op, table["dtypes"], sorted(timings.values())))
        if timings and (seconds or identity not in reported):
            reported.add(identity)
            choices = [(choice.name, finite(ms), _description(choice)) for choice, ms in timings.items()]
            details = [_details(choice, ms) for choice, ms in timings.items()]
            emit_beside_log("table", **table, **seconds, choices=choices, details=details)

    def measured(op: str, inputs: Any, timings: Any, elapse: float, precompile: float, *_: Any, **more: Any) -> None:
        report(op, inputs, timings, more.get("hint_override"), benchmark_s=elapse, precompile_s=precompile)

    def chosen(timings: Any, op: str, inputs: Any, *_: Any) -> None:
        report(op, inputs, timings)

    def feedback(*arguments: Any, **_: Any) -> None:
        safely(subject, chosen, *arguments)

    def making(selector: Any, *_: Any, **__: Any) -> After:
        return lambda _: selector.add_feedback_saver(feedback)

    observe(subject, select_algorithm.AlgorithmSelectorCache, "log_results", measured)
    # Not the module's add_feedback_saver: that makes the selector, which asks for the device and so starts CUDA.
    observe(subject, select_algorithm.AlgorithmSelectorCache, "__init__", making)


def watch_tuning(subject: str, select_algorithm: Any) -> None:
    def tuning(_: Any, op: str, inputs: Any, *__: Any, **more: Any) -> After:
        return begin("tuning", f"{op}({_shapes(select_algorithm, inputs, more.get('hint_override'))})")

    def looking_up(_: Any, choices: Any, op: str, inputs: str, benchmark: Any, *__: Any, **___: Any) -> After | None:
        return begin("tuning", op) if benchmark else None

    selector = select_algorithm.AlgorithmSelectorCache
    if hasattr(selector, "do_autotuning"):
        observe(subject, selector, "do_autotuning", tuning)
    else:  # older releases keep it in a closure, so the wait for precompiling counts as compiling
        observe(subject, selector, "lookup", looking_up)


def watch_usage(subject: str, triton_heuristics: Any) -> None:
    """Inductor releases a candidate's kernel after its benchmark, so its figures are read as it is loaded."""

    def loading(autotuner: Any, *_: Any, **__: Any) -> After | None:
        function = getattr(autotuner.fn, "fn", None)  # None in a kernel that came from a cache or a worker
        if autotuner.heuristic_type.name != "TEMPLATE" or function is None:
            return None

        def loaded(_: Any) -> None:
            for launcher in autotuner.launchers[:1]:
                usage = {"registers": launcher.n_regs, "spills": launcher.n_spills, "shared": launcher.shared}
                _usage[_file_name(function.__code__.co_filename)] = usage

        return loaded

    observe(subject, triton_heuristics.CachingAutotuner, "precompile", loading)


def watch_failures(subject: str, select_algorithm: Any) -> None:
    def benchmarking(choice: Any, *_: Any, **__: Any) -> After:
        def benchmarked(ms: Any) -> None:
            _failures[choice.name] = failure_in_flight() if ms is None else None

        return benchmarked

    for caller in (select_algorithm.TritonTemplateCaller, select_algorithm.ExternKernelCaller):
        observe(subject, caller, "benchmark", benchmarking)


def watch_mode(subject: str, output_code: Any) -> None:
    """A graph from the cache prints no tables in any mode, so only the mode says whether a cold run would."""
    reported: set[bool] = set()

    def finishing(*_: Any, **__: Any) -> None:
        config = sys.modules["torch._inductor.config"]
        tunes = bool(config.max_autotune or config.max_autotune_gemm)
        if tunes not in reported:
            reported.add(tunes)
            emit("mode", max_autotune=tunes)

    observe(subject, output_code.CompiledFxGraph, "post_compile", finishing)


def _details(choice: Any, ms: float) -> dict[str, Any] | None:
    details = dict(_usage.get(_file_name(getattr(getattr(choice, "bmreq", None), "module_path", "")), {}))
    if finite(ms) is None and _failures.get(choice.name):
        details["failure"] = _failures[choice.name]
    return details or None


def _file_name(path: Any) -> str:
    return str(path).rpartition("/")[2]


def _shapes(select_algorithm: Any, inputs: Any, hint: Any) -> str:
    """Spelled as in the table's header."""
    sizes = select_algorithm.V.graph.sizevars

    def hints(node: Any) -> Any:
        if hasattr(sizes, "optimization_hints_with_override"):
            return sizes.optimization_hints_with_override(node.get_size(), hint_override=hint)
        override = {} if hint is None else {"hint_override": hint}
        return sizes.size_hints(node.get_size(), fallback=select_algorithm.config.unbacked_symint_fallback, **override)

    return ", ".join("x".join(map(str, hints(node))) for node in inputs)


def _description(choice: Any) -> str:
    return str(getattr(choice, "description", None) or getattr(choice, "debug_extra", ""))  # the second is torch 2.5's

"""Compiles: which is under way, how long each took, and whether a cache served it."""

from __future__ import annotations

import sys

from .. import hide_code_with
from ..hooks import observe, safely
from ..records import begin, emit_beside_log
from .cache_keys import report_cost
from .compile_calls import calls_under_way
from .compile_causes import report_graph_breaks, without_source
from .compile_frames import compiled_stack, current_compile_id, own_callers
from .never_compiled import note_compiled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..hooks import After


_CACHES = {"FX graph": ("inductor", "fxgraph_cache_"), "AOTAutograd": ("aot_autograd", "autograd_cache_")}
_TRIGGERS = {"CUDAGRAPH_RECORDING": "CUDA graph", "TRITON_AUTOTUNING": "kernels"}

_labels: dict[str, str] = {}  # by compile id


def hide_from_dynamo(_: str, eval_frame: Any) -> None:
    """Dynamo would otherwise try to compile an observer that is called with tensors."""
    hide_code_with(eval_frame.skip_code)


def watch_compiling(subject: str, callback: Any) -> None:
    under_way: list[tuple[After, dict[tuple[str, str], int]]] = []

    def starting(_: Any, details: Any = None) -> None:
        trigger = details.callback_trigger.name if details else ""
        under_way.append((begin("compiling", _label(trigger)), _cache_counts()))
        for _, code in calls_under_way():
            note_compiled(code)

    def ending(*_: Any) -> None:
        end, before = under_way.pop()
        end(None)
        for (cache, outcome), total in _cache_counts().items():
            if (new := total - before[cache, outcome]) > 0:
                emit_beside_log("cache", cache=cache, outcome=outcome, count=new)

    # Not through on_compile_start: torch._dynamo.reset() forgets those callbacks.
    observe(subject, callback.CompilationCallbackHandler, "run_start_callbacks", starting)
    observe(subject, callback.CompilationCallbackHandler, "run_end_callbacks", ending)


def watch_backward(subject: str, compile_fx: Any) -> None:
    """Older releases run no callbacks when they compile a backward graph."""

    def compiling(*_: Any, is_backward: bool = False, **__: Any) -> After | None:
        return begin("compiling", _label("LAZY_BACKWARD")) if is_backward else None

    if not hasattr(sys.modules["torch._dynamo.callback"], "CallbackTrigger"):
        observe(subject, compile_fx, "_compile_fx_inner", compiling)


def _label(trigger: str) -> str:
    if trigger == "LAZY_BACKWARD":
        return f"the backward of {_labels.get(current_compile_id(), 'a graph')}"
    if trigger in _TRIGGERS:
        return _TRIGGERS[trigger]
    stack = compiled_stack()
    if stack is None:
        return "graph"
    *callers, (path, line, name) = stack
    if "/torch/_" in path and callers:  # torch's wrapper round a module says nothing to the user
        name, (path, line, _) = "a module", callers[-1]
    label = _labels[current_compile_id()] = f"{name} ({path.rpartition('/')[2]}:{line})"
    return label


def _cache_counts() -> dict[tuple[str, str], int]:
    counters = sys.modules["torch._dynamo.utils"].counters  # a defaultdict, which a plain lookup would add to
    return {
        (cache, outcome): counters.get(group, {}).get(prefix + outcome, 0)
        for cache, (group, prefix) in _CACHES.items()
        for outcome in ("hit", "miss", "bypass")
    }


def watch_times(subject: str, utils: Any) -> None:
    def compiled(metrics: Any) -> None:
        field: Any = metrics.__dict__.get

        def seconds(microseconds: str, older: str = "") -> float | None:
            return field(microseconds) / 1e6 if field(microseconds) else field(older)

        if field("is_runtime"):
            return
        backward = field("is_forward") is False or type(metrics).__name__ == "BwdCompilationMetrics"
        if not backward:
            safely("graph breaks", report_graph_breaks, field, utils.graph_break_reasons)
        total_s = field("entire_frame_compile_time_s") or seconds("duration_us", "inductor_compile_time_s")
        backend_s, inductor_s = field("backend_compile_time_s"), field("inductor_compile_time_s")
        report_cost(str(field("compile_id")), backward, total_s if backward else backend_s, inductor_s)
        emit_beside_log(
            "compiled",
            compile_id=str(field("compile_id")),
            function=field("co_name"),
            path=field("co_filename"),
            line=field("co_firstlineno"),
            callers=own_callers(),
            backward=backward,
            total_s=total_s,
            backend_s=backend_s,
            inductor_s=inductor_s,
            autotune_s=seconds("compile_time_autotune_time_us"),
            failure=field("fail_type"),
            failure_reason=field("fail_reason") and without_source(field("fail_reason"))[:300],
        )

    # Not log_compilation_event, which PyTorch's own test classes turn off. The second name is torch 2.5's.
    always_called = ("add_compilation_metrics_to_chromium", "record_compilation_metrics")
    observe(subject, utils, next(name for name in always_called if hasattr(utils, name)), compiled)

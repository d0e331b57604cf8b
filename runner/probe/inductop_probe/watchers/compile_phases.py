"""Where compiling's wall time goes. torch times nested events; each second is counted once, for the innermost."""

from __future__ import annotations

from ..hooks import observe
from ..records import emit
from ..system import get_ident, getpid, time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..hooks import After

# By the name of torch's event. Any other event belongs to the phase around it.
_PHASES = {
    "inductor_import": "imports",
    "dynamo": "tracing",
    "entire_frame_compile": "tracing",
    "backend_compile": "aot_autograd",
    "OutputGraph.call_user_compiler": "aot_autograd",
    "entire_backward_compile": "aot_autograd",
    "compile_fx.<locals>.bw_compiler": "inductor",
    "compile_fx.<locals>.fw_compiler_base": "inductor",
    "_recursive_pre_grad_passes": "inductor",
    "_recursive_joint_graph_passes": "inductor",
    "inductor_compile": "inductor",
    "inductor_codecache_torch_key": "cache",
    "CacheBase.get_system.triton_key": "cache",
    "AOTAutogradCache.inductor_load": "cache",
    "PyCodeCache.load_by_key_path": "kernels",
    "async_compile.wait": "kernels",
    "async_compile.precompile": "kernels",
    "compile_file": "kernels",
    "CachingAutotuner.slow_precompile_config": "kernels",
    "CachingAutotuner.benchmark_all_configs": "tuning",
    "CachingAutotuner.coordinate_descent_tuning": "tuning",
    "CachingAutotuner.combo_sequential_autotune": "tuning",
    "benchmark_fused_nodes": "tuning",
    "pad_mm_benchmark": "tuning",
    "cudagraphify.get_container": "cuda_graphs",
    "CUDAGraphNode.record": "cuda_graphs",
}
_PHASES_BY_ENDING = {"_template_autotuning": "tuning", "_template_precompiling": "kernels"}
_SHORTEST_S = 0.005


class _Clock:
    """One thread of one process holds it at a time: a pool's threads work while that one waits."""

    holder: tuple[int, int] | None = None
    open: list[tuple[str, str]] = []  # noqa: RUF012 (each event and its phase, outermost first)
    began = since = 0.0
    seconds: dict[str, float] = {}  # noqa: RUF012 (by phase)


def watch(subject: str, utils: Any) -> None:
    def starting(_: Any, event_name: str, *__: Any, **___: Any) -> None:
        by_ending = (phase for ending, phase in _PHASES_BY_ENDING.items() if event_name.endswith(ending))
        if phase := _PHASES.get(event_name) or next(by_ending, None):
            _enter(event_name, phase)

    def ending(_: Any, event_name: str, *__: Any, **___: Any) -> None:
        _leave(event_name)

    observe(subject, utils.ChromiumEventLogger, "log_event_start", starting)
    observe(subject, utils.ChromiumEventLogger, "log_event_end", ending)


def watch_triton_builds(subject: str, compiler: Any) -> None:
    observe(subject, compiler, "compile", timing_as("kernels"))


def watch_cuda_graphs(subject: str, trees: Any) -> None:
    observe(subject, trees.CUDAGraphTreeManager, "record_function", timing_as("cuda_graphs"))
    observe(subject, trees.CUDAWarmupNode, "run", timing_as("cuda_graphs"))


def timing_as(phase: str) -> Callable[..., After]:
    """For `observe`: the call counts as this phase."""

    def calling(*_: Any, **__: Any) -> After:
        _enter(phase, phase)
        return lambda _: _leave(phase)

    return calling


def _enter(event: str, phase: str) -> None:
    if _Clock.holder is None:
        _Clock.holder, _Clock.began, _Clock.seconds = (getpid(), get_ident()), time(), {}
    if _Clock.holder == (getpid(), get_ident()):
        _count_time()
        is_loading = _Clock.open and _Clock.open[-1][1] == "cache" and event != "compile_file"
        _Clock.open.append((event, "cache" if is_loading else phase))  # cached kernels are loaded as if they were built


def _leave(event: str) -> None:
    if _Clock.holder != (getpid(), get_ident()) or not any(name == event for name, _ in _Clock.open):
        return
    _count_time()
    while _Clock.open.pop()[0] != event:  # torch does not end every event that an exception cuts short
        pass
    if not _Clock.open:
        seconds = {phase: round(total, 4) for phase, total in _Clock.seconds.items()}
        if _Clock.since - _Clock.began >= _SHORTEST_S:
            emit("phases", began=round(_Clock.began, 4), ended=round(_Clock.since, 4), seconds=seconds)
        _Clock.holder = None


def _count_time() -> None:
    now = time()
    if _Clock.open:
        phase = _Clock.open[-1][1]
        _Clock.seconds[phase] = _Clock.seconds.get(phase, 0) + now - _Clock.since
    _Clock.since = now

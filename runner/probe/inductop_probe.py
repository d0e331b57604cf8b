"""Reports, from inside a launched job, what its log never prints.

It runs in the job's own Python (3.9 or newer), where inductop need not be installed. It waits for the job to import
torch or Triton, and watches only paths that are taken while compiling or tuning, never a kernel launch. It does not
start CUDA, write to the job's streams, or let an exception of its own escape.
"""

# Every Python process of the job loads this file, so it imports next to nothing: not even pathlib or typing.
# ruff: noqa: PTH116, PTH110

from __future__ import annotations

import os
import sys
from itertools import count
from os import close, getpid, stat, write  # bound now, since the job's tests may mock them
from os import open as open_descriptor
from time import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType
    from typing import Any

    Ender = Callable[[Any], None]

RUN = os.environ.get("INDUCTOP_RUN", "")
# One file for each host, because appends from several hosts to one file are not atomic.
RECORDS = f"{RUN}/records/probe-{int.from_bytes(os.uname().nodename.encode(), 'big') % 1_000_000_007}.jsonl"
INFINITY = float("inf")


def install() -> None:
    if RUN:
        sys.meta_path.insert(0, _ImportWatcher())
        if not os.path.exists(RECORDS):
            _report_versions()


# Writing records


class _Process:
    rank = int(os.environ["RANK"]) if os.environ.get("RANK", "").isdecimal() else None
    activity_ids = count()


def _emit(kind: str, **fields: Any) -> None:
    try:
        from json import dumps

        distributed: Any = sys.modules.get("torch.distributed")
        if hasattr(distributed, "get_rank") and distributed.is_initialized():
            _Process.rank = distributed.get_rank()
        record = {"kind": kind, "time": round(time(), 3), "pid": getpid(), "rank": _Process.rank, **fields}
        # Opened each time: a job may close or reuse any descriptor that it does not know of.
        file = open_descriptor(RECORDS, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            write(file, dumps(record, separators=(",", ":")).encode() + b"\n")
        finally:
            close(file)
    except Exception:
        pass  # a full disk, which the recorder reports


def _emit_beside_log(kind: str, **fields: Any) -> None:
    _emit(kind, log_bytes=stat(f"{RUN}/output.log").st_size, **fields)


def _begin(what: str, label: str) -> Ender:
    activity = next(_Process.activity_ids)
    _emit("begin", id=activity, what=what, label=label)
    return lambda _: _emit("end", id=activity)


def _report_versions(*modules: Any) -> None:
    versions = {module.__name__: str(module.__version__) for module in modules}
    _emit("versions", versions={"python": sys.version.split()[0], **versions})


def _finite(ms: Any) -> float | None:
    return float(ms) if ms < INFINITY else None


# Watching the job without disturbing it

_gaps: set[str] = set()


def _safely(subject: str, action: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return action(*arguments, **keywords)
    except Exception as error:
        if subject not in _gaps:
            _gaps.add(subject)
            _emit("gap", text=f"{subject}: not available from this version ({type(error).__name__}: {error})"[:300])
        return None


def _observe(subject: str, owner: Any, name: str, before: Callable[..., Ender | None]) -> None:
    """Have `before` see each call's arguments. What it returns, if anything, is then called with the call's result."""
    from functools import wraps

    original = getattr(owner, name)

    @wraps(original)
    def observed(*arguments: Any, **keywords: Any) -> Any:
        after, result = _safely(subject, before, *arguments, **keywords), None
        try:
            result = original(*arguments, **keywords)
            return result
        except BaseException as error:
            _drop_our_frame(error)
            raise
        finally:
            if after:
                _safely(subject, after, result)

    setattr(owner, name, staticmethod(observed) if isinstance(owner.__dict__.get(name), staticmethod) else observed)


def _drop_our_frame(error: BaseException) -> None:
    """From Python 3.11; before that, raising again puts the frame back."""
    BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)


def _caller_variable(function: str, variable: str) -> Any:
    """A local variable of the nearest caller that has it: the only place where torch and Triton keep some things."""
    frame = sys._getframe()  # pyright: ignore[reportPrivateUsage]
    while frame := frame.f_back:
        if frame.f_code.co_name == function and variable in frame.f_locals:
            return frame.f_locals[variable]
    raise LookupError(f"no {variable} in {function}")


class _ImportWatcher:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _WATCHED:
            return None
        later: list[Any] = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else []
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next((spec for spec in specs if spec), None)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _WatchedLoader(spec.loader, name)
        return spec


class _WatchedLoader:
    def __init__(self, loader: Any, name: str) -> None:
        self._loader = loader
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        try:
            self._loader.exec_module(module)
        except BaseException as error:
            _drop_our_frame(error)
            raise
        for subject, watch in _WATCHED.pop(self._name, {}).items():
            _safely(subject, watch, subject, module)


def _watch_version(_: str, module: Any) -> None:
    _report_versions(module)


def _hide_from_dynamo(_: str, eval_frame: Any) -> None:
    """Dynamo would otherwise try to compile an observer that is called with tensors."""

    def nested(code: CodeType) -> Iterator[CodeType]:
        yield code
        for constant in code.co_consts:
            if isinstance(constant, type(code)):
                yield from nested(constant)

    for code in nested(_THIS_CODE):
        eval_frame.skip_code(code)


# Inductor's tables


def _watch_tables(subject: str, select_algorithm: Any) -> None:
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
            choices = [(choice.name, _finite(ms), _description(choice)) for choice, ms in timings.items()]
            _emit_beside_log("table", **table, **seconds, choices=choices)

    def measured(op: str, inputs: Any, timings: Any, elapse: float, precompile: float, *_: Any, **more: Any) -> None:
        report(op, inputs, timings, more.get("hint_override"), benchmark_s=elapse, precompile_s=precompile)

    def chosen(timings: Any, op: str, inputs: Any, *_: Any) -> None:
        report(op, inputs, timings)

    def feedback(*arguments: Any, **_: Any) -> None:
        _safely(subject, chosen, *arguments)

    _observe(subject, select_algorithm.AlgorithmSelectorCache, "log_results", measured)
    select_algorithm.add_feedback_saver(feedback)


def _watch_table_tuning(subject: str, select_algorithm: Any) -> None:
    def tuning(_: Any, op: str, inputs: Any, *__: Any, **more: Any) -> Ender:
        return _begin("tuning", f"{op}({_shapes(select_algorithm, inputs, more.get('hint_override'))})")

    def looking_up(_: Any, choices: Any, op: str, inputs: str, benchmark: Any, *__: Any, **___: Any) -> Ender | None:
        return _begin("tuning", op) if benchmark else None

    selector = select_algorithm.AlgorithmSelectorCache
    if hasattr(selector, "do_autotuning"):
        _observe(subject, selector, "do_autotuning", tuning)
    else:  # older releases keep it in a closure, so the wait for precompiling counts as compiling
        _observe(subject, selector, "lookup", looking_up)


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


# Triton's searches


def _watch_searches(subject: str, autotuner: Any) -> None:
    searches: dict[int, tuple[float, list[tuple[Any, Any]]]] = {}  # under way, by autotuner

    def report(tuner: Any, key: Any, timings: Any, seconds: float | None) -> None:
        # A timing is a median and two quantiles, or a number. Triton breaks a tie of medians by the quantiles.
        ranked = sorted(timings, key=lambda timing: timing[1])
        kernel = tuner.base_fn.__name__
        choices = [(kernel, _finite(ms[0] if hasattr(ms, "__len__") else ms), str(config)) for config, ms in ranked]
        _emit_beside_log("search", kernel=kernel, key=str(key), seconds=seconds, choices=choices)

    def benchmarking(tuner: Any, /, *_: Any, config: Any, **__: Any) -> Ender:
        key, configs = _caller_variable("run", "key"), list(_caller_variable("run", "pruned_configs"))
        if config is configs[0]:
            searches[id(tuner)] = time(), []
        started, timings = searches[id(tuner)]
        end = _begin("tuning", f"{tuner.base_fn.__name__}, config {len(timings) + 1} of {len(configs)}")

        def benchmarked(timing: Any) -> None:
            end(None)
            timings.append((config, timing))
            if timing is not None and len(timings) == len(configs):
                report(tuner, key, timings, time() - started)

        return benchmarked

    def checking_disk(tuner: Any, key: Any, *_: Any) -> Ender:
        return lambda hit: report(tuner, key, tuner.configs_timings.items(), None) if hit else None

    _observe(subject, autotuner.Autotuner, "_bench", benchmarking)
    if hasattr(autotuner.Autotuner, "check_disk_cache"):
        _observe(subject, autotuner.Autotuner, "check_disk_cache", checking_disk)


# Compiles and their caches

_CACHES = {"FX graph": ("inductor", "fxgraph_cache_"), "AOTAutograd": ("aot_autograd", "autograd_cache_")}
_TRIGGERS = {"LAZY_BACKWARD": "backward graph", "CUDAGRAPH_RECORDING": "CUDA graph", "TRITON_AUTOTUNING": "kernels"}


def _watch_compiling(subject: str, callback: Any) -> None:
    under_way: list[tuple[Ender, dict[tuple[str, str], int]]] = []

    def starting(_: Any, details: Any = None) -> None:
        trigger = _TRIGGERS.get(details.callback_trigger.name) if details else None
        under_way.append((_begin("compiling", trigger or _frame_being_compiled()), _cache_counts()))

    def ending(*_: Any) -> None:
        end, before = under_way.pop()
        end(None)
        for (cache, outcome), total in _cache_counts().items():
            if (new := total - before[cache, outcome]) > 0:
                _emit_beside_log("cache", cache=cache, outcome=outcome, count=new)

    # Not through on_compile_start: torch._dynamo.reset() forgets those callbacks.
    _observe(subject, callback.CompilationCallbackHandler, "run_start_callbacks", starting)
    _observe(subject, callback.CompilationCallbackHandler, "run_end_callbacks", ending)


def _frame_being_compiled() -> str:
    try:
        code = _caller_variable("_compile", "code")
    except LookupError:
        return "graph"
    return f"{code.co_name} ({code.co_filename.rpartition('/')[2]}:{code.co_firstlineno})"


def _cache_counts() -> dict[tuple[str, str], int]:
    counters = sys.modules["torch._dynamo.utils"].counters  # a defaultdict, which a plain lookup would add to
    return {
        (cache, outcome): counters.get(group, {}).get(prefix + outcome, 0)
        for cache, (group, prefix) in _CACHES.items()
        for outcome in ("hit", "miss", "bypass")
    }


def _watch_compile_times(subject: str, utils: Any) -> None:
    def compiled(metrics: Any) -> None:
        field: Any = metrics.__dict__.get

        def seconds(microseconds: str, older: str = "") -> float | None:
            return field(microseconds) / 1e6 if field(microseconds) else field(older)

        if not field("is_runtime"):
            _emit_beside_log(
                "compiled",
                compile_id=str(field("compile_id")),
                function=field("co_name"),
                path=field("co_filename"),
                line=field("co_firstlineno"),
                backward=field("is_forward") is False or type(metrics).__name__ == "BwdCompilationMetrics",
                total_s=field("entire_frame_compile_time_s") or seconds("duration_us", "inductor_compile_time_s"),
                backend_s=field("backend_compile_time_s"),
                inductor_s=field("inductor_compile_time_s"),
                autotune_s=seconds("compile_time_autotune_time_us"),
                failure=field("fail_type"),
            )

    _observe(subject, utils, "log_compilation_event", compiled)


# Tests


def _watch_pytest(subject: str, runner: Any) -> None:
    def entering(item: Any, phase: str | None) -> None:
        if phase == "setup":
            _emit("test", name=item.nodeid)

    _observe(subject, runner, "_update_current_test_var", entering)


def _watch_unittest(subject: str, result: Any) -> None:
    def starting(_: Any, test: Any) -> None:
        _emit("test", name=test.id())

    _observe(subject, result.TestResult, "startTest", starting)


# The allocator


class _AllocatorSampler:
    """Reads counters that torch keeps on the host: no CUDA call, no synchronisation."""

    def __init__(self, subject: str, cuda: Any) -> None:
        import atexit
        import threading

        self._subject = subject
        self._cuda = cuda
        self._pid = getpid()
        self._ooms: dict[int, int] = {}  # by device in use
        self._exiting = threading.Event()
        self._thread = threading.Thread(target=self._keep_sampling, name="inductop-probe", daemon=True)
        self._thread.start()
        atexit.register(self._finish)

    def _keep_sampling(self) -> None:
        started, last = time(), False
        while not last:
            last = self._exiting.wait(0.25 if time() - started < 600 else 2)
            _safely(self._subject, self._sample)

    def _finish(self) -> None:
        """The last sample shows an OOM that ended the job."""
        if getpid() == self._pid:
            self._exiting.set()
            self._thread.join(1)

    def _sample(self) -> None:
        for device in range(self._cuda.device_count()):
            stats = self._cuda.memory_stats_as_nested_dict(device)
            if not stats or not (stats["reserved_bytes"]["all"]["peak"] or stats["num_ooms"] or device in self._ooms):
                continue
            first = {} if device in self._ooms else {"gpu": f"GPU-{self._cuda.get_device_properties(device).uuid}"}
            if stats["num_ooms"] > self._ooms.get(device, 0):
                _emit("oom", device=device)
            self._ooms[device] = stats["num_ooms"]
            allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
            _emit(
                "memory", device=device, bytes=(allocated["current"], reserved["current"], allocated["peak"]), **first
            )


def _watch_allocator(subject: str, torch: Any) -> None:
    def start() -> None:
        backend = torch.cuda.get_allocator_backend()
        if backend == "native":
            _AllocatorSampler(subject, torch.cuda)
        else:  # asking the others is a CUDA call, which could break a graph capture
            _emit("gap", text=f"{subject}: not read from the {backend} allocator")

    torch.cuda._lazy_call(lambda: _safely(subject, start))  # runs once the job itself starts CUDA


_THIS_CODE = sys._getframe().f_code  # pyright: ignore[reportPrivateUsage]

# Once each module is imported: what is watched, under the name by which a failure to watch it is reported.
_WATCHED: dict[str, dict[str, Callable[[str, Any], None]]] = {
    "torch": {"torch's version": _watch_version, "allocator figures": _watch_allocator},
    "torch._dynamo.callback": {"compiles under way": _watch_compiling},
    "torch._dynamo.eval_frame": {"hiding from Dynamo": _hide_from_dynamo},
    "torch._dynamo.utils": {"compile times": _watch_compile_times},
    "torch._inductor.select_algorithm": {"full tables": _watch_tables, "tuning under way": _watch_table_tuning},
    "triton": {"Triton's version": _watch_version},
    "triton.runtime.autotuner": {"Triton leaderboards": _watch_searches},
    "_pytest.runner": {"pytest's tests": _watch_pytest},
    "unittest.result": {"unittest's tests": _watch_unittest},
}

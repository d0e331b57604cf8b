"""What the job's own calls of `triton.testing.do_bench` return. Nothing runs inside the timed part."""

from __future__ import annotations

import dis
import sys
from types import CellType, FunctionType

from ..hooks import observe, safely
from ..records import ThisProcess, digest, emit_beside_log, finite
from ..source import without_secrets
from .compile_frames import own_callers
from .searches import literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    from ..hooks import After

_TIMERS = ("do_bench", "do_bench_cudagraph", "do_bench_proton", "do_bench_cudagraph_proton")
_TUNERS = ("/triton/runtime/", "/torch/_inductor/", "/helion/")  # their own calls are recorded as searches
_MOST_VALUES = 6
_LONGEST_NAME = 16  # a longer string may be a token


class _Latest:
    times: Any = None  # of each launch, as Triton had them before it summed them up


def watch(subject: str, testing: Any) -> None:
    def summing_up(times: Any, *_: Any, **__: Any) -> None:
        _Latest.times = times

    for name in _TIMERS:
        if hasattr(testing, name):
            observe(subject, testing, name, _observer(subject, getattr(testing, name).__code__))
    if hasattr(testing, "_summarize_statistics"):
        observe(subject, testing, "_summarize_statistics", summing_up)


def _observer(subject: str, timer: CodeType) -> Callable[..., After | None]:
    def timing(*arguments: Any, **keywords: Any) -> After | None:
        if ThisProcess.under_way or any(part in frame.f_code.co_filename for frame in _callers() for part in _TUNERS):
            return None
        given = {**dict(zip(timer.co_varnames, arguments)), **keywords}  # noqa: B905 (Python 3.9)
        timed: dict[str, Any] = {**_describe(given["fn"]), **(safely(subject, _perf_report_point) or {})}
        _Latest.times = None

        def returned(result: Any) -> None:
            if result is not None:
                times = _times(result, given.get("quantiles"))
                emit_beside_log("benchmark", timer=timer.co_name, **timed, **times, stack=own_callers())

        return returned

    return timing


def _callers() -> list[Any]:
    frames = [sys._getframe(1).f_back]  # pyright: ignore[reportPrivateUsage]
    while frames[-1] and frames[-1].f_back:
        frames.append(frames[-1].f_back)
    return frames


def _times(result: Any, quantiles: Any) -> dict[str, float | None]:
    """The result is one figure, one for each quantile, or every time."""
    figures: Any = result if type(result) in (list, tuple) else [result]
    returned = [float(ms) for ms in figures]
    if quantiles is None:
        middle = sorted(returned)[len(returned) // 2]
    else:
        middle = min(zip(quantiles, returned), key=lambda pair: abs(pair[0] - 0.5))[1]  # noqa: B905
    # A busy host makes a short kernel's launches late, and so several times longer. The spread shows that.
    launches = sorted(returned if _Latest.times is None else map(float, _Latest.times))
    low, high = launches[0], launches[len(launches) * 4 // 5]
    return {"ms": finite(middle), "low": finite(min(low, middle)), "high": finite(max(high, middle))}


def _describe(function: Any) -> dict[str, Any]:
    """What is timed, in terms that stay the same when lines move: a name, its tensors and its numbers."""
    variables: dict[str, Any] = {}
    if type(function).__name__ == "partial":
        variables = {**{f"arg{index}": value for index, value in enumerate(function.args)}, **function.keywords}
        function = function.func
    code = getattr(function, "__code__", None)
    name = getattr(function, "__name__", type(function).__name__)
    if code and not variables:
        variables = _variables(function)
    if code and name == "<lambda>":
        name = _what_it_calls(code, variables)
    return {
        "name": name,
        "shapes": ", ".join(_tensors(list(variables.values()))[:_MOST_VALUES]),
        "values": _named(_options(variables)),
        "code": digest(repr([_bytecode(each) for each in (function, *variables.values()) if callable(each)])),
    }


def _options(variables: dict[str, Any]) -> dict[str, Any]:
    """What a loop may vary besides tensors: numbers, dtypes and short names, also from a dict such as `**config`."""
    options: dict[str, Any] = {}
    for name, value in variables.items():
        is_config = type(value).__name__ == "dict" and len(value) <= _MOST_VALUES
        options.update(value if is_config else {name: value})
    return {name: value for name, value in options.items() if _is_option(value)}


def _is_option(value: Any) -> bool:
    if type(value) is str:
        return value.isidentifier() and len(value) <= _LONGEST_NAME
    return type(value) in (bool, int, float) or type(value).__name__ == "dtype"


def _bytecode(function: Any) -> object:
    """With its constants, and without line numbers. Any other callable is known by its class."""
    if type(function) is not FunctionType:
        return type(function).__name__
    code = function.__code__
    return code.co_code, code.co_names, [literal(each) for each in code.co_consts]


def _variables(function: Any) -> dict[str, Any]:
    """The defaults, enclosed variables and globals that it uses."""
    code, defaults = function.__code__, function.__defaults__ or ()
    variables = dict(zip(code.co_varnames[code.co_argcount - len(defaults) :], defaults))  # noqa: B905
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):  # noqa: B905
        if cell != CellType():  # an empty cell cannot be read
            variables[name] = cell.cell_contents
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    return {**variables, **{name: function.__globals__[name] for name in names if name in function.__globals__}}


def _what_it_calls(code: Any, variables: dict[str, Any]) -> str:
    """`add` for `lambda: add(x, y)`, and `torch.matmul` for `lambda: torch.matmul(a, b)`."""
    for name, value in variables.items():
        if callable(value) and name != "grid":
            own_name = getattr(value, "__name__", "<lambda>")  # the variable may be a loop's, as `fn` is
            return name if own_name == "<lambda>" else str(own_name)
    modules = [name for name, value in variables.items() if type(value) is type(sys)]
    return ".".join([*modules[:1], *[name for name in code.co_names if name not in variables][-1:]]) or "lambda"


def _tensors(values: list[Any]) -> list[str]:
    """Each as `4096x512 float16`, also from a list of arguments."""
    torch = sys.modules.get("torch")
    items = [item for value in values for item in (value[:_MOST_VALUES] if type(value) in (list, tuple) else [value])]
    tensors = [item for item in items if torch and isinstance(item, torch.Tensor) and not item.is_nested]
    return [f"{'x'.join(map(str, each.shape))} {str(each.dtype).removeprefix('torch.')}".strip() for each in tensors]


def _perf_report_point() -> dict[str, str] | None:
    for frame in _callers():
        if frame.f_code.co_name == "_run" and frame.f_code.co_filename.endswith("triton/testing.py"):
            variables = frame.f_locals
            report, point = variables["bench"], variables["x_args"]
            line = report.line_names[list(report.line_vals).index(variables["y"])]
            return {"point": _named(point), "name": f"{report.plot_name}: {line}" if report.plot_name else str(line)}
    return None


def _named(values: dict[str, Any]) -> str:
    named = [f"{name}={literal(value) or type(value).__name__}" for name, value in values.items()]
    return ", ".join(without_secrets(each)[:60] for each in named[:_MOST_VALUES])

"""Each lookup in torch's two compile caches: the key, its parts, and what came of it. It only reads them.

The records have a file of their own, because later runs read them to explain their misses.
"""

from __future__ import annotations

import re
import sys
from os.path import isdir

from ..hooks import observe, report_gap
from ..records import HOST_KEY, RUN, emit_to, log_size
from ..system import getpid
from .cache_key_parts import code_of, inputs_of, settings_of
from .compile_frames import compiled_stack, current_compile_id
from .compile_phases import timing_as

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..hooks import After

_RECORDS = f"{RUN}/records/keys-{HOST_KEY}.jsonl"
_FX, _AOT = "FX graph", "AOTAutograd"
_MOST_LOOKUPS = 1000  # a test suite makes many more, each of a few KB

_first_settings: dict[tuple[int, str], dict[str, str]] = {}  # by pid and cache; later keys save only what differs
_looked_up: set[str] = set()  # compile ids


class _Lookup:
    """The lookup under way. There is only one, since torch compiles under a lock."""

    details: Any = None
    failed_guard: str | None = None
    count = 0


def watch_fx(subject: str, codecache: Any) -> None:
    def hashing(details: Any, *_: Any, **__: Any) -> None:
        _Lookup.details = details

    observe(subject, codecache.FxGraphHashDetails, "__init__", hashing)  # AOTAutograd's details are a subclass
    _watch_cache(subject, _FX, codecache.FxGraphCache, "_lookup_graph", "_save_graph")
    observe(subject, codecache.FxGraphCache, "_check_can_cache", _noting_bypass(_FX))
    observe(subject, codecache, "compiled_fx_graph_hash", _noting_bypass(_FX))


def watch_aot(subject: str, autograd_cache: Any) -> None:
    if hasattr(autograd_cache.AOTAutogradCache, "_get_tmp_dir_for_key"):  # older releases keep this cache off
        _watch_cache(subject, _AOT, autograd_cache.AOTAutogradCache, "_lookup", "save")
        observe(subject, autograd_cache, "autograd_cache_key", _noting_bypass(_AOT))


def watch_switches(subject: str, compile_fx: Any) -> None:
    def compiling(*_: Any, **__: Any) -> None:
        config = compile_fx.config
        if config.force_disable_caches:
            _report(_FX, "off", reason="force_disable_caches is on")
        elif not config.fx_graph_cache and not config.fx_graph_remote_cache:
            _report(_FX, "off", reason="fx_graph_cache is off")

    observe(subject, compile_fx, "_compile_fx_inner", compiling)


def report_cost(compile_id: str, backward: bool, seconds: float | None, inductor_s: float | None) -> None:
    """When a compile ends: the part of its time that a cache can save."""
    if compile_id in _looked_up:
        emit_to(
            _RECORDS, "cache cost", compile_id=compile_id, backward=backward, seconds=seconds, inductor_s=inductor_s
        )


def _watch_cache(subject: str, name: str, cache: Any, lookup: str, save: str) -> None:
    def looking_up(key: str, *_: Any, **__: Any) -> After | None:
        details, _Lookup.details, _Lookup.failed_guard = _Lookup.details, None, None
        if details is None or details.fx_kwargs.get("is_backward"):
            return None  # a graph that an AOTAutograd entry names, or a backward one: both follow the forward's key
        has_entry = isdir(cache._get_tmp_dir_for_key(key))  # noqa: PTH112

        def looked_up(result: Any) -> None:
            is_hit = (result[0] if type(result) is tuple else result) is not None
            if _Lookup.count < _MOST_LOOKUPS:
                _report(
                    name,
                    "hit" if is_hit else "guard" if has_entry else "miss",
                    key=key,
                    folder=cache._get_tmp_dir().rpartition("/")[0],
                    reason=_Lookup.failed_guard,
                    settings=_changed_settings(name, settings_of(details)),
                    inputs=inputs_of(details),
                    **code_of(details),
                )

        return looked_up

    def saving(key: str, *_: Any, **__: Any) -> After:
        def saved(_: Any) -> None:
            if _Lookup.count < _MOST_LOOKUPS and isdir(cache._get_tmp_dir_for_key(key)):  # noqa: PTH112
                emit_to(_RECORDS, "cache entry", key=key)

        return saved

    observe(subject, cache, lookup, looking_up)
    observe(subject, cache, lookup, timing_as("cache"))
    observe(subject, cache, save, saving)
    if hasattr(cache, "find_guarded_entry"):
        observe(subject, cache, "find_guarded_entry", _checking_guards)


def _checking_guards(_key: str, _local: Any, _remote: Any, evaluate: Any, sizes: list[int]) -> After:
    def checked(result: Any) -> None:
        guards = result[2].get("cache_status_guard_expr") if result and result[0] is None else None
        if guards:
            whole_clauses = (each for each in guards.split(" and ") if each.count("(") == each.count(")"))
            failed = next((clause for clause in whole_clauses if not evaluate(clause, sizes)), guards)
            values = {str(sizes[int(index)]): None for index in re.findall(r"L\['t(\d+)'\]", failed)}
            condition = re.sub(r"L\['t\d+'\]", "size", failed)[:120]
            _Lookup.failed_guard = f"{condition}, and the size is {' and '.join(values)}"

    return checked


def _noting_bypass(cache: str) -> Callable[..., After]:
    def checking(*_: Any, **__: Any) -> After:
        handled = sys.exc_info()[1]  # Dynamo compiles the part before a graph break inside an `except`

        def checked(_: Any) -> None:
            error = sys.exc_info()[1]
            if error is not handled:
                _Lookup.details = None
                _report(
                    cache, "bypass", reason=re.sub(r" at 0x\w+", "", str(error).partition("\n")[0])[:200].strip(". ")
                )

        return checked

    return checking


def _changed_settings(cache: str, settings: dict[str, str]) -> dict[str, str | None]:
    first = _first_settings.setdefault((getpid(), cache), settings)
    if first is settings:
        return {**settings}
    return {name: settings.get(name) for name in {**first, **settings} if first.get(name) != settings.get(name)}


def _report(cache: str, outcome: str, **fields: Any) -> None:
    stack = compiled_stack()
    if stack is None:  # a backward graph, or a compile that torch.compile did not begin
        return
    _Lookup.count += 1
    if _Lookup.count <= _MOST_LOOKUPS:
        compile_id = current_compile_id()
        _looked_up.add(compile_id)
        fields.update(cache=cache, outcome=outcome, compile_id=compile_id, stack=stack, log_bytes=log_size())
        emit_to(_RECORDS, "cache lookup", **fields)
    if _Lookup.count == _MOST_LOOKUPS:
        report_gap("cache keys", f"only the first {_MOST_LOOKUPS:,} of a process are saved")

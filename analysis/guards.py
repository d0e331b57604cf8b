"""A failed guard in plain words, with the usual fix."""

import re
from typing import NamedTuple


class Explanation(NamedTuple):
    what: str  # "`step` changes"
    fix: str | None = None
    is_known: bool = True  # else these are torch's own words
    happens_once: bool = False  # the new graph serves all such inputs, so a healthy job has these too


class _Guard(NamedTuple):
    pattern: str
    what: str
    fix: str | None  # None where a healthy job pays for it once
    # Dynamo makes a size or an int dynamic when it first changes. This is the fix for one that stays fixed even so.
    if_specialised: str | None = None
    happens_once: bool = False


LET_IT_BE_DYNAMIC = "remove dynamic=False, so that one graph serves every value"

_VALUE = r"(?P<name>[\w.\[\]'\"]+)"
_TENSOR = r"tensor '(?P<name>.+?)' "
_INTEGER = r"-?\d+(?![\d.e])"
_ZERO_OR_ONE = (
    "dimension {dim} of {name} is sometimes 0 or 1",
    "pad it to one size: torch compiles the sizes 0 and 1 apart, even for a dynamic dimension",
)
_BRANCH_OUTSIDE = "branch on it outside the compiled function"

# The first that matches is taken. tests/runner/probe/test_compile_advice.py applies each fix to a real job.
_GUARDS = (
    _Guard(
        rf"{_TENSOR}(?=size mismatch)(?:(?<=_parameters\['weight'\]' )|(?<=_parameters\['bias'\]' )|.*on a parameter)",
        "the parameter {name} changes size",
        "set torch._dynamo.config.force_parameter_static_shapes = False, also force_nn_module_property_static_shapes",
    ),
    _Guard(
        rf"{_TENSOR}size mismatch at index (?P<dim>\d+)\. expected (?:[01],|\d+, actual [01]\b)",
        *_ZERO_OR_ONE,
        happens_once=True,
    ),
    _Guard(rf"^2 <= {_VALUE}\.size\(\)\[(?P<dim>\d+)\]$", *_ZERO_OR_ONE, happens_once=True),
    _Guard(
        rf"{_TENSOR}size mismatch at index (?P<dim>\d+)",
        "dimension {dim} of {name} changes",
        "call torch._dynamo.maybe_mark_dynamic(tensor, {dim}) before the first call, or pad it to one size",
        if_specialised="pad it to one size, since the code needs its exact value",
    ),
    _Guard(
        rf"{_TENSOR}stride mismatch",
        "the strides of {name} change",
        "pass it .contiguous(); if its size changes too, pad it to one size",
    ),
    _Guard(rf"{_TENSOR}rank mismatch", "the number of dimensions of {name} changes", "reshape it before the call"),
    _Guard(rf"{_TENSOR}dtype mismatch", "the dtype of {name} changes", "cast it before the call"),
    _Guard(rf"{_TENSOR}requires_grad mismatch", "requires_grad of {name} changes", "make it the same on every call"),
    _Guard(
        rf"{_TENSOR}dispatch key",
        "the device, autocast or inference mode of {name} changes",
        "use one device and mode for every call",
    ),
    _Guard(r"GLOBAL_STATE changed: grad_mode", "gradients are turned on or off", None),
    _Guard(r"GLOBAL_STATE changed: (?P<name>\w+)", "torch's {name} setting changes", "set it before the first call"),
    _Guard(r"\.training\b", "the module goes between train() and eval()", None),
    _Guard(
        rf"{_VALUE}\.size\(\)\[(?P<dim>\d+)\]",
        "dimension {dim} of {name} leaves the range that was compiled",
        "pad it to one size: the graph holds for only some sizes, and mark_dynamic cannot widen that",
    ),
    _Guard(
        r"^(?:L\[')?___stack\d+",
        "a value that is carried over a graph break changes",
        "remove the graph break on this line, or move it out of the compiled function",
    ),
    _Guard(rf"^len\({_VALUE}\) ==", "the length of {name} changes", "pad the list to one length"),
    _Guard(
        rf"^(?P<name>(?:L\['self'\]|self|\S*_modules\S*)\.[\w.]+) == {_INTEGER}",
        "the module attribute {name} changes",
        "keep it in a buffer, or set torch._dynamo.config.allow_unspec_int_on_nn_module = True (after torch 2.5)",
    ),
    _Guard(
        rf"^{_VALUE} == {_INTEGER}",
        "the number {name} changes",
        "compile with dynamic=True, so that the first graph serves every value",
        if_specialised="round a length or a count up to one value; pass a number that is only arithmetic as a tensor",
    ),
    _Guard(rf"^{_VALUE} == -?\d", "the number {name} changes", "pass it as a tensor, torch.tensor(value)"),
    _Guard(
        rf"^-?[\d.]+ <=? {_VALUE}|^(?P<other>[\w.\[\]']+) [<>]=? -?\d",
        "the number {name} leaves the range that was compiled",
        f"{_BRANCH_OUTSIDE}; round a length up to one value",
    ),
    _Guard(rf"^{_VALUE} == ['\"]", "the string {name} changes", _BRANCH_OUTSIDE),
    _Guard(rf"^{_VALUE} (?:is (?:not )?None|== (?:True|False))", "{name} is sometimes set", _BRANCH_OUTSIDE),
    _Guard(rf"___check_type_id\({_VALUE}", "the type of {name} changes", "pass the same type on every call"),
    _Guard(
        rf"___check_obj_id\({_VALUE}",
        "{name} is another object each time",
        f"create it once, outside the loop; if it is a flag, {_BRANCH_OUTSIDE}",
    ),
)


def explain_guard(guard: str, *, static: bool | None = None, repeated: bool = True) -> Explanation | None:
    """`static` is whether it was compiled with dynamic=False, where known; `repeated`, that it failed again."""
    check = guard[:500].partition(" # ")[0].rstrip()  # the rest quotes the source
    for known in _GUARDS:
        if found := re.search(known.pattern, check):
            parts = found.groupdict()
            words = {
                "name": f"`{as_in_source(parts.get('name') or parts.get('other') or '')}`",
                "dim": parts.get("dim"),
            }
            fix = _fix_of(known, static=static, repeated=repeated)
            becomes_dynamic = known.if_specialised is not None and not static and not repeated
            once = known.happens_once or becomes_dynamic
            return Explanation(known.what.format(**words), fix and fix.format(**words), happens_once=once)
    return None


def _fix_of(guard: _Guard, *, static: bool | None, repeated: bool) -> str | None:
    if guard.if_specialised is None:
        return guard.fix
    if static:
        return LET_IT_BE_DYNAMIC
    if not repeated:
        return guard.fix
    return guard.if_specialised if static is False else f"remove any dynamic=False, or else {guard.if_specialised}"


def as_in_source(name: str) -> str:
    """`L['self']._modules['fc']._parameters['weight']` is `self.fc.weight`."""
    name = re.sub(r"^[LG]\['(\w+)'\]", r"\1", name)
    return re.sub(r"\._(?:modules|parameters|buffers)\['(\w+)'\]", r".\1", name)

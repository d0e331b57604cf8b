"""Kernel configs, as Inductor (`BLOCK_M=64, ...`) and Triton (`BLOCK_M: 64, ...`) print them."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

Setting = int | float | bool | str | None

_NAME = re.compile(r"(?:^|, | (?=swizzle=))([A-Za-z_]\w*)(?:=|: )")
_LAUNCH_OPTIONS = (
    "num_warps",
    "num_stages",
    "num_ctas",
    "maxnreg",
    "num_buffers_",
    "num_consumer_",
    "reg_dec_",
    "reg_inc_",
)
_WORDS: dict[str, Setting] = {"True": True, "False": False, "None": None}


@lru_cache(maxsize=4096)
def settings(config: str) -> Mapping[str, Setting]:
    """The config's values by name, numbers as numbers; empty for free text."""
    _, *parts = _NAME.split(config)
    return {name: _value(text) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def _value(text: str) -> Setting:
    if text in _WORDS:
        return _WORDS[text]
    # Inductor prints every "-" as ", ", so -1 arrives as ", 1".
    number = text.replace(", ", "-")
    if re.fullmatch(r"-?[0-9]{1,18}", number):
        return int(number)
    if re.fullmatch(r"-?[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?", number) and math.isfinite(float(number)):
        return float(number)
    return text.strip("'\"")


def blocks(config: str) -> str:
    """`128×128×64 s3 w8`: BLOCK_M×N×K, stages, warps."""
    values = settings(config)
    sizes = [
        str(values[name])
        for name in sorted((name for name in values if "BLOCK" in name), key=_axis)
        if _is_size(name, values[name])
    ]
    launch = [f"{letter}{values[name]}" for letter, name in (("s", "num_stages"), ("w", "num_warps")) if name in values]
    return " ".join(filter(None, ["×".join(sizes), *launch])) or config


def as_triton_config(config: str, *, from_template: bool) -> str:
    """Python source. An Inductor template's other settings mean nothing to a kernel of one's own."""
    values = settings(config)
    launch = {name: value for name, value in values.items() if name.startswith(_LAUNCH_OPTIONS) and value is not None}
    own = {
        name: value
        for name, value in values.items()
        if not name.startswith(_LAUNCH_OPTIONS) and (not from_template or name == "GROUP_M" or _is_size(name, value))
    }
    return f"triton.Config({', '.join([repr(own), *(f'{name}={value!r}' for name, value in launch.items())])})"


def _is_size(name: str, value: Setting) -> bool:
    return "BLOCK" in name and type(value) is int and not name.startswith("SPARSE")


def _axis(name: str) -> tuple[str, int]:
    """M, N, K in that order, for each of attention's numbered passes."""
    axis = name.rstrip("0123456789")
    return name[len(axis) :], "MNK".find(axis[-1]) if axis[-2:-1] == "_" else 3

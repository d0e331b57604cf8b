"""Kernel configs, as Inductor (`BLOCK_M=64, ...`) and Triton (`BLOCK_M: 64, ...`) print them."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

Setting = int | float | bool | str | None

_NAME = re.compile(r"(?:^|, | (?=swizzle=))([A-Za-z_]\w*)(?:=|: )")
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

"""How figures are written. A missing one is a dash, never zero."""

import math
import shlex
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from ..model.text import printable

MISSING = "–"


def number(value: float, digits: int = 4) -> str:
    """To that many significant digits, or to all those before the point."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    if value and abs(value) < 1e-3:
        mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
        return f"{float(mantissa):g}e{int(exponent)}"
    return f"{value:.{digits}g}"


def size(amount: float | None) -> str:
    if amount is None:
        return MISSING
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if abs(amount) >= 1024**power:
            return f"{amount / 1024**power:,.{2 if power > 2 else 0}f} {unit}"
    return f"{amount:.0f} B"


def micros(ms: float | None) -> str:
    """The number alone, in microseconds."""
    return MISSING if ms is None else f"{ms * 1000:,.1f}"


def duration(seconds: float | None, digits: int = 2) -> str:
    """The one format for times. `digits` are the fewest significant ones: three for figures that are compared."""
    if seconds is None:
        return MISSING
    if seconds <= 0:
        return "0 s"
    rounded = float(f"{seconds:.{digits}g}")
    for unit, unit_s, limit in (("µs", 1e-6, 1e-3), ("ms", 1e-3, 1), ("s", 1, 100)):
        if rounded < limit:
            whole_digits = len(str(int(round(rounded / unit_s, 6))))
            return f"{seconds / unit_s:.{max(0, digits - whole_digits)}f} {unit}"
    whole = round(seconds)
    if whole < 120:
        return f"{whole} s"
    if whole < 3600:
        return f"{whole // 60}m{whole % 60:02}s"
    if whole < 172_800:
        return f"{whole // 3600}h{whole // 60 % 60:02}m"
    return f"{whole // 86_400} days"


def short_dtype(dtype: str) -> str:
    """`bf16`, from `torch.bfloat16`."""
    return dtype.removeprefix("torch.").replace("bfloat", "bf").replace("float", "fp")


def in_short(command: Sequence[str]) -> str:
    """Without the folder of its program, which would fill the room that its script needs."""
    return printable(shlex.join([*(PurePath(program).name for program in command[:1]), *command[1:]]))


def counted(amount: int, noun: str, plural: str | None = None) -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"


def times(amount: int) -> str:
    return f"×{amount:,}" if amount > 1 else ""


def joined(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)


def listed(items: Iterable[object], most: int = 4) -> str:
    words = [str(item) for item in items]
    shown = ", ".join(words[:most])
    return f"{shown} and {len(words) - most:,} more" if len(words) > most else shown


def on_ranks(ranks: Iterable[int | None]) -> str:
    known = sorted({rank for rank in ranks if rank is not None})
    if len(known) > 3:
        return f"{len(known):,} ranks"
    if not known:
        return ""
    return f"rank {known[0]}" if len(known) == 1 else f"ranks {listed(known)}"

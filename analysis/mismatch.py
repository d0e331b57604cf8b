"""How far apart two tensors were, from the message of torch's `assert_close` or NumPy's `assert_allclose`."""

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..model.incidents import Incident

Extent = Literal["not finite", "a few", "many"]

_NUMBER = r"(nan|inf|\d{1,40}(?:\.\d{0,40})?(?:e[-+]?\d{1,3})?)"
_ELEMENTS = re.compile(r"Mismatched elements: (\d{1,18}) / (\d{1,18})")
_ABSOLUTE, _RELATIVE = (
    re.compile(rf"(?i:{kind}) difference(?: among violations)?: {_NUMBER}(?:.{{0,200}}\(up to {_NUMBER} allowed)?")
    for kind in ("absolute", "relative")
)
_SCALARS = re.compile(r"Expected (\S{1,40}) but got (\S{1,40})\.$", re.MULTILINE)
_FEW = 0.001  # of the elements
_NEAR = 10  # times the tolerance


class Mismatch(NamedTuple):
    wrong: int
    total: int
    greatest: float | None  # absolute difference
    allowed: float | None
    near: bool  # every difference is within a few times the tolerance
    rtol: float | None = None
    scalars: tuple[str, str] | None = None  # what was expected and what came, as printed

    @property
    def is_count(self) -> bool:
        """Whether two whole numbers differ, which is no matter of arithmetic."""
        return self.scalars is not None and all(number.lstrip("-").isdigit() for number in self.scalars)

    @property
    def share(self) -> float:
        return self.wrong / self.total

    @property
    def extent(self) -> Extent:
        if self.greatest is not None and not math.isfinite(self.greatest):
            return "not finite"
        return "a few" if self.share < _FEW or (self.wrong == 1 and self.total > 1) else "many"

    def __str__(self) -> str:
        if self.scalars:
            return f"expected {self.scalars[0]} but got {self.scalars[1]}"
        if self.total == 1:
            which = "one value"
        else:
            which = f"{self.wrong:,} of {self.total:,} elements ({_percent(self.share)})"
        if self.greatest is None:
            return which
        if self.extent == "not finite":
            return f"{which}, with {'NaN' if math.isnan(self.greatest) else 'inf'}"
        allowed = "" if self.allowed is None else f" (atol {self.allowed:g})"
        return f"{which} off by up to {self.greatest:.3g}{allowed}"


def mismatch_of(incident: Incident | None) -> Mismatch | None:
    message = incident.cause.message if incident and incident.cause else ""
    if elements := _ELEMENTS.search(message):
        wrong, total = int(elements[1]), int(elements[2])
    elif "Scalars are not " in message:
        wrong = total = 1
    else:
        return None
    if not 0 < wrong <= total:
        return None
    absolute, relative = _ABSOLUTE.search(message), _RELATIVE.search(message)
    near = any(found and found[2] and float(found[1]) <= _NEAR * float(found[2]) for found in (absolute, relative))
    greatest = float(absolute[1]) if absolute else None
    atol, rtol = (float(found[2]) if found and found[2] else None for found in (absolute, relative))
    scalars = _SCALARS.search(message)
    return Mismatch(wrong, total, greatest, atol, near, rtol, (scalars[1], scalars[2]) if scalars else None)


def summarise(mismatches: Sequence[Mismatch]) -> str:
    """Several of the same extent, in one phrase."""
    if len(set(mismatches)) == 1 or mismatches[0].is_count:
        return str(mismatches[0])
    if mismatches[0].extent == "a few":
        amounts = [f"{pick(each.wrong for each in mismatches):,}" for pick in (min, max)]
        which = " to ".join(dict.fromkeys(amounts)) + (" element" if amounts[1] == "1" else " elements")
    else:
        amounts = [_percent(pick(each.share for each in mismatches)) for pick in (min, max)]
        which = " to ".join(dict.fromkeys(amounts)) + " of elements"
    if mismatches[0].extent == "not finite":
        return f"{which}, with NaN or inf"
    greatest = max((each.greatest for each in mismatches if each.greatest is not None), default=None)
    return which if greatest is None else f"{which} off by up to {greatest:.3g}"


def _percent(share: float) -> str:
    return "under 0.1%" if share < _FEW else f"{share:.1%}".replace(".0%", "%")

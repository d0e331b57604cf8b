"""What to try when two tensors differ."""

import re

from ...model.incidents import Incident
from ...model.run import Run
from ..mismatch import mismatch_of
from .settings import is_on

BISECT = "TORCH_BISECT_BACKEND=aot_eager"

_EMULATE_CASTS = "TORCHINDUCTOR_EMULATE_PRECISION_CASTS=1"
_COMPILED = re.compile(r"(?<!re\.)(?<!triton\.)compile|inductor|\bopt_(?:fn|mod)", re.IGNORECASE)
_HALF_PRECISION = re.compile(r"b?float16|bf16|fp16|\bhalf\b")
_HALF_RTOL = 1e-3  # assert_close allows this much for float16, and more for bfloat16


def advice_for_mismatch(incident: Incident, run: Run) -> tuple[str, str] | None:
    mismatch = mismatch_of(incident)
    if mismatch is None or mismatch.is_count:
        return None
    if mismatch.extent == "not finite":
        return (
            "NaN or inf is no matter of tolerance",
            "look for output left unwritten, an overflow, or a row all masked",
        )
    code = "\n".join(f"{frame.function} {frame.code}" for frame in incident.frames if not frame.in_library)
    # In a suite, another test may be the one that compiled.
    is_compiled = _COMPILED.search(code) or (run.health.compilations and not run.suites)
    is_half = (mismatch.rtol or 0) >= _HALF_RTOL or _HALF_PRECISION.search(code)
    if is_compiled and is_half and not is_on(_EMULATE_CASTS, run):
        return (
            "perhaps no bug: between fused ops, Inductor skips the roundings to 16 bits that eager does",
            f"rerun with {_EMULATE_CASTS}: if the results then agree, it was only rounding",
        )
    if mismatch.near:
        return "the differences are near the tolerance, so perhaps rounding", "compare both sides with a float64 result"
    if is_compiled and not is_on(BISECT, run):
        return "compiled code may be at fault", f"rerun with {BISECT}: if the results then agree, it is Inductor's"
    if mismatch.extent == "a few":
        return "a few elements are far off", "look at the index that it names: a mask at a block's edge, or a race"
    return None

"""A graph break in plain words, with the usual fix."""

import re

from .guards import Explanation

# A pattern for torch's reason, the plain words, and the fix.
_BREAKS = (
    (
        r"generic_jump|[Dd]ata.dependent (?:branching|jump)",
        "a branch on a tensor's value",
        "use torch.where or torch.cond, or move the check out of the compiled function",
    ),
    (
        r"Tensor\.item",
        "Tensor.item()",
        "move it out of the compiled function, or set torch._dynamo.config.capture_scalar_outputs = True",
    ),
    (
        r"`print`|BuiltinVariable\(print\)|builtin: print|call_function print",
        "print()",
        "move it out of the compiled function, or add print to torch._dynamo.config.reorderable_logging_functions",
    ),
    (
        r"[Dd]ynamic shape operator",
        "an operator whose result's size depends on its data",
        "use a mask of fixed size, or set torch._dynamo.config.capture_dynamic_output_shape_ops = True",
    ),
)


def explain_break(reason: str, details: tuple[str, ...]) -> Explanation:
    """For a break that we do not know, torch's own first hint is the fix."""
    text = " ".join((reason, *details[:1]))
    known = next((Explanation(what, fix) for pattern, what, fix in _BREAKS if re.search(pattern, text)), None)
    hint = next((detail.removeprefix("Hint: ") for detail in details if detail.startswith("Hint: ")), None)
    return known or Explanation(reason, hint, is_known=False)

"""Signs that a traceback from a program's top was printed by a process that lives on."""

import re

from ...model.incidents import Incident
from ..engine.context import Context
from ..engine.line import Line
from ..steps.lines import counter_of
from .chains import IMPORT_ERRORS
from .suspects import starts_in

_FENCE = re.compile(r"```\w*$")
_MISSING_MODULE = re.compile(r"(?:No module named|cannot import name '\w+' from) '(\w{3,})")
_DOES_WITHOUT = re.compile(r"(?i)fall(?:ing)? ?back|(?:continuing|proceeding|running) without|\binstead\b")
_LONGEST = 300


def shows_survivor(incident: Incident, line: Line, context: Context) -> bool:
    """Whether this line, the first below the error, closes a quotation of it or is its handler's."""
    cause, text = incident.cause, line.text[-_LONGEST:]
    if cause is None:
        return False
    if text.endswith("[end of output]"):  # pip quotes the output of a build
        return True
    if text.endswith("```"):
        return _is_quoted_by_job(incident, line, context)
    if cause.name not in IMPORT_ERRORS or starts_in(incident, "_bootstrap") or not _DOES_WITHOUT.search(text):
        return False
    missing = _MISSING_MODULE.match(cause.message)
    return missing is not None and missing[1].lower() in text.lower().replace("-", "_")


def _is_quoted_by_job(incident: Incident, line: Line, context: Context) -> bool:
    """Whether the traceback is in a fenced sample that a model wrote, and not in a fenced paste of a real crash.

    The steps above tell which: a job prints them outside its samples, but in a bug report they are fenced as well.
    """
    above = (text for number, text in context.lines_before(line) if number < incident.place.line)
    if not _FENCE.search(next(above, "")[-_LONGEST:]):
        return False
    is_fenced = False
    for text in above:
        if _FENCE.search(text[-_LONGEST:]):
            is_fenced = not is_fenced
        elif counter_of(text):
            return not is_fenced
    return False

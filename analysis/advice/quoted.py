"""The advice that an error's own message gives, in whole sentences."""

import re

from ...model.incidents import Incident
from ..causes import BOILERPLATE

# A line goes on in the next if it ends in a colon, or if the next starts in lower case and this one has no full stop.
_WRAPPED = re.compile(r"(?<=with:) *\n *(?=\S)|(?<=[a-z,`]) *\n(?=[a-z]+ )")
# A sentence that only says how to do what the one before it asks stays with that one.
_SENTENCE_END = re.compile(r"(?<=[\w`'\")\]][.!?])(?<!e\.g\.)(?<!i\.e\.)\s+(?!\s|You can do (?:this|so))|\n")
_VERB = (
    r"(?:add|avoid|call|change|check|consider|convert|decrease|disable|do not|don't|enable|ensure|increase|install"
    r"|lower|make sure|move|pass|reduce|remove|replace|rerun|rewrite|run|set|specify|try|upgrade|use|wrap)"
)
# The verbs are nouns too: "Use of x is deprecated", "Check failed".
_NOT_A_COMMAND = r"of |to |bound |\d|(?:\S+ )?(?:failed|is|was)\b"
_COMMAND = rf"(?:either |please |you (?:can|may|should|must|need)\b|{_VERB} (?!{_NOT_A_COMMAND}))"
_ADVICE = re.compile(
    rf"(?i:(?:Hint: )?(?:(?:To|If) [^,]{{1,150}}, )?{_COMMAND}|(?:We|It is) recommend|.* should be replaced with: )"
)
_LATER_PLEASE = re.compile(r"[,;:] (please .*)")
# It names something to set or run (quoted code, a flag, a variable or an argument), or says that it is the cure.
_SPECIFIC = re.compile(
    r"`.+`|'\w+'|(?<!\w)--\w|[A-Za-z]_\w|\w=\w|\w\.\w+\(|\btorch\.\w|pip install"
    r"|^Hint: |^To (?:fix|resolve|solve|avoid)\b"
)
_CUT_OFF = re.compile(r"(?:[:,…]|\.\.\.|\b(?:and|or|by|to|with|the|an?|of))$")
_LONGEST = 320


def quoted_advice(incident: Incident | None) -> str | None:
    """From the cause, or from an exception that a caller raised in its place."""
    if incident is None or incident.cause is None:
        return None
    for raised in reversed(incident.chain):
        for sentence in _SENTENCE_END.split(_WRAPPED.sub(" ", raised.message[:4000])):
            if advice := _advice_in(sentence.strip()):
                return f"as its message says, {advice}"
        if raised is incident.cause:
            break
    return None


def _advice_in(sentence: str) -> str | None:
    if not _ADVICE.match(sentence):
        later = _LATER_PLEASE.search(sentence)
        sentence = later[1] if later else ""
    is_whole = len(sentence) <= _LONGEST and not _CUT_OFF.search(sentence)
    if not is_whole or not _SPECIFIC.search(sentence) or BOILERPLATE.search(sentence):
        return None
    sentence = re.sub(r"^(?:Hint: )?(?:[Pp]lease )?", "", sentence.rstrip("."))
    return re.sub(r"^[A-Z][a-z]+\b", lambda word: word[0].lower(), sentence)


def after_quoted(incident: Incident | None, step: str) -> str:
    """The message's own advice comes first, since it was written for that program."""
    quoted = quoted_advice(incident)
    return f"{quoted}; or {step}" if quoted else step

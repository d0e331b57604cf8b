"""A line that closes the whole job, as against an epoch, a validation or a save."""

import re
from collections.abc import Sequence

from ...model.steps import Closing
from .results import message_of

_OVER = r"(?:complete|completed|finished|done|ended|over|succeeded)"
_HAS = r"(?: (?:is|has|was|are|have|been|process|run|job|loop|successfully))*"
_TRAINING = r"(?:(?:pre-?)?training|fine-?tuning|finetune|train)"
_OTHER_WORK = r"(?:evaluation|eval|testing|inference|benchmark(?:ing)?|generation|prediction)s?"
_WORDS = re.compile(
    r"(?i)complet|finish|done|ended|over|succe|stop|runtime|time|logs at|summary|code|end of|process|reached"
)

# What libraries, servers and schedulers print only at the end.
_CERTAIN = re.compile(
    r"\btrain_runtime\b|`Trainer\.fit` stopped|\b\d+ epochs completed|Finished server process|[Ss]hutdown complete"
    r"|Process \d+ exits successfully|^Successfully completed|wandb: (?:Run summary|Find logs at)"
    r"|(?i:exit(?:ed with)? code:? 0\b)"
)
_OF_THE_JOB = re.compile(
    rf"(?i)\b(?:{_TRAINING}|job(?: \d+)?|experiment|script|program|pipeline|sweep|run){_HAS} {_OVER}\b"
    rf"|\b(?:finished|completed|done(?: with)?|end of)(?: the| all)? (?:{_TRAINING}|job|experiment)\b"
    rf"|\ball(?: \w+){{0,2}} (?:{_OVER}|processed)\W*$|^(?:total )?training (?:time|took)\b|^\W*(?:finished|ended) at\b"
    r"|\bearly[ _-]?stop(?:ping|ped)?\b|\bstopping(?: training)?(?: early)?\W*$|\btrainer to stop"
    r"|\breached max(?:imum)?[ _](?:step|iter|epoch|time)\w*"
)
_OF_OTHER_WORK = re.compile(rf"(?i)\b{_OTHER_WORK}{_HAS} {_OVER}\b(?! \d+/)|\b(?:finished|completed) {_OTHER_WORK}\b")
_BARE = re.compile(rf"(?i)^\W*{_OVER}(?: successfully| in [\d.:]+ ?\w*)?\W*$")
# Anywhere in the line: it is about one of many, it is a setting, more is to come, or the job was made to stop.
_GOES_ON = re.compile(
    r"(?i)(?<!at )(?<!after )(?<!best )\b(?:epoch|step|iter\w*|fold|round|stage|phase|trial|batch|task)\W{0,3}\d"
    r"|(?:this|the|an|one|each|per|current) epoch|counter|\d ?(?:/|out of) ?\d|stop\w*['\"]? ?[:=]|enabled|so far"
    r"|\bstart(?:ing)?\b|\bnext\b|fail|code:? [1-9]"
    r"|\bsignal\b|\bsig(?:term|int|usr)|interrupt|preempt|cancel|error|limit"
)
# In the same clause: it is about something else, or has not happened.
_NOT_SO = re.compile(
    r"(?i)\b(?:not|no|will|if|when|until|with early)\b|warm.?up|load|prepar|setup|init|compil|tokeniz|\bdata"
)
_BETWEEN_CLAUSES = re.compile(r"[,;.!] | \(")
_SAVING = re.compile(r"(?i)(?:sav|load|writ|compil|build|prepar|initializ|validat|evaluat)ing")
_DIGITS = re.compile(r"\d+")
_LAST_FEW = 3


def closing_line(lines: Sequence[tuple[int, str]]) -> Closing | None:
    """The last one among these numbered lines, the last of a log."""
    for index in reversed(range(len(lines))):
        number, text = lines[index]
        if not _WORDS.search(text):
            continue
        message = message_of(text)
        if found := _CERTAIN.search(message) or _CERTAIN.search(text):
            return Closing(found[0], number, ends_training=True)
        is_last_word = index >= len(lines) - _LAST_FEW and not (index and _SAVING.search(lines[index - 1][1]))
        of_the_job = _OF_THE_JOB.search(message) or (_BARE.search(message) if is_last_word else None)
        found = of_the_job or _OF_OTHER_WORK.search(message)
        if found and not _is_denied(found) and not _recurs(message, lines[:index]):
            return Closing(found[0].strip(" *=#-"), number, ends_training=of_the_job is not None)
    return None


def _is_denied(found: re.Match[str]) -> bool:
    message = found.string
    before, after = (
        _BETWEEN_CLAUSES.split(message[: found.start()])[-1],
        _BETWEEN_CLAUSES.split(message[found.end() :])[0],
    )
    return bool(_GOES_ON.search(message) or _NOT_SO.search(before + found[0] + after))


def _recurs(message: str, earlier: Sequence[tuple[int, str]]) -> bool:
    """Whether it was said before, with other lines since. Several ranks say it one straight after another."""
    words = _DIGITS.sub("", message)
    said = [words in _DIGITS.sub("", text) for _, text in earlier]
    return True in said and not all(said[said.index(True) :])

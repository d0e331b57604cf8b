"""A line that closes the whole job, as against an epoch, a validation or a save."""

import re
from collections.abc import Sequence

from ...model.steps import Closing
from .results import message_of

_OVER = r"(?:complete|completed|finished|done|ended|over|succeeded|successful)"
_HAS = r"(?: (?:is|has|was|are|have|been|process|run|job|loop|successfully))*"
_TRAINING = r"(?:(?:pre-?)?training|fine-?tuning|finetune|train|fit(?:ting)?|optimi[sz]ation|distillation)"
_OTHER_WORK = r"(?:evaluation|eval|testing|inference|benchmark(?:ing)?|generation|prediction)s?"
_WORDS = re.compile(
    r"complet|finish|done|end|over|succe|stop|time|logs at|summary|code|process|reached|patience|converge|exit"
    r"|terminat|halt|final|took|bye|训练"
)

# What libraries, servers and schedulers print only at the end.
_CERTAIN = re.compile(
    r"\btrain_runtime\b|`Trainer\.fit` stopped|\b\d+ epochs completed|Finished server process|[Ss]hutdown complete"
    r"|Process \d+ exits successfully|^Successfully completed|wandb: (?:Run summary|Find logs at)"
    r"|(?i:exit(?:ed with)? code:? 0\b)"
)
_OF_THE_JOB = re.compile(
    rf"(?i)\b(?:{_TRAINING}|job(?: \d+)?|experiment|script|program|pipeline|sweep|(?<!eval )run){_HAS} {_OVER}\b"
    rf"|\b(?:finish(?:ed)?|completed|done(?: with)?|end(?: of)?)(?: the| all)? (?:{_TRAINING}|job|experiment)\b"
    rf"|\ball(?: \w+){{0,2}} (?:{_OVER}|processed)\W*$|(?:^|(?<=[-\]] ))(?:total )?training (?:time|took)\b"
    r"|^\W*(?:(?:finished|ended) at|end time|total (?:run ?|elapsed |wall )?time(?!.*/ ?it))\b"
    r"|\bsaved(?: the)? final (?:model|weights|checkpoint)|\bfinal (?:model|weights|checkpoint)(?: \w+)? saved"
    r"|\b(?:good)?bye\b|训练(?:完成|结束)"
)
# The training chose to stop before its total. Such a line often says at which epoch.
_STOPPED = re.compile(
    r"(?i)\bearly[ _-]?stop(?:ping|ped)?\b|\bstop(?:ping|ped) (?:early|at (?:epoch|step|iter\w*))\b|\btrainer to stop"
    r"|\b(?:stopping|terminating|ending|halting|exiting)(?:(?: the)? training\b|\W*$)"
    r"|\btraining (?:has |was )?(?:stopped|terminated|halted)\b|\bconverged (?:after|at|in)\b"
    r"|\bpatience(?: \w+)? (?:exhausted|exceeded|reached)|\breached max(?:imum)?[ _](?:step|iter|epoch|time)\w*"
)
_OF_OTHER_WORK = re.compile(rf"(?i)\b{_OTHER_WORK}{_HAS} {_OVER}\b(?! \d+/)|\b(?:finished|completed) {_OTHER_WORK}\b")
_BARE = re.compile(rf"(?i)^\W*{_OVER}(?: successfully| in [\d.:]+ ?\w*)?\W*$")
_ONE_OF_MANY = re.compile(r"(?i)\b(?:fold|round|stage|phase|trial|task)\W{0,3}\d")
_ONE_EPOCH = re.compile(
    r"(?i)(?<!at )(?<!after )(?<!best )\b(?:epoch|step|iter\w*|batch)\W{0,3}\d"
    r"|(?:this|the|an|one|each|per|current) epoch"
)
_COUNT = re.compile(r"(?i)(?<!epoch )(?<!step )(?<![\w/])(\d+) ?(?:/|out of) ?(?!\1\b)\d")  # short of its total
# It is a setting, more is to come, or the job was made to stop.
_NO_GOOD_END = re.compile(
    r"(?i)counter|stop\w*['\"]? ?(?:=|: ?(?:\d|true|false|none))|enabled|so far|\bstart(?:ing)?\b|\bnext\b|reduc"
    r"|fail|code:? [1-9]|\bsignal\b|\bsig(?:term|int|usr)|interrupt|preempt|cancel|limit|\buser\b|diverg|\bnan\b"
    r"|(?<!no )(?<!without )error(?!\w*\W{1,3}\d+\.\d)"
)
# In the same clause: it is about something else, or has not happened.
_NOT_SO = re.compile(
    r"(?i)\b(?:not|no(?! error)|will|to (?:finish|end)|if|when|until|with early)\b"
    r"|warm.?up|load|prepar|setup|init|compil|tokeniz|(?<!on )\bdata"
)
_BETWEEN_CLAUSES = re.compile(r"[,;.!:] | \(")
_SAVING = re.compile(r"(?i)(?:sav|load|writ|compil|build|prepar|initializ|validat|evaluat)ing")
# Words must follow, since `Error: 0.03` is a score.
_ERROR = re.compile(
    r"(?i:(?:an? )?(?:fatal |unexpected |critical )?(?:error|exception)(?: occurred)?\]?(?::| -)? "
    r"(?!rate|analysis|[\w ]{0,40}[:=] *[\d.]+ ?%?$)[a-z'\"\[]"
    r"|failed to |aborting\b|(?:[a-z]+ ){1,2}failed(?:[:!]|\.?$))"
)
_NO_ERROR = re.compile(
    r"(?i)\binfo\b|wandb: |\b(?:none|no \w+|0) failed|failed: *(?:\d+|none|\[\])\W*$" r"|retry|ignor|skip|fall\w* ?back"
)
_DIGITS = re.compile(r"\d+")
_LAST_FEW = 3


def closing_line(lines: Sequence[tuple[int, str]]) -> Closing | None:
    """The last one among these numbered lines, the last of a log."""
    for index in reversed(range(len(lines))):
        number, text = lines[index]
        if not _WORDS.search(text.lower()):
            continue
        message = message_of(text)
        if found := _CERTAIN.search(message) or _CERTAIN.search(text):
            return Closing(found[0], number, ends_training=True)
        is_last_word = index >= len(lines) - _LAST_FEW and not (index and _SAVING.search(lines[index - 1][1]))
        for pattern in (_STOPPED, _OF_THE_JOB, *([_BARE] if is_last_word else []), _OF_OTHER_WORK):
            found = pattern.search(message)
            if found and not _is_denied(found) and not _recurs(message, lines):
                words, could_recur = found[0].strip(" *=#-"), pattern is not _STOPPED
                return Closing(words, number, ends_training=pattern is not _OF_OTHER_WORK, could_recur=could_recur)
    return None


def last_error(lines: Sequence[tuple[int, str]]) -> tuple[int, str] | None:
    """A handler may report an error in any words and exit. Only its being the last line hints at that."""
    number, text = next((line for line in reversed(lines) if line[1].strip()), (0, ""))
    message = message_of(text).lstrip(" [*!❌✗")
    return (number, message[:200]) if _ERROR.match(message) and not _NO_ERROR.search(text[:1000]) else None


def _is_denied(found: re.Match[str]) -> bool:
    message = found.string
    if _ONE_OF_MANY.search(message) or _COUNT.search(message) or _NO_GOOD_END.search(message):
        return True
    if found.re is not _STOPPED and _ONE_EPOCH.search(message):
        return True
    before = _BETWEEN_CLAUSES.split(message[: found.start()])[-1]
    after = _BETWEEN_CLAUSES.split(message[found.end() :])[0]
    return bool(_NOT_SO.search(before + found[0] + after))


def _recurs(message: str, lines: Sequence[tuple[int, str]]) -> bool:
    """Whether it is said again after other lines. Several ranks say it one straight after another."""
    words = _DIGITS.sub("", message)
    said = [index for index, (_, text) in enumerate(lines) if words == _DIGITS.sub("", message_of(text))]
    return said[-1] - said[0] >= len(said)

"""An incident in one line, and the few further lines of its message that matter."""

import re
from functools import lru_cache
from itertools import dropwhile
from typing import NamedTuple

from ..model.incidents import Incident
from .mismatch import mismatch_of

_KERNEL_ERROR = re.compile(r"^ptxas(?:-\w+)? (?:fatal|error|\S+, line \d+; error) *: (.+)", re.MULTILINE)
_REQUEST = re.compile(r"[Tt]ried to allocate [\d.]+ \w+")
_NUMBERS = re.compile(r"0x[0-9a-f]+|/tmp/[^\s'\"]+|\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_ANNOUNCES_MORE = re.compile(r":$|^C\+\+ compile error$|^Error building extension|NCCL version [\d.]+$")
_NOT_FINITE = re.compile(r"^(?:x and y )?((?:nan|[+-]inf) location mismatch):", re.MULTILINE)  # NumPy gives no count
_INVALID_FIELDS = re.compile(r"\d+ validation errors? for \S+$")
# A long command or argument list stands before these.
_ENDS_IN_REASON = re.compile(r"\): got (\w+\(.*\))$|' (died with <Signals\.\w+)", re.MULTILINE)
_COMPILER_ERROR = re.compile(r"(?<=error: ).+")
_SOURCE_PLACE = re.compile(r"^\[\S+\.(?:cc|h):\d+\] ")  # gloo starts each message with it
_RMSE = re.compile(r"RMSE \(res-fp64\): (\S+), \(ref-fp64\): (\S+)")
_OPERATOR = re.compile(r"^ *(?:Error in op|target): (\S+)$", re.MULTILINE)
_BROKEN_CONSTRAINT = re.compile(
    r"satisfy (the generated guard .*)|- (You marked .*?)\. |(Not all values of .* are valid .*)"
)
_KERNEL_SOURCE = re.compile(r"at (\d{1,6}):\d+: *\n((?:.*\n)+?) *\^ *$", re.MULTILINE)
_VAGUE_NAMES = ("Error", "error", "Exception")
# What torch and others append to every error of a kind, whatever its cause. The known causes weigh these themselves.
BOILERPLATE = re.compile(
    r"TORCHDYNAMO_|TORCH_LOGS|CUDA_LAUNCH_BLOCKING|TORCH_USE_CUDA_DSA|AMD_SERIALIZE|expandable_segments|max_split_size"
    r"|suppress_errors|(?:cache_size|recompile)_limit|max_autotune_\w+_backends|NCCL_DEBUG|TORCH_NCCL_|RAY_memory_"
    r"|ray logs|PYTORCH_PRINT_REPRO|HYDRA_FULL_ERROR|To (?:execute this test|enable traceback|see more)"
    r"|MPS_HIGH_WATERMARK|(?i:\breport|file an issue|open an issue)"
)
# Links, stacks and their headings, and rules.
_SAYS_LITTLE = re.compile(
    r"(?:See|Search for|For more|For C\+\+|Exception raised from|Repro command|frame #\d)\b.*|.*https?://\S+$|\W*$"
    r"|.*:$|\(snipped|.*assembly aborted"
)
_OF_A_MESSAGE = re.compile(r"^\s|[a-z`)]\.\s*$|Error\b|^(?:Caused by|Expected|Required|Hint|Explanation)\b")
_LONG_WORD = re.compile(r"[a-z]{6,}")
_STACK_HEADING = re.compile(
    r"from user code:|Original traceback:|User Stack|.*[Ss]tack trace:|(?:# )?File \"|args\[0\]: "
)
_DEBUG_CONTEXT = re.compile(r"^ *Developer debug context: (\S.*)", re.MULTILINE)
_FOLDERS = re.compile(r"(?<![\w:/.])(?:/[\w.+-]+){3,}/")
_SENTENCES = re.compile(r".{80,}[\w`')]\.(?= [A-Z])")
_LONGEST_IN_HEADLINE = 280


class QuotedKernel(NamedTuple):
    """What Triton quotes of a kernel that did not compile."""

    lines: tuple[str, ...]  # stripped, and without blank ones; the last is at fault
    number: int  # of that one, where the `def` is line 1
    reason: str


def name_of(incident: Incident) -> str:
    cause = incident.cause
    if cause is None:
        return incident.title or "Traceback"
    return cause.name if cause.short_name in _VAGUE_NAMES else cause.short_name  # binascii.Error


def gist(incident: Incident) -> str:
    """The one line of its message that says the most."""
    cause = incident.cause
    evidence = "\n".join(text for _, text in incident.evidence)
    if cause is None:
        if incident.fate == "harmless":
            return evidence.partition("\n")[0]
        if incident.kind == "compile":
            return "cause cut off"
        return "cause unknown: the traceback is cut before its exception"
    if not cause.message and cause.name == "AssertionError" and cause.frames:
        test = cause.frames[-1].code
        return test if test.startswith("assert") and not test.endswith("(") else ""
    if (source := kernel_source(incident)) and source.reason:
        return source.reason
    text = _gist_of(cause.message, evidence)
    if text.endswith("!") and (mismatch := mismatch_of(incident)):  # as in "Tensor-likes are not close!"
        return f"{text} {mismatch}"
    return text


def short_gist(incident: Incident) -> str:
    """The gist for a headline. A long one loses its paths' folders, and then its last sentences or words."""
    text = gist(incident)
    if len(text) > _LONGEST_IN_HEADLINE:
        text = _FOLDERS.sub("…/", text)
    if len(text) <= _LONGEST_IN_HEADLINE:
        return text
    start = text[:_LONGEST_IN_HEADLINE]
    return sentences[0] if (sentences := _SENTENCES.match(start)) else f"{start}…"


def kernel_source(incident: Incident) -> QuotedKernel | None:
    """Of the innermost function: each caller adds an error that only points at the call."""
    for raised in incident.chain:
        if raised.message.startswith("at ") and (found := _KERNEL_SOURCE.match(raised.message)):
            lines = tuple(line.strip() for line in found[2].split("\n") if line.strip())
            reason = raised.message[found.end() :].strip().partition("\n")[0]
            return QuotedKernel(lines, int(found[1]), reason) if lines else None
    return None


def further_lines(incident: Incident) -> list[str]:
    """The lines of its message that add to the gist."""
    if source := kernel_source(incident):
        is_shown = incident.user_frame and incident.user_frame.code == source.lines[-1]
        return [] if is_shown else [f"line {source.number} of the kernel: {source.lines[-1]}"]
    if incident.cause is None or mismatch_of(incident):
        return []
    first, *rest = incident.cause.message.split("\n")
    shown, topics = gist(incident), set(_LONG_WORD.findall(first.lower()))
    further: list[str] = []
    for line in rest:
        text = line.strip()
        if _STACK_HEADING.match(text):
            break
        # Nothing marks a message's end, and the job's buffered output may follow it.
        belongs = _OF_A_MESSAGE.search(line) or not topics.isdisjoint(_LONG_WORD.findall(text.lower()))
        is_known = text in shown or shown in text or _OPERATOR.match(text) or _DEBUG_CONTEXT.match(text)
        if belongs and not (is_known or _SAYS_LITTLE.match(text) or BOILERPLATE.search(text)):
            further.append(text)
    return further


@lru_cache(maxsize=256)
def _gist_of(message: str, evidence: str) -> str:
    """Cached, since a long log has the same few messages many times."""
    if rmse := _RMSE.search(evidence):
        key = re.search(r"for key name (\S+)", evidence)
        return f"RMSE is {rmse[1]} (reference {rmse[2]})" + (f" for {key[1]}" if key else "")
    lines = [line.strip() for line in message.split("\n") if line.strip()] or evidence.split("\n")
    if kernel_error := _KERNEL_ERROR.search(message):
        return kernel_error[1]
    if re.match(r"at \d+:\d+:", lines[0]):  # Triton quotes the source first
        return lines[-1]
    if request := _REQUEST.search(lines[0]):
        return request[0][0].lower() + request[0][1:]
    if misplaced := _NOT_FINITE.search(message):
        return misplaced[1]
    if ending := _ENDS_IN_REASON.search("\n".join(lines[:2])):
        return ending[1] or f"its command {ending[2].replace('<Signals.', '')}"
    if len(lines) > 1 and _INVALID_FIELDS.match(lines[0]):  # pydantic's: perhaps a field, and then what is wrong
        return ": ".join(lines[1:3]).partition(" [type=")[0].removeprefix("Value error, ")
    if len(lines) > 1 and _ANNOUNCES_MORE.search(lines[0]):
        opening = "NCCL error" if lines[0].startswith("NCCL error") else lines[0].rstrip(":")
        return f"{opening}: {_reason_among(lines[1:])}"
    if lines[0].startswith("Constraints violated") and (broken := _BROKEN_CONSTRAINT.search(message)):
        return broken[broken.lastindex or 0]
    text = (
        _SOURCE_PLACE.sub("", lines[0]).partition(" Reducing block sizes")[0].partition(" (when checking argument")[0]
    )
    if context := _DEBUG_CONTEXT.search(message):  # Dynamo's first line names only the kind of graph break
        return f"{text}: {context[1]}"
    operator = _OPERATOR.search(message)
    return f"{operator[1]}: {text}" if operator else text


def _reason_among(lines: list[str]) -> str:
    if "Last error:" in lines[:-1]:  # NCCL's
        return lines[lines.index("Last error:") + 1]
    return next((found[0] for line in lines if (found := _COMPILER_ERROR.search(line))), lines[0])


def signature(incident: Incident) -> tuple[str, str]:
    """Equal for incidents with the same cause."""
    return name_of(incident), _without_numbers(gist(incident)[:300])


@lru_cache(maxsize=256)
def _without_numbers(text: str) -> str:
    return _NUMBERS.sub("#", text)


def wrappers(incident: Incident) -> list[str]:
    """The exceptions that carried the cause, innermost first."""
    own = incident.cause.short_name if incident.cause else ""
    after = list(dropwhile(lambda raised: raised is not incident.cause, incident.chain))[1:]
    return [raised.short_name for raised in after if raised.short_name != own]

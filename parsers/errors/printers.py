"""Who printed a traceback, from where its stack starts and from the line above it."""

import re
from collections.abc import Iterable
from functools import lru_cache

from ...model.incidents import Frame, Incident, Raised
from ..engine.line import clipped
from ..engine.margin import torch_record
from .chains import IMPORT_ERRORS, is_failed_actor, is_load_failure
from .fate import Printer

LEVEL = re.compile(r"\b(?:ERROR|WARNING|WARN|CRITICAL)\b")
_TEST_HEADING = re.compile(r"ERROR(?: \[[\d.]+s\])?: \w+ \(")
# These three are for text in lower case, which is several times as fast as ignoring the case.
_TROUBLE = re.compile(r"fail|error|exception|could ?n[o']t|cannot|unable")
_CARRIES_ON = re.compile(r"fall(?:ing)? back|continuing|ignoring|skipping|retrying")
# The handler that prints these exits.
_GIVES_UP = re.compile(
    r"fatal error(?<!non-fatal error)|hit an exception|failed to start|uncaught exception"
    r"|error executing job with overrides|engine background task failed|error run \w+ errored"
    r"|training failed(?<!\wtraining failed)|job failed(?<!\wjob failed)"
)
# No job waits for their threads.
_SIDE_WORK = ("/wandb/sdk/", "/tensorboardX/", "/tensorboard/", "/transformers/safetensors_conversion.py")
_CALL_OF_MAIN = re.compile(r"(?:sys\.exit|raise SystemExit|(?:\w+[._])?(?:main|launch|cli|Fire))\(")
_LOADS_CODE = re.compile(r"(?i)import|(?<![a-z])(?:lib|library|libraries|ext|extensions?|cdll|ops|kernels?|backend)\b")
_SHORTEST_REPEATED = 8  # characters: a shorter message may stand in the line above by chance
_ANOTHER_PROGRAM = re.compile(r"elastic|wandb: |conda\.cli|\.cpp:\d+\]")


def announcement(lead: str, previous: str) -> str:
    """What a logger said as it printed a traceback, before or above it, or "" if Python itself printed it."""
    if torch_record(lead):
        before = torch_record(previous)
        return clipped(before.body, 300) if before and before.body and before.stamp in lead else "logged by torch"
    return _announcement(lead, previous)


@lru_cache(maxsize=64)
def _announcement(lead: str, previous: str) -> str:
    """Cached, since the same rule or message stands above most of a log's tracebacks."""
    for text in (lead, previous[:300]):
        if gives_up := _GIVES_UP.search(text.lower()):
            return clipped(text[text.rfind("] ", 0, gives_up.start()) + 1 :].strip(), 300)
    if not _ANOTHER_PROGRAM.search(previous, 0, 200):
        if (level := LEVEL.search(previous, 0, 200)) and not _TEST_HEADING.match(previous, level.start()):
            return clipped(previous[level.start() :], 300)
        words = previous[:300].lower()
        if _CARRIES_ON.search(words) and _TROUBLE.search(words):
            return clipped(previous, 300)
    return "logged" if LEVEL.search(lead) else ""


@lru_cache(maxsize=64)
def _gives_up(title: str) -> bool:
    return bool(_GIVES_UP.search(title.lower()))


def printer_of(incident: Incident, frames: tuple[Frame, ...], lines_above: Iterable[tuple[int, str]]) -> Printer:
    """`lines_above` are the process's own, from the exception upwards."""
    if _gives_up(incident.title):
        return "top"
    if is_failed_actor(incident.chain[-1]):
        return "exit hook"
    if not frames:
        return "handler"
    first = frames[0]
    if _is_clean_up(frames, incident.chain[-1]):
        return "side work"
    if first.function in ("_run_module_as_main", "_bootstrap") or _ends_program(first):
        return "top"
    if first.function == "_bootstrap_inner":
        return "thread"
    if first[:2] == ("<string>", 1) and incident.chain[-1].name in IMPORT_ERRORS:
        return "fragment"  # `python -c "import apex"` is how a script asks whether a module is installed
    if _is_library_import(first, incident.chain[-1]):
        return "optional import" if _is_repeated_above(incident, lines_above) else "handler"
    if first.function != "<module>":
        return "handler"
    # Where stdout is buffered, some unrelated warning is often the line above a crash.
    is_logged = incident.title and (not incident.title.startswith("WARN") or _TROUBLE.search(incident.title.lower()))
    return "handler" if is_logged else "top"


def _ends_program(first: Frame) -> bool:
    """Nothing runs after a script's call of its main function, even if a handler around that call logs the error."""
    return first.function == "<module>" and bool(_CALL_OF_MAIN.match(first.code))


def _is_library_import(first: Frame, raised: Raised) -> bool:
    """A library's file may be run as a script too, so its path alone does not show that it was being imported."""
    if first.function != "<module>":
        return "-packages/" in first.path and raised.name in IMPORT_ERRORS
    if first.path.endswith("__init__.py"):
        return True
    is_loading = is_load_failure(raised) or _LOADS_CODE.search(first.code)
    return "-packages/" in first.path and bool(is_loading)


def _is_repeated_above(incident: Incident, lines_above: Iterable[tuple[int, str]]) -> bool:
    message = incident.chain[-1].message
    above = next((text for number, text in lines_above if number < incident.place.line), "")
    return len(message) >= _SHORTEST_REPEATED and message in above


def _is_clean_up(frames: tuple[Frame, ...], raised: Raised) -> bool:
    """These print their errors with no word that they are ignored, often as a finished job exits."""
    first = frames[0]
    if first.function == "_run_finalizers" or first.path.endswith("resource_tracker.py"):
        return True
    if raised.message == "Event loop is closed" and all(frame.in_library for frame in frames):
        return True  # a client that the collector closes after asyncio.run has returned
    is_librarys_thread = first.function == "_bootstrap_inner" and all(frame.in_library for frame in frames)
    return is_librarys_thread and any(path in frame.path for frame in frames for path in _SIDE_WORK)

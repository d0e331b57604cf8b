"""Reads an exception's line, and picks the member of a chain that explains the most."""

import re
import signal
from functools import lru_cache
from sys import intern

from ...model.incidents import MESSAGE_START, Frame, Incident, Raised, last_user_frame, names_gpu_fault
from ...model.run import Run
from ..engine.line import clipped
from .endings import ending_in_exception
from .stacks import parse_frames

_EXCEPTION = re.compile(
    r"(?P<name>[A-Za-z_]\w*(?:\.(?:<locals>\.)?[A-Za-z_]\w*)*)(?:\([\w.]+\))?(?:: ?(?P<message>.*)|$)"
)
_TELLING_NAME = re.compile(
    r"(?:Error|Exception|Exit|Interrupt|Warning|Failed|Failure|Group)$|^[\w.<>]+\.[A-Z]\w*[a-z]\w*$|^(?:[A-Z][a-z]+){2,}$"
)
_PLAUSIBLE_NAME = re.compile(r"[A-Z][a-z]+|.*(?:(?:Error|Exception|Err)\d*|\.(?:error|timeout|gaierror))")

# They only carry another exception, whose line follows their own name or message.
_WRAPPERS = (
    "BackendCompilerFailed", "InductorError", "LoweringException", "SubprocException", "RayTaskError",
    "ProcessRaisedException", "InternalTorchDynamoError", "RemoteTraceback", "ExceptionGroup", "RetryError",
)  # fmt: skip
_WRAPPING_MESSAGES = ("Caught ", "The following operation failed in the TorchScript")
# A helper that gives up, or a wrapper, whose message adds nothing to the exception before it.
_RELAY = re.compile(
    r"(?i)\bretr(?:y|ies|ied)\b(?!.* with url)|\b(?:\d+|all|max\w*) (?:attempts|tries)\b|giving up|gave up"
    r"|see (?:the )?(?:error |exception |traceback )?above|API call failed at|PassManager::run failed"
    r"|failed (?:after )?\d+ (?:runs|times)|No executable batch size|^`ptxas` failed with|^\w+(?: \w+)? failed\W?$"
)
_SIGNAL_RECEIVED = re.compile(r"got signal: (\d+)")
_GLUED = re.compile(r"([A-Z]\w+?(?:Error|Exception|Interrupt))\1+(?=:|$)[: ]*")
IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")
_SHARED_LIBRARY = re.compile(r"\.(?:so|dll|dylib)\b|undefined symbol")
# Under these headings, the compiler's message quotes the frames of the user's code that it was working on.
_USER_STACK = re.compile(r"^ *(?:from user code|Original traceback):$", re.MULTILINE)
_MOST_CHAINED = 50
_GPU_ERROR = re.compile(r"(?:CUDA|HIP)(?: driver)? [Ee]rror|Triton Error \[|CU[A-Z]+_STATUS_|cuDNN error")
_SPAWNED_RANK = re.compile(r"[Pp]rocess (\d{1,6}) terminated with")


def read_exception(text: str, number: int, frames: tuple[Frame, ...] = (), *, expected: bool = False) -> list[Raised]:
    """The exceptions that a line names, outermost first. Where one is `expected`, a plain name will do."""
    text = clipped(text)
    if glued := _GLUED.match(text):  # ranks that fail together may each write the name, then each the message
        text = f"{glued[1]}: {_once(text[glued.end() :])}"
    elif expected and text.startswith(": "):  # another rank's output has cut it off from its name
        text = f"Exception{text}"
    found = _EXCEPTION.match(text)
    if not found or not _is_exception_name(found["name"], expected=expected):
        return []
    raised = Raised(intern(found["name"]), intern(found["message"] or ""), number, frames)
    return [raised, *(read_exception(raised.message, number, frames) if is_wrapper(raised) else ())]


@lru_cache(maxsize=256)
def _is_exception_name(name: str, *, expected: bool) -> bool:
    return bool((expected and _PLAUSIBLE_NAME.fullmatch(name)) or _TELLING_NAME.search(name))


def _once(repeated: str) -> str:
    return repeated[: (repeated + repeated).find(repeated, 1)]


def _is_consequence(raised: Raised) -> bool:
    text = f"{raised.name}: {raised.message[:MESSAGE_START]}"
    if text.startswith(("ExceptionGroup", "BaseExceptionGroup")) or text == "EOFError: ":
        return True
    return ending_in_exception(text) is not None


def is_wrapper(raised: Raised) -> bool:
    if raised.message.startswith(_WRAPPING_MESSAGES) or is_failed_actor(raised):
        return True
    return raised.name.endswith(_WRAPPERS)


def is_failed_actor(raised: Raised) -> bool:
    """Ray could not import an actor's class. Its worker lives on, but every call of the actor fails."""
    return raised.message.startswith("The actor with name ") and " failed to import" in raised.message


def is_load_failure(raised: Raised) -> bool:
    """Whether a module or a shared library could not be loaded."""
    return raised.name in IMPORT_ERRORS or bool(_SHARED_LIBRARY.search(raised.message, 0, MESSAGE_START))


def has_room(run: Run, incident: Incident) -> bool:
    """Whether the chain may take one more exception. If not, that one is counted as left out."""
    if len(incident.chain) >= _MOST_CHAINED:
        run.left_out["chained exceptions"] += 1
        return False
    return True


def extend_message(incident: Incident, position: int, text: str) -> None:
    shorter = incident.chain[position]
    longer = incident.chain[position] = _with_user_frames(shorter, f"{shorter.message}\n{clipped(text)}")
    is_near_start = len(shorter.message) < MESSAGE_START
    may_change_cause = is_near_start and (names_gpu_fault(text) or ending_in_exception(text[:MESSAGE_START]))
    if may_change_cause or longer.frames is not shorter.frames:
        choose_cause(incident)
    elif incident.cause is shorter:
        incident.cause = longer


def _with_user_frames(shorter: Raised, message: str) -> Raised:
    """The stack of an error in compiling ends inside the compiler, so the frames that it quotes go after it."""
    heading = _USER_STACK.search(shorter.message) if "ser code:" in message or "al traceback:" in message else None
    if heading is None:
        return shorter._replace(message=message)
    own = len(shorter.frames) - len(parse_frames(shorter.message[heading.end() :]))
    return shorter._replace(message=message, frames=shorter.frames[:own] + parse_frames(message[heading.end() :]))


def choose_cause(incident: Incident) -> None:
    """Python ends a chain with the exception that mattered, unless that one only wraps or follows from another."""
    chain = incident.chain
    stop = None
    for raised in chain:
        name = raised.short_name
        if stop is None and name in ("KeyboardInterrupt", "SignalException"):
            stop = raised  # whatever is raised while a signal is being handled comes of the shutdown
        elif name.startswith("Process") and (spawned := _SPAWNED_RANK.search(raised.message)):
            incident.blames = int(spawned[1])
    telling = [raised for raised in chain if not is_wrapper(raised)] or chain
    fault = next((raised for raised in telling if names_gpu_fault(raised.message)), None)
    own = [raised for raised in telling if not _is_consequence(raised)]
    while len(own) > 1 and _RELAY.search(own[-1].message, 0, MESSAGE_START):
        own.pop()
    incident.cause = cause = fault or stop or (own or telling)[-1]
    if row := ending_in_exception(f"{cause.name}: {cause.message[:MESSAGE_START]}"):
        incident.event = row.event
    if cause is stop and _is_ctrl_c(cause):
        incident.role = "ctrl-c"
    elif (incident.after_gpu_fault and _GPU_ERROR.search(cause.message)) or not (fault or cause in own):
        incident.role = "shutdown" if incident.is_secondary else "consequence"
    else:
        incident.role = "secondary" if incident.is_secondary else "cause"
    incident.frames = cause.frames
    for raised in (cause, *reversed(chain)):
        if last_user_frame(raised.frames):
            incident.frames = raised.frames
            break
    if cause.short_name == "ChildFailedError":
        incident.kind = "launcher"


def _is_ctrl_c(stop: Raised) -> bool:
    if stop.message.startswith("terminated"):  # vLLM raises KeyboardInterrupt on SIGTERM
        return False
    received = _SIGNAL_RECEIVED.search(stop.message)
    return int(received[1]) == signal.SIGINT if received else stop.short_name == "KeyboardInterrupt"

"""The stacks that the sampler sees: taken cheaply, and each written out once, under a number."""

from __future__ import annotations

from .. import FILE_PREFIX
from ..source import source_line, source_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    Calls = tuple[list[tuple[CodeType, int]], int]  # each one's code and line, innermost first; and its offset
    Frame = tuple[str, int, str]  # path, line, function
    Position = tuple[Any, ...]  # first line, last line, first column, last column; the columns may be None
    # Its frames, outermost first. Then the position of the innermost one's expression, or a word such as "<gc>".
    Stack = tuple[tuple[Frame, ...], Position | str]

COMPILING, COLLECTING, IMPORTING = "<compile>", "<gc>", "<import>"

_MOST_FRAMES = 150
_FARTHEST_OFFSET = 6000  # bytes of bytecode
_WRAPPERS = ("observed", "counted", "exec_module")  # the probe's functions that only pass a call of the job's on

_positions: dict[tuple[str, int, int], Position] = {}


def calls_at(frame: Any) -> Calls:
    """As little as can be done while the job waits for the GIL. It neither releases that, nor keeps a frame."""
    offset = frame.f_lasti
    calls: list[tuple[CodeType, int]] = []
    while frame:
        calls.append((frame.f_code, frame.f_lineno or 0))
        frame = frame.f_back
    return calls, offset


def stack_of(taken: Calls) -> Stack | None:
    """None if the thread was working for the probe."""
    calls, offset = taken
    frames: list[Frame] = []
    innermost: Position | str = _position(*calls[0], offset)
    for code, line in calls:
        path = code.co_filename
        if path.startswith("<frozen importlib"):
            frames, innermost = [], IMPORTING
        elif not path.startswith(FILE_PREFIX):
            frames.append((path, line, code.co_name))
        elif code.co_name not in _WRAPPERS:
            return None
        elif not frames and innermost != IMPORTING:
            innermost = ""
        if code.co_name == "_bootstrap" and path.endswith("/multiprocessing/process.py"):
            break  # in a forked child, what lies beyond is where its parent stood
    frames.reverse()
    return (tuple(frames), innermost) if len(frames) <= _MOST_FRAMES else (tuple(frames[:_MOST_FRAMES]), "")


def _position(code: CodeType, line: int, offset: int) -> Position:
    """The whole line before Python 3.11, and far into a long function, where the search would take too long."""
    positions: Any = getattr(code, "co_positions", None)
    if not positions or not 0 <= offset <= _FARTHEST_OFFSET:
        return line, line, None, None
    key = code.co_filename, line, offset
    if key not in _positions:
        by_instruction = positions()
        for _ in range(offset // 2):
            next(by_instruction)
        position = next(by_instruction)
        _positions[key] = position if position[0] else (line, line, None, None)
    return _positions[key]


class StackTable:
    def __init__(self) -> None:
        self._frames: dict[Frame, int] = {}
        self._stacks: dict[Stack, int] = {}
        self._new_frames: list[tuple[str, int, str, str]] = []
        self._new_stacks: list[tuple[list[int], str]] = []
        self._sources: dict[str, list[bytes]] = {}

    def number(self, stack: Stack) -> int:
        if stack not in self._stacks:
            frames, innermost = stack
            callee = innermost if isinstance(innermost, str) else _callee(self._text(frames[-1][0], *innermost))
            self._new_stacks.append(([self._frame_number(frame) for frame in frames], callee))
            self._stacks[stack] = len(self._stacks)
        return self._stacks[stack]

    def take_new(self) -> dict[str, Any]:
        """A record's fields for what has been numbered since the last call."""
        known = len(self._frames) - len(self._new_frames), len(self._stacks) - len(self._new_stacks)
        new = {"known": known, "frames": self._new_frames, "stacks": self._new_stacks}
        self._new_frames, self._new_stacks, self._sources = [], [], {}
        return new

    def _frame_number(self, frame: Frame) -> int:
        if frame not in self._frames:
            path, line, _ = frame
            # A library's line holds no secret of the user's, and may show that it waits for the GPU.
            code = source_line(path, line, self._sources) or self._text(path, line, line, None, None)[:200]
            self._new_frames.append((*frame, code))
            self._frames[frame] = len(self._frames)
        return self._frames[frame]

    def _text(self, path: str, first_line: int, last_line: int, start: int | None, end: int | None) -> str:
        lines = source_lines(path, self._sources)[first_line - 1 : last_line]
        if lines:
            lines[-1] = lines[-1][:end]
            lines[0] = lines[0][start:]
        return b"".join(line.strip() for line in lines).decode(errors="replace")


def _callee(expression: str) -> str:
    """What an expression calls last: "time.sleep", or ".item" for `x.sum().item()`. Empty if it is no call."""
    if not expression.endswith(")"):
        return ""
    depth, end = 1, len(expression) - 1
    while depth and end:
        end -= 1
        depth += {")": 1, "(": -1}.get(expression[end], 0)
    start = end
    while start and (expression[start - 1].isalnum() or expression[start - 1] in "._"):
        start -= 1
    return expression[start:end][-60:]

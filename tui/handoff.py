"""Handing things to other programs: the clipboard, a file, an editor."""

import os
import shlex
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path

from ..model.text import printable


def pastable(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def copy_through_tmux(text: str) -> None:
    """tmux, as installed, ignores a program's own request to set the clipboard."""
    if os.environ.get("TMUX"):
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run(["tmux", "load-buffer", "-w", "-"], input=text.encode(), capture_output=True, timeout=1)


def save_to_new_file(text: str) -> Path:
    path = next(path for number in count(1) if not os.path.lexists(path := Path(f"inductop-copy-{number}.txt")))
    with path.open("x", encoding="utf-8") as file:
        file.write(text + "\n")
    return path


def editor_command(path: Path, line: int) -> list[str]:
    """The path is absolute and the line a number, so that neither can be read as an option or a command."""
    editor = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi")
    if Path(editor[0]).stem in ("code", "codium", "cursor"):
        return [*editor, "--goto", f"{path.absolute()}:{line:d}"]
    return [*editor, f"+{line:d}", str(path.absolute())]

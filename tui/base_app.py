"""What any screen may do with the terminal: tell the user something, copy, open an editor, set the title."""

import subprocess
from pathlib import Path
from typing import ClassVar

from textual.app import SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.command import CommandPalette
from textual.theme import ThemeProvider

from ..model.text import printable
from . import handoff
from .themes import ThemedApp

_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class _Palette(CommandPalette):
    """Textual's own paging raises KeyError when the list has no room to be drawn, as on a tiny terminal."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pageup", "command_list('first')", show=False),
        Binding("pagedown", "command_list('last')", show=False),
    ]


class BaseApp(ThemedApp):
    def __init__(self) -> None:
        super().__init__()
        self._terminal_title = ""

    def on_mount(self) -> None:
        self._write(_SAVE_TITLE)

    def on_unmount(self) -> None:
        self._write(_RESTORE_TITLE)

    def action_command_palette(self) -> None:
        if not CommandPalette.is_open(self):  # pyright: ignore[reportArgumentType]
            self.push_screen(_Palette(id="--command-palette"))

    def search_themes(self) -> None:
        self.push_screen(_Palette(providers=[ThemeProvider], placeholder="Search for themes…"))

    def set_terminal_title(self, title: str) -> None:
        if title != self._terminal_title:
            self._terminal_title = title
            self._write(f"\x1b]0;{printable(title)} · inductop\x07")

    def _write(self, sequence: str) -> None:
        if self._driver and not self.is_headless:
            self._driver.write(sequence)

    def tell(self, message: str) -> None:
        reading_s = len(message) / 15
        self.notify(printable(message), markup=False, timeout=max(4, reading_s))

    def copy_to_clipboard(self, text: str) -> None:
        text = handoff.pastable(text)
        super().copy_to_clipboard(text)
        if not self.is_headless:
            handoff.copy_through_tmux(text)
        start = text.partition("\n")[0][:80]
        self.tell(f"Copied (no clipboard? Y saves it): {start if start == text else start + '…'}")

    def action_save_copy(self) -> None:
        try:
            self.tell(
                f"Saved to {handoff.save_to_new_file(self.clipboard)}"
                if self.clipboard
                else "Copy something first, with y"
            )
        except OSError as error:
            self.tell(f"Cannot save it here: {error.strerror}")

    def edit(self, folder: str, name: str, line: int) -> None:
        try:
            path = Path(folder, Path(name).expanduser())
            if not path.is_file():
                self.tell(f"{name} is not on this machine")
                return
            command, failure = handoff.editor_command(path, line), None
            with self.suspend():
                try:  # an exception that left this block would leave the screen suspended
                    subprocess.run(command)
                except OSError as error:
                    failure = f"Cannot start {command[0]}: {error.strerror}. Set EDITOR"
        except (OSError, ValueError, RuntimeError, SuspendNotSupported) as error:
            failure = f"Cannot open an editor: {error}"
        if failure:
            self.tell(failure)

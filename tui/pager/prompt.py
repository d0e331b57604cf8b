"""The one-line prompt for a search, a filter or a line number."""

import asyncio
from typing import Literal

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input, Static

Purpose = Literal["/", "&", ":"]

_HINTS: dict[Purpose, str] = {
    "/": "search for text; a capital makes case matter",
    "&": "show only the lines with this text; empty shows all",
    ":": "go to a line number",
}


class Prompt(Horizontal):
    DEFAULT_CSS = """
    Prompt {
        display: none;
        height: 1;
        background: $surface;
        & > Static { width: 3; padding: 0 1; color: $text-accent; text-style: bold; }
        & > Input, & > Input:focus { width: 1fr; background: $surface; background-tint: $surface 0%; }
    }
    """

    def __init__(self, hint: str | None = None) -> None:
        super().__init__()
        self._hint = hint
        self.purpose: Purpose | None = None
        self._sign = Static(markup=False)
        self._input = Input(compact=True, max_length=1000, select_on_focus=False, disabled=True)

    def compose(self) -> ComposeResult:
        yield self._sign
        yield self._input

    @property
    def text(self) -> str:
        return self._input.value

    async def entered(self) -> str:
        """The text, once the keys that are still queued have reached it."""
        reached = asyncio.Event()
        if self._input.call_later(reached.set):
            await reached.wait()
        return self.text

    def open(self, purpose: Purpose, text: str = "") -> None:
        self.purpose, self.display = purpose, True
        self._sign.update(purpose)
        with self._input.prevent(Input.Changed):
            self._input.value = text
        self._input.select_all()
        self._input.placeholder, self._input.disabled = self._hint or _HINTS[purpose], False
        self.screen.set_focus(self._input)  # at once: the next key may already be on its way

    def close(self) -> None:
        self.purpose, self.display, self._input.disabled = None, False, True

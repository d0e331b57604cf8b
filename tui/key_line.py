"""The keys at the foot of a screen."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.widgets import Footer
from textual.widgets._footer import FooterKey

_FIRST_TO_GO = ("copy", "search", "zoom", "edit", "problem", "log", "open")
_GAP = 2


class KeyLine(Footer):
    """It shows only whole keys, and only those whose action is offered."""

    def __init__(self, is_offered: Callable[[str], bool] = lambda _: True) -> None:
        super().__init__(compact=True, show_command_palette=False)
        self._is_offered = is_offered
        self._offered: dict[str, bool] = {}  # by action, as of the last drawing

    def update(self) -> None:
        if any(self._is_offered(action) != offered for action, offered in self._offered.items()):
            self.refresh(recompose=True)

    def compose(self) -> ComposeResult:
        keys = [key for key in super().compose() if isinstance(key, FooterKey)]
        self._offered = {key.action: self._is_offered(key.action) for key in keys}
        keys = [key for key in keys if self._offered[key.action]]
        for description in _FIRST_TO_GO:
            if sum(len(f"{key.key_display} {key.description}") + _GAP for key in keys) - _GAP > self.size.width:
                keys = [key for key in keys if key.description != description]
        yield from keys

    async def on_resize(self) -> None:
        await self.recompose()

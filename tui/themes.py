"""Our two themes, and remembering the one that the user chose."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_config_path
from textual.app import App
from textual.theme import Theme

from .hangup import on_hangup

DARK = Theme(
    "inductop-dark",
    primary="#6ea8fe",
    secondary="#c49bf2",
    accent="#5fd4d0",
    foreground="#d5dae3",
    background="#12151c",
    surface="#12151c",
    panel="#1c212b",
    success="#7ccf8b",
    warning="#eab868",
    error="#ff6b72",
    variables={
        "text-primary": "#6ea8fe",
        "text-secondary": "#c49bf2",
        "text-accent": "#5fd4d0",
        "text-error": "#ff6b72",
        "text-success": "#7ccf8b",
        "text-warning": "#eab868",
        "footer-background": "#12151c",
    },
)
LIGHT = Theme(
    "inductop-light",
    primary="#1f63c9",
    secondary="#8344c4",
    accent="#087f7d",
    foreground="#20242c",
    background="#fbfbfc",
    surface="#fbfbfc",
    panel="#eceef2",
    success="#1b7f3b",
    warning="#9a6200",
    error="#cc2532",
    dark=False,
    variables={
        "text-primary": "#1f63c9",
        "text-secondary": "#8344c4",
        "text-accent": "#087f7d",
        "text-error": "#cc2532",
        "text-success": "#1b7f3b",
        "text-warning": "#9a6200",
        "footer-background": "#fbfbfc",
    },
)


def _choice_path() -> Path:
    return user_config_path("inductop") / "theme"


class ThemedApp(App[None]):
    """Starts in the user's theme, and exits when it is told to or its terminal has gone."""

    CSS_PATH = Path(__file__).with_name("app.tcss")

    def __init__(self) -> None:
        super().__init__()
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        for theme in self.available_themes.values():
            if theme.ansi:  # its colours cannot be blended, so the cursor would hide its row
                self.unregister_theme(theme.name)
        chosen = os.environ.get("TEXTUAL_THEME")
        with suppress(OSError):
            chosen = chosen or _choice_path().read_text(errors="replace").strip()
        self.theme = self._first_theme = chosen if chosen in self.available_themes else DARK.name
        # Textual read TEXTUAL_THEME before our themes were registered, so to it the name has not changed.
        self.mutate_reactive(App.theme)

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, self._remember)
        if not self.is_headless:
            on_hangup(lambda code: self.exit(None, code))

    def _remember(self, theme: Theme) -> None:
        if theme.name != self._first_theme:
            self._first_theme = ""
            with suppress(OSError):
                _choice_path().parent.mkdir(parents=True, exist_ok=True)
                _choice_path().write_text(theme.name)

"""The raw log, in a pager."""

from .screen import LogScreen

__all__ = ["LogScreen"]

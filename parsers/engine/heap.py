"""Tunes glibc's allocator for reading long logs. A short log never needs it, so ctypes is imported late."""

from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_buffers_for_reuse() -> None:
    """Otherwise the buffers of each piece go back to the system, and the next piece faults their pages in again."""
    _call("mallopt", _M_MMAP_THRESHOLD, 1 << 20)
    _call("mallopt", _M_TRIM_THRESHOLD, 4 << 20)


def release_free_memory() -> None:
    _call("malloc_trim", 0)


def _call(function: str, *arguments: int) -> None:
    import ctypes

    with suppress(AttributeError):  # another C library
        getattr(ctypes.CDLL(None), function)(*arguments)

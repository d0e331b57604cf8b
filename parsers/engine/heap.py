"""Gives back to the system the memory that glibc would keep for good."""

from contextlib import suppress


def release_free_memory() -> None:
    import ctypes  # a short log never needs it

    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)

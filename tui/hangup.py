"""Ending the app when it is told to, or when its terminal has gone."""

import asyncio
import os
import select
import signal
import threading
from collections.abc import Callable
from contextlib import suppress


def on_hangup(leave: Callable[[int], None]) -> None:
    """Call `leave` with an exit code. Left alone, a signal would end the program with the terminal full-screen."""
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, leave, 128 + number)

    def await_closed_terminal() -> None:
        """SIGHUP may not be passed on, as under make; Textual would then spin on the dead keyboard."""
        keyboard = select.poll()
        keyboard.register(0, select.POLLHUP)
        keyboard.poll()
        with suppress(RuntimeError):  # the loop has closed
            if not os.isatty(0):
                loop.call_soon_threadsafe(leave, 128 + signal.SIGHUP)

    threading.Thread(target=await_closed_terminal, name="inductop-hangup", daemon=True).start()

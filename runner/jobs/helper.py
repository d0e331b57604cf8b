"""Work that is done in a process of its own, so that a crash in a native library costs the job nothing.

The process that waits for the job loads no such library: if it died, whoever started it would take the job to be over.
"""

import os
import select
import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from .forks import fork, keep_only, rename, start_thread
from .signals import block_signals

Work = Callable[[threading.Event], object]  # the event is set when the job has ended


class Helper:
    """It ends when its work returns, or when we do. Make it before starting any thread, since it forks."""

    def __init__(self, name: str, work: Work, descriptors: Collection[int]) -> None:
        """`descriptors` are those that the work needs."""
        news, self._news = os.pipe()
        self._reply, reply = os.pipe()

        def serve() -> None:
            block_signals()
            keep_only([*descriptors, news, reply])
            rename(name)
            _work_until_done(work, news, reply)

        with suppress(OSError):  # under a limit on processes, the work is not done
            fork(serve)
        os.close(news)
        os.close(reply)

    def tell_job_ended(self) -> None:
        with suppress(OSError):
            os.write(self._news, b".")

    def is_over(self, within_s: float) -> bool:
        return bool(select.select([self._reply], [], [], within_s)[0])

    def wait(self) -> bool:
        """Says whether the work got to its end."""
        return bool(os.read(self._reply, 1))


def _work_until_done(work: Work, news: int, reply: int) -> None:
    job_ended = threading.Event()

    def work_and_exit() -> None:
        try:
            work(job_ended)
            os.write(reply, b".")
        finally:
            os._exit(0)

    if start_thread(work_and_exit).is_alive():
        while os.read(news, 1):
            job_ended.set()

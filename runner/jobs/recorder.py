"""Watches a running job: samples it, carries out the user's requests, and tells how it ended."""

import os
import signal
import threading
import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from ...model.job import Ending
from ..store.journal import Journal
from .forks import start_thread
from .helper import Helper
from .prompts import Prompts
from .signals import ENDING_SIGNALS, signal_name

if TYPE_CHECKING:
    from .processes import ProcessTree

_TICK_S = 0.1
_SLOW_TICK_S = 0.5  # when there is no script to follow and no keyboard to serve
_FIRST_SAMPLE_S = 0.25  # a job that is over sooner is spared the start of psutil and NVML


class Recorder:
    """Make it before starting any thread, since it forks."""

    def __init__(self, journal: Journal, job: int, prompts: Prompts | None = None) -> None:
        self._journal = journal
        journal.started(job)
        descriptors = [*journal.descriptors, *(prompts.descriptors if prompts else ())]
        self._sampler = Helper("job-sampler", _Sampler(journal, job, prompts).run, descriptors)

    def finish(self, status: int, cancelled_by: str | None = None) -> Ending:
        """Call it once the job has exited. After "stop", it waits for the job's other processes, or for a signal."""
        exited = time.time()
        self._sampler.tell_job_ended()
        while not self._sampler.is_over(_TICK_S) and signal.sigpending().isdisjoint(ENDING_SIGNALS):
            pass
        stopped = self._journal.is_stopping
        return ending_of(status)._replace(
            time=time.time() if stopped else exited, stopped=stopped, cancelled_by=cancelled_by
        )


def ending_of(status: int) -> Ending:
    """`status` is an exit code, or -N for signal N."""
    return Ending(time.time(), None, signal_name(-status)) if status < 0 else Ending(time.time(), status)


class _Sampler:
    """What runs in the helper's process."""

    def __init__(self, journal: Journal, job: int, prompts: Prompts | None) -> None:
        self._journal = journal
        self._job = job
        self._prompts = prompts
        self._over = threading.Event()
        self._idle_s = 0.0

    def run(self, job_ended: threading.Event) -> None:
        from .script_exits import ScriptExits  # here, so that the job's start does not wait for it

        os.setsid()
        sampling = start_thread(self._sample)
        exits = ScriptExits(self._journal, self._job)
        is_watching_closely = True
        while not job_ended.wait(_TICK_S if is_watching_closely else _SLOW_TICK_S):
            self._journal.keep_records_within_room()
            is_watching_closely = exits.update() or self._prompts is not None
            self._look_for_requests()
        exits.finish()
        while self._journal.is_stopping and self._tree.has_members():
            time.sleep(_TICK_S)
            self._look_for_requests()
        self._over.set()
        if sampling.is_alive():
            sampling.join(1)  # a sick driver can hang a query for good
        if self._prompts:
            self._prompts.discard_answers()
        self._journal.close()

    def _look_for_requests(self) -> None:
        saved = self._journal.saved
        files: list[str] = []
        with suppress(OSError):  # a listing, since NFS remembers for a while that a name was absent
            files = os.listdir(saved.folder)  # noqa: PTH208
        if saved.stop_path.name in files and not self._journal.is_stopping:
            self._journal.stopping()
            self._tree.terminate()
        if saved.kill_path.name in files:
            self._tree.kill()
        if self._prompts:
            self._prompts.update(files, self._idle_s)

    def _sample(self) -> None:
        if self._over.wait(_FIRST_SAMPLE_S):
            return
        from .vitals import record_vitals

        for idle_s in record_vitals(self._journal, self._tree, self._over):
            self._idle_s = idle_s

    @cached_property
    def _tree(self) -> "ProcessTree":
        from .processes import ProcessTree

        return ProcessTree(self._job, self._journal.saved.folder)

"""What every launch has: a saved run, an environment, a copier for the output, and an ending."""

import math
import os
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ...model.job import Ending
from ..store import heartbeat
from ..store.journal import Journal, new_folder
from ..store.last import note_unsaved, our_origin
from ..store.saved import runs_folder
from .copier import Copier, CopierLink
from .environment import cold_variables, known_settings, monitoring_variables
from .forks import fork_orphan, keep_only, release, rename, require_spare_descriptors
from .program import Program, StartError
from .streams import OutputStream, ends_of, reserve_closed_streams

_LEFT_RUNNING_POLL_S = 2.0


class Launch(ABC):
    """Makes the saved run, or raises OSError. A subclass then starts the job."""

    _is_answerable = False

    def __init__(self, program: Program, *, cold: bool = False, probe: bool = True, limit: float = math.inf) -> None:
        """`limit` is the most bytes that the saved run may take."""
        reserve_closed_streams()
        require_spare_descriptors()
        header = {"command": program.command, "folder": str(Path.cwd()), "started": time.time()}
        header |= {"cold": cold, "probe": probe, "answerable": self._is_answerable}
        header |= {"launcher_pid": os.getpid(), "origin": our_origin()}
        self._program = program
        self._cold_caches = _fresh_caches() if cold else None
        try:
            self.saved = new_folder(runs_folder())
            self._added = monitoring_variables(program.command, program.environment, self.saved.folder, probe=probe)
            self._added |= cold_variables(self._cold_caches)
            header |= {"environment": self._added, "settings": known_settings(program.environment)}
            heartbeat.beat(self.saved.heartbeat_path)
            self._journal = Journal(self.saved, header, limit)
        except OSError:
            self._remove_cold_caches()
            raise

    def _start_job(self, streams: list[OutputStream], link: CopierLink, prepare: Callable[[], None]) -> int:
        def connect() -> None:
            prepare()
            for stream in streams:
                for number in stream.numbers:
                    os.dup2(stream.jobs_end, number)

        link.close_copiers_ends()
        self._program.environment |= self._added
        try:
            return self._program.start(connect)
        except StartError as error:
            release(ends_of(streams))
            self._save_ending(Ending(time.time(), error.status, why_not_started=str(error)), link)
            link.wait_until_delivered(None)
            raise

    def _copy(self, streams: list[OutputStream], link: CopierLink) -> None:
        passed = [each for stream in streams for each in (stream.source, stream.sink) if each is not None]
        keep_only([*passed, link.requests, link.replies_writer, *self._journal.descriptors])
        rename("output-copier")
        os.chdir("/")
        Copier(self._journal, streams, link).copy(self._recorder_died)
        self._journal.close()
        if self._cold_caches:
            self._outlast_job(link)
            self._remove_cold_caches()

    @abstractmethod
    def _recorder_died(self) -> None:
        """Called in the copier, when the job's parent has gone without telling of its end."""

    def _outlast_job(self, link: CopierLink) -> None:
        """A process that the job left running, with its output elsewhere, may still compile into the cold caches."""
        from .processes import processes_of

        if processes_of(self.saved.folder):
            release([link.replies_writer])  # so that `run` returns now, and not when they have exited
            while processes_of(self.saved.folder):
                time.sleep(_LEFT_RUNNING_POLL_S)

    def _save_ending(self, ending: Ending, link: CopierLink) -> None:
        link.wait_until_saved()
        self._journal.ended(ending)
        self._journal.close()

    def _remove_cold_caches(self) -> None:
        if self._cold_caches:
            shutil.rmtree(self._cold_caches, ignore_errors=True)


def run_unmonitored(program: Program, *, cold: bool) -> NoReturn:
    """Become the job. Raises StartError, or OSError if there is no room for cold caches."""
    note_unsaved(runs_folder())
    if cold:
        caches, job = _fresh_caches(), os.getpid()
        program.environment |= cold_variables(caches)

        def remove_after_job() -> None:
            os.setsid()
            keep_only([])
            with suppress(OSError):
                while True:
                    os.kill(job, 0)
                    time.sleep(0.5)
            shutil.rmtree(caches, ignore_errors=True)

        fork_orphan(remove_after_job)
    program.replace_this_process()


def _fresh_caches() -> Path:
    from tempfile import mkdtemp

    return Path(mkdtemp(prefix="inductop-cold-"))

"""Runs a job without a screen: its signals, output and exit status pass through this process."""

import errno
import os
import signal
import stat
import time
from contextlib import closing
from typing import NamedTuple

from ...model.job import Ending
from .copier import CopierLink
from .forks import fork, open_descriptors, release, start_thread
from .launch import Launch
from .recorder import Recorder, ending_of
from .signals import ENDING_SIGNALS, SignalRelay, block_signals, end_as, wait_without_relay
from .streams import ends_of, passing_streams
from .terminal import TerminalMirror
from .witness import Witness

_CANCELLED_WAIT_S = 2.0  # for a reader to take the last output of a job that was told to end


class JobExit(NamedTuple):
    status: int  # an exit code, or -N for signal N
    write_error: str | None = None  # why the job's output could not be passed on
    stderr_is_free: bool = True  # False while a reader holds the output up, so that a report could not get through


class ForegroundLaunch(Launch):
    def run(self) -> JobExit:
        """Run the job to its end. Raises StartError. Signals stay blocked."""
        inherited = [each for each in open_descriptors() if os.get_inheritable(each) and each != 2]
        has_terminal_alone = os.isatty(0) and not stat.S_ISFIFO(os.fstat(1).st_mode)  # no pager follows us
        block_signals()
        streams, link = passing_streams(), CopierLink()

        def copy() -> None:
            os.setsid()
            self._copy(streams, link)

        def update_terminals() -> None:
            for mirror in mirrors:
                mirror.update()

        fork(copy)
        witness = Witness(self._program.command)
        terminals = [each for each in streams if os.isatty(each.source)]
        mirrors = [TerminalMirror(each.numbers[0], each.source, each.jobs_end) for each in terminals]
        with closing(witness):
            job = self._start_job(streams, link, witness.introduce_job)
            try:
                release(inherited + ends_of(streams))
                relay = SignalRelay(job, self._program, witness, update_terminals)
                recorder = Recorder(self._journal, job)
                for mirror in mirrors:
                    start_thread(mirror.follow)
                if has_terminal_alone:
                    start_thread(relay.keep_terminal_with_job)
                status = relay.wait_for_job()
            except Exception as error:  # if we exited now, a batch script would end, and its job with it
                self._journal.faulted(error)
                status = wait_without_relay(job)
                ending, cancelled_by = ending_of(status), None
            else:
                cancelled_by = relay.cancelled_by()
                ending = recorder.finish(status, cancelled_by)
        for mirror in mirrors:
            mirror.close()
        self._save_ending(ending, link)
        self._end_on_next_signal(status)
        delivery = link.wait_until_delivered(_CANCELLED_WAIT_S if cancelled_by else None)
        if delivery is None:
            return JobExit(status, stderr_is_free=False)
        if delivery.error == errno.EPIPE:
            return JobExit(status or -signal.SIGPIPE)
        if delivery.error:  # a SIGPIPE then only means that we closed the job's pipe
            return JobExit(1 if status in (0, -signal.SIGPIPE) else status, os.strerror(delivery.error))
        return JobExit(status)

    def _recorder_died(self) -> None:
        """Only SIGKILL ends it early, and the witness passes that on to the job."""
        self._journal.ended(Ending(time.time(), None, "SIGKILL", cancelled_by="SIGKILL"))

    def _end_on_next_signal(self, status: int) -> None:
        """The job is over, and whoever signals us now does not want to wait for its last output or the report."""
        heeded = [number for number in ENDING_SIGNALS if not self._program.ignores(number)]
        for number in heeded:
            signal.signal(number, lambda number, _: end_as(-number if number == signal.SIGINT else status))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, heeded)

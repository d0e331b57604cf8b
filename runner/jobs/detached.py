"""Runs a job for a screen to watch: in a session and on a terminal of its own, so that it outlives the screen."""

import fcntl
import os
import signal
import termios
from contextlib import suppress

from .copier import CopierLink
from .forks import fork, fork_orphan, open_descriptors, release, rename
from .launch import Launch
from .prompts import Prompts
from .recorder import Recorder
from .signals import block_signals
from .streams import OutputStream, ends_of, screen_stream


class DetachedLaunch(Launch):
    _is_answerable = True

    def start(self) -> None:
        """Returns at once. Call it before starting any thread, since it forks."""
        stream = screen_stream()  # now, while our terminal still has its ordinary modes
        fork_orphan(lambda: self._lead_session(stream))
        release(ends_of([stream]))
        self._journal.close()

    def _lead_session(self, stream: OutputStream) -> None:
        """The copier is the session leader of the job's terminal: it exits last, and a leader's exit sends SIGHUP."""
        block_signals()
        os.setsid()
        link = CopierLink()
        with suppress(OSError):
            fcntl.ioctl(stream.jobs_end, termios.TIOCSCTTY, 0)
        release([0, 1, 2])
        fork(lambda: self._record(stream, link))
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the recorder needs no reaping
        self._copy([stream], link)
        with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
            os.tcsetpgrp(terminal.fileno(), os.getpgrp())  # or our exit would send SIGHUP to what the job left running

    def _recorder_died(self) -> None:
        self._journal.abandoned()

    def _record(self, stream: OutputStream, link: CopierLink) -> None:
        """No signal is passed on: one that reaches us here was sent to every process, the job included."""

        def take_terminal() -> None:
            os.setpgid(0, 0)
            with suppress(OSError):
                os.tcsetpgrp(stream.jobs_end, os.getpid())

        inherited = [each for each in open_descriptors() if os.get_inheritable(each)]
        job = self._start_job([stream], link, take_terminal)
        os.setsid()  # from inside the terminal's session, a background process may not test it for a reader
        prompts = Prompts(self._journal, stream.source, stream.jobs_end) if os.isatty(stream.source) else None
        recorder = Recorder(self._journal, job, prompts)
        release(inherited + ends_of([stream]))
        rename("job-recorder")
        status = os.waitstatus_to_exitcode(os.waitpid(job, 0)[1])
        self._save_ending(recorder.finish(status), link)

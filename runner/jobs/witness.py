"""Tells a signal that was sent to us alone from one that the job received as well.

The kernel does not say which it was. So a second process stands in our process group with every signal blocked: what
is pending there went to the whole group, or to every process, as Slurm and systemd send it. It also ends the job when
we are killed.
"""

import os
import select
import signal
import time
from contextlib import suppress

from .forks import fork, keep_only, process_stat, rename

_SENDING_S = 0.03  # for a sender that signals one process after another
_TICK_S = 0.1
_STALE_S = 2.0  # a signal that we have not asked about by then was sent to the witness alone
_NO_REPLY_S = 10.0
_WE_ARE_STOPPING = 0  # a request that is no signal's number
_PID_BYTES = 4


def discard_pending(number: int) -> bool:
    """Says whether the signal, which must be blocked, was pending."""
    was_pending = False
    while number in signal.sigpending():
        signal.sigwait([number])
        was_pending = True
    return was_pending


def has_split_off(job: int, *, recorder: int) -> bool:
    """Whether the job has made a group, as timeout does, where bare it would already have led the recorder's."""
    with suppress(OSError):
        return os.getpgid(recorder) == recorder and os.getpgid(job) == job
    return False


class Witness:
    def __init__(self, command: list[str]) -> None:
        """Make it with every signal blocked, and before the job, whose first act may be to signal its group."""
        # We keep the reading end too, so that a request to a dead witness raises no SIGPIPE.
        requests, self._requests = os.pipe()
        self._replies, replies = os.pipe()
        us = os.getpid()

        def watch() -> None:
            keep_only([requests, replies])
            rename("signal-witness", command)  # `pkill -f train.py` matches us and the job, so it must match here too
            if job := int.from_bytes(os.read(requests, _PID_BYTES), "big"):
                for number in signal.sigpending():  # these came too early for the job, so they must be passed on
                    discard_pending(number)
                os.write(replies, b".")
                _WitnessProcess(us, job).serve(requests, replies)

        self._pid = None
        with suppress(OSError):  # without it, a signal to the group arrives twice
            self._pid = fork(watch)
        os.close(replies)

    def introduce_job(self) -> None:
        """Call it in the job's process, before its program starts."""
        self._ask(os.getpid().to_bytes(_PID_BYTES, "big"))

    def also_received(self, number: int) -> bool:
        time.sleep(_SENDING_S)
        return self._ask(bytes([number])).endswith(b"y")

    def expect_our_stop(self) -> None:
        """We are about to stop because the job has. If the job alone is continued, the witness continues us."""
        os.write(self._requests, bytes([_WE_ARE_STOPPING]))

    def close(self) -> None:
        """Call it as soon as the job has ended, since another process may be given its pid."""
        if self._pid:
            with suppress(OSError):
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
            self._pid = None

    def _ask(self, request: bytes) -> bytes:
        os.write(self._requests, request)
        has_replied = select.select([self._replies], [], [], _NO_REPLY_S)[0]
        return os.read(self._replies, 64) if has_replied else b""


class _WitnessProcess:
    """What runs in the witness's own process."""

    def __init__(self, recorder: int, job: int) -> None:
        self._recorder, self._job = recorder, job
        self._received: dict[int, float] = {}  # when each was noticed
        self._job_stopped_first = False
        self._ticks_out_of_step = 0
        self._kill_relay: int | None = None

    def serve(self, requests: int, replies: int) -> None:
        while True:
            is_asked = select.select([requests], [], [], _TICK_S)[0]
            for number in signal.sigpending():
                discard_pending(number)
                self._received[number] = time.monotonic()
            if not is_asked:
                self._keep_in_step()
                if not self._kill_relay and has_split_off(self._job, recorder=self._recorder):
                    self._kill_relay = _start_kill_relay(self._job, requests)
            elif not (request := os.read(requests, 1)):
                self._pass_on_sigkill()
                return
            elif request[0] == _WE_ARE_STOPPING:
                self._job_stopped_first = True
            else:
                noticed = self._received.pop(request[0], None)
                os.write(replies, b"y" if noticed and time.monotonic() - noticed < _STALE_S else b"n")
                self._job_stopped_first = False

    def _pass_on_sigkill(self) -> None:
        """The recorder has gone and we have not, so SIGKILL was sent to it alone, as a driver's timeout does."""
        for pid in filter(None, (self._kill_relay, self._job)):
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)

    def _keep_in_step(self) -> None:
        """A stopped recorder can neither pass SIGSTOP on, nor see that the job was continued."""
        if not _is_stopped(self._recorder):
            self._ticks_out_of_step = 0
            return
        self._received = dict.fromkeys(self._received, time.monotonic())  # it will ask once it runs again
        if _is_stopped(self._job):
            self._ticks_out_of_step, self._job_stopped_first = 0, True
            return
        self._ticks_out_of_step += 1
        if self._ticks_out_of_step < 2:  # a signal to the group may be halfway through it
            return
        with suppress(OSError):
            if self._job_stopped_first:
                self._received[signal.SIGCONT] = time.monotonic()  # so that it is not passed on
                os.kill(self._recorder, signal.SIGCONT)
            else:
                os.kill(self._job, signal.SIGSTOP)


def _start_kill_relay(job: int, recorder_pipe: int) -> int | None:
    """Passes SIGKILL from our group to the job's. It infers the signal when the recorder and the witness both die."""
    witness_pipe, kept_open = os.pipe()

    def relay() -> None:
        os.setsid()
        keep_only([witness_pipe, recorder_pipe])
        for pipe in (witness_pipe, recorder_pipe):
            closing = select.poll()
            closing.register(pipe, select.POLLHUP)
            closing.poll()
        if os.getpgid(job) == job:  # raises if the job has already ended, which spares what it left running
            os.killpg(job, signal.SIGKILL)

    try:
        return fork(relay)
    except OSError:
        os.close(kept_open)
        return None
    finally:
        os.close(witness_pipe)


def _is_stopped(pid: int) -> bool:
    with suppress(OSError, IndexError):
        return process_stat(pid)[0] == b"T"
    return False

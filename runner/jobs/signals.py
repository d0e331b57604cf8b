"""Relays signals to the job: each signal reaches the job once, and we stop and end as it does.

Every signal is blocked here, and taken with sigwait. The job shares our process group, so the terminal's keys and
signals to the group, SIGKILL too, reach it without our help. The witness passes on a SIGKILL that was sent to us alone.
"""

import os
import resource
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from .program import Program
from .terminal import is_foreground
from .witness import Witness, discard_pending, has_split_off

ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)

_TICK_S = 0.1
_CANCELLING_S = 30.0
# SIGXFSZ is left out because our own writes to the saved run may raise it.
_TAKEN = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGXFSZ}


def block_signals() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _TAKEN)
    for number in (signal.SIGCHLD, signal.SIGWINCH):  # without a handler, the system may discard these
        signal.signal(number, lambda _number, _frame: None)


def _next_signal() -> tuple[int, int | None]:
    """Its number, and its sender where the system tells."""
    if sys.platform == "darwin":
        return signal.sigwait(_TAKEN), None
    received = signal.sigwaitinfo(_TAKEN)
    return received.si_signo, received.si_pid


class SignalRelay:
    def __init__(self, job: int, program: Program, witness: Witness, update_terminal: Callable[[], None]) -> None:
        self._program = program
        self._arrivals: dict[int, float] = {}  # when each signal last came
        self._job = job
        self._job_exited = threading.Event()
        self._witness = witness
        self._update_terminal = update_terminal

    def wait_for_job(self) -> int:
        """Returns its exit code, or -N if signal N ended it."""
        while True:
            number, sender = _next_signal()
            if number != signal.SIGCHLD:
                self._pass_on(number, sender)
            elif (status := self._check_on_job()) is not None:
                break
        self._job_exited.set()
        self._witness.close()
        for number in ENDING_SIGNALS:  # these were meant for the job
            if discard_pending(number):
                self._arrivals[number] = time.monotonic()
        return status

    def cancelled_by(self) -> str | None:
        """The outside signal that ended the job. Only SIGTERM counts when it is old: a debugger outlives Ctrl-C."""
        for number in ENDING_SIGNALS:
            if number in self._arrivals and not self._program.ignores(number):
                age_s = time.monotonic() - self._arrivals[number]
                if number == signal.SIGTERM or age_s < _CANCELLING_S:
                    return signal_name(number)
        return None

    def _pass_on(self, number: int, sender: int | None) -> None:
        if sender != self._job:
            self._arrivals[number] = time.monotonic()
        if number == signal.SIGWINCH:
            self._update_terminal()
        with suppress(OSError):
            if self._witness.also_received(number):
                discard_pending(number)  # a second copy: the witness counted the two as one
                if self._has_own_group():
                    os.killpg(self._job, number)
            elif sender != self._job:
                os.kill(self._job, number)
            elif parent := os.getppid():  # the job signalled its parent, which bare would be ours
                os.kill(parent, number)

    def _has_own_group(self) -> bool:
        return has_split_off(self._job, recorder=os.getpid())

    def _check_on_job(self) -> int | None:
        while True:
            # Any child: as a container's first process, we inherit its orphans.
            pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
            if pid == 0:
                return None
            if pid == self._job and os.WIFSTOPPED(status):
                self._stop_too(os.WSTOPSIG(status))
            elif pid == self._job:
                return os.waitstatus_to_exitcode(status)

    def _stop_too(self, number: int) -> None:
        if number in (signal.SIGTTIN, signal.SIGTTOU) and self._hand_over_terminal():
            return
        self._update_terminal()
        if discard_pending(number):  # our own copy of it, which must not stop the job a second time
            self._witness.also_received(number)
        if signal.SIGCONT not in signal.sigpending():
            self._witness.expect_our_stop()
            _raise(number)

    def keep_terminal_with_job(self) -> None:
        """For a thread. A job that has made a group of its own would otherwise be stopped when it reads a key."""
        while not self._job_exited.wait(_TICK_S):
            if self._has_own_group():
                self._hand_over_terminal()

    def _hand_over_terminal(self) -> bool:
        with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:  # noqa: PTH123
            if is_foreground(terminal.fileno()) and self._has_own_group():
                os.tcsetpgrp(terminal.fileno(), self._job)
                os.killpg(self._job, signal.SIGCONT)
                return True
        return False


def wait_without_relay(job: int) -> int:
    """After a fault in the relay. It passes on only the signals that end a job, and may pass one on twice."""
    while not (ended := os.waitpid(job, os.WNOHANG))[0]:
        number, _ = _next_signal()
        if number in ENDING_SIGNALS:
            os.kill(job, number)
    return os.waitstatus_to_exitcode(ended[1])


def end_as(status: int) -> NoReturn:
    """Exit with that code, or die of signal -status. A shell ends its loop only if a command died of Ctrl-C."""
    if status < 0:
        with suppress(OSError, ValueError):  # no core dump of ours: a limit of 1 also stops one to a pipe
            hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
            resource.setrlimit(resource.RLIMIT_CORE, (1 if hard else 0, hard))
        _raise(-status)
        status = 128 - status  # a container's first process cannot signal itself
    os._exit(status)


def _raise(number: int) -> None:
    with suppress(OSError, ValueError):  # SIGKILL and SIGSTOP have no handler, and only the main thread may set one
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])  # it is delivered here
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")

"""The process that saves a job's output and passes it on, for as long as anything can print.

It is apart from the recorder, and outside the job's process group. So neither a signal, nor a fault in the recorder,
nor the return of `run` costs the job or its background children their output.
"""

import errno
import fcntl
import os
import select
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ..store import heartbeat
from ..store.journal import Journal
from .streams import OutputStream

_READ_BYTES = 1 << 20  # the most that a pipe can hold
_TERMINAL_READS = 32  # of 4 KiB each, which is more than a terminal can hold
_LINGER_S = 0.2  # for a `tee` of the job's, which prints its last lines just after the job has exited


class Delivery(NamedTuple):
    """What became of the output that the job wrote before it ended."""

    error: int  # the errno of a write that failed, or 0
    more_may_come: bool  # from a process that the job left running


class CopierLink:
    """Two pipes between the recorder and the copier. Make it before the fork, and have each close the other's ends."""

    def __init__(self) -> None:
        self.requests, self._requests_writer = os.pipe()
        self._replies, self.replies_writer = os.pipe()

    def close_copiers_ends(self) -> None:
        os.close(self.requests)
        os.close(self.replies_writer)

    def wait_until_saved(self) -> None:
        """Tell the copier that the job has ended, and wait until all that it printed is in the log."""
        with suppress(OSError):
            os.write(self._requests_writer, b".")
            os.read(self._replies, 1)

    def wait_until_delivered(self, timeout_s: float | None) -> Delivery | None:
        """None if a reader is still holding the output up. The copier then goes on without us."""
        if not select.select([self._replies], [], [], timeout_s)[0]:
            return None
        reply = os.read(self._replies, 2)
        delivery = Delivery(reply[0], bool(reply[1])) if reply else Delivery(errno.EIO, more_may_come=False)
        os.close(self._requests_writer)
        if not delivery.more_may_come:
            os.read(self._replies, 1)  # returns once the copier has exited, which unlocks the run
        return delivery


class _Channel:
    """One stream's way through the copier. While it has unsent bytes it is not read, so a slow reader slows the job."""

    def __init__(self, stream: OutputStream) -> None:
        self.source: int | None = stream.source
        self.sink = stream.sink
        self.unsent = bytearray()
        self.error = 0
        self.is_terminal = os.isatty(stream.source)
        self._sink_blocks = self.sink_is_pipe = False
        if self.sink is not None:
            mode = os.fstat(self.sink).st_mode
            self._sink_blocks = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or self.is_terminal
            write_only = fcntl.fcntl(self.sink, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
            self.sink_is_pipe = stat.S_ISFIFO(mode) and write_only
        os.set_blocking(stream.source, False)

    @property
    def is_open(self) -> bool:
        return self.source is not None or bool(self.unsent)

    def read(self) -> bytes:
        if self.source is None:
            return b""
        try:
            data = os.read(self.source, _READ_BYTES)
        except BlockingIOError:
            return b""
        except OSError:  # a terminal gives EIO in place of end of file
            data = b""
        if self.sink is not None:
            self.unsent += data
        if not data:
            self._end_source()
        return data

    def read_rest(self) -> bytes:
        return b"".join(self.read() for _ in range(_TERMINAL_READS if self.is_terminal else 1))

    def write(self) -> None:
        """Call it when the sink is writable."""
        assert self.sink is not None
        size = len(self.unsent)
        if self._sink_blocks and size > select.PIPE_BUF:
            # A write of PIPE_BUF bytes never blocks. It ends at a newline, since other jobs may share the pipe.
            size = self.unsent.rfind(b"\n", 0, select.PIPE_BUF) + 1 or select.PIPE_BUF
        try:
            del self.unsent[: os.write(self.sink, self.unsent[:size])]
        except BlockingIOError:
            pass  # some CI runners leave it non-blocking
        except OSError as error:
            self.error = error.errno or errno.EIO
        self._close_sink_if_done()

    def break_off(self) -> bytes:
        """The sink takes no more, so the job's next write must fail. Returns what the job had already written."""
        rest = self.read_rest()
        if self.unsent:
            self.error = self.error or errno.EPIPE
        self.unsent.clear()
        self._end_source()
        return rest

    def _end_source(self) -> None:
        if self.source is not None and self.sink is not None:  # closing a screen's terminal would hang the job up
            os.close(self.source)
        self.source = None
        self._close_sink_if_done()

    def _close_sink_if_done(self) -> None:
        if self.sink is not None and not self.is_open:
            os.close(self.sink)
            self.sink = None


class Copier:
    def __init__(self, journal: Journal, streams: list[OutputStream], link: CopierLink) -> None:
        self._journal = journal
        self._channels = [_Channel(stream) for stream in streams]
        self._link = link
        self._next_beat = 0.0

    def copy(self, recorder_died: Callable[[], None]) -> None:
        """Returns when the recorder has gone and every stream has ended."""
        self._copy_until_asked()
        if os.read(self._link.requests, 1):
            self._finish_jobs_output()
            self._copy_until_asked()
        else:
            recorder_died()
        while self._is_open():
            self._step()
        with suppress(OSError):
            self._journal.saved.heartbeat_path.unlink()

    def _copy_until_asked(self) -> None:
        while not self._step(also=self._link.requests):
            pass

    def _finish_jobs_output(self) -> None:
        deadline = time.monotonic() + _LINGER_S
        while self._is_open() and (left_s := deadline - time.monotonic()) > 0:
            self._step(timeout_s=left_s)
        for channel in self._channels:
            self._save(channel.read_rest())
        self._reply(b".")
        while any(channel.unsent for channel in self._channels):
            self._step(reading=False)
        for channel in self._channels:
            self._save(channel.read())  # finds the end of a stream that a slow reader had held up
        error = next((channel.error for channel in self._channels if channel.error), 0)
        self._reply(bytes([error, self._is_open()]))

    def _step(self, *, also: int | None = None, reading: bool = True, timeout_s: float = heartbeat.EVERY_S) -> bool:
        """Wait once, and move what can be moved. Says whether `also` is readable."""
        if time.monotonic() >= self._next_beat:
            heartbeat.beat(self._journal.saved.heartbeat_path)
            self._next_beat = time.monotonic() + heartbeat.EVERY_S
        to_read = [channel for channel in self._channels if reading and not channel.unsent]
        # The writing end of a pipe becomes readable when its reader has gone.
        watched = [also, *(each.source for each in to_read), *(each.sink for each in to_read if each.sink_is_pipe)]
        sinks = [channel.sink for channel in self._channels if channel.unsent]
        readable, writable, _ = select.select(_present(watched), _present(sinks), [], timeout_s)
        if any(channel.source in readable for channel in to_read):
            # stderr is read first and saved last, so that no error precedes the progress that led up to it.
            self._save(b"".join(reversed([channel.read() for channel in reversed(to_read)])))
        for channel in self._channels:
            if channel.sink in writable:
                channel.write()
            if channel.sink is not None and (channel.error or channel.sink in readable):
                self._save(channel.break_off())
                if channel.error:
                    self._journal.troubled(f"the job's output could not be passed on: {os.strerror(channel.error)}")
        return also in readable

    def _is_open(self) -> bool:
        return any(channel.is_open for channel in self._channels)

    def _save(self, data: bytes) -> None:
        if not data:
            return
        try:
            self._journal.write_output(data)
        except Exception as error:  # if this process ended, the job's next write would kill it
            self._journal.faulted(error)

    def _reply(self, data: bytes) -> None:
        with suppress(OSError):  # the recorder may not have waited
            os.write(self._link.replies_writer, data)


def _present(descriptors: list[int | None]) -> list[int]:
    return [descriptor for descriptor in descriptors if descriptor is not None]

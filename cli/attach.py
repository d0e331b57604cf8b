"""Opens the screen on some logs, or prints the report where there is no terminal."""

import io
import os
import select
import stat
import sys
from typing import TYPE_CHECKING

from ..runner.errors import InputError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from ..runner.store.saved import SavedRun


def has_piped_input() -> bool:
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(0).st_mode)


def has_screen() -> bool:
    return os.isatty(1) and os.isatty(2) and os.environ.get("TERM") != "dumb"


def has_keyboard() -> bool:
    """False for `inductop run -- job &` too, where a screen would be stopped as soon as it drew."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # it is not our controlling terminal
        return os.isatty(0)


class _Terminal(io.FileIO):
    """Once a write has failed, as on a closed terminal, Textual waits for ever to finish drawing."""

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except OSError:
            return memoryview(data).nbytes


def take_terminal() -> None:
    """Textual draws on standard error, and reads keys from standard input, where a log may have been piped."""
    screen = io.TextIOWrapper(io.BufferedWriter(_Terminal(2, "w", closefd=False)), sys.stderr.encoding, "replace")
    sys.__stderr__ = screen  # pyright: ignore[reportAttributeAccessIssue]
    if not os.isatty(0):
        try:
            os.dup2(os.open(os.ctermid(), os.O_RDONLY), 0)
        except OSError as error:
            raise InputError(f"no keyboard ({error.strerror}): use inductop report") from error
    from ..tui.hangup import guard_exit

    guard_exit()


def attach(targets: list[str], *, replay: bool = False) -> int:
    if not has_screen():
        from .report import print_report

        return print_report(targets)
    if "-" in targets and os.isatty(0):
        raise InputError("standard input is the keyboard: pipe a log in, or name one")
    from ..runner.logs.monitor import Monitor

    with Monitor(targets, follow=True) as monitor:
        from ..tui.app import Inductop

        take_terminal()
        app = Inductop(monitor, replay=replay)
        app.run()
        from ..analysis.verdict import EXIT_CODES, judge

        if monitor.saved and not replay and not app.return_code:
            print(f"{_parting_words(monitor.saved)}: inductop {monitor.saved.id}", file=sys.stderr)
        with monitor.lock:
            status = judge(monitor.run).status if monitor.progress is None else "incomplete"
        if app.return_code == 1 and app.watched:  # a fault of ours must not kill the job that writes to us
            app.watched.job_control.take_pipes()
    if app.watched and (pipes := app.watched.job_control.pipes_to_pass_on):
        _pass_through(pipes)
        status = "failed" if status == "failed" else "incomplete"  # the rest was not read
    return app.return_code or EXIT_CODES[status]


def _parting_words(saved: "SavedRun") -> str:
    if not saved.is_live():
        return "Saved. To open it again"
    if saved.stop_path.exists():
        return "The job is still stopping. To watch it, or kill it"
    return "The job runs on. To watch it again"


def _pass_through(pipes: list[int]) -> None:
    while pipes:
        for pipe in select.select(pipes, [], [])[0]:
            if data := os.read(pipe, 1 << 16):
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
            else:
                pipes.remove(pipe)

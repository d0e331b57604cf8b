"""The names of the signals that end a process, from a number, an exit code or a shell's words."""

import signal

SHELL_WORDS = {
    "Segmentation fault": "SIGSEGV",
    "Aborted": "SIGABRT",
    "Bus error": "SIGBUS",
    "Floating point exception": "SIGFPE",
    "Floating-point exception": "SIGFPE",
    "Illegal instruction": "SIGILL",
    "Killed": "SIGKILL",
    "Hangup": "SIGHUP",
    # As a shell says it in Chinese.
    "段错误": "SIGSEGV",
    "已放弃": "SIGABRT",
    "总线错误": "SIGBUS",
    "已杀死": "SIGKILL",
}

_BY_NUMBER = {number.value: number.name for number in signal.Signals}


def signal_name(printed: str) -> str:
    """For `9`, `Killed` or `SIGKILL`."""
    if printed.isdecimal():
        return _BY_NUMBER.get(int(printed), f"signal {printed}")
    return SHELL_WORDS.get(printed.capitalize(), printed)


def signal_of_exit(code: int) -> str | None:
    """Python reports a signal as a negative code, and a shell as 128 plus its number."""
    if code < 0:
        return signal_name(str(-code))
    return _BY_NUMBER.get(code - 128) if code < 160 else None

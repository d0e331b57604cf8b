"""The command line. Each command imports what it needs, so that none waits for another's libraries."""

import argparse
import gc
import math
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from io import TextIOWrapper
from typing import cast

from ..runner.errors import InputError

_EXAMPLES = """\
commands:
  inductop LOG...         watch files, folders, quoted globs, a pipe or a saved run
  inductop run -- CMD...  launch a job, record it and watch it
  inductop                your jobs: those running here, and the saved runs
  inductop list PATH...   the same for a folder of logs
  inductop report LOG...  the same answers without a screen
  inductop wait TARGET    return when a job ends or needs a person
  inductop inspect WHAT   ask a live job for its time, stacks, memory or kernels
  inductop diff A B       what changed between two logs or saved runs
  inductop shortlist RUN  the few Triton configs worth keeping, as Python
  inductop demo           replay a real GPU run
  inductop prune          delete saved runs

examples:
  inductop run -- python train.py
  pytest -s 2>&1 | tee test.log | inductop
  inductop 'slurm-4711-*.out'
  inductop report last --markdown

Each command has its own --help.
exit codes: 0 no failure, 1 failed (diff: B is worse), 2 bad usage or input, 3 incomplete
"""
_OBJECTS_A_COLLECTION = 100_000  # loading makes no garbage, so frequent collections would only slow the start
_LOG_HELP = "a file, folder, quoted glob, saved run (its id, or 'last'), or - for standard input"


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"inductop {version('inductop')}")
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    if sys.platform == "win32":
        print("inductop: it needs Linux or macOS. On Windows, run it inside WSL.", file=sys.stderr)
        return 2
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    name = arguments.pop(0) if arguments and arguments[0] in _COMMANDS else ""
    parser = argparse.ArgumentParser(f"inductop {name}".strip(), formatter_class=argparse.RawDescriptionHelpFormatter)
    if sys.stdout:  # a job may be launched with it closed
        cast(TextIOWrapper, sys.stdout).reconfigure(errors="replace")
    try:
        code = _COMMANDS.get(name, _watch)(parser, arguments)
        if sys.stdout:
            sys.stdout.flush()
    except InputError as error:
        from .notices import say

        say(str(error))
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 141
    except KeyboardInterrupt:
        if name == "run":  # a shell ends its loop only if the command dies of the signal
            import signal

            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        return 130
    gc.freeze()  # or Python would walk and free the whole Run as it exits
    return code


def _watch(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    parser.description = "The top of torch.compile: shows how a PyTorch job is going, and what to change at which line."
    parser.epilog = _EXAMPLES
    parser.add_argument("logs", nargs="*", metavar="LOG", help=_LOG_HELP)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    logs: list[str] = parser.parse_args(arguments).logs
    if logs and logs[0].isalpha() and logs[0] != "last" and not os.path.lexists(logs[0]):
        from difflib import get_close_matches

        for meant in get_close_matches(logs[0], _COMMANDS, n=1, cutoff=0.75):
            parser.error(f"no command {logs[0]}: did you mean {meant}? To wait for such a file, name ./{logs[0]}")
    from .attach import attach, has_piped_input

    if logs or has_piped_input():
        return attach(logs or ["-"])
    from .job_list import list_jobs

    return list_jobs([], None)


def _list(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    parser.description = (
        "A row for each job: those whose logs are in PATH, or else those running here and the saved runs."
    )
    parser.add_argument("paths", nargs="*", metavar="PATH", help="a folder of logs, a log or a quoted glob")
    _add_forms(parser, text="print even on a terminal", json="every job, for programs")
    parser.set_defaults(form=None)
    options = parser.parse_intermixed_args(arguments)
    from .job_list import list_jobs

    return list_jobs(options.paths, options.form)


def _report(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    parser.description = "Print the monitor's answers. Exits 1 if the run failed, 3 if it is incomplete."
    parser.add_argument("logs", nargs="*", metavar="LOG", help=_LOG_HELP)
    _add_forms(
        parser,
        brief="the answer and its deciding log lines, in about 1,200 characters",
        json="every field, for programs",
        markdown="for a bug report or a CI summary",
        csv="a row for each candidate kernel",
        csv_steps="a row for each figure at each training step",
    )
    parser.add_argument("--all", action="store_true", help="every row, not only what fits a screen")
    options = parser.parse_intermixed_args(arguments)
    from .attach import has_piped_input
    from .report import print_report

    if not options.logs and not has_piped_input():
        parser.error("name a log, or pipe one in")
    return print_report(options.logs or ["-"], form=options.form, everything=options.all)


def _wait(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    parser.description = (
        "Return when the job ends, crashes, stays NaN, hangs or asks for input, and print the brief report."
    )
    parser.epilog = (
        "exit codes: 0 no failure, 1 failed or hung, 2 bad usage or input, 3 a prompt, incomplete or timed out"
    )
    parser.add_argument("targets", nargs="+", metavar="TARGET", help=f"{_LOG_HELP}; or the pid of inductop run, as $!")
    parser.add_argument("--timeout", type=_seconds, default=math.inf, metavar="SECONDS", help="give up after this long")
    parser.add_argument(
        "--hang-after",
        type=_seconds,
        default=600,
        metavar="SECONDS",
        help="without progress (default: 600; inf for never)",
    )
    options = parser.parse_intermixed_args(arguments)
    if not options.hang_after:
        parser.error("--hang-after needs more than 0 seconds")
    from .wait import wait

    return wait(options.targets, timeout_s=options.timeout, hang_s=options.hang_after)


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text} is no number of seconds")


def _diff(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    parser.description = "Compare two runs. Exits 1 if B is worse beyond noise, 3 if the two cannot be compared."
    parser.add_argument("before", metavar="A", help=_LOG_HELP)
    parser.add_argument("after", metavar="B")
    _add_forms(parser, text="print even on a terminal", json="every change, for programs", markdown="for a CI summary")
    parser.set_defaults(form=None)
    options = parser.parse_args(arguments)
    from .compare import compare

    return compare(options.before, options.after, options.form)


def _shortlist(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    parser.description = "Print, as Python, the fewest configs that keep every key of a Triton kernel near its best."
    parser.add_argument("logs", nargs="+", metavar="RUN", help=_LOG_HELP)
    parser.add_argument("--within", type=float, default=3, metavar="PERCENT", help="how near (default: 3)")
    options = parser.parse_intermixed_args(arguments)
    from .shortlist import print_shortlist

    return print_shortlist(options.logs, within_percent=options.within)


def _run(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    parser.description = "Launch a job, record it and watch it. Closing the screen does not stop the job."
    parser.usage = "inductop run [--cold] [--plain] [--find-nan | --no-probe] -- CMD..."
    parser.add_argument(
        "--cold", action="store_true", help="use fresh compile caches, so that everything is tuned again"
    )
    parser.add_argument("--plain", action="store_true", help="no screen: pass the output through, then report")
    probe = parser.add_mutually_exclusive_group()
    probe.add_argument("--find-nan", action="store_true", help="also find the step, op and line where a NaN begins")
    probe.add_argument("--no-probe", action="store_true", help="load nothing into the job's Python")
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="CMD", help="python train.py, pytest, torchrun ..."
    )
    options = parser.parse_args(arguments)
    command: list[str] = options.command
    if command[:1] == ["--"]:
        command = command[1:]
    if not command:
        parser.error("name a command, as in: inductop run -- python train.py")
    from .jobs import run_job

    return run_job(
        command, cold=options.cold, plain=options.plain, probe=not options.no_probe, find_nan=options.find_nan
    )


def _inspect(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    from .inspect import inspect

    return inspect(parser, arguments)


def _demo(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    parser.description = "Replay a recording of a real GPU run."
    parser.add_argument("--live", action="store_true", help="run real torch and Triton work on this machine instead")
    options = parser.parse_args(arguments)
    from .jobs import demo

    return demo(live=options.live)


def _prune(parser: argparse.ArgumentParser, arguments: list[str]) -> int:
    parser.description = "Delete saved runs. A live one is never deleted."
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("ids", nargs="*", default=[], metavar="ID", help="as bare 'inductop' lists them")
    which.add_argument("--older-than", type=float, metavar="DAYS", help="those that began longer ago")
    which.add_argument("--all", action="store_true", help="all that have ended")
    options = parser.parse_args(arguments)
    if options.older_than is not None and not options.older_than >= 0:
        parser.error("--older-than needs 0 days or more")
    from .jobs import prune

    return prune(options.ids, older_than_days=options.older_than, everything=options.all)


def _add_forms(parser: argparse.ArgumentParser, **forms: str) -> None:
    group = parser.add_mutually_exclusive_group()
    for form, purpose in forms.items():
        group.add_argument(f"--{form.replace('_', '-')}", dest="form", action="store_const", const=form, help=purpose)
    parser.set_defaults(form="text")


_COMMANDS: dict[str, Callable[[argparse.ArgumentParser, list[str]], int]] = {
    "list": _list,
    "report": _report,
    "wait": _wait,
    "inspect": _inspect,
    "diff": _diff,
    "shortlist": _shortlist,
    "run": _run,
    "demo": _demo,
    "prune": _prune,
}

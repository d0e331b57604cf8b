"""Describes from outside a script's Pythons that the probe is not in, as after `PYTHONPATH=src python a.py`."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..probe.inductop_probe.records import HOST, digest

_OPTIONS_WITH_VALUE = ("-X", "-W")


def pythons_below(pid: int, ancestors: tuple[int, ...] = ()) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each that no other Python started, with its ancestors, the parent first."""
    with suppress(OSError):  # it has just exited, or there is no /proc
        if Path(f"/proc/{pid}/exe").readlink().name.startswith("python"):
            if ancestors:
                yield pid, ancestors
            return
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from pythons_below(int(child), (pid, *ancestors))


def records_of(pid: int, ancestors: tuple[int, ...]) -> list[dict[str, Any]]:
    """Those that the probe would have written at its start. Raises OSError if it has gone."""
    folder = Path(f"/proc/{pid}")
    arguments = os.fsdecode((folder / "cmdline").read_bytes()).split("\0")[:-1]
    ignored = int((folder / "status").read_text(errors="replace").partition("SigIgn:")[2].split()[0], 16)
    name = _script_name(arguments)
    who = {"time": time.time(), "pid": pid, "rank": None}
    process = {"host": HOST, "parent": ancestors[0], "name": name, "command": digest(repr(arguments))}
    command = {
        "ancestors": ancestors,
        "parent_name": "",
        "environment": digest(repr(sorted((folder / "environ").read_bytes().split(b"\0")))),
        "in_background": bool(ignored >> (signal.SIGINT - 1) & 1) or os.getpgid(pid) != os.getpgid(ancestors[0]),
        "silent": name == "-c",  # whether it printed is not known
    }
    return [{"kind": "process", **who, **process, "forked": False, "born": ""}, {"kind": "command", **who, **command}]


def _script_name(arguments: list[str]) -> str:
    for previous, word in pairwise(arguments):
        if word in ("-c", "-") or not (word.startswith("-") or previous in _OPTIONS_WITH_VALUE):
            return Path(word).name
    return ""

"""Describes, from /proc, a script's Python that has no probe, as after `PYTHONPATH=src python a.py`."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from ..probe.inductop_probe.records import HOST, digest
from ..probe.inductop_probe.scripts import how_started
from ..probe.inductop_probe.system import read

_OPTIONS_WITH_VALUE = ("-X", "-W")


def is_python(pid: int) -> bool:
    """Raises OSError if it has gone, or there is no /proc."""
    return Path(f"/proc/{pid}/exe").readlink().name.startswith("python")


def pythons_below(parent: int) -> Iterator[int]:
    """Each that no other Python started."""
    with suppress(OSError):
        for child in map(int, read(f"/proc/{parent}/task/{parent}/children").split()):
            with suppress(OSError):
                yield from [child] if is_python(child) else pythons_below(child)


def records_of(pid: int) -> list[dict[str, Any]]:
    """Those that the probe would have written at its start. Raises OSError or IndexError if it has gone."""
    arguments = os.fsdecode(read(f"/proc/{pid}/cmdline")).split("\0")[:-1]
    name, facts = _script_name(arguments), how_started(pid)
    who = {"time": time.time(), "pid": pid, "rank": None}
    command = digest(repr(pid if name in ("", "-") else arguments))
    process = {"host": HOST, "parent": facts["ancestors"][0], "name": name, "command": command}
    return [
        {"kind": "process", **who, **process, "forked": False, "born": ""},
        {"kind": "command", **who, **facts, "silent": name == "-c"},  # whether it printed is not known
    ]


def _script_name(arguments: list[str]) -> str:
    for previous, word in pairwise(arguments):
        if word in ("-c", "-") or not (word.startswith("-") or previous in _OPTIONS_WITH_VALUE):
            return Path(word).name
    return ""

"""A launched job's environment. Nothing that it gains is part of a cache key, or changes which kernels are chosen."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# Names the saved run to the probe, and marks the job's processes wherever they go.
RUN_VARIABLE = "INDUCTOP_RUN"
FIND_NAN_VARIABLE = "INDUCTOP_FIND_NAN"

_PROBE = str(Path(__file__).parent.with_name("probe"))
# After an unset PYTHONPATH, `$PYTHONPATH:lib` includes the current folder. This spelling tells the probe to keep that.
_PROBE_ALONE = f"{_PROBE}/."
_TEST_OF_PYTHONPATH = re.compile(rb"""\{PYTHONPATH:?\+|-[nz] "?\$\{?PYTHONPATH""")
_WORDS_TRIED, _LONGEST_SCRIPT = 8, 1 << 20
_REMOTE_CACHES = ("FX_GRAPH", "AUTOGRAD", "AUTOTUNE")
# Advice may name these, and should not when they are already set. No other variable of the user's is saved.
_ADVISED = (
    *("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "CUDA_LAUNCH_BLOCKING"),
    *("TORCHINDUCTOR_COMPILE_THREADS", "PYTHONFAULTHANDLER"),
)


def users_environment(program: str) -> dict[str, str]:
    """Ours, less what starting inductop in place of the program has changed."""
    environment = dict(os.environ)
    with suppress(OSError):  # in the C locale Python sets LC_CTYPE as it starts; the kernel has the original
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        environment.pop("LC_CTYPE", None)
        for entry in entries:
            if entry.startswith("LC_CTYPE="):
                environment["LC_CTYPE"] = entry.partition("=")[2]
    if Path(environment.get("_", "")).name == "inductop":  # a shell puts the program's path here
        environment["_"] = program
    return environment


def monitoring_variables(command: Sequence[str], users: Mapping[str, str], run: Path, *, probe: bool) -> dict[str, str]:
    added = {RUN_VARIABLE: str(run)}
    path = users.get("PYTHONPATH", "")
    already_probed = not {_PROBE, _PROBE_ALONE}.isdisjoint(path.split(os.pathsep))  # by an outer `inductop run`
    if probe and not already_probed:
        if path:
            added["PYTHONPATH"] = f"{_PROBE}{os.pathsep}{path}"
        else:
            added["PYTHONPATH"] = _PROBE if _tests_before_extending(command) else _PROBE_ALONE
    return added


def _tests_before_extending(command: Sequence[str]) -> bool:
    """Whether its script avoids an empty entry in PYTHONPATH. The result looks the same, so only its text can tell."""
    texts = [os.fsencode(word) for word in command]
    for word in command[:_WORDS_TRIED]:
        with suppress(OSError):
            path = Path(word)
            if path.is_file() and path.stat().st_size <= _LONGEST_SCRIPT and path.suffix != ".py":
                texts.append(path.read_bytes())
    return any(map(_TEST_OF_PYTHONPATH.search, texts))


def known_settings(users: Mapping[str, str]) -> dict[str, str]:
    return {name: users[name] for name in _ADVISED if name in users}


def cold_variables(caches: Path | None) -> dict[str, str]:
    if caches is None:
        return {}
    remote = {f"TORCHINDUCTOR_{cache}_REMOTE_CACHE": "0" for cache in _REMOTE_CACHES}
    return {"TORCHINDUCTOR_CACHE_DIR": str(caches / "inductor"), "TRITON_CACHE_DIR": str(caches / "triton"), **remote}

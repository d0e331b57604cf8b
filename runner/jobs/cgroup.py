"""The limits on this process's memory and CPU: those of its cgroup, as Slurm and containers set, or the machine's."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .forks import read_proc_file

_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# For cgroups v2 and v1. The file that has the limit -> the file that has the usage, and the prefix in memory.stat.
_MEMORY_FILES = {"memory.max": ("memory.current", ""), "memory.limit_in_bytes": ("memory.usage_in_bytes", "total_")}


def read_figures(path: Path | str, *names: str) -> dict[str, int]:
    """Those that it has, in bytes, from lines such as "RssAnon: 12 kB" and "anon 4096". Raises OSError."""
    text = "\n" + read_proc_file(str(path)).decode(errors="replace")
    lines = re.findall(rf"\n({'|'.join(names)}):?\s+(\d+)( kB)?", text)
    return {name: int(value) * (1024 if unit else 1) for name, value, unit in lines}


class MemoryLimit:
    def __init__(self, machine_total: int) -> None:
        self.limit = machine_total
        self._file: Path | None = None
        for folder in _folders("memory"):
            for name in _MEMORY_FILES:
                with suppress(OSError, ValueError):  # it is "max" where there is none
                    if (limit := int((folder / name).read_text())) < self.limit:
                        self.limit, self._file = limit, folder / name

    @property
    def by_cgroup(self) -> bool:
        return self._file is not None

    def free(self, machine_available: int) -> int:
        """The page cache counts as free, since the kernel gives it up before it kills anything."""
        if self._file:
            usage, prefix = _MEMORY_FILES[self._file.name]
            with suppress(OSError, ValueError):
                stat = self._file.with_name("memory.stat")
                cache = sum(read_figures(stat, f"{prefix}active_file", f"{prefix}inactive_file").values())
                free = self.limit - int(self._file.with_name(usage).read_text()) + cache
                return max(0, min(free, machine_available))
        return machine_available


def cores_allowed() -> float:
    cores = float(len(os.sched_getaffinity(0)))
    for folder in _folders("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # the quota is "max" or -1 where there is none
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                if quota > 0:
                    cores = min(cores, quota / period)
    return cores


def _folders(controller: str) -> Iterator[Path]:
    """Ours and each above it, since any may set the limit. In a container, only the topmost may be there."""
    lines: list[str] = []
    with suppress(OSError):
        lines = _OWN_CGROUPS.read_text().splitlines()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (_ROOT / controllers / folder for folder in (own, *own.parents))

"""Shows that a run is in use where its lock cannot: on NFS and Lustre, `flock` may hold on one node only."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

EVERY_S = 5.0
FRESH_S = 120.0  # allows for a file server's caches, and for clocks that differ


def beat(path: Path) -> None:
    """Opens and closes the file each time, since NFS shows a write to other hosts only after a close."""
    fields = {"time": time.time(), "pid": os.getpid(), "place": pid_namespace()}
    with suppress(OSError), os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write(json.dumps(fields).ljust(256))  # in place, so that it needs no room on a full disk


def silence(path: Path) -> float | None:
    """Seconds since the last beat. None when its writer is known to have gone."""
    try:
        beat = json.loads(path.read_bytes())
        if beat["place"] == pid_namespace():
            with suppress(PermissionError):
                os.kill(beat["pid"], 0)
        return time.time() - beat["time"]
    except (ValueError, TypeError, LookupError, OverflowError):  # caught in mid-write
        with suppress(OSError):
            return time.time() - path.stat().st_mtime
    except OSError:
        pass
    return None


def pid_namespace() -> str:
    """Equal for two processes only if a process id means the same to both."""
    place = os.uname().nodename
    with suppress(OSError):
        place += f" {Path('/proc/sys/kernel/random/boot_id').read_text().strip()}"
        place += f" {Path('/proc/self/ns/pid').readlink()}"
    return place

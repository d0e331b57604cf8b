"""The commands that launch, replay and delete runs."""

import os
import shutil
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from ..model.text import printable
from ..runner.errors import InputError
from ..runner.saved import SavedRun, find_saved, list_saved

_DAY_S = 86_400


def run_job(command: list[str], *, cold: bool, plain: bool, probe: bool) -> int:
    if os.name != "posix":
        raise InputError("launching a job needs Linux or macOS; send its output to a file, and attach to that")
    from ..runner.launch import Launch

    if shutil.which(command[0]) is None:
        exists = os.sep in command[0] and Path(command[0]).exists()
        _say(f"{command[0]}: {'not an executable file' if exists else 'command not found'}")
        return 126 if exists else 127
    on_screen = not plain and _has_terminal()
    try:
        launch = Launch(command, cold=cold, probe=probe)
    except OSError as error:
        problem = f"cannot save the run: {error}. Set INDUCTOP_RUNS to a folder with room"
        if on_screen or cold:
            raise InputError(problem) from error
        _say(f"{problem}. The job runs unmonitored.")  # it may have waited hours in a queue
        os.execvp(command[0], command)
    if on_screen:
        launch.detach()
        from .attach import attach

        return attach([str(launch.saved.folder)])
    status = launch.run_in_foreground()
    _report(launch.saved)
    return status


def _report(saved: SavedRun) -> None:
    """Whatever becomes of the report, the exit status stays the job's."""
    try:
        from .report import print_report

        print_report([str(saved.folder)], stream=sys.stderr)
    except (Exception, KeyboardInterrupt) as error:
        with suppress(OSError):
            _say(f"no report on {saved.id}: {error!r}")


def demo(*, live: bool) -> int:
    from ..runner.demo import RECORDING, WORKLOAD

    if live:
        if find_spec("torch") is None:
            raise InputError("the live demo runs real PyTorch work; install it with: pip install 'inductop[torch]'")
        return run_job([sys.executable, str(WORKLOAD)], cold=True, plain=False, probe=True)
    from .attach import attach

    if not _has_terminal() or os.name != "posix":
        _say("this is a recording of a real GPU run")
        return attach([str(RECORDING)], replay=True)
    from ..runner.demo.replay import replaying

    with replaying(SavedRun(RECORDING)) as saved:
        attach([str(saved.folder)], replay=True)
    return 0


def prune(ids: list[str], *, older_than_days: float | None, everything: bool) -> int:
    from ..model.units import size

    known = {saved.folder.resolve(): saved for saved in list_saved()}
    if not (ids or everything or older_than_days is not None):
        held = f"{_count(len(known))} in {size(sum(saved.size for saved in known.values()))}"
        raise InputError(f"{held}; say which to delete: ids, --older-than DAYS or --all")
    chosen = [_named(name, known) for name in ids] or list(known.values())
    if older_than_days is not None:
        chosen = [saved for saved in chosen if _last_written(saved) < time.time() - older_than_days * _DAY_S]
    freed: list[int] = []
    for saved in dict.fromkeys(chosen):
        if saved.is_live():
            _say(f"{saved.id} is still running, and is kept")
            continue
        held = saved.size
        try:
            shutil.rmtree(saved.folder)
        except OSError as error:
            raise InputError(f"cannot delete {saved.id}: {error}") from error
        freed.append(held)
    print(f"Deleted {_count(len(freed))}, which freed {size(sum(freed))}.")
    return 0


def _named(name: str, known: dict[Path, SavedRun]) -> SavedRun:
    """Only from our own folder: a copy elsewhere may have the user's files in it."""
    saved = find_saved(name)
    if saved is None or saved.folder.resolve() not in known:
        raise InputError(f"no saved run is named {name}")
    return known[saved.folder.resolve()]


def _last_written(saved: SavedRun) -> float:
    return max(path.lstat().st_mtime for path in saved.folder.iterdir())


def _count(runs: int) -> str:
    return f"{runs:,} saved run{'' if runs == 1 else 's'}"


def _has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1) and os.isatty(2)


def _say(message: str) -> None:
    print(f"inductop: {printable(message)}", file=sys.stderr, flush=True)

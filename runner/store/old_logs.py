"""Release 0.1 saved a command with its secrets, and the log with whichever of them the job printed."""

import atexit
import json
import shutil
from pathlib import Path

from ..errors import InputError
from .saved import SavedRun
from .scrubbing import Scrubber


def log_to_show(saved: SavedRun) -> Path:
    """The run's own log; or, if its command holds secrets, a temporary copy without them."""
    if saved.read_header().host:  # only 0.1 names no host
        return saved.log_path
    command = [str(word) for word in json.loads(saved.header_path.read_bytes())["command"]]
    scrubber = Scrubber(command)
    if not scrubber.knows_secrets or not saved.log_path.is_file():
        return saved.log_path
    from tempfile import mkdtemp

    try:
        folder = Path(mkdtemp(prefix="inductop-masked-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        copy = Path(shutil.copy2(saved.log_path, folder))
        copy.chmod(0o600)
        scrubber.scrub_file(copy)
    except OSError as error:
        raise InputError(f"cannot make a copy of {saved.id}'s log without its secrets: {error}. Set TMPDIR") from error
    return copy

"""Records the demo's workload, with a kernel profile. Run it on a GPU: python docs/record_demo.py FOLDER"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import inductop.runner
from inductop.runner.demo import WORKLOAD

PROFILE_AT = "step 1000/"


def record(destination: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        job = shutil.copytree(WORKLOAD.parent, Path(scratch) / "job")
        runs = Path(scratch) / "runs"
        options = {"cwd": job, "env": {**os.environ, "INDUCTOP_RUNS": str(runs)}, "text": True}
        command = ["inductop", "run", "--cold", "--", "python", WORKLOAD.name]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options) as running:
            for line in running.stdout:
                print(line, end="")
                if line.startswith(PROFILE_AT):
                    subprocess.Popen(["inductop", "inspect", "kernels"], **options)
        copy_with_neutral_paths(next(runs.iterdir()), destination, scratch)


def copy_with_neutral_paths(run: Path, destination: Path, scratch: str) -> None:
    ignored = shutil.ignore_patterns("lock", "heartbeat", "claims", "exit-*", "summary.json")
    shutil.copytree(run, destination, ignore=ignored)
    packages = "/home/user/.venv/lib/python3.12/site-packages"
    neutral = {
        str(Path(inductop.runner.__file__).parents[2]): packages,
        str(Path(find_spec("torch").origin).parents[1]): packages,
        sys.executable: "/home/user/.venv/bin/python",
        scratch: "/home/user",
        f'"{os.uname().nodename}"': '"gpu-host"',
    }
    log = (destination / "output.log").read_bytes()

    def moved(size: re.Match[str]) -> str:
        """Records point into the log by byte."""
        return str(len(replaced(log[: int(size[0])].decode(errors="ignore"), neutral).encode()))

    for path in destination.rglob("*.json*"):
        path.write_text(re.sub(r'(?<="log_bytes":)\d+', moved, replaced(path.read_text(), neutral)))
    (destination / "output.log").write_bytes(replaced(log.decode(), neutral).encode())
    status = json.loads((destination / "status.json").read_text())
    del status["sizes"]  # or the shorter files would be taken for a partial copy
    (destination / "status.json").write_text(json.dumps(status))


def replaced(text: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


if __name__ == "__main__":
    record(Path(sys.argv[1]))

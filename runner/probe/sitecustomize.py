"""Loads the probe into every Python that a launched job starts, then steps aside for the user's own sitecustomize.

This folder is on the job's PYTHONPATH, so this file must compile under any Python, however old.
"""

import os
import sys

if sys.version_info >= (3, 9):  # noqa: UP036
    __import__("inductop_probe").install()

_here = os.path.realpath(os.path.dirname(__file__))  # noqa: PTH120
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != _here]

_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if getattr(error, "name", "sitecustomize") != "sitecustomize":
        raise
    sys.modules["sitecustomize"] = _this

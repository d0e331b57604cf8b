"""What a command says beside its answer."""

import sys

from ..model.text import printable


def say(message: str) -> None:
    print(f"inductop: {printable(message)}", file=sys.stderr, flush=True)

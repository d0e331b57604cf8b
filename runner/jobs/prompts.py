"""Under a screen: notices that the job is asking something, and types the user's answers into its terminal."""

import os
import re
import termios
import time
from contextlib import suppress

from ...model.job import Prompt
from ..store.journal import Journal
from ..store.saved import ANSWER_PREFIX
from .terminal import LOCAL_FLAGS, has_waiting_reader

_QUIET_S = 0.3
_IDLE_S = 2.0
_LONGEST_PROMPT = 160
LIKE_A_PROMPT = re.compile(r"(?:[:?>]|\([Pp]db\+*\)|\[[Yy](?:es)?/[Nn]o?\]|\([Yy](?:es)?/[Nn]o?\)) ?$")


class Prompts:
    def __init__(self, journal: Journal, ours: int, jobs: int) -> None:
        self._journal = journal
        self._ours, self._jobs = ours, jobs
        self._shown: Prompt | None = None
        self._unsent = b""
        self._last_answer = 0.0

    @property
    def descriptors(self) -> list[int]:
        return [self._ours, self._jobs]

    def update(self, files: list[str], idle_s: float) -> None:
        """`files` are those in the run's folder; `idle_s` is the time since the job used a CPU or GPU."""
        self._type_answers(files)
        with suppress(termios.error):
            if (prompt := self._prompt(idle_s)) != self._shown:
                self._shown = prompt
                self._journal.asked(prompt)

    def discard_answers(self) -> None:
        with suppress(OSError):
            for path in self._journal.saved.folder.glob(f"{ANSWER_PREFIX}*"):
                path.unlink()

    def _type_answers(self, files: list[str]) -> None:
        for name in sorted(name for name in files if name.startswith(ANSWER_PREFIX)):
            with suppress(OSError):
                path = self._journal.saved.folder / name
                keys = path.read_bytes()
                path.unlink()
                self._unsent += keys
                self._last_answer = time.time()
        if self._unsent:
            with suppress(OSError):
                self._unsent = self._unsent[os.write(self._ours, self._unsent) :]

    def _prompt(self, idle_s: float) -> Prompt | None:
        since = max(self._journal.last_output, self._last_answer)
        if time.time() - since < _QUIET_S:
            return None
        lines = self._journal.saved.last_lines()
        modes = termios.tcgetattr(self._jobs)[LOCAL_FLAGS]
        reads_lines = bool(modes & termios.ICANON)
        # A line editor waits in select, where it cannot be seen, but it turns the terminal's own editing off.
        is_reading = has_waiting_reader(self._jobs) or not reads_lines
        is_idle = idle_s >= _IDLE_S
        looks_like_prompt = bool(LIKE_A_PROMPT.search(lines[-1]))
        # One sign is not enough: a thread may read the keyboard while the job works on, and srun always reads it.
        if [is_reading, is_idle, looks_like_prompt].count(True) < 2:
            return None
        if not (lines[-1].strip() or reads_lines):
            return None  # ssh -t and docker -it turn editing off for as long as they run
        text = next((line.strip() for line in reversed(lines) if line.strip()), "")
        hidden = not modes & termios.ECHO and (reads_lines or bool(re.search("(?i)pass|token|key|secret", text)))
        return Prompt(since, text[-_LONGEST_PROMPT:], hidden, certain=is_reading)

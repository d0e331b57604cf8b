"""How much of a backlog has been read."""

_BIG_BACKLOG = 4 << 20  # after the first reading, a smaller one is over too soon to show


class Backlog:
    def __init__(self) -> None:
        self.share: float | None = None  # None while there is no backlog worth showing
        self._start: int | None = None  # the bytes that were parsed when the backlog began

    def update(self, parsed: int, left: int) -> None:
        if not left:
            self._start = None
        elif not parsed or (self._start is None and left >= _BIG_BACKLOG):
            self._start = parsed
        if self._start is None:
            self.share = None
        else:
            done = parsed - self._start
            self.share = done / (done + left)

    def reset(self) -> None:
        self.share = self._start = None

"""What files and pipes have in common."""

from .content import Content
from .formats import Conversion, CutShortError, NotTextError
from .names import is_surely_log
from .spool import Spool


def not_text(name: str) -> str:
    return f"{name} is not a text log"


def unreadable(name: str, error: OSError) -> str:
    return f"{name} cannot be read: {(error.strerror or str(error)).lower()}"


class Feed:
    """Fills one log's content."""

    is_stream = False  # a pipe: its content grows between polls, and its end is final

    def __init__(self, name: str, spool: Spool, *, named: bool, rank: int | None = None) -> None:
        self.name = name
        self.named = named  # by the user, rather than found in a folder or by a glob
        self.rank = rank
        self.relays = False  # it repeats lines that the logs beside it hold too
        self.content = Content(spool)  # replaced when the log starts afresh
        self.why_new_run: str | None = None  # set if that began a new run, not a longer copy of the same log
        self.skipped = False  # it turned out to be no log, and nothing suggested that it was one
        self.superseded = False  # it belongs to an earlier run, and is read no more
        self.modified: float | None = None
        self.ended = False
        self.trouble: str | None = None  # why the content is not the whole log

    @property
    def unconverted(self) -> int:
        """Roughly how many bytes `convert` has yet to add."""
        return 0

    def poll(self) -> None:
        """Look for news."""

    def convert(self) -> bool:
        """Add a piece to the content, if one is waiting to be unpacked or decoded."""
        return False

    def parsed(self, offset: int) -> None:
        if self.content.overflowed:
            self.content.forget(offset)

    def close(self) -> None:
        pass

    def _step(self, conversion: Conversion) -> bool:
        try:
            return conversion.step()
        except NotTextError:
            self._refuse()
        except CutShortError as cut:
            self.trouble = f"{self.name} {cut}"
        except OSError as error:
            self.trouble = unreadable(self.name, error)
        return False

    def _refuse(self) -> None:
        if self.named or is_surely_log(self.name.rpartition("/")[2]):
            self.trouble = not_text(self.name)
        else:
            self.skipped = True

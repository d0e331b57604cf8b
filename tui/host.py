"""What a screen may ask of the job that it shows."""

from collections.abc import Callable
from typing import Protocol

from ..model.place import Place
from ..views.sheet.cells import View


class Host(Protocol):
    leave: Callable[[], None] | None  # back to the list of jobs

    @property
    def rank(self) -> int | None: ...

    def wake(self) -> None: ...

    async def redraw(self, *, only_scrolled: bool = False) -> None: ...

    async def narrow(self, rank: int | None) -> None: ...

    async def open_view(self, view: View) -> None: ...

    async def open_log(self, place: Place | None, *, search: bool = False) -> None: ...

    def tell(self, message: str) -> None: ...

    def copy(self, text: str) -> None: ...

    def edit(self, name: str, line: int) -> None: ...

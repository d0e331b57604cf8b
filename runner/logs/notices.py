"""What the user is told about the reading itself."""

MAX_NOTICES = 200


class NewRunNotice(str):
    """Says why the logs now hold a new run. The monitor keeps the old one as `previous`."""

    __slots__ = ()


class Notices(list[str]):
    """Sentences, oldest first. It only grows, so a reader can show those that it has not seen."""

    def add(self, notice: str) -> None:
        if len(self) < MAX_NOTICES:
            self.append(notice)

    def add_once(self, notice: str) -> None:
        if notice not in self:
            self.add(notice)

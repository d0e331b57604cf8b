"""Who held the memory."""

from collections.abc import Mapping

from ...model.holders import ROLES, Census, Holder, Role, SourceLine, TensorGroup
from ...model.text import printable
from .reader import Handler, Reader, Record, whole


class HoldersReader(Reader):
    def handlers(self) -> Mapping[str, Handler]:
        return {"holders": self._holders}

    def _holders(self, record: Record, host: str) -> None:
        census = Census(
            str(record["request"]),
            self.recording.process(record, host).id,
            whole(record["rank"]),
            float(record["time"]),
            printable(record["device"]),
            {_role(role): int(size) for role, size in record["found"].items()},
            [_holder(fields) for fields in record["holders"]],
            [_group(fields) for fields in record["groups"]],
            bool(record["complete"]),
            whole(record["allocated"]),
            whole(record["peak"]),
            whole(record.get("requested")),
            printable(record.get("during", "")),
            bool(record.get("sharded")),
        )
        self.recording.add_answer(census)


def _role(name: str) -> Role:
    """An unknown name raises ValueError."""
    return ROLES[ROLES.index(name)]


def _holder(fields: Record) -> Holder:
    name, scope = printable(fields["name"]), printable(fields["scope"])
    size, tensors, in_graphs = int(fields["size"]), int(fields["tensors"]), int(fields["in_graphs"])
    return Holder(name, scope, size, tensors, in_graphs, _role(fields["role"]))


def _group(fields: Record) -> TensorGroup:
    shape, line = fields["shape"], fields["line"]
    return TensorGroup(
        _role(fields["role"]),
        int(fields["size"]),
        max(1, int(fields["tensors"])),
        None if shape is None else tuple(map(int, shape)),
        printable(fields["dtype"]),
        printable(fields["holder"]),
        printable(fields["scope"]),
        printable(fields["saved_by"]),
        SourceLine(printable(line[0]), int(line[1])) if line else None,
    )

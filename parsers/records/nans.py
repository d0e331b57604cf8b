"""What `run --find-nan` found."""

from collections.abc import Mapping
from dataclasses import replace
from typing import get_args

from ...model.nans import BadValue, NanOrigin, NanSearch, Phase, ReplayOutcome, TensorSummary
from ...model.requests import ProcessId
from ...model.text import printable
from .reader import Handler, Reader, Record, frames_of, real, text, whole


class NansReader(Reader):
    def handlers(self) -> Mapping[str, Handler]:
        return {"nan search": self._started, "nan": self._origin, "nan over": self._recovered}

    @property
    def _search(self) -> NanSearch:
        self.run.nan_search = self.run.nan_search or NanSearch()
        return self.run.nan_search

    def _started(self, record: Record, _: str) -> None:
        self._search.has_checked |= bool(record["has_checked"])

    def _origin(self, record: Record, host: str) -> None:
        """It replaces the record that was written before its replay."""
        phase, replay, gradients = record["phase"], record.get("replay", "none"), record.get("gradients", {})
        if phase not in get_args(Phase) or replay not in get_args(ReplayOutcome):
            raise ValueError("a damaged record")
        only_compiled = record.get("only_compiled")
        self._search.origins[_key(record, host)] = NanOrigin(
            self.recording.place(record),
            float(record["time"]),
            whole(record["step"]),
            phase,
            _bad_value(record.get("start")) or BadValue(),
            _bad_value(record.get("overflow")),
            _bad_value(record.get("then")),
            None if only_compiled is None else bool(only_compiled),
            replay,
            text(record.get("why")),
            whole(gradients.get("bad")),
            text(gradients.get("last")),
            tuple((printable(name), printable(value)) for name, value in record.get("settings", {}).items()),
            text(record.get("test")),
        )

    def _recovered(self, record: Record, host: str) -> None:
        origins, key = self._search.origins, _key(record, host)
        origins[key] = replace(origins[key], recovered=self.recording.place(record))


def _key(record: Record, host: str) -> tuple[ProcessId, int]:
    return ProcessId(host, int(record["pid"])), int(record["number"])


def _bad_value(fields: Record | None) -> BadValue | None:
    if fields is None:
        return None
    return BadValue(
        printable(fields.get("value", "NaN")),
        printable(fields.get("source", "op")),
        text(fields.get("op")),
        bool(fields.get("in_backward")),
        text(fields.get("module")),
        text(fields.get("module_class")),
        tuple(frames_of(fields.get("frames", ()))),
        tuple(map(_summary, fields.get("inputs", ()))),
    )


def _summary(fields: Record) -> TensorSummary:
    return TensorSummary(
        text(fields.get("name")),
        printable(fields["dtype"]),
        tuple(map(int, fields["shape"])),
        real(fields["low"]),
        real(fields["high"]),
        int(fields["nans"]),
        int(fields["infs"]),
    )

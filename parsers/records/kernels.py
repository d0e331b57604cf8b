"""Profiles of kernels."""

from collections.abc import Mapping
from typing import Any

from ...model.kernels import KernelSource, KernelTime, Profile
from ...model.text import printable
from .reader import Handler, Reader, Record, whole


class KernelsReader(Reader):
    def handlers(self) -> Mapping[str, Handler]:
        return {"kernels": self._kernels}

    def _kernels(self, record: Record, host: str) -> None:
        profile = Profile(
            str(record["request"]),
            self.recording.process(record, host).id,
            whole(record["rank"]),
            float(record["time"]),
            printable(record["device"]),
            int(record["watched_ns"]) / 1e9,
            int(record["busy_ns"]) / 1e9,
            [_kernel(*fields) for fields in record["kernels"]],
            int(record.get("graph_launches", 0)),
        )
        self.recording.add_answer(profile)


def _kernel(name: str, calls: int, nanoseconds: int, source: Any, *_: Any) -> KernelTime:
    if source:
        path, line, code = source[:3]
        source = KernelSource(printable(path), int(line), [printable(text) for text in code])
    return KernelTime(printable(name), max(1, int(calls)), int(nanoseconds) / 1e9, source or None)

"""Profiles of kernels, and how a process trains."""

import re
from collections.abc import Mapping
from typing import Any

from ...model.incidents import Frame
from ...model.kernels import KernelSource, KernelTime, KernelUse, Profile, Setup
from ...model.text import printable
from .reader import Handler, Reader, Record, frames_of, whole

_GENERATED = re.compile(r"/c[a-z0-9]{51}\.py$|^<eval_with_key>")
# The profiler gives C++'s names. Those of the c10 namespace are otherwise torch's own.
_DTYPES = {
    "float": "float32",
    "double": "float64",
    "c10::Half": "float16",
    "long int": "int64",
    "long": "int64",
    "int": "int32",
    "short int": "int16",
    "signed char": "int8",
    "unsigned char": "uint8",
}


class KernelsReader(Reader):
    def handlers(self) -> Mapping[str, Handler]:
        return {"kernels": self._kernels, "optimizer": self._optimizer, "forward": self._forward}

    def _kernels(self, record: Record, host: str) -> None:
        stacks = [_frames(stack) for stack in record.get("stacks", ())]
        uses: dict[int, list[KernelUse]] = {}  # by the kernel's position
        for position, *fields in record.get("operators", ()):
            uses.setdefault(position, []).append(_use(stacks, fields))
        profile = Profile(
            str(record["request"]),
            self.recording.process(record, host).id,
            whole(record["rank"]),
            float(record["time"]),
            printable(record["device"]),
            int(record["watched_ns"]) / 1e9,
            int(record["busy_ns"]) / 1e9,
            [_kernel(uses.get(position, []), *fields) for position, fields in enumerate(record["kernels"])],
            int(record.get("graph_launches", 0)),
            max(0, int(record.get("steps", 0))),
            float(record.get("typical_step_s") or 0) or None,
        )
        self.recording.add_answer(profile)

    def _optimizer(self, record: Record, host: str) -> None:
        setup = self._setup(record, host)
        setup.optimizer, setup.optimizer_frames = printable(record["name"]), _frames(record["stack"])
        setup.can_fuse, setup.fused = bool(record["can_fuse"]), bool(record["fused"])
        setup.one_at_a_time = bool(record["one_at_a_time"])

    def _forward(self, record: Record, host: str) -> None:
        setup, frames = self._setup(record, host), _frames(record["stack"])
        if record["saw"] == "float32":
            setup.float32_layers += 1
            setup.float32_frames = frames
        elif record["saw"] == "lower precision":
            setup.lower_precision_layers += 1
        elif record["saw"] == "eager attention":
            setup.eager_attention_frames = frames

    def _setup(self, record: Record, host: str) -> Setup:
        return self.run.setups.setdefault(self.recording.process(record, host).id, Setup())


def _kernel(uses: list[KernelUse], name: str, calls: int, nanoseconds: int, source: Any, *_: Any) -> KernelTime:
    if source:
        path, line, code = source[:3]
        namesakes = source[3] if len(source) > 3 else 1
        source = KernelSource(printable(path), int(line), [printable(text) for text in code], int(namesakes))
    return KernelTime(printable(name), max(1, int(calls)), int(nanoseconds) / 1e9, source or None, tuple(uses))


def _use(stacks: list[tuple[Frame, ...]], fields: list[Any]) -> KernelUse:
    calls, nanoseconds, op_calls, op, shapes, dtypes, within, in_optimizer = fields[:8]
    positions: list[int] = fields[8]
    tensors = [(tuple(map(int, shape)), _dtype(dtype)) for shape, dtype in zip(shapes, dtypes, strict=False) if shape]
    return KernelUse(
        max(1, int(calls)),
        int(nanoseconds) / 1e9,
        int(op_calls),
        printable(op),
        tuple(tensors),
        printable(within).removeprefix("autograd::engine::evaluate_function: "),
        bool(in_optimizer),
        tuple(stacks[position] for position in positions if stacks[position]),
    )


def _dtype(name: str) -> str:
    return _DTYPES.get(name) or printable(name).removeprefix("c10::").lower()


def _frames(stack: list[list[Any]]) -> tuple[Frame, ...]:
    """Without the code that a compiler generated, which the user cannot change."""
    return tuple(frame for frame in frames_of(stack) if not _GENERATED.search(frame.path))

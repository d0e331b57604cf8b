"""Graphs that hold the same block many times. Dynamo traces each copy on every start, and no cache keeps that."""

from __future__ import annotations

from collections import Counter
from itertools import groupby

from ..hooks import observe
from ..records import emit_beside_log
from .compile_calls import compiled_at
from .compile_frames import compiled_stack, current_compile_id

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LEAST_COPIES = 4


def watch(subject: str, output_graph: Any) -> None:
    def compiling(_: Any, module: Any, *__: Any, **___: Any) -> None:
        nodes = [node for node in module.graph.nodes if node.op.startswith("call_")]
        alike: dict[tuple[str, str, str], list[Any]] = {}
        for node in nodes:
            shape = getattr(node.meta.get("example_value"), "shape", None)
            alike.setdefault((node.meta.get("stack_trace") or "", str(node.target), str(shape)), []).append(node)
        repeated = [copies for copies in alike.values() if len(copies) >= _LEAST_COPIES]
        if repeated:
            _report(repeated, len(nodes))

    observe(subject, output_graph.OutputGraph, "call_user_compiler", compiling)


def _report(repeated: list[list[Any]], nodes: int) -> None:
    """Each item holds the nodes that one line made with one operator and one shape."""
    counts = Counter(map(len, repeated))
    copies = max(counts, key=lambda count: counts[count] * count)
    typical = [nodes for nodes in repeated if len(nodes) == copies]
    block, calls = _block(typical[len(typical) // 2])
    emit_beside_log(
        "repeated blocks",
        compile_id=current_compile_id(),
        stack=[line] if (line := compiled_at()) else compiled_stack() or [],
        block=block,
        copies=calls or copies,
        nodes=nodes,
        repeats=sum(len(each) - 1 for each in repeated),
    )


def _block(copies: list[Any]) -> tuple[str | None, int]:
    """The class of the outermost module whose call differs between the copies, and how many calls of it there are."""
    stacks = [list(node.meta.get("nn_module_stack", {}).items()) for node in copies]
    for level in zip(*stacks):  # noqa: B905 (Python 3.9)
        calls = [key for key, _ in groupby(key for key, _ in level)]  # torch 2.5 gives a module's calls one key
        if len(calls) > 1:
            return getattr(level[0][1][1], "__name__", None), len(calls)
    return None, 0

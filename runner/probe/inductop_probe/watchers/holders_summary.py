"""Adds up what a walk found on one device: by role, by holder, and by groups of like tensors."""

from __future__ import annotations

from .holders_walk import ROLES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .holders_allocator import Block
    from .holders_walk import Storage, Walk

_MOST_HOLDERS = 30
_MOST_GROUPS = 60
# What torch gives cuBLAS and cuBLASLt for each thread and stream, by default. No tensor stands for them.
_WORKSPACE_SIZES = (32 << 20, 8_519_680, 1 << 20)
_MOST_WORKSPACES = 4  # of one size


def summary(walk: Walk, storages: dict[int, Storage], in_use: dict[int, Block]) -> dict[str, Any]:
    found: dict[str, int] = {}
    holders: dict[tuple[str, str], dict[str, int]] = {}  # bytes by role
    in_graphs: dict[tuple[str, str], int] = {}
    groups: dict[tuple[Any, ...], list[Any]] = {}  # bytes, tensors, and a line that allocated one

    def add_to_group(key: tuple[Any, ...], size: int, line: Any) -> None:
        group = groups.setdefault(key, [0, 0, None])
        group[:] = group[0] + size, group[1] + 1, line or group[2]

    for address, storage in storages.items():
        size, line = in_use.get(address) or (storage.size, None)  # a block is rounded up, as the allocator's total is
        role, holder = storage.role, storage.holder
        found[role] = found.get(role, 0) + size
        by_role = holders.setdefault(holder, {})
        by_role[role] = by_role.get(role, 0) + size
        if storage.saved_by:
            in_graphs[holder] = in_graphs.get(holder, 0) + size
        add_to_group((role, storage.shape, storage.dtype, holder, storage.saved_by), size, line)
    workspaces: list[int] = []
    for address, (size, line) in in_use.items():
        if address in storages:
            continue
        if size in _WORKSPACE_SIZES and line is None and workspaces.count(size) < _MOST_WORKSPACES:
            workspaces.append(size)
        else:
            add_to_group(("unattributed", None, size, ("", ""), ""), size, line)
    if workspaces:
        found["workspaces"] = sum(workspaces)

    largest_holders = sorted(holders.items(), key=lambda item: -sum(item[1].values()))[:_MOST_HOLDERS]
    largest_groups = sorted(groups.items(), key=lambda item: -item[1][0])[:_MOST_GROUPS]
    return {
        "found": found,
        "sharded": walk.is_sharded,
        "holders": [
            {
                "name": _plain_name(holder[0]),
                "scope": holder[1],
                "size": sum(by_role.values()),
                "tensors": walk.tensors_held.get(holder, 0),
                "in_graphs": in_graphs.get(holder, 0),
                "role": max(ROLES, key=lambda role: by_role.get(role, 0)),
            }
            for holder, by_role in largest_holders
        ],
        "groups": [
            {
                "role": role,
                "size": size,
                "tensors": count,
                "shape": shape,
                "dtype": "" if shape is None else str(dtype).removeprefix("torch."),
                "holder": _plain_name(holder[0]),
                "scope": holder[1],
                "saved_by": saved_by,
                "line": line,
            }
            for (role, shape, dtype, holder, saved_by), (size, count, line) in largest_groups
        ],
    }


def _plain_name(name: str) -> str:
    """A container stands for its items."""
    while name.endswith("[*]"):
        name = name.removesuffix("[*]")
    return name

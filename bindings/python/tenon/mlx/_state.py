"""The containers that a function can reach, so that what a call changes is named and undone."""

import functools
import types
from collections.abc import Iterator
from typing import Any

import mlx.core as mx

MOST_CONTAINERS = 200_000
OPAQUE = (type, types.ModuleType, str, bytes, int, float, mx.array)


def _parts(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from ((f"{path}.{key}", item) for key, item in value.items())
    elif isinstance(value, list | tuple):
        yield from ((f"{path}[{index}]", item) for index, item in enumerate(value))
    elif isinstance(value, types.MethodType):
        yield path, value.__self__
    elif isinstance(value, functools.partial):
        yield from ((path, part) for part in (value.func, value.args, value.keywords))
    elif isinstance(value, types.CellType):
        yield from ((path, item) for item in _contents(value).values())
    elif isinstance(value, types.FunctionType):
        code, scope = value.__code__, value.__globals__
        yield from zip(code.co_freevars, value.__closure__ or (), strict=True)
        yield from ((name, scope[name]) for name in code.co_names if name in scope)
        yield from ((path, part) for part in (value.__defaults__, value.__kwdefaults__))
    if hasattr(value, "__dict__"):
        yield path, vars(value)


def _contents(holder: Any) -> dict[Any, Any]:
    if isinstance(holder, types.CellType):
        return {} if holder == types.CellType() else {"": holder.cell_contents}
    return dict(holder) if isinstance(holder, dict) else dict(enumerate(holder))


def _differ(now: Any, before: Any) -> bool:
    return now is not before and not (isinstance(now, int | float | str) and now == before)


class Snapshot:
    def __init__(self, roots: dict[str, Any]) -> None:
        self.holders: list[tuple[str, Any, dict[Any, Any]]] = []
        pending = list(roots.items())
        seen: dict[int, object] = {}
        while pending and len(seen) < MOST_CONTAINERS:
            path, value = pending.pop()
            if value is None or isinstance(value, OPAQUE) or id(value) in seen:
                continue
            seen[id(value)] = value
            if isinstance(value, dict | list | types.CellType):
                self.holders.append((path, value, _contents(value)))
            pending += _parts(path, value)

    def _changes(self) -> Iterator[tuple[str, Any, dict[Any, Any]]]:
        for path, holder, before in self.holders:
            now = _contents(holder)
            keys = [k for k in now | before if _differ(now.get(k, ...), before.get(k, ...))]
            if keys:
                yield f"{path}.{keys[0]}".rstrip("."), holder, before

    def first_change(self) -> str | None:
        return next((path for path, _, _ in self._changes()), None)

    def restore(self) -> None:
        for _, holder, before in list(self._changes()):
            if isinstance(holder, dict):
                holder.clear()
                dict.update(holder, before)
            elif isinstance(holder, list):
                holder[:] = before.values()
            elif before:
                holder.cell_contents = before[""]

"""The aliases of a file. Made of each other, they could say far more in a few lines than any text does in full."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..attributes import FunctionType, Symbol
from ..diagnostics import Loc
from ..types import DType, Type
from .scanner import MAX_DEPTH

_MAX_PARTS = 10**6
_CHARACTERS_IN_A_PART = 16


class Aliases(dict[str, Any]):
    def __init__(self) -> None:
        self._extents: dict[int, tuple[int, int]] = {}  # by the identity of a value in this table

    def define(self, name: str, value: Any) -> bool:
        """False if the value, written out, would be too large or too deep."""
        self[name] = value
        parts, depth = self._extents[id(value)] = self._extent(value)
        return parts <= _MAX_PARTS and depth <= MAX_DEPTH

    def _extent(self, value: Any) -> tuple[int, int]:
        """How many parts a value has, and how deep they nest. A chain of callers is flat."""
        own_parts, depth = 0, 0
        while value is not None and id(value) not in self._extents:
            inner = [self._extent(part) for part in _parts(value)]
            own_parts += 1 + sum(parts for parts, _ in inner)
            own_parts += len(value.name) // _CHARACTERS_IN_A_PART if isinstance(value, DType) else 0
            depth = max([depth, *(1 + levels for _, levels in inner)])
            value = value.caller if isinstance(value, Loc) else None
        known_parts, known_depth = self._extents.get(id(value), (0, 0))
        return own_parts + known_parts, max(depth, known_depth)


def _parts(value: Any) -> Iterable[Any]:
    match value:
        case list():
            return value
        case dict():
            return value.values()
        case Symbol():
            return (value.attrs or {}).values()
        case Loc():
            return value.parts
        case Type():
            return [value.dtype]
        case DType():
            return value.subtypes
        case FunctionType():
            return value.inputs + value.results
    return ()

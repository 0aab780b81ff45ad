"""Attributes are plain Python values. These are the few that Python has no type for.

| MLIR                  | Python                                                   |
| --------------------- | -------------------------------------------------------- |
| `true`, `1`, `1.0`    | `bool`, `int` (i64), `float` (f32)                       |
| `1 : i32`, `1. : f64` | a NumPy scalar                                           |
| `"text"`              | `str`, with bytes that are no UTF-8 as surrogate escapes |
| `"ML\\EFR..."`         | also `bytes`, for a whole program in MLIR's bytecode     |
| `[...]`, `{...}`      | `list`, `dict`                                           |
| `dense<...>`          | `numpy.ndarray`; a splat has strides of zero             |
| `f32`, `tensor<f32>`  | `DType`, `Type`                                          |

Ops share attribute values, so never change one in place.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Final
from weakref import WeakValueDictionary

import numpy as np

from .types import Array, PartialShape, Type


@dataclass(frozen=True, slots=True)
class Symbol:
    """`@name`, or `#tf_type.func<@name, {...}>` where it has attributes."""

    name: str
    attrs: dict[str, Any] | None = field(default=None, hash=False)


@dataclass(frozen=True, slots=True)
class ShapeAttr:
    """`#tf_type.shape<2x?>`."""

    dims: PartialShape | None


@dataclass(frozen=True, slots=True)
class FunctionType:
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]


@dataclass(frozen=True, slots=True)
class Verbatim:
    """An attribute that is kept as its MLIR text."""

    text: str


class DialectAttribute:
    """An attribute whose structure its dialect defines. It is immutable and hashable, and `str` gives its text."""

    __slots__ = ()


UNIT: Final = Verbatim("unit")
_LEAST_INTERNED = 1 << 14  # bytes
_INTERNED: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()
_COMPARED_BYTES = 4096


def is_splat(array: Array) -> bool:
    """Whether one stored element stands for all."""
    return array.size > 0 and all(size == 1 or not step for size, step in zip(array.shape, array.strides, strict=True))


def interned(array: Array) -> Array:
    """An equal array that is in use already, or else this one. Each signature computes its own copy of a weight."""
    if array.nbytes <= _LEAST_INTERNED or not array.flags.owndata or array.dtype.kind not in "fiu":
        return array
    known = _INTERNED.setdefault((array.dtype, array.shape, array.flat[:: array.size // 7 + 1].tobytes()), array)
    bits = f"u{array.itemsize}"
    return known if known is array or np.array_equal(known.view(bits), array.view(bits)) else array


def fingerprint(attribute: object) -> Hashable:
    """A key that only equal attributes share. Large arrays are told by their address, and never read."""
    if isinstance(attribute, np.ndarray):
        if attribute.dtype.hasobject:
            data: Hashable = tuple(attribute.flat)
        elif attribute.nbytes <= _COMPARED_BYTES:
            data = attribute.tobytes()
        else:
            data = attribute.ctypes.data, attribute.strides
        return attribute.dtype, attribute.shape, data
    if isinstance(attribute, dict):
        return frozenset(zip(attribute, map(fingerprint, attribute.values()), strict=True))
    if isinstance(attribute, list | tuple):
        return tuple(map(fingerprint, attribute))
    return attribute.hex() if isinstance(attribute, float) else attribute  # 0.0 and -0.0 differ

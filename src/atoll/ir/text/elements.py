"""Reading the elements of `dense<...>`."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from ..numbers import BadLiteral, constant_shape, numbers
from ..types import BOOL, F32, F64, STRING, Array, DType, Type, from_bytes
from .scanner import Scanner, token

NUMBER = token(r"-?(?:0x[0-9A-Fa-f]{1,32}|\d{1,400}(?:\.\d*(?:[eE][-+]?\d+)?)?)(?!\d)|true\b|false\b")
_HEX_STRING = re.compile(r'"0x([0-9A-Fa-f]*+)"\s*>')


class Elements:
    """What stands between `dense<` and `>`. It becomes an array once the type after it is known."""

    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._literals: list[Any] = []  # the text of a number, a pair of those, or the bytes of a string
        self._shape: tuple[int, ...] = ()
        self._hex = _HEX_STRING.match(scanner.text, scanner.at)
        if self._hex:
            scanner.advance(self._hex.end() - scanner.at)
        elif not scanner.accept(">"):
            self._shape = self._read()
            scanner.expect(">")

    def _read(self) -> tuple[int, ...]:
        scanner = self._scanner
        if (number := scanner.accept_token(NUMBER)) is not None:
            self._literals.append(number)
        elif scanner.sees("["):
            start = scanner.at
            shapes = scanner.enclosed("[", self._read, "]")
            if len(set(shapes)) > 1:
                raise scanner.error("the rows of this list differ in shape", start)
            return (len(shapes), *shapes[0]) if shapes else (0,)
        elif scanner.sees("("):
            self._literals.append(scanner.enclosed("(", lambda: scanner.token(NUMBER, "a number"), ")"))
        elif scanner.sees('"'):
            self._literals.append(scanner.bytes())
        else:
            raise scanner.error("expected a number, a string or a list")
        return ()

    def array(self, type: Type) -> Array:
        """A read-only array; a splat stores one element."""
        shape = constant_shape(type)
        if self._shape and self._shape != shape:
            raise BadLiteral(f"the elements have shape {list(self._shape)}, but the type has {list(shape)}")
        size = math.prod(shape)
        flat = self._decode(self._hex[1], type.dtype, size) if self._hex else self._convert(type.dtype)
        if flat.size not in (1, size):
            raise BadLiteral(f"found {flat.size} elements, but the type has {size}")
        flat.setflags(write=False)
        return flat.reshape(shape) if flat.size == size else np.broadcast_to(flat.reshape(()), shape)

    def _convert(self, dtype: DType) -> Array:
        literals = self._literals
        kind, what = {"string": (bytes, "strings"), "complex": (list, "pairs")}.get(dtype.kind, (str, "numbers"))
        if not all(type(literal) is kind and (kind is not list or len(literal) == 2) for literal in literals):
            raise BadLiteral(f"the elements of {dtype!r} are {what}")
        if dtype is STRING:
            return np.array(literals, object)
        if dtype.kind == "complex":
            parts = [part for pair in literals for part in pair]
            return numbers(parts, F32 if dtype.numpy.itemsize == 8 else F64).view(dtype.numpy)
        return numbers(literals, dtype)

    @staticmethod
    def _decode(digits: str, dtype: DType, size: int) -> Array:
        if dtype is STRING:
            return np.array([b"0x" + digits.encode()], object)
        if len(digits) % (2 * dtype.item_size):
            raise BadLiteral(f"the hexadecimal data is no whole number of {dtype!r} elements")
        data = bytes.fromhex(digits)
        if dtype is not BOOL:
            return from_bytes(data, dtype)
        octets = np.frombuffer(data, np.uint8)
        is_packed = len(data) == (size + 7) // 8  # MLIR has had both a bit and a byte for each
        return (np.unpackbits(octets, count=size, bitorder="little") if is_packed else octets).astype(bool)

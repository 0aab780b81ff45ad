"""Reading numbers, and the elements of `dense<...>`."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from ..types import BOOL, F32, F64, STRING, Array, DType, Type
from .numbers import from_bytes, item_size, rounded
from .scanner import Scanner, token

MAX_ELEMENTS = 2**48
_MAX_RANK = 64  # NumPy's
NUMBER = token(r"-?(?:0x[0-9A-Fa-f]{1,32}|\d{1,400}(?:\.\d*(?:[eE][-+]?\d+)?)?)(?!\d)|true\b|false\b")
_HEX_STRING = re.compile(r'"0x([0-9A-Fa-f]*+)"\s*>')


class BadLiteral(Exception):
    """A literal does not fit its type."""


def numbers(literals: list[str], dtype: DType) -> Array:
    """A flat array of a float, integer or boolean type."""
    if dtype.is_float:
        return rounded([_float(literal, dtype) for literal in literals], dtype)
    values = [_integer(literal) for literal in literals]
    bits = 1 if dtype is BOOL else 8 * dtype.numpy.itemsize
    lowest = 0 if dtype.numpy.kind == "u" else -(2 ** (bits - 1))
    if values and not lowest <= min(values) <= max(values) < 2**bits:
        raise BadLiteral(f"integer out of range for {dtype!r}")
    # An integer type has no sign in MLIR: 255 is another way to write -1 in i8.
    return np.array([value % 2**bits for value in values], f"u{dtype.numpy.itemsize}").view(dtype.numpy)


def _integer(literal: str) -> int:
    if "." in literal:
        raise BadLiteral(f"expected an integer, but found {literal}")
    return int(literal == "true") if literal.isalpha() else int(literal, 16 if "x" in literal else 10)


def _float(literal: str, dtype: DType) -> float:
    if "." in literal:
        return float(literal)
    if not literal.startswith("0x") or int(literal, 16) >= 256 ** item_size(dtype):
        raise BadLiteral(f"expected a float with a point, or the bits of an {dtype!r}, but found {literal}")
    return float(from_bytes(int(literal, 16).to_bytes(item_size(dtype), "little"), dtype)[0])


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
        if not type.is_tensor or not type.is_static:
            raise BadLiteral("elements need a tensor type of static shape")
        shape: Any = type.shape
        if len(shape) > _MAX_RANK or math.prod(filter(None, shape)) > MAX_ELEMENTS:
            raise BadLiteral(f"a constant may have at most {_MAX_RANK} dimensions and {MAX_ELEMENTS:,} elements")
        if self._shape and self._shape != shape:
            raise BadLiteral(f"the elements have shape {list(self._shape)}, but the type has {list(shape)}")
        size = math.prod(shape)
        flat = self._decode(self._hex[1], type.dtype, size) if self._hex else self._convert(type.dtype)
        if flat.size not in (1, size):
            raise BadLiteral(f"found {flat.size} elements, but the type has {size}")
        flat.flags.writeable = False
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
        if len(digits) % (2 * item_size(dtype)):
            raise BadLiteral(f"the hexadecimal data is no whole number of {dtype!r} elements")
        data = bytes.fromhex(digits)
        if dtype is not BOOL:
            return from_bytes(data, dtype)
        octets = np.frombuffer(data, np.uint8)
        is_packed = len(data) == (size + 7) // 8  # MLIR has had both a bit and a byte for each
        return (np.unpackbits(octets, count=size, bitorder="little") if is_packed else octets).astype(bool)

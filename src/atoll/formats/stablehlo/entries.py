"""The attributes, types and locations of a bytecode file, in the encodings of MLIR's `builtin` dialect and of VHLO.

A code never changes its meaning. Each entry is decoded when it is first asked for.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from atoll.dialects import quant, stablehlo
from atoll.ir import UNIT, Array, DType, Loc, Symbol, Type, Verbatim
from atoll.ir import types as t
from atoll.ir.diagnostics import NOWHERE
from atoll.ir.numbers import constant_shape
from atoll.ir.text.aliases import Aliases

from .cursor import Cursor
from .vhlo import TooNew, enum

_VHLO_SCALARS = {
    0: "i1", 2: "bf16", 3: "f16", 4: "f32", 5: "f64", 6: "f8E4M3FN", 7: "f8E5M2", 9: "index", 10: "i4", 11: "i8",
    12: "i16", 13: "i32", 14: "i64", 15: "ui4", 16: "ui8", 17: "ui16", 18: "ui32", 19: "ui64", 22: stablehlo.TOKEN,
    26: "!shape.witness", 27: "f8E4M3FNUZ", 28: "f8E5M2FNUZ", 29: "f8E4M3B11FNUZ", 31: "i2", 32: "ui2", 33: "none",
    34: "tf32", 35: "f8E4M3", 36: "f8E3M4", 37: "f4E2M1FN", 38: "f6E2M3FN", 39: "f6E3M2FN", 40: "f8E8M0FNU",
    41: "memref<*xi8>", 42: "!stablehlo.future",
}  # fmt: skip
_BUILTIN_SCALARS = {1: "index", 3: "bf16", 4: "f16", 5: "f32", 6: "f64", 12: "none"}
_VHLO_ENUMS = {
    3: "comparison_direction", 4: "comparison_type", 7: "fft_type", 11: "precision", 12: "rng_algorithm",
    13: "rng_distribution", 16: "transpose",
}  # fmt: skip
_VHLO_HINTS = (0, 10, *range(18, 26))  # aliasing, bounds, accuracy and meshes, which change no result on one device
_MAX_TYPE_TEXT = 1 << 16
UNREAD = Verbatim('"unread"')  # stands for an attribute that says nothing about results


class Entries:
    def __init__(self, strings: Sequence[str], dialects: Sequence[str], sizes: Cursor, contents: Cursor) -> None:
        self._strings = strings
        self._first_type, types = sizes.number(), sizes.number()
        self._encoded: list[tuple[str, Cursor]] = []
        while len(self._encoded) < self._first_type + types:
            dialect = dialects[sizes.number()]
            for size, is_binary in sizes.several(sizes.flagged):
                self._encoded.append((dialect if is_binary else "text", contents.part(size)))
        self._decoded: dict[int, Any] = {}
        self._nested = Aliases()

    def attribute(self, index: int) -> Any:
        if index >= self._first_type:
            raise IndexError("there is no such attribute")
        if index not in self._decoded:
            dialect, c = self._encoded[index]
            c.at = 0  # an entry that is made of itself is read again, until Python stops it
            decode = {"vhlo": self._vhlo_attribute, "builtin": self._builtin_attribute}.get(dialect)
            value = self._decoded[index] = decode(c.number(), c) if decode else UNREAD
            is_nested = isinstance(value, list | dict) or (isinstance(value, Loc) and value.parts)
            if is_nested and not self._nested.define(str(index), value):
                raise ValueError("an attribute is too large or too deep")
        return self._decoded[index]

    def type(self, index: int) -> Type:
        index += self._first_type
        if index not in self._decoded:
            dialect, c = self._encoded[index]
            c.at = 0
            decode = {"vhlo": self._vhlo_type, "builtin": self._builtin_type}.get(dialect)
            self._decoded[index] = decode(c.number(), c) if decode else t.bare(f"!{dialect}.unread")
        decoded: Type = self._decoded[index]
        return decoded

    def location(self, index: int) -> Loc:
        return _expect(self.attribute(index), Loc)  # type: ignore[no-any-return]

    def _next(self, c: Cursor, kind: Any = object) -> Any:
        return _expect(self.attribute(c.number()), kind)

    def _next_type(self, c: Cursor) -> Type:
        return self.type(c.number())

    def _dictionary(self, c: Cursor) -> dict[str, Any]:
        pairs = c.several(lambda: (self._next(c, str), self._next(c)))
        return {key: value for key, value in pairs if value is not UNREAD}

    def _vhlo_attribute(self, code: int, c: Cursor) -> Any:
        match code:
            case 1:
                return [each for each in c.several(lambda: self._next(c)) if each is not UNREAD]
            case 2:
                return bool(c.number())
            case 5:
                return np.int32(c.number())  # the version of a custom call's interface
            case 6:
                return self._dictionary(c)
            case 8 | 9:
                return _scalar(self._next_type(c).dtype, c)
            case 14:
                return self._strings[c.number()]
            case 15:
                return _elements(self._next_type(c), c.blob())
            case 17:
                return _type_attribute(self._next_type(c))
        if code in _VHLO_ENUMS:
            return enum(_VHLO_ENUMS[code], c.number())
        if code in _VHLO_HINTS:
            return UNREAD
        raise TooNew(f"a kind of attribute, number {code}")

    def _builtin_attribute(self, code: int, c: Cursor) -> Any:
        match code:
            case 0:
                return c.several(lambda: self._next(c))
            case 1:
                return self._dictionary(c)
            case 2 | 3:
                return self._strings[c.number()]
            case 4:
                return Symbol(self._next(c, str))
            case 7:
                return UNIT
            case 8 | 9:
                return _scalar(self._next_type(c).dtype, c)
            case 10:
                callee, caller = self._next(c, Loc), self._next(c, Loc)
                return (Loc(parts=(callee,)) if callee.caller else callee)._replace(caller=caller)
            case 11:
                return Loc(file=self._next(c, str), line=c.number(), column=c.number())
            case 12 | 13:
                return Loc(parts=tuple(c.several(lambda: self._next(c, Loc))))
            case 14:
                name, place = self._next(c, str), self._next(c, Loc)
                return Loc(name, parts=(place,)) if place.name or place.caller else place._replace(name=name)
            case 15:
                return NOWHERE
            case 22:
                file, (line, column, *_) = self._next(c, str), [*c.several(c.number), 0, 0]
                return Loc(file=file, line=line, column=column)
        return UNREAD

    def _vhlo_type(self, code: int, c: Cursor) -> Type:
        match code:
            case 1:
                return _container("complex", [self._next_type(c)])
            case 8:
                return t.bare("!vhlo.function")  # a function's type is that of its body
            case 20 | 21:
                if code == 21:
                    c.number()  # the bounds of its open dimensions
                return self._tensor(c)
            case 23:
                return _container("tuple", c.several(lambda: self._next_type(c)))
            case 24 | 30:
                return self._quantized(c, is_per_axis=code == 30)
            case 25:
                return Type(self._next_type(c).dtype)
        if code not in _VHLO_SCALARS:
            raise TooNew(f"a kind of type, number {code}")
        return t.bare(_VHLO_SCALARS[code])

    def _builtin_type(self, code: int, c: Cursor) -> Type:
        match code:
            case 0:
                bits, signedness = divmod(c.number(), 4)
                return t.bare(f"{'u' if signedness == 2 else ''}i{bits}")
            case 9:
                return _container("complex", [self._next_type(c)])
            case 13:
                return self._tensor(c)
        return t.bare(_BUILTIN_SCALARS.get(code, "!builtin.unread"))

    def _tensor(self, c: Cursor) -> Type:
        shape = tuple(None if dim < 0 else dim for dim in c.several(c.signed))
        return Type(self._next_type(c).dtype, shape)

    def _quantized(self, c: Cursor, is_per_axis: bool) -> Type:
        def scale() -> float:
            return float(_scalar(t.F64, c))

        _, storage, expressed = c.number(), self._next_type(c).dtype, self._next_type(c).dtype
        if is_per_axis:
            axis, lowest, highest = c.number(), c.signed(), c.signed()
            scales, zero_points = c.several(scale), c.several(c.signed)
        else:
            axis, scales, zero_points, lowest, highest = None, [scale()], [c.signed()], c.signed(), c.signed()
        limits = np.iinfo(storage.numpy) if storage.is_integer else None
        if limits is None or expressed is not t.F32 or highest != limits.max or lowest - limits.min not in (0, 1):
            return t.bare("!quant.unusual")
        uniform = quant.Uniform(storage, tuple(scales), tuple(zero_points), axis, narrow=lowest != limits.min)
        return t.bare(uniform.dtype.name)


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"an attribute is no {kind.__name__}")
    return value


def _container(name: str, parts: Sequence[Type]) -> Type:
    text = f"{name}<{', '.join(map(repr, parts))}>"
    if len(text) > _MAX_TYPE_TEXT:
        raise ValueError("a type is too large")
    return t.bare(text)


def _type_attribute(type: Type) -> Type | DType:
    return type if type.is_tensor else type.dtype


def _scalar(dtype: DType, c: Cursor) -> Any:
    """A number is stored as its bits."""
    dtype = t.I64 if dtype.name == "index" else dtype
    if dtype.kind not in ("bool", "int", "uint", "float"):
        return UNREAD
    bits = c.byte() if dtype.item_size == 1 else c.signed() % 256**dtype.item_size
    number = t.from_bytes(bits.to_bytes(dtype.item_size, "little"), dtype)[0]
    return number.item() if dtype in (t.BOOL, t.I64, t.F32, t.BF16) else number


def _elements(type: Type, data: memoryview) -> Array | Verbatim:
    """A view of the file, but for booleans and bfloat16. One stored element stands for all."""
    dtype, shape = t.I64 if type.dtype.name == "index" else quant.storage(type.dtype), constant_shape(type)
    size = math.prod(shape)
    if dtype.kind == "opaque":
        return Verbatim(f"dense_resource<__elided__> : {type!r}")
    flat = _booleans(data, size) if dtype is t.BOOL else t.from_bytes(data, dtype)
    return flat.reshape(shape) if flat.size == size else np.broadcast_to(flat.reshape(()), shape)


def _booleans(data: memoryview, size: int) -> Array:
    """Each has a bit, or in some versions a byte."""
    octets = np.frombuffer(data, np.uint8)
    is_packed = len(data) == (size + 7) // 8 != size
    return (np.unpackbits(octets, count=size, bitorder="little") if is_packed else octets).astype(bool)

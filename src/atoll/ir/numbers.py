"""Numbers as MLIR spells them, both ways, and the bytes of arrays as it stores them."""

from __future__ import annotations

import math
from typing import cast

import numpy as np

from .types import BF16, BOOL, F16, F32, F64, Array, DType, Type, as_array, from_bytes

_DIGITS = {BF16: 4, F16: 5, F32: 9, F64: 17}  # enough to tell any two values apart
_MAX_ELEMENTS = 2**48
_MAX_RANK = 64  # NumPy's
_SHORT_DIGITS = 6
_MOST_PADDING = 3  # zeros between the point and the digits, beyond which an exponent is used


class BadLiteral(Exception):
    """A literal does not fit its type."""


def to_bytes(array: Array, dtype: DType) -> bytes:
    if dtype is not BF16:
        return array.tobytes()
    bits = np.ascontiguousarray(array).view(np.uint32).astype(np.uint64)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(array), bits >> 16 | 0x40, nearest_even).astype(np.uint16).tobytes()


def rounded(values: object, dtype: DType) -> Array:
    """The nearest values that a float type has."""
    with np.errstate(over="ignore"):
        array = as_array(values, dtype)
    return from_bytes(to_bytes(array, dtype), dtype).reshape(array.shape) if dtype is BF16 else array


def constant_shape(type: Type) -> tuple[int, ...]:
    if not type.is_tensor or not type.is_static:
        raise BadLiteral("elements need a tensor type of static shape")
    shape = cast(tuple[int, ...], type.shape)
    if len(shape) > _MAX_RANK or math.prod(filter(None, shape)) > _MAX_ELEMENTS:
        raise BadLiteral(f"a constant may have at most {_MAX_RANK} dimensions and {_MAX_ELEMENTS:,} elements")
    return shape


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
    if not literal.startswith("0x") or int(literal, 16) >= 256**dtype.item_size:
        raise BadLiteral(f"expected a float with a point, or the bits of an {dtype!r}, but found {literal}")
    return float(from_bytes(int(literal, 16).to_bytes(dtype.item_size, "little"), dtype)[0])


def float_text(value: float, dtype: DType = F64) -> str:
    """Six digits where they are exact, else all that the type needs, else its bits. `value` is one of `dtype`'s."""
    if math.isfinite(value):
        sign = "-" if math.copysign(1, value) < 0 else ""
        if text := _short_text(abs(value), dtype) or _full_text(abs(value), _DIGITS[dtype]):
            return sign + text
    return "0x" + to_bytes(as_array(value, dtype), dtype)[::-1].hex().upper().lstrip("0")


def _short_text(value: float, dtype: DType) -> str | None:
    if dtype is F64 and float(f"{value:.{_SHORT_DIGITS}g}") != value:  # far quicker, and a model has many scales
        return None
    digits, power = _decimal(value, _SHORT_DIGITS)
    short = f"{digits[0]}.{digits[1:]:0<{_SHORT_DIGITS}}e{power:+03}"
    return short if float(short) == value or float(rounded(float(short), dtype)) == value else None


def _full_text(value: float, precision: int) -> str | None:
    """None for a whole number that would show no point."""
    digits, power = _decimal(value, precision)
    trailing_zeros = power + 1 - len(digits)
    if trailing_zeros > _MOST_PADDING or not -_MOST_PADDING <= power < precision:
        return f"{digits[0]}.{digits[1:] or 0}E{power:+}"
    if power < 0:
        return f"0.{'0' * (-power - 1)}{digits}"
    return f"{digits[: power + 1]}.{digits[power + 1 :]}" if trailing_zeros < 0 else None


def _decimal(value: float, precision: int) -> tuple[str, int]:
    """At most `precision` digits, and the power of ten of the first.

    LLVM cuts the exact digits to about the precision before it rounds, so that 0.01 in f32 is 0.00999999977 and
    not ...78. Text that is to match its own must do the same; 196/59 is its value for the bits in a digit.
    """
    if value == 0:
        return "0", 0
    numerator, denominator = value.as_integer_ratio()
    places = denominator.bit_length() - 1
    exact = numerator * 5**places
    cut = max(0, exact.bit_length() - (precision * 196 + 58) // 59) * 59 // 196
    kept = str(exact // 10**cut)
    digits = str(int(kept[:precision]) + (kept[precision : precision + 1] >= "5"))
    return digits.rstrip("0"), len(digits) - 1 + len(kept[precision:]) + cut - places

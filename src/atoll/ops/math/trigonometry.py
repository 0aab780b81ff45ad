"""Circular and hyperbolic functions and their inverses, from Sin, Cos, Atan2, Tanh, Exp and Log."""

from __future__ import annotations

import math

from atoll.ir import Value

from ..builder import Builder
from .formulas import formula, require_real, widened

_LARGE = 2.0**28  # from here on, x * x + 1 rounds to x * x


@formula("Tan")
@widened
def _tan(b: Builder, x: Value) -> Value:
    return b.Sin(x) / b.Cos(x)


@formula("Atan")
def _atan(b: Builder, x: Value) -> Value:
    require_real(x)
    return b.Atan2(x, 1)


@formula("Asin")
@widened
def _asin(b: Builder, x: Value) -> Value:
    return b.Atan2(x, _other_leg(b, x))


@formula("Acos")
@widened
def _acos(b: Builder, x: Value) -> Value:
    return b.Atan2(_other_leg(b, x), x)


def _other_leg(b: Builder, x: Value) -> Value:
    require_real(x)
    return b.Sqrt((1 - x) * (1 + x))


@formula("Cosh")
@widened
def _cosh(b: Builder, x: Value) -> Value:
    """By the square root of exp(x), which overflows later than the result."""
    root = b.Exp(x * 0.5)
    inverse = 1 / root
    return root * 0.5 * root + inverse * 0.5 * inverse


@formula("Sinh")
@widened
def _sinh(b: Builder, x: Value) -> Value:
    return (b.Exp(x) - b.Exp(-x)) * 0.5 if x.dtype.kind == "complex" else b.Tanh(x) * b.Cosh(x)


@formula("Asinh")
@widened
def _asinh(b: Builder, x: Value) -> Value:
    require_real(x)
    size = b.Abs(x)
    moderate = b.Log1p(size + size * size / (1 + b.Sqrt(1 + size * size)))
    result = b.where(size > _LARGE, b.Log(size) + math.log(2), moderate)
    return b.where(x < 0, -result, result)


@formula("Acosh")
@widened
def _acosh(b: Builder, x: Value) -> Value:
    require_real(x)
    return b.where(x > _LARGE, b.Log(x) + math.log(2), b.Log1p(x - 1 + b.Sqrt(x - 1) * b.Sqrt(x + 1)))


@formula("Atanh")
@widened
def _atanh(b: Builder, x: Value) -> Value:
    return (b.Log1p(x) - b.Log1p(-x)) * 0.5

"""Float64 that a model only passes through. LiteRT has no arithmetic for it, but `/` on integers makes it."""

from __future__ import annotations

from atoll.ir import Op, Rules, Value
from atoll.ir.types import F32, F64, I64
from atoll.ops import Builder

from .patterns import source
from .staircases import by_steps

RULES = Rules()
_WELL_CONDITIONED = ("tf.Mul", "tf.RealDiv", "tf.Sqrt", "tf.Neg", "tf.Abs", "tf.Maximum", "tf.Minimum")
_MAX_DEPTH = 2  # so that no product of int32s and moderate constants leaves float32's range
_MODERATE = 2.0**31


def _as_integer(b: Builder, x: Value) -> Value | None:
    if x.constant is not None:
        is_whole = (abs(x.constant) < _MODERATE).all() and (x.constant == x.constant.round()).all()
        return b.const(x.constant, I64) if is_whole else None
    whole = source(x, "tf.Cast")
    return b.cast(whole, I64) if whole and whole.dtype.kind in ("int", "bool") else None


def _rounded_quotient(b: Builder, x: Value, truncates: bool) -> Value | None:
    """A quotient of integers, rounded down, up, or towards zero."""
    rounding = x.made_by("tf.Floor", "tf.Ceil")
    division = (rounding.operands[0] if rounding else x).made_by("tf.RealDiv")
    if division is None or not (rounding or truncates):
        return None
    top, bottom = (_as_integer(b, operand) for operand in division.operands)
    if top is None or bottom is None:
        return None
    return top / bottom if rounding is None else top // bottom if rounding.name == "tf.Floor" else -(-top // bottom)


def _as_float32(b: Builder, x: Value, depth: int = _MAX_DEPTH) -> Value | None:
    """Products and quotients of integers lose only the last digits in float32, where a sum could lose them all."""
    if x.constant is not None:
        sizes = abs(x.constant[x.constant != 0])
        return b.const(x.constant, F32) if ((sizes < _MODERATE) & (sizes > 1 / _MODERATE)).all() else None
    if whole := _as_integer(b, x) or _rounded_quotient(b, x, truncates=False):
        return b.cast(whole, F32)
    if not depth or (op := x.made_by(*_WELL_CONDITIONED)) is None:
        return None
    operands = [_as_float32(b, operand, depth - 1) for operand in op.operands]
    return b.op(op.name[3:], *filter(None, operands))[0] if all(operands) else None


def _logarithm(b: Builder, x: Value) -> Value | None:
    """Of a quotient of integers. Near 1 it takes their exact difference to keep the digits."""
    division = (quotient := source(x, "tf.Log")) and quotient.made_by("tf.RealDiv")
    top, bottom = (_as_integer(b, operand) for operand in division.operands) if division else (None, None)
    if top is None or bottom is None:
        return None
    ratio, excess = (b.cast(n, F32) / b.cast(bottom, F32) for n in (top, top - bottom))
    return b.where(ratio < 0.5, b.Log(ratio), b.Log1p(excess))


@RULES.on("tf.Cast")
def narrowed_again(b: Builder, op: Op) -> Value | None:
    x, dtype = op.operands[0], op.result.dtype
    if x.dtype is not F64 or not (dtype.is_integer or dtype.is_float):
        return None
    narrow = _rounded_quotient(b, x, truncates=True) if dtype.is_integer else _as_float32(b, x)
    narrow = narrow or (by_steps(b, op) if dtype.is_integer else _logarithm(b, x))
    return narrow and b.cast(narrow, dtype)

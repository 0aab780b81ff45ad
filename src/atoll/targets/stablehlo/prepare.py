"""Rewrites among `tf` ops, after which each op has a lowering."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from atoll.analysis.loops import CountedLoop
from atoll.dialects import control
from atoll.ir import Op, Rules, Type, Undecided, Unsupported, Value
from atoll.ir import types as t
from atoll.ir.rewrite import ANY_OP
from atoll.ops import Builder, decompose, shapes
from atoll.ops.math.indices import flatten, unravel
from atoll.passes.shapes.fold import FOLDING

from . import depthwise, elementwise, layout, linear, reductions  # noqa: F401
from .emitter import LOWERINGS

_DECOMPOSING = Rules()
_STORAGE = {t.QI8: t.I8, t.QU8: t.U8, t.QI16: t.I16, t.QU16: t.U16, t.QI32: t.I32}
_NUMBERS = ("bool", "int", "uint", "float", "complex")
_OPPOSITES = {
    "tf.Less": "GreaterEqual",
    "tf.LessEqual": "Greater",
    "tf.Greater": "LessEqual",
    "tf.GreaterEqual": "Less",
}
_CUT = "Cut the model with --inputs and --outputs, so that only numbers remain."


def is_claimed(op: Op) -> bool:
    lowering = LOWERINGS.get(op.name)
    return lowering is not None and (lowering.suits is None or lowering.suits(op))


def settle_types(values: Iterable[Value]) -> None:
    """StableHLO takes ranked tensors of numbers. TensorFlow's quantised types are integers under another name."""
    for value in values:
        if value.dtype in _STORAGE:
            value.type = Type(_STORAGE[value.dtype], value.shape)
        elif value.dtype.kind not in _NUMBERS:
            raise Unsupported(f"StableHLO has no {value.dtype.label} tensors", _CUT)
        elif value.type.shape is None:
            raise Undecided("the rank of its result is unknown")


@_DECOMPOSING.on("tf.Range")
def range_from_zero(b: Builder, op: Op) -> Value | None:
    if is_claimed(op):
        return None
    (start, limit, step), (count,) = op.operands, op.result.shape
    if op.result.names_a_size:
        steps = -((start - limit) // step) if start.dtype.is_integer else b.Ceil((limit - start) / step)
        count = shapes.scalar(b.cast(steps, t.I32))
    return b.cast(b.arange(count), start.dtype) * step + start


@_DECOMPOSING.on("tf.Where")
def positions_by_scatter(b: Builder, op: Op) -> Value:
    """The rank of a true element among the true ones is the row that its position goes to."""
    x = op.operands[0]
    is_true = flatten(b, x if x.dtype is t.BOOL else b.NotEqual(x, 0))
    ones = b.cast(is_true, t.I32)
    rows = b.where(is_true, b.Cumsum(ones, 0, exclusive=True), -1)
    flat = b.UnsortedSegmentSum(b.arange(shapes.size(x)), rows, b.Sum(ones, 0))
    return b.cast(unravel(b, flat, b.Shape(x)), t.I64)


@_DECOMPOSING.on(*_OPPOSITES)
def negated_loop_test(b: Builder, op: Op) -> Value | None:
    """XLA gets the steps of some loops wrong, such as `range(0, 1, 3)`. It does not count those with a negated test."""
    loop = op.owner
    if loop is None or loop.name != control.WHILE or op.parent is loop.body or not op.operands[0].dtype.is_integer:
        return None
    if any(user.name == "tf.LogicalNot" for user in op.result.uses) or CountedLoop.of(loop):
        return None
    return ~b.op(_OPPOSITES[op.name], *op.operands)[0]


@_DECOMPOSING.on(ANY_OP)
def unclaimed(b: Builder, op: Op) -> Sequence[Value] | None:
    if op.regions or op.spec.terminator or is_claimed(op):
        settle_types([*op.results, *(arg for region in op.regions for arg in region.args)])
        return None
    if (values := decompose(b, op)) is None:
        raise Unsupported("StableHLO has no op for it", _CUT)
    return values


RULES = FOLDING + depthwise.RULES + _DECOMPOSING

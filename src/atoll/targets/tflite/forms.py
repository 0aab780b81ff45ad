"""Rules for the forms of an op that its kernel does not take, or gets wrong."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from atoll.dialects import control
from atoll.ir import Effect, Op, Rules, Shape, Size, Undecided, Value
from atoll.ir import types as t
from atoll.ir.rewrite import ANY_OP
from atoll.ops import Builder, shapes
from atoll.ops.reductions import REDUCTIONS, extreme

from .ranks import common_shape

RULES, COMPLEX_AS_PAIRS = Rules(), Rules()
_FLOATS = (t.F32, t.F16, t.BF16)


def derived_shape(result: Value) -> Shape:
    """The shape of a result, in sizes that can be computed without its op."""
    if any(isinstance(dim, Size) and any(atom.args[0] is result for atom in dim.symbols()) for dim in result.shape):
        raise Undecided("only the op itself can tell its shape")
    return result.shape


def _is_empty(value: Value) -> bool:
    return 0 in (value.type.shape or ())


@RULES.on(ANY_OP)
def empty_result(b: Builder, op: Op) -> list[Value] | None:
    """Many kernels fail on a tensor without elements, and none is needed to make one."""
    if not (op.results and _is_empty(op.results[0]) and all(map(_is_empty, op.results))):
        return None
    if op.name in ("tf.Const", "tf.Reshape") or op.regions or op.spec.effect is Effect.WRITE:
        return None
    if op.results[0].dtype.kind == "complex":  # its parts are taken care of, and a reshape would be split into them
        return None
    return [b.Reshape(b.const([], result.dtype), derived_shape(result)) for result in op.results]


def identity_of(op: Op) -> object:
    """What a reduction makes of no elements."""
    dtype, kind = op.result.dtype, op.name.removeprefix("tf.").removeprefix("UnsortedSegment")
    if kind in ("Max", "Min"):
        limit = extreme(dtype.numpy, -1 if kind == "Max" else 1)
        return np.nan_to_num(dtype.numpy.type(limit)) if "Segment" in op.name else limit
    return 1 if kind in ("Prod", "All") else np.nan if kind == "Mean" and dtype.is_float else 0


SEGMENT_REDUCTIONS = tuple(f"tf.UnsortedSegment{kind}" for kind in ("Sum", "Prod", "Max", "Min"))


@RULES.on(*REDUCTIONS, *SEGMENT_REDUCTIONS, "tf.BatchMatMulV2", "tf.ScatterNd", "tf.Conv2D", "tf.PadV2")
def empty_operand(b: Builder, op: Op) -> Value | None:
    if not _is_empty(op.operands[op.name == "tf.ScatterNd"]):
        return None
    fill = op.operands[2] if op.name == "tf.PadV2" else b.const(identity_of(op), op.result.dtype)
    return b.full(derived_shape(op.result), fill)


@RULES.on("tf.XlaDynamicUpdateSlice")
def empty_update(b: Builder, op: Op) -> Value | None:
    x, update, _ = op.operands
    return x if _is_empty(update) else update if x.rank == 0 else None


@RULES.on(*REDUCTIONS)
def reduction_of_no_axes(b: Builder, op: Op) -> Value | None:
    return op.operands[0] if _is_empty(op.operands[1]) else None


@RULES.on(control.CASE)
def case_as_ifs(b: Builder, op: Op) -> Sequence[Value]:
    """Halves the range at each step. An index out of range takes the last branch."""
    last = len(op.regions) - 1
    index = b.where(op.operands[0] < 0, last, op.operands[0])

    def choose(low: int, high: int) -> Sequence[Value]:
        if low < high:
            middle = (low + high) // 2
            return b.cond(index <= middle, lambda: choose(low, middle), lambda: choose(middle + 1, high))
        for inner in op.regions[low].ops[:-1]:
            b.block.insert(inner, b.before)
        return op.regions[low].yielded

    return list(choose(0, last))


@RULES.on("tf.FloorDiv")
def floor_of_quotient(b: Builder, op: Op) -> Value | None:
    x, y = op.operands
    return b.Floor(x / y) if x.dtype in _FLOATS else None


@RULES.on("tf.Sign")
def sign_by_comparisons(b: Builder, op: Op) -> Value | None:
    (x,) = op.operands
    if x.dtype not in (*_FLOATS, t.I64, t.U32):
        return None
    return b.where(x > 0, 1, x if x.dtype is t.U32 else b.where(x < 0, -1, x))


@RULES.on("tf.Atan2")
def atan2_of_equal_shapes(b: Builder, op: Op) -> Value | None:
    y, x = op.operands
    if y.shape == x.shape:
        return None
    shape = b.value(common_shape(b, y.shape, x.shape))
    return b.Atan2(b.BroadcastTo(y, shape), b.BroadcastTo(x, shape))


@RULES.on("tf.Range")
def range_of_floats(b: Builder, op: Op) -> Value | None:
    start, limit, delta = op.operands
    if not start.dtype.is_float:
        return None
    count = b.cast(b.Ceil((limit - start) / delta), t.I32)
    return b.cast(b.arange(count), start.dtype) * delta + start


@RULES.on("tf.Where")
def where_not_zero(b: Builder, op: Op) -> Value | None:
    (x,) = op.operands
    if x.rank == 0:
        return b.slice(b.Where(b.Reshape(x, [1])), 1, 0, 0)
    return None if x.dtype is t.BOOL else b.Where(b.NotEqual(x, 0))


@RULES.on("tf.Reshape")
def shape_as_vector(b: Builder, op: Op) -> Value | None:
    x, shape = op.operands
    return b.Reshape(x, b.Reshape(shape, [1])) if shape.rank == 0 else None


@RULES.on("tf.BroadcastTo", "tf.Unpack")
def same_elements(b: Builder, op: Op) -> Value | None:
    x, result = op.operands[0], op.results[0]
    return (
        b.reshape(x, derived_shape(result)) if len(op.results) == 1 and shapes.size(x) == shapes.size(result) else None
    )


@RULES.on("tf.ReverseV2")
def reverse_axis_by_axis(b: Builder, op: Op) -> Value | None:
    x, axes = op.operands
    if axes.shape == (1,):
        return None
    return functools.reduce(lambda x, axis: b.ReverseV2(x, [axis]), shapes.axes_of(axes, x.rank), x)


@RULES.on("tf.GatherV2")
def gather_of_strings(b: Builder, op: Op) -> Value | None:
    """The kernel takes only a list of strings, so the positions in that list are gathered first."""
    x, indices, axis = op.operands
    if x.dtype is not t.STRING or x.rank == 1:
        return None
    positions = b.reshape(b.arange(shapes.size(x)), x.shape)
    return b.GatherV2(b.Reshape(x, [-1]), b.GatherV2(positions, indices, axis, batch_dims=op["batch_dims"]), 0)


@RULES.on("tf.GatherNd")
def gather_at_no_depth(b: Builder, op: Op) -> Value | None:
    return b.BroadcastTo(op.operands[0], derived_shape(op.result)) if op.operands[1].shape[-1] == 0 else None


@RULES.on("tf.RFFT")
def rfft_of_one_row(b: Builder, op: Op) -> Value | None:
    x, length = op.operands[0], shapes.integer(op.operands[1])
    if x.dtype is not t.F32 or length < 2 or length.bit_count() != 1:
        return None
    return b.reshape(b.RFFT2D(b.expand_dims(x, -2), [1, length]), (*x.shape[:-1], length // 2 + 1))


@COMPLEX_AS_PAIRS.on("tf.Complex")
def pair_of_floats(b: Builder, op: Op) -> Value:
    shape = common_shape(b, *(part.shape for part in op.operands))
    pairs = b.Pack(*(b.BroadcastTo(part, shape) for part in op.operands), axis=-1)
    return b.Bitcast(pairs, type=op.result.dtype)

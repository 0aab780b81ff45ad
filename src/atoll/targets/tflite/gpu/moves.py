"""Rules that lower gathers, slices and paddings to the forms which the GPU accelerator takes."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.ir import Op, Rules, Value
from atoll.ir.types import F32, I32
from atoll.legalize.open_shapes import is_open
from atoll.ops import Builder, decompose, shapes
from atoll.ops.array.indices import flatten, ravel
from atoll.ops.shapes import axis_of, product, with_dim

from .support import has_plain_ranges

RULES = Rules()


@RULES.on("tf.GatherV2")
def gather_by_a_vector(b: Builder, op: Op) -> Value | None:
    x, indices, axis = op.operands
    if is_open(op) or x.dtype.kind == "string":
        return None
    along, batch_axes = axis_of(axis, x.rank), op["batch_dims"] + (indices.rank if op["batch_dims"] < 0 else 0)
    if indices.constant is not None and indices.constant.size == 1 and 0 <= shapes.integer(indices) < x.shape[along]:
        return b.reshape(b.slice(x, along, shapes.integer(indices), 1), op.result.shape)
    if batch_axes:
        return _gather_by_batch(b, op, along, batch_axes)
    if indices.rank == 1 and indices.dtype is I32:
        return None
    return b.reshape(b.GatherV2(x, flatten(b, b.cast(indices, I32)), along), op.result.shape)


def _gather_by_batch(b: Builder, op: Op, axis: int, batch_axes: int) -> Value:
    """All that comes before the axis joins it, and the indices are moved on by as much."""
    x, indices, _ = op.operands
    batch, between, length = product(x.shape[:batch_axes]), product(x.shape[batch_axes:axis]), x.shape[axis]
    starts = b.reshape(b.arange(batch * between) * length, [batch, between, 1])
    rows = starts + b.reshape(b.cast(indices, I32), [batch, 1, product(indices.shape[batch_axes:])])
    return b.reshape(b.GatherV2(flatten(b, x, axis + 1), flatten(b, rows), 0), op.result.shape)


@RULES.on("tf.GatherNd")
def gather_at_flat_positions(b: Builder, op: Op) -> Value | None:
    x, coordinates = op.operands
    if is_open(op) or not (depth := shapes.static(coordinates.shape[-1])):
        return None
    return b.reshape(b.GatherV2(flatten(b, x, depth), ravel(b, coordinates, x.shape[:depth]), 0), op.result.shape)


@RULES.on("tf.Slice")
def slice_at_computed_place(b: Builder, op: Op) -> Value | None:
    x, begin, _ = op.operands
    if begin.constant is not None or is_open(op):
        return None
    for axis, length in enumerate(op.result.shape):
        if length != x.shape[axis]:
            x = b.GatherV2(x, b.arange(length) + b.slice(begin, 0, axis, 1), axis)
    return x


@RULES.on("tf.StridedSlice", "tf.MirrorPad")
def odd_form_by_gathers(b: Builder, op: Op) -> Sequence[Value] | None:
    x, *parameters = op.operands
    if is_open(op):
        return None
    if any(each.constant is None for each in parameters):
        is_taken = False
    elif op.name == "tf.MirrorPad":
        is_taken = op["mode"] == "REFLECT" and x.rank >= 3 and x.dtype is F32
    else:
        is_taken = has_plain_ranges(op) and x.dtype in (F32, I32)
    return None if is_taken else decompose(b, op)


@RULES.on("tf.Conv2D")
def strides_by_slice(b: Builder, op: Op) -> list[Value] | None:
    """Once it is quantised, a 1x1 convolution is right only without strides."""
    x, weights = op.operands
    if weights.shape[:2] != (1, 1) or max(op["strides"]) == 1 or op["padding"] == "EXPLICIT" or is_open(op):
        return None
    return b.like(op, [b.StridedSlice(x, [0] * x.rank, x.shape, op["strides"]), weights], strides=[1] * x.rank)


@RULES.on("tf.PadV2")
def pad_by_concat(b: Builder, op: Op) -> Value | None:
    """The builtin is right only for floats, a constant fill, and the last three axes of an image."""
    x, paddings, fill = op.operands
    amounts = shapes.constant(paddings).tolist()
    if x.dtype is F32 and fill.constant is not None and x.rank >= 3 and amounts[0] == [0, 0]:
        return None
    for axis, pair in enumerate(amounts):
        before, after = ([b.full(with_dim(x.shape, axis, amount), fill)] if amount else [] for amount in pair)
        x = b.concat([*before, x, *after], axis)
    return x


@RULES.on("tf.XlaDynamicUpdateSlice")
def update_by_select(b: Builder, op: Op) -> Value | None:
    """The builtin takes no constants."""
    if is_open(op) or all(operand.constant is None for operand in op.operands):
        return None
    x, update, start = op.operands
    inside = b.const(1)
    for axis, (dim, length) in enumerate(zip(x.shape, update.shape, strict=True)):
        if length != dim:
            offsets = b.arange(dim) - b.Maximum(b.Minimum(b.slice(start, 0, axis, 1), dim - length), 0)
            nearest = b.Maximum(b.Minimum(offsets, length - 1), 0)
            update = b.GatherV2(update, nearest, axis)
            inside *= b.reshape(b.cast(b.Equal(nearest, offsets), I32), [dim, *[1] * (x.rank - axis - 1)])
    return b.where(inside > 0, update, x)


@RULES.on("tf._PRelu")
def slopes_by_position(b: Builder, op: Op) -> Sequence[Value] | None:
    x, slopes = op.operands
    is_taken = x.rank > 1 and slopes.constant is not None and slopes.shape in (x.shape[-1:], (1, 1, x.shape[-1]))
    return None if is_taken else decompose(b, op)

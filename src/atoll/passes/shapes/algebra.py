"""Rules that leave out ops which change nothing, and join those which undo or continue each other."""

from __future__ import annotations

import numpy as np

from atoll.ir import Dim, Op, Rules, Size, Value
from atoll.ir.types import BOOL
from atoll.ops import Builder, shapes
from atoll.ops.matching import Pattern, number, source
from atoll.ops.math.reductions import REDUCTIONS
from atoll.ops.shapes import axis_of, integers, is_filled_with

RULES = Rules()
# The number that leaves the other operand as it is, and the operands that may be this number.
_NEUTRAL = {
    "tf.AddV2": (0, (1, 0)), "tf.Sub": (0, (1,)), "tf.Mul": (1, (1, 0)), "tf.RealDiv": (1, (1,)), "tf.Pow": (1, (1,)),
    "tf.LogicalAnd": (True, (1, 0)), "tf.LogicalOr": (False, (1, 0)),
}  # fmt: skip


def _names_a_size(op: Op) -> bool:
    """Whether it takes the op itself to tell the shape of its result."""
    return any(atom.args[0] is op.result for dim in op.result.shape if isinstance(dim, Size) for atom in dim.symbols())


def _stretched(b: Builder, x: Value, op: Op) -> Value | None:
    """`x`, broadcast to the shape of an op's result where that does not take the op to tell."""
    if x.shape == op.result.shape:
        return x
    return None if _names_a_size(op) else b.BroadcastTo(x, op.result.shape)


@RULES.on(*_NEUTRAL)
def neutral_operand(b: Builder, op: Op) -> Value | None:
    neutral, sides = _NEUTRAL[op.name]
    for side in sides:
        if is_filled_with(op.operands[side], neutral):
            return _stretched(b, op.operands[1 - side], op)
    return None


@RULES.on("tf.NotEqual")
def differs_from_false(b: Builder, op: Op) -> Value | None:
    x, y = op.operands
    return _stretched(b, x, op) if x.dtype.kind == "bool" and is_filled_with(y, False) else None


@RULES.on("tf.LogicalAnd", "tf.LogicalOr")
def deciding_operand(b: Builder, op: Op) -> Value | None:
    deciding = [x for x in op.operands if is_filled_with(x, op.name == "tf.LogicalOr")]
    return _stretched(b, deciding[0], op) if deciding else None


@RULES.on("tf.Maximum", "tf.Minimum")
def known_order(b: Builder, op: Op) -> Value | None:
    if op.result.fact is None:
        return None
    same = (x for x in op.operands if x.shape == op.result.shape and shapes.contents(x) == shapes.contents(op.result))
    return next(same, None)


@RULES.on("tf.SelectV2")
def known_choice(b: Builder, op: Op) -> Value | None:
    condition, x, y = op.operands
    if x is y or is_filled_with(condition, True):
        return _stretched(b, x, op)
    return _stretched(b, y, op) if is_filled_with(condition, False) else None


@RULES.on("tf.AddV2", "tf.Sub", "tf.Mul", "tf.RealDiv", "tf.Maximum", "tf.Minimum", "tf.SelectV2")
def needless_broadcast(b: Builder, op: Op) -> list[Value] | None:
    for index, operand in enumerate(op.operands):
        if spread := operand.made_by("tf.BroadcastTo", "tf.Tile"):
            narrow = spread.operands[0]
            only_ones_grow = spread.name == "tf.BroadcastTo" or all(
                dim in (1, wide) for dim, wide in zip(narrow.shape, operand.shape, strict=True)
            )
            operands = [*op.operands[:index], narrow, *op.operands[index + 1 :]]
            if only_ones_grow and shapes.broadcast(*(v.shape for v in operands)) == op.result.shape:
                return b.like(op, operands)
    return None


@RULES.on("tf.Cast")
def cast_to_same_type(b: Builder, op: Op) -> Value | None:
    return op.operands[0] if op.operands[0].dtype.name == op.result.dtype.name else None


@RULES.on("tf.Reshape", "tf.BroadcastTo", "tf.Slice", "tf.Tile", "tf.PadV2")
def same_shape(b: Builder, op: Op) -> Value | None:
    return op.operands[0] if op.operands[0].shape == op.result.shape else None


@RULES.on("tf.BroadcastTo")
def broadcast_of_broadcast(b: Builder, op: Op) -> Value | None:
    inner = op.operands[0].made_by("tf.BroadcastTo")
    return b.BroadcastTo(inner.operands[0], op.operands[1]) if inner else None


@RULES.on("tf.Reshape", "tf.Transpose", "tf.Slice", "tf.ReverseV2", "tf.GatherV2", "tf.Tile")
def rearranged_fill(b: Builder, op: Op) -> Value | None:
    fill = op.operands[0].made_by("tf.BroadcastTo")
    if fill is None or fill.operands[0].rank or op.result.type.shape is None or _names_a_size(op):
        return None
    return b.BroadcastTo(fill.operands[0], op.result.shape)


@RULES.on("tf.Cast", "tf.LogicalNot")
def function_of_fill(b: Builder, op: Op) -> Value | None:
    fill = op.operands[0].made_by("tf.BroadcastTo")
    return b.BroadcastTo(b.like(op, fill.operands[:1])[0], fill.operands[1]) if fill else None


@RULES.on("tf.Reshape")
def reshape_of_reshape(b: Builder, op: Op) -> Value | None:
    inner = op.operands[0].made_by("tf.Reshape")
    return b.Reshape(inner.operands[0], op.operands[1]) if inner else None


@RULES.on("tf.Reshape")
def constant_shape(b: Builder, op: Op) -> Value | None:
    """One open dimension can be left for the runtime to work out."""
    (x, shape), dims = op.operands, op.result.shape
    fixed = [dim for dim in dims if isinstance(dim, int)]
    if shape.constant is not None or len(fixed) < len(dims) - 1 or 0 in fixed or shapes.size(x) != shapes.product(dims):
        return None
    return b.Reshape(x, [dim if isinstance(dim, int) else -1 for dim in dims])


@RULES.on("tf.Transpose")
def transpose_of_transpose(b: Builder, op: Op) -> Value | None:
    if (inner := op.operands[0].made_by("tf.Transpose")) is None:
        return None
    first = integers(inner.operands[1])
    return b.transpose(inner.operands[0], [first[axis] % len(first) for axis in integers(op.operands[1])])


@RULES.on("tf.Transpose")
def transpose_of_unit_axes(b: Builder, op: Op) -> Value | None:
    x, order = op.operands[0], integers(op.operands[1])
    moved = [axis % x.rank for axis in order if x.shape[axis] != 1]
    needs_no_shape = sum(isinstance(dim, Size) for dim in x.shape) <= 1  # a computed one costs more than a transpose
    return b.reshape(x, op.result.shape) if moved == sorted(moved) and needs_no_shape else None


@RULES.on("tf.BatchMatMulV2")
def transposed_factor(b: Builder, op: Op) -> list[Value] | None:
    for index, (operand, flag) in enumerate(zip(op.operands, ("adj_x", "adj_y"), strict=True)):
        if (inner := operand.made_by("tf.Transpose")) and operand.dtype.kind != "complex":
            rank = operand.rank
            if integers(inner.operands[1]) == (*range(rank - 2), rank - 1, rank - 2):
                operands = [*op.operands[:index], inner.operands[0], *op.operands[index + 1 :]]
                return b.like(op, operands, **{flag: not op[flag]})
    return None


@RULES.on("tf.BatchMatMulV2")
def batch_of_one_matrix(b: Builder, op: Op) -> list[Value] | None:
    """Weights with leading axes of size 1 are those of a dense layer."""
    x, y = op.operands
    if y.constant is None or not 2 < y.rank <= x.rank or set(y.shape[:-2]) != {1}:
        return None
    return b.like(op, [x, b.const(y.constant.reshape(y.constant.shape[-2:]))])


@RULES.on("tf.ReverseV2")
def reverse_of_reverse(b: Builder, op: Op) -> Value | None:
    x = op.operands[0]
    axes = {axis for axis in shapes.axes_of(op.operands[1], x.rank) if x.shape[axis] != 1}
    if inner := x.made_by("tf.ReverseV2"):
        return b.ReverseV2(inner.operands[0], sorted(axes ^ set(shapes.axes_of(inner.operands[1], x.rank))))
    return None if axes else x


@RULES.on("tf.ConcatV2")
def empty_parts(b: Builder, op: Op) -> Value | None:
    *parts, axis = op.operands
    along = axis_of(axis, op.result.rank)
    kept = [part for part in parts if part.shape[along] != 0] or parts[:1]
    return b.concat(kept, along) if len(kept) < max(len(parts), 2) else None


@RULES.on("tf.Pack")
def pack_of_one(b: Builder, op: Op) -> Value | None:
    return b.expand_dims(op.operands[0], op["axis"]) if len(op.operands) == 1 and op.operands[0].rank else None


@RULES.on("tf.Unpack")
def unpack_of_pack(b: Builder, op: Op) -> list[Value] | None:
    x = op.operands[0]
    inner = x.made_by("tf.Pack")
    return list(inner.operands) if inner and axis_of(inner["axis"], x.rank) == axis_of(op["axis"], x.rank) else None


@RULES.on("tf.Split")
def split_in_one(b: Builder, op: Op) -> Value | None:
    return op.operands[1] if len(op.results) == 1 else None


@RULES.on("tf.Slice")
def slice_of_one_row(b: Builder, op: Op) -> Value | None:
    """A row at a computed place is a gather, whose shape a runtime knows before it knows the place."""
    x, begin, _ = op.operands
    partial = [axis for axis, (dim, taken) in enumerate(zip(x.shape, op.result.shape, strict=True)) if dim != taken]
    if begin.constant is not None or len(partial) != 1 or op.result.shape[axis := partial[0]] != 1:
        return None
    return b.expand_dims(b.GatherV2(x, shapes.contents(begin)[axis], axis), axis)


@RULES.on("tf.GatherV2")
def gather_from_pack(b: Builder, op: Op) -> Value | None:
    x, index, axis = op.operands
    inner = x.made_by("tf.Pack")
    if inner is None or index.rank or axis_of(axis, x.rank) != axis_of(inner["axis"], x.rank):
        return None
    return inner.operands[shapes.integer(index)] if 0 <= shapes.integer(index) < len(inner.operands) else None


@RULES.on("tf.GatherV2")
def gather_in_order(b: Builder, op: Op) -> Value | None:
    """Indices that count up or down by one are a slice, or a reversed slice."""
    x, indices, axis = op.operands
    if indices.rank != 1 or op["batch_dims"] or (run := _run(indices)) is None:
        return None
    (start, step), count, along = run, indices.shape[0], axis_of(axis, x.rank)
    first = start if step == 1 else start - count + 1
    if first != 0 or count != x.shape[along]:
        if not (isinstance(first, int) and isinstance(count, int) and first >= 0 and first + count <= x.shape[along]):
            return None
        x = b.slice(x, along, first, count)
    return x if step == 1 else b.ReverseV2(x, [along])


def _run(indices: Value) -> tuple[Dim, int] | None:
    """The start and the step, 1 or -1, of indices that are a range."""
    if (array := indices.constant) is not None:
        step = -1 if array.size > 1 and array[1] < array[0] else 1
        is_run = array.size > 0 and (np.diff(array.astype(np.int64)) == step).all()
        return (array[0].item(), step) if is_run else None
    counting = indices.made_by("tf.Range")
    if counting is None or abs(step := shapes.integer(counting.operands[2])) != 1:
        return None
    return shapes.scalar(counting.operands[0]), step


@RULES.on("tf.XlaDynamicUpdateSlice")
def update_of_everything(b: Builder, op: Op) -> Value | None:
    x, update, _ = op.operands
    return update if update.shape == x.shape else None


@RULES.on(*REDUCTIONS)
def reduction_of_unit_axes(b: Builder, op: Op) -> Value | None:
    x, axes = op.operands
    single = all(x.shape[axis] == 1 for axis in shapes.axes_of(axes, x.rank))
    return b.reshape(x, op.result.shape) if single else None


_SHIFTED = Pattern(lambda m, x, shift: x + m.constant(shift))


@RULES.on("tf.Softmax", "tf.LogSoftmax")
def softmax_of_shifted(b: Builder, op: Op) -> list[Value] | None:
    """A small number that is added to every logit changes nothing but the rounding."""
    for x, shift in _SHIFTED.matches(op.operands[0]):
        if (amount := number(shift)) is not None and abs(amount) <= 1:
            return b.like(op, [x])
    return None


@RULES.on("tf.Max")
def last_true_position(b: Builder, op: Op) -> Value | None:
    """Without the list of positions, whose length depends on the data."""
    mask = source(op.operands[0], "tf.Where")
    if mask is None or mask.rank != 1 or mask.dtype is not BOOL or op.result.rank:
        return None
    positions = b.cast(b.arange(mask.shape[0]), op.result.dtype)
    return b.Max(b.where(mask, positions, np.iinfo(np.int64).min), 0)

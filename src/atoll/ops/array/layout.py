"""Ops that tell a tensor's shape, or arrange its elements anew."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from atoll.ir import Array, Dim, DType, Op, PartialShape, Shape, Size, Undecided, Value, sizes
from atoll.ir.types import I32

from .. import shapes
from ..builder import Builder
from ..inference import Knowledge, set_elements
from ..shapes import Contradiction, axis_of, contents, integers, with_dim
from ..table import expands, fallback, infers, kernel, shape_rule, symbolic

FIRST = slice(1)  # of the operands, the one that may hold symbolic sizes

kernel("Shape")(lambda x: np.array(x.shape))


@infers("Shape")
def _infer_shape(op: Op) -> None:
    (x,), (result,) = op.operands, op.results
    rank = None if x.type.shape is None else x.rank
    Knowledge(result.type._replace(shape=(rank,))).teach(result)
    if rank is not None:
        set_elements(result, shapes.dims_array(x.shape))


@expands("ShapeN")
def _shape_n(b: Builder, *xs: Value, out_type: DType) -> list[Value]:
    return [b.Shape(x, out_type=out_type) for x in xs]


@expands("Size")
def _size(b: Builder, x: Value, *, out_type: DType) -> Value:
    return b.Prod(b.Shape(x, out_type=out_type), 0)


@expands("Rank")
def _rank(b: Builder, x: Value) -> Value:
    return b.GatherV2(b.Shape(b.Shape(x)), 0, 0)


@kernel("Reshape")
@symbolic("Reshape", operands=FIRST)
def _reshape(x: Array, shape: Array) -> Array:
    dims = shape.ravel().tolist()
    if -1 in dims and 0 in dims:  # TensorFlow then leaves the zeros out, on both sides
        dims[dims.index(-1)] = np.prod([n for n in x.shape if n], dtype=int) // np.prod(
            [n for n in dims if n > 0], dtype=int
        )
    return x.reshape(dims)


@shape_rule("Reshape")
def _reshape_shape(x: Value, shape: Value) -> PartialShape:
    wanted = contents(shape)
    known = x.shape if x.type.shape is not None else ()
    total = shapes.product(known)
    if known and -1 not in wanted and shapes.product(wanted) == total != 0:  # so none can turn out to be -1
        return wanted
    dims = [dim if isinstance(dim, Size) and dim in known else shapes.trusted(dim) for dim in wanted]
    if x.type.shape is None or dims.count(None) > 1 or 0 in dims:
        return tuple(dims)
    rest = shapes.product(dim for dim in dims if dim is not None)
    if isinstance(total, int) and isinstance(rest, int) and (total % rest if None in dims else total != rest):
        raise Contradiction(f"{total} elements do not make the shape {list(wanted)}")
    if None in dims and (-1 in wanted or isinstance(rest, int)):
        dims[dims.index(None)] = _elements_for_each(known, rest)
    return tuple(dims)


def _elements_for_each(shape: Shape, count: Dim) -> Dim:
    """Fixed factors cancel even beside a size that comes from data, since no tensor's size wraps around."""
    fixed = shapes.product(dim for dim in shape if isinstance(dim, int))
    if isinstance(count, int) and fixed % count == 0:
        return shapes.product(dim for dim in shape if isinstance(dim, Size)) * (fixed // count)
    return shapes.product(shape) // count


@expands("ExpandDims")
def _expand_dims(b: Builder, x: Value, axis: Value) -> Value:
    return b.expand_dims(x, shapes.integer(axis))


@expands("Squeeze")
def _squeeze(b: Builder, x: Value, *, squeeze_dims: list[int]) -> Value | None:
    if not squeeze_dims and not x.type.is_static:
        return None
    dropped = shapes.axes_of(squeeze_dims, x.rank) or [axis for axis, dim in enumerate(x.shape) if dim == 1]
    for axis in dropped:
        shapes.same(x.shape[axis], 1)
    return b.reshape(x, [dim for axis, dim in enumerate(x.shape) if axis not in dropped])


@fallback("Squeeze")
def _squeeze_at_run_time(b: Builder, x: Value) -> Value:
    """Whether an open dimension is 1 decides the rank."""
    shape = b.Shape(x)
    return b.Reshape(x, b.GatherV2(shape, b.Reshape(b.Where(b.NotEqual(shape, 1)), [-1]), 0))


@kernel("Transpose")
@symbolic("Transpose", operands=FIRST)
def _transpose(x: Array, permutation: Array) -> Array:
    return x.transpose(permutation)


@shape_rule("Transpose")
def _transpose_shape(x: Value, permutation: Value) -> PartialShape:
    if permutation.constant is None:
        return (None,) * (shapes.static(permutation.shape[0]) if x.type.shape is None else x.rank)
    order = integers(permutation)
    if x.type.shape is None:
        return (None,) * len(order)
    return tuple(x.shape[axis_of(axis, shapes.static(shapes.same(x.rank, len(order))))] for axis in order)


@kernel("BroadcastTo")
@symbolic("BroadcastTo", operands=FIRST)
def _broadcast_to(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, shape.ravel().tolist())


@shape_rule("BroadcastTo")
def _broadcast_to_shape(x: Value, shape: Value) -> Shape:
    return contents(shape)


@expands("Fill")
def _fill(b: Builder, shape: Value, fill: Value) -> Value:
    return b.BroadcastTo(fill, shape)


@expands("ZerosLike")
def _zeros_like(b: Builder, x: Value) -> Value | None:
    return None if x.dtype.kind == "variant" else b.zeros(b.Shape(x), x.dtype)


@expands("OnesLike")
def _ones_like(b: Builder, x: Value) -> Value:
    return b.full(b.Shape(x), 1, x.dtype)


kernel("Tile")(np.tile)


@shape_rule("Tile")
def _tile_shape(x: Value, multiples: Value) -> PartialShape:
    counts = contents(multiples)
    return (
        (None,) * len(counts)
        if x.type.shape is None
        else tuple(n * dim for n, dim in zip(counts, x.shape, strict=True))
    )


@fallback("Tile")
def _tile(b: Builder, x: Value, multiples: Value) -> Value:
    for axis, count in enumerate(contents(multiples)):
        if count != 1:
            dims = x.shape
            copies = b.BroadcastTo(b.expand_dims(x, axis), with_dim(dims, axis, count, dims[axis]))
            x = b.reshape(copies, with_dim(dims, axis, count * dims[axis]))
    return x


@kernel("ConcatV2")
@symbolic("ConcatV2", operands=slice(-1))
def _concat(*operands: Array) -> Array:
    return np.concatenate(operands[:-1], operands[-1].item())


@shape_rule("ConcatV2")
def _concat_shape(*operands: Value) -> PartialShape:
    ranked = [part.shape for part in operands[:-1] if part.type.shape is not None]
    if not ranked:
        raise Undecided("the rank of its input is unknown")
    if len(set(map(len, ranked))) > 1:
        raise Contradiction("its parts differ in rank")
    axis, whole = axis_of(operands[-1], len(ranked[0])), len(ranked) == len(operands) - 1
    return tuple(
        functools.reduce(shapes.same, dims) if each != axis else sum(dims) if whole else None
        for each, dims in enumerate(zip(*ranked, strict=True))
    )


@expands("Concat")
def _concat_v1(b: Builder, axis: Value, *parts: Value) -> Value:
    return b.ConcatV2(*parts, axis)


@kernel("Pack")
@symbolic("Pack")
def _pack(*parts: Array, axis: int) -> Array:
    return np.stack(parts, axis) if len(parts) > 1 else np.expand_dims(parts[0], axis)  # which copies no weights


@shape_rule("Pack")
def _pack_shape(*parts: Value, axis: int) -> Shape:
    ranked = [part.shape for part in parts if part.type.shape is not None] or [parts[0].shape]
    if len(set(map(len, ranked))) > 1:
        raise Contradiction("its parts differ in rank")
    dims = tuple(functools.reduce(shapes.same, each) for each in zip(*ranked, strict=True))
    axis = axis_of(axis, len(dims) + 1)
    return (*dims[:axis], len(parts), *dims[axis:])


@fallback("Pack")
def _pack_by_concat(b: Builder, *parts: Value, axis: int) -> Value:
    return b.concat([b.expand_dims(part, axis) for part in parts], axis)


@kernel("Unpack")
@symbolic("Unpack")
def _unpack(x: Array, *, axis: int) -> list[Any]:
    return list(np.moveaxis(x, axis, 0))


@shape_rule("Unpack")
def _unpack_shape(x: Value, *, axis: int, num: int) -> list[Shape]:
    axis = axis_of(axis, x.rank)
    shapes.same(x.shape[axis], num)
    return [with_dim(x.shape, axis)] * num


@fallback("Unpack")
def _unpack_by_slices(b: Builder, x: Value, *, axis: int, num: int) -> list[Value]:
    return [b.reshape(b.slice(x, axis, i, 1), with_dim(x.shape, axis_of(axis, x.rank))) for i in range(num)]


@kernel("Split")
@symbolic("Split", operands=slice(1, 2))
def _split(axis: Array, x: Array, *, num_split: int) -> list[Array]:
    return np.split(x, num_split, axis.item())


@shape_rule("Split")
def _split_shape(axis: Value, x: Value, *, num_split: int) -> list[Shape]:
    along = axis_of(axis, x.rank)
    return [with_dim(x.shape, along, x.shape[along] // num_split)] * num_split


@fallback("Split")
def _split_by_slices(b: Builder, axis: Value, x: Value, *, num_split: int) -> list[Value]:
    along = axis_of(axis, x.rank)
    length = x.shape[along] // num_split
    return [b.slice(x, along, i * length, length) for i in range(num_split)]


@expands("SplitV")
def _split_v(b: Builder, x: Value, lengths: Value, axis: Value) -> list[Value]:
    along, given = axis_of(axis, x.rank), contents(lengths)
    if len(set(given)) == 1 and given[0] != -1:
        return b.op("Split", along, x, num_split=len(given))
    rest = x.shape[along] - sum(given) - 1  # what a length of -1 stands for
    parts: list[Value] = []
    start: Dim = 0
    for length in given:
        if not sizes.is_natural(length):
            length = shapes.scalar(b.where(b.Equal(length, -1), rest, length))
        parts.append(b.slice(x, along, start, rest if length == -1 else length))
        start += parts[-1].shape[along]
    return parts


@kernel("PadV2")
def _pad(x: Array, paddings: Array, fill: Array) -> Array:
    return np.pad(x, paddings, constant_values=fill.item()) if x.ndim else x


@shape_rule("PadV2", "MirrorPad")
def _pad_shape(x: Value, paddings: Value, *fill: Value) -> PartialShape:
    amounts = shapes.elements(paddings).tolist()
    if x.type.shape is None:
        return (None,) * len(amounts)
    shapes.same(x.rank, len(amounts))
    return tuple(before + dim + after for dim, (before, after) in zip(x.shape, amounts, strict=True))


@expands("Pad")
def _pad_with_zeros(b: Builder, x: Value, paddings: Value) -> Value:
    return b.PadV2(x, paddings, b"" if x.dtype.kind == "string" else 0)


@kernel("ReverseV2")
@symbolic("ReverseV2", operands=FIRST)
def _reverse(x: Array, axes: Array) -> Array:
    return np.flip(x, tuple(axes.ravel().tolist()))


shape_rule("ReverseV2")(lambda x, axes: x.shape)


@kernel("Range")
def _range(start: Array, limit: Array, delta: Array) -> Array:
    count = (
        np.ceil((limit - start) / delta)
        if start.dtype.kind == "f"
        else -((start.item() - limit.item()) // delta.item())
    )
    if count < 0:
        raise ValueError("the range leads away from its limit")
    steps: Array = np.arange(int(count)).astype(start.dtype) * delta + start
    return steps


@shape_rule("Range")
def _range_shape(start: Value, limit: Value, delta: Value) -> PartialShape:
    if delta.constant is None or not delta.constant.item():
        return (None,)
    if not start.dtype.is_integer:
        known = start.constant is not None and limit.constant is not None
        return (
            max(0, int(np.ceil((shapes.constant(limit) - shapes.constant(start)) / delta.constant))) if known else None,
        )
    step, span = shapes.integer(delta), shapes.scalar(limit) - shapes.scalar(start)
    count = sizes.ceil_div(span if step > 0 else -span, abs(step))
    return (max(count, 0) if isinstance(count, int) else count,)  # TensorFlow fails on a range that leads away


def counts_from_zero(op: Op) -> bool:
    start, _, step = op.operands
    return start.dtype is I32 and shapes.is_filled_with(start, 0) and shapes.is_filled_with(step, 1)


@fallback("Range")
def _range_from_zero(b: Builder, start: Value, limit: Value, step: Value, *, op: Op) -> Value | None:
    if counts_from_zero(op):
        return None
    (count,) = op.result.shape
    if op.result.names_a_size:
        steps = -((start - limit) // step) if start.dtype.is_integer else b.Ceil((limit - start) / step)
        count = shapes.scalar(b.cast(steps, I32))
    return b.cast(b.arange(count), start.dtype) * step + start

"""Ops that compute with shapes, or state one."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.ir import Dim, Op, ShapeAttr, Value
from atoll.ir.types import compatible, meet_shapes

from .. import shapes
from ..builder import Builder
from ..inference import forward, refine
from ..shapes import Contradiction, contents
from ..table import expands, infers
from .indices import flatten


@infers("EnsureShape")
def _infer_ensured(op: Op) -> None:
    (x,), stated = op.operands, op["shape"].dims
    if not compatible(x.type.shape, stated):
        raise Contradiction(f"its input is a {x.type!r}, against the shape that it states")
    forward(x, op.result)
    refine(op.result, meet_shapes(op.result.type.shape, stated))


@expands("EnsureShape")
def _ensure_shape(b: Builder, x: Value, *, shape: ShapeAttr) -> Value:
    """What it tells of the shape lives on in a Reshape."""
    if shape.dims is None or meet_shapes(x.type.shape, shape.dims) == x.type.shape:
        return x
    return b.Reshape(
        x, [b.GatherV2(b.Shape(x), axis, 0) if dim is None else dim for axis, dim in enumerate(shape.dims)]
    )


expands("PlaceholderWithDefault", "GuaranteeConst", "DebugGradientIdentity")(lambda b, x: x)


@expands("ToBool")
def _to_bool(b: Builder, x: Value) -> Value:
    if x.rank:
        return b.value(shapes.size(x)) > 0
    return x if x.dtype.kind == "bool" else b.NotEqual(x, b"" if x.dtype.kind == "string" else 0)


def _aligned(first: Value, second: Value) -> list[tuple[Dim, Dim]]:
    left, right = contents(first), contents(second)
    rank = max(len(left), len(right))
    return list(zip((1,) * (rank - len(left)) + left, (1,) * (rank - len(right)) + right, strict=True))


@expands("BroadcastArgs")
def _broadcast_args(b: Builder, first: Value, second: Value) -> Value:
    def joined(m: Dim, n: Dim) -> Dim | Value:
        (known,) = shapes.broadcast((m,), (n,))
        return b.where(b.Equal(m, 1), n, m) if known is None else known

    return b.value([joined(m, n) for m, n in _aligned(first, second)], first.dtype)


@expands("BroadcastGradientArgs")
def _broadcast_gradient_args(b: Builder, first: Value, second: Value, *, op: Op) -> list[Value]:
    """The axes on which each shape is 1, unless the shapes are the same."""
    pairs = _aligned(first, second)
    sides = (pairs, [(n, m) for m, n in pairs])
    differ = b.const(True) if first.shape != second.shape else b.Any(b.NotEqual(first, second), 0)
    results = []
    for result, side in zip(op.results, sides, strict=True):
        if _only_sums_gradients(result) and _is_decided(side):
            axes = b.const([axis for axis, (own, other) in enumerate(side) if own == 1 != other])
        else:
            axes = flatten(b, b.Where(b.Equal([own for own, _ in side], 1) & differ))
        results.append(b.cast(axes, first.dtype))
    return results


def _only_sums_gradients(axes: Value) -> bool:
    """Then it is all the same whether an axis on which both shapes are 1 is among them."""
    return all(
        user.name == "tf.Sum" and (user["keep_dims"] or all(each.name == "tf.Reshape" for each in user.result.uses))
        for user in axes.uses
    )


def _is_decided(pairs: Sequence[tuple[Dim, Dim]]) -> bool:
    return all(isinstance(own, int) or other in (1, own) for own, other in pairs)


@expands("ConcatOffset")
def _concat_offset(b: Builder, axis: Value, *parts: Value) -> list[Value]:
    rank = shapes.static(parts[0].shape[0])
    along = shapes.axis_of(axis, rank)
    offsets: list[Value] = []
    start: Dim = 0
    for part in parts:
        offsets.append(b.value(shapes.with_dim((0,) * rank, along, start), part.dtype))
        start += contents(part)[along]
    return offsets


@expands("DataFormatDimMap")
def _data_format_dim_map(b: Builder, axes: Value, *, src_format: str, dst_format: str) -> Value:
    return b.GatherV2(
        b.const([dst_format.index(letter) for letter in src_format], axes.dtype), axes % len(src_format), 0
    )


@expands("DataFormatVecPermute")
def _data_format_permute(b: Builder, x: Value, *, src_format: str, dst_format: str) -> Value:
    """A shorter vector has the axes of space alone."""
    letters = [letter for letter in src_format if letter not in "NC" or shapes.static(x.shape[0]) == len(src_format)]
    return b.GatherV2(x, [letters.index(letter) for letter in dst_format if letter in letters], 0)

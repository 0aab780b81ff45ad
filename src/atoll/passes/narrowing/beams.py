"""What the beams of a search, or the heads of a group, share: it is neither reordered nor read once for each."""

from __future__ import annotations

from atoll.analysis.rows import Rows, are_alike, sources
from atoll.dialects import control
from atoll.ir import Op, Rules, Value
from atoll.ops import Builder, shapes
from atoll.ops.shapes import axis_of, with_dim

from .caches import MAX_QUERIES, unshaped
from .plans import Plan, Window
from .slices import is_large

RULES = Rules()


def _reordered(gather: Op) -> Rows | None:
    x, indices, axis = gather.operands
    is_order = gather.result.shape == x.shape and indices.rank == gather["batch_dims"] + 1
    return Rows.along(x, axis_of(axis, x.rank)) if is_order else None


@RULES.on("tf.GatherV2")
def order_of_equal_rows(b: Builder, op: Op) -> Value | None:
    x = op.operands[0]
    return x if is_large(x) and (rows := _reordered(op)) and are_alike(x, rows) else None


@RULES.on(control.WHILE)
def shared_by_all_beams(b: Builder, loop: Op) -> list[Value] | None:
    """Reordering rows that are all alike changes nothing, as with the encoder's keys. One of them stands for all."""
    changed = False
    for slot in control.carried(loop):
        gather = unshaped(slot.next).made_by("tf.GatherV2")
        if gather is None or unshaped(gather.operands[0]) is not slot.in_body or not (rows := _reordered(gather)):
            continue
        x = gather.operands[0]
        carried = (sources(x.op, rows) or {}).get(0) if x.op else rows
        if carried and slot.init.shape == slot.in_body.shape == slot.next.shape and are_alike(slot.init, carried):
            if x.type.is_static:
                one = b.reshape(Plan(slot.init, carried).build(b, Window(0, 1)), with_dim(x.shape, rows.axis, 1))
                loop.set_operand(slot.in_body.index, b.reshape(b.BroadcastTo(one, x.shape), slot.init.shape))
            control.set_next(loop, slot, slot.in_body)
            changed = True
    return loop.results if changed else None


def repeats_in(product: Op) -> Op | None:
    """The broadcast that gives its right factor."""
    x, y = product.operands
    repeats = unshaped(y).made_by("tf.BroadcastTo")
    is_fixed = repeats and x.type.is_static and repeats.result.type.is_static
    return repeats if is_fixed and is_large(y) and not product["adj_x"] else None


@RULES.on("tf.BatchMatMulV2")
def product_with_repeated_factor(b: Builder, op: Op) -> Value | None:
    """The few queries that meet the same keys or values become the rows of one product."""
    x, y = op.operands
    if (repeats := repeats_in(op)) is None:
        return None
    one, wide = repeats.operands[0], repeats.result.shape
    axes = [axis for axis, dim in enumerate(shapes.pad_rank(one.shape, len(wide))) if dim != wide[axis]]
    if len(axes) != 1 or axes[0] >= len(wide) - 2 or wide[-2:] != y.shape[-2:] or x.shape[:-2] != y.shape[:-2]:
        return None
    (axis,), (rows, depth) = axes, map(shapes.static, x.shape[-2:])
    if rows > MAX_QUERIES:
        return None
    count, batch = wide[axis], with_dim(wide[:-2], axis)
    queries = b.reshape(b.move_axis(b.reshape(x, [*wide[:-2], rows, depth]), axis, -3), [*batch, count * rows, depth])
    (product,) = b.like(op, [queries, b.reshape(one, [*batch, *wide[-2:]])])
    apart = b.reshape(product, [*batch, count, rows, product.shape[-1]])
    return b.reshape(b.move_axis(apart, -3, axis), op.result.shape)

"""What the beams of a search, or the heads of a group, share: it is neither reordered nor read once for each."""

from __future__ import annotations

from atoll.analysis.rows import Rows, are_alike, sources
from atoll.dialects import control
from atoll.ir import Op, Rules, Value
from atoll.ops import Builder, shapes
from atoll.ops.shapes import axis_of, with_dim

from .caches import MAX_QUERIES, unshaped
from .plans import ARRANGING, Plan, Window, arrangement, before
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
    """The broadcast that gives the right factor for a few queries."""
    x, y = product.operands
    repeats = before(y, *ARRANGING).made_by("tf.BroadcastTo")
    if not (repeats and x.type.is_static and y.type.is_static and repeats.operands[0].type.is_static and is_large(y)):
        return None
    return repeats if not product["adj_x"] and x.shape[:-2] == y.shape[:-2] and x.shape[-2] <= MAX_QUERIES else None


@RULES.on("tf.BatchMatMulV2")
def product_with_repeated_factor(b: Builder, op: Op) -> Value | None:
    """The few queries that meet the same keys or values become the rows of one product."""
    x, y = op.operands
    if (repeats := repeats_in(op)) is None or (plan := _plan_of_repeats(y, repeats)) is None:
        return None
    ((wide, copies),), (axis, count, outer, inner) = plan.inputs, plan.rows
    one = plan.build_from(b, {(wide, copies): b.reshape(repeats.operands[0], with_dim(wide.shape, copies.axis, 1))}, 1)
    batch, (rows, depth) = [*x.shape[:axis], outer, inner, *x.shape[axis + 1 : -2]], x.shape[-2:]
    apart = b.reshape(x, [*batch[: axis + 1], count, *batch[axis + 1 :], rows, depth])
    (product,) = b.like(op, [b.reshape(b.move_axis(apart, axis + 1, -3), [*one.shape[:-2], count * rows, depth]), one])
    return b.reshape(b.move_axis(b.reshape(product, [*batch, count, rows, -1]), -3, axis + 1), op.result.shape)


def _plan_of_repeats(y: Value, repeats: Op) -> Plan | None:
    """How the one axis that is repeated gets into the batch of a factor."""
    wide = repeats.result
    given = shapes.pad_rank(repeats.operands[0].shape, wide.rank)
    copies = [Rows.along(wide, axis) for axis in range(wide.rank) if given[axis] != wide.shape[axis]]
    if len(copies) != 1:
        return None
    count = shapes.static(copies[0].count)
    for axis, dim in enumerate(map(shapes.static, y.shape[:-2])):
        for outer in (outer for outer in range(1, dim // count + 1) if dim % (outer * count) == 0):
            plan = arrangement(y, Rows(axis, count, outer, dim // (outer * count)))
            if plan.inputs == [(wide, copies[0])]:
                return plan
    return None

"""Attention, and the choice of a token, in the forms that XNNPACK is fast at."""

from __future__ import annotations

import math

from atoll.analysis.rows import Rows
from atoll.ir import Op, Rules, Value, function_pass, rewrite
from atoll.ir.types import F32, I32
from atoll.ops import Builder, shapes
from atoll.ops.builder import TrustingBuilder
from atoll.ops.matching import source
from atoll.passes.narrowing.plans import Plan, Window
from atoll.passes.narrowing.slices import is_large

BLOCKS, ONE_ROW = Rules(), Rules()
MAX_SCORES = 1 << 21  # elements at a time, which then stay in the processor's cache
LONG_ROW, RUN = 8192, 256  # of logits, and of the runs in which a long row is searched
MAX_BLOCKS = 16  # along one axis


@function_pass("tfl-shape-attention")
def shape_attention(function: Op, *, in_float: bool = True) -> None:
    """Takes long sequences a head or a block at a time, and turns products of one row into sums."""
    if any(op.operands[1].constant is None for op in function.walk("tf.BatchMatMulV2")):
        rewrite(function, BLOCKS + ONE_ROW if in_float else BLOCKS, TrustingBuilder())


@BLOCKS.on("tf.BatchMatMulV2")
def block_by_block(b: Builder, op: Op) -> Value | None:
    """softmax(q k') v, for some heads or queries at a time. The scores are then never all in memory."""
    weights = op.operands[0]
    if not weights.type.is_static or (count := shapes.static(shapes.size(weights))) < 2 * MAX_SCORES:
        return None
    for axis in range(op.result.rank - 1):
        rows = Rows.along(op.result, axis)
        plan = Plan(op.result, rows, lambda each: each is op or shapes.size(each.results[0]) == count)
        if rows.count != 1 and {"tf.Softmax", "tf.BatchMatMulV2"} <= {each.name for each in plan.ops if each is not op}:
            total = shapes.static(rows.count)
            step = math.ceil(total / min(count // MAX_SCORES, MAX_BLOCKS, total))
            return b.concat([plan.build(b, Window(i, min(step, total - i))) for i in range(0, total, step)], axis)
    return None


@ONE_ROW.on("tf.BatchMatMulV2")
def product_of_one_row(b: Builder, op: Op) -> Value | None:
    """XNNPACK would first pack the whole of a matrix that is no constant, which costs more than using it once."""
    x, y = op.operands
    if (
        x.dtype is not F32
        or y.constant is not None
        or op["adj_x"]
        or x.shape[-2] != 1
        or not 3 <= x.rank == y.rank <= 5
    ):
        return None
    if x.shape[:-2] != y.shape[:-2] or 0 in map(shapes.static, y.shape[-2:]):
        return None
    if op["adj_y"]:
        return b.reshape(b.Sum(y * x, -1), op.result.shape)
    terms = y * b.reshape(x, [*y.shape[:-1], 1])
    return terms if y.shape[-2] == 1 else b.Sum(terms, -2, keep_dims=True)


@ONE_ROW.on("tf.GatherV2")
def order_of_beams(b: Builder, op: Op) -> Value | None:
    """A cache's rows are taken where they lie. XNNPACK would copy it for a reshape before, and for one after."""
    x, order, axis = op.operands
    flat = source(x, "tf.Reshape")
    if flat is None or op["batch_dims"] != 1 or order.rank != 2 or shapes.axis_of(axis, x.rank) != 1:
        return None
    batches, beams, *row = x.shape
    if flat.shape != (batches * beams, *row) or not is_large(x):
        return None
    rows = b.cast(order, I32) + b.expand_dims(b.arange(batches) * beams, 1)
    return b.reshape(b.GatherV2(flat, b.Reshape(rows, [-1]), 0), op.result.shape)


@ONE_ROW.on("tf.ArgMax")
def largest_of_long_row(b: Builder, op: Op) -> Value | None:
    """XNNPACK finds the largest of each run, which leaves LiteRT's slow kernel one run to search."""
    x, axis = op.operands
    if (
        x.dtype is not F32
        or x.rank != 2
        or shapes.axis_of(axis, 2) != 1
        or not x.type.is_static
        or x.shape[1] < LONG_ROW
    ):
        return None
    runs = b.reshape(b.pad(x, [(0, 0), (0, -x.shape[1] % RUN)], -math.inf), [x.shape[0], -1, RUN])
    best = b.ArgMax(b.Max(runs, -1), -1, output_type=I32)
    return b.cast(best * RUN + b.ArgMax(b.GatherV2(runs, best, 1, batch_dims=1), -1, output_type=I32), op.result.dtype)

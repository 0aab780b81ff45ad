"""The caches of keys and values that a decoder's loop carries. A step should write one row, and copy no other."""

from __future__ import annotations

from atoll.analysis.rows import Rows, sources
from atoll.dialects import control
from atoll.ir import Op, Rules, Value
from atoll.ops import Builder, shapes
from atoll.ops.matching import Pattern, source
from atoll.ops.shapes import axis_of, with_dim

from .plans import ARRANGING, Plan, Window, before
from .slices import is_large

RULES = Rules()
MAX_QUERIES = 8  # with more, the product costs far more than the copy
_UPDATE_OF_STACK = Pattern(
    lambda m, whole, rows, start: m.XlaDynamicUpdateSlice(m.named(whole, m.Pack()), m.named(rows, m.Pack()), start)
)


def has_cache(loop: Op) -> bool:
    """Whether a large value that it carries is stacked, appended to, or reordered."""
    return any(
        is_large(slot.in_body)
        and slot.in_body.type.shape is not None
        and slot.in_body.rank > 2
        and (
            unshaped(slot.next).made_by("tf.Pack", "tf.GatherV2")
            or any(u.name == "tf.ConcatV2" for u in slot.in_body.uses)
        )
        for slot in control.carried(loop)
    )


def unshaped(value: Value) -> Value:
    return source(value, "tf.Reshape") or value


@RULES.on("tf.XlaDynamicUpdateSlice")
def update_of_stack(b: Builder, op: Op) -> Value | None:
    """update(stack(k, v), stack(k', v')) = stack(update(k, k'), update(v, v'))"""
    if not (found := _UPDATE_OF_STACK.match(op.result)):
        return None
    (whole, rows), start = (each.op for each in found[:2]), found[2]
    assert whole is not None and rows is not None
    axis, rank = axis_of(whole["axis"], op.result.rank), op.result.rank
    if axis != axis_of(rows["axis"], rank) or len(whole.operands) != len(rows.operands) or rank < 2:
        return None
    start = b.GatherV2(start, with_dim(tuple(range(rank)), axis), 0)
    pairs = zip(whole.operands, rows.operands, strict=True)
    return b.Pack(*(b.XlaDynamicUpdateSlice(x, update, start) for x, update in pairs), axis=axis)


@RULES.on("tf.Slice")
def layer_of_stack(b: Builder, op: Op) -> Value | None:
    stack = op.operands[0].made_by("tf.Pack")
    if stack is None or not is_large(stack.result):
        return None
    axis, (starts, lengths) = axis_of(stack["axis"], op.result.rank), map(shapes.integers, op.operands[1:])
    if lengths[axis] != 1 or not 0 <= starts[axis] < len(stack.operands) or op.result.rank < 2:
        return None
    return b.expand_dims(b.Slice(stack.operands[starts[axis]], with_dim(starts, axis), with_dim(lengths, axis)), axis)


@RULES.on(control.WHILE)
def carry_layers_apart(b: Builder, loop: Op) -> list[Value] | None:
    """A stack that each step takes apart and builds again is carried as its layers."""
    stacked = set()
    for slot in control.carried(loop):
        stack = slot.next.made_by("tf.Pack")
        if stack is None or slot.in_cond.uses or not is_large(slot.next) or slot.init.shape != slot.next.shape:
            continue
        axis = axis_of(stack["axis"], slot.next.rank)
        if all(_takes_layers(user, slot.in_body, axis) for user in slot.in_body.uses):
            inits = b.op("Unpack", slot.init, num=len(stack.operands), axis=axis)
            layers = [control.add_carried(loop, init) for init in inits]
            for layer, following in zip(layers, stack.operands, strict=True):
                control.set_next(loop, layer, following)
            assert loop.next is not None
            with b.at(loop.body.ops[0]):
                slot.in_body.replace_with(b.Pack(*(layer.in_body for layer in layers), axis=axis))
            with b.at(loop.next):
                slot.result.replace_with(b.Pack(*(layer.result for layer in layers), axis=axis))
            stacked.add(slot.result.index)
    if stacked:
        control.drop_results(loop, stacked)
    return loop.results if stacked else None


def _takes_layers(user: Op, stack: Value, axis: int) -> bool:
    if user.name == "tf.Unpack":
        return axis_of(user["axis"], stack.rank) == axis
    if user.name not in ("tf.Slice", "tf.GatherV2") or any(each.constant is None for each in user.operands[1:]):
        return False
    if user.name == "tf.Slice":
        return user.result.shape[axis] == 1
    return user.operands[1].rank == 0 and axis_of(user.operands[2], stack.rank) == axis


@RULES.on("tf.BatchMatMulV2")
def product_with_appended_rows(b: Builder, op: Op) -> Value | None:
    """q [K; k]' = [q K', q k'], and [P, p] [V; v] = P V + p v, so that the cache is not copied to append to it."""
    x, y = op.operands
    joined = unshaped(y).made_by("tf.ConcatV2")
    if joined is None or len(joined.operands) != 3 or not (y.sole_user and joined.result.sole_user) or op["adj_x"]:
        return None
    cache, rows = joined.operands[0], Rows.along(y, y.rank - 2)
    if cache.op is not None or cache.block is not op.parent or not is_large(cache) or not y.dtype.is_float:
        return None
    appended = Rows.along(joined.result, axis_of(joined.operands[-1], cache.rank))
    found = {0: rows} if y is joined.result else y.op and sources(y.op, rows)
    if found != {0: appended} or shapes.static(x.shape[-2]) > MAX_QUERIES:
        return None
    old, count = shapes.static(cache.shape[appended.axis]), shapes.static(rows.count)
    windows, plan = (Window(0, old), Window(old, count - old)), Plan(y, rows, lambda each: each.name == "tf.Reshape")
    parts = [plan.build(b, window) for window in windows]
    if op["adj_y"]:
        return b.concat([b.like(op, [x, part])[0] for part in parts], -1)
    first, second = (b.slice(x, -1, *window) @ part for window, part in zip(windows, parts, strict=True))
    return first + second


def has_cache_on_the_left(product: Op) -> bool:
    """And a single column on the right, as JAX's attention has its values."""
    x, y = product.operands
    is_written = before(x, *ARRANGING, "tf.BroadcastTo").made_by("tf.XlaDynamicUpdateSlice")
    if not (is_written and x.type.is_static and y.type.is_static and is_large(x)):
        return False
    return bool(x.shape[-2 + product["adj_x"]] > y.shape[-1 - product["adj_y"]] == 1)


@RULES.on("tf.BatchMatMulV2")
def column_as_row(b: Builder, op: Op) -> Value | None:
    """V p = (p' V')', so that a cache is always the right factor."""
    if not has_cache_on_the_left(op):
        return None
    x, y = op.operands
    row = b.reshape(y, [*y.shape[:-2], 1, y.shape[-1] * y.shape[-2]])
    return b.reshape(b.BatchMatMulV2(row, x, adj_y=not op["adj_x"]), op.result.shape)

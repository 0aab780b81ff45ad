"""Brings each loop whose steps can be counted to the form `for i in range(count)`."""

from __future__ import annotations

from atoll.analysis.loops import CountedLoop, inductions, number_in, trips
from atoll.dialects import control
from atoll.ir import Effect, Op, Rules, Value
from atoll.ir.types import I32
from atoll.ops import Builder, shapes
from atoll.ops.shapes import is_filled_with

RULES = Rules()


@RULES.on(control.WHILE)
def count_from_zero(b: Builder, loop: Op) -> list[Value] | None:
    """One counter takes the place of all others, which follow from it in the body and from the count afterwards."""
    cond, body = loop.regions
    steps = trips(loop)
    if steps is None or any(op.effect is Effect.WRITE for op in cond.ops[:-1]):
        return None
    if steps.limit == 0:
        return list(loop.operands)
    if not steps.exact or CountedLoop.of(loop):
        return None
    count = b.Maximum(b.value(steps.limit, I32), 0)  # which it is already, but a later reader cannot tell
    old = [(slot, b.value(start, I32), b.value(step, I32)) for slot, start, step in inductions(loop)]
    for slot, start, step in old:
        slot.result.replace_with(b.reshape(start + count * step, slot.init.shape))
    counter = control.add_carried(loop, b.const(0))
    with b.at(body.ops[0]):
        for slot, start, step in old:
            slot.in_body.replace_with(b.reshape(start + counter.in_body * step, slot.init.shape))
    with b.at(body.terminator):
        control.set_next(loop, counter, counter.in_body + 1)
    for op in reversed(cond.ops):
        op.erase()
    with b.at(cond):
        b.create(control.YIELD, [counter.in_cond < count])
    control.drop_results(loop, {slot.result.index for slot, _, _ in old})
    return loop.results


@RULES.on(control.WHILE)
def merge_counters(b: Builder, loop: Op) -> list[Value] | None:
    """In a loop that may end early, counters that go in step still need to be carried only once."""
    first: dict[object, control.Carried] = {}
    for slot, start, step in inductions(loop):
        if (kept := first.setdefault((start, step, slot.init.shape), slot)) is not slot:
            control.merge_carried(loop, slot, kept)
            return loop.results
    return None


@RULES.on("tf.FloorMod")
def index_in_range(b: Builder, op: Op) -> Value | None:
    """`x[i]` wraps a negative index around, which one that counts over `x`, up or down, never is."""
    loop = CountedLoop.of(op.owner) if op.owner is not None and op.owner.name == control.WHILE else None
    index, size = map(number_in, op.operands)
    if loop is None or index is None or size is None or op.parent is not loop.op.body:
        return None
    return op.operands[0] if loop.rows(index, size) and op.operands[0].shape == op.result.shape else None


@RULES.on("tf.Less")
def counter_is_never_negative(b: Builder, op: Op) -> Value | None:
    """JAX asks that of each index, to wrap it around."""
    loop, (index, bound) = op.owner, op.operands
    if loop is None or loop.name != control.WHILE or op.parent is not loop.body or not is_filled_with(bound, 0):
        return None
    steps, now = trips(loop), number_in(index)
    if steps is None or now is None:
        return None
    for slot, start, step in inductions(loop):
        first = now - shapes.scalar(slot.in_body) + start
        if (
            isinstance(first, int)
            and isinstance(last := first + step * steps.limit, int)
            and 0 <= first <= last < 2**31
        ):
            return b.full(op.result.shape, False)
    return None

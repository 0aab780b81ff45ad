"""If, Case and While in region form, behind one interface.

A branch op has one operand, which chooses among regions without arguments. A loop carries its operands through a
condition region and a body. Regions use outer values freely, and end in a terminator whose operands they yield.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from atoll.ir import Block, Effect, Op, Type, Value
from atoll.ir.spec import define

IF, CASE, WHILE, YIELD = "tf.IfRegion", "tf.CaseRegion", "tf.WhileRegion", "tf.Yield"
BRANCHES = (IF, CASE, "tfl.if")
LOOPS = (WHILE, "tfl.while")

define(IF, Effect.NONE)
define(CASE, Effect.NONE)
define(WHILE, Effect.NONE, defaults={"parallel_iterations": 10})
define(YIELD, terminator=True)


class Carried(NamedTuple):
    """One value that a loop carries, at each place where it appears."""

    init: Value
    in_cond: Value
    in_body: Value
    next: Value
    result: Value

    @property
    def is_invariant(self) -> bool:
        return self.next is self.in_body or self.next is self.init


def carried(loop: Op) -> list[Carried]:
    cond, body = loop.regions
    return list(map(Carried, loop.operands, cond.args, body.args, body.yielded, loop.results))


def result_regions(op: Op) -> Sequence[Block]:
    """The regions whose yielded values become the op's results."""
    return op.regions[1:] if op.name in LOOPS else op.regions


def add_carried(loop: Op, init: Value, type: Type | None = None) -> Carried:
    """Makes a loop carry one more value, unchanged until `set_next` gives it another."""
    _yield_test_alone(loop)
    type = (type or init.type).plain
    in_cond, in_body = (region.add_arg(type) for region in loop.regions)
    loop.set_operands([*loop.operands, init])
    loop.body.terminator.set_operands([*loop.body.yielded, in_body])
    return Carried(init, in_cond, in_body, in_body, loop.add_result(type))


def set_next(loop: Op, slot: Carried, value: Value) -> None:
    loop.body.terminator.set_operand(slot.in_body.index, value)


def merge_carried(loop: Op, slot: Carried, twin: Carried) -> None:
    """Drops a carried value that is always equal to another."""
    slot.in_cond.replace_with(twin.in_cond)
    slot.in_body.replace_with(twin.in_body)
    slot.result.replace_with(twin.result)
    drop_results(loop, {slot.result.index})


def add_branch_result(branch: Op, values: Sequence[Value], type: Type | None = None) -> Value:
    """Makes each region yield one more value."""
    for region, value in zip(branch.regions, values, strict=True):
        region.terminator.set_operands([*region.yielded, value])
    return branch.add_result((type or values[0].type).plain)


def drop_results(op: Op, indices: Collection[int]) -> None:
    """Drops results of a branch op, or carried values of a loop. Only dead ops may still use them."""
    for region in result_regions(op):
        region.terminator.drop_operands(indices)
    if op.name in LOOPS:
        _yield_test_alone(op)
        op.drop_operands(indices)
        for region in op.regions:
            region.drop_args(indices)
    op.drop_results(indices)


def splice(region: Block, before: Op, args: Sequence[Value] = ()) -> list[Value]:
    """Moves a region's ops in front of `before`, with `args` for its arguments, and returns what it yields."""
    for arg, value in zip(region.args, args, strict=True):
        arg.replace_with(value)
    for op in region.ops[:-1]:
        op.move_before(before)
    return region.yielded


def _yield_test_alone(loop: Op) -> None:
    """In TensorFlow's own text a condition may yield its arguments too, after the test."""
    cond = loop.regions[0]
    cond.terminator.set_operands(cond.yielded[:1])

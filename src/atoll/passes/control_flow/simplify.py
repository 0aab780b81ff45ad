"""Rules for branches and loops."""

from __future__ import annotations

from atoll.dialects import control
from atoll.ir import Op, Rules, Value
from atoll.ops import Builder
from atoll.ops.inference import taken_branch

RULES = Rules()


@RULES.on(*control.BRANCHES)
def known_branch(b: Builder, op: Op) -> list[Value] | None:
    taken = taken_branch(op)
    return None if taken is None else list(control.splice(taken, op))


@RULES.on(*control.BRANCHES)
def same_in_each_branch(b: Builder, op: Op) -> list[Value] | None:
    same = set()
    for result, (first, *others) in zip(op.results, zip(*(r.yielded for r in op.regions), strict=True), strict=True):
        if all(other is first for other in others) and not op.regions[0].contains(first.block):
            result.replace_with(first)
            same.add(result.index)
    control.drop_results(op, same)
    return op.results if same else None


def forward_invariants(op: Op) -> bool:
    """Makes a loop use from outside each value that it would carry unchanged."""
    invariants = [slot for slot in control.carried(op) if slot.is_invariant]
    for slot in invariants:
        for alias in (slot.in_cond, slot.in_body, slot.result):
            alias.replace_with(slot.init)
    control.drop_results(op, {slot.result.index for slot in invariants})
    return bool(invariants)


@RULES.on(*control.LOOPS)
def invariant_values(b: Builder, op: Op) -> list[Value] | None:
    return op.results if forward_invariants(op) else None


@RULES.on(control.WHILE)
def twin_values(b: Builder, op: Op) -> list[Value] | None:
    first: dict[tuple[Value, Value], control.Carried] = {}
    for slot in control.carried(op):
        if (twin := first.setdefault((slot.init, slot.next), slot)) is not slot:
            control.merge_carried(op, slot, twin)
            return op.results
    return None

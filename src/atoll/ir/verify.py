"""Checks that a program is well formed: its structure here, and each op by the verifier in its spec."""

from __future__ import annotations

from .diagnostics import Diagnostic
from .graph import Block, Op, Value
from .text.syntax import SUCCESSORS


def verify(op: Op) -> None:
    """Checks a module or function, and raises a `Refusal` at the first fault.

    Import `atoll.dialects.verifiers` for the checks of single ops.
    """
    _verify_op(op, set())


def _verify_op(op: Op, visible: set[Value]) -> None:
    if op.spec.verify:
        op.spec.verify(op)
    for region in op.regions:
        _verify_region(region, set() if op.spec.isolated else visible)
        for block in (region, *region.followers):
            _verify_ending(block, op)


def _verify_ending(block: Block, owner: Op) -> None:
    last = block.last
    if last and last.spec.registered and not last.spec.terminator and _needs_terminator(owner):
        raise last.error("ends a block, but is no terminator")


def _needs_terminator(owner: Op) -> bool:
    return owner.spec.registered and owner.name != "builtin.module"


def _verify_region(region: Block, visible: set[Value]) -> None:
    for block, dominators in _dominators(region).items():
        inherited = [value for other in dominators if other is not block for value in _values_of(other)]
        visible.update(inherited, block.args)
        for op in block.ops:
            if not visible.issuperset(op.operands):
                raise _invisible_operand(op, visible)
            if op.spec.terminator and op.next is not None:
                raise op.error("must be the last op of its block")
            _verify_op(op, visible)
            visible.update(op.results)
        visible.difference_update(inherited, _values_of(block))


def _values_of(block: Block) -> list[Value]:
    return block.args + [result for op in block.ops for result in op.results]


def _dominators(region: Block) -> dict[Block, set[Block]]:
    """For each block, those that lie on every path to it."""
    blocks = (region, *region.followers)
    dominators = {region: {region}} | {block: set(blocks) for block in region.followers}
    pending = list(blocks)
    while pending:
        block = pending.pop()
        for successor in block.last.attrs.get(SUCCESSORS, ()) if block.last else ():
            common = dominators[successor] & (dominators[block] | {successor})
            if common != dominators[successor]:
                dominators[successor] = common
                pending.append(successor)
    return dominators


def _invisible_operand(op: Op, visible: set[Value]) -> Exception:
    index, value = next((index, value) for index, value in enumerate(op.operands) if value not in visible)
    notes = [Diagnostic(value.op.loc, "it is defined here", "note")] if value.op else []
    return op.error(f"operand #{index} is not defined before this use, in a region that it can see", *notes)

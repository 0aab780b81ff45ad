"""Moving a region into a function of its own."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.dialects import func
from atoll.ir import Block, Effect, Op, Symbol, Value


def sink_constants(op: Op) -> None:
    """Gives each of an op's regions its own copies of the constants that it uses, so that they need not be passed."""
    for region in op.regions:
        for value in region.captures():
            if value.op is not None and _is_constant(value.op):
                copy = region.insert(value.op.clone({}), region.first).result
                copy.constant = value.constant
                replace_inside(region, value, copy)


def outline(symbols: func.SymbolTable, region: Block, name: str, captures: Sequence[Value] = ()) -> Symbol:
    """Makes a private function of a region, which must then be discarded. `captures` become its last arguments."""
    for value in captures:
        replace_inside(region, value, region.add_arg(value.type.plain))
    body = Block(arg.type for arg in region.args)
    for old, new in zip(region.args, body.args, strict=True):
        old.replace_with(new)
    for op in region.ops:
        body.insert(op)
    body.terminator.rename("func.return")
    return symbols.add(func.new_function(name, body))


def _is_constant(op: Op) -> bool:
    return op.spec.effect is Effect.NONE and not op.operands and not op.regions and len(op.results) == 1


def replace_inside(region: Block, old: Value, new: Value) -> None:
    old.replace_with(new, where=lambda user: region.contains(user.parent))

"""Loops and branches become `tfl.while` and `tfl.if`, whose regions each call one function."""

from __future__ import annotations

from collections.abc import Sequence

from atoll.dialects import control, func, tfl
from atoll.ir import Block, Builder, Op, Value, function_pass, module_pass
from atoll.passes.control_flow.outline import outline, replace_inside, sink_constants
from atoll.passes.control_flow.remove_unused_results import remove_unused_results
from atoll.passes.control_flow.to_regions import WHILES


@module_pass("tfl-legalize-tf-while")
def legalize_tf_while(module: Op) -> None:
    """Turns tf.While and tf.WhileRegion into tfl.while, and tf.IfRegion into tfl.if."""
    symbols = func.SymbolTable(module)
    for op in module.walk(*WHILES, control.WHILE, control.IF):
        if op.name in WHILES:
            callees = [symbols[op[role].name] for role in ("cond", "body")]
            tfl.call_in_regions(op, callees)
            for callee in callees:
                callee.attrs["sym_visibility"] = "private"
        for region in op.regions:
            region.terminator.rename(tfl.YIELD)
        op.attrs = {} if op.name == control.IF else {"is_stateless": op.attrs.get("is_stateless", False)}
        op.rename(tfl.IF if op.name == control.IF else tfl.WHILE)


@function_pass("tfl-reduce-while")
def reduce_while(function: Op) -> None:
    """Drops what a tfl.while carries to no purpose."""
    if any(function.walk(tfl.WHILE)):
        remove_unused_results(function)


@module_pass("tfl-while-loop-outline")
def outline_control_flow(module: Op) -> None:
    """Moves the regions of each tfl.while and tfl.if into functions. A loop then carries all that they use."""
    symbols = func.SymbolTable(module)
    for op in reversed(list(module.walk(tfl.WHILE, tfl.IF))):
        sink_constants(op)
        captures = op.captures()
        if all(map(_is_one_call, op.regions)) and not (captures and op.name == tfl.WHILE):
            continue
        if op.name == tfl.WHILE:
            _carry(op, captures)
            captures = []
        stem, roles = op.loc.name or op.name, tfl.ROLES[op.name]
        names = [outline(symbols, r, f"{stem}_{role}", captures) for r, role in zip(op.regions, roles, strict=True)]
        tfl.call_in_regions(op, [symbols[name.name] for name in names], captures)


def _carry(loop: Op, captures: Sequence[Value]) -> None:
    terminator, b = loop.body.terminator, Builder(loop.body.terminator)
    for slot in control.carried(loop):
        if slot.in_body.type.shape is None and slot.next.type.shape is not None and slot.next in captures:
            terminator.set_operand(slot.in_body.index, tfl.build(b, "cast", [slot.next], slot.in_body.type))
    for value in captures:
        slot = control.add_carried(loop, value)
        for region, arg in zip(loop.regions, (slot.in_cond, slot.in_body), strict=True):
            arg.type = value.type
            replace_inside(region, value, arg)


def _is_one_call(region: Block) -> bool:
    call = region.terminator.prev
    return call is not None and call is region.first and call.name == "func.call" and call.results == region.yielded

"""Control flow with regions becomes control flow that names functions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from atoll.dialects import control, func
from atoll.ir import Block, Builder, Op, Symbol, Value, module_pass

from .outline import outline, sink_constants
from .to_regions import GENERATOR, GENERATOR_ROLES, shared_attrs

# What each region is for, and the attribute that names its function.
_ROLES = {
    control.IF: {"then": "then_branch", "else": "else_branch"},
    control.WHILE: {"cond": "cond", "body": "body"},
    f"{GENERATOR}Region": {role: f"{role}_func" for role in GENERATOR_ROLES},
}


class _Call(NamedTuple):
    callee: Symbol
    args: list[Value]


@module_pass("tf-region-control-flow-to-functional")
def regions_to_functional(module: Op) -> None:
    """Turns tf.IfRegion, tf.CaseRegion and tf.WhileRegion into tf.If, tf.Case and tf.While.

    Regions that only call a function give that function; others become new ones, which take what the regions used.
    """
    symbols, outlined = func.SymbolTable(module), Counter[str]()
    for op in _inner_first(module):
        attrs: dict[str, Any] = shared_attrs(op) | {"_xla_propagate_compile_time_consts": True}
        roles = _ROLES.get(op.name) or {f"branch{index}": "" for index in range(len(op.regions))}
        wanted = [attrs.pop(f"_{role}_func_name", "") for role in roles]
        if op.name == control.WHILE:
            op.regions[0].terminator.set_operands(op.regions[0].yielded[:1])
        if (found := _existing_functions(op)) is None:
            stem = f"{op.name}{outlined[op.name] or ''}"
            outlined[op.name] += 1
            found = _new_functions(op, symbols, [name or f"{stem}_{r}" for name, r in zip(wanted, roles, strict=True)])
        callees, passed = found
        attrs |= {"branches": callees} if op.name == control.CASE else dict(zip(roles.values(), callees, strict=True))
        _replace(op, passed, attrs)


def _inner_first(root: Op) -> Iterator[Op]:
    for region in root.regions:
        for op in [op for block in (region, *region.followers) for op in block.ops if op.regions]:
            yield from _inner_first(op)
            if op.name in _ROLES or op.name == control.CASE:
                yield op


def _existing_functions(op: Op) -> tuple[list[Symbol], list[Value]] | None:
    """The functions that the regions call, if they do no more, and the outer values that all pass to them."""
    calls = [_sole_call(region) for region in op.regions]
    passed = calls[0].args if calls[0] and op.name in control.BRANCHES else []
    if all(call and call.args == region.args + passed for call, region in zip(calls, op.regions, strict=True)):
        return [call.callee for call in calls if call], passed
    return None


def _sole_call(region: Block) -> _Call | None:
    """A functional op itself casts between shapes, and takes any tensor for a predicate."""
    ops, yielded = [op for op in region.ops[:-1] if not _is_shape_cast(op)], region.yielded
    is_condition = region.owner and region.owner.name == control.WHILE and region is not region.owner.body
    if is_condition and ops and ops[-1].name == "tf.ToBool" and ops[-1].results == yielded:
        yielded = ops.pop().operands
    if len(ops) != 1 or ops[0].name != "func.call" or ops[0].results != yielded:
        return None
    return _Call(ops[0]["callee"], [_before_casts(value, region) for value in ops[0].operands])


def _is_shape_cast(op: Op) -> bool:
    return op.name == "tf.Cast" and op.result.dtype is op.operands[0].dtype


def _before_casts(value: Value, region: Block) -> Value:
    while value.op is not None and value.op.parent is region:
        value = value.op.operands[0]
    return value


def _new_functions(op: Op, symbols: func.SymbolTable, names: Sequence[str]) -> tuple[list[Symbol], list[Value]]:
    """Each goes to the top of the module, and takes the captured values as its last arguments."""
    sink_constants(op)
    captures = op.captures()
    if captures and op.name.startswith(GENERATOR):
        raise op.error("has a region that uses a value from outside")
    callees = [outline(symbols, region, name, captures) for region, name in zip(op.regions, names, strict=True)]
    for callee in callees:
        symbols.module.body.insert(symbols[callee.name], before=symbols.module.body.first)
    if op.name == control.WHILE:
        body = symbols[callees[1].name].body
        body.terminator.set_operands(body.yielded + body.args[len(op.operands) :])
    return callees, captures


def _replace(op: Op, passed: list[Value], attrs: dict[str, Any]) -> None:
    to_bool = op.operands[0].made_by("tf.ToBool") if op.name == control.IF else None
    operands = (to_bool or op).operands + passed
    types = [value.type for value in (op.results + passed if op.name == control.WHILE else op.results)]
    new = Builder(op).create(op.name.removesuffix("Region"), operands, types, attrs)
    op.replace_with(new.results[: len(op.results)])
    if to_bool and to_bool.is_dead:
        to_bool.erase()
